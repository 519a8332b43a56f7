// `crds.exclude` stops our own writes, and nobody else's. These functions tell where that makes it unsafe.
import type { Facts } from './facts.ts';
import type { Intent } from './intent.ts';
import type { Judged } from './judge.ts';
import { isExposed } from './steps.ts';
import type { Loss } from './verdict.ts';

/** Whether naming the CRD in `crds.exclude` would leave the live one as it is. */
export function isSafeToExclude(crd: Judged, { crds, leftOut }: Facts, intent: Intent): boolean {
  const isTemplated = [...crds, ...leftOut].some(({ name, templated }) => templated && name === crd.name);
  const helmWouldDelete = crd.live !== undefined && isExposed(crd.live.metadata, intent);
  return !(isTemplated || helmWouldDelete || intent.fluxAppliesCrds || crd.rendered?.hookMayWriteCrds);
}

/** What stored objects lose when an excluded CRD is applied all the same. */
export interface ExcludedLoss {
  readonly name: string;
  readonly losses: readonly Loss[];
}

export function excludedLosses(crds: readonly Judged[]): ExcludedLoss[] {
  const found = crds.flatMap(({ name, excluded, objects }) => {
    const losses = excluded && objects && 'losses' in objects ? objects.losses.filter((loss) => !loss.exemption) : [];
    return losses.length > 0 ? [{ name, losses }] : [];
  });
  // A chart may hold several copies of one CRD.
  return [...new Map(found.map((crd) => [crd.name, crd])).values()];
}
