import { DriftHistory } from '../../observe/cluster/drift.ts';
import { Memo } from '../../observe/cluster/outcome-cache.ts';
import type { Outcome } from '../../report/outcome.ts';
import { next, UNTRACKED, type Tracked, type TrackedEvent } from './tracked.ts';

/** One annotated release: its state, which only events change, and the two caches that are its own. */
export class Followed {
  readonly uid: string;
  readonly drift = new DriftHistory();
  readonly memo = new Memo<Outcome>();
  #tracked = UNTRACKED;

  constructor(uid: string) {
    this.uid = uid;
  }

  get tracked(): Tracked {
    return this.#tracked;
  }

  on(event: TrackedEvent): Tracked {
    return (this.#tracked = next(this.#tracked, event));
  }
}

export class Releases extends Map<string, Followed> {
  /** A release that was deleted and created again starts afresh. */
  ensure(key: string, uid: string): Followed {
    const known = this.get(key);
    const followed = known?.uid === uid ? known : new Followed(uid);
    this.set(key, followed);
    return followed;
  }
}
