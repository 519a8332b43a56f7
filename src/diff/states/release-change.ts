// One release in OLD and in NEW, and how helm-controller gets from the one to the other.
import { helmNamesOf, reinstallCause } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { sameJson } from '../../json.ts';
import type { RepoObject } from '../../repo/objects.ts';
import type { ConfiguredChart, Side } from './sides.ts';

export interface ReleaseChange<Chart extends ConfiguredChart = Side> {
  readonly before?: Chart;
  readonly after?: Chart;
  /** The pairs of `mixedPairsOf`, which Helm may deploy on the way. */
  readonly middleStates?: readonly Chart[];
  /** The object whose pruning deletes the HelmRelease, so that Helm uninstalls OLD. It may be the HelmRelease itself. */
  readonly prunedWith?: RepoObject;
}

export const chartsIn = <Chart extends ConfiguredChart>({ before, after }: ReleaseChange<Chart>): Chart[] =>
  [...new Set([before, after])].filter((chart) => chart !== undefined);

/** With one side unrendered, the other's templated CRDs would look added or removed. */
export const comparesTemplates = ({ before, after }: ReleaseChange): boolean =>
  !before?.renderFailure && !after?.renderFailure && after?.config.templates !== 'ignore';

/** A chart in the repo may change without a new version in its Chart.yaml, so the contents are compared. */
export const isSameChart = (a: ConfiguredChart, b: ConfiguredChart): boolean =>
  a.origin === b.origin || Buffer.from(a.origin).equals(Buffer.from(b.origin));

/**
 * Returns the new chart with the old values, and the reverse. A chart and its values change together only if the
 * HelmRelease itself names the new chart. Otherwise the source and the HelmRelease each wake helm-controller.
 */
export function mixedPairsOf(
  before: ConfiguredChart | undefined,
  after: ConfiguredChart | undefined,
): ConfiguredChart[] {
  if (!before || !after || isSameChart(before, after) || sameJson(before.values, after.values)) return [];
  const chartNamedBy = ({ release: { spec } }: ConfiguredChart): unknown[] => [spec.chart, spec.chartRef];
  if (!sameJson(chartNamedBy(before), chartNamedBy(after)) || after.release.spec.upgrade?.preserveValues) return [];
  const withChartOf = (release: ConfiguredChart, { origin, chart, identity }: ConfiguredChart): ConfiguredChart => ({
    ...release,
    origin,
    chart,
    identity,
  });
  return [withChartOf(before, after), withChartOf(after, before)];
}

/** The status that the HelmRelease has once Helm has deployed OLD. */
export function statusAfter(
  before: ConfiguredChart,
  after: ConfiguredChart,
  isNextVersion: boolean,
): HelmRelease['status'] {
  const { release, identity } = before;
  const { helmName: name, helmNamespace: namespace } = helmNamesOf(release);
  const isEdited = identity.version === after.identity.version && !isSameChart(before, after);
  const chartVersion = isNextVersion || isEdited ? '' : identity.version;
  return {
    storageNamespace: release.spec.storageNamespace || release.metadata.namespace,
    history: [{ name, namespace, version: 1, status: 'deployed', chartName: identity.name, chartVersion }],
  };
}

/** Tells whether Helm uninstalls OLD to install it again under a changed name. */
export function isReinstalled({ before, after }: ReleaseChange<ConfiguredChart>): boolean {
  if (!before || !after) return false;
  const release = { ...after.release, status: statusAfter(before, after, false) };
  return reinstallCause(release, after.identity.name) !== undefined;
}

export const isOldUninstalled = (change: ReleaseChange<ConfiguredChart>): boolean =>
  change.prunedWith !== undefined || isReinstalled(change);
