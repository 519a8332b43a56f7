import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';

/** Three CRDs at a time keep the API server busy, while few parsed CRDs are in memory at once. */
const CRDS_AT_ONCE = 3;

/**
 * Maps a few items at a time. After a failure no further item starts, and the error is thrown once the running ones
 * end.
 */
export async function mapConcurrently<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const queue = new PQueue({ concurrency: CRDS_AT_ONCE });
  const results: R[] = [];
  const failures: unknown[] = [];
  await queue.addAll(
    items.map((item, i) => async () => {
      try {
        if (failures.length === 0) results[i] = await work(item);
      } catch (error) {
        failures.push(error);
      }
    }),
  );
  if (failures.length > 0) throw failures[0];
  return results;
}

/** Runs work that shares a key in sequence. A call queues for all its keys at once, so two calls cannot deadlock. */
export class KeyedLock {
  /** For each key, a promise that resolves when the last work queued for it has ended. */
  readonly #lastQueued = new Map<string, Promise<unknown>>();

  async run<T>(keys: readonly string[], work: () => Promise<T>): Promise<T> {
    const result = Promise.all(keys.flatMap((key) => this.#lastQueued.get(key) ?? [])).then(work);
    const ended = result.catch(() => undefined);
    for (const key of keys) this.#lastQueued.set(key, ended);
    try {
      return await result;
    } finally {
      for (const key of keys) if (this.#lastQueued.get(key) === ended) this.#lastQueued.delete(key);
    }
  }

  async idle(): Promise<void> {
    while (this.#lastQueued.size > 0) await Promise.all(this.#lastQueued.values());
  }
}

/** Returns the result of `work`, or undefined if it takes too long. The work itself goes on. */
export async function withTimeout<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  const expiry = Promise.withResolvers<undefined>();
  const timer = setTimeout(() => expiry.resolve(undefined), ms);
  try {
    return await Promise.race([work, expiry.promise]);
  } finally {
    clearTimeout(timer);
  }
}

/** Waits for this long, or until one of the signals aborts. */
export const pause = (ms: number, ...signals: AbortSignal[]): Promise<void> =>
  sleep(ms, undefined, { signal: AbortSignal.any(signals) }).catch(() => undefined);

/** Returns a function that calls `read` the first time, and gives the same result from then on. */
export function lazy<T extends object>(read: () => T): () => T {
  let result: T | undefined;
  return () => (result ??= read());
}

/** Returns the result of an earlier read with this key, or else reads. */
export function once<Key, T>(reads: Map<Key, T>, key: Key, read: () => T): T {
  const result = reads.get(key) ?? read();
  reads.set(key, result);
  return result;
}
