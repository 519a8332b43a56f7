import { RE2JS } from 're2js';
import { withoutCredentials, type ChartReference } from '../chart/pull.ts';
import { compareVersions, inRange } from '../chart/versions.ts';
import { InputError } from '../errors.ts';
import { parseJson, type Json, type JsonObject } from '../json.ts';
import { itemsIn, mapOf, textOf } from './objects.ts';
import { Unknowable } from './unknown.ts';

// An OCIRepository's range also takes tags such as v1.2.3, and has a filter. Helm's does neither, and cannot list tags.

const TIMEOUT_MS = 30_000;
const MAX_PAGES = 100;
const MAX_PAGE_BYTES = 4 * 1024 * 1024;
const MAX_FILTER_LENGTH = 512;

async function bodyOf(response: Response): Promise<JsonObject> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk as Uint8Array);
    if ((size += (chunk as Uint8Array).length) > MAX_PAGE_BYTES) throw new Error('the answer is too large');
  }
  if (!response.ok) throw new Error(`the registry answers ${response.status}`);
  return mapOf(parseJson(Buffer.concat(chunks).toString()) as Json);
}

const isLoopback = (ref: string): boolean => /^oci:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?\//.test(ref);

/** Asks as an anonymous user. */
async function listTags({ ref, plainHttp }: ChartReference): Promise<string[]> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const { host, pathname } = new URL(ref);
  const registry = `${plainHttp ? 'http' : 'https'}://${host === 'docker.io' ? 'registry-1.docker.io' : host}`;
  const headers = new Headers();
  const tags: string[] = [];
  let next: string | undefined = `/v2${pathname}/tags/list`;
  for (let page = 0; next !== undefined; page++) {
    if (page === MAX_PAGES) throw new Error('the list has no end');
    const response: Response = await fetch(registry + next, { headers, signal });
    const challenge = response.headers.get('www-authenticate') ?? '';
    if (response.status === 401 && page === 0) {
      await response.body?.cancel();
      const field = (name: string): string => new RegExp(`${name}="([^"]*)"`).exec(challenge)?.[1] ?? '';
      const query = new URLSearchParams({ service: field('service'), scope: `repository:${pathname.slice(1)}:pull` });
      const grant = await bodyOf(await fetch(`${field('realm')}?${query.toString()}`, { signal }));
      headers.set('Authorization', `Bearer ${textOf(grant.token ?? grant.access_token)}`);
    } else {
      for (const tag of itemsIn((await bodyOf(response)).tags)) tags.push(textOf(tag));
      next = /(\/v2\/[^>]*)>; *rel="next"/.exec(response.headers.get('link') ?? '')?.[1];
    }
  }
  return tags;
}

/** The tag that source-controller would take (getTagBySemver in its ocirepository_controller.go). */
export function highestTag(tags: readonly string[], range: string, filter: string): string | undefined {
  if (filter.length > MAX_FILTER_LENGTH) throw new InputError(`semverFilter has over ${MAX_FILTER_LENGTH} characters`);
  const pattern = RE2JS.compile(filter);
  const versionOf = (tag: string): string => tag.replaceAll('_', '+');
  return tags
    .filter((tag) => inRange(range, versionOf(tag)) && pattern.test(tag))
    .sort((a, b) => compareVersions(versionOf(a), versionOf(b)) ?? 0)
    .at(-1);
}

/** Puts a tag in place of the range. A registry that does not list its tags for anyone is left to Helm and its logins. */
export async function withTag(reference: ChartReference, filter: string): Promise<ChartReference> {
  const { ref, version = '*', plainHttp } = reference;
  // As for a pull, a registry on this machine may do without TLS.
  const tags = await listTags(reference)
    .catch(() => (isLoopback(ref) ? listTags({ ref, plainHttp: true }) : undefined))
    .catch(() => undefined);
  const name = withoutCredentials(ref);
  if (!tags && filter) throw new Unknowable(`the tags of ${name} cannot be listed, and helm has no semverFilter`);
  if (!tags) return reference;
  const tag = highestTag(tags, version, filter);
  if (tag === undefined) throw new InputError(`${name} has no tag in the range ${version}`);
  return { ref: `${ref}:${tag}`, plainHttp };
}
