import { createWriteStream } from 'node:fs';
import { cp, readFile, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { extract, pack } from 'tar-stream';
import { escapeForYaml, type JsonObject } from '../../json.ts';

/** A chart as helm-controller hands it to Helm. */
export interface Staging {
  /** An archive, or the path of an archive or a folder. */
  readonly origin: Buffer | string;
  /** In place of an archive's own version. */
  readonly version?: string;
  /** In place of its values.yaml. */
  readonly defaults?: JsonObject;
}

/** Helm lays a later Chart.yaml over the earlier one, and takes the last values.yaml (pkg/chart/v2/loader/load.go). */
async function append(archive: Buffer, files: Record<string, object | undefined>, path: string): Promise<void> {
  const [source, copy] = [extract(), pack()];
  const copyEntries = async (): Promise<void> => {
    for await (const entry of source) {
      const data = await buffer(entry);
      if (entry.header.type === 'file') await new Promise((done) => copy.entry(entry.header, data, done));
    }
    for (const [name, content] of Object.entries(files))
      if (content) copy.entry({ name: `chart/${name}` }, escapeForYaml(JSON.stringify(content)));
    copy.finalize();
  };
  await Promise.all([
    pipeline(Readable.from([archive]), createGunzip(), source),
    copyEntries(),
    pipeline(copy, createGzip({ level: 1 }), createWriteStream(path)),
  ]);
}

/** Returns the path to give Helm. What has to be written for that goes into `folder`. */
export async function stage({ origin, version, defaults }: Staging, folder: string): Promise<string> {
  const path = join(folder, 'chart');
  if (version === undefined && !defaults) {
    if (typeof origin === 'string') return resolve(origin);
    await writeFile(path, origin);
  } else if (typeof origin === 'string' && (await stat(origin)).isDirectory()) {
    await cp(origin, path, { recursive: true, dereference: true });
    await writeFile(join(path, 'values.yaml'), escapeForYaml(JSON.stringify(defaults)));
  } else {
    const archive = typeof origin === 'string' ? await readFile(origin) : origin;
    await append(archive, { 'Chart.yaml': version ? { version } : undefined, 'values.yaml': defaults }, path);
  }
  return path;
}
