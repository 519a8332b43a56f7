// Compares two charts, as two versions of one release in a cluster that has no objects.
import { ObjectChecker } from './checker.ts';
import { withObjects } from './comparison.ts';
import { Inventory } from './inventory.ts';
import { compareRelease } from './release.ts';
import { crdsOf, SideLoader, type ConfiguredChart, type RenderOptions } from './sides.ts';
import type { ReleaseView } from './types.ts';

export async function compareCharts(
  oldChart: Promise<ConfiguredChart>,
  newChart: Promise<ConfiguredChart>,
  options: RenderOptions,
): Promise<ReleaseView[]> {
  const loader = new SideLoader(options);
  const deployed = oldChart.then((chart) => loader.collect(chart, []));
  const upgraded = newChart.then((chart) => loader.collect(chart, [], deployed));
  // Both must end before an error is thrown, or a helm process would outlive the command.
  await Promise.allSettled([deployed, upgraded]);
  const before = await deployed;
  const after = await upgraded;
  const later = new Inventory().addCrds(crdsOf(after).values());
  const cluster = { earlier: new Inventory(), later, checker: new ObjectChecker(later) };
  return withObjects([await compareRelease({ before, after }, cluster)]);
}
