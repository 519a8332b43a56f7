// Tells a command whether the sidecar's guard protects the CRDs of a namespace's Flux objects.
import { once } from 'node:events';
import { connect } from 'node:net';
import { isTransient } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath, type KubeList, type KubeObject } from '../kube/objects.ts';
import { readConfig, baseVersion } from './annotations.ts';
import type { HelmRelease } from './types.ts';

/** The name of the guard's Secret, Service, NetworkPolicy and webhook configuration. */
export const GUARD_NAME = 'flux-crds';

/** The guard covers a CRD whose labels name an owner of one of these kinds. */
export const GUARDED_OWNER_KINDS: readonly string[] = ['HelmRelease', 'Kustomization', 'ResourceSet'];

/** Whether `crds.force` names the chart version that helm-controller is deploying, or has deployed last. */
export function forcesLastAttempt(release: HelmRelease): boolean {
  const version = release.status?.lastAttemptedRevision;
  return version !== undefined && readConfig(release).force === baseVersion(version);
}

export const guardConfigurationPath = (name?: string): string =>
  resourcePath('admissionregistration.k8s.io/v1', 'mutatingwebhookconfigurations', undefined, name);

export interface GuardWebhook {
  readonly name: string;
  readonly clientConfig: {
    readonly url?: string;
    readonly service?: {
      readonly namespace: string;
      readonly name: string;
      readonly path: string;
      readonly port: number;
    };
    readonly caBundle: string;
  };
  readonly matchConditions?: readonly { readonly name: string; readonly expression: string }[];
}

export interface GuardConfiguration extends KubeObject {
  readonly webhooks?: readonly GuardWebhook[];
}

/** Each installation of Flux has a webhook of its own in the one configuration. Most clusters have a single one. */
export const webhookNameOf = (namespace: string, isConfined: boolean): string =>
  `${namespace}.${isConfined ? 'namespace' : 'cluster'}.guard.flux-crds.io`;

/** The last part of the webhook's path. While it is `probe`, the webhook gets no request but the sidecar's own dry run. */
export type Stage = 'probe' | 'admit';

export const pathOf = ({ clientConfig: { url, service } }: GuardWebhook): string => url ?? service?.path ?? '';

/** A sidecar that has been removed leaves its webhook behind, so a webhook counts only if something stands behind it. */
async function hasBackend(client: KubeClient, { clientConfig: { url, service } }: GuardWebhook): Promise<boolean> {
  if (service) {
    const { items } = await client.request<KubeList<{ endpoints?: { conditions?: { ready?: boolean } }[] | null }>>(
      resourcePath('discovery.k8s.io/v1', 'endpointslices', service.namespace),
      { query: { labelSelector: `kubernetes.io/service-name=${service.name}` } },
    );
    return (items ?? []).some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready));
  }
  const { hostname, port } = new URL(url ?? '');
  const socket = connect(Number(port), hostname.replace(/[[\]]/g, ''));
  await once(socket, 'connect', { signal: AbortSignal.timeout(1000) }).finally(() => socket.destroy());
  return true;
}

/** Returns which namespaces the guard covers. It covers none if the caller may not look. */
export async function readGuardedNamespaces(client: KubeClient): Promise<(namespace: string) => boolean> {
  const configuration = await client
    .find<GuardConfiguration>(guardConfigurationPath(GUARD_NAME))
    .catch((error: unknown) => {
      if (isTransient(error)) throw error;
    });
  const admitting = configuration?.webhooks?.filter((webhook) => pathOf(webhook).endsWith('/admit')) ?? [];
  const backends = await Promise.all(admitting.map((webhook) => hasBackend(client, webhook).catch(() => false)));
  const names = admitting.filter((_webhook, i) => backends[i]).map(({ name }) => name);
  return (namespace) =>
    names.some(
      (name) => name === webhookNameOf(namespace, true) || name === webhookNameOf(name.split('.')[0] ?? '', false),
    );
}
