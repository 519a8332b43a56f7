// Keeps the files of a commit or of an OCI artifact on disk between runs. A snapshot is one file with all contents and
// one with their index, so no name that a stranger chose ever becomes a path on this machine.
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync } from 'node:fs';
import { open, readFile, rename, rm, stat, writeFile, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { mebibytes } from '../../chart/limits.ts';
import { InputError } from '../../errors.ts';
import { digestOf } from '../../json.ts';
import { MAX_CHECKOUT_FILES, MAX_MANIFEST_BYTES, MAX_SOURCE_BYTES } from '../limits.ts';
import { markAsUsed, trimCacheOnExit } from '../pull/cache.ts';
import { SYMLINK_REASON, tooLarge, Tree, type Gap, type TreeFile } from '../sources/tree.ts';

export interface SnapshotIndex {
  /** A file that is over the limit for one file is listed, and its content is not stored. */
  readonly files: [path: string, offset: number, size: number][];
  readonly symlinks: string[];
  readonly submodules: [path: string, commit: string][];
}

export interface Snapshot extends SnapshotIndex {
  readonly dataFile: string;
  readonly bytes: number;
}

/** Part of each snapshot's name, so that a release with another format ignores the snapshots of this one. */
const FORMAT = 1;

export function checkSourceSize(files: number, bytes: number): void {
  if (files > MAX_CHECKOUT_FILES) throw new InputError(`it has more than ${MAX_CHECKOUT_FILES} files`);
  if (bytes > MAX_SOURCE_BYTES) throw new InputError(`it unpacks to more than ${mebibytes(MAX_SOURCE_BYTES)}`);
}

/** Returns undefined if the snapshot is missing or cut short. */
async function readSnapshot(name: string): Promise<Snapshot | undefined> {
  try {
    const index = JSON.parse(await readFile(`${name}.json`, 'utf8')) as Omit<Snapshot, 'dataFile'>;
    const dataFile = `${name}.data`;
    await Promise.all([`${name}.json`, dataFile].map(markAsUsed));
    return (await stat(dataFile)).size === index.bytes ? { ...index, dataFile } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Returns the snapshot of `key`, which must name content that never changes. If `folder` lacks it, `write` fills a new
 * one. Two runs may do so at once: both write the same bytes, and each puts its files in place by renaming them.
 */
export async function cachedSnapshot(
  folder: string,
  key: unknown,
  write: (data: FileHandle) => Promise<SnapshotIndex>,
): Promise<Snapshot> {
  const name = join(folder, digestOf([FORMAT, key]));
  const cached = await readSnapshot(name);
  if (cached) return cached;
  trimCacheOnExit();
  const draft = `${name}.${randomUUID()}.tmp`;
  const data = await open(draft, 'wx', 0o600);
  try {
    const index = { ...(await write(data)), bytes: (await data.stat()).size };
    await rename(draft, `${name}.data`);
    await writeFile(draft, JSON.stringify(index), { mode: 0o600 });
    await rename(draft, `${name}.json`);
    return { ...index, dataFile: `${name}.data` };
  } finally {
    await data.close();
    await rm(draft, { force: true });
  }
}

function readRange(file: string, offset: number, size: number): Buffer {
  const descriptor = openSync(file, 'r');
  try {
    const data = Buffer.alloc(size);
    readSync(descriptor, data, 0, size, offset);
    return data;
  } finally {
    closeSync(descriptor);
  }
}

/** Messages name each file of the tree as `URL//PATH`. */
export function treeOfSnapshot({ files, symlinks, dataFile }: Snapshot, url: string, gaps: readonly Gap[] = []): Tree {
  const entries = files.map(([path, offset, size]): [string, TreeFile] => {
    const file = `${url}//${path}`;
    const read = (): Buffer => {
      if (size > MAX_MANIFEST_BYTES) throw tooLarge(file);
      return readRange(dataFile, offset, size);
    };
    return [path, { file, read }];
  });
  return new Tree(new Map(entries), new Map(symlinks.map((path) => [path, SYMLINK_REASON])), gaps);
}
