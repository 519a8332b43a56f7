// Decides who owns a live CRD, from the claims in its metadata and from what is known about the owners that they name.
import { helmReleaseOf } from '../crd/marks.ts';
import type { ReleaseId } from '../crd/types.ts';
import { claimsOn, describeClaim, type Claim } from '../inventory/claims.ts';
import type { CrdFacts, LiveFacts, Need } from './facts.ts';
import type { Intent } from './intent.ts';

export type Owner =
  | { readonly kind: 'nobody' }
  | { readonly kind: 'self' }
  | {
      readonly kind: 'other';
      readonly description: string;
      readonly isHelmRelease?: boolean;
      /** The owner is a HelmRelease whose `crds.force` is in effect. */
      readonly forces?: boolean;
      /** The owner is a HelmRelease in the middle of an upgrade. */
      readonly isUpgrading?: boolean;
    };

function isOwnClaim(claim: Claim, release: ReleaseId): boolean {
  if (claim.kind === 'Helm') return claim.name === release.helmName && claim.namespace === release.helmNamespace;
  return claim.kind === 'HelmRelease' && claim.name === release.name && claim.namespace === release.namespace;
}

/** Another HelmRelease owns a CRD for as long as it exists and ships the CRD. */
function otherReleaseStillOwns({ otherOwner }: CrdFacts, live: LiveFacts): boolean | Need {
  if (!otherOwner) return { need: 'other-owner' };
  const isManagedByHelm = helmReleaseOf(live.metadata) !== undefined;
  // Excluding a templated CRD does not stop Helm from applying it.
  const hasGivenUpCrd = (otherOwner.excludes && !isManagedByHelm) || otherOwner.ships === false;
  if (!otherOwner.exists || hasGivenUpCrd) return false;
  return otherOwner.ships === undefined && !live.diffToChart.same ? { need: 'other-owner-chart' } : true;
}

function stillOwns(claim: Claim, facts: CrdFacts, live: LiveFacts): boolean | Need {
  if (claim.kind === 'other') return true;
  if (claim.kind === 'HelmRelease') return otherReleaseStillOwns(facts, live);
  const isGone = facts.ownersGone?.[claim.kind];
  return isGone === undefined ? { need: 'owner-gone', claim } : !isGone;
}

function ownerFrom(claim: Claim, { otherOwner }: CrdFacts): Owner {
  const owner = { kind: 'other', description: describeClaim(claim) } as const;
  const { forces, isUpgrading } = otherOwner ?? {};
  return claim.kind === 'HelmRelease' ? { ...owner, isHelmRelease: true, forces, isUpgrading } : owner;
}

/** Marks stay on a CRD after their owner is gone, so the CRD belongs to the strongest claim that still stands. */
export function ownerOf(facts: CrdFacts, { release }: Intent): Owner | Need {
  const { live, copy } = facts;
  if (!live) return { kind: 'nobody' };
  const claims = claimsOn(live.metadata, copy);
  const namesOtherRelease = claims.some((claim) => claim.kind === 'HelmRelease' && !isOwnClaim(claim, release));
  let hasOwnClaim = false;
  for (const claim of claims) {
    // The Helm release of another HelmRelease stands and falls with that HelmRelease.
    if (claim.kind === 'Helm' && namesOtherRelease) continue;
    if (isOwnClaim(claim, release)) hasOwnClaim = true;
    else if (!hasOwnClaim || claim.kind === 'Helm') {
      const owns = stillOwns(claim, facts, live);
      if (owns === true) return ownerFrom(claim, facts);
      if (owns !== false) return owns;
    }
  }
  return { kind: hasOwnClaim ? 'self' : 'nobody' };
}
