// Decides what a release may do to a CRD that someone else owns: take it over, add to it, or nothing.
import { isAppliedByHelm } from '../../crd/marks.ts';
import { sharersOf } from '../../crd/sharing.ts';
import { notedMove } from '../../crd/storage-move.ts';
import { writeOf, type CrdUnderReview, type Rule } from '../crd-under-review.ts';
import type { LiveFacts } from '../facts.ts';
import { helmWillAct, releaseKeyOf, type Intent } from '../intent.ts';
import { needsContent } from '../form/shape.ts';
import { skip } from '../verdict.ts';

/** The owner reads each sharer's chart before it removes a field. Past this many, only those that add something are noted. */
const MOST_NOTED_SHARERS = 20;

/** Nobody takes a CRD from a release whose own `crds.force` would take it back. */
const takesOver = ({ owner }: CrdUnderReview, { policy, lossAccepted }: Intent): boolean =>
  policy === 'CreateReplace' && lossAccepted && owner.kind === 'other' && !owner.forces;

/**
 * Only a CRD from the crds/ of a HelmRelease is shared. Helm, a Kustomization or an add-on manager would take the
 * additions out again with each apply.
 */
function mayShare({ templated, owner }: CrdUnderReview, { metadata }: LiveFacts, { policy }: Intent): boolean {
  const isFromCrdsFolder = owner.kind === 'other' && owner.isHelmRelease === true && !isAppliedByHelm(metadata);
  // A write in the middle of the owner's migration would keep the storage version from moving back.
  return policy === 'CreateReplace' && !templated && isFromCrdsFolder && !notedMove(metadata);
}

/**
 * A sharer adds what only its copy has, and notes itself on the CRD with that write or at its next install or upgrade. If
 * it cannot, the release goes on all the same.
 */
export const otherOwner: Rule = (crd, intent) => {
  const { live, owner, content, sharers, dryRun } = crd;
  if (owner.kind !== 'other' || takesOver(crd, intent)) return undefined;
  if (!live || !mayShare(crd, live, intent)) return skip('owner');
  if (crd.contested) return skip('contested');
  const noted = sharersOf(live.metadata);
  // An owner with `crds.force` may just have taken the CRD from this release, which was no sharer until then.
  const isNoteDue = helmWillAct(intent) || owner.forces === true;
  const needsNote = isNoteDue && !noted.includes(releaseKeyOf(intent)) && noted.length < MOST_NOTED_SHARERS;
  if (live.diffToChart.same && !needsNote) return skip('owner');

  const shape = { kind: 'shared' } as const;
  if (!content || needsContent(crd, shape)) return { need: 'content', shape };
  if (content.same && !needsNote) return skip('owner');
  if (!sharers) return { need: 'sharers' };
  if (!dryRun) return { need: 'dry-run', write: writeOf(crd, content), onlyWidens: false };
  if ('rejection' in dryRun) return skip('owner');
  return { action: content.same ? 'relabel' : 'upgrade', drift: crd.wasCurrent === true, losses: [] };
};
