// Finds the CRDs of the chart that Helm has deployed, or of the chart that it is to install if it has deployed none.
// Helm's record is the best evidence, but it lacks the crds/ of subcharts, so the source's chart is read too.
import { CRD_KIND, type ShippedObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { mayTemplateCrds } from '../chart/render/rendered.ts';
import { parseYamlMap, splitDocuments } from '../chart/yaml.ts';
import { readConfig } from '../flux/annotations.ts';
import { isInstalled, lastDeployed, plainIdentity, progressOf } from '../flux/release.ts';
import type { Target } from '../flux/targets.ts';
import type { HelmRelease, Snapshot } from '../flux/types.ts';
import { readValues } from '../flux/values.ts';
import { asObject, type JsonObject } from '../json.ts';
import type { ChartReader, ClusterChart } from '../observe/cluster/charts.ts';
import type { Observer } from '../observe/cluster/observer.ts';
import type { SourceChart } from '../observe/cluster/source-charts.ts';
import { gapOf, type AuditGap } from './audited.ts';
import type { StoredRevision } from '../flux/stored-revision.ts';

export interface DeployedCrds {
  readonly chart: ClusterChart;
  /** The CRDs whose deployed copy is known. Templated CRDs come first, since Helm applies them last and they win. */
  readonly known: readonly ShippedObject[];
  /** The CRDs that the release seems to ship too, but whose deployed copy is not known. */
  readonly likely: readonly ShippedObject[];
  readonly gaps: readonly AuditGap[];
  /** The source's chart, if it was downloaded. */
  readonly sourceChart?: SourceChart;
}

export interface ChartEvidence {
  readonly record: StoredRevision | undefined;
  readonly download: () => Promise<SourceChart | AuditGap>;
  /** The chart is not downloaded if Helm's record has all of these CRDs. Without this list, it always is. */
  readonly expectedCrds?: readonly string[];
}

type ReleaseContext = Pick<ClusterChart, 'release' | 'target' | 'config'>;

export const deployedSnapshot = (release: HelmRelease): Snapshot | undefined =>
  isInstalled(release) ? lastDeployed(release) : undefined;

const isInSubchart = ({ chart }: ShippedObject): boolean => chart.includes('/');

export function hasSourceMoved(release: HelmRelease, { identity }: SourceChart): boolean {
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

/** The `spec` of a document as helm-controller's post-renderer writes it, up to the next key at the top level. */
const SPEC_BLOCK = /^spec:\n(?:\n|[\s#][^\n]*\n?)*/m;

export const withoutSpec = (document: string): string => document.replace(SPEC_BLOCK, '');

/** A schema is nearly all of a CRD's text, and `status` compares few of them, so each is parsed only when it is asked for. */
export async function crdsInManifest(charts: ChartReader, manifest: string): Promise<Manifest[]> {
  const crds: Manifest[] = [];
  for (const document of splitDocuments(Buffer.from(manifest), "Helm's manifest")) {
    if (!document.data.includes(CRD_KIND)) continue;
    const text = document.data.toString();
    const rest = withoutSpec(text);
    const readSpec = (): JsonObject => asObject(parseYamlMap(document).spec);
    for (const crd of await charts.inManifest(rest)) crds.push(rest === text ? crd : { ...crd, readSpec });
  }
  return crds;
}

/** Helm's record has the values and the templated CRDs as they were deployed, so nothing is rendered. */
async function fromRecord(
  charts: ChartReader,
  context: ReleaseContext,
  record: StoredRevision,
  { download, expectedCrds }: ChartEvidence,
): Promise<DeployedCrds> {
  const { values, manifest } = record;
  const { release, config } = context;
  const identity = plainIdentity(record.chart.metadata);
  const chart = { ...context, origin: '', chart: record.chart, identity, values };
  const provenance = { chart: identity.name, file: "Helm's manifest", templated: true, enabled: true, reason: '' };
  const manifests = config.templates === 'ignore' ? [] : await crdsInManifest(charts, manifest);
  const templated = manifests.map((crd) => ({ ...provenance, manifest: crd }));
  const readRecorded = async (): Promise<ShippedObject[]> => [
    ...templated,
    ...(await charts.inCrds(record.chart, values)),
  ];
  if (expectedCrds) {
    const known = await readRecorded();
    const names = new Set([...known.map(({ manifest }) => manifest.name), ...record.hookCrds]);
    if (expectedCrds.every((name) => names.has(name))) return { chart, known, likely: [], gaps: [] };
  }

  const sourceChart = await download();
  if (!('cause' in sourceChart) && !hasSourceMoved(release, sourceChart))
    return { chart, known: [...templated, ...(await sourceChart.inCrds(values))], likely: [], gaps: [], sourceChart };
  const known = await readRecorded();
  if ('cause' in sourceChart) return { chart, known, likely: [], gaps: [sourceChart] };
  const likely = (await sourceChart.inCrds(values)).filter(isInSubchart);
  return { chart, known, likely, gaps: sourceMovedGaps(release, sourceChart, likely, true), sourceChart };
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
  if (!hasSourceMoved(release, sourceChart)) return { ...templated, chart, known, sourceChart };
  const likely = [...known, ...templated.likely];
  return {
    chart,
    known: [],
    likely,
    gaps: [...sourceMovedGaps(release, sourceChart, likely, false), ...templated.gaps],
    sourceChart,
  };
}

/** Takes what it can from Helm's record, and the rest from the source. Returns only a gap if neither can be read. */
export async function readDeployed(
  observer: Observer,
  release: HelmRelease,
  target: Target,
  evidence: ChartEvidence,
): Promise<DeployedCrds | AuditGap> {
  const context = { release, target, config: { ...readConfig(release), force: undefined } };
  if (evidence.record) return fromRecord(observer.charts, context, evidence.record, evidence);
  const sourceChart = await evidence.download();
  return 'cause' in sourceChart ? sourceChart : fromSource(observer, context, sourceChart);
}
