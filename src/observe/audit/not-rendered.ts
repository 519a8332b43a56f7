// Finds the objects that a chart left out because `.Capabilities` lacked their CRD. helm-controller does not render a
// release again when a CRD arrives, so those objects stay missing until the release's next upgrade.
import type { Chart } from '../../chart/load.ts';
import { groupOf, type ApiKind } from '../../chart/manifests.ts';
import { HOOK_ANNOTATION } from '../../chart/render/hooks.ts';
import type { RenderedChart } from '../../chart/render/render.ts';
import { chartsOf } from '../../chart/render/rendered.ts';
import { owns } from '../../crd/field-owners.ts';
import { postRenderersOf } from '../../flux/post-renderers.ts';
import { lastDeployed } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ClusterCrdMetadata, ClusterCrds } from '../../inventory/cluster-crds.ts';
import type { ServedResource } from '../../kube/discovery.ts';
import type { UnrenderedObjects } from '../../audit/audited.ts';
import { kindsIn } from './deployed-objects.ts';

/** Helm reads the cluster's APIs some time before it stamps a revision, and its clock is not the API server's. */
const CLOCK_MARGIN_MS = 5 * 60_000;

const crdNameOf = ({ resource, group }: ServedResource): string => `${resource}.${group}`;

/** Returns the time at which the CRD was created or its versions were last written, whichever is later. */
function versionsChangedAt({ creationTimestamp, managedFields = [] }: ClusterCrdMetadata): number {
  const writes = managedFields.filter((owner) => owns(owner, 'spec', 'versions')).map(({ time }) => time);
  return Math.max(...[creationTimestamp, ...writes].map((time) => Date.parse(time ?? '') || 0));
}

/**
 * Lists the APIs that the chart may ask `.Capabilities` for, and that may have come after Helm last ran. Most charts have
 * none, and need no render.
 */
export async function findLateApis(
  release: HelmRelease,
  chart: Chart,
  cluster: ClusterCrds,
): Promise<ServedResource[]> {
  const templates = [...chartsOf(chart)].flatMap((part) => part.templates);
  const mentions = (text: string): boolean => templates.some(({ data }) => data.includes(text));
  if (!mentions('.APIVersions')) return [];

  const snapshot = lastDeployed(release) as { readonly lastDeployed?: string } | undefined;
  const since = (Date.parse(snapshot?.lastDeployed ?? '') || 0) - CLOCK_MARGIN_MS;
  const changed = (await cluster.listMetadata()).filter((metadata) => versionsChangedAt(metadata) >= since);
  const names = new Set(changed.map(({ name }) => name));
  const late = (await cluster.servedResources()).filter((api) => names.has(crdNameOf(api)));
  const groups = [...new Set(late.map(({ group }) => group))].filter(mentions);
  return late.filter(({ group }) => groups.includes(group));
}

export interface RenderComparison {
  readonly release: HelmRelease;
  /** Renders the release's chart in a cluster that serves these APIs. */
  readonly render: (apis: readonly ApiKind[]) => Promise<RenderedChart>;
  /** The kind of each object that Helm has deployed. */
  readonly deployed: readonly ApiKind[];
  readonly served: readonly ServedResource[];
  /** The result of `findLateApis`, which is a part of `served`. */
  readonly late: readonly ServedResource[];
}

const countOf = (kinds: readonly ApiKind[], { group, kind }: ServedResource): number =>
  kinds.filter((other) => other.kind === kind && groupOf(other) === group).length;

/** Hooks are left out, because Helm's manifest has none. */
const kindsRendered = ({ documents }: RenderedChart): ApiKind[] =>
  documents.filter(({ data }) => !data.includes(HOOK_ANNOTATION)).flatMap(kindsIn);

const isDeletedByPostRenderer = (release: HelmRelease, kind: string): boolean =>
  postRenderersOf(release)
    .flat()
    .some(({ patch = '', target }) => /\$patch"?: "?delete/.test(patch) && (target?.kind ?? patch).includes(kind));

/**
 * Objects are counted by kind, because a name may be random. An object counts only if the chart leaves it out without the
 * late APIs, so that one which depends on `lookup` is no finding.
 */
export async function findUnrendered(comparison: RenderComparison): Promise<UnrenderedObjects[]> {
  const { release, render, deployed, served, late } = comparison;
  const withLateApis = kindsRendered(await render(served));
  const candidates = [...new Map(late.map((api) => [crdNameOf(api), api])).values()].filter(
    (api) => countOf(withLateApis, api) > countOf(deployed, api) && !isDeletedByPostRenderer(release, api.kind),
  );
  if (candidates.length === 0) return [];

  const earlierApis = served.filter((api) => !late.includes(api));
  // A chart may refuse to render without the API that it asks for. Helm then had that API, so nothing was left out.
  const withoutLateApis = await render(earlierApis).then(kindsRendered, () => withLateApis);
  return candidates.flatMap((api) => {
    const count = countOf(withLateApis, api) - Math.max(countOf(withoutLateApis, api), countOf(deployed, api));
    return count > 0 ? [{ crd: crdNameOf(api), kind: api.kind, count }] : [];
  });
}
