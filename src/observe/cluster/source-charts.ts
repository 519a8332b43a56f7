import { LRUCache } from 'lru-cache';
import type { ShippedObject } from '../../chart/collect.ts';
import { loadArchive } from '../../chart/load.ts';
import { TransientError } from '../../errors.ts';
import { displayUrl, type Artifacts } from '../../flux/artifacts.ts';
import { sourceKey, sourceRefOf } from '../../flux/release.ts';
import { identifyChart } from '../../flux/sources.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { digestOf, type JsonObject } from '../../json.ts';
import { gapOf, type AuditGap } from '../../audit/audited.ts';
import type { LoadedChart } from './charts.ts';
import type { Observer } from './observer.ts';

/** The chart that a release's source has now. */
export interface SourceChart extends LoadedChart {
  inCrds(values: JsonObject): Promise<ShippedObject[]>;
}

/** Reads the sources of many releases, and parses a chart once for all that use it. */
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

  /** Whether helm-controller would take the artifact now does not matter, so a suspended release is read too. */
  async of(release: HelmRelease): Promise<SourceChart | AuditGap> {
    const ref = sourceRefOf(release);
    if (!ref) return { cause: 'no-chart' };
    try {
      const artifact = (await this.#observer.api.source(ref))?.status?.artifact;
      if (!artifact) return { cause: 'no-artifact', source: sourceKey(ref) };
      const context = { origin: await this.#artifacts.get(artifact), label: displayUrl(artifact.url) };
      const parsed = await this.#charts.forceFetch(artifact.digest ?? '', { context });
      return { ...parsed, identity: identifyChart(parsed.chart.metadata, ref.kind, artifact) };
    } catch (error) {
      return gapOf(error instanceof TransientError ? 'download' : 'error', error);
    }
  }

  async #parse(origin: Buffer, label: string): Promise<Omit<SourceChart, 'identity'>> {
    const chart = await loadArchive(origin, label);
    const readings = new Map<string, Promise<ShippedObject[]>>();
    const inCrds = (values: JsonObject): Promise<ShippedObject[]> => {
      const key = chart.subcharts.length > 0 ? digestOf(values) : '';
      const reading = readings.get(key) ?? this.#observer.charts.inCrds(chart, values);
      readings.set(key, reading);
      return reading;
    };
    return { origin, chart, inCrds };
  }
}
