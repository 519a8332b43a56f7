// Tells which objects of OLD are deleted on the way to NEW. Each object has an owner, which is the Kustomization,
// ResourceSet or HelmRelease that has applied it. The object goes when its owner drops it, when its owner is deleted, or
// when its Namespace is.
import {
  deletesWithItself,
  findSetting,
  isProtectedFromPruning,
  pruneProtectionOf,
  prunes,
  settingThatSkips,
} from '../../flux/apply-settings.ts';
import { labelOf, namespacedName, readReference } from '../../flux/references.ts';
import { asArray, asObject, asString } from '../../json.ts';
import {
  applierKindOf,
  isCrd,
  isCustomResource,
  isFluxKind,
  isFluxObject,
  metadataOf,
  ownerLabelOf,
  type RepoObject,
} from '../objects.ts';

/** An object that a Kustomization or a ResourceSet applies, or that a chart renders. */
export interface OwnedObject extends RepoObject {
  /** Names the cluster, if a HelmRelease with `spec.kubeConfig` deploys the object to another one than Flux's own. */
  readonly cluster?: string;
  /** Its chart was rendered without some values, which are encrypted or are not in the checkout. */
  readonly lacksValues?: boolean;
}

/** What an owner applies in each state that it may pass through, while only a part of the commit has reached it. */
export type MiddleStates = readonly (readonly OwnedObject[])[];

/** The way from OLD to NEW. Owners are named by their labels. */
export interface Transition {
  /** An object that several owners apply is listed once for each. */
  readonly before: readonly OwnedObject[];
  readonly after: readonly OwnedObject[];
  /** The owners whose objects `after` may lack. */
  readonly unread: ReadonlySet<string>;
  readonly middleStates: ReadonlyMap<string, MiddleStates>;
  /** The HelmReleases that helm-controller uninstalls, to install them again under another name. */
  readonly reinstalled: ReadonlySet<string>;
  /** The Flux Operator deletes the root Kustomization that it has made. */
  readonly dropsRoot: boolean;
}

export interface Deletion {
  /** The object that its owner deletes first. That is the deleted object itself, or one that takes it along. */
  readonly pruned: OwnedObject;
  /** When `pruned` is deleted: as NEW is applied, in a middle state, or by the uninstall that a reinstall begins with. */
  readonly when: 'new' | 'middle state' | 'reinstall';
  /** The label of the owner under which the deletion is reported. */
  readonly owner: string;
  /** What to deploy before the commit, so that the object stays. */
  readonly protection: string;
}

/** The annotation that keeps Helm from deleting an object. */
export const HELM_PROTECTION = 'helm.sh/resource-policy: keep';

/** The API server refuses to delete these namespaces. */
const IMMORTAL_NAMESPACES = ['default', 'kube-public', 'kube-system'];

export const isRendered = (object: RepoObject): boolean => ownerLabelOf(object).startsWith('HelmRelease ');
export const isNamespace = ({ group, kind }: RepoObject): boolean => group === '' && kind === 'Namespace';
export const isClaim = ({ group, kind }: RepoObject): boolean => group === '' && kind === 'PersistentVolumeClaim';
export const isStatefulSet = ({ group, kind }: RepoObject): boolean => group === 'apps' && kind === 'StatefulSet';

/** A StatefulSet stands for the claims that it makes from its templates. */
export const holdsData = (object: RepoObject): boolean =>
  isClaim(object) ||
  isCustomResource(object) ||
  (isStatefulSet(object) && asArray(object.spec.volumeClaimTemplates).length > 0);

export const nameInMessage = (object: RepoObject): string =>
  isNamespace(object) ? `Namespace ${object.name}` : labelOf(object);

export function hasSameOwner(before: RepoObject, after: RepoObject): boolean {
  // The root has another label once the checkout has the Kustomization that `flux bootstrap` writes.
  const isRootInBoth = before.appliedThrough.length === 1 && after.appliedThrough.length === 1;
  return isRootInBoth || ownerLabelOf(before) === ownerLabelOf(after);
}

/** Returns the setting in Git, if any, that keeps an edit of the object from reaching the cluster. */
export const settingThatFreezes = (object: RepoObject): string | undefined =>
  isRendered(object) ? undefined : settingThatSkips(applierKindOf(ownerLabelOf(object)), metadataOf(object), {});

/** Flux goes by the live metadata, which Git shows only for an object that Flux keeps applying. */
function isProtected(object: RepoObject): boolean {
  const metadata = metadataOf(object);
  if (isRendered(object))
    return asString(asObject(metadata.annotations)['helm.sh/resource-policy']).trim().toLowerCase() === 'keep';
  return !settingThatFreezes(object) && isProtectedFromPruning(applierKindOf(ownerLabelOf(object)), metadata);
}

