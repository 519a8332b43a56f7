// Remembers which copy of each CRD a release has had in the cluster, so that a later difference counts as drift. If
// someone keeps changing a CRD back, the pauses between the sidecar's restores grow.
import type { CrdFacts } from '../../plan/facts.ts';

export type DriftLookup = (
  name: string,
  digest: string,
  exists: boolean,
) => Pick<CrdFacts, 'wasCurrent' | 'wasTerminating' | 'contested'>;

const RESTORES_WITHOUT_PAUSE = 5;
const FIRST_PAUSE_MS = 15_000;
const MAX_PAUSE_MS = 3_600_000;
const FORGET_AFTER_MS = 600_000;

interface CrdHistory {
  readonly digest: string;
  restores: number;
  restoredAt: number;
}

const pauseAfter = ({ restores }: CrdHistory): number =>
  restores < RESTORES_WITHOUT_PAUSE
    ? 0
    : Math.min(FIRST_PAUSE_MS * 2 ** (restores - RESTORES_WITHOUT_PAUSE), MAX_PAUSE_MS);

export class DriftHistory {
  readonly #crds = new Map<string, CrdHistory>();
  readonly #terminating = new Set<string>();
  readonly #now: () => number;

  constructor(now: () => number = Date.now) {
    this.#now = now;
  }

  noteTerminating(name: string): void {
    this.#terminating.add(name);
  }

  /** The install that follows an uninstall creates every CRD, so the sidecar need not. */
  noteUninstall(): void {
    this.#terminating.clear();
  }

  /** Notes that the live CRD is the chart's copy with this digest. */
  noteCurrent(name: string, digest: string): void {
    this.#terminating.delete(name);
    if (this.#crds.get(name)?.digest !== digest) this.#crds.set(name, { digest, restores: 0, restoredAt: 0 });
  }

  noteRestore(name: string, digest: string): void {
    this.#terminating.delete(name);
    const history = this.#historyOf(name, digest);
    this.#crds.set(name, { digest, restores: history ? history.restores + 1 : 0, restoredAt: this.#now() });
  }

  /** Tells whether the CRD has been restored so often that someone else must be changing it back. */
  isFoughtOver(name: string, digest: string): boolean {
    return (this.#historyOf(name, digest)?.restores ?? 0) >= RESTORES_WITHOUT_PAUSE;
  }

  /** Returns a function that gives a CRD's drift facts. While Helm is waiting, a missing CRD is created at once. */
  lookup(helmIsWaiting: boolean): DriftLookup {
    return (name, digest, exists) => {
      const history = this.#historyOf(name, digest);
      const mayPause = exists || !helmIsWaiting;
      return {
        wasCurrent: history !== undefined,
        wasTerminating: this.#terminating.has(name),
        contested: history !== undefined && mayPause && this.#now() < history.restoredAt + pauseAfter(history),
      };
    };
  }

  #historyOf(name: string, digest: string): CrdHistory | undefined {
    const history = this.#crds.get(name);
    if (history?.digest !== digest) return undefined;
    if (this.#now() > history.restoredAt + 2 * pauseAfter(history) + FORGET_AFTER_MS) history.restores = 0;
    return history;
  }
}
