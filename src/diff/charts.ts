// Compares two charts, as two versions of one release in a cluster that has no objects.
import type { Exclusion } from '../chart/exclusion.ts';
import { readConfig } from '../flux/annotations.ts';
import { parseHelmRelease } from '../flux/parse-release.ts';
import type { JsonObject } from '../json.ts';
import type { LoadedChart } from '../observe/collector.ts';
import { Findings, TWO_CHARTS } from './findings.ts';
import { CrdChecks } from './questions/crd-checks.ts';
import { crdsDeletedByHelm } from './questions/deleted-crds.ts';
import { compareReleaseCrds } from './questions/release-crds.ts';
import { crdsOf, SideLoader, type RenderOptions } from './states/sides.ts';
import { State } from './states/state.ts';
import type { DiffView } from './types.ts';

export async function compareCharts(
  [oldChart, newChart]: readonly [Promise<LoadedChart>, Promise<LoadedChart>],
  { values, exclusion }: { readonly values: JsonObject; readonly exclusion: Exclusion },
  options: RenderOptions,
): Promise<DiffView> {
  const release = parseHelmRelease({ metadata: { name: 'release-name', namespace: 'default' } });
  // The values are the caller's own, so Helm's message may quote them.
  const settings = { release, config: { ...readConfig(release), exclusion }, values, hasNoSecretValues: true };
  const loader = new SideLoader(options);
  const deployed = oldChart.then((chart) => loader.collect({ ...chart, ...settings }, []));
  const upgraded = newChart.then((chart) => loader.collect({ ...chart, ...settings }, [], deployed));
  // Both must end before an error is thrown, or a helm process would outlive the command.
  await Promise.allSettled([deployed, upgraded]);
  const change = { before: await deployed, after: await upgraded };
  const later = new State().addCrds(crdsOf(change.after).values());
  const checks = new CrdChecks(later);
  const findings = new Findings();
  findings.add(crdsDeletedByHelm(TWO_CHARTS, change, later, checks));
  findings.add([await compareReleaseCrds(TWO_CHARTS, change, new State(), checks)]);
  return findings.view(null);
}
