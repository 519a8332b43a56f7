import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Tracked } from './tracked.ts';

/** Read at each scrape, so the series of a release that is gone go with it. */
export interface Observed {
  readonly releases: Iterable<[string, Tracked]>;
  readonly queueDepth: number;
  readonly watches: readonly { readonly name: string; readonly state: string }[];
}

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
  readonly gateDuration = new Histogram({
    name: 'flux_crds_gate_duration_seconds',
    help: 'Time that the gate took to answer.',
    labelNames: ['code'],
    buckets: [0.005, 0.01, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 20],
    registers: [this.registry],
  });

  constructor(observe: () => Observed | undefined) {
    const gauge = (
      name: string,
      help: string,
      labelNames: string[],
      read: (observed: Observed) => [string[], number][],
    ): void => {
      const metric: Gauge = new Gauge({
        name,
        help,
        labelNames,
        registers: [this.registry],
        collect: (): void => {
          const observed = observe();
          metric.reset();
          for (const [labels, value] of observed ? read(observed) : []) metric.labels(...labels).set(value);
        },
      });
    };
    const perRelease =
      (read: (tracked: Tracked) => [string[], number]) =>
      ({ releases }: Observed) =>
        [...releases]
          .filter(([, { state }]) => state)
          .map(([key, tracked]): [string[], number] => [[...key.split('/'), ...read(tracked)[0]], read(tracked)[1]]);

    // Prometheus sets `namespace` to the pod's, so the release's has the name that Flux's own monitoring uses.
    const release = ['exported_namespace', 'name'];
    gauge(
      'flux_crds_release_state',
      "The state of a release's CRDs.",
      [...release, 'state'],
      perRelease(({ state = '' }) => [[state], 1]),
    );
    gauge(
      'flux_crds_release_held',
      'Whether the release is held.',
      release,
      perRelease(({ held }) => [[], Number(held)]),
    );
    gauge('flux_crds_queue_depth', 'Releases that wait to be looked at.', [], ({ queueDepth }) => [[[], queueDepth]]);
    gauge('flux_crds_watch_up', 'Whether the watch on a kind works.', ['kind'], ({ watches }) =>
      watches.filter(({ state }) => state !== 'unserved').map(({ name, state }) => [[name], Number(state === 'up')]),
    );
    gauge('process_resident_memory_bytes', 'Resident memory size in bytes.', [], () => [
      [[], process.memoryUsage.rss()],
    ]);
  }
}
