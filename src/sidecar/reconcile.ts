import type { Logger } from 'pino';
import type { KeyedLock } from '../concurrency.ts';
import type { ReleaseInputs } from '../observe/cluster/inputs.ts';
import type { Observer } from '../observe/cluster/observer.ts';
import type { Reporter } from './events/reporter.ts';
import type { Trigger } from '../plan/release/write-permission.ts';
import type { Metrics } from './metrics.ts';
import type { Migrations } from './migrations.ts';
import type { TrackedRelease } from './state/tracked-release.ts';
import type { ReleaseIndex } from './watch/release-index.ts';
import type { Leadership } from './watch/leadership.ts';

/** The long-lived objects and settings that every reconcile uses. */
export interface ReconcileParts {
  readonly observer: Observer;
  readonly reporter: Reporter;
  readonly metrics: Metrics;
  readonly migrations: Migrations;
  readonly releaseIndex: ReleaseIndex;
  readonly leadership: Leadership;
  /** Locks each CRD from its check until it is served, so that another release that ships it cannot pass too early. */
  readonly crdLocks: KeyedLock;
  readonly log: Logger;
  /** helm-controller's chart downloads go through the gate. */
  readonly gated: boolean;
  readonly servedMarginMs: number;
}

/** One reconcile of a release. At the gate, `deadline` aborts if helm-controller is turned away for lack of time. */
export type Reconcile = { readonly inputs: ReleaseInputs; readonly tracked: TrackedRelease } & (
  { readonly trigger: 'gate'; readonly deadline: AbortSignal } | { readonly trigger: Exclude<Trigger, 'gate'> }
);
