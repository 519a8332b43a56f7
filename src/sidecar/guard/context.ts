// What the guard's answers to an update and to a deletion have in common.
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { withTimeout } from '../../concurrency.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { messageOf } from '../../errors.ts';
import { isGuardOff } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { EventRecorder } from '../../flux/events.ts';
import type { Targets } from '../../flux/targets.ts';
import { digestOf } from '../../json.ts';
import type { Report } from '../../report/report.ts';
import type { Metrics } from '../metrics.ts';
import { hasLeftInventory, hasSwitchedGuardOff, ownerClaimsOn, readOwners, type GuardOwner } from './owner.ts';

export interface GuardParts {
  readonly api: FluxApi;
  readonly targets: Targets;
  readonly events: EventRecorder;
  readonly metrics: Metrics;
  /** Whether the HelmRelease in the CRD's labels is known to have stopped shipping it. */
  readonly hasLeftRelease: (crd: CrdMetadata) => Promise<boolean>;
  readonly log: Logger;
}

/** The objects get until this long after a request has come, which leaves time for the rest of the API server's ten seconds. */
export const OBJECTS_DEADLINE_MS = 6000;
export const TOO_SLOW = { failure: 'its objects could not be read in time' };
const ORPHAN_CHECK_MS = 1500;

export class GuardContext {
  readonly parts: GuardParts;
  /** Why the API server is about to reject the last update of a CRD. Under `force`, Flux answers that with a deletion. */
  readonly rejections = new LRUCache<string, string>({ max: 100, ttl: 10_000 });
  readonly #sent = new LRUCache<string, true>({ max: 1000 });
  /** How many warnings are still being prepared. */
  busy = 0;

  constructor(parts: GuardParts) {
    this.parts = parts;
  }

  /** Lists the existing owners that any of these states of a CRD names. The list is empty if the guard is switched off. */
  async ownersOf(...states: CrdMetadata[]): Promise<GuardOwner[]> {
    if (states.some(isGuardOff)) return [];
    const owners = await readOwners(this.parts.api, states.flatMap(ownerClaimsOn));
    return owners.some(hasSwitchedGuardOff) ? [] : owners;
  }

  /** Whether every owner is known to have let the CRD go. That can take a download, so it is asked last. */
  async isOrphaned(crd: CrdMetadata, owners: readonly GuardOwner[]): Promise<boolean> {
    const hasLetGo = async ({ kind, object }: GuardOwner): Promise<boolean> =>
      object !== undefined && (kind === 'HelmRelease' ? this.parts.hasLeftRelease(crd) : hasLeftInventory(object, crd));
    const answers = await withTimeout(ORPHAN_CHECK_MS, Promise.all(owners.map(hasLetGo))).catch(() => undefined);
    return answers?.every(Boolean) ?? false;
  }

  /** Sends a warning to the owner, once for each `occasion`. Returns whether it was new. */
  warn({ object }: GuardOwner, occasion: unknown, { reason, message }: Report): boolean {
    const id = digestOf([object?.metadata.uid, reason, occasion]).slice(0, 16);
    if (this.#sent.has(id)) return false;
    this.#sent.set(id, true);
    if (object) this.inBackground(this.parts.events.record(object, { id, reason, message }));
    else this.parts.log.error({ reason }, '%s', message);
    return true;
  }

  inBackground(work: Promise<unknown>): void {
    this.busy++;
    void work
      .catch((error: unknown) =>
        this.parts.log.error({ error: messageOf(error) }, 'the guard cannot finish its report'),
      )
      .finally(() => this.busy--);
  }
}
