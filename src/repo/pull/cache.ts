import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';

// Keeps downloads on disk between runs. Each file is named by the digest of its content, so no file can be stale.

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

const fileOf = (digest: string): string => join(cacheFolder(), 'blobs', digest.replace(':', '-'));

/** Returns undefined if the cache lacks the content, or if its copy is damaged. */
export async function readCached(digest: string): Promise<Buffer | undefined> {
  if (!isDigest(digest)) return undefined;
  const data = await readFile(fileOf(digest)).catch(() => undefined);
  return data && hasDigest(data, digest) ? data : undefined;
}

/** Stores the data if it has that digest. A cache that cannot be written only makes the next run slower. */
export async function writeCached(digest: string, data: Buffer): Promise<void> {
  if (!hasDigest(data, digest)) return;
  const file = fileOf(digest);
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
