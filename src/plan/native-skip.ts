// helm-controller applies crds/ itself unless the HelmRelease sets `spec.install.crds` and `spec.upgrade.crds` to Skip.
// That is mostly harmless, since it repeats the sidecar's write. These functions find the CRDs for which it is not.
import type { Facts } from './facts.ts';
import type { Intent } from './intent.ts';
import type { JudgedCrd } from './judge.ts';
import { isObjection, type Refusal } from './verdict.ts';

/** Whether the plan deliberately leaves the live CRD different from its copy in crds/. */
function isWithheld({ templated, live, verdict, content }: JudgedCrd): boolean {
  if (templated || live?.diffToChart.same !== false || live.metadata.deletionTimestamp) return false;
  const staysWide = verdict.action === 'unchanged' && live.diffToChart.older;
  const isNotWritten = staysWide || verdict.action === 'skip' || isObjection(verdict);
  return content?.isWidened === true || isNotWritten;
}

/** Lists the CRDs for which the release is held, because helm-controller would overwrite them. */
export function overwrittenByFluxOf(crds: readonly JudgedCrd[], { leftOut }: Facts, intent: Intent): string[] {
  if (!intent.fluxAppliesCrds || intent.policy === 'Skip') return [];
  const excluded = leftOut.filter(({ status, templated }) => status === 'excluded' && !templated);
  return [...new Set([...excluded, ...crds.filter(isWithheld)].map(({ name }) => name))];
}

function isLiftedByWidening(refusal: Refusal): boolean {
  if (refusal.kind === 'loss') return refusal.loss.appliedByFlux && refusal.loss.cause !== 'retyped';
  return ['version-in-use', 'version-in-git', 'field-owners', 'no-route'].includes(refusal.kind);
}

/** Whether the gate would hold the release for this CRD under native Skip too. */
function isHeldAnyway({ verdict, rendered }: JudgedCrd, { fluxAppliesCrds }: Intent): boolean {
  if (!fluxAppliesCrds || !isObjection(verdict) || !verdict.holds) return false;
  if (verdict.action === 'unchecked' || rendered?.hookMayWriteCrds) return true;
  return !verdict.refusals.every(isLiftedByWidening);
}

/** Lists the CRDs that would fare differently under native Skip. */
export function needingNativeSkip(crds: readonly JudgedCrd[], { writtenByFlux = [] }: Facts, intent: Intent): string[] {
  const faresDifferently = (crd: JudgedCrd): boolean =>
    crd.live ? isWithheld(crd) && !isHeldAnyway(crd, intent) : intent.policy === 'Skip';
  return writtenByFlux.filter((name) => {
    const copies = crds.filter((crd) => crd.name === name && !crd.excluded);
    // A CRD that the sidecar has not judged is excluded, or comes from a disabled subchart.
    return copies.length === 0 || copies.some(faresDifferently);
  });
}
