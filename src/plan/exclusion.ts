// `crds.exclude` stops the sidecar's writes, but Helm, a hook or helm-controller may still apply the CRD. These
// functions find the cases in which an exclusion therefore protects nothing.
import type { Facts } from './facts.ts';
import type { Intent } from './intent.ts';
import type { JudgedCrd } from './judge.ts';
import { helmWouldDelete } from './steps.ts';
import type { Loss } from './verdict.ts';

/** Whether naming the CRD in `crds.exclude` would leave the live one as it is. */
export function isSafeToExclude(crd: JudgedCrd, { crds, leftOut }: Facts, intent: Intent): boolean {
  const isTemplated = [...crds, ...leftOut].some(({ name, templated }) => templated && name === crd.name);
  const wouldBeDeleted = crd.live !== undefined && helmWouldDelete(crd.live.metadata, intent);
  const isAppliedByOthers = isTemplated || intent.fluxAppliesCrds || crd.rendered?.hookMayWriteCrds;
  return !isAppliedByOthers && !wouldBeDeleted;
}

/** What stored objects lose when an excluded CRD is applied all the same. */
export interface ExcludedLoss {
  readonly name: string;
  readonly losses: readonly Loss[];
}

export function excludedLosses(crds: readonly JudgedCrd[]): ExcludedLoss[] {
  const found = crds.flatMap(({ name, excluded, objects }) => {
    const losses = excluded && objects && 'losses' in objects ? objects.losses.filter((loss) => !loss.exemption) : [];
    return losses.length > 0 ? [{ name, losses }] : [];
  });
  // A chart may hold several copies of one CRD.
  return [...new Map(found.map((crd) => [crd.name, crd])).values()];
}
