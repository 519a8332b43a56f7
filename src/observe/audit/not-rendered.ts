// Finds the objects that a chart left out because `.Capabilities` lacked their CRD. helm-controller does not render a
// release again when a CRD arrives, so those objects stay missing until the release's next upgrade.
import type { UnrenderedObjects } from '../../audit/audited.ts';
import type { Chart } from '../../chart/load.ts';
import { groupOf, type ApiKind } from '../../chart/manifests.ts';
import { HOOK_ANNOTATION } from '../../chart/render/hooks.ts';
import { chartsOf } from '../../chart/render/rendered.ts';
import { postRenderersOf } from '../../flux/post-renderers.ts';
import { lastDeployed } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ClusterCrds, CustomApi } from '../../inventory/cluster-crds.ts';
import type { Gap } from '../../inventory/gaps.ts';
import { asString, type Json } from '../../json.ts';
import { hasSourceMoved, readSourceChart, type ChartReaders, type DeployedCrds } from '../cluster/deployed.ts';
import { kindsIn } from './deployed-objects.ts';

/** Helm reads the cluster's APIs some time before it stamps a revision, and its clock is not the API server's. */
const CLOCK_MARGIN_MS = 5 * 60_000;

/** Lists the APIs that the chart may ask `.Capabilities` for, and that may have come after Helm last ran. */
async function findLateApis(release: HelmRelease, chart: Chart, cluster: ClusterCrds): Promise<CustomApi[]> {
  const templates = [...chartsOf(chart)].flatMap((part) => part.templates);
  const mentions = (text: string): boolean => templates.some(({ data }) => data.includes(text));
  if (!mentions('.APIVersions')) return [];

  const since = (Date.parse(asString(lastDeployed(release)?.lastDeployed as Json)) || 0) - CLOCK_MARGIN_MS;
  const late = (await cluster.customApis()).filter(({ changedAt }) => changedAt >= since);
  return [...Map.groupBy(late, ({ group }) => group)].flatMap(([group, apis]) => (mentions(group) ? apis : []));
}

const countOf = (kinds: readonly ApiKind[], { group, kind }: CustomApi): number =>
  kinds.filter((other) => other.kind === kind && groupOf(other) === group).length;

const isDeletedByPostRenderer = (release: HelmRelease, kind: string): boolean =>
  postRenderersOf(release)
    .flat()
    .some(({ patch = '', target }) => /\$patch"?: "?delete/.test(patch) && (target?.kind ?? patch).includes(kind));

/**
 * Objects are counted by kind, because a name may be random. An object counts only if the chart leaves it out without the
 * late APIs, so that one which depends on `lookup` is no finding. `deployedKinds` is a gap if Helm's record is forbidden.
 */
export async function findUnrendered(
  readers: ChartReaders,
  cluster: ClusterCrds,
  deployed: DeployedCrds,
  deployedKinds: readonly ApiKind[] | Gap,
): Promise<UnrenderedObjects[] | Gap> {
  const { release, chart } = deployed.chart;
  // Most charts ask for no late API, and need no render.
  const late = await findLateApis(release, deployed.sourceChart?.chart ?? chart, cluster);
  if (late.length === 0) return [];
  if ('cause' in deployedKinds) return deployedKinds;
  const sourceChart = deployed.sourceChart ?? (await readSourceChart(readers, release));
  if ('cause' in sourceChart) return sourceChart;
  // The upgrade to the source's chart renders the release again.
  if (hasSourceMoved(release, sourceChart)) return [];

  const kindsRenderedWith = async (apis: readonly ApiKind[]): Promise<ApiKind[]> => {
    const { documents } = await readers.charts.renderWithApis({ ...deployed.chart, ...sourceChart }, apis);
    // Helm's manifest has no hooks.
    return documents.filter(({ data }) => !data.includes(HOOK_ANNOTATION)).flatMap(kindsIn);
  };
  const served = await cluster.servedResources();
  const withLateApis = await kindsRenderedWith(served);
  const lateCrds = new Map(late.map((api) => [api.crd, api]));
  const candidates = [...lateCrds.values()].filter(
    (api) => countOf(withLateApis, api) > countOf(deployedKinds, api) && !isDeletedByPostRenderer(release, api.kind),
  );
  if (candidates.length === 0) return [];

  const earlierApis = served.filter(({ resource, group }) => !lateCrds.has(`${resource}.${group}`));
  // A chart may refuse to render without the API that it asks for. Helm then had that API, so nothing was left out.
  const withoutLateApis = await kindsRenderedWith(earlierApis).catch(() => withLateApis);
  return candidates.flatMap((api) => {
    const count = countOf(withLateApis, api) - Math.max(countOf(withoutLateApis, api), countOf(deployedKinds, api));
    return count > 0 ? [{ crd: api.crd, kind: api.kind, count }] : [];
  });
}
