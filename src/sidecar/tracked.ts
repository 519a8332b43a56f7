import { Attempts } from './attempts.ts';
import { DriftHistory } from './drift.ts';
import type { Memo } from './memo.ts';
import type { ReleaseState } from './outcome.ts';

/** What is remembered of one annotated release. After a restart it is rebuilt from the cluster. */
export class Tracked {
  readonly uid: string;
  readonly attempts = new Attempts();
  readonly drift = new DriftHistory();
  state: ReleaseState | undefined;
  /** The release is held, or would be if helm-controller asked. */
  held = false;
  waiting: string | undefined;
  /** The reports that have been said, in case the release's annotation is stale or could not be written. */
  said: readonly string[] = [];
  /** Since when each evaluation has had to be repeated. */
  unsettledSince: number | undefined;
  /** Passing faults in a row. */
  faults = 0;

  /** The gate has not let helm-controller through, so it must be woken. `cause` is the report that it was shown. */
  turnedAway: { source: string; cause: string | undefined; siblingsWoken?: boolean } | undefined;
  /** Wakes in a row that the gate answered by turning helm-controller away again. */
  futileWakes = 0;
  wokenAt = 0;
  annotationsChanged = false;
  crdChanged = false;
  bypassed = false;
  /** Inputs under which the CRDs were found in place, so that repairing them is not moving ahead. */
  settledInputs: string | undefined;
  /** Inputs that helm-controller has been asked to bring to the gate. */
  requestedInputs: string | undefined;

  memo: Memo | undefined;
  /** Counts invalidations, so that an evaluation that overlapped one stores no memo. */
  epoch = 0;

  constructor(uid: string) {
    this.uid = uid;
  }

  /** helm-controller has been woken, and will be shown `cause` if it is still held. */
  woke(inputs: string | undefined, cause: string | undefined, holdCleared: boolean): void {
    this.requestedInputs = inputs;
    if (this.turnedAway) this.turnedAway.cause = cause;
    if (!holdCleared) return;
    this.wokenAt = Date.now();
    this.futileWakes++;
  }

  invalidate(): void {
    this.memo = undefined;
    this.epoch++;
  }
}

export class TrackedReleases {
  readonly #releases = new Map<string, Tracked>();

  get(key: string): Tracked | undefined {
    return this.#releases.get(key);
  }

  /** A release that was deleted and created again starts afresh. */
  ensure(key: string, uid: string): Tracked {
    const known = this.#releases.get(key);
    const tracked = known?.uid === uid ? known : new Tracked(uid);
    this.#releases.set(key, tracked);
    return tracked;
  }

  delete(key: string): void {
    this.#releases.delete(key);
  }

  entries(): Iterable<[string, Tracked]> {
    return this.#releases.entries();
  }
}
