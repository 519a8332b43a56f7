// Decides when a release takes a CRD over from another owner. Two releases can never take turns: a fuller copy only
// makes the CRD grow, and nobody takes a CRD from a release whose `crds.force` would take it back.
import { isAppliedByHelm } from '../crd/marks.ts';
import { notedMove } from '../crd/storage-move.ts';
import type { CrdUnderReview } from './crd-under-review.ts';
import type { Intent } from './intent.ts';

/** Whether both copies are in crds/, this one adds to the live CRD and lacks nothing, and the owner will let it be. */
function isFullerCopy({ templated, live, owner, otherOwner }: CrdUnderReview): boolean {
  if (templated || !live?.diffToChart.fuller) return false;
  const { metadata } = live;
  const ownerYields = owner.kind === 'other' && owner.isHelmRelease === true && otherOwner?.hasPolicy === true;
  // A write in the middle of the owner's migration would keep the storage version from moving back.
  return ownerYields && !isAppliedByHelm(metadata) && !notedMove(metadata);
}

/** Returns the grounds on which the release takes the CRD from its owner, or undefined if it does not. */
export function takeoverOf(crd: CrdUnderReview, { policy, lossAccepted }: Intent): 'forced' | 'fuller' | undefined {
  const { owner } = crd;
  if (owner.kind !== 'other' || policy !== 'CreateReplace' || owner.forces) return undefined;
  if (lossAccepted) return 'forced';
  return isFullerCopy(crd) ? 'fuller' : undefined;
}
