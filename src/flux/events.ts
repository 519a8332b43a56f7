import type { Agent } from 'node:http';
import { hostname } from 'node:os';
import fetch from 'node-fetch';
import PQueue from 'p-queue';
import pRetry from 'p-retry';
import type { Logger } from 'pino';
import { hasStatus, messageOf } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import { agentFor } from '../proxy.ts';
import type { HelmRelease } from './types.ts';

/** The reasons of our events, with their types. These are public API: alerts and dashboards match on them. */
export const REASONS = {
  CRDsApplied: 'Normal',
  CRDDriftCorrected: 'Normal',
  CRDMigrated: 'Normal',
  CRDReleaseRetried: 'Normal',
  CRDOutdated: 'Warning',
  CRDNotCompared: 'Warning',
  CRDChangeRefused: 'Warning',
  CRDChangeRisky: 'Warning',
  CRDOwnedElsewhere: 'Warning',
  CRDUnprotected: 'Warning',
  CRDKept: 'Warning',
  CRDConfigInvalid: 'Warning',
  CRDApplyFailed: 'Warning',
} as const;
export type Reason = keyof typeof REASONS;

export interface ReleaseEvent {
  /** The Event's name ends with this, so that a second delivery cannot create a second Event. */
  readonly id: string;
  readonly reason: Reason;
  readonly message: string;
  readonly revision?: string;
}

const CONTROLLER = 'flux-crds';
const MAX_WAITING = 2000;
/** The retries take about five minutes in all. */
const RETRY = { retries: 15, minTimeout: 250, maxTimeout: 30_000, unref: true };

/**
 * If an event that is not an error has one of these keys, a commit-status provider marks that commit as a success
 * (notification-controller: internal/notifier/github.go). Only helm-controller may say so, once Helm has run.
 */
const NAMES_COMMIT = /\/(commit|originRevision|revision)$/;

/** Without the revision, notification-controller needs `token` to tell a new event from a duplicate. */
const withoutCommit = (annotations: object, revision: string | undefined): object => ({
  ...Object.fromEntries(Object.entries(annotations).filter(([key]) => !NAMES_COMMIT.test(key))),
  ...(revision && { 'helm.toolkit.fluxcd.io/token': revision }),
});

/** Adds the fields by which log queries find a release, as helm-controller's lines have them. */
export function releaseLogger(
  log: Logger,
  { namespace, name }: { namespace?: string; name: string },
  { apiVersion = 'helm.toolkit.fluxcd.io', kind = 'HelmRelease' } = {},
): Logger {
  return log.child({
    controllerGroup: apiVersion.split('/')[0],
    controllerKind: kind,
    [kind]: { name, namespace },
    namespace,
    name,
  });
}

/** Sends an event to the log, the API server and notification-controller. None of them delays the caller or another. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #notificationController: { url: URL; agent: Agent } | undefined;
  readonly #kubernetesQueue = new PQueue({ concurrency: 4 });
  readonly #notificationQueue = new PQueue({ concurrency: 1 });

  constructor(client: KubeClient, eventsAddr: string, log: Logger) {
    this.#client = client;
    this.#log = log;
    const url = URL.parse(eventsAddr);
    this.#notificationController = url && /^https?:$/.test(url.protocol) ? { url, agent: agentFor(url) } : undefined;
    if (eventsAddr && !this.#notificationController)
      log.error('--events-addr is not an http or https URL, so Alerts will not fire');
  }

  /** Settles when the API server has the event, or the retries are used up. */
  async record(
    { apiVersion, kind = 'HelmRelease', metadata }: Pick<HelmRelease, 'apiVersion' | 'metadata'> & { kind?: string },
    { id, reason, message, revision }: ReleaseEvent,
  ): Promise<void> {
    const { name, namespace, uid, resourceVersion } = metadata;
    const type = REASONS[reason];
    const log = releaseLogger(this.#log, metadata, { apiVersion, kind });
    log[type === 'Normal' ? 'info' : 'error']({ reason, revision }, '%s', message);

    const timestamp = new Date().toISOString().replace(/\.\d+Z$/, 'Z');
    const annotations = {
      ...Object.fromEntries(
        Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith('event.toolkit.fluxcd.io/')),
      ),
      ...(revision && { 'helm.toolkit.fluxcd.io/revision': revision }),
    };
    const shared = {
      involvedObject: { apiVersion, kind, name, namespace, uid, resourceVersion },
      reason,
      message,
      reportingInstance: hostname(),
    };
    const event = {
      ...shared,
      metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${id}`, annotations },
      type,
      count: 1,
      firstTimestamp: timestamp,
      lastTimestamp: timestamp,
      source: { component: CONTROLLER },
      reportingComponent: CONTROLLER,
    };
    const notification = {
      ...shared,
      severity: type === 'Normal' ? 'info' : 'error',
      timestamp,
      metadata: type === 'Normal' ? withoutCommit(annotations, revision) : annotations,
      reportingController: CONTROLLER,
    };
    const deliver = (sink: string, send: () => Promise<void>): Promise<void> =>
      pRetry(send, {
        ...RETRY,
        onFailedAttempt: ({ error, attemptNumber }) => {
          if (attemptNumber === 1) log.error({ sink, error: error.message }, 'cannot deliver event');
        },
      }).catch((error: unknown) => log.error({ sink, error: messageOf(error) }, 'event dropped'));

    if (this.#notificationQueue.size >= MAX_WAITING)
      log.error({ sink: 'notification' }, 'event dropped: too many are waiting');
    else if (this.#notificationController)
      void this.#notificationQueue.add(() => deliver('notification', () => this.#post(notification)));
    // The pauses are spent outside the queue, so that one namespace's quota holds up no other's events.
    await deliver('kubernetes', () => this.#kubernetesQueue.add(() => this.#create(namespace, event)));
  }

  flush(): Promise<void> {
    return this.#notificationQueue.onIdle();
  }

  async #create(namespace: string, event: object): Promise<void> {
    await this.#client.create(resourcePath('v1', 'events', namespace), event).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
  }

  async #post(notification: object): Promise<void> {
    if (!this.#notificationController) return;
    const { url, agent } = this.#notificationController;
    const headers = { 'Content-Type': 'application/json' };
    const response = await fetch(url, {
      method: 'POST',
      headers,
      body: JSON.stringify(notification),
      agent,
      signal: AbortSignal.timeout(10_000),
    });
    response.body?.resume();
    // A 429 means that notification-controller has seen this event already. A retry would not change another 4xx.
    if (response.status >= 500) throw new Error(`notification-controller answered ${response.status}`);
    if (!response.ok && response.status !== 429)
      this.#log.error({ status: response.status }, 'notification-controller rejected an event');
  }
}
