// Finds every copy of a CRD that a release may have applied, whatever state the release is in.
import type { Manifest } from '../../chart/manifests.ts';
import { readSpec, type CrdSpec } from '../../crd/types.ts';
import { hasStatus, isTransient, TransientError } from '../../errors.ts';
import { readStoredRevision } from '../../flux/stored-revision.ts';
import { historyOf, lastDeployed } from '../../flux/release.ts';
import type { HelmRelease, Snapshot } from '../../flux/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { ChartReader } from './charts.ts';
import type { SourceCharts } from './source-charts.ts';

export interface ChartSources {
  readonly charts: ChartReader;
  readonly sourceCharts: SourceCharts;
}

/** A chart or a record that is broken for good is skipped, and the others are still read. */
function noneUnlessTransient(error: unknown): Manifest[] {
  if (isTransient(error) || hasStatus(error, 500)) throw error;
  return [];
}

/**
 * Helm's records have the chart that is deployed and the one that was tried last. The source's chart is read too,
 * because Helm's records lack the crds/ of subcharts.
 */
export async function shippedCopies(
  { charts, sourceCharts }: ChartSources,
  client: KubeClient,
  release: HelmRelease,
  crd: string,
): Promise<CrdSpec[]> {
  async function crdsInRecord(snapshot: Snapshot | undefined): Promise<Manifest[]> {
    const record = await readStoredRevision(client, release, snapshot).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
    });
    if (!record) return [];
    const inCrds = await charts.inCrds(record.chart, record.values);
    return [...inCrds.map(({ manifest }) => manifest), ...(await charts.inManifest(record.manifest))];
  }
  const isCopy = ({ name }: Manifest): boolean => name === crd;
  const copies: Manifest[] = [];
  for (const snapshot of new Set([lastDeployed(release), historyOf(release)[0]]))
    copies.push(...(await crdsInRecord(snapshot).catch(noneUnlessTransient)).filter(isCopy));

  const source = await sourceCharts.of(release);
  if (!('cause' in source)) {
    // The values do not matter, because the CRDs of a disabled subchart are listed too.
    const manifests = source.inCrds({}).then((shipped) => shipped.map(({ manifest }) => manifest));
    copies.push(...(await manifests.catch(noneUnlessTransient)).filter(isCopy));
  } else if (source.cause === 'download' && copies.length === 0) {
    throw new TransientError(`the chart that ships ${crd} cannot be downloaded`);
  }
  return copies.flatMap((manifest) => {
    try {
      return [readSpec(manifest.readSpec(), crd)];
    } catch {
      return []; // The cluster cannot have a copy that is malformed.
    }
  });
}
