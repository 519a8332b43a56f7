// helm-controller applies crds/ itself unless the HelmRelease sets `spec.install.crds` and `spec.upgrade.crds` to Skip.
// The rules check that write as they check Helm's, so most releases need no such "native Skip". This file finds the CRDs
// that do.
import { bringsNewCopy, isNotOursToReplace } from './crd-under-review.ts';
import type { Facts } from './facts.ts';
import { fluxIsAboutToOverwrite, type Intent } from './intent.ts';
import type { JudgedCrd } from './judge.ts';
import { isObjection, type Refusal } from './verdict.ts';

function isLiftedByWidening(refusal: Refusal): boolean {
  if (refusal.kind === 'loss') return refusal.loss.appliedByFlux && refusal.loss.cause !== 'retyped';
  return ['version-in-use', 'version-in-git', 'field-owners', 'no-route'].includes(refusal.kind);
}

/** Whether the release would go on under native Skip, because the CRD would then stay as it is or be widened. */
export function isLiftedByNativeSkip(crd: JudgedCrd, intent: Intent): boolean {
  const { verdict, overwrittenByFlux, rendered } = crd;
  if (!overwrittenByFlux || !isObjection(verdict) || !verdict.holds || rendered?.hookMayWriteCrds) return false;
  if (isNotOursToReplace(crd) || !bringsNewCopy(crd, intent)) return true;
  return verdict.action === 'refuse' && verdict.refusals.every(isLiftedByWidening);
}

type Consequence = 'hold' | 'warn' | undefined;

/** What follows if helm-controller writes a CRD that the rules have judged. A refusal offers native Skip by itself. */
function consequenceFor(crd: JudgedCrd, intent: Intent): Consequence {
  const { live, excluded, transition, verdict } = crd;
  if (!live) return excluded || intent.policy === 'Skip' ? 'warn' : undefined;
  if (live.diffToChart.same || live.metadata.deletionTimestamp) return undefined;
  const userForbidsWrite = excluded || intent.policy !== 'CreateReplace';
  if (userForbidsWrite) return fluxIsAboutToOverwrite(intent) ? 'hold' : 'warn';
  if (!live.diffToChart.narrows) return undefined;
  // Without the gate, nothing checks helm-controller's write before it happens.
  if (!intent.fluxAppliesCrds) return 'warn';
  if (isObjection(verdict)) return undefined;
  // A revert is meant to bring the earlier CRD back.
  return isNotOursToReplace(crd) && transition !== 'back' ? 'warn' : undefined;
}

/** The rules do not see a CRD of a disabled subchart, nor an excluded one that was not read or could not be. */
function consequenceForUnread(isExcluded: boolean, intent: Intent): Consequence {
  if (!isExcluded || !intent.fluxAppliesCrds) return 'warn';
  return fluxIsAboutToOverwrite(intent) ? 'hold' : undefined;
}

/** The CRDs for which native Skip is asked. The release is held for those that the user has said not to overwrite. */
export function needingNativeSkip(
  crds: readonly JudgedCrd[],
  { writtenByFlux = [], leftOut }: Facts,
  intent: Intent,
): { readonly name: string; readonly holds: boolean }[] {
  const isExcluded = (name: string): boolean =>
    leftOut.some((entry) => entry.name === name && entry.status === 'excluded');
  // The stored id of a hold depends on this order.
  const excludedFirst = writtenByFlux.toSorted((a, b) => Number(isExcluded(b)) - Number(isExcluded(a)));
  return excludedFirst.flatMap((name) => {
    // helm-controller applies every copy of an excluded CRD.
    const copies = crds.filter((copy) => copy.name === name && (!copy.appliedBy || copy.excluded));
    const consequences = copies.map((copy) => consequenceFor(copy, intent));
    if (copies.length === 0) consequences.push(consequenceForUnread(isExcluded(name), intent));
    return consequences.some(Boolean) ? [{ name, holds: consequences.includes('hold') }] : [];
  });
}
