import { DriftHistory } from '../../observe/cluster/drift.ts';
import { OutcomeCache } from '../../observe/cluster/outcome-cache.ts';
import type { Outcome } from '../../report/outcome.ts';
import { next, UNTRACKED, type TrackingState, type TrackedEvent } from './tracked.ts';

/** One annotated release: its state, which only events change, and the two caches that are its own. */
export class TrackedRelease {
  readonly uid: string;
  readonly drift = new DriftHistory();
  readonly memo = new OutcomeCache<Outcome>();
  #tracked = UNTRACKED;

  constructor(uid: string) {
    this.uid = uid;
  }

  get tracked(): TrackingState {
    return this.#tracked;
  }

  on(event: TrackedEvent): TrackingState {
    return (this.#tracked = next(this.#tracked, event));
  }
}

export class TrackedReleases extends Map<string, TrackedRelease> {
  /** A release that was deleted and created again starts afresh. */
  ensure(key: string, uid: string): TrackedRelease {
    const known = this.get(key);
    const followed = known?.uid === uid ? known : new TrackedRelease(uid);
    this.set(key, followed);
    return followed;
  }
}
