// Decides who owns a live CRD. Labels and annotations stay on a CRD after their owner is gone, so the CRD belongs to the
// strongest claim that still stands.
import type { Marks, ReleaseId } from '../crd/types.ts';
import { claimsOn, type Claim, type LiveMarks, type NamedClaim } from './claims.ts';

/** What has become of the object that a claim names. An owner that cannot be looked up still `owns` the CRD. */
export type Standing = 'owns' | 'dropped' | 'gone';

export interface Ownership {
  readonly owner?: Claim;
  /** The deployer that installed a CRD which has no owner now. `exists` tells whether that deployer is still there. */
  readonly formerOwner?: NamedClaim & { readonly exists: boolean };
}

export interface ClaimedCrd {
  readonly live: LiveMarks;
  /** The labels and annotations of a chart's copy of the CRD. */
  readonly shipped?: Marks;
  /** The release that asks, if one does. */
  readonly release?: ReleaseId;
}

/** A deployer that exists owns a CRD with its labels, until it is known to be ready without that CRD. */
export const standingOfDeployer = (shipsCrd: boolean, { isComplete }: { readonly isComplete: boolean }): Standing =>
  shipsCrd || !isComplete ? 'owns' : 'dropped';

export function isClaimOf(release: ReleaseId, claim: Claim): boolean {
  if (claim.kind === 'Helm') return claim.name === release.helmName && claim.namespace === release.helmNamespace;
  return claim.kind === 'HelmRelease' && claim.name === release.name && claim.namespace === release.namespace;
}

/**
 * Helm's annotations on the CRD of a HelmRelease only repeat that HelmRelease's claim. The release that asks knows its
 * own Helm release, though, and another Helm release comes before it.
 */
function rivalClaimsOn({ live, shipped, release }: ClaimedCrd): Claim[] {
  const claims = claimsOn(live, shipped);
  const ofFlux = claims.find(({ kind }) => kind === 'HelmRelease');
  const ofHelm = claims.find(({ kind }) => kind === 'Helm');
  if (!ofFlux || !ofHelm) return claims;
  const isHelmARival = release !== undefined && isClaimOf(release, ofFlux) && !isClaimOf(release, ofHelm);
  const others = claims.filter((claim) => claim !== ofHelm);
  return isHelmARival ? others.toSpliced(others.indexOf(ofFlux), 0, ofHelm) : others;
}

/** If `standingOf` has yet to look an owner up, it answers with a question, and that question is returned. */
export function ownershipOf<Question extends object = never>(
  crd: ClaimedCrd,
  standingOf: (claim: NamedClaim) => Standing | NoInfer<Question>,
): Ownership | Question {
  let formerOwner: Ownership['formerOwner'];
  for (const claim of rivalClaimsOn(crd)) {
    if (claim.kind === 'other') return { owner: claim };
    const standing = standingOf(claim);
    if (typeof standing === 'object') return standing;
    if (standing === 'owns') return { owner: claim };
    formerOwner ??= { ...claim, exists: standing === 'dropped' };
  }
  return { formerOwner };
}
