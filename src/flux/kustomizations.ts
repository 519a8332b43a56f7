// Reads what a Flux Kustomization or a ResourceSet has applied, from its `status.inventory`.
import * as z from 'zod/mini';
import type { KubeObject } from '../kube/objects.ts';
import { flag, listOf, mapOf, optionalMap, parseKnownFields, text, unchecked } from './parse-object.ts';
import { Condition } from './types.ts';

/** The labels that kustomize-controller puts on each object that it applies. */
export const KUSTOMIZATION_NAME = 'kustomize.toolkit.fluxcd.io/name';
export const KUSTOMIZATION_NAMESPACE = 'kustomize.toolkit.fluxcd.io/namespace';

const KnownFields = mapOf({
  spec: mapOf({
    prune: flag,
    deletionPolicy: text,
    suspend: unchecked<boolean>(),
    dependsOn: listOf(mapOf({})),
    sourceRef: optionalMap({ kind: z.string(), name: z.string(), namespace: text }),
    /** If this is set, the inventory lists objects of another cluster. */
    kubeConfig: unchecked<object>(),
  }),
  status: optionalMap({
    conditions: listOf(Condition),
    inventory: optionalMap({ entries: listOf(mapOf({ id: z.string(), v: z.string() })) }),
  }),
});

export interface Kustomization extends KubeObject, z.infer<typeof KnownFields> {
  /** Names a field that is missing or has a shape that flux-crds does not know. Such a field is left out. */
  readonly unsupported?: string;
}

/** Reads a Kustomization that the API server has accepted, or another of Flux's objects that has an inventory. */
export function parseKustomization(object: object): Kustomization {
  const { parsed, fault } = parseKnownFields(KnownFields, object);
  return { ...(parsed as Kustomization), unsupported: fault };
}

export interface AppliedObject {
  /** Empty for an object that has no namespace. */
  readonly namespace: string;
  readonly name: string;
  readonly group: string;
  readonly kind: string;
  /** The API version that the object has in Git. Its `managedFields` may still name an earlier one. */
  readonly version: string;
}

/** An entry's id is `NAMESPACE_NAME_GROUP_KIND`, and only the name can have an underscore of its own. */
export function appliedObjectsOf({ status }: Pick<Kustomization, 'status'>): AppliedObject[] {
  return (status?.inventory?.entries ?? []).map(({ id, v: version }) => {
    const [namespace = '', ...rest] = id.split('_');
    const [group = '', kind = ''] = rest.slice(-2);
    return { namespace, name: rest.slice(0, -2).join('_'), group, kind, version };
  });
}
