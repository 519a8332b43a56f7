// Asks the inventory who owns a live CRD, and tells it what the facts say about the owners that the CRD's marks name.
import { helmReleaseOf } from '../crd/marks.ts';
import { describeClaim } from '../inventory/claims.ts';
import { type Standing, ownershipOf, isClaimOf } from '../inventory/ownership.ts';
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

/** Another HelmRelease owns a CRD for as long as it exists and ships the CRD. */
function standingOfOtherRelease({ otherOwner }: CrdFacts, live: LiveFacts): Standing | Need {
  if (!otherOwner) return { need: 'other-owner' };
  if (!otherOwner.exists) return 'gone';
  const isManagedByHelm = helmReleaseOf(live.metadata) !== undefined;
  // Excluding a templated CRD does not stop Helm from applying it.
  if ((otherOwner.excludes && !isManagedByHelm) || otherOwner.ships === false) return 'dropped';
  return otherOwner.ships === undefined && !live.diffToChart.same ? { need: 'other-owner-chart' } : 'owns';
}

export function ownerOf(facts: CrdFacts, { release }: Intent): Owner | Need {
  const { live, copy, otherOwner, ownersGone } = facts;
  if (!live) return { kind: 'nobody' };
  const ownership = ownershipOf<Need>({ live: live.metadata, shipped: copy, release }, (claim) => {
    if (isClaimOf(release, claim)) return 'owns';
    if (claim.kind === 'HelmRelease') return standingOfOtherRelease(facts, live);
    if (ownersGone?.[claim.kind] === undefined) return { need: 'owner-gone', claim };
    return ownersGone[claim.kind] ? 'gone' : 'owns';
  });
  if ('need' in ownership) return ownership;
  const { owner } = ownership;
  if (!owner) return { kind: 'nobody' };
  if (isClaimOf(release, owner)) return { kind: 'self' };
  const other = { kind: 'other', description: describeClaim(owner) } as const;
  const { forces, isUpgrading } = otherOwner ?? {};
  return owner.kind === 'HelmRelease' ? { ...other, isHelmRelease: true, forces, isUpgrading } : other;
}
