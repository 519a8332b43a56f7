import { isObject, own, type Json, type JsonObject } from '../json.ts';

// Nothing has validated a checkout's objects, so each field is read as what it should be, or as empty.

export const textOf = (value: Json | undefined): string => (typeof value === 'string' ? value : '');
export const mapOf = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
export const itemsIn = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

/** An object as kustomize-controller would apply it. */
export interface RepoObject {
  readonly group: string;
  readonly kind: string;
  /** Empty if it has none. */
  readonly namespace: string;
  readonly name: string;
  readonly body: JsonObject;
  readonly spec: JsonObject;
  /** Its path in the checkout. */
  readonly file: string;
  /** The Kustomizations that lead to it. */
  readonly via: readonly string[];
}

export function repoObject(body: JsonObject, file: string, via: readonly string[]): RepoObject {
  const { namespace, name } = mapOf(body.metadata);
  const group = textOf(body.apiVersion).split('/').at(-2) ?? '';
  const identity = { group, kind: textOf(body.kind), namespace: textOf(namespace), name: textOf(name) };
  return { ...identity, body, spec: mapOf(body.spec), file, via };
}

export type Reference = Pick<RepoObject, 'kind' | 'namespace' | 'name'>;

const SOURCE = 'source.toolkit.fluxcd.io';
const GROUPS: Readonly<Record<string, string>> = {
  Kustomization: 'kustomize.toolkit.fluxcd.io',
  HelmRelease: 'helm.toolkit.fluxcd.io',
  ArtifactGenerator: 'source.extensions.fluxcd.io',
  GitRepository: SOURCE,
  OCIRepository: SOURCE,
  HelmRepository: SOURCE,
  HelmChart: SOURCE,
  Bucket: SOURCE,
  ExternalArtifact: SOURCE,
};

export const nameOf = ({ namespace, name }: Reference): string => `${namespace || 'default'}/${name}`;

/** As in `Secret shop/values`. */
export const labelOf = (reference: Reference): string => `${reference.kind} ${nameOf(reference)}`;

/** What a `sourceRef` or the like names, in its holder's namespace unless it has its own. */
export function referenceIn(holder: Reference, value: Json | undefined): Reference {
  const { kind, namespace, name } = mapOf(value);
  return { kind: textOf(kind), namespace: textOf(namespace) || holder.namespace, name: textOf(name) };
}

export const isFlux = (object: RepoObject, kind: string): boolean =>
  object.kind === kind && object.group === own(GROUPS, kind);

/** The objects of one cluster. Of two with one name, the later stands. */
export class Inventory {
  readonly #kinds = new Map<string, Map<string, RepoObject>>();

  add(object: RepoObject): void {
    const key = `${object.group}/${object.kind}`;
    this.#kinds.set(key, (this.#kinds.get(key) ?? new Map<string, RepoObject>()).set(nameOf(object), object));
  }

  /** Without a group, the kind is Flux's or a core one. */
  ofKind(kind: string, group = own(GROUPS, kind) ?? ''): RepoObject[] {
    return [...(this.#kinds.get(`${group}/${kind}`)?.values() ?? [])];
  }

  find(reference: Reference, group = own(GROUPS, reference.kind) ?? ''): RepoObject | undefined {
    return this.#kinds.get(`${group}/${reference.kind}`)?.get(nameOf(reference));
  }
}
