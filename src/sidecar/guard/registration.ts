// Keeps the guard registered with the API server for as long as a dry run shows that the API server reaches it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { poll } from '../../apply/served.ts';
import { FIELD_MANAGER } from '../../crd/field-owners.ts';
import { hasStatus, InputError, messageOf } from '../../errors.ts';
import {
  GUARD_NAME,
  guardConfigurationPath,
  pathOf,
  webhookNameOf,
  type GuardConfiguration,
  type GuardWebhook,
  type Stage,
} from '../../flux/guard.ts';
import { sameJson } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { crdPath, resourcePath, type KubeList, type KubeObject } from '../../kube/objects.ts';
import { Store } from '../../kube/store.ts';
import { backoffMs } from '../pacing.ts';
import { ensureCredentials, type Credentials } from './credentials.ts';
import {
  configurationOf,
  hostOf,
  networkPolicyOf,
  PROBE_ANNOTATION,
  serviceOf,
  webhookOf,
  type Endpoint,
  type NetworkPolicy,
} from './manifests.ts';

export interface RegistrationOptions {
  readonly client: KubeClient;
  readonly endpoint: Endpoint;
  /** The name of the pod, if the sidecar runs in one. */
  readonly podName: string | undefined;
  readonly onCredentials: (credentials: Credentials) => void;
  /** Called when the guard has begun or ceased to work. */
  readonly onChange: () => void;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** The dry run patches this CRD, which every cluster with helm-controller has. */
const PROBED_CRD = 'helmreleases.helm.toolkit.fluxcd.io';
/** The API server takes a moment to learn of a changed webhook. */
const PROBE_MS = 2000;
const RECHECK_MS = 300_000;
/** Another sidecar's URL is in the webhook, and nothing would show when that sidecar ends. */
const RECHECK_OTHER_URL_MS = 5000;
/** A Service leads to a pod only once the pod is ready, so a guard that cannot be reached is not reported sooner. */
const STARTUP_MS = 30_000;

/** The guard lists the objects of any CRD. Without that grant it could only keep everything, for ever. */
async function assertMayListObjects(client: KubeClient): Promise<void> {
  const apiVersion = 'authorization.k8s.io/v1';
  const spec = { resourceAttributes: { group: '*', resource: '*', verb: 'list' } };
  const { status } = await client.request<{ status: { allowed: boolean } }>(
    resourcePath(apiVersion, 'selfsubjectaccessreviews'),
    {
      method: 'POST',
      body: JSON.stringify({ apiVersion, kind: 'SelfSubjectAccessReview', spec }),
    },
  );
  if (!status.allowed) throw new InputError("the sidecar may not list every kind's objects");
}

export class Registration {
  isUp = false;
  /** Settles once the guard is up, or has been reported as off. */
  readonly settled: Promise<unknown>;
  readonly #options: RegistrationOptions;
  readonly #name: string;
  readonly #settled = Promise.withResolvers<undefined>();
  /** Aborts when the Secret or the webhook changes, which ends the pause before the next check. */
  #changed = new AbortController();
  #isWatching = false;
  /** The webhook has been compared with what this build wants. After that a differing one is a newer pod's, and stays. */
  #hasCompared = false;

  constructor(options: RegistrationOptions) {
    this.#options = options;
    this.#name = webhookNameOf(options.endpoint.namespace, options.endpoint.isConfined);
    this.settled = this.#settled.promise;
    void this.#run();
  }

