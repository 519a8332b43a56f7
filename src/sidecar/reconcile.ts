import type { Logger } from 'pino';
import type { KeyedLock } from '../concurrency.ts';
import type { ReleaseInputs } from '../observe/cluster/inputs.ts';
import type { Observer } from '../observe/cluster/observer.ts';
import type { Reporter } from './events/reporter.ts';
import type { Trigger } from '../plan/write-permission.ts';
import type { Metrics } from './metrics.ts';
import type { Migrations } from './migrations.ts';
import type { TrackedRelease } from './state/releases.ts';
import type { Interests } from './watch/interests.ts';
import type { Leadership } from './watch/leadership.ts';

export interface ReconcileParts {
  readonly observer: Observer;
  readonly reporter: Reporter;
  readonly metrics: Metrics;
  readonly migrations: Migrations;
  readonly interests: Interests;
  readonly leadership: Leadership;
  /** Another release that ships the same CRD must not find it unchanged while it is written and not yet served. */
  readonly crdLocks: KeyedLock;
  readonly log: Logger;
  readonly gated: boolean;
  readonly servedMarginMs: number;
}

/** One look at a release. */
export interface Reconcile {
  readonly inputs: ReleaseInputs;
  readonly followed: TrackedRelease;
  readonly trigger: Trigger;
}
