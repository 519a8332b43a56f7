// Tells whether a URL in a kustomization.yaml is a file or a folder of a Git repository, and where its files are.
import { parseYamlMap, splitDocuments } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import type { Tree } from '../sources/tree.ts';
import { parseRemoteBase, shownUrl } from './addresses.ts';
import { refOfRemoteBase } from './git-refs.ts';
import { DOWNLOADED_FILE, type Remotes } from './remotes.ts';

/** A file or a folder of a source. */
export interface Location {
  readonly tree: Tree;
  readonly path: string;
}

const isHttp = (url: string): boolean => /^https?:\/\//i.test(url);

export function locateRemoteFile(url: string, remotes: Remotes): Location {
  if (!isHttp(url)) throw new InputError(`${shownUrl(url)} is not an HTTP or HTTPS address`);
  return { tree: remotes.treeOf({ kind: 'file', url }), path: DOWNLOADED_FILE };
}

export function locateRemoteBase(entry: string, remotes: Remotes): Location {
  const base = parseRemoteBase(entry);
  if (!base) throw new InputError(`${shownUrl(entry)} is not the HTTP, HTTPS or SSH address of a repository's folder`);
  const { url, ref, hasSubmodules, folder } = base;
  const tree = remotes.treeOf({ kind: 'git', url, ref: refOfRemoteBase(ref), hasSubmodules, isRemoteBase: true });
  return { tree, path: folder };
}

function holdsObjects({ tree, path }: Location): boolean {
  try {
    const { file, read } = tree.get(path);
    const documents = splitDocuments(read(), file).map((document) => parseYamlMap(document));
    return documents.some(({ kind }) => kind);
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}

/**
 * kustomize downloads each entry of `resources`, and clones it if that gives no objects. Where the URL shows which of
 * the two will work, the other is skipped here.
 */
export function locateRemoteResource(entry: string, remotes: Remotes): Location {
  const base = parseRemoteBase(entry);
  if (!isHttp(entry)) return locateRemoteBase(entry, remotes);
  if (!base || /^[^?]*\.(ya?ml|json)(\?|$)/i.test(entry)) return locateRemoteFile(entry, remotes);
  if (base.isExplicit) return locateRemoteBase(entry, remotes);
  const file = locateRemoteFile(entry, remotes);
  const isFile = !remotes.hasTried({ kind: 'file', url: entry }) || holdsObjects(file);
  return isFile ? file : locateRemoteBase(entry, remotes);
}
