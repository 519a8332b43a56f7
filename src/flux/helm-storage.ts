import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { reuseValues } from '../chart/coalesce.ts';
import { CRD_KIND } from '../chart/collect.ts';
import { MAX_CRD_BYTES } from '../chart/limits.ts';
import { parseYamlMap, splitDocuments } from '../chart/yaml.ts';
import { isObject, parseJson, type JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import { helmNamesOf, historyOf, isInstalled } from './release.ts';
import type { HelmRelease } from './types.ts';
import type { DataObject } from './values.ts';

/** Helm's record of one revision (helm: pkg/storage/driver/util.go). */
interface StoredRelease {
  readonly chart?: { readonly values?: JsonObject | null };
  readonly config?: JsonObject;
  readonly manifest?: string;
  readonly hooks?: readonly { readonly kind?: string; readonly name: string }[];
}

/** The revision that an upgrade starts from. */
async function readDeployed(client: KubeClient, release: HelmRelease): Promise<StoredRelease | undefined> {
  const { metadata, spec, status } = release;
  const history = historyOf(release);
  const { version = 0 } = history.find((snapshot) => snapshot.status === 'deployed') ?? history[0] ?? {};
  const namespace = status?.storageNamespace || spec.storageNamespace || metadata.namespace;
  const name = `sh.helm.release.v1.${helmNamesOf(release).helmName}.v${version}`;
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

/** The values that Helm renders with. Under `upgrade.preserveValues` they come with the earlier chart's defaults. */
export async function preservedValues(
  client: KubeClient,
  release: HelmRelease,
  values: JsonObject,
): Promise<{ values: JsonObject; defaults?: JsonObject }> {
  const stored = release.spec.upgrade?.preserveValues && isInstalled(release) && (await readDeployed(client, release));
  return stored ? reuseValues(values, stored.config ?? {}, stored.chart?.values ?? {}) : { values };
}

/** The names of the CRDs that Helm has rendered for the deployed revision, hooks included. */
export async function deployedCrds(client: KubeClient, release: HelmRelease): Promise<string[] | undefined> {
  const stored = await readDeployed(client, release);
  if (!stored) return undefined;
  const objects = splitDocuments(Buffer.from(stored.manifest ?? ''), "Helm's manifest")
    .filter(({ data }) => data.includes(CRD_KIND))
    .flatMap((document) => {
      const object = parseYamlMap(document);
      return Array.isArray(object.items) ? object.items.filter(isObject) : [object];
    })
    .map(({ kind, metadata }) => ({ kind, name: isObject(metadata) ? metadata.name : undefined }));
  return [...objects, ...(stored.hooks ?? [])].flatMap(({ kind, name }) =>
    kind === CRD_KIND && typeof name === 'string' ? [name] : [],
  );
}
