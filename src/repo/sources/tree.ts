import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';
import { mebibytes } from '../../chart/limits.ts';
import { once } from '../../concurrency.ts';
import { InputError } from '../../errors.ts';
import { digestOf, sha256 } from '../../json.ts';
import { MAX_CHECKOUT_FILES, MAX_MANIFEST_BYTES } from '../limits.ts';
import type { Remote } from '../remote/addresses.ts';

// Lists the files of a checkout, and resolves paths so that none leads out of it.

export interface TreeFile {
  /** The file's path in the checkout. In a generated artifact, the file may lie under another path. */
  readonly file: string;
  readonly read: () => Buffer;
}

/** A folder of a source whose files are missing, mostly because they lie in a remote that has not been fetched. */
export interface Gap {
  readonly folder: string;
  /** A digest of all that the checkout says of the missing files. */
  readonly digest: string;
  readonly reason: string;
  /** The remote has answered with an error, so Flux fails on it too. */
  readonly isError: boolean;
  /** Undefined if no fetch can fill the gap, as for a submodule. */
  readonly remote?: Remote;
}

/** Says that something needs files which lie in gaps. The message is that of the worst gap. */
export class GapError extends InputError {
  readonly gaps: readonly Gap[];

  constructor(gaps: readonly Gap[]) {
    super((gaps.find(({ isError }) => isError) ?? gaps[0])?.reason);
    this.gaps = gaps;
  }
}

/** Returns the gap with a digest that also covers `inputs`, which bear on the missing files too. */
export const dependingOn = (gap: Gap, inputs: unknown): Gap => ({ ...gap, digest: digestOf([gap.digest, inputs]) });

export const SYMLINK_REASON = 'is a symlink, which Flux leaves out';

export const tooLarge = (file: string): InputError =>
  new InputError(`${file} is over the limit of ${mebibytes(MAX_MANIFEST_BYTES)} for one file`);

/** Tells whether `path` is `folder` itself, or lies below it. */
export const isWithin = (path: string, folder: string): boolean => folder === '' || `${path}/`.startsWith(`${folder}/`);

/** Tells whether a path from an archive or a commit has no `.`, `..` or empty part, and a length that Linux allows. */
export const isPlainPath = (path: string): boolean => path.length <= 4096 && !/(^|\/)\.{0,2}(\/|$)/.test(path);

/** Normalizes a path from a source's root. As in Flux, `..` cannot go above the root. */
export const fromRoot = (path: string): string => posix.join('/', path).replace(/^\/|\/$/g, '');

/** Resolves a path that a file in `folder` names, and throws if the path leads out of the checkout. */
export function fromFolder(folder: string, path: string): string {
  const joined = posix.join(folder, path).replace(/\/$/, '');
  if (posix.isAbsolute(path) || /^\.\.(\/|$)/.test(joined)) throw new InputError(`${path} lies outside the checkout`);
  return joined === '.' ? '' : joined;
}

function digestOfContent(read: TreeFile['read']): string {
  try {
    return sha256(read());
  } catch (error) {
    // A file that is too large to read is also too large to be part of any build.
    if (error instanceof InputError) return '';
    throw error;
  }
}

/** The files of a source. Every file of a checkout is read through a Tree, so no name can lead out of the checkout. */
export class Tree {
  readonly files: ReadonlyMap<string, TreeFile>;
  /** Paths that the checkout has and the source lacks, with the reason. */
  readonly leftOut: ReadonlyMap<string, string>;
  readonly gaps: readonly Gap[];
  readonly #id = randomUUID();
  /** The paths that lie directly in each folder. */
  readonly #folders = new Map<string, Set<string>>([['', new Set()]]);

  constructor(
    files: ReadonlyMap<string, TreeFile>,
    leftOut: ReadonlyMap<string, string> = new Map(),
    gaps: readonly Gap[] = [],
  ) {
    this.files = files;
    this.leftOut = leftOut;
    this.gaps = gaps;
    for (const file of files.keys()) this.#addToParent(file);
  }

  /** A tree never changes, so its ID stands for it in the key of a cache. */
  toJSON(): string {
    return this.#id;
  }

