import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';
import { mebibytes } from '../chart/limits.ts';
import { InputError } from '../errors.ts';
import { MAX_CHECKOUT_FILES, MAX_MANIFEST_BYTES } from './limits.ts';

export interface TreeFile {
  /** Its path in the checkout. */
  readonly file: string;
  readonly read: () => Buffer;
}

/** A path from a source's root. As in Flux, `..` cannot go above that. */
export const fromRoot = (path: string): string => posix.join('/', path).replace(/^\/|\/$/g, '');

/** A path that a file in `folder` names. */
export function fromFolder(folder: string, path: string): string {
  const joined = posix.join(folder, path).replace(/\/$/, '');
  if (posix.isAbsolute(path) || /^\.\.(\/|$)/.test(joined)) throw new InputError(`${path} lies outside the checkout`);
  return joined === '.' ? '' : joined;
}

/** The files of a source. All reading of a checkout goes through one, so no name can lead out of it. */
export class Tree {
  readonly files: ReadonlyMap<string, TreeFile>;
  /** Paths that the checkout has and the source lacks, with the reason. */
  readonly leftOut: ReadonlyMap<string, string>;
  readonly #folders = new Map<string, Set<string>>([['', new Set()]]);

  constructor(files: ReadonlyMap<string, TreeFile>, leftOut: ReadonlyMap<string, string> = new Map()) {
    this.files = files;
    this.leftOut = leftOut;
    for (const file of files.keys()) {
      for (let path = file, isNew = true; isNew;) {
        const parent = path.slice(0, Math.max(path.lastIndexOf('/'), 0));
        isNew = !this.#folders.has(parent);
        this.#folders.set(parent, (this.#folders.get(parent) ?? new Set<string>()).add(path));
        path = parent;
      }
    }
  }

  isFolder(path: string): boolean {
    return this.#folders.has(path);
  }

  /** The paths in a folder, sorted. */
  list(folder: string): string[] {
    return [...(this.#folders.get(folder) ?? [])].sort();
  }

  /** The files at any depth, by their paths from the folder. */
  below(folder: string): Map<string, TreeFile> {
    const walk = (path: string): string[] => (this.isFolder(path) ? this.list(path).flatMap(walk) : [path]);
    return new Map(walk(folder).map((path) => [path.slice(folder ? folder.length + 1 : 0), this.get(path)]));
  }

  get(path: string): TreeFile {
    const found = this.files.get(path);
    if (!found) throw this.missing(path);
    return found;
  }

  missing(path: string): InputError {
    const [cause, why] = [...this.leftOut].find(([other]) => `${path}/`.startsWith(`${other}/`)) ?? [];
    if (cause) return new InputError(`${cause} ${why ?? ''}`);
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

/** Lists a checkout. Like source-controller's archive, it has only regular files, and follows no symlink. */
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
