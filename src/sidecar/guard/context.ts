// What the guard's answers to an update and to a deletion have in common.
import { LRUCache } from 'lru-cache';
import type PQueue from 'p-queue';
import type { Logger } from 'pino';
import { messageOf } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { EventRecorder } from '../../flux/events.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { digestOf } from '../../json.ts';
import type { Observer } from '../../observe/cluster/observer.ts';
import type { Report } from '../../report/report.ts';
import type { Metrics } from '../metrics.ts';
import type { Address } from './guard.ts';
import type { GuardOwner } from '../../inventory/guard-owners.ts';

export interface GuardOptions {
  readonly address: Address;
  /** The namespace of the guard's Secret and Service. */
  readonly namespace: string;
  /** The name of the pod, if the sidecar runs in one. */
  readonly podName: string | undefined;
  readonly settings: ManagerSettings;
  readonly api: FluxApi;
  readonly observer: Observer;
  readonly events: EventRecorder;
  readonly metrics: Metrics;
  /** The work in this queue counts in `flux_crds_work_in_flight`. */
  readonly inFlight: PQueue;
  /** Called when the guard has begun or ceased to work. */
  readonly onChange: () => void;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** The objects get until this long after a request has come, which leaves time for the rest of the API server's ten seconds. */
export const OBJECTS_DEADLINE_MS = 6000;
export const TOO_SLOW = { failure: 'its objects could not be read in time' };

export class GuardContext {
  readonly options: GuardOptions;
  /** Why the API server is about to reject the last update of a CRD. Under `force`, Flux answers that with a deletion. */
  readonly rejections = new LRUCache<string, string>({ max: 100, ttl: 10_000 });
  readonly #sent = new LRUCache<string, true>({ max: 1000 });

  constructor(options: GuardOptions) {
    this.options = options;
  }

  /** Sends a warning to the owner, once for each `occasion`. Returns whether it was new. */
  warn({ object }: GuardOwner, occasion: unknown, { reason, message }: Report): boolean {
    const id = digestOf([object?.metadata.uid, reason, occasion]).slice(0, 16);
    if (this.#sent.has(id)) return false;
    this.#sent.set(id, true);
    if (object) this.inBackground(() => this.options.events.record(object, { id, reason, message }));
    else this.options.log.error({ reason }, '%s', message);
    return true;
  }

  inBackground(work: () => Promise<void>): void {
    const { inFlight, log } = this.options;
    inFlight
      .add(work)
      .catch((error: unknown) => log.error({ error: messageOf(error) }, 'the guard cannot finish its report'));
  }
}
