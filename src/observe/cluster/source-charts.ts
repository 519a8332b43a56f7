// Reads the charts that the sources of many releases have now, and parses each chart once for all releases that use it.
import { LRUCache } from 'lru-cache';
import type { ShippedObject } from '../../chart/collect.ts';
import { loadArchive } from '../../chart/load.ts';
import { hasStatus, messageOf, TransientError } from '../../errors.ts';
import { displayUrl, type Artifacts } from '../../flux/artifacts.ts';
import { sourceKey, sourceRefOf } from '../../flux/release.ts';
import { identifyChart, parseArtifact } from '../../flux/sources.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { digestOf, type JsonObject } from '../../json.ts';
import type { LoadedChart } from '../collector.ts';
import type { Observer } from './observer.ts';

/** The chart that a release's source has now. */
export interface SourceChart extends LoadedChart {
  inCrds(values: JsonObject): Promise<ShippedObject[]>;
}

/** The reason why the chart in a release's source could not be read. */
export type UnreadChart =
  | { readonly cause: 'no-chart' }
  | { readonly cause: 'no-artifact'; readonly source: string }
  | { readonly cause: 'download' | 'error'; readonly message: string; readonly forbidden: boolean };

export class SourceCharts {
  readonly #observer: Observer;
  readonly #artifacts: Artifacts;
  readonly #charts = new LRUCache<string, Omit<SourceChart, 'identity'>, { origin: Buffer; label: string }>({
    max: 32,
    ignoreFetchAbort: true,
    fetchMethod: (_digest, _stale, { context }) => this.#parse(context.origin, context.label),
  });

  constructor(observer: Observer, artifacts: Artifacts) {
    this.#observer = observer;
    this.#artifacts = artifacts;
  }

  /** The chart is read even if helm-controller would not fetch it now, as for a suspended release. */
  async of(release: HelmRelease): Promise<SourceChart | UnreadChart> {
    const ref = sourceRefOf(release);
    if (!ref) return { cause: 'no-chart' };
    try {
      const found = (await this.#observer.api.source(ref))?.status?.artifact;
      if (!found) return { cause: 'no-artifact', source: sourceKey(ref) };
      const artifact = parseArtifact(ref, found);
      const context = { origin: await this.#artifacts.get(artifact), label: displayUrl(artifact.url) };
      const parsed = await this.#charts.forceFetch(artifact.digest ?? '', { context });
      return { ...parsed, identity: identifyChart(parsed.chart.metadata, ref.kind, artifact) };
    } catch (error) {
      const cause = error instanceof TransientError ? 'download' : 'error';
      return { cause, message: messageOf(error), forbidden: hasStatus(error, 403) };
    }
  }

  async #parse(origin: Buffer, label: string): Promise<Omit<SourceChart, 'identity'>> {
    const chart = await loadArchive(origin, label);
    const objectsByValues = new Map<string, Promise<ShippedObject[]>>();
    const inCrds = (values: JsonObject): Promise<ShippedObject[]> => {
      // The values matter only because they switch subcharts on and off.
      const key = chart.subcharts.length > 0 ? digestOf(values) : '';
      const objects = objectsByValues.get(key) ?? this.#observer.charts.inCrds(chart, values);
      objectsByValues.set(key, objects);
      return objects;
    };
    return { origin, chart, inCrds };
  }
}
