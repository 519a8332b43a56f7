// Opens the fences that format 2 left in a CRD. crd/format-2.ts says what those are. A chart may have the very same `not`,
// and only the chart's own copy of the CRD tells the two apart. So a CRD whose copy cannot be found stays as it is.
import type { Logger } from 'pino';
import type { Manifest } from '../chart/manifests.ts';
import { fenceWriter, isMarkedByUs, manifestWithVersions, withoutFences } from '../crd/format-2.ts';
import { readSpec, type CrdSpec, type LiveCrd } from '../crd/types.ts';
import { isRefusal, TransientError } from '../errors.ts';
import { readConfig } from '../flux/annotations.ts';
import { historyOf, lastDeployed } from '../flux/release.ts';
import { readStoredRevision } from '../flux/stored-revision.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath } from '../kube/objects.ts';
import type { ChartReader } from '../observe/cluster/charts.ts';
import { readSourceChart } from '../observe/cluster/deployed.ts';
import type { Leadership } from './watch/leadership.ts';
import type { Observer } from '../observe/cluster/observer.ts';

export interface FenceParts {
  readonly observer: Observer;
  readonly leadership: Leadership;
  readonly log: Logger;
}

/** Reads the CRDs of the revision that Helm has deployed, and of the one that it tried last. */
async function crdsInHelmStorage(charts: ChartReader, client: KubeClient, release: HelmRelease): Promise<Manifest[]> {
  const crds: Manifest[] = [];
  for (const snapshot of new Set([lastDeployed(release), historyOf(release)[0]])) {
    const revision = await readStoredRevision(client, release, snapshot);
    if (!revision) continue;
    const inCrds = await charts.inCrds(revision.chart, revision.values);
    crds.push(...inCrds.map(({ manifest }) => manifest), ...(await charts.inManifest(revision.manifest)));
  }
  return crds;
}

/** Helm's storage lacks the crds/ of subcharts, so the chart in the release's source is read too. */
async function chartCopies(
  { api, charts }: Observer,
  client: KubeClient,
  release: HelmRelease,
  name: string,
): Promise<CrdSpec[]> {
  const source = await readSourceChart({ api, charts }, release);
  // The values do not matter, because the CRDs of a disabled subchart are listed too.
  const inSource = 'cause' in source ? [] : (await charts.inCrds(source.chart, {})).map(({ manifest }) => manifest);
  const copies = [...(await crdsInHelmStorage(charts, client, release)), ...inSource].filter(
    (crd) => crd.name === name,
  );
  if (copies.length === 0 && 'cause' in source && source.cause === 'download')
    throw new TransientError(`the chart that ships ${name} cannot be downloaded`);
  return copies.map((copy) => readSpec(copy.readSpec(), name));
}

/** Opens the fences of one of the release's CRDs. `client` has the release's identity. */
export async function openFences(
  { observer, leadership, log }: FenceParts,
  client: KubeClient,
  release: HelmRelease,
  name: string,
): Promise<void> {
  const live = await client.find<LiveCrd>(crdPath(name));
  const writer = live && fenceWriter(live.metadata);
  if (!writer || withoutFences(live.spec).paths.length === 0) return;
  const hasOptedIn = readConfig(release).policy !== undefined || isMarkedByUs(live.metadata);
  if (!hasOptedIn) return;

  const copies = await chartCopies(observer, client, release, name);
  const { versions, paths } = withoutFences(live.spec, copies);
  if (copies.length === 0 || paths.length === 0) return;
  if (!(await leadership.confirm())) throw new TransientError("this pod does not hold helm-controller's lease");
  const manifest = JSON.stringify(manifestWithVersions(live, writer, versions));
  await client.apply(crdPath(name), manifest, { fieldManager: writer.manager }).catch((error: unknown) => {
    if (isRefusal(error))
      log.error({ crd: name, fields: paths, error: error.message }, 'cannot open fields that are closed to writes');
    throw error;
  });
  log.info({ crd: name, fields: paths }, 'opened fields that an interrupted narrowing had closed to writes');
}
