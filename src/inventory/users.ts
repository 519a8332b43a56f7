// Tells which Kustomizations and HelmReleases apply objects of a CRD, and in which API version. The objects'
// managedFields are no evidence of that: when only the `apiVersion` changes in Git, Flux sees no drift and applies
// nothing.
import { objectsOfKind } from '../chart/render/rendered.ts';
import type { YamlDocument } from '../chart/yaml.ts';
import type { NamespacedName } from '../crd/marks.ts';
import { versionIn } from '../crd/versions.ts';
import { appliedObjectsOf, type Kustomization } from '../flux/kustomizations.ts';

/** The part of a CRD's spec that identifies its objects. */
export interface CrdNames {
  readonly group: string;
  readonly names: { readonly kind: string };
}

/** A Kustomization or a HelmRelease that applies objects of a CRD in one API version. */
export interface User extends NamespacedName {
  readonly kind: 'Kustomization' | 'HelmRelease';
  readonly version: string;
}

const usersOf = (kind: User['kind'], { namespace, name }: NamespacedName, versions: string[]): User[] =>
  [...new Set(versions)].map((version) => ({ kind, namespace, name, version }));

/**
 * Returns one entry for each version in which a Kustomization's inventory lists objects of the CRD. The inventory of a
 * Kustomization with `spec.kubeConfig` is about another cluster, so the caller must pass only those of the CRD's
 * cluster.
 */
export function usersAmongKustomizations(kustomizations: readonly Kustomization[], crd: CrdNames): User[] {
  return kustomizations.flatMap((kustomization) => {
    const { namespace = '', name } = kustomization.metadata;
    const versions = appliedObjectsOf(kustomization)
      .filter(({ group, kind }) => group === crd.group && kind === crd.names.kind)
      .map(({ version }) => version);
    return usersOf('Kustomization', { namespace, name }, versions);
  });
}

/** Returns one entry for each version in which the manifest in a HelmRelease's Helm record has objects of the CRD. */
export const usersInManifest = (release: NamespacedName, manifest: readonly YamlDocument[], crd: CrdNames): User[] =>
  usersOf('HelmRelease', release, objectsOfKind(manifest, crd.group, crd.names.kind).map(versionIn));
