import { posix } from 'node:path';
import { pipeline, Readable, Transform } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { InputError, messageOf } from '../errors.ts';
import { chartFile, type ChartFile, type SizeBudget } from './files.ts';
import { MAX_CHART_BYTES, MAX_FILES, mebibytes } from './limits.ts';

/** A tar holds the files, and each file's headers and padding. */
const MAX_TAR_BYTES = MAX_CHART_BYTES + MAX_FILES * 2048;

/** Drops the top folder and rejects paths that leave it (helm: pkg/chart/loader/archive/archive.go). */
function pathInChart(entry: string): string {
  const [top, ...rest] = entry.split(entry.includes('\\') ? '\\' : '/');
  const name = posix.normalize(rest.join('/'));
  if (top === 'Chart.yaml' || name === '.' || /^(\/|\.\.|[a-zA-Z]:\/)/.test(name)) {
    throw new InputError(`the entry ${JSON.stringify(entry)} lies outside the chart's folder`);
  }
  return name;
}

/** Limits the whole unpacked stream, since it can hold bytes that belong to no entry, such as endless padding. */
function limitUnpacked(budget: SizeBudget): Transform {
  return new Transform({
    transform(chunk: Buffer, _encoding, done): void {
      budget.tarBytes += chunk.length;
      if (budget.tarBytes <= MAX_TAR_BYTES) done(null, chunk);
      else done(new InputError(`unpacks to more than Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`));
    },
  });
}

/** Yields the files of a gzipped tar, one at a time. `label` names the archive in errors. */
export async function* archiveEntries(
  archive: Buffer,
  label: string,
  budget: SizeBudget,
  mapPath = (path: string): string => path,
): AsyncGenerator<{ path: string; data: Buffer }> {
  const entries = extract();
  // A failure in any stage destroys `entries`, and so reaches the loop below.
  pipeline(
    Readable.from([archive]),
    createGunzip({ chunkSize: 64 * 1024 }),
    limitUnpacked(budget),
    entries,
    () => undefined,
  );
  try {
    for await (const entry of entries) {
      const { name: path, type, size } = entry.header;
      budget.spend(path, size);
      const name = type === 'directory' ? undefined : mapPath(path);
      const chunks: Buffer[] = [];
      for await (const chunk of entry) chunks.push(chunk as Buffer);
      if (name !== undefined) yield { path: name, data: Buffer.concat(chunks) };
    }
  } catch (error) {
    const cause = error instanceof InputError ? '' : 'truncated, or not a gzipped tar archive: ';
    throw new InputError(`${label}: ${cause}${messageOf(error)}`, { cause: error });
  }
}

/** Reads a chart's archive in memory. */
export async function readArchive(archive: Buffer, label: string, budget: SizeBudget): Promise<ChartFile[]> {
  const files: ChartFile[] = [];
  for await (const { path, data } of archiveEntries(archive, label, budget, pathInChart))
    files.push(chartFile(path, data));
  return files;
}
