// Decides who owns a live CRD, from the claims in its metadata and from what is known about the owners that they name.
import { helmReleaseOf } from '../crd/marks.ts';
import type { ReleaseId } from '../crd/types.ts';
import { claimsOn, describeClaim, type Claim } from '../inventory/claims.ts';
import type { CrdFacts, Need } from './facts.ts';
import type { Intent } from './intent.ts';

export type Owner =
  { readonly kind: 'nobody' } | { readonly kind: 'self' } | { readonly kind: 'other'; readonly description: string };

function isOwnClaim(claim: Claim, release: ReleaseId): boolean {
  if (claim.kind === 'Helm') return claim.name === release.helmName && claim.namespace === release.helmNamespace;
  return claim.kind === 'HelmRelease' && claim.name === release.name && claim.namespace === release.namespace;
}

const ownedBy = (claim: Claim | undefined): Owner =>
  claim ? { kind: 'other', description: describeClaim(claim) } : { kind: 'nobody' };

/**
 * Labels stay on a CRD after their HelmRelease is deleted or stops shipping the CRD, so that release is checked too.
 */
export function ownerOf({ live, copy, otherOwner }: CrdFacts, { release }: Intent): Owner | Need {
  if (!live) return { kind: 'nobody' };
  const [claim, ...weaker] = claimsOn(live.metadata, copy);
  if (claim && isOwnClaim(claim, release)) {
    const helm = weaker.find(({ kind }) => kind === 'Helm');
    return helm && !isOwnClaim(helm, release) ? ownedBy(helm) : { kind: 'self' };
  }
  if (claim?.kind !== 'HelmRelease') return ownedBy(claim);
  if (!otherOwner) return { need: 'other-owner' };
  const isManagedByHelm = helmReleaseOf(live.metadata) !== undefined;
  // Excluding a templated CRD does not stop Helm from applying it.
  const hasGivenUpCrd = (otherOwner.excludes && !isManagedByHelm) || otherOwner.ships === false;
  if (!otherOwner.exists || hasGivenUpCrd) return ownedBy(weaker.find(({ kind }) => kind !== 'Helm'));
  if (otherOwner.ships === undefined && !live.diffToChart.same) return { need: 'other-owner-chart' };
  return ownedBy(claim);
}