  #addToParent(file: string): void {
    for (let path = file, isNew = true; isNew;) {
      const parent = path.slice(0, Math.max(path.lastIndexOf('/'), 0));
      isNew = !this.#folders.has(parent);
      once(this.#folders, parent, () => new Set<string>()).add(path);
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

  /** A digest of the names and contents of the files that the tree has at a path or below it. */
  digestAt(path: string): string {
    const files = this.isFolder(path) || this.files.has(path) ? [...this.below(path)] : [];
    return digestOf(files.map(([name, { read }]) => [name, digestOfContent(read)]));
  }

  /** Returns the gaps that a path lies in. Their digests cover the path, and the files that the tree has beside it. */
  gapsAt(path: string): Gap[] {
    const gaps = this.gaps.filter(({ folder }) => isWithin(path, folder));
    return gaps.map((gap) => dependingOn(gap, [path, this.digestAt(gap.folder)]));
  }

  /** Returns the gaps that lie somewhere inside a folder. */
  gapsBelow(folder: string): Gap[] {
    return this.gaps.filter((gap) => gap.folder !== folder && isWithin(gap.folder, folder));
  }

  /** Returns the gaps that may hold a folder, or any file in it. */
  gapsTouching(folder: string): Gap[] {
    return [...this.gapsAt(folder), ...this.gapsBelow(folder)];
  }

  /** Returns a tree without some files. `settings` are what has picked them, and would also pick among the gaps' files. */
  without(isLeftOut: (path: string) => boolean, reason: string, settings: unknown): Tree {
    const dropped = new Map([...this.files.keys().filter(isLeftOut)].map((path) => [path, reason]));
    return new Tree(
      new Map(this.files.entries().filter(([path]) => !dropped.has(path))),
      new Map([...this.leftOut, ...dropped]),
      this.gaps.map((gap) => dependingOn(gap, settings)),
    );
  }

  /** Returns a tree that has only the file or folder `from`, under the path `to`. */
  moved(from: string, to: string): Tree {
    if (from === '' && to === '') return this;
    const target = (path: string): string => fromRoot(`${to}/${path.slice(from.length)}`);
    const move = <T>(entries: ReadonlyMap<string, T>): Map<string, T> =>
      new Map([...entries].flatMap(([path, value]) => (isWithin(path, from) ? [[target(path), value]] : [])));
    return new Tree(move(this.files), move(this.leftOut), [
      ...this.gapsAt(from).map((gap) => ({ ...gap, folder: to })),
      ...this.gapsBelow(from).map((gap) => ({ ...gap, folder: target(gap.folder) })),
    ]);
  }

  get(path: string): TreeFile {
    const found = this.files.get(path);
    if (!found) throw this.missing(path);
    return found;
  }

  /** Makes the error that says why the source has no file at this path. */
  missing(path: string): InputError {
    const gaps = this.gapsAt(path);
    if (gaps.length > 0) return new GapError(gaps);
    const [leftOutPath, reason] = [...this.leftOut].find(([other]) => isWithin(path, other)) ?? [];
    if (leftOutPath) return new InputError(`${leftOutPath} ${reason ?? ''}`);
    return new InputError(`${path || '.'} ${this.isFolder(path) ? 'is a folder' : 'does not exist'}`);
  }
}

export const treeOfGaps = (gaps: readonly Gap[]): Tree => new Tree(new Map(), new Map(), gaps);

function onDisk(root: string, file: string): TreeFile {
  const read = (): Buffer => {
    if (statSync(join(root, file)).size > MAX_MANIFEST_BYTES) throw tooLarge(file);
    return readFileSync(join(root, file));
  };
  return { file, read };
}

/** Lists a checkout. Like source-controller's archive, the tree has only regular files, and follows no symlink. */
export function listCheckout(root: string, ignored?: ReadonlySet<string>): Tree {
  const files = new Map<string, TreeFile>();
  const leftOut = new Map<string, string>();
  const folders = [''];
  for (const folder of folders) {
    for (const entry of readdirSync(join(root, folder), { withFileTypes: true })) {
      const path = posix.join(folder, entry.name);
      if (entry.name === '.git') continue;
      if (ignored?.has(path)) leftOut.set(path, 'is ignored by Git');
      else if (entry.isDirectory()) folders.push(path);
      else if (entry.isFile()) files.set(path, onDisk(root, path));
      else leftOut.set(path, entry.isSymbolicLink() ? SYMLINK_REASON : 'is no regular file, which Flux leaves out');
    }
    if (files.size + folders.length > MAX_CHECKOUT_FILES)
      throw new InputError(`${root} has more than ${MAX_CHECKOUT_FILES} files`);
  }
  return new Tree(files, leftOut);
}
