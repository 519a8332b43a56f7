import { DriftHistory } from '../../observe/cluster/drift.ts';
import { OutcomeCache } from './outcome-cache.ts';
import { nextState, INITIAL_STATE, type TrackingState, type TrackingEvent } from './tracking-state.ts';

/** What the sidecar keeps in memory for one annotated release: its state, which only events change, and its caches. */
export class TrackedRelease {
  readonly uid: string;
  readonly drift = new DriftHistory();
  readonly outcomeCache = new OutcomeCache();
  #state = INITIAL_STATE;

  constructor(uid: string) {
    this.uid = uid;
  }

  get state(): TrackingState {
    return this.#state;
  }

  on(event: TrackingEvent): TrackingState {
    return (this.#state = nextState(this.#state, event));
  }
}

export class TrackedReleases extends Map<string, TrackedRelease> {
  /** A release that was deleted and created again starts afresh. */
  ensure(key: string, uid: string): TrackedRelease {
    const existing = this.get(key);
    const tracked = existing?.uid === uid ? existing : new TrackedRelease(uid);
    this.set(key, tracked);
    return tracked;
  }
}
