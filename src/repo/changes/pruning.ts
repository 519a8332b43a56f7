// Tells which objects of OLD Flux deletes when it applies NEW, through Kustomizations, ResourceSets and Namespaces.
import { deletesWithItself, findSetting, isProtectedFromPruning, prunes } from '../../flux/apply-settings.ts';
import { labelOf } from '../../flux/references.ts';
import { applierKindOf, isCrd, metadataOf, ownerLabelOf, type ObjectIndex, type RepoObject } from '../objects.ts';

/** A Kustomization or a ResourceSet that is suspended leaves its objects behind when it is deleted. */
function deletesItsObjects(owner: RepoObject): boolean {
  if (owner.kind === 'ResourceSet') return !findSetting(owner.kind, metadataOf(owner), 'reconcile', 'disabled');
  return owner.spec.suspend !== true && deletesWithItself(owner.spec);
}

export function hasSameOwner(before: RepoObject, after: RepoObject): boolean {
  // The root has another label once the checkout has the Kustomization that `flux bootstrap` writes.
  const isRootInBoth = before.appliedThrough.length === 1 && after.appliedThrough.length === 1;
  return isRootInBoth || ownerLabelOf(before) === ownerLabelOf(after);
}

const ownersIn = (objects: ObjectIndex): Map<string, RepoObject> =>
  new Map(
    ['Kustomization', 'ResourceSet'].flatMap((kind) => objects.ofKind(kind)).map((owner) => [labelOf(owner), owner]),
  );

/** The API server refuses to delete these namespaces. */
const IMMORTAL_NAMESPACES = ['default', 'kube-public', 'kube-system'];

/**
 * Tells whether an object of OLD is deleted. If so, it returns the object that Flux prunes: the given one, or a
 * Kustomization, ResourceSet or Namespace that takes the given one with it.
 */
export type Pruning = (object: RepoObject) => RepoObject | undefined;

/**
 * An object counts as deleted if one of the Kustomizations that applied it prunes it, even if another applies it in NEW.
 * Flux spares only an object that the other has applied last, and nothing settles that order. `unread` has the labels
 * of the Kustomizations and ResourceSets whose objects `after` may lack.
 */
export function pruningBetween(before: ObjectIndex, after: ObjectIndex, unread: ReadonlySet<string>): Pruning {
  const oldOwners = ownersIn(before);
  const newOwners = ownersIn(after);
  const deletedNamespaces = new Map<string, RepoObject>();

  function copyPrunedWith(copy: RepoObject): RepoObject | undefined {
    const { appliedThrough } = copy;
    // No annotation saves an object from the deletion of its namespace. A CRD is in none, even if kustomize adds one.
    const namespace = isCrd(copy) ? undefined : deletedNamespaces.get(copy.namespace);
    if (namespace) return namespace;
    // No Kustomization applies the root that a FluxInstance makes.
    if (appliedThrough.length === 0) return undefined;
    const owner = ownerLabelOf(copy);
    if (isProtectedFromPruning(applierKindOf(owner), metadataOf(copy))) return undefined;
    const oldOwner = appliedThrough.length > 1 ? oldOwners.get(owner) : undefined;
    const ownerPrunedWith = oldOwner && copyPrunedWith({ ...oldOwner, appliedThrough: appliedThrough.slice(0, -1) });
    if (oldOwner && ownerPrunedWith) return deletesItsObjects(oldOwner) ? ownerPrunedWith : undefined;

    const isStillApplied = after.copiesOf(copy, copy.group).some((successor) => hasSameOwner(copy, successor));
    if (isStillApplied || unread.has(owner)) return undefined;
    // A Kustomization that has left Git without being deleted is not in NEW, and nothing tells what it would apply.
    const isOrphaned = oldOwner !== undefined && !newOwners.has(owner);
    return !isOrphaned && prunes(newOwners.get(owner)?.spec) ? copy : undefined;
  }
  const pruning: Pruning = (object) => before.copiesOf(object, object.group).map(copyPrunedWith).find(Boolean);

  // A deleted namespace may hold a Kustomization that has applied further namespaces.
  const namespaces = before.ofKind('Namespace').filter(({ name }) => !IMMORTAL_NAMESPACES.includes(name));
  for (;;) {
    const found = namespaces.filter((namespace) => !deletedNamespaces.has(namespace.name) && pruning(namespace));
    if (found.length === 0) return pruning;
    for (const namespace of found) deletedNamespaces.set(namespace.name, namespace);
  }
}
