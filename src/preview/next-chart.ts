// Finds the chart that a release gets after an edit or with --chart-version. source-controller serves only the charts
// that the cluster already asks for, so any other is pulled from the release's own source.
import { InputError, unlessForbidden } from '../errors.ts';
import {
  hasVersions,
  readChartAddress,
  withVersion,
  type ChartAddress,
  type FindSource,
  type RemoteChart,
} from '../flux/chart-address.ts';
import { labelOf } from '../flux/references.ts';
import { plainIdentity } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { asObject, asString, sameJson, type JsonObject } from '../json.ts';
import type { LoadedChart } from '../observe/collector.ts';
import { ChartFetcher } from '../repo/releases/chart-fetcher.ts';
import { findObject, type FileObject } from './release-file.ts';
import type { PlanContext } from './context.ts';

/** A URL with a post-build variable is taken from the cluster, where Flux has substituted the variable. */
const withSourcesInFiles =
  (objects: readonly FileObject[], fallback: FindSource): FindSource =>
  async (reference) => {
    const found = findObject(objects, reference);
    if (!found) return fallback(reference);
    const spec = asObject(found.object.spec);
    const liveUrl = asString(spec.url).includes('${') ? (await fallback(reference))?.url : undefined;
    return liveUrl ? { ...spec, url: liveUrl } : spec;
  };

/** Returns what to pull for an address, or says what to pass instead. `version` is that of --chart-version. */
export function chartToPull(address: ChartAddress, version: string | undefined): RemoteChart {
  const { source, location, chart } = address;
  if (!hasVersions(address)) {
    const problem = version === undefined ? 'from which plan cannot pull' : 'which has no versions to choose from';
    throw new InputError(
      `the chart comes from ${labelOf(source)}, ${problem}; pass the chart as a folder or an archive`,
    );
  }
  if (!location)
    throw new InputError(
      `${labelOf(source)} is not in the cluster, or may not be read; add its file with -f, or pass the chart`,
    );
  const remote = version === undefined ? { location, chart } : withVersion({ location, chart }, version);
  const [variable] = /\$\{\w+/.exec(JSON.stringify(remote)) ?? [];
  if (!variable) return remote;
  throw new InputError(
    `the chart depends on the variable ${variable}}; substitute it with flux envsubst, or pass the chart`,
  );
}

/** The source's Secret is never read, because an edited file could name any URL to send it to. */
async function pull(address: ChartAddress, version: string | undefined, find: FindSource): Promise<LoadedChart> {
  const { origin, chart } = await new ChartFetcher()
    .fetch(chartToPull(address, version))
    .catch(async (error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      const { secretRef, certSecretRef } = (await find(address.source)) ?? {};
      if (!secretRef && !certSecretRef) throw error;
      throw new InputError(
        `${error.message}. plan uses your own logins, not the Secret of ${labelOf(address.source)}: run helm repo add or helm registry login, or pass the chart`,
      );
    });
  return { origin, chart, identity: plainIdentity(chart.metadata) };
}

/**
 * Returns the chart, or else the HelmRelease for which source-controller already serves it. `release` is the HelmRelease
 * after the edit, and `live` is undefined if the cluster does not have it yet.
 */
export async function findNextChart(
  { observer: { api }, files, chartVersion }: PlanContext,
  release: HelmRelease,
  live: HelmRelease | undefined,
): Promise<LoadedChart | HelmRelease> {
  if (chartVersion === undefined && files.objects.length === 0) return release;
  const inCluster: FindSource = async ({ kind, namespace, name }) => {
    const path = await api.path(kind, namespace, name);
    const source = path ? await api.client.find<JsonObject>(path).catch(unlessForbidden) : undefined;
    return source && asObject(source.spec);
  };
  const inFilesOrCluster = withSourcesInFiles(files.objects, inCluster);
  const addressOf = ({ metadata, spec }: HelmRelease, find: FindSource): Promise<ChartAddress> =>
    readChartAddress(metadata, spec as JsonObject, find);
  const address = await addressOf(release, inFilesOrCluster);
  // The source of a `chartRef` has its artifact whether or not a release uses it. `spec.chart` has one only once applied.
  const served = release.spec.chartRef ? release : live;
  const isFound = address.chart !== undefined || address.location !== undefined;
  const isServed = served && isFound && sameJson(address, await addressOf(served, inCluster));
  return isServed && chartVersion === undefined ? served : pull(address, chartVersion, inFilesOrCluster);
}
