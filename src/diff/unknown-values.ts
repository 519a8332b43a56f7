// Tells what follows for a release's CRDs when some of its values are encrypted, or are not in the checkout.
import { CRD_KIND } from '../chart/collect.ts';
import { chartsOf } from '../chart/render/rendered.ts';
import { sameJson } from '../json.ts';
import type { ReleaseSides } from './deletions.ts';
import { isSameChart, type Side } from './sides.ts';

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

/** The release counts as changed, although all that can be read of it is the same. */
const changesOnlyUnknownValues = (before: Side, after: Side): boolean =>
  isSameChart(before, after) &&
  sameJson([before.values, before.release.spec], [after.values, after.release.spec]) &&
  sameJson(before.release.metadata.annotations ?? {}, after.release.metadata.annotations ?? {});

/** `mayHideChange` is set if the CRDs could change in a way that the known values do not show. */
export function effectOfUnknownValues({ before, after, isUninstalled }: ReleaseSides): {
  notes: string[];
  mayHideChange: boolean;
} {
  const sides = [before, after].flatMap((side) => side ?? []);
  const causes = [...new Set(sides.flatMap((side) => side.unknownValues ?? []))];
  const mayMatter = sides.some(hasCrdsThatDependOnValues);
  const effect = mayMatter ? 'They may switch CRDs on or off' : 'No CRD of this chart depends on values';
  const notes = causes.map((cause) => `${cause}, so those values are left out. ${effect}`);
  if (causes.length === 0 || !mayMatter || !before) return { notes, mayHideChange: false };

  const keepsChart = after !== undefined && !isUninstalled && isSameChart(before, after);
  const mayHideChange = keepsChart
    ? changesOnlyUnknownValues(before, after)
    : (after !== undefined || isUninstalled === true) && sides.some(hasDormantCrds);
  return { notes, mayHideChange };
}
