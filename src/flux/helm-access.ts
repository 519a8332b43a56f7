// Tells whether helm-controller could deploy a release at all. Before Helm changes anything, it lists its own Secrets in
// the target cluster (helm-controller: internal/reconcile/state.go). This file sends such a request with the same identity.
import { hasStatus, TimeoutError, TransientError } from '../errors.ts';
import { METADATA_LIST } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import { storageNamespaceOf } from './helm-storage.ts';
import { LOCAL_CLUSTER, type Target } from './targets.ts';
import type { HelmRelease } from './types.ts';

/** `possible` is the answer to every doubt, such as a TLS error that only our reading of the kubeconfig may cause. */
export type HelmAccess = 'possible' | 'denied' | 'unreachable';

const TIMEOUT_MS = 3000;
const NO_CONNECTION = new Set(['ECONNREFUSED', 'EHOSTUNREACH', 'ENETUNREACH', 'ENOTFOUND', 'ETIMEDOUT']);

const isUnreachable = (error: unknown): boolean =>
  error instanceof TimeoutError ||
  (error instanceof TransientError &&
    NO_CONNECTION.has((error.cause as NodeJS.ErrnoException | undefined)?.code ?? ''));

export async function helmAccessOf(release: HelmRelease, { client, cluster }: Target): Promise<HelmAccess> {
  const request = { accept: METADATA_LIST, query: { limit: 1 }, timeoutMs: TIMEOUT_MS };
  try {
    (await client.open(resourcePath('v1', 'secrets', storageNamespaceOf(release)), request)).resume();
    return 'possible';
  } catch (error) {
    if (hasStatus(error, 403)) return 'denied';
    if (cluster === LOCAL_CLUSTER) return 'possible';
    if (hasStatus(error, 401)) return 'denied';
    return isUnreachable(error) ? 'unreachable' : 'possible';
  }
}
