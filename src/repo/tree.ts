import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';
import { mebibytes } from '../chart/limits.ts';
import { InputError } from '../errors.ts';
import { MAX_CHECKOUT_FILES, MAX_MANIFEST_BYTES } from './limits.ts';

// Lists the files of a checkout, and resolves paths so that none leads out of it.

export interface TreeFile {
  /** The file's path in the checkout. In a generated artifact, the file may lie under another path. */
  readonly file: string;
  readonly read: () => Buffer;
}

/** Normalizes a path from a source's root. As in Flux, `..` cannot go above the root. */
export const fromRoot = (path: string): string => posix.join('/', path).replace(/^\/|\/$/g, '');

/** Resolves a path that a file in `folder` names, and throws if the path leads out of the checkout. */
export function fromFolder(folder: string, path: string): string {
  const joined = posix.join(folder, path).replace(/\/$/, '');
  if (posix.isAbsolute(path) || /^\.\.(\/|$)/.test(joined)) throw new InputError(`${path} lies outside the checkout`);
  return joined === '.' ? '' : joined;
}

/** The files of a source. Every file of a checkout is read through a Tree, so no name can lead out of the checkout. */
export class Tree {
  readonly files: ReadonlyMap<string, TreeFile>;
  /** Paths that the checkout has and the source lacks, with the reason. */
  readonly leftOut: ReadonlyMap<string, string>;
  /** The paths that lie directly in each folder. */
  readonly #folders = new Map<string, Set<string>>([['', new Set()]]);

  constructor(files: ReadonlyMap<string, TreeFile>, leftOut: ReadonlyMap<string, string> = new Map()) {
    this.files = files;
    this.leftOut = leftOut;
    for (const file of files.keys()) this.#addToParent(file);
  }

  #addToParent(file: string): void {
    for (let path = file; ;) {
      const parent = path.slice(0, Math.max(path.lastIndexOf('/'), 0));
      const siblings = this.#folders.get(parent);
      if (siblings) {
        siblings.add(path);
        return;
      }
      this.#folders.set(parent, new Set([path]));
      path = parent;
    }
  }

  isFolder(path: string): boolean {
    return this.#folders.has(path);
  }

  /** Lists the files and folders that lie directly in a folder, sorted. */
  list(folder: string): string[] {
    return [...(this.#folders.get(folder) ?? [])].sort();
  }

  /** Returns a folder's files at any depth, by their paths from that folder. */
  below(folder: string): Map<string, TreeFile> {
    const walk = (path: string): string[] => (this.isFolder(path) ? this.list(path).flatMap(walk) : [path]);
    return new Map(walk(folder).map((path) => [path.slice(folder ? folder.length + 1 : 0), this.get(path)]));
  }

  get(path: string): TreeFile {
    const found = this.files.get(path);
    if (!found) throw this.missing(path);
    return found;
  }

  /** Makes the error that says why the source has no file at this path. */
  missing(path: string): InputError {
    const [leftOutPath, reason] = [...this.leftOut].find(([other]) => `${path}/`.startsWith(`${other}/`)) ?? [];
    if (leftOutPath) return new InputError(`${leftOutPath} ${reason ?? ''}`);
    return new InputError(`${path || '.'} ${this.isFolder(path) ? 'is a folder' : 'does not exist'}`);
  }
}

function onDisk(root: string, file: string): TreeFile {
  const read = (): Buffer => {
    if (statSync(join(root, file)).size > MAX_MANIFEST_BYTES)
      throw new InputError(`${file} is over the limit of ${mebibytes(MAX_MANIFEST_BYTES)} for one file`);
    return readFileSync(join(root, file));
  };
  return { file, read };
}

/** Lists a checkout. Like source-controller's archive, the tree has only regular files, and follows no symlink. */
export function listCheckout(root: string): Tree {
  const files = new Map<string, TreeFile>();
  const leftOut = new Map<string, string>();
  const folders = [''];
  for (const folder of folders) {
    for (const entry of readdirSync(join(root, folder), { withFileTypes: true })) {
      const path = posix.join(folder, entry.name);
      if (entry.name === '.git') continue;
      if (entry.isDirectory()) folders.push(path);
      else if (entry.isFile()) files.set(path, onDisk(root, path));
      else leftOut.set(path, `is ${entry.isSymbolicLink() ? 'a symlink' : 'no regular file'}, which Flux leaves out`);
    }
    if (files.size + folders.length > MAX_CHECKOUT_FILES)
      throw new InputError(`${root} has more than ${MAX_CHECKOUT_FILES} files`);
  }
  return new Tree(files, leftOut);
}
