// Tells which kinds of object a HelmRelease has deployed, and which of them the cluster no longer serves. Helm builds the
// deployed manifest at the start of every upgrade, and fails if it has an API version that is not served.
import type { UnservedKind } from '../../audit/audited.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import { splitManifest } from '../../chart/render/rendered.ts';
import { parseYamlMap, type YamlDocument } from '../../chart/yaml.ts';
import { appliedObjectsOf, parseKustomization } from '../../flux/kustomizations.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { apiKindOf } from '../../inventory/appliers.ts';
import type { ClusterCrds } from '../../inventory/cluster-crds.ts';
import { asString, isObject } from '../../json.ts';

const API_VERSION_LINE = /^apiVersion: ([\w./-]+)$/m;
const KIND_LINE = /^kind: (\w+)$/m;

/** helm-controller's post-renderer writes each object in one style, so few documents have to be parsed. */
export function kindsIn(document: YamlDocument): ApiKind[] {
  const text = document.data.toString();
  const apiVersion = API_VERSION_LINE.exec(text)?.[1];
  const kind = KIND_LINE.exec(text)?.[1];
  if (apiVersion && kind && !/^items:/m.test(text)) return [{ apiVersion, kind }];
  const root = parseYamlMap(document);
  return (Array.isArray(root.items) ? root.items.filter(isObject) : [root])
    .map((object) => ({ apiVersion: asString(object.apiVersion), kind: asString(object.kind) }))
    .filter((found) => found.kind !== '');
}

/**
 * Lists the kind of each deployed object. Without Helm's manifest, the inventory stands in that a HelmRelease has since
 * Flux 2.8. Returns undefined if there is neither.
 */
export function deployedKindsOf(release: HelmRelease, manifest: string | undefined): ApiKind[] | undefined {
  // A part of a string keeps the whole string in memory, and a copy of that part does not.
  if (manifest !== undefined) return structuredClone(splitManifest(manifest).flatMap(kindsIn));
  const withInventory = parseKustomization(release);
  return withInventory.status?.inventory && appliedObjectsOf(withInventory).map(apiKindOf);
}

export async function findUnserved(kinds: readonly ApiKind[], cluster: ClusterCrds): Promise<UnservedKind[]> {
  const distinct = new Map(kinds.map((kind) => [`${kind.apiVersion} ${kind.kind}`, kind]));
  const unserved: UnservedKind[] = [];
  for (const deployed of distinct.values()) {
    const served = await cluster.servedVersionsOf(deployed);
    if (served.some(({ apiVersion }) => apiVersion === deployed.apiVersion)) continue;
    unserved.push({ ...deployed, crd: served[0] && (await cluster.find(`${served[0].resource}.${served[0].group}`)) });
  }
  return unserved;
}
