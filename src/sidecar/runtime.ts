import { setMaxListeners } from 'node:events';
import PQueue from 'p-queue';
import type { Logger } from 'pino';
import { FluxApi } from '../flux/api.ts';
import { Artifacts } from '../flux/artifacts.ts';
import { EventRecorder } from '../flux/events.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { parseSelector } from '../kube/selector.ts';
import { KeyedLock, withTimeout } from '../concurrency.ts';
import { Observer } from '../observe/cluster/observer.ts';
import { AnnotationWriter } from './events/annotation-writer.ts';
import { Reporter } from './events/reporter.ts';
import { Gate } from './gate/gate.ts';
import { SourceLookup } from './gate/source-lookup.ts';
import type { GuardOptions } from './guard/context.ts';
import { Guard } from './guard/guard.ts';
import type { Metrics, Readings } from './metrics.ts';
import { Migrations } from './migrations.ts';
import { Reconciler } from './reconciler.ts';
import { Retries } from './retries.ts';
import { TrackedReleases } from './state/tracked-release.ts';
import { Sweep } from './sweep.ts';
import { ReleaseIndex } from './watch/release-index.ts';
import { fixedLeadership, followLease } from './watch/leadership.ts';
import { Scheduler } from './watch/scheduler.ts';
import { Watches } from './watch/watches.ts';

export interface RuntimeOptions {
  readonly client: KubeClient;
  readonly settings: ManagerSettings;
  /** The namespace of helm-controller's Lease, and the hostname under which this pod's helm-controller holds it. */
  readonly pod?: { readonly namespace: string; readonly hostname: string };
  readonly gated: boolean;
  readonly guard: Pick<GuardOptions, 'address' | 'namespace' | 'podName'> | undefined;
  readonly concurrent: number;
  readonly servedMarginMs: number;
  readonly storageWaitMs: number;
  readonly helmBinary: string;
  readonly kustomizeBinary: string;
  readonly metrics: Metrics;
  readonly log: Logger;
}

export interface Runtime {
  readonly gate: Gate;
  /** Settles when each watch has connected, or failed to. */
  readonly started: Promise<unknown>;
  readings(): Readings;
  /** Takes no new work, and finishes what is in flight. */
  stop(): Promise<void>;
}

const FLUSH_MS = 5000;

/** Wires the parts together for one set of helm-controller's settings, and starts the watches. */
export function startRuntime(options: RuntimeOptions): Runtime {
  const { client, settings, pod, log } = options;
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  const selects = parseSelector(settings.watchLabelSelector);
  const isInScope = ({ metadata }: HelmRelease): boolean => selects(metadata.labels);

  const api = new FluxApi(client);
  const releases = new TrackedReleases();
  const annotationWriter = new AnnotationWriter(api, log);
  const events = new EventRecorder(client, settings.eventsAddr, log);
  const reporter = new Reporter(annotationWriter, events);
  const scheduler = new Scheduler(options.concurrent, (key) => reconciler.fromWatch(key), log);
  const holdPolls = new Scheduler(options.concurrent, (key) => reconciler.pollHold(key), log);
  const releaseIndex = new ReleaseIndex((target, released) =>
    watches.watchCrds(target, AbortSignal.any([signal, released])),
  );
  const inFlight = new PQueue();
  let sweep: Sweep | undefined;
  const restartSweep = (): void => {
    sweep?.stop();
    sweep = leadership.isLeader ? new Sweep({ ...shared, watches, migrations }) : undefined;
  };
  const onChange = (): void => {
    watches.queueAll();
    restartSweep();
  };
  const leadership =
    pod && settings.lease
      ? followLease({ ...pod, name: settings.lease, client, onChange, log, signal })
      : fixedLeadership(!settings.unreadable);

  const guardWorks = async (): Promise<boolean> => (await guard?.works()) ?? false;
  const observer = new Observer(api, settings, new Artifacts(), options, guardWorks);
  const shared = {
    ...options,
    api,
    observer,
    reporter,
    releases,
    releaseIndex,
    leadership,
    scheduler,
    inFlight,
    isInScope,
    namespace: settings.watchNamespace,
    signal,
  };
  const onGuardChange = (): void => {
    for (const release of releases.values()) release.outcomeCache.invalidate();
    watches.queueAll();
  };
  // Without helm-controller's flags the guard could not tell Helm's identity, nor which namespaces are its concern.
  const guard: Guard | undefined =
    options.guard && !settings.unreadable
      ? new Guard({ ...shared, ...options.guard, events, onChange: onGuardChange })
      : undefined;
  const migrations = new Migrations(shared);
  const reconciler: Reconciler = new Reconciler({
    ...shared,
    annotationWriter,
    migrations,
    holdPolls,
    crdLocks: new KeyedLock(),
    isStale: (release) => watches.releases.isAheadOf(release),
  });
  const retries = new Retries({ ...shared, targets: observer.targets });
  const watches: Watches = new Watches({ ...shared, retries });
  restartSweep();

  return {
    gate: new Gate(new SourceLookup({ ...shared, watches }), reconciler, log),
    started: Promise.all(watches.all.map(({ attempted }) => attempted)),
    readings: () => ({
      releases,
      queueDepth: scheduler.depth,
      busy: scheduler.busy + holdPolls.busy + reporter.busy + retries.busy + inFlight.pending,
      isGuardUp: guard?.isUp ?? false,
      watches: watches.all,
    }),
    stop: async () => {
      scheduler.stop();
      holdPolls.stop();
      retries.stop();
      controller.abort();
      await reconciler.idle();
      await withTimeout(FLUSH_MS, migrations.idle());
      await withTimeout(FLUSH_MS, reporter.flush());
    },
  };
}
