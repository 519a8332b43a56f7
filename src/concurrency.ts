import PQueue from 'p-queue';

/** This many keep the API server busy, while few parsed CRDs are in memory at once. */
const CRDS_AT_ONCE = 3;

/** Maps a few items at a time. After a failure no more start, and the error is thrown once the rest have ended. */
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

/** Runs work that shares a key one after the other. A call queues for all its keys at once, so none can deadlock. */
export class KeyedLock {
  readonly #tails = new Map<string, Promise<unknown>>();

  async run<T>(keys: readonly string[], work: () => Promise<T>): Promise<T> {
    const result = Promise.all(keys.flatMap((key) => this.#tails.get(key) ?? [])).then(work);
    const tail = result.catch(() => undefined);
    for (const key of keys) this.#tails.set(key, tail);
    try {
      return await result;
    } finally {
      for (const key of keys) if (this.#tails.get(key) === tail) this.#tails.delete(key);
    }
  }

  async idle(): Promise<void> {
    while (this.#tails.size > 0) await Promise.all(this.#tails.values());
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
