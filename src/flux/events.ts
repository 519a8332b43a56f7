import type { Agent } from 'node:http';
import { hostname } from 'node:os';
import fetch from 'node-fetch';
import PQueue from 'p-queue';
import pRetry from 'p-retry';
import type { Logger } from 'pino';
import { hasStatus, messageOf } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { agentFor } from '../kube/connection.ts';
import { resourcePath } from '../kube/objects.ts';
import type { HelmRelease } from './types.ts';

/** Public API: alerts and dashboards match on these. */
export const REASONS = {
  CRDsApplied: 'Normal',
  CRDDriftCorrected: 'Normal',
  CRDMigrated: 'Normal',
  CRDOutdated: 'Warning',
  CRDNotCompared: 'Warning',
  CRDChangeRefused: 'Warning',
  CRDChangeRisky: 'Warning',
  CRDOwnedElsewhere: 'Warning',
  CRDUnprotected: 'Warning',
  CRDConfigInvalid: 'Warning',
  CRDApplyFailed: 'Warning',
} as const;
export type Reason = keyof typeof REASONS;

export interface ReleaseEvent {
  /** Ends the Event's name, so that a second delivery cannot double it. */
  readonly id: string;
  readonly reason: Reason;
  readonly message: string;
  readonly revision?: string;
}

const CONTROLLER = 'flux-crds';
const MAX_WAITING = 2000;
/** About five minutes in all. */
const RETRY = { retries: 15, minTimeout: 250, maxTimeout: 30_000, unref: true };

/**
 * A commit-status provider marks the commit that one of these names as a success, for any event that is not an error
 * (notification-controller: internal/notifier/github.go). That is for helm-controller to say, once Helm has run.
 */
const NAMES_COMMIT = /\/(commit|originRevision|revision)$/;

/** `token` takes the revision's place in telling a new event from a duplicate. */
const withoutCommit = (annotations: object, revision: string | undefined): object => ({
  ...Object.fromEntries(Object.entries(annotations).filter(([key]) => !NAMES_COMMIT.test(key))),
  ...(revision && { 'helm.toolkit.fluxcd.io/token': revision }),
});

/** The fields by which log queries find a release, as in helm-controller's lines. */
export function releaseLogger(log: Logger, { namespace, name }: { namespace?: string; name: string }): Logger {
  return log.child({
    controllerGroup: 'helm.toolkit.fluxcd.io',
    controllerKind: 'HelmRelease',
    HelmRelease: { name, namespace },
    namespace,
    name,
  });
}

/** Says an event in the log, as a Kubernetes Event and to notification-controller. No sink delays the caller or another sink. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #receiver: { url: URL; agent: Agent } | undefined;
  readonly #creates = new PQueue({ concurrency: 4 });
  readonly #posts = new PQueue({ concurrency: 1 });

  constructor(client: KubeClient, eventsAddr: string, log: Logger) {
    this.#client = client;
    this.#log = log;
    const url = URL.parse(eventsAddr);
    this.#receiver = url && /^https?:$/.test(url.protocol) ? { url, agent: agentFor(url) } : undefined;
    if (eventsAddr && !this.#receiver) log.error('--events-addr is not an http or https URL, so Alerts will not fire');
  }

  /** Settles when the API server has the event, or the retries are used up. */
  async record({ apiVersion, metadata }: HelmRelease, { id, reason, message, revision }: ReleaseEvent): Promise<void> {
    const { name, namespace, uid, resourceVersion } = metadata;
    const type = REASONS[reason];
    const log = releaseLogger(this.#log, metadata);
    log[type === 'Normal' ? 'info' : 'error']({ reason, revision }, '%s', message);

    const timestamp = new Date().toISOString().replace(/\.\d+Z$/, 'Z');
    const annotations = {
      ...Object.fromEntries(
        Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith('event.toolkit.fluxcd.io/')),
      ),
      ...(revision && { 'helm.toolkit.fluxcd.io/revision': revision }),
    };
    const shared = {
      involvedObject: { apiVersion, kind: 'HelmRelease', name, namespace, uid, resourceVersion },
      reason,
      message,
      reportingInstance: hostname(),
    };
    const event = {
      ...shared,
      metadata: {
        name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${id}`,
        annotations,
      },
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

    if (this.#posts.size >= MAX_WAITING) log.error({ sink: 'notification' }, 'event dropped: too many are waiting');
    else if (this.#receiver) void this.#posts.add(() => deliver('notification', () => this.#post(notification)));
    // The pauses are spent outside the queue, so that one namespace's quota holds up no other's events.
    await deliver('kubernetes', () => this.#creates.add(() => this.#create(namespace, event)));
  }

  flush(): Promise<void> {
    return this.#posts.onIdle();
  }

  async #create(namespace: string, event: object): Promise<void> {
    try {
      await this.#client.request(resourcePath('v1', 'events', namespace), {
        method: 'POST',
        body: JSON.stringify(event),
      });
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
    }
  }

  async #post(notification: object): Promise<void> {
    if (!this.#receiver) return;
    const { url, agent } = this.#receiver;
    const headers = { 'Content-Type': 'application/json' };
    const response = await fetch(url, {
      method: 'POST',
      headers,
      body: JSON.stringify(notification),
      agent,
      signal: AbortSignal.timeout(10_000),
    });
    response.body?.resume();
    // 429 means that it has seen this event, and another 4xx will not change.
    if (response.status >= 500) throw new Error(`notification-controller answered ${response.status}`);
    if (!response.ok && response.status !== 429)
      this.#log.error({ status: response.status }, 'notification-controller rejected an event');
  }
}
