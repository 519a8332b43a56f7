import { RE2JS } from 're2js';
import { withoutCredentials, type ChartReference } from '../chart/pull.ts';
import { compareVersions, inRange, parseVersion } from '../chart/versions.ts';
import { InputError } from '../errors.ts';
import { digestOfTag, listTags } from './registry.ts';
import { Unknowable } from './unknown.ts';

// Unlike an OCIRepository, Helm pulls no tag such as `latest`, and its ranges skip v1.2.3 and have no filter.

const MAX_FILTER_LENGTH = 512;

/** An OCIRepository's `ref`, if it has no digest. */
export type Selector = { readonly tag: string } | { readonly range: string; readonly filter: string };

const versionOf = (tag: string): string => tag.replaceAll('_', '+');

/** The tag that source-controller would take (getTagBySemver in its ocirepository_controller.go). */
export function highestTag(tags: readonly string[], range: string, filter: string): string | undefined {
  if (filter.length > MAX_FILTER_LENGTH) throw new InputError(`semverFilter has over ${MAX_FILTER_LENGTH} characters`);
  const pattern = RE2JS.compile(filter);
  return tags
    .filter((tag) => inRange(range, versionOf(tag)) && pattern.test(tag))
    .sort((a, b) => compareVersions(versionOf(a), versionOf(b)) ?? 0)
    .at(-1);
}

/** What to have Helm pull. The range of a registry that needs a login is left to Helm, which has one. */
export async function resolveSelector(repository: ChartReference, selector: Selector): Promise<ChartReference> {
  const name = withoutCredentials(repository.ref);
  const at = (suffix: string): ChartReference => ({ ...repository, ref: repository.ref + suffix });
  if ('tag' in selector) {
    const { tag } = selector;
    if (tag.includes('@') || parseVersion(versionOf(tag))) return at(`:${tag}`);
    const digest = await digestOfTag(repository, tag).catch(() => {
      throw new Unknowable(
        `${name} does not show its tag ${tag} without a login, and helm pulls only versions and digests`,
      );
    });
    return at(`@${digest}`);
  }
  const { range, filter } = selector;
  const tags = await listTags(repository).catch(() => undefined);
  if (!tags && filter) throw new Unknowable(`the tags of ${name} cannot be listed, and helm has no semverFilter`);
  if (!tags) return { ...repository, version: range };
  const tag = highestTag(tags, range, filter);
  if (tag === undefined) throw new InputError(`${name} has no tag in the range ${range}`);
  return at(`:${tag}`);
}
