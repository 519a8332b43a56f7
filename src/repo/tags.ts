import { RE2JS } from 're2js';
import { withoutCredentials, type ChartReference } from '../chart/pull.ts';
import { compareVersions, inRange, parseVersion } from '../chart/versions.ts';
import { InputError } from '../errors.ts';
import { digestOfTag, listTags } from './registry.ts';
import { UnknowableError } from './unknown.ts';

// Resolves an OCIRepository's `ref` to a tag or digest that Helm can pull. Helm cannot do that alone: it pulls no tag
// such as `latest`, its ranges skip tags such as `v1.2.3`, and it has no `semverFilter`.

const MAX_FILTER_LENGTH = 512;

/** An OCIRepository's `ref`, if it has no digest. */
export type TagSelector = { readonly tag: string } | { readonly range: string; readonly filter: string };

/** A tag cannot hold a plus sign, so Helm writes an underscore in its place. */
const versionOf = (tag: string): string => tag.replaceAll('_', '+');

/** Picks the tag that source-controller would take (getTagBySemver in its ocirepository_controller.go). */
export function highestTag(tags: readonly string[], range: string, filter: string): string | undefined {
  if (filter.length > MAX_FILTER_LENGTH) throw new InputError(`semverFilter has over ${MAX_FILTER_LENGTH} characters`);
  const pattern = RE2JS.compile(filter);
  return tags
    .filter((tag) => inRange(range, versionOf(tag)) && pattern.test(tag))
    .sort((a, b) => compareVersions(versionOf(a), versionOf(b)) ?? 0)
    .at(-1);
}

/** Returns what Helm should pull. If the registry needs a login, the range is left to Helm, which has the user's. */
export async function resolveSelector(repository: ChartReference, selector: TagSelector): Promise<ChartReference> {
  const name = withoutCredentials(repository.ref);
  const withSuffix = (suffix: string): ChartReference => ({ ...repository, ref: repository.ref + suffix });
  if ('tag' in selector) {
    const { tag } = selector;
    if (tag.includes('@') || parseVersion(versionOf(tag))) return withSuffix(`:${tag}`);
    const digest = await digestOfTag(repository, tag).catch(() => {
      throw new UnknowableError(
        `${name} does not show its tag ${tag} without a login, and helm pulls only versions and digests`,
      );
    });
    return withSuffix(`@${digest}`);
  }
  const { range, filter } = selector;
  const tags = await listTags(repository).catch(() => undefined);
  if (!tags && filter) throw new UnknowableError(`the tags of ${name} cannot be listed, and helm has no semverFilter`);
  if (!tags) return { ...repository, version: range };
  const tag = highestTag(tags, range, filter);
  if (tag === undefined) throw new InputError(`${name} has no tag in the range ${range}`);
  return withSuffix(`:${tag}`);
}
