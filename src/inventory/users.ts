// Tells which Kustomizations and HelmReleases apply objects of a CRD, and in which API version. The objects'
// managedFields are no evidence of that: when only the `apiVersion` changes in Git, Flux sees no drift and applies
// nothing.
import { objectsOfKind } from '../chart/render/rendered.ts';
import type { YamlDocument } from '../chart/yaml.ts';
import type { NamespacedName } from '../crd/marks.ts';
import { versionIn } from '../crd/versions.ts';
import { appliedObjectsOf, type Kustomization } from '../flux/kustomizations.ts';
import { keyOf } from '../kube/objects.ts';
import { asString, isObject } from '../json.ts';

/** The part of a CRD's spec that identifies its objects. */
export interface GroupKind {
  readonly group: string;
  readonly names: { readonly kind: string };
}

/** A Kustomization or a HelmRelease that applies objects of a CRD in one API version. */
export interface User extends NamespacedName {
  readonly kind: 'Kustomization' | 'HelmRelease';
  readonly version: string;
  /** Each object as `namespace/name`, or as `name` if its manifest has no namespace. */
  readonly objects: readonly string[];
}

interface VersionedObject extends NamespacedName {
  readonly version: string;
}

function byVersion(kind: User['kind'], { namespace, name }: NamespacedName, objects: VersionedObject[]): User[] {
  const groups = Map.groupBy(objects, ({ version }) => version);
  return [...groups].map(([version, group]) => ({ kind, namespace, name, version, objects: group.map(keyOf) }));
}

/**
 * Returns one entry for each version in which a Kustomization's inventory lists objects of the CRD. The inventory of a
 * Kustomization with `spec.kubeConfig` is about another cluster, so the caller must pass only those of the CRD's
 * cluster.
 */
export function usersAmongKustomizations(kustomizations: readonly Kustomization[], crd: GroupKind): User[] {
  return kustomizations.flatMap((kustomization) => {
    const { namespace = '', name } = kustomization.metadata;
    const objects = appliedObjectsOf(kustomization).filter(
      ({ group, kind }) => group === crd.group && kind === crd.names.kind,
    );
    return byVersion('Kustomization', { namespace, name }, objects);
  });
}

/** Returns one entry for each version in which the manifest in a HelmRelease's Helm record has objects of the CRD. */
export function usersInManifest(release: NamespacedName, manifest: readonly YamlDocument[], crd: GroupKind): User[] {
  const objects = objectsOfKind(manifest, crd.group, crd.names.kind).map((object) => {
    const metadata = isObject(object.metadata) ? object.metadata : {};
    return { namespace: asString(metadata.namespace), name: asString(metadata.name), version: versionIn(object) };
  });
  return byVersion('HelmRelease', release, objects);
}
