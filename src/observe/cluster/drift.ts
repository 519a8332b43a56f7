import type { CrdFacts } from '../../plan/facts.ts';

export type Recollection = (
  name: string,
  digest: string,
  exists: boolean,
) => Pick<CrdFacts, 'wasCurrent' | 'wasTerminating' | 'contested'>;

const FREE_RESTORES = 5;
const FIRST_PAUSE_MS = 15_000;
const MAX_PAUSE_MS = 3_600_000;
const FORGET_AFTER_MS = 600_000;

interface Entry {
  readonly digest: string;
  restores: number;
  writtenAt: number;
}

const pauseAfter = ({ restores }: Entry): number =>
  restores < FREE_RESTORES ? 0 : Math.min(FIRST_PAUSE_MS * 2 ** (restores - FREE_RESTORES), MAX_PAUSE_MS);

/** Remembers which copy of each CRD a release has had in the cluster, and slows down the restoring of one that does not stick. */
export class DriftHistory {
  readonly #crds = new Map<string, Entry>();
  readonly #terminating = new Set<string>();
  readonly #now: () => number;

  constructor(now: () => number = Date.now) {
    this.#now = now;
  }

  sawTerminating(name: string): void {
    this.#terminating.add(name);
  }

  saw(name: string, digest: string): void {
    this.#terminating.delete(name);
    if (this.#crds.get(name)?.digest !== digest) this.#crds.set(name, { digest, restores: 0, writtenAt: 0 });
  }

  wrote(name: string, digest: string): void {
    this.#terminating.delete(name);
    const entry = this.#entry(name, digest);
    this.#crds.set(name, { digest, restores: entry ? entry.restores + 1 : 0, writtenAt: this.#now() });
  }

  /** Whether it has been restored so often that this is a fight, to be reported once. */
  isFoughtOver(name: string, digest: string): boolean {
    return (this.#entry(name, digest)?.restores ?? 0) >= FREE_RESTORES;
  }

  /** With `helmIsWaiting`, a missing CRD is created whatever its history. */
  recollection(helmIsWaiting: boolean): Recollection {
    return (name, digest, exists) => {
      const entry = this.#entry(name, digest);
      return {
        wasCurrent: entry !== undefined,
        wasTerminating: this.#terminating.has(name),
        contested:
          entry !== undefined && (exists || !helmIsWaiting) && this.#now() < entry.writtenAt + pauseAfter(entry),
      };
    };
  }

  #entry(name: string, digest: string): Entry | undefined {
    const entry = this.#crds.get(name);
    if (entry?.digest !== digest) return undefined;
    if (this.#now() > entry.writtenAt + 2 * pauseAfter(entry) + FORGET_AFTER_MS) entry.restores = 0;
    return entry;
  }
}
