// Tells which kinds of object a HelmRelease has deployed, and which of them the cluster no longer serves. Helm builds the
// deployed manifest at the start of every upgrade, and fails if it has an API version that is not served.
import { groupOf, type ApiKind } from '../../chart/manifests.ts';
import { splitManifest } from '../../chart/render/rendered.ts';
import { parseYamlMap, type YamlDocument } from '../../chart/yaml.ts';
import { appliedObjectsOf, parseKustomization } from '../../flux/kustomizations.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ClusterCrds } from '../../inventory/cluster-crds.ts';
import { usersAmongKustomizations, usersInManifest, type GroupKind, type User } from '../../inventory/users.ts';
import { asString, isObject } from '../../json.ts';
import { CRDS } from '../../kube/objects.ts';
import type { UnservedKind } from '../../audit/audited.ts';

export interface DeployedObjects {
  /** One entry for each object. */
  readonly kinds: readonly ApiKind[];
  readonly usersOf: (crd: GroupKind) => User[];
}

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

const mayBeCustomResource = (kind: ApiKind): boolean => groupOf(kind).includes('.') && kind.apiVersion !== CRDS;

/** Only the documents that may be custom resources stay in memory, and they are copied so that the manifest does not. */
function keepingOnly(documents: readonly YamlDocument[], { metadata }: HelmRelease): DeployedObjects['usersOf'] {
  const copies = documents.map((document) => ({ ...document, data: Buffer.from(document.data) }));
  return usersInManifest.bind(undefined, metadata, copies);
}

export function objectsInManifest(release: HelmRelease, manifest: string): DeployedObjects {
  const documents = splitManifest(manifest);
  const kinds = documents.map(kindsIn);
  const customResources = documents.filter((_, index) => kinds[index]?.some(mayBeCustomResource));
  return { kinds: kinds.flat(), usersOf: keepingOnly(customResources, release) };
}

/** Since Flux 2.8 a HelmRelease has an inventory like that of a Kustomization. Returns undefined if this one has none. */
export function objectsInInventory(release: HelmRelease): DeployedObjects | undefined {
  const withInventory = parseKustomization(release);
  if (!withInventory.status?.inventory) return undefined;
  return {
    kinds: appliedObjectsOf(withInventory).map(({ group, version, kind }) => ({
      apiVersion: group ? `${group}/${version}` : version,
      kind,
    })),
    usersOf: (crd) => usersAmongKustomizations([withInventory], crd).map((user) => ({ ...user, kind: 'HelmRelease' })),
  };
}

export async function findUnserved(kinds: readonly ApiKind[], cluster: ClusterCrds): Promise<UnservedKind[]> {
  const distinct = new Map(kinds.map((kind) => [`${kind.apiVersion} ${kind.kind}`, kind]));
  const unserved: UnservedKind[] = [];
  for (const deployed of distinct.values()) {
    const group = groupOf(deployed);
    const served = (await cluster.servedResources()).filter((api) => api.kind === deployed.kind && api.group === group);
    if (served.some(({ apiVersion }) => apiVersion === deployed.apiVersion)) continue;
    unserved.push({ ...deployed, crd: served[0] && (await cluster.find(`${served[0].resource}.${group}`)) });
  }
  return unserved;
}
