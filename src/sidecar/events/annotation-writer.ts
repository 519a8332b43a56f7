import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { KeyedLock } from '../../concurrency.ts';
import { hasStatus, isRefusal, messageOf } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { releaseLogger } from '../../flux/events.ts';
import { dropsRequests, unhandledRequests, releaseKey, REQUESTED_AT } from '../../flux/release.ts';
import { STATE_ANNOTATION } from '../../flux/state-annotation.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { decode, encode, type Journal } from './journal.ts';

const CONFLICT_RETRIES = 5;
const MAX_RETRY_MS = 600_000;

interface Page {
  readonly uid: string;
  readonly resourceVersion: string;
  /** What the annotation holds. It differs from the journal while the cluster refuses it. */
  readonly stored: string | null;
  readonly journal: Journal;
  readonly failures: number;
  /** The user's --force and --reset that are open at this resourceVersion. */
  readonly requests: readonly string[];
}

interface UpdateOptions {
  /** helm-controller is woken in the same write. */
  readonly wake?: boolean;
  /**
   * Called once if the journal has changed, with the journal as it was. The resourceVersion is the one after the write,
   * or the last known one if the write has failed.
   */
  readonly onChanged?: (before: Journal, resourceVersion: string) => void;
}

/** A new `requestedAt` alone would cancel the open requests, so they get the new time too. */
function wakeUp({ requests }: Page): Record<string, string> {
  const now = new Date().toISOString();
  return Object.fromEntries([REQUESTED_AT, ...requests].map((key) => [key, now]));
}

/** Writes all that is ever written to a HelmRelease: the journal and the wake-up, both of them annotations. */
export class AnnotationWriter {
  readonly #api: FluxApi;
  readonly #log: Logger;
  readonly #locks = new KeyedLock();
  /** What we last wrote, or failed to. */
  readonly #pages = new LRUCache<string, Page>({ max: 10_000 });
  readonly #retries = new Map<string, NodeJS.Timeout>();

  constructor(api: FluxApi, log: Logger) {
    this.#api = api;
    this.#log = log;
  }

  read(release: HelmRelease): Journal {
    return this.#page(release).journal;
  }

  forget(key: string): void {
    clearTimeout(this.#retries.get(key));
    this.#retries.delete(key);
    this.#pages.delete(key);
  }

  /**
   * Changes the journal. The write is tied to the resourceVersion, so of two replicas only one finds a report to be new.
   * If the write fails, the journal lives on in memory.
   */
  update(release: HelmRelease, change: (before: Journal) => Journal, options: UpdateOptions = {}): Promise<void> {
    const key = releaseKey(release);
    return this.#locks.run([key], async () => {
      let page = this.#page(release);
      // The hold has ended, and helm-controller has come back before we could wake it.
      const wake = options.wake || (dropsRequests(release) && page.journal.held && !change(page.journal).held);
      try {
        for (let conflicts = 0; encode(change(page.journal)) !== page.stored; conflicts++) {
          const journal = change(page.journal);
          const annotations = { [STATE_ANNOTATION]: encode(journal), ...(wake && wakeUp(page)) };
          const resourceVersion = await this.#api
            .annotate(key, annotations, page.resourceVersion)
            .catch((error: unknown) => {
              if (!hasStatus(error, 404, 409) || conflicts === CONFLICT_RETRIES) throw error;
            });
          if (resourceVersion) {
            this.#pages.set(key, { ...page, resourceVersion, stored: encode(journal), journal, failures: 0 });
            options.onChanged?.(page.journal, resourceVersion);
            if (wake) this.#woken(release);
            return;
          }
          const current = await this.#api.release(key);
          if (current?.metadata.uid !== page.uid) return; // The release is gone, so nothing about it is news.
          page = this.#page(current);
        }
        if (page.failures > 0) this.#pages.set(key, { ...page, journal: change(page.journal), failures: 0 });
      } catch (error) {
        this.#keepUnsaved(release, { ...page, journal: change(page.journal) }, error);
      }
      if (encode(change(page.journal)) !== encode(page.journal))
        options.onChanged?.(page.journal, page.resourceVersion);
      if (wake) await this.wake(release);
    });
  }

  /** If the cluster refuses this, helm-controller still comes back by itself, only later. */
  async wake(release: HelmRelease): Promise<void> {
    try {
      await this.#request(release, CONFLICT_RETRIES);
      this.#woken(release);
    } catch (error) {
      if (!isRefusal(error) && !hasStatus(error, 404)) throw error;
      releaseLogger(this.#log, release.metadata).error({ error: error.message }, 'cannot wake helm-controller');
    }
  }

  /** Tied to the resourceVersion, so that a request is neither missed nor repeated. The last try wakes in any case. */
  async #request(release: HelmRelease, retries: number): Promise<void> {
    const key = releaseKey(release);
    const page = this.#page(release);
    try {
      await this.#api.annotate(key, wakeUp(page), retries > 0 ? page.resourceVersion : undefined);
    } catch (error) {
      if (!hasStatus(error, 409) || retries === 0) throw error;
      await this.#request((await this.#api.release(key)) ?? release, retries - 1);
    }
  }

  #woken({ metadata }: HelmRelease): void {
    releaseLogger(this.#log, metadata).info('asked helm-controller to reconcile');
  }

  #page(release: HelmRelease): Page {
    const { uid, resourceVersion, annotations } = release.metadata;
    const known = this.#pages.get(releaseKey(release));
    const ours = known?.uid === uid ? known : undefined;
    if (ours && BigInt(ours.resourceVersion) >= BigInt(resourceVersion)) return ours;
    const stored = annotations?.[STATE_ANNOTATION] ?? null;
    const failures = ours?.failures ?? 0;
    const journal = ours && failures > 0 ? ours.journal : decode(stored);
    return { uid, resourceVersion, stored, failures, journal, requests: unhandledRequests(release) };
  }

  #keepUnsaved(release: HelmRelease, page: Page, error: unknown): void {
    const key = releaseKey(release);
    if (page.failures === 0)
      releaseLogger(this.#log, release.metadata).error({ error: messageOf(error) }, 'cannot annotate the HelmRelease');
    this.forget(key);
    this.#pages.set(key, { ...page, failures: page.failures + 1 });
    const retry = (): void => void this.update(release, (journal) => journal);
    this.#retries.set(key, setTimeout(retry, Math.min(500 * 2 ** page.failures, MAX_RETRY_MS)).unref());
  }
}
