// Answers which CRDs the sidecar's guard covers, and tells a command whether that guard is running.
import { once } from 'node:events';
import { connect } from 'node:net';
import type { V1EndpointSlice } from '@kubernetes/client-node/dist/gen/models/V1EndpointSlice.js';
import type { V1MutatingWebhook } from '@kubernetes/client-node/dist/gen/models/V1MutatingWebhook.js';
import { isTransient } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath, type KubeObject, type ObjectMeta } from '../kube/objects.ts';
import { baseVersion, isGuardOff, readConfig } from './annotations.ts';
import type { HelmRelease } from './types.ts';

/** The name of the guard's Secret, Service, NetworkPolicy and webhook configuration. */
export const GUARD_NAME = 'flux-crds';

/** The guard covers a CRD whose labels name an owner of one of these kinds. */
export const GUARDED_OWNER_KINDS: readonly string[] = ['HelmRelease', 'Kustomization', 'ResourceSet'];

/** An object that a CRD's labels name as its owner. */
export interface CrdOwner {
  readonly kind: string;
  /** Undefined if the API server did not say in time whether the owner exists. The CRD is then covered. */
  readonly object: (KubeObject & Pick<HelmRelease, 'status'>) | undefined;
}

/** `forced` means that the owner's `crds.force` accepts a loss, so that the guard only records it. */
export type GuardCoverage<Owner> =
  { readonly kind: 'uncovered' } | { readonly kind: 'covered' | 'forced'; readonly owner: Owner };

/** The webhook's condition spares the CRDs in Flux's API groups, so that no fault of ours can stop an upgrade of Flux. */
const isInFluxGroup = ({ name }: Pick<ObjectMeta, 'name'>): boolean =>
  name.endsWith('.fluxcd.io') || name.endsWith('.fluxcd.controlplane.io');

/** Whether `crds.force` names the chart version that helm-controller is deploying, or has deployed last. */
export function forcesLastAttempt(release: NonNullable<CrdOwner['object']>): boolean {
  const version = release.status?.lastAttemptedRevision;
  return version !== undefined && readConfig(release).force === baseVersion(version);
}

/**
 * Decides what a running guard does for a CRD. `copies` are the metadata of the live CRD and of the one that is to replace
 * it, and `owners` are those that exist, the strongest first. A caller that knows the next chart version passes `forces`.
 */
export function guardCoverageOf<Owner extends CrdOwner>(
  copies: readonly Pick<ObjectMeta, 'name' | 'annotations'>[],
  owners: readonly Owner[],
  forces = forcesLastAttempt,
): GuardCoverage<Owner> {
  const guarded = owners.filter(({ kind }) => GUARDED_OWNER_KINDS.includes(kind));
  const isSwitchedOff = [...copies, ...guarded.flatMap(({ object }) => object?.metadata ?? [])].some(isGuardOff);
  if (!guarded[0] || isSwitchedOff || copies.some(isInFluxGroup)) return { kind: 'uncovered' };
  const forcing = guarded.find(({ kind, object }) => kind === 'HelmRelease' && object && forces(object));
  return forcing ? { kind: 'forced', owner: forcing } : { kind: 'covered', owner: guarded[0] };
}

export const guardConfigurationPath = (name?: string): string =>
  resourcePath('admissionregistration.k8s.io/v1', 'mutatingwebhookconfigurations', undefined, name);

/** The client library declares the API's objects as classes, and flux-crds handles them as plain JSON. */
type Plain<T> = { [Key in keyof T]: Plain<T[Key]> };
export type GuardWebhook = Plain<V1MutatingWebhook>;

export interface GuardConfiguration extends KubeObject {
  readonly webhooks?: readonly GuardWebhook[];
}

/** Each installation of Flux has a webhook of its own in the one configuration. Most clusters have a single one. */
export const webhookNameOf = (namespace: string, isConfined: boolean): string =>
  `${namespace}.${isConfined ? 'namespace' : 'cluster'}.guard.flux-crds.io`;

/** The last part of the webhook's path. While it is `probe`, the webhook gets no request but the sidecar's own dry run. */
export type Stage = 'probe' | 'admit';

export const isAdmitting = ({ clientConfig: { url, service } }: GuardWebhook): boolean =>
  (url ?? service?.path ?? '').endsWith('/admit');

/** A sidecar that has been removed leaves its webhook behind, so a webhook counts only if something stands behind it. */
async function hasBackend(client: KubeClient, { clientConfig: { url, service } }: GuardWebhook): Promise<boolean> {
  if (service) {
    const path = resourcePath('discovery.k8s.io/v1', 'endpointslices', service.namespace);
    const query = { labelSelector: `kubernetes.io/service-name=${service.name}` };
    const slices = await client.list<Partial<V1EndpointSlice>>(path, { query });
    return slices.some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready));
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
  const admitting = configuration?.webhooks?.filter(isAdmitting) ?? [];
  const backends = await Promise.all(admitting.map((webhook) => hasBackend(client, webhook).catch(() => false)));
  const names = admitting.filter((_webhook, i) => backends[i]).map(({ name }) => name);
  return (namespace) =>
    names.some(
      (name) => name === webhookNameOf(namespace, true) || name === webhookNameOf(name.split('.')[0] ?? '', false),
    );
}
