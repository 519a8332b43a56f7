import type { Chart } from '../chart/load.ts';
import { hasStatus } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { readHelmRecord } from './helm-storage.ts';
import type { HelmRelease, Snapshot } from './types.ts';

/** The chart, values and manifest of one revision, as far as Helm's storage has them. */
export interface StoredRevision {
  /** The chart lacks its subcharts, which Helm does not store. */
  readonly chart: Chart;
  readonly values: JsonObject;
  readonly manifest: string;
}

/** Returns undefined if Helm's record of the snapshot is gone, or may not be read. */
export async function readStoredRevision(
  client: KubeClient,
  release: HelmRelease,
  snapshot: Snapshot | undefined,
): Promise<StoredRevision | undefined> {
  if (!snapshot) return undefined;
  const revision = { ...release, status: { ...release.status, history: [snapshot] } };
  const stored = await readHelmRecord(client, revision, 'latest').catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  if (!stored) return undefined;
  const { files } = (stored.chart ?? {}) as { files?: readonly { name: string; data: string | null }[] | null };
  const crdFiles = (files ?? [])
    .filter(({ name }) => /^crds\/.*\.(ya?ml|json)$/i.test(name))
    .map(({ name, data }) => ({ name, data: Buffer.from(data ?? '', 'base64') }));
  const metadata = { name: snapshot.chartName ?? '', version: snapshot.chartVersion ?? '', dependencies: undefined };
  return {
    chart: { metadata, crdFiles, values: {}, templates: [], filesWithCrds: [], subcharts: [] },
    values: stored.config ?? {},
    manifest: stored.manifest ?? '',
  };
}
