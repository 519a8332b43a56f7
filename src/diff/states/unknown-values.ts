// Tells what follows for a release's CRDs when some of its values are encrypted, or are not in the checkout.
import { CRD_KIND } from '../../chart/collect.ts';
import { chartsOf } from '../../chart/render/rendered.ts';
import { chartsIn, isOldUninstalled, isSameChart, type ReleaseChange } from './release-change.ts';
import type { Side } from './sides.ts';

/** Values can change what a template renders, and can switch a subchart on or off. */
const hasCrdsThatDependOnValues = ({ mayTemplate, objects, chart }: Side): boolean =>
  mayTemplate || objects.some(({ chart: owner }) => owner !== chart.metadata.name);

/** The chart has a CRD that the known values leave switched off. */
function hasDormantCrds({ chart, objects, mayTemplate }: Side): boolean {
  const hasCrdTemplate = [...chartsOf(chart)].some(({ templates }) =>
    templates.some(({ data }) => data.includes(CRD_KIND)),
  );
  const rendersNone = mayTemplate && hasCrdTemplate && !objects.some(({ templated }) => templated);
  return rendersNone || objects.some(({ status }) => status === 'disabled');
}

/** Tells whether the CRDs could change in a way that the known values do not show. */
function mayHideChange(change: ReleaseChange): boolean {
  const { before, after } = change;
  if (!before) return false;
  if (isOldUninstalled(change)) return hasDormantCrds(before);
  if (!after) return false;
  if (before.unknownValuesDigest !== after.unknownValuesDigest) return true;
  return !isSameChart(before, after) && [before, after].some(hasDormantCrds);
}

/** Says which values are not known, if they may hide a change of the release's CRDs. */
export function hiddenByUnknownValues(change: ReleaseChange): string[] {
  const sides = chartsIn(change);
  const causes = [...new Set(sides.flatMap((side) => side.unknownValues ?? []))];
  if (causes.length === 0 || !sides.some(hasCrdsThatDependOnValues) || !mayHideChange(change)) return [];
  return causes.map((cause) => `${cause}, so those values are left out. They may switch CRDs on or off`);
}
