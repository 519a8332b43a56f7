// Tells which CRDs a release of a cluster ships: those of the chart that Helm has deployed, or of the chart that Helm is
// to install if it has deployed none. Helm's record is the best evidence, but it lacks the crds/ of subcharts, so the
// source's chart is read too.
import { CRD_KIND, type ShippedObject } from '../../chart/collect.ts';
import type { Manifest } from '../../chart/manifests.ts';
import { splitManifest } from '../../chart/render/rendered.ts';
import { parseYamlMap } from '../../chart/yaml.ts';
import { TransientError } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { deployedSnapshot, plainIdentity, progressOf, sourceKey, sourceRefOf } from '../../flux/release.ts';
import { parseArtifact } from '../../flux/sources.ts';
import type { StoredRevision } from '../../flux/stored-revision.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { readValues } from '../../flux/values.ts';
import { gapOf, type Gap } from '../../inventory/gaps.ts';
import { asObject, type JsonObject } from '../../json.ts';
import type { LoadedChart } from '../collector.ts';
import type { ChartReader, ClusterChart } from './charts.ts';

export interface ChartReaders {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly charts: ChartReader;
}

export interface DeployedCrds {
  readonly chart: ClusterChart;
  /** The CRDs as they were deployed. Templated CRDs come first, since Helm applies them last and they win. */
  readonly exactCopies: readonly ShippedObject[];
  /** The CRDs that the release seems to ship too, in a copy that may differ from the deployed one. */
  readonly likelyCopies: readonly ShippedObject[];
  readonly gaps: readonly Gap[];
  /** The source's chart, if it was downloaded. */
  readonly sourceChart?: LoadedChart;
}

type ReleaseInCluster = Pick<ClusterChart, 'release' | 'target' | 'config'>;

const isInSubchart = ({ chart }: ShippedObject): boolean => chart.includes('/');

export const hasSourceMoved = (release: HelmRelease, { identity }: LoadedChart): boolean =>
  deployedSnapshot(release) !== undefined && progressOf(release, identity) !== 'deployed';

/** Reads the chart that a release's source has now, even if helm-controller would not fetch it, as when suspended. */
export async function readSourceChart(
  { api, charts }: Omit<ChartReaders, 'settings'>,
  release: HelmRelease,
): Promise<LoadedChart | Gap> {
  const source = sourceRefOf(release);
  if (!source) return { cause: 'no-chart' };
  try {
    const artifact = (await api.source(source))?.status?.artifact;
    if (!artifact) return { cause: 'no-artifact', source: sourceKey(source) };
    return await charts.load({ source, artifact: parseArtifact(source, artifact) });
  } catch (error) {
    return gapOf(error instanceof TransientError ? 'download' : 'error', error);
  }
}

/** Reports that the source has moved on to another chart, unless that leaves no CRD unchecked. */
function sourceMovedGaps(
  release: HelmRelease,
  { identity }: LoadedChart,
  likelyCopies: readonly ShippedObject[],
  hasRecord: boolean,
): Gap[] {
  const { chartName = '', chartVersion = '' } = deployedSnapshot(release) ?? {};
  const version = chartVersion.startsWith(`${identity.version}+`) ? identity.trackedVersion : identity.version;
  const deployed = `${chartName} ${chartVersion}`;
  const inSource = `${identity.name} ${version}`;
  return likelyCopies.some(({ enabled }) => enabled) ? [{ cause: 'moved', deployed, inSource, hasRecord }] : [];
}

