// Finds out whether the Kustomization, the Flux Operator object or the Helm release that a CRD's marks name is gone.
// Every request uses the release's identity, so a tenant cannot adopt a CRD on the strength of the pod's permissions.
import { hasStatus, isTransient } from '../../errors.ts';
import type { FluxApi, FluxKind } from '../../flux/api.ts';
import { hasHelmRecord } from '../../flux/helm-storage.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import type { NamedClaim } from '../../inventory/claims.ts';
import { METADATA } from '../../kube/client.ts';
import type { Recheck } from './outcome-cache.ts';

export interface OwnerLookupSources {
  readonly api: FluxApi;
  readonly target: Target;
  /** Where helm-controller has stored the release that is being planned, which may have had another name before. */
  readonly storageNamespace: string | undefined;
}

async function isObjectGone(
  kind: FluxKind,
  { namespace, name }: NamedClaim,
  { api, target }: OwnerLookupSources,
): Promise<boolean> {
  // The owner may be in another cluster if the CRD is in a remote one, or if this cluster lacks the owner's kind.
  const path = target.cluster === LOCAL_CLUSTER ? await api.path(kind, namespace, name) : undefined;
  if (path === undefined) return false;
  try {
    await target.client.request(path, { accept: METADATA });
    return false;
  } catch (error) {
    // The message is compared, because an API version that is no longer served also answers 404.
    if (hasStatus(error, 404)) return error.message.endsWith(`"${name}" not found`);
    throw error;
  }
}

async function isHelmReleaseGone(
  claim: NamedClaim,
  { target, storageNamespace }: OwnerLookupSources,
): Promise<boolean> {
  for (const namespace of new Set([claim.namespace, storageNamespace ?? claim.namespace]))
    if (await hasHelmRecord(target.client, namespace, claim.name)) return false;
  return true;
}

/** Returns true only if the owner is known to be gone. An owner that cannot be looked up stays the owner. */
export async function isOwnerGone(claim: NamedClaim, sources: OwnerLookupSources): Promise<boolean> {
  try {
    return await (claim.kind === 'Helm' ? isHelmReleaseGone(claim, sources) : isObjectGone(claim.kind, claim, sources));
  } catch (error) {
    if (isTransient(error)) throw error;
    return false;
  }
}

export function ownerRemains(claim: NamedClaim, sources: OwnerLookupSources): Recheck {
  return async () => !(await isOwnerGone(claim, sources));
}