/** Words what keeps the owner of `object` from deleting it. `name` stands for the object in that sentence. */
function protectionOf(object: RepoObject, name: string): string {
  const owner = ownerLabelOf(object);
  if (isRendered(object)) return `${HELM_PROTECTION} on ${name}`;
  if (settingThatFreezes(object)) return `prune: false on ${owner}`;
  return `${pruneProtectionOf(applierKindOf(owner))} on ${name}`;
}

const orphaning = (kustomization: string): string => `deletionPolicy: Orphan on ${kustomization}`;

/** An owner that is suspended leaves its objects behind when it is deleted. */
export function deletesItsObjects(owner: RepoObject): boolean {
  if (owner.kind === 'ResourceSet' || owner.kind === 'FluxInstance')
    return !findSetting(owner.kind, metadataOf(owner), 'reconcile', 'disabled');
  return owner.spec.suspend !== true && deletesWithItself(owner.spec);
}

const isOwner = (object: RepoObject): boolean =>
  ['Kustomization', 'ResourceSet', 'HelmRelease'].some((kind) => isFluxKind(object, kind));

const ownersIn = (objects: readonly RepoObject[]): Map<string, RepoObject> =>
  new Map(objects.filter(isOwner).map((owner) => [labelOf(owner), owner]));

/**
 * Returns the labels of the Kustomizations that have applied a revision before this one begins with it. Flux waits for
 * the revision only where both have the same source (kustomize-controller: checkDependencies).
 */
function awaitedBy(kustomization: RepoObject, owners: ReadonlyMap<string, RepoObject>): Set<string> {
  const sourceOf = (object: RepoObject): string => labelOf(readReference(object, object.spec.sourceRef));
  const awaited = new Set([kustomization]);
  for (const waiting of awaited)
    for (const entry of asArray(waiting.spec.dependsOn).map(asObject)) {
      const dependency = owners.get(labelOf(readReference(waiting, { ...entry, kind: 'Kustomization' })));
      if (dependency && !entry.readyExpr && sourceOf(dependency) === sourceOf(waiting)) awaited.add(dependency);
    }
  return new Set([...awaited].slice(1).map(labelOf));
}

const groupKindOf = ({ group, kind }: RepoObject): string => `${group}/${kind}`;

/** Without its CRD, a kind is known to be cluster-scoped if a Kustomization applies it without a namespace. */
function clusterScopedKinds(objects: readonly RepoObject[]): Set<string> {
  const kindsWithScope = (scope: string): string[] =>
    objects
      .filter((object) => isCrd(object) && object.spec.scope === scope)
      .map(({ spec }) => `${asString(spec.group)}/${asString(asObject(spec.names).kind)}`);
  const withoutNamespace = objects.filter((object) => !object.namespace && object.group && !isFluxObject(object));
  const known = new Set([...kindsWithScope('Cluster'), ...withoutNamespace.map(groupKindOf)]);
  return known.difference(new Set(kindsWithScope('Namespaced')));
}

/** Answers for each object of OLD whether it is deleted, and why. */
export class Pruning {
  readonly #transition: Transition;
  readonly #clusterScoped: ReadonlySet<string>;
  readonly #oldCopies: ReadonlyMap<string, OwnedObject[]>;
  readonly #newCopies: ReadonlyMap<string, OwnedObject[]>;
  readonly #oldOwners: ReadonlyMap<string, RepoObject>;
  readonly #newOwners: ReadonlyMap<string, RepoObject>;
  readonly #middleStates: ReadonlyMap<string, ReadonlyMap<string, OwnedObject[]>[]>;
  readonly #deletedNamespaces = new Map<string, Deletion>();
  /** The objects that only NEW has, by their kind, their name and the name of their owner. */
  #added: ReadonlyMap<string, OwnedObject> | undefined;

