import { LRUCache } from 'lru-cache';
import { InputError } from '../errors.ts';
import { own, sha256 } from '../json.ts';
import { KubeClient } from '../kube/client.ts';
import type { Connection } from '../kube/connection.ts';
import { resourcePath } from '../kube/objects.ts';
import type { ManagerSettings } from './manager-settings.ts';
import { connectRemote } from './remote-kubeconfig.ts';
import type { HelmRelease } from './types.ts';
import type { DataObject } from './values.ts';

export const LOCAL_CLUSTER = 'local';
export const UNSUPPORTED_KUBECONFIG = 'spec.kubeConfig.configMapRef is not supported; use spec.kubeConfig.secretRef';

/** The Secret with a release's kubeconfig does not exist, or lacks the key. */
export class MissingKubeconfig extends InputError {}

/** The cluster that a release deploys to, as the identity that helm-controller would use there. */
export interface Target {
  readonly client: KubeClient;
  readonly cluster: string;
  /** The key differs whenever the cluster or the identity does. Whatever is cached about a target is filed under it. */
  readonly key: string;
}

/** Finds the target of each release, and keeps the connections to remote clusters. */
export class Targets {
  readonly #local: KubeClient;
  readonly #settings: ManagerSettings;
  readonly #remotes = new LRUCache<string, Connection>({ max: 200 });

  constructor(local: KubeClient, settings: ManagerSettings) {
    this.#local = local;
    this.#settings = settings;
  }

  /** The user that helm-controller impersonates for a release. Undefined if it uses the pod's identity. */
  userOf({ metadata: { namespace }, spec }: HelmRelease): string | undefined {
    const account = spec.serviceAccountName || this.#settings.defaultServiceAccount;
    return account ? `system:serviceaccount:${namespace}:${account}` : undefined;
  }

  async of(release: HelmRelease): Promise<Target> {
    const { spec } = release;
    const { namespace } = release.metadata;
    if (this.#settings.unreadable) throw new InputError(this.#settings.unreadable);
    const account = spec.serviceAccountName || this.#settings.defaultServiceAccount;
    if (!/^[a-z\d.-]*$/.test(account))
      throw new InputError(`${JSON.stringify(account)} is not a valid service account name`);
    const user = this.userOf(release);
    if (!spec.kubeConfig)
      return { client: this.#local.as(user), cluster: LOCAL_CLUSTER, key: `${LOCAL_CLUSTER} ${user ?? ''}` };

    const { secretRef, configMapRef } = spec.kubeConfig;
    if (configMapRef || !secretRef) throw new InputError(UNSUPPORTED_KUBECONFIG);
    const secret = await this.#local.find<DataObject>(resourcePath('v1', 'secrets', namespace, secretRef.name));
    const file = `the kubeconfig in Secret ${namespace}/${secretRef.name}`;
    const keys = secretRef.key ? [secretRef.key] : ['value', 'value.yaml'];
    const data = keys.map((key) => own(secret?.data, key)).find(Boolean);
    if (!data)
      throw new MissingKubeconfig(
        `${file}: ${secret ? `there is no key ${keys.join(' or ')}` : 'the Secret does not exist'}`,
      );

    const id = sha256(data);
    const connection =
      this.#remotes.get(id) ?? connectRemote(Buffer.from(data, 'base64'), file, this.#settings.insecureKubeconfigTls);
    this.#remotes.set(id, connection);
    return {
      client: new KubeClient(connection, user),
      cluster: connection.server.origin + connection.server.pathname,
      key: `${id} ${user ?? ''}`,
    };
  }
}
