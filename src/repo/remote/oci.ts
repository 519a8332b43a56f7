// Pulls the artifact of an OCIRepository into a snapshot.
import type { FileHandle } from 'node:fs/promises';
import { posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { tarEntries } from '../../chart/archive.ts';
import { InputError } from '../../errors.ts';
import type { SourceLocation } from '../../flux/chart-address.ts';
import { MAX_DOWNLOAD_BYTES, MAX_MANIFEST_BYTES } from '../limits.ts';
import { isPlainPath } from '../sources/tree.ts';
import { cachedSnapshot, checkSourceSize, type Snapshot, type SnapshotIndex } from './snapshots.ts';
import { findOciArtifact } from '../pull/oci-artifact.ts';

/** Unpacks a layer as source-controller does, which skips symlinks and refuses a path that leads out of the artifact. */
async function writeLayer(layer: Buffer, data: FileHandle): Promise<SnapshotIndex> {
  const index: SnapshotIndex = { files: [], symlinks: [], submodules: [] };
  let offset = 0;
  let count = 0;
  let unpacked = 0;
  for await (const entry of tarEntries(layer, (bytes) => checkSourceSize(count, (unpacked += bytes)))) {
    const { name, type, size } = entry.header;
    const path = posix.normalize(name);
    checkSourceSize(++count, unpacked);
    if (type === 'file' && !isPlainPath(path))
      throw new InputError(`its file ${JSON.stringify(name.slice(0, 200))} lies outside the artifact`);
    if (type === 'symlink') index.symlinks.push(path);
    if (type === 'file') index.files.push([path, offset, size]);
    if (type === 'file' && size <= MAX_MANIFEST_BYTES) {
      await data.writeFile(await buffer(entry));
      offset += size;
    } else entry.resume();
  }
  return index;
}

/** Asks the registry what the `spec` selects now, and pulls that artifact unless `cacheFolder` has it. */
export async function fetchOciRepository(spec: SourceLocation, cacheFolder: string): Promise<Snapshot> {
  const artifact = await findOciArtifact(spec);
  return cachedSnapshot(cacheFolder, [spec.url, artifact.digest, spec.layerSelector], async (data) => {
    const layer = await artifact.pullLayer(MAX_DOWNLOAD_BYTES);
    return writeLayer(layer, data).catch((error: unknown) => {
      const isOurs = error instanceof InputError || (error as NodeJS.ErrnoException).syscall !== undefined;
      throw isOurs ? error : new InputError('its layer is not a gzipped tar archive', { cause: error });
    });
  });
}