  async #run(): Promise<void> {
    const { log, signal } = this.#options;
    const start = Date.now();
    let reported: string | undefined;
    for (let failures = 0; !signal.aborted;) {
      this.#changed = new AbortController();
      try {
        const pauseMs = await this.#register();
        if (!this.isUp) log.info('the guard is up');
        [failures, reported] = [0, undefined];
        this.#setUp(true);
        await sleep(pauseMs, undefined, { signal: AbortSignal.any([signal, this.#changed.signal]) }).catch(
          () => undefined,
        );
      } catch (error) {
        const lacksGrant = error instanceof InputError || hasStatus(error, 403);
        if (lacksGrant || this.isUp || !this.#options.podName || Date.now() - start > STARTUP_MS) {
          const remedy = lacksGrant ? '. config/rbac/sidecar.yaml has the grants' : '';
          // Of two pods that write the Secret at once, one gets a 409 and only has to read it again.
          if (reported !== messageOf(error) && !hasStatus(error, 409))
            log.error({ error: messageOf(error) + remedy }, 'the guard is off');
          reported = messageOf(error);
          if (!hasStatus(error, 409)) this.#setUp(false);
        }
        await sleep(backoffMs(failures++, RECHECK_MS), undefined, { signal }).catch(() => undefined);
      }
    }
    this.#settled.resolve(undefined);
  }

  #setUp(isUp: boolean): void {
    const hasChanged = isUp !== this.isUp;
    this.isUp = isUp;
    this.#settled.resolve(undefined);
    if (hasChanged) this.#options.onChange();
  }

  /** Brings the guard's objects in line, and proves the way to it. Returns the time until the next check. */
  async #register(): Promise<number> {
    const { client, endpoint, podName, onCredentials } = this.#options;
    const pod = podName && (await client.find<KubeObject>(resourcePath('v1', 'pods', endpoint.namespace, podName)));
    // A pod on its way out still answers, but must not put back what someone is clearing away.
    if (pod && pod.metadata.deletionTimestamp) return RECHECK_MS;
    await assertMayListObjects(client);
    const credentials = await ensureCredentials(client, endpoint.namespace, hostOf(endpoint));
    onCredentials(credentials);
    if (pod) await this.#applyRoute(pod);

    const wanted = webhookOf(endpoint, credentials, 'admit');
    const found = this.#ownWebhookIn(await client.find<GuardConfiguration>(guardConfigurationPath(GUARD_NAME)));
    this.#watch();
    if (found && pathOf(found).endsWith('/admit')) {
      const isRenewed = found.clientConfig.caBundle !== wanted.clientConfig.caBundle;
      const isOutdated = !this.#hasCompared && !sameJson(found.matchConditions, wanted.matchConditions);
      if (isRenewed || isOutdated) await this.#apply([wanted]);
      this.#hasCompared = true;
      if (await this.#reaches('admit'))
        return isRenewed || found.clientConfig.url === wanted.clientConfig.url ? RECHECK_MS : RECHECK_OTHER_URL_MS;
    }
    // The webhook first takes only the dry run, so that no real write waits for a guard that cannot be reached.
    for (const stage of ['probe', 'admit'] as const) {
      await this.#apply([webhookOf(endpoint, credentials, stage)]);
      if (await this.#reaches(stage)) continue;
      await this.#withdraw();
      throw new Error(`the API server cannot reach port ${endpoint.port} of the sidecar, which a firewall may block`);
    }
    this.#hasCompared = true;
    return RECHECK_MS;
  }

  #ownWebhookIn(configuration: GuardConfiguration | undefined): GuardWebhook | undefined {
    return configuration?.webhooks?.find(({ name }) => name === this.#name);
  }

  async #applyRoute({ metadata: { labels = {} } }: KubeObject): Promise<void> {
    const { client, endpoint } = this.#options;
    const policies = (name?: string): string =>
      resourcePath('networking.k8s.io/v1', 'networkpolicies', endpoint.namespace, name);
    const { items } = await client.request<KubeList<NetworkPolicy>>(policies());
    const query = { fieldManager: FIELD_MANAGER };
    await client.apply(policies(GUARD_NAME), JSON.stringify(networkPolicyOf(endpoint, items ?? [], labels)), query);
    await client.apply(
      resourcePath('v1', 'services', endpoint.namespace, GUARD_NAME),
      JSON.stringify(serviceOf(endpoint)),
      query,
    );
  }

  /** Each installation applies its webhook under a field manager of its own, and so leaves the others' alone. */
  async #apply(webhooks: readonly GuardWebhook[]): Promise<void> {
    const manifest = JSON.stringify(configurationOf(webhooks));
    await this.#options.client.apply(guardConfigurationPath(GUARD_NAME), manifest, { fieldManager: this.#name });
  }

  async #withdraw(): Promise<void> {
    const { client } = this.#options;
    const path = guardConfigurationPath(GUARD_NAME);
    await this.#apply([]);
    const left = await client.find<GuardConfiguration>(path);
    if (!left || left.webhooks?.length) return;
    const body = JSON.stringify({ preconditions: { resourceVersion: left.metadata.resourceVersion } });
    await client.find(path, { method: 'DELETE', body });
  }

  #reaches(stage: Stage): Promise<boolean> {
    const patch = { metadata: { annotations: { [PROBE_ANNOTATION]: this.#name } } };
    let tries = 0;
    // A slow first try may have begun before the API server knew the webhook, so there are always three.
    const isAnswered = async (): Promise<boolean> => {
      const query = { dryRun: 'All', fieldManager: FIELD_MANAGER };
      const { metadata } = await this.#options.client.mergePatch<KubeObject>(crdPath(PROBED_CRD), patch, query);
      tries++;
      return metadata.annotations?.[PROBE_ANNOTATION] === stage;
    };
    return poll(50, PROBE_MS, isAnswered).then((isReached) => isReached || (tries < 3 && isAnswered()));
  }

  /** The watches start once the grants are known to be there, so that a sidecar without them logs only one line. */
  #watch(): void {
    if (this.#isWatching) return;
    this.#isWatching = true;
    const { client, endpoint, log, signal } = this.#options;
    const onChange = (_key: string, before: unknown, after: unknown): void => {
      if (before !== undefined && !sameJson(before, after)) this.#changed.abort();
    };
    const follow = (name: string, path: string, summarize: (object: GuardConfiguration) => unknown): unknown =>
      new Store<GuardConfiguration, unknown>(
        { name, client, path: () => path, query: { fieldSelector: `metadata.name=${GUARD_NAME}` }, log, signal },
        { summarize, onChange },
      );
    const versionOf = ({ metadata }: KubeObject): string => metadata.resourceVersion;
    follow("the guard's Secret", resourcePath('v1', 'secrets', endpoint.namespace), versionOf);
    follow("the guard's webhook", guardConfigurationPath(), (found) => this.#ownWebhookIn(found));
    if (!endpoint.host) follow("the guard's Service", resourcePath('v1', 'services', endpoint.namespace), versionOf);
  }
}
