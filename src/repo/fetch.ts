import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, gzipSync } from 'node:zlib';
import PQueue from 'p-queue';
import { extract, pack } from 'tar-stream';
import { loadArchive, type Chart } from '../chart/load.ts';
import { pullChart, withoutCredentials, type ChartReference } from '../chart/pull.ts';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { InputError } from '../errors.ts';
import { digestOf } from '../json.ts';
import type { ChartSource } from './chart-source.ts';
import { asYaml } from './copies.ts';
import type { LocalChart } from './local-chart.ts';
import { resolveSelector } from './tags.ts';
import { fromRoot } from './tree.ts';

// Pulls or packages a release's chart, to get the archive that source-controller would serve for it.

const PULLS_AT_ONCE = 4;

type Files = Map<string, Buffer>;

async function archiveOf(files: Files): Promise<Buffer> {
  const tar = pack();
  for (const [name, data] of files) tar.entry({ name: `chart/${name}`, mtime: new Date(0) }, data);
  tar.finalize();
  return gzipSync(await buffer(tar), { level: 1 });
}

async function unpack(archive: Buffer, label: string): Promise<Files> {
  // Loading the chart first refuses an archive that is over one of the limits.
  await loadArchive(archive, label);
  const files: Files = new Map();
  const entries = extract();
  const read = async (): Promise<void> => {
    for await (const entry of entries) {
      const data = await buffer(entry);
      if (entry.header.type === 'file') files.set(fromRoot(entry.header.name.replace(/^[^/]*/, '')), data);
    }
  };
  await Promise.all([pipeline(Readable.from([archive]), createGunzip(), entries), read()]);
  return files;
}

/** source-controller merges `valuesFiles` into a new values.yaml. */
function withValuesFiles(files: Files, valuesFiles: readonly (readonly [name: string, data: Buffer])[]): Files {
  if (valuesFiles.length === 0) return files;
  const values = valuesFiles.map(([name, data]) => parseValuesFile(data, name)).reduce(mergeValues);
  return files.set('values.yaml', asYaml(values));
}

/** Allows only the schemes that Flux knows. Helm would hand any other address to a plugin, or take it for an alias. */
function checkAddress({ ref, repo }: ChartReference): void {
  const schemes = repo === undefined ? /^oci:\/\//i : /^(https?|oci):\/\//i;
  if (!schemes.test(repo ?? ref))
    throw new InputError(
      `${withoutCredentials(repo ?? ref) || 'an empty URL'} is not an address that charts are pulled from`,
    );
  if (repo !== undefined && !/^\w[\w.+-]*(\/\w[\w.+-]*)*$/.test(ref))
    throw new InputError(`${JSON.stringify(ref)} is not a chart's name`);
}

/** Fetches charts, and pulls each address only once. */
export class ChartFetcher {
  readonly #helmBinary: string;
  readonly #queue = new PQueue({ concurrency: PULLS_AT_ONCE });
  readonly #pulls = new Map<string, Promise<Buffer>>();

  constructor(helmBinary: string) {
    this.#helmBinary = helmBinary;
  }

  /** `origin` is the chart's archive. */
  async fetch(source: ChartSource): Promise<{ origin: Buffer; chart: Chart }> {
    const label = 'local' in source ? source.local.path || '.' : withoutCredentials(source.pull.ref);
    const origin = await ('local' in source ? this.#package(source.local) : this.#fetchRemote(source, label));
    return { origin, chart: await loadArchive(origin, label) };
  }

  async #fetchRemote(source: Extract<ChartSource, { pull: unknown }>, label: string): Promise<Buffer> {
    const { pull, valuesFiles = [], ignoreMissing, selector } = source;
    checkAddress(pull);
    const archive = await this.#pull(selector ? await resolveSelector(pull, selector) : pull);
    if (valuesFiles.length === 0) return archive;
    const files = await unpack(archive, label);
    const valuesData = valuesFiles.flatMap((name) => {
      const data = files.get(fromRoot(name));
      if (!data && !ignoreMissing) throw new InputError(`valuesFiles: the chart ${label} has no ${name}`);
      return data ? [[name, data] as const] : [];
    });
    return archiveOf(withValuesFiles(files, valuesData));
  }

  async #package({ path, content, remoteDependencies, valuesFiles }: LocalChart): Promise<Buffer> {
    const files =
      content instanceof Map
        ? new Map([...content].map(([name, { read }]) => [name, read()]))
        : await unpack(content.read(), path);
    for (const [i, { folder, name, version, repository }] of remoteDependencies.entries())
      files.set(`${folder}/remote-${i}.tgz`, await this.#pull({ ref: name, repo: repository, version }));
    const valuesData = valuesFiles.map(({ file, read }) => [file, read()] as const);
    return archiveOf(withValuesFiles(files, valuesData));
  }

  #pull(reference: ChartReference): Promise<Buffer> {
    checkAddress(reference);
    const key = digestOf(reference);
    const pulled = this.#pulls.get(key) ?? this.#queue.add(() => pullChart(reference, this.#helmBinary));
    this.#pulls.set(key, pulled);
    return pulled;
  }
}
