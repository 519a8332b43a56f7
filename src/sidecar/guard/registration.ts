// Registers the guard with the API server, if a dry run shows that the API server reaches it.
import type { V1NetworkPolicy } from '@kubernetes/client-node/dist/gen/models/V1NetworkPolicy.js';
import { poll } from '../../apply/served.ts';
import { FIELD_MANAGER } from '../../crd/field-owners.ts';
import { InputError } from '../../errors.ts';
import {
  GUARD_NAME,
  guardConfigurationPath,
  isAdmitting,
  webhookNameOf,
  type GuardConfiguration,
  type GuardWebhook,
  type Stage,
} from '../../flux/guard.ts';
import { sameJson } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { crdPath, resourcePath, type KubeObject } from '../../kube/objects.ts';
import { Store } from '../../kube/store.ts';
import type { GuardOptions } from './context.ts';
import { ensureCredentials } from './credentials.ts';
import {
  configurationOf,
  hostOf,
  networkPolicyOf,
  PROBE_ANNOTATION,
  serviceOf,
  webhookOf,
  type Endpoint,
} from './manifests.ts';
import type { GuardServer } from './server.ts';

/** The dry run patches this CRD, which every cluster with helm-controller has. */
const PROBED_CRD = 'helmreleases.helm.toolkit.fluxcd.io';
/** The API server takes a moment to learn of a changed webhook. */
const PROBE_MS = 2000;
export const RECHECK_MS = 300_000;
/** Another sidecar's URL is in the webhook, and nothing would show when that sidecar ends. */
const RECHECK_OTHER_URL_MS = 5000;

/** The guard lists the objects of any CRD. Without that grant it could only keep everything, for ever. */
async function assertMayListObjects(client: KubeClient): Promise<void> {
  const path = resourcePath('authorization.k8s.io/v1', 'selfsubjectaccessreviews');
  const spec = { resourceAttributes: { group: '*', resource: '*', verb: 'list' } };
  const { status } = await client.create<{ status: { allowed: boolean } }>(path, { spec });
  if (!status.allowed) throw new InputError("the sidecar may not list every kind's objects");
}

export class Registration {
  readonly #options: GuardOptions;
  readonly #client: KubeClient;
  readonly #server: GuardServer;
  readonly #endpoint: Endpoint;
  readonly #name: string;
  /** Aborts when the Secret, the Service or the webhook has changed since `renew` began. */
  changed = new AbortController();
  #isWatching = false;
  /** The webhook has been compared with what this build wants. After that a differing one is a newer pod's, and stays. */
  #hasCompared = false;

  constructor(options: GuardOptions, server: GuardServer) {
    const { api, address, podName, namespace, settings } = options;
    this.#options = options;
    this.#client = api.client;
    this.#server = server;
    const host = podName ? undefined : address.host;
    const isConfined = settings.watchNamespace !== undefined;
    this.#endpoint = { namespace: settings.watchNamespace ?? namespace, isConfined, port: server.port, host };
    this.#name = webhookNameOf(this.#endpoint.namespace, isConfined);
  }

  /** Brings the guard's objects in line, and proves the way to it. Returns the time until the next check. */
  async renew(): Promise<number> {
    const client = this.#client;
    const endpoint = this.#endpoint;
    const { podName } = this.#options;
    this.changed = new AbortController();
    const pod = podName && (await client.find<KubeObject>(resourcePath('v1', 'pods', endpoint.namespace, podName)));
    // A pod on its way out still answers, but must not put back what someone is clearing away.
    if (pod && pod.metadata.deletionTimestamp) return RECHECK_MS;
    await assertMayListObjects(client);
    const credentials = await ensureCredentials(client, endpoint.namespace, hostOf(endpoint));
    this.#server.useCredentials(credentials);
    if (pod) await this.#applyRoute(pod);

    const wanted = webhookOf(endpoint, credentials, 'admit');
    const found = this.#ownWebhookIn(await client.find<GuardConfiguration>(guardConfigurationPath(GUARD_NAME)));
    this.#watch();
    if (found && isAdmitting(found)) {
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
    const { namespace } = this.#endpoint;
    const policies = resourcePath('networking.k8s.io/v1', 'networkpolicies', namespace);
    const apply = (list: string, manifest: object): Promise<unknown> =>
      this.#client.apply(`${list}/${GUARD_NAME}`, JSON.stringify(manifest), { fieldManager: FIELD_MANAGER });
    await apply(policies, networkPolicyOf(this.#endpoint, await this.#client.list<V1NetworkPolicy>(policies), labels));
    await apply(resourcePath('v1', 'services', namespace), serviceOf(this.#endpoint));
  }

  /** Each installation applies its webhook under a field manager of its own, and so leaves the others' alone. */
  async #apply(webhooks: readonly GuardWebhook[]): Promise<void> {
    const manifest = JSON.stringify(configurationOf(webhooks));
    await this.#client.apply(guardConfigurationPath(GUARD_NAME), manifest, { fieldManager: this.#name });
  }

  async #withdraw(): Promise<void> {
    const path = guardConfigurationPath(GUARD_NAME);
    await this.#apply([]);
    const left = await this.#client.find<GuardConfiguration>(path);
    if (!left || left.webhooks?.length) return;
    const body = JSON.stringify({ preconditions: { resourceVersion: left.metadata.resourceVersion } });
    await this.#client.find(path, { method: 'DELETE', body });
  }

  #reaches(stage: Stage): Promise<boolean> {
    const patch = { metadata: { annotations: { [PROBE_ANNOTATION]: this.#name } } };
    let tries = 0;
    // A slow first try may have begun before the API server knew the webhook, so there are always three.
    const isAnswered = async (): Promise<boolean> => {
      const query = { dryRun: 'All', fieldManager: FIELD_MANAGER };
      const { metadata } = await this.#client.mergePatch<KubeObject>(crdPath(PROBED_CRD), patch, query);
      tries++;
      return metadata.annotations?.[PROBE_ANNOTATION] === stage;
    };
    return poll(50, PROBE_MS, isAnswered).then((isReached) => isReached || (tries < 3 && isAnswered()));
  }

  /** The watches start once the grants are known to be there, so that a sidecar without them logs only one line. */
  #watch(): void {
    if (this.#isWatching) return;
    this.#isWatching = true;
    const { log, signal } = this.#options;
    const { namespace, host } = this.#endpoint;
    const target = { client: this.#client, query: { fieldSelector: `metadata.name=${GUARD_NAME}` }, log, signal };
    const onChange = (_key: string, before: unknown, after: unknown): void => {
      if (before !== undefined && !sameJson(before, after)) this.changed.abort();
    };
    const follow = (name: string, path: string, summarize: (object: GuardConfiguration) => unknown): unknown =>
      new Store({ ...target, name, path: () => path }, { summarize, onChange });
    const versionOf = ({ metadata }: KubeObject): string => metadata.resourceVersion;
    follow("the guard's Secret", resourcePath('v1', 'secrets', namespace), versionOf);
    follow("the guard's webhook", guardConfigurationPath(), (found) => this.#ownWebhookIn(found));
    if (!host) follow("the guard's Service", resourcePath('v1', 'services', namespace), versionOf);
  }
}
