import { groupOf } from '../chart/manifests.ts';
import { builtInApis } from '../chart/render/built-in-apis.ts';
import { settingThatSkips, type ApplierKind } from '../flux/apply-settings.ts';
import { namespacedName, type ObjectReference } from '../flux/references.ts';
import { asObject, asString, own, type JsonObject } from '../json.ts';

// The objects of a checkout, and an index to look them up. No API server has validated these objects, so a field of
// the wrong type is read as empty.

/** An object as kustomize-controller would apply it. */
export interface RepoObject extends ObjectReference {
  readonly group: string;
  readonly body: JsonObject;
  readonly spec: JsonObject;
  /** The path in the checkout of the file that defines the object. */
  readonly file: string;
  /** The labels of the Kustomizations, ResourceSets and HelmReleases that lead from the root to the object. */
  readonly appliedThrough: readonly string[];
}

export function repoObject(body: JsonObject, file: string, appliedThrough: readonly string[]): RepoObject {
  const { namespace, name } = asObject(body.metadata);
  const group = asString(body.apiVersion).split('/').at(-2) ?? '';
  const identity = { group, kind: asString(body.kind), namespace: asString(namespace), name: asString(name) };
  return { ...identity, body, spec: asObject(body.spec), file, appliedThrough };
}

const SOURCE_GROUP = 'source.toolkit.fluxcd.io';
export const OPERATOR_GROUP = 'fluxcd.controlplane.io';
/** The API group of each kind of Flux that can lead to a CRD. */
export const FLUX_GROUPS: Readonly<Record<string, string>> = {
  Kustomization: 'kustomize.toolkit.fluxcd.io',
  HelmRelease: 'helm.toolkit.fluxcd.io',
  ArtifactGenerator: 'source.extensions.fluxcd.io',
  GitRepository: SOURCE_GROUP,
  OCIRepository: SOURCE_GROUP,
  HelmRepository: SOURCE_GROUP,
  HelmChart: SOURCE_GROUP,
  Bucket: SOURCE_GROUP,
  ExternalArtifact: SOURCE_GROUP,
  FluxInstance: OPERATOR_GROUP,
  ResourceSet: OPERATOR_GROUP,
  ResourceSetInputProvider: OPERATOR_GROUP,
};

export const isFluxKind = (object: RepoObject, kind: string): boolean =>
  object.kind === kind && object.group === own(FLUX_GROUPS, kind);

/** Tells without parsing whether a manifest may have a Flux Kustomization. */
export const mentionsFluxKustomization = (data: Buffer): boolean => data.includes('kustomize.toolkit.fluxcd.io/v');

/** Tells whether an object is for Flux or for the Flux Operator. */
export const isFluxObject = ({ group }: RepoObject): boolean => /\.fluxcd\.io$|^fluxcd\.controlplane\.io$/.test(group);

const BUILT_IN_GROUPS = new Set(builtInApis().map(groupOf));

/** The API group of a CRD must have a dot. */
export const isCustomGroup = (group: string): boolean => group.includes('.') && !BUILT_IN_GROUPS.has(group);

/** Flux's own objects do not count as custom resources for `diff`. */
export const isCustomResource = (object: RepoObject): boolean => isCustomGroup(object.group) && !isFluxObject(object);

export const isCrd = ({ group, kind }: RepoObject): boolean =>
  group === 'apiextensions.k8s.io' && kind === 'CustomResourceDefinition';

/** Each of these kinds is the only one in its API group. */
const SOLE_KINDS = ['HelmRelease', 'Kustomization'];

const lettersOf = (kind: string): string => kind.normalize('NFKC').replace(/\W/g, '').toLowerCase();

/** Returns the kind that was meant, if an object in an API group of Flux's has a kind that this group cannot have. */
export const misspeltKindOf = ({ group, kind }: RepoObject): string | undefined =>
  Object.keys(FLUX_GROUPS)
    .filter((known) => FLUX_GROUPS[known] === group && known !== kind)
    .find((known) => SOLE_KINDS.includes(known) || lettersOf(known) === lettersOf(kind));

export const metadataOf = ({ body }: RepoObject): JsonObject => asObject(body.metadata);

export const isSkippedByFlux = (object: RepoObject): boolean =>
  settingThatSkips(applierKindOf(ownerLabelOf(object)), metadataOf(object)) !== undefined;

/** Takes the label of a Kustomization, a ResourceSet or the cluster's folder. */
export const applierKindOf = (label: string): ApplierKind =>
  label.startsWith('ResourceSet ') ? 'ResourceSet' : 'Kustomization';

/** Returns the label of the Kustomization or ResourceSet that applies an object, or of the HelmRelease that renders it. */
export const ownerLabelOf = ({ appliedThrough }: RepoObject): string => appliedThrough.at(-1) ?? '';

const lastCopies = (byName: ReadonlyMap<string, RepoObject[]> | undefined): RepoObject[] =>
  [...(byName?.values() ?? [])].flatMap((copies) => copies.slice(-1));

/**
 * The objects of one cluster, by kind and name. Several Kustomizations may apply the same object. Only `copiesOf` returns
 * all their copies, and the other methods return the one that was added last.
 */
export class ObjectIndex {
  readonly #kinds = new Map<string, Map<string, RepoObject[]>>();

  add(object: RepoObject): void {
    const key = `${object.group}/${object.kind}`;
    const byName = this.#kinds.get(key) ?? new Map<string, RepoObject[]>();
    const copies = byName.get(namespacedName(object)) ?? [];
    copies.push(object);
    this.#kinds.set(key, byName.set(namespacedName(object), copies));
  }

  /** The group may be left out for a kind of Flux or of the core API. */
  ofKind(kind: string, group = own(FLUX_GROUPS, kind) ?? ''): RepoObject[] {
    return lastCopies(this.#kinds.get(`${group}/${kind}`));
  }

  all(): RepoObject[] {
    return [...this.#kinds.values()].flatMap(lastCopies);
  }

  find(reference: ObjectReference, group?: string): RepoObject | undefined {
    return this.copiesOf(reference, group).at(-1);
  }

  copiesOf(reference: ObjectReference, group = own(FLUX_GROUPS, reference.kind) ?? ''): readonly RepoObject[] {
    return this.#kinds.get(`${group}/${reference.kind}`)?.get(namespacedName(reference)) ?? [];
  }
}
