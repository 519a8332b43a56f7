// Reads Helm's release Secrets, and predicts from them what helm-controller will do next.
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { reuseValues } from '../chart/coalesce.ts';
import { MAX_CRD_BYTES } from '../chart/limits.ts';
import { isTransient, unlessForbidden } from '../errors.ts';
import { parseJson, sameJson, type JsonObject } from '../json.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import type { ManagerSettings } from './manager-settings.ts';
import { hasSamePostRenderers } from './post-renderers.ts';
import {
  helmNamesOf,
  historyOf,
  isInstalled,
  isVersionOf,
  fluxOverwritesCrds,
  reinstallCause,
  type ChartIdentity,
} from './release.ts';
import type { HelmRelease, Snapshot } from './types.ts';
import type { DataObject } from './values.ts';

export type StoredFiles = readonly { readonly name: string; readonly data: string | null }[] | null;

/** Helm's record of one revision (helm: pkg/storage/driver/util.go). */
interface StoredRelease {
  readonly chart?: {
    readonly metadata?: { readonly dependencies?: readonly object[] | null };
    readonly values?: JsonObject | null;
    readonly files?: StoredFiles;
    readonly templates?: StoredFiles;
  };
  readonly config?: JsonObject;
  readonly manifest?: string;
  readonly apply_method?: string;
  readonly hooks?: readonly { readonly kind?: string; readonly name: string }[];
}

/** If the spec names a new namespace, Helm's records stay in the old one until helm-controller has uninstalled them. */
export const storageNamespaceOf = ({ metadata, spec, status }: HelmRelease): string =>
  status?.storageNamespace || spec.storageNamespace || metadata.namespace;

/** Reads Helm's record. An upgrade starts from the `deployed` revision, and an uninstall goes by the `latest`. */
export async function readHelmRecord(
  client: KubeClient,
  release: HelmRelease,
  which: 'deployed' | 'latest' | Snapshot,
): Promise<StoredRelease | undefined> {
  const history = historyOf(release);
  const snapshot = typeof which === 'object' ? which : (history.find(({ status }) => status === which) ?? history[0]);
  if (!snapshot) return undefined;
  const namespace = storageNamespaceOf(release);
  const name = `sh.helm.release.v1.${snapshot.name ?? ''}.v${snapshot.version ?? 0}`;
  const encoded = (await client.find<DataObject>(resourcePath('v1', 'secrets', namespace, name)))?.data?.release;
  if (!encoded) return undefined;
  const packed = Buffer.from(Buffer.from(encoded, 'base64').toString(), 'base64');
  try {
    return parseJson((await promisify(gunzip)(packed, { maxOutputLength: MAX_CRD_BYTES })).toString()) as StoredRelease;
  } catch {
    // The parser's message would quote the Secret.
    throw new Error(`Helm's record in Secret ${namespace}/${name} cannot be read`);
  }
}

/** Tells whether the list at `path` has a record of the Helm release whose status fulfils this part of a selector. */
async function listsRecord(client: KubeClient, path: string, name: string, status: string): Promise<boolean> {
  const labelSelector = `owner=helm,name=${name},status ${status}`;
  return (await client.list(path, { accept: METADATA_LIST, query: { labelSelector } })).length > 0;
}

/** Tells whether Helm's storage has a release of this name, which helm-controller upgrades, whoever installed it. */
export async function isInStorage(client: KubeClient, release: HelmRelease): Promise<boolean> {
  const path = resourcePath('v1', 'secrets', release.spec.storageNamespace || release.metadata.namespace);
  return listsRecord(client, path, helmNamesOf(release).helmName, 'notin (superseded,uninstalling,uninstalled)');
}

/** Tells whether Helm is uninstalling the release of this name. It marks its record before it deletes anything. */
export function isBeingUninstalled(
  client: KubeClient,
  { metadata, status }: HelmRelease,
  helmName: string,
): Promise<boolean> {
  const path = resourcePath('v1', 'secrets', status?.storageNamespace || metadata.namespace);
  return listsRecord(client, path, helmName, 'in (uninstalling)');
}

/**
 * Tells whether a namespace has a record of a Helm release that is not uninstalled. The Helm CLI keeps its records in
 * Secrets, or in ConfigMaps if `HELM_DRIVER` says so.
 */
export async function hasHelmRecord(client: KubeClient, namespace: string, name: string): Promise<boolean> {
  for (const resource of ['secrets', 'configmaps'])
    if (await listsRecord(client, resourcePath('v1', resource, namespace), name, 'notin (superseded,uninstalled)'))
      return true;
  return false;
}

/** Returns the values that Helm renders with. Under `upgrade.preserveValues` the earlier defaults come with them. */
export async function preservedValues(
  client: KubeClient,
  release: HelmRelease,
  values: JsonObject,
): Promise<{ values: JsonObject; defaults?: JsonObject }> {
  const stored =
    release.spec.upgrade?.preserveValues && isInstalled(release) && (await readHelmRecord(client, release, 'deployed'));
  return stored ? reuseValues(values, stored.config ?? {}, stored.chart?.values ?? {}) : { values };
}

/** Tells whether helm-controller will find the release in sync, and leave Helm alone. */
export async function isInSync(
  client: KubeClient,
  release: HelmRelease,
  chart: ChartIdentity,
  values: JsonObject,
): Promise<boolean> {
  const [latest] = historyOf(release);
  const sameChart = latest?.status === 'deployed' && isVersionOf(chart, latest.chartVersion);
  if (!sameChart || reinstallCause(release, chart.name) || !hasSamePostRenderers(release)) return false;
  const stored = await readHelmRecord(client, release, 'latest');
  return stored !== undefined && sameJson(stored.config ?? {}, values);
}

/** Tells whether helm-controller's next action overwrites the CRDs of crds/. Helm's record is read only if needed. */
export async function overwritesCrds(
  client: KubeClient,
  release: HelmRelease,
  chartName: string,
  settings: ManagerSettings,
): Promise<boolean> {
  const ifRecordIsLost = fluxOverwritesCrds(release, settings);
  if (reinstallCause(release, chartName)) return ifRecordIsLost;
  if (!isInstalled(release)) {
    // What looks like an install is an upgrade only if Helm has a release of that name.
    const onlyInstalling = { ...release, spec: { ...release.spec, upgrade: { crds: 'Skip' } } };
    if (!ifRecordIsLost || fluxOverwritesCrds(onlyInstalling, settings)) return ifRecordIsLost;
    return (await isInStorage(client, release).catch(unlessForbidden)) ?? true;
  }
  const ifServerSide = fluxOverwritesCrds(release, settings, 'server-side');
  if (!ifRecordIsLost && !ifServerSide) return false;
  if (fluxOverwritesCrds(release, settings, 'client-side')) return true;
  const stored = await readHelmRecord(client, release, 'latest').catch((error: unknown) => {
    if (isTransient(error)) throw error;
  });
  // Without its record Helm installs anew.
  return !stored || (stored.apply_method === 'ssa' && ifServerSide);
}
