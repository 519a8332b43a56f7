// Decides which of a Git server's refs a GitRepository or a remote base means.
import { compareVersions, highestInRange, isFullVersion } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import { asVersion } from '../../flux/references.ts';
import { asObject, type Json } from '../../json.ts';

export type GitRef =
  | { readonly commit: string }
  | { readonly semver: string }
  /** The full names of refs, of which the first that the server has is meant. */
  | { readonly names: readonly string[] };

const COMMIT = /^([\da-f]{40}|[\da-f]{64})$/i;
/** Limits how many tags of one version are fetched to compare their dates. */
const MAX_EQUAL_TAGS = 20;

/** Reads a GitRepository's `spec.ref`, with Flux's order of precedence (fluxcd/pkg: git/gogit/client.go). */
export function refOfGitRepository(ref: Json | undefined): GitRef {
  const field = (key: string): string => asVersion(asObject(ref)[key]);
  if (field('commit')) return { commit: field('commit') };
  if (field('name')) return { names: [field('name').replace(/\^\{\}$/, '')] };
  if (field('tag')) return { names: [`refs/tags/${field('tag')}`] };
  if (field('semver')) return { semver: field('semver') };
  return { names: [`refs/heads/${field('branch') || 'master'}`] };
}

/** Reads the `ref` of a remote base as `git fetch` does, to which kustomize passes it. */
export function refOfRemoteBase(ref: string): GitRef {
  if (COMMIT.test(ref)) return { commit: ref };
  if (ref === 'HEAD' || ref.startsWith('refs/')) return { names: [ref] };
  return { names: [...(ref.includes('/') ? [`refs/${ref}`] : []), `refs/tags/${ref}`, `refs/heads/${ref}`] };
}

/** Returns the options with which `git ls-remote` spares the server from listing every pull request. */
export function listingOptions(ref: GitRef): string[] {
  const names = 'names' in ref ? ref.names : ['refs/tags/'];
  const kinds = names.map((name) => /^refs\/(heads|tags)\//.exec(name)?.[1]);
  return kinds.every((kind) => kind !== undefined) ? kinds.map((kind) => `--${kind}`) : [];
}

/** Reads the output of `git ls-remote` into the object ID of each ref. */
export const parseListing = (listing: string): Map<string, string> =>
  new Map([...listing.matchAll(/^([\da-f]{40,64})\t([^\s^]+)$/gm)].map(([, id = '', name = '']) => [name, id]));

/** Flux takes only tags with three parts. Tags that differ only in their build metadata are equally high. */
function highestTags(refs: ReadonlyMap<string, string>, range: string): string[] {
  const tags = [...refs].map(([name, id]) => ({ tag: name.replace(/^refs\/tags\//, ''), id }));
  const highest = highestInRange(range, tags, ({ tag }) => tag)?.tag;
  if (!highest) throw new InputError(`it has no tag in the range ${range}`);
  const ids = tags.filter(({ tag }) => isFullVersion(tag) && compareVersions(tag, highest) === 0).map(({ id }) => id);
  if (ids.length > MAX_EQUAL_TAGS) throw new InputError(`it has over ${MAX_EQUAL_TAGS} tags of the version ${highest}`);
  return ids;
}

/** Returns the object IDs of the commits or tags that `ref` may mean. Of several, Flux takes the newest commit. */
export async function resolveRef(ref: GitRef, listRefs: () => Promise<ReadonlyMap<string, string>>): Promise<string[]> {
  if ('commit' in ref) {
    if (!COMMIT.test(ref.commit)) throw new InputError(`${ref.commit} is not the full hash of a commit`);
    return [ref.commit.toLowerCase()];
  }
  const refs = await listRefs();
  if ('semver' in ref) return highestTags(refs, ref.semver);
  const id = ref.names.map((name) => refs.get(name)).find(Boolean);
  if (!id) throw new InputError(`it has no ${ref.names.join(' or ')}`);
  return [id];
}
