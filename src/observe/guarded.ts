// Tells whether the sidecar's guard protects a CRD of a release, so that the gate need not.
import type { CrdMetadata, Marks } from '../crd/types.ts';
import { guardCoverageOf, GUARDED_OWNER_KINDS } from '../flux/guard.ts';
import { claimsOn } from '../inventory/claims.ts';
import { isClaimOf } from '../inventory/ownership.ts';
import type { ObserveContext } from './context.ts';

/** `copies` are the live CRD and the chart's copy, either of which may switch the guard off. */
export async function isGuarded(copies: readonly Marks[], { source, chart, intent }: ObserveContext): Promise<boolean> {
  const owner = { kind: 'HelmRelease', object: chart.release };
  return guardCoverageOf(copies, [owner], () => intent.lossAccepted).kind === 'covered' && source.guardWorks();
}

/**
 * Whether the guard keeps the fields in use when Helm or helm-controller replaces the live CRD by this copy. Any other
 * owner that the live CRD's labels name may switch the guard off too, and only a HelmRelease is read to find that out.
 */
export async function isUpdateGuarded(live: CrdMetadata, copy: Marks, context: ObserveContext): Promise<boolean> {
  const { source, intent } = context;
  for (const claim of claimsOn(live)) {
    if (!GUARDED_OWNER_KINDS.includes(claim.kind) || isClaimOf(intent.release, claim)) continue;
    const other = claim.kind === 'HelmRelease' ? await source.otherOwner(live, false) : undefined;
    if (!other || (other.exists && !other.leavesGuardOn)) return false;
  }
  return isGuarded([live, copy], context);
}
