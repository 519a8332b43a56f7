import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { KeyedLock } from '../../concurrency.ts';
import { hasStatus, isRefusal, messageOf } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { releaseLogger } from '../../flux/events.ts';
import { dropsRequests, unhandledRequests, releaseKey, REQUESTED_AT, RESET_AT } from '../../flux/release.ts';
import { annotationStateOf, encodeState, STATE_ANNOTATION, type AnnotationState } from '../../flux/state-annotation.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { isNewer } from '../../kube/objects.ts';
import { backoffMs } from '../pacing.ts';

const CONFLICT_RETRIES = 5;
const MAX_RETRY_MS = 600_000;

/** A HelmRelease's `flux-crds/state`, as of one resourceVersion. */
interface CachedAnnotation {
  readonly uid: string;
  readonly resourceVersion: string;
  /** The annotation's value in the cluster. It differs from `state` while the cluster refuses the write. */
  readonly stored: string | null;
  readonly state: AnnotationState;
  readonly failures: number;
  /** The annotations of `flux reconcile --force` and `--reset` that helm-controller has not handled yet. */
  readonly requests: readonly string[];
}

interface UpdateOptions {
  /** helm-controller is woken in the same write. */
  readonly wake?: boolean;
  /**
   * Called once if the state has changed, with the previous state. The resourceVersion is the one after the write, or
   * the last known one if the write has failed.
   */
  readonly onChanged?: (before: AnnotationState, resourceVersion: string) => void;
}

/**
 * The annotations that wake helm-controller. A new `requestedAt` alone would cancel an unhandled `--force` or
 * `--reset`, so those get the new time too.
 */
function wakeUpAnnotations({ requests }: CachedAnnotation, reset = false): Record<string, string> {
  const now = new Date().toISOString();
  return Object.fromEntries([REQUESTED_AT, ...requests, ...(reset ? [RESET_AT] : [])].map((key) => [key, now]));
}

/** Makes the sidecar's only writes to a HelmRelease: `flux-crds/state`, and the wake-up annotations. */
export class AnnotationWriter {
  readonly #api: FluxApi;
  readonly #log: Logger;
  readonly #locks = new KeyedLock();
  /** For each release, what was last written or could not be written. */
  readonly #cache = new LRUCache<string, CachedAnnotation>({ max: 10_000 });
  readonly #retries = new Map<string, NodeJS.Timeout>();

  constructor(api: FluxApi, log: Logger) {
    this.#api = api;
    this.#log = log;
  }

  read(release: HelmRelease): AnnotationState {
    return this.#latest(release).state;
  }

  forget(key: string): void {
    clearTimeout(this.#retries.get(key));
    this.#retries.delete(key);
    this.#cache.delete(key);
  }

  /**
   * Changes `flux-crds/state`. The write is tied to the resourceVersion, so of two replicas only one finds a report to
   * be new. If the write fails, the state is kept in memory and the write is retried.
   */
  update(
    release: HelmRelease,
    change: (before: AnnotationState) => AnnotationState,
    options: UpdateOptions = {},
  ): Promise<void> {
    const key = releaseKey(release);
    return this.#locks.run([key], async () => {
      let cached = this.#latest(release);
      // helm-controller drops a `--force` or `--reset` that the gate has held. So when the hold ends, a wake-up renews
      // the request, even if helm-controller has already come back by itself.
      const endsHold = cached.state.held && !change(cached.state).held;
      const wake = options.wake || (dropsRequests(release) && endsHold);
      try {
        for (let conflicts = 0; encodeState(change(cached.state)) !== cached.stored; conflicts++) {
          const state = change(cached.state);
          const annotations = {
            [STATE_ANNOTATION]: encodeState(state),
            ...(wake && wakeUpAnnotations(cached)),
          };
          const resourceVersion = await this.#api
            .annotate(key, annotations, cached.resourceVersion)
            .catch((error: unknown) => {
              if (!hasStatus(error, 404, 409) || conflicts === CONFLICT_RETRIES) throw error;
            });
          if (resourceVersion) {
            this.#cache.set(key, { ...cached, resourceVersion, stored: encodeState(state), state, failures: 0 });
            options.onChanged?.(cached.state, resourceVersion);
            if (wake) this.#logWakeUp(release);
            return;
          }
          const current = await this.#api.release(key);
          if (current?.metadata.uid !== cached.uid) return; // The release is gone, so there is nothing to report.
          cached = this.#latest(current);
        }
        if (cached.failures > 0) this.#cache.set(key, { ...cached, state: change(cached.state), failures: 0 });
      } catch (error) {
        this.#keepUnsaved(release, { ...cached, state: change(cached.state) }, error);
      }
      if (encodeState(change(cached.state)) !== encodeState(cached.state))
        options.onChanged?.(cached.state, cached.resourceVersion);
      if (wake) await this.wake(release);
    });
  }

  /**
   * Asks helm-controller to reconcile, and returns false if the cluster refuses the write. With `reset`, helm-controller
   * also forgets its count of failures, as after `flux reconcile --reset`.
   */
  async wake(release: HelmRelease, { reset = false } = {}): Promise<boolean> {
    try {
      await this.#requestReconcile(release, reset, CONFLICT_RETRIES);
      this.#logWakeUp(release);
      return true;
    } catch (error) {
      if (!isRefusal(error) && !hasStatus(error, 404)) throw error;
      releaseLogger(this.#log, release.metadata).error({ error: error.message }, 'cannot wake helm-controller');
      return false;
    }
  }

  /**
   * The write is tied to the resourceVersion, so that a user's `--force` or `--reset` is neither lost nor repeated. The
   * last try drops that condition, so that helm-controller is woken in any case.
   */
  async #requestReconcile(release: HelmRelease, reset: boolean, retries: number): Promise<void> {
    const key = releaseKey(release);
    const cached = this.#latest(release);
    try {
      await this.#api.annotate(key, wakeUpAnnotations(cached, reset), retries > 0 ? cached.resourceVersion : undefined);
    } catch (error) {
      if (!hasStatus(error, 409) || retries === 0) throw error;
      await this.#requestReconcile((await this.#api.release(key)) ?? release, reset, retries - 1);
    }
  }

  #logWakeUp({ metadata }: HelmRelease): void {
    releaseLogger(this.#log, metadata).info('asked helm-controller to reconcile');
  }

  #latest(release: HelmRelease): CachedAnnotation {
    const { uid, resourceVersion, annotations } = release.metadata;
    const entry = this.#cache.get(releaseKey(release));
    const sameRelease = entry?.uid === uid ? entry : undefined;
    if (sameRelease && !isNewer(resourceVersion, sameRelease.resourceVersion)) return sameRelease;
    const stored = annotations?.[STATE_ANNOTATION] ?? null;
    const failures = sameRelease?.failures ?? 0;
    const state = sameRelease && failures > 0 ? sameRelease.state : annotationStateOf(release);
    return { uid, resourceVersion, stored, failures, state, requests: unhandledRequests(release) };
  }

  #keepUnsaved(release: HelmRelease, cached: CachedAnnotation, error: unknown): void {
    const key = releaseKey(release);
    if (cached.failures === 0)
      releaseLogger(this.#log, release.metadata).error({ error: messageOf(error) }, 'cannot annotate the HelmRelease');
    this.forget(key);
    this.#cache.set(key, { ...cached, failures: cached.failures + 1 });
    const retry = (): void => void this.update(release, (state) => state);
    this.#retries.set(key, setTimeout(retry, backoffMs(cached.failures, MAX_RETRY_MS)).unref());
  }
}
