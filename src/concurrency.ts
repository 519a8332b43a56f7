import PQueue from 'p-queue';

/** Enough to keep the API server busy, while few parsed CRDs are in memory at once. */
const CRDS_AT_ONCE = 3;

/** Starts no more after a failure, and throws it only when all that had started has ended. */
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

/** Runs work that shares a key one after the other. All keys are queued for at once, so it cannot deadlock. */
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

/** The result of `work`, or undefined if it takes too long. The work goes on. */
export async function withTimeout<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  const expiry = Promise.withResolvers<undefined>();
  const timer = setTimeout(() => expiry.resolve(undefined), ms);
  try {
    return await Promise.race([work, expiry.promise]);
  } finally {
    clearTimeout(timer);
  }
}