  constructor(transition: Transition) {
    const { before, after, middleStates } = transition;
    const idOf = (object: OwnedObject): string => this.#idOf(object);
    this.#transition = transition;
    this.#clusterScoped = clusterScopedKinds([...before, ...after]);
    this.#oldCopies = Map.groupBy(before, idOf);
    this.#newCopies = Map.groupBy(after, idOf);
    this.#oldOwners = ownersIn(before);
    this.#newOwners = ownersIn(after);
    this.#middleStates = new Map(
      [...middleStates].map(([owner, states]) => [owner, states.map((objects) => Map.groupBy(objects, idOf))]),
    );
    this.#findDeletedNamespaces(
      before.filter((object) => isNamespace(object) && !IMMORTAL_NAMESPACES.includes(object.name)),
    );
  }

  /**
   * An object counts as deleted if one of its owners deletes it, even if another applies it in NEW. Flux spares only an
   * object that the other has applied last, and nothing but `dependsOn` settles that order.
   */
  deletionOf(object: OwnedObject): Deletion | undefined {
    return this.#oldCopies
      .get(this.#idOf(object))
      ?.map((copy) => this.#deletionOfNamespace(copy) ?? this.#deletionByOwner(copy))
      .find(Boolean);
  }

  /** Takes the empty string for the cluster that Flux runs in. */
  deletedNamespacesIn(cluster: string): string[] {
    const keys = [...this.#deletedNamespaces.keys()];
    return keys.flatMap((key) => (key.startsWith(`${cluster} `) ? key.slice(cluster.length + 1) : []));
  }

  /**
   * Tells whether Flux deletes and creates an object of NEW if the API server rejects its edit. Flux reads the setting
   * from the manifest and from the live object, and the owner may still have OLD's spec.
   */
  isForced(object: OwnedObject): boolean {
    const label = ownerLabelOf(object);
    const hasSetting = (holder: RepoObject): boolean =>
      findSetting(applierKindOf(label), metadataOf(holder), 'force', 'enabled') !== undefined;
    const forces = (owner: RepoObject | undefined): boolean =>
      owner?.kind === 'ResourceSet' ? hasSetting(owner) : owner?.spec.force === true;
    const oldOwner = this.#oldOwners.get(label);
    const oldCopies = this.#oldCopies.get(this.#idOf(object)) ?? [];
    if (forces(this.#newOwners.get(label)) || [object, ...oldCopies].some(hasSetting)) return true;
    return oldOwner?.kind === 'Kustomization' && forces(oldOwner) && !this.#waitsForSpec(oldOwner);
  }

  /** The objects of OLD, each once. */
  oldObjects(): OwnedObject[] {
    return [...this.#oldCopies.values()].flatMap((copies) => copies.slice(-1));
  }

  /** Returns the object as NEW has it, whatever its owner is there. */
  successorOf(object: OwnedObject): OwnedObject | undefined {
    return this.#newCopies.get(this.#idOf(object))?.at(-1);
  }

  /**
   * Returns the namespace in which NEW adds an object of the same kind and name, if there is one. Unrelated apps share
   * names such as `data`, so the owner must have the same name too, although it may have moved with the object.
   */
  namespaceMovedTo(object: OwnedObject): string | undefined {
    const ownerNameOf = (each: OwnedObject): string => ownerLabelOf(each).replace(/\S*\//, '');
    const keyOf = (each: OwnedObject): string => `${ownerNameOf(each)} ${this.#idOf({ ...each, namespace: '' })}`;
    this.#added ??= new Map(
      [...this.#newCopies].flatMap(([id, [added]]) =>
        added && !this.#oldCopies.has(id) ? [[keyOf(added), added]] : [],
      ),
    );
    return this.#added.get(keyOf(object))?.namespace;
  }

  /** kustomize and Helm give a namespace to kinds that have none, and the API server ignores it. */
  namespaceOf(object: RepoObject): string {
    const hasNone = isCrd(object) || isNamespace(object) || this.#clusterScoped.has(groupKindOf(object));
    return hasNone ? '' : object.namespace;
  }

  #idOf(object: OwnedObject): string {
    const { cluster = '', kind, name } = object;
    return `${cluster} ${groupKindOf(object)} ${namespacedName({ kind, namespace: this.namespaceOf(object), name })}`;
  }

  /** A deleted Namespace may hold a Kustomization that has applied further Namespaces. */
  #findDeletedNamespaces(namespaces: readonly OwnedObject[]): void {
    const remaining = namespaces.filter((namespace) => {
      const deletion = this.deletionOf(namespace);
      if (deletion) this.#deletedNamespaces.set(`${namespace.cluster ?? ''} ${namespace.name}`, deletion);
      return !deletion;
    });
    if (remaining.length < namespaces.length) this.#findDeletedNamespaces(remaining);
  }

  /** No annotation saves an object from the deletion of its Namespace. */
  #deletionOfNamespace(object: OwnedObject): Deletion | undefined {
    return this.#deletedNamespaces.get(`${object.cluster ?? ''} ${this.namespaceOf(object)}`);
  }

  /** `name` stands for the object where the protection is worded. */
  #deletionByOwner(copy: OwnedObject, name = isNamespace(copy) ? nameInMessage(copy) : 'it'): Deletion | undefined {
    const { dropsRoot, reinstalled } = this.#transition;
    // No Kustomization applies the root that a FluxInstance makes.
    if (copy.appliedThrough.length === 0)
      return dropsRoot ? { pruned: copy, when: 'new', owner: name, protection: orphaning(name) } : undefined;
    if (this.#liveVersionsOf(copy).every(isProtected)) return undefined;
    const owner = ownerLabelOf(copy);
    const oldOwner = copy.appliedThrough.length > 1 || dropsRoot ? this.#oldOwners.get(owner) : undefined;
    const ownerCopy = oldOwner && { ...oldOwner, appliedThrough: copy.appliedThrough.slice(0, -1) };
    const ofOwner = ownerCopy && (this.#deletionOfNamespace(ownerCopy) ?? this.#deletionByOwner(ownerCopy, owner));
    const deletion = { pruned: copy, owner, protection: protectionOf(copy, name) };
    if (ownerCopy && ofOwner && this.#liveVersionsOf(ownerCopy).some(deletesItsObjects)) {
      // An owner that is renamed has to go, so it is the objects that need the protection.
      const isOwnerGone = ofOwner.pruned === ownerCopy && !this.#newOwners.has(owner);
      const protection = ownerCopy.kind === 'Kustomization' ? orphaning(owner) : deletion.protection;
      return { ...ofOwner, owner, ...(isOwnerGone && { protection }) };
    }
    if (reinstalled.has(owner) && !ofOwner) return { ...deletion, when: 'reinstall' };
    if (this.#isAdoptedFirst(copy)) return undefined;
    // An owner that has left Git without being deleted keeps OLD's spec, so it has only its middle state.
    const reachesNew = !ofOwner && (!oldOwner || this.#newOwners.has(owner));
    if (reachesNew && this.#isDroppedInNew(copy)) return { ...deletion, when: 'new' };
    return this.#isDroppedInMiddleState(copy) ? { ...deletion, when: 'middle state' } : undefined;
  }

  /**
   * Returns what the cluster may hold of an object at the moment of its deletion. Its owner may first apply the commit's
   * edit, and so take a protection off. So may a renamed HelmRelease, which can upgrade the same release.
   */
  #liveVersionsOf(copy: OwnedObject): OwnedObject[] {
    const id = this.#idOf(copy);
    const inMiddleStates =
      this.#middleStates.get(ownerLabelOf(copy))?.flatMap((objects) => objects.get(id) ?? []) ?? [];
    const inNew =
      this.#newCopies.get(id)?.filter((next) => (isRendered(copy) ? isRendered(next) : hasSameOwner(copy, next))) ?? [];
    const edits = [...inMiddleStates, ...inNew].map((edit) => ({ ...edit, appliedThrough: copy.appliedThrough }));
    return [copy, ...edits.filter((edit) => !settingThatFreezes(edit))];
  }

  #isDroppedInNew(copy: OwnedObject): boolean {
    const owner = ownerLabelOf(copy);
    const successors = this.#newCopies.get(this.#idOf(copy)) ?? [];
    if (this.#transition.unread.has(owner) || successors.some((next) => hasSameOwner(copy, next))) return false;
    const spec = this.#newOwners.get(owner)?.spec;
    // By the time that a suspended Kustomization is resumed, the new owner has put its own labels on the object.
    const isAdoptedMeanwhile = spec?.suspend === true && !isRendered(copy) && successors.some(relabels);
    return prunes(spec) && !isAdoptedMeanwhile;
  }

  #isDroppedInMiddleState(copy: OwnedObject): boolean {
    const label = ownerLabelOf(copy);
    const owner = this.#oldOwners.get(label);
    if (!owner || owner.spec.suspend === true || !prunes(owner.spec)) return false;
    const isDropped = this.#middleStates.get(label)?.some((objects) => !objects.has(this.#idOf(copy))) ?? false;
    return isDropped && !this.#waitsForSpec(owner);
  }

  /** A Kustomization of OLD that waits for its parent has NEW's spec by the time that it builds NEW's files. */
  #waitsForSpec(owner: RepoObject): boolean {
    if (owner.kind !== 'Kustomization' || !this.#newOwners.has(labelOf(owner))) return false;
    return awaitedBy(owner, this.#oldOwners).has(ownerLabelOf(owner));
  }

  /** Tells whether the object moves to a Kustomization that its old owner waits for, in OLD and in NEW. */
  #isAdoptedFirst(copy: OwnedObject): boolean {
    const id = this.#idOf(copy);
    const isAwaited = (label: string, owners: ReadonlyMap<string, RepoObject>): boolean => {
      const owner = owners.get(ownerLabelOf(copy));
      return owner?.kind === 'Kustomization' && awaitedBy(owner, owners).has(label);
    };
    const adopters = this.#newCopies.get(id)?.filter((next) => !hasSameOwner(copy, next) && relabels(next)) ?? [];
    return adopters
      .map(ownerLabelOf)
      .filter((label) => this.#middleStates.get(label)?.every((objects) => objects.has(id)) ?? true)
      .some((label) => isAwaited(label, this.#oldOwners) && isAwaited(label, this.#newOwners));
  }
}

/** Tells whether applying the object replaces the labels by which a Kustomization knows what it may prune. */
const relabels = (object: RepoObject): boolean =>
  !isRendered(object) && applierKindOf(ownerLabelOf(object)) === 'Kustomization' && !settingThatFreezes(object);
