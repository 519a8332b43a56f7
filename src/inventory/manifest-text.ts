// Tells from the text of a repo's manifests whether the repo has left an API version, without a kustomize build. Patches
// and the folders of other clusters count too, so a repo may seem to use a version that it has left.
import type { CrdNames } from './users.ts';

const DOCUMENT_SEPARATOR = /^---/m;

/** A repo that names the kind in no version at all has not left one, since its objects may come from a remote base. */
export async function hasLeftVersion(
  texts: AsyncIterable<string> | Iterable<string>,
  { group, names }: CrdNames,
  version: string,
): Promise<boolean> {
  const inGroup = String.raw`(?<![\w.-])${RegExp.escape(group)}/`;
  const thisVersion = new RegExp(String.raw`${inGroup}${RegExp.escape(version)}\b`);
  const anyVersion = new RegExp(String.raw`${inGroup}v\d`);
  const kind = new RegExp(String.raw`\bkind["']?: *["']?${RegExp.escape(names.kind)}\b`);
  let namesAnotherVersion = false;
  for await (const text of texts) {
    const documents = text.split(DOCUMENT_SEPARATOR).filter((document) => kind.test(document));
    if (documents.some((document) => thisVersion.test(document))) return false;
    namesAnotherVersion ||= documents.some((document) => anyVersion.test(document));
  }
  return namesAnotherVersion;
}
