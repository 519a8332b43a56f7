import { createWriteStream } from 'node:fs';
import { cp, readFile, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { pack } from 'tar-stream';
import { escapeForYaml, type JsonObject } from '../../json.ts';
import { tarEntries } from '../archive.ts';

// Puts a chart on disk for `helm template`, with the changes that helm-controller makes before it hands one to Helm.

/** A chart as helm-controller hands it to Helm. */
export interface ChartToStage {
  /** An archive, or the path of an archive or a folder. */
  readonly origin: Buffer | string;
  /** Replaces the version of an archive. */
  readonly version?: string;
  /** Replaces the chart's values.yaml. */
  readonly defaults?: JsonObject;
}

/**
 * Copies an archive to `path` with these files at its end. Helm lays a later Chart.yaml over the earlier one, and takes
 * the last values.yaml (pkg/chart/v2/loader/load.go).
 */
async function copyWithFiles(archive: Buffer, files: Record<string, object | undefined>, path: string): Promise<void> {
  const copy = pack();
  const copyEntries = async (): Promise<void> => {
    for await (const entry of tarEntries(archive)) {
      const data = await buffer(entry);
      if (entry.header.type === 'file') await new Promise((done) => copy.entry(entry.header, data, done));
    }
    for (const [name, content] of Object.entries(files))
      if (content) copy.entry({ name: `chart/${name}` }, escapeForYaml(JSON.stringify(content)));
    copy.finalize();
  };
  await Promise.all([copyEntries(), pipeline(copy, createGzip({ level: 1 }), createWriteStream(path))]);
}

/** Returns the path to give Helm. Any copy of the chart that this takes is written into `folder`. */
export async function stageChart({ origin, version, defaults }: ChartToStage, folder: string): Promise<string> {
  const path = join(folder, 'chart');
  if (version === undefined && !defaults) {
    if (typeof origin === 'string') return resolve(origin);
    await writeFile(path, origin);
  } else if (typeof origin === 'string' && (await stat(origin)).isDirectory()) {
    await cp(origin, path, { recursive: true, dereference: true });
    await writeFile(join(path, 'values.yaml'), escapeForYaml(JSON.stringify(defaults)));
  } else {
    const archive = typeof origin === 'string' ? await readFile(origin) : origin;
    await copyWithFiles(archive, { 'Chart.yaml': version ? { version } : undefined, 'values.yaml': defaults }, path);
  }
  return path;
}
