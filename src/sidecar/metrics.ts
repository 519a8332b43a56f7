import { monitorEventLoopDelay } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { TrackedReleases } from './state/tracked-release.ts';

/** The gauges read these values at each scrape, so the series of a deleted release disappear with it. */
export interface Readings {
  readonly releases: TrackedReleases;
  readonly queueDepth: number;
  readonly busy: number;
  readonly isGuardUp: boolean;
  readonly watches: readonly { name: string; state: string; resourceVersion: string | undefined }[];
}

const LAG_SAMPLE_MS = 50;

/** Lists what the last reconcile of each release has found. `labels` are the release's namespace and name. */
const statesOf = ({ releases }: Readings): { labels: string[]; state: string; held: boolean }[] =>
  [...releases].flatMap(([key, tracked]) => {
    const { state, held = false } = tracked.state.remembered.lastReconcile ?? {};
    return state ? { labels: key.split('/'), state, held } : [];
  });

export class Metrics {
  readonly registry = new Registry();
  readonly writes = new Counter({
    name: 'flux_crds_crd_writes_total',
    help: 'Writes to CRDs.',
    labelNames: ['action'],
    registers: [this.registry],
  });
  readonly gateAnswers = new Counter({
    name: 'flux_crds_gate_answers_total',
    help: 'Answers of the gate.',
    labelNames: ['code'],
    registers: [this.registry],
  });
  readonly guardKept = new Counter({
    name: 'flux_crds_guard_kept_total',
    help: 'How often the guard has kept fields or a CRD.',
    labelNames: ['what'],
    registers: [this.registry],
  });
  readonly gateDuration = new Histogram({
    name: 'flux_crds_gate_duration_seconds',
    help: 'Time that the gate took to answer.',
    labelNames: ['code'],
    buckets: [0.005, 0.01, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 20],
    registers: [this.registry],
  });

  constructor(read: () => Readings | undefined, hasGuard: boolean) {
    const gauge = (
      name: string,
      help: string,
      labelNames: string[],
      series: (readings: Readings) => [string[], number][],
    ): void => {
      const metric: Gauge = new Gauge({
        name,
        help,
        labelNames,
        registers: [this.registry],
        collect: (): void => {
          const readings = read();
          metric.reset();
          for (const [labels, value] of readings ? series(readings) : []) metric.labels(...labels).set(value);
        },
      });
    };
    const single = (name: string, help: string, value: (readings: Readings) => number): void =>
      gauge(name, help, [], (readings) => [[[], value(readings)]]);

    // Prometheus sets `namespace` to the pod's, so the release's has the name that Flux's own monitoring uses.
    const release = ['exported_namespace', 'name'];
    gauge('flux_crds_release_state', "The state of a release's CRDs.", [...release, 'state'], (readings) =>
      statesOf(readings).map(({ labels, state }) => [[...labels, state], 1]),
    );
    gauge('flux_crds_release_held', 'Whether the release is held.', release, (readings) =>
      statesOf(readings).map(({ labels, held }) => [labels, Number(held)]),
    );
    // The first increase of a counter shows only if its series has been scraped before.
    for (const what of ['field', 'crd']) this.guardKept.inc({ what }, 0);
    if (hasGuard)
      single('flux_crds_guard_up', 'Whether the API server reaches the guard.', ({ isGuardUp }) => Number(isGuardUp));
    single('flux_crds_queue_depth', 'Releases that wait for a reconcile.', ({ queueDepth }) => queueDepth);
    single('flux_crds_work_in_flight', 'Reconciles and events that are queued or under way.', ({ busy }) => busy);
    gauge('flux_crds_watch_up', 'Whether the watch on a kind works.', ['kind'], ({ watches }) =>
      watches.filter(({ state }) => state !== 'unserved').map(({ name, state }) => [[name], Number(state === 'up')]),
    );
    gauge('flux_crds_watch_resource_version', 'How far the watch on a kind has come.', ['kind'], ({ watches }) =>
      watches.flatMap(({ name, resourceVersion }) => (resourceVersion ? [[[name], Number(resourceVersion)]] : [])),
    );

    single('process_resident_memory_bytes', 'Resident memory size in bytes.', () => process.memoryUsage.rss());
    single('nodejs_heap_size_used_bytes', 'The heap in use.', () => getHeapStatistics().used_heap_size);
    single('nodejs_heap_size_limit_bytes', 'The heap at which Node exits.', () => getHeapStatistics().heap_size_limit);
    const delays = monitorEventLoopDelay({ resolution: LAG_SAMPLE_MS });
    delays.enable();
    single('nodejs_eventloop_lag_max_seconds', 'The longest stall of the event loop since the last scrape.', () => {
      const longestMs = delays.max / 1e6;
      delays.reset();
      return Math.max(longestMs - LAG_SAMPLE_MS, 0) / 1000;
    });
  }
}
