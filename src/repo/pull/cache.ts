import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { mkdir, readFile, rename, rm, utimes, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';

// Keeps downloads, and what has been learned from them, on disk between runs. A download is named by the digest of its
// content, so it cannot be stale.

const MAX_CACHE_BYTES = 1024 * 1024 * 1024;
const DIGEST = /^(sha256:[\da-f]{64}|sha512:[\da-f]{128})$/;

/** Returns the folder of all that flux-crds caches. The folder may not exist yet, and the user may delete it. */
export function cacheFolder(): string {
  const base = process.env.XDG_CACHE_HOME ?? '';
  return join(isAbsolute(base) ? base : join(homedir(), '.cache'), 'flux-crds');
}

export const isDigest = (text: string): boolean => DIGEST.test(text);

export function hasDigest(data: Buffer, digest: string): boolean {
  const [algorithm = '', hex] = digest.split(':');
  return isDigest(digest) && createHash(algorithm).update(data).digest('hex') === hex;
}

/** Deletes the files that have gone unused for longest, until the others fit into the limit. */
function trimCache(): void {
  try {
    const files = readdirSync(cacheFolder(), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => join(parentPath, name))
      .map((path) => ({ path, stats: statSync(path) }));
    let bytes = 0;
    for (const { path, stats } of files.sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)) {
      if (bytes + stats.size > MAX_CACHE_BYTES) rmSync(path, { force: true });
      else bytes += stats.size;
    }
  } catch {
    // Another run is changing the cache, and trims it when it ends.
  }
}

/** A run that adds to the cache trims it once, as it ends. Until then it may still read any file. */
export const trimCacheOnExit = (): void => void process.off('exit', trimCache).on('exit', trimCache);

export const markAsUsed = (file: string): Promise<void> => utimes(file, new Date(), new Date()).catch(() => undefined);

/** Returns undefined if the cache has no file at this path. */
export async function readCacheFile(path: string): Promise<Buffer | undefined> {
  const file = join(cacheFolder(), path);
  const data = await readFile(file).catch(() => undefined);
  if (data) await markAsUsed(file);
  return data;
}

/** A cache that cannot be written only makes the next run slower. */
export async function writeCacheFile(path: string, data: Buffer | string): Promise<void> {
  const file = join(cacheFolder(), path);
  trimCacheOnExit();
  // The rename keeps another run from reading half a file.
  const partial = `${file}.${randomUUID()}`;
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeFile(partial, data);
    await rename(partial, file);
  } catch {
    await rm(partial, { force: true }).catch(() => undefined);
  }
}

/** Returns the content with this digest from the cache, or else downloads it. A download with another digest is not kept. */
export async function cachedBlob(digest: string, download: () => Promise<Buffer>): Promise<Buffer> {
  const path = join('blobs', digest.replace(':', '-'));
  const cached = isDigest(digest) ? await readCacheFile(path) : undefined;
  if (cached && hasDigest(cached, digest)) return cached;
  const data = await download();
  if (hasDigest(data, digest)) await writeCacheFile(path, data);
  return data;
}
