// Some checks only feed a warning, and never change the verdict. This file keeps them from holding a release with an
// error, and from keeping helm-controller waiting for a slow server or a very long list.
import { withTimeout } from '../concurrency.ts';
import { ApiError, TransientError } from '../errors.ts';

/** A check that starts after the time has run out still gets this long, which is enough for a CRD with few objects. */
const MIN_CHECK_MS = 500;

/**
 * Says why a CRD's objects were not checked. An unexpected error is not quoted, because it may show an object's value.
 */
export function describeUnchecked(error: unknown): string {
  const isQuotable = error instanceof ApiError || error instanceof TransientError;
  return `its objects could not be checked${isQuotable ? `: ${error.message}` : ''}`;
}

/** Runs the warning checks of one plan, which share one allowance of time. */
export class WarningChecks {
  readonly #allowanceMs: number | undefined;
  #spentMs = 0;
  #running = 0;
  #countedUntil = 0;

  /** Without an allowance, every check runs to its end. */
  constructor(allowanceMs?: number) {
    this.#allowanceMs = allowanceMs;
  }

  /** Never throws. If the check fails or its time runs out, `signal` is aborted and `unchecked` gives the result. */
  async run<T extends object>(
    check: (signal: AbortSignal) => Promise<T>,
    unchecked: (failure: string) => T,
  ): Promise<T> {
    const controller = new AbortController();
    this.#countTime();
    this.#running++;
    try {
      const work = check(controller.signal);
      if (this.#allowanceMs === undefined) return await work;
      const result = await withTimeout(Math.max(this.#allowanceMs - this.#spentMs, MIN_CHECK_MS), work);
      return result ?? unchecked('its objects were not all checked, because the release would have had to wait');
    } catch (error) {
      return unchecked(describeUnchecked(error));
    } finally {
      controller.abort();
      this.#countTime();
      this.#running--;
    }
  }

  /** Checks that run together spend the allowance only once, and the plan's other work spends none of it. */
  #countTime(): void {
    const now = performance.now();
    if (this.#running > 0) this.#spentMs += now - this.#countedUntil;
    this.#countedUntil = now;
  }
}
