// Reads one revision of a Helm release from Helm's storage, in the form of a chart and its output.
import { CRD_KIND } from '../chart/collect.ts';
import type { ChartFile } from '../chart/files.ts';
import type { Chart } from '../chart/load.ts';
import { readHelmRecord, type StoredFiles } from './helm-storage.ts';
import type { HelmRelease, Snapshot } from './types.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';

export interface StoredRevision {
  /** The chart lacks its subcharts, which Helm does not store. */
  readonly chart: Chart;
  /** Chart.yaml lists a dependency that the values have left enabled. */
  readonly hasDependencies: boolean;
  readonly values: JsonObject;
  readonly manifest: string;
  /** The names of the CRDs that are hooks. Helm keeps hooks out of the manifest. */
  readonly hookCrds: readonly string[];
  readonly applyMethod: 'server-side' | 'client-side';
}

const decode = (files: StoredFiles | undefined): ChartFile[] =>
  (files ?? []).map(({ name, data }) => ({ name, data: Buffer.from(data ?? '', 'base64') }));

/** Returns undefined if Helm's record of the snapshot is gone. */
export async function readStoredRevision(
  client: KubeClient,
  release: HelmRelease,
  snapshot: Snapshot | undefined,
): Promise<StoredRevision | undefined> {
  const stored = snapshot && (await readHelmRecord(client, release, snapshot));
  if (!stored) return undefined;
  const { files, templates, metadata } = stored.chart ?? {};
  return {
    chart: {
      metadata: { name: snapshot.chartName ?? '', version: snapshot.chartVersion ?? '', dependencies: undefined },
      crdFiles: decode(files?.filter(({ name }) => /^crds\/.*\.(ya?ml|json)$/i.test(name))),
      values: {},
      templates: decode(templates),
      filesWithCrds: [],
      subcharts: [],
    },
    hasDependencies: (metadata?.dependencies ?? []).length > 0,
    values: stored.config ?? {},
    manifest: stored.manifest ?? '',
    hookCrds: (stored.hooks ?? []).filter(({ kind }) => kind === CRD_KIND).map(({ name }) => name),
    applyMethod: stored.apply_method === 'ssa' ? 'server-side' : 'client-side',
  };
}
