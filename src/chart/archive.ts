import { posix } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { extract, type Extract } from 'tar-stream';
import { InputError, messageOf } from '../errors.ts';
import { chartFile, type ChartFile, type SizeBudget } from './files.ts';

/** Drops the top folder and rejects paths that leave it (helm: pkg/chart/loader/archive/archive.go). */
export function pathInChart(entry: string): string {
  const [top, ...rest] = entry.split(entry.includes('\\') ? '\\' : '/');
  const name = posix.normalize(rest.join('/'));
  if (top === 'Chart.yaml' || name === '.' || /^(\/|\.\.|[a-zA-Z]:\/)/.test(name)) {
    throw new InputError(`the entry ${JSON.stringify(entry)} lies outside the chart's folder`);
  }
  return name;
}

/**
 * Yields the entries of a gzipped tar, each of which must be read or resumed before the next one comes. `countBytes` is
 * told of the whole unpacked stream, since that can hold bytes that belong to no entry, such as endless padding.
 */
export function tarEntries(archive: Buffer, countBytes?: (bytes: number) => void): Extract {
  async function* counted(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of chunks) {
      countBytes?.(chunk.length);
      yield chunk;
    }
  }
  const entries = extract();
  // A failure in any stage destroys `entries`, and so reaches the caller's loop.
  pipeline(Readable.from([archive]), createGunzip({ chunkSize: 64 * 1024 }), counted, entries, () => undefined);
  return entries;
}

/** Yields the files of an archive within Helm's limits, one at a time. `label` names the archive in errors. */
export async function* archiveEntries(
  archive: Buffer,
  label: string,
  budget: SizeBudget,
  mapPath = (path: string): string => path,
): AsyncGenerator<{ path: string; data: Buffer }> {
  try {
    for await (const entry of tarEntries(archive, (bytes) => budget.spendUnpacked(bytes))) {
      const { name, type, size } = entry.header;
      budget.spend(name, size);
      if (type === 'directory') entry.resume();
      else yield { path: mapPath(name), data: Buffer.concat((await Array.fromAsync(entry)) as Buffer[]) };
    }
  } catch (error) {
    const cause = error instanceof InputError ? '' : 'truncated, or not a gzipped tar archive: ';
    throw new InputError(`${label}: ${cause}${messageOf(error)}`, { cause: error });
  }
}

/** Reads a chart's archive in memory. */
export const readArchive = (archive: Buffer, label: string, budget: SizeBudget): Promise<ChartFile[]> =>
  Array.fromAsync(archiveEntries(archive, label, budget, pathInChart), ({ path, data }) => chartFile(path, data));
