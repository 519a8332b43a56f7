// Finds the CRDs of the chart that Helm has deployed, or of the chart that it is to install if it has deployed none.
// Helm's record is the best evidence, but it lacks the crds/ of subcharts, so the source's chart is read too.
import type { ShippedObject } from '../chart/collect.ts';
import { mayTemplateCrds } from '../chart/render/rendered.ts';
import { readConfig } from '../flux/annotations.ts';
import { readStoredRevision, type StoredRevision } from '../flux/helm-record.ts';
import { isInstalled, lastDeployed, plainIdentity, progressOf } from '../flux/release.ts';
import type { Target } from '../flux/targets.ts';
import type { HelmRelease, Snapshot } from '../flux/types.ts';
import { readValues } from '../flux/values.ts';
import type { ChartReader, ClusterChart } from '../observe/cluster/charts.ts';
import type { Observer } from '../observe/cluster/observer.ts';
import type { SourceChart } from '../observe/cluster/source-charts.ts';
import { gapOf, type AuditGap } from './audited.ts';

export interface DeployedCrds {
  readonly chart: ClusterChart;
  /** The CRDs whose deployed copy is known. Templated CRDs come first, since Helm applies them last and they win. */
  readonly known: readonly ShippedObject[];
  /** The CRDs that the release seems to ship too, but whose deployed copy is not known. */
  readonly likely: readonly ShippedObject[];
  readonly gaps: readonly AuditGap[];
}

type ReleaseContext = Pick<ClusterChart, 'release' | 'target' | 'config'>;

export const deployedSnapshot = (release: HelmRelease): Snapshot | undefined =>
  isInstalled(release) ? lastDeployed(release) : undefined;

const isInSubchart = ({ chart }: ShippedObject): boolean => chart.includes('/');

function hasSourceMoved(release: HelmRelease, { identity }: SourceChart): boolean {
  return deployedSnapshot(release) !== undefined && progressOf(release, identity) !== 'deployed';
}

/** Reports that the source has moved on to another chart, unless that leaves no CRD unchecked. */
function sourceMovedGaps(
  release: HelmRelease,
  { identity }: SourceChart,
  likely: readonly ShippedObject[],
  hasRecord: boolean,
): AuditGap[] {
  const { chartName = '', chartVersion = '' } = lastDeployed(release) ?? {};
  const version = chartVersion.startsWith(`${identity.version}+`) ? identity.trackedVersion : identity.version;
  const deployed = `${chartName} ${chartVersion}`;
  const inSource = `${identity.name} ${version}`;
  return likely.some(({ enabled }) => enabled) ? [{ cause: 'moved', deployed, inSource, hasRecord }] : [];
}

/** Helm's record has the values and the templated CRDs as they were deployed, so nothing is rendered. */
async function fromRecord(
  charts: ChartReader,
  context: ReleaseContext,
  record: StoredRevision,
  sourceChart: SourceChart | AuditGap,
): Promise<DeployedCrds> {
  const { values, manifest } = record;
  const { release, config } = context;
  const identity = plainIdentity(record.chart.metadata);
  const chart = { ...context, origin: '', chart: record.chart, identity, values };
  const provenance = { chart: identity.name, file: "Helm's manifest", templated: true, enabled: true, reason: '' };
  const manifests = config.templates === 'ignore' ? [] : await charts.inManifest(manifest);
  const templated = manifests.map((crd) => ({ ...provenance, manifest: crd }));
  if (!('cause' in sourceChart) && !hasSourceMoved(release, sourceChart))
    return { chart, known: [...templated, ...(await sourceChart.inCrds(values))], likely: [], gaps: [] };

  const known = [...templated, ...(await charts.inCrds(record.chart, values))];
  if ('cause' in sourceChart) return { chart, known, likely: [], gaps: [sourceChart] };
  const likely = (await sourceChart.inCrds(values)).filter(isInSubchart);
  return { chart, known, likely, gaps: sourceMovedGaps(release, sourceChart, likely, true) };
}

async function renderTemplatedCrds(charts: ChartReader, chart: ClusterChart): Promise<Omit<DeployedCrds, 'chart'>> {
  if (chart.config.templates === 'ignore' || !mayTemplateCrds(chart.chart, chart.values))
    return { known: [], likely: [], gaps: [] };
  const { objects, renderFailure } = await charts.collect({
    ...chart,
    config: { ...chart.config, templates: 'check' },
  });
  const templated = objects.filter((object) => object.templated).map((object) => ({ ...object, enabled: true }));
  const likely = templated.filter(({ lookedUp, postRendered }) => lookedUp || postRendered);
  const gaps = likely.map(({ manifest, lookedUp }): AuditGap => {
    const message = lookedUp ? 'its template looks it up in the cluster' : 'a post-renderer could not be run';
    return { cause: 'render', crd: manifest.name, message };
  });
  if (renderFailure) gaps.push({ cause: 'render', message: renderFailure.message });
  return { known: templated.filter((crd) => !likely.includes(crd)), likely, gaps };
}

async function fromSource(
  { api, charts, settings }: Observer,
  context: ReleaseContext,
  sourceChart: SourceChart,
): Promise<DeployedCrds> {
  const { release } = context;
  const gaps: AuditGap[] = [];
  const values = await readValues(api.client, release, settings).catch(
    (error: unknown) => void gaps.push(gapOf('values', error)),
  );
  const chart = { ...context, ...sourceChart, values: values ?? {} };
  const inCrds = await sourceChart.inCrds(chart.values);
  const templated = values ? await renderTemplatedCrds(charts, chart) : { known: [], likely: [], gaps };
  const known = [...templated.known, ...inCrds.filter((crd) => values !== undefined || !isInSubchart(crd))];
  if (!hasSourceMoved(release, sourceChart)) return { ...templated, chart, known };
  const likely = [...known, ...templated.likely];
  return {
    chart,
    known: [],
    likely,
    gaps: [...sourceMovedGaps(release, sourceChart, likely, false), ...templated.gaps],
  };
}

/** Takes what it can from Helm's record, and the rest from the source. Returns only a gap if neither can be read. */
export async function readDeployed(
  observer: Observer,
  release: HelmRelease,
  target: Target,
  sourceChart: SourceChart | AuditGap,
): Promise<DeployedCrds | AuditGap> {
  const context = { release, target, config: { ...readConfig(release), force: undefined } };
  const record = await readStoredRevision(target.client, release, deployedSnapshot(release));
  if (record) return fromRecord(observer.charts, context, record, sourceChart);
  return 'cause' in sourceChart ? sourceChart : fromSource(observer, context, sourceChart);
}