/** The `spec` of a document as helm-controller's post-renderer writes it, up to the next key at the top level. */
const SPEC_BLOCK = /^spec:\n(?:\n|[\s#][^\n]*\n?)*/m;

export const withoutSpec = (document: string): string => document.replace(SPEC_BLOCK, '');

/** A schema is nearly all of a CRD's text, and few are compared, so each is parsed only when it is asked for. */
export async function crdsInManifest(charts: ChartReader, manifest: string): Promise<Manifest[]> {
  const crds: Manifest[] = [];
  for (const document of splitManifest(manifest).filter(({ data }) => data.includes(CRD_KIND))) {
    const text = document.data.toString();
    const rest = withoutSpec(text);
    const readSpec = (): JsonObject => asObject(parseYamlMap(document).spec);
    for (const crd of await charts.inManifest(rest)) crds.push(rest === text ? crd : { ...crd, readSpec });
  }
  return crds;
}

/**
 * Helm's record has the values and the templated CRDs as they were deployed, so nothing is rendered. If the record has
 * all the `expectedCrds`, nothing is downloaded either.
 */
async function fromRecord(
  readers: ChartReaders,
  inCluster: ReleaseInCluster,
  record: StoredRevision,
  expectedCrds: readonly string[] | undefined,
): Promise<DeployedCrds> {
  const { charts } = readers;
  const { release, config } = inCluster;
  const { values } = record;
  const identity = plainIdentity(record.chart.metadata);
  const chart = { ...inCluster, origin: '', chart: record.chart, identity, values };
  const provenance = { chart: identity.name, file: "Helm's manifest", templated: true, enabled: true, reason: '' };
  const manifests = config.templates === 'ignore' ? [] : await crdsInManifest(charts, record.manifest);
  const templated = manifests.map((manifest) => ({ ...provenance, manifest }));
  const withCrdsFolderOf = async (loaded: LoadedChart): Promise<DeployedCrds> => {
    const exactCopies = [...templated, ...(await charts.inCrds(loaded.chart, values))];
    return { chart, exactCopies, likelyCopies: [], gaps: [] };
  };
  if (expectedCrds) {
    const recorded = await withCrdsFolderOf(chart);
    const names = new Set([...recorded.exactCopies.map(({ manifest }) => manifest.name), ...record.hookCrds]);
    if (expectedCrds.every((name) => names.has(name))) return recorded;
  }

  const sourceChart = await readSourceChart(readers, release);
  if ('cause' in sourceChart) return { ...(await withCrdsFolderOf(chart)), gaps: [sourceChart] };
  if (!hasSourceMoved(release, sourceChart)) return { ...(await withCrdsFolderOf(sourceChart)), sourceChart };
  const likelyCopies = (await charts.inCrds(sourceChart.chart, values)).filter(isInSubchart);
  const gaps = sourceMovedGaps(release, sourceChart, likelyCopies, true);
  return { ...(await withCrdsFolderOf(chart)), likelyCopies, gaps, sourceChart };
}

/** Collects the chart's CRDs as the sidecar does. A templated one is only a likely copy if Helm may render it otherwise. */
async function fromChart(charts: ChartReader, chart: ClusterChart): Promise<DeployedCrds> {
  const templates = chart.config.templates === 'ignore' ? 'ignore' : 'check';
  const { objects, renderFailure } = await charts.collect({ ...chart, config: { ...chart.config, templates } });
  const templated = objects.filter((object) => object.templated).map((object) => ({ ...object, enabled: true }));
  const likelyCopies = templated.filter(({ lookedUp, postRendered }) => lookedUp || postRendered);
  const gaps = likelyCopies.map(({ manifest, lookedUp }): Gap => {
    const message = lookedUp ? 'its template looks it up in the cluster' : 'a post-renderer could not be run';
    return { cause: 'render', crd: manifest.name, message };
  });
  if (renderFailure) gaps.push({ cause: 'render', message: renderFailure.message });
  const inCrds = objects
    .filter((object) => !object.templated)
    .map((object) => ({ ...object, enabled: object.status !== 'disabled' }));
  const exactCopies = [...templated.filter((crd) => !likelyCopies.includes(crd)), ...inCrds];
  return { chart, exactCopies, likelyCopies, gaps };
}

/** The values decide on the templates and the subcharts, so without them only the chart's own crds/ is known. */
async function fromChartWithoutValues(charts: ChartReader, chart: ClusterChart, error: unknown): Promise<DeployedCrds> {
  const exactCopies = (await charts.inCrds(chart.chart, {})).filter((crd) => !isInSubchart(crd));
  return { chart, exactCopies, likelyCopies: [], gaps: [gapOf('values', error)] };
}

/** Takes what it can from Helm's record, and the rest from the source. Returns only a gap if neither can be read. */
export async function readDeployedCrds(
  readers: ChartReaders,
  inCluster: ReleaseInCluster,
  record: StoredRevision | undefined,
  expectedCrds?: readonly string[],
): Promise<DeployedCrds | Gap> {
  if (record) return fromRecord(readers, inCluster, record, expectedCrds);
  const { api, charts, settings } = readers;
  const { release } = inCluster;
  const sourceChart = await readSourceChart(readers, release);
  if ('cause' in sourceChart) return sourceChart;
  const { chart, exactCopies, likelyCopies, gaps } = await readValues(api.client, release, settings).then(
    (values) => fromChart(charts, { ...inCluster, ...sourceChart, values }),
    (error: unknown) => fromChartWithoutValues(charts, { ...inCluster, ...sourceChart, values: {} }, error),
  );
  if (!hasSourceMoved(release, sourceChart)) return { chart, exactCopies, likelyCopies, gaps, sourceChart };
  const copies = [...exactCopies, ...likelyCopies];
  const moved = sourceMovedGaps(release, sourceChart, copies, false);
  return { chart, exactCopies: [], likelyCopies: copies, gaps: [...moved, ...gaps], sourceChart };
}
