import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import PQueue from 'p-queue';
import { pack } from 'tar-stream';
import { archiveEntries, pathInChart } from '../../chart/archive.ts';
import { SizeBudget } from '../../chart/files.ts';
import { loadArchive, type Chart } from '../../chart/load.ts';
import { InputError } from '../../errors.ts';
import type { RemoteChart, SourceLocation } from '../../flux/chart-address.ts';
import { digestOf, sha256 } from '../../json.ts';
import { isOci, withoutCredentials } from '../../urls.ts';
import { HelmRepository } from '../pull/helm-repository.ts';
import { findOciArtifact, pullOciChart } from '../pull/oci-artifact.ts';
import { fromRoot, type TreeFile } from '../sources/tree.ts';
import type { ChartSource } from './chart-source.ts';
import type { LocalChart } from './local-chart.ts';
import { MAX_CHART_BYTES } from '../../chart/limits.ts';
import { once } from '../../concurrency.ts';
import { mergeValuesFiles } from '../sources/artifact-generator.ts';
import { UnreachableError } from '../pull/download.ts';

// Pulls or packages a release's chart, to get the archive that source-controller would serve for it.

const PULLS_AT_ONCE = 4;

type Files = Map<string, Buffer>;

/** Packs a chart as source-controller does, which merges the `valuesFiles` into a new values.yaml. */
async function archiveOf(files: Files, valuesFiles: readonly TreeFile[]): Promise<Buffer> {
  if (valuesFiles.length > 0) files.set('values.yaml', mergeValuesFiles(valuesFiles));
  const tar = pack();
  for (const [name, data] of files) tar.entry({ name: `chart/${name}`, mtime: new Date(0) }, data);
  tar.finalize();
  return gzipSync(await buffer(tar), { level: 1 });
}

async function unpack(archive: Buffer, label: string): Promise<Files> {
  const entries = await Array.fromAsync(archiveEntries(archive, label, new SizeBudget(), pathInChart));
  return new Map(entries.map(({ path, data }) => [path, data]));
}

export const labelOfChart = (source: ChartSource): string =>
  'local' in source ? source.local.path || '.' : withoutCredentials(source.chart?.name ?? source.location.url);

/** Fetches charts. Each address is pulled once, and each index is read once. */
export class ChartFetcher {
  readonly #queue = new PQueue({ concurrency: PULLS_AT_ONCE });
  readonly #pulls = new Map<string, Promise<Buffer>>();
  readonly #repositories = new Map<string, HelmRepository>();

  /** `origin` is the chart's archive. */
  async fetch(source: ChartSource): Promise<{ origin: Buffer; chart: Chart }> {
    const origin = await ('local' in source ? this.#package(source.local) : this.#archiveOf(source));
    return { origin, chart: await loadArchive(origin, labelOfChart(source)) };
  }

  /** Returns a digest of the chart's content, without loading the chart. */
  async digestOf(source: ChartSource): Promise<string> {
    return 'local' in source ? source.local.digest : sha256(await this.#archiveOf(source));
  }

  async #archiveOf(source: RemoteChart): Promise<Buffer> {
    const { location, chart } = source;
    const label = labelOfChart(source);
    if (!chart)
      return this.#once(location, 'the chart', async () =>
        (await findOciArtifact(location)).pullLayer(MAX_CHART_BYTES),
      );
    const { valuesFiles, ignoreMissing } = chart;
    const archive = await this.#pull(location, chart.name, chart.version);
    if (valuesFiles.length === 0) return archive;
    const files = await unpack(archive, label);
    const found = valuesFiles.flatMap((file) => {
      const data = files.get(fromRoot(file));
      if (!data && !ignoreMissing) throw new InputError(`valuesFiles: the chart ${label} has no ${file}`);
      return data ? [{ file, read: () => data }] : [];
    });
    return archiveOf(files, found);
  }

  async #package({ path, content, remoteDependencies, valuesFiles }: LocalChart): Promise<Buffer> {
    const files =
      content instanceof Map
        ? new Map([...content].map(([name, { read }]) => [name, read()]))
        : await unpack(content.read(), path);
    for (const [i, { folder, name, version, repository }] of remoteDependencies.entries())
      files.set(`${folder}/remote-${i}.tgz`, await this.#pull({ url: repository }, name, version || '*'));
    return archiveOf(files, valuesFiles);
  }

  /** Allows only the schemes that Flux knows, and no name that could lead elsewhere in a registry. */
  #pull({ url: given, insecure = false }: SourceLocation, chart: string, version: string): Promise<Buffer> {
    const url = given.replace(/\/+$/, '');
    if (!/^(https?|oci):\/\//i.test(url))
      throw new InputError(
        `${withoutCredentials(url) || 'an empty URL'} is not an address that charts are pulled from`,
      );
    if (!/^\w[\w.+-]*(\/\w[\w.+-]*)*$/.test(chart))
      throw new InputError(`${JSON.stringify(chart)} is not a chart's name`);
    return this.#once([url, insecure, chart, version], chart, async () => {
      if (isOci(url)) return pullOciChart(`${url}/${chart}`, version, insecure);
      return once(this.#repositories, url, () => new HelmRepository(url)).pull(chart, version);
    });
  }

  /** A source that cannot be reached leaves the chart unknown. Any other failure, such as a refused login, is an error. */
  #once(address: object, label: string, pull: () => Promise<Buffer>): Promise<Buffer> {
    return once(this.#pulls, digestOf(address), () =>
      this.#queue.add(pull).catch((error: unknown) => {
        const Failure = error instanceof UnreachableError ? UnreachableError : InputError;
        throw error instanceof InputError ? new Failure(`cannot pull ${label}: ${error.message}`) : error;
      }),
    );
  }
}
