import { helmReleaseOf } from '../../crd/marks.ts';
import { claimOn, type Claim, type Owner } from '../../crd/ownership.ts';
import type { CrdMetadata, Marks, ReleaseId } from '../../crd/types.ts';
import { readConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { hasStatus } from '../../kube/client.ts';
import { keyOf } from '../../kube/objects.ts';

export interface OwnerLookup {
  readonly api: FluxApi;
  readonly target: Target;
  readonly release: ReleaseId;
  /** Called before another HelmRelease is read, so that no later change to it is missed. */
  readonly onOwner?: (key: string) => void;
  /** Stands in for whichever HelmRelease or Helm release owns a CRD. */
  readonly asOwner?: boolean;
}

/** Finds out who manages CRDs, reading each other HelmRelease once. */
export function ownerFinder({
  api,
  target,
  release,
  onOwner,
  asOwner,
}: OwnerLookup): (live: CrdMetadata, shipped: Marks) => Promise<Owner> {
  const reads = new Map<string, Promise<HelmRelease | 'hidden' | undefined>>();

  async function read({
    namespace,
    name,
  }: Extract<Claim, { kind: 'helm-release' }>): Promise<HelmRelease | 'hidden' | undefined> {
    onOwner?.(keyOf({ namespace, name }));
    try {
      const path = await api.releasePath(namespace, name);
      // A remote cluster may run a Flux of its own.
      return (
        (await api.client.find<HelmRelease>(path)) ??
        (target.cluster === LOCAL_CLUSTER ? undefined : await target.client.find<HelmRelease>(path))
      );
    } catch (error) {
      if (hasStatus(error, 403)) return 'hidden';
      throw error;
    }
  }

  return async (live, shipped) => {
    const claim = claimOn(live, shipped, release);
    if (asOwner && (claim.kind === 'helm-release' || helmReleaseOf(live))) return { kind: 'self' };
    if (claim.kind !== 'helm-release') return claim;
    if (!reads.has(keyOf(claim))) reads.set(keyOf(claim), read(claim));
    const other = await reads.get(keyOf(claim));
    // Excluding a templated CRD does not stop Helm from applying it.
    const gaveUp =
      !other || (other !== 'hidden' && !claim.templated && readConfig(other).exclusion.match(live.name) !== undefined);
    return gaveUp ? { kind: 'nobody' } : { kind: 'other', description: `HelmRelease ${keyOf(claim)}` };
  };
}
