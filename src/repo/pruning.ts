// Tells which objects of OLD kustomize-controller deletes when it applies NEW. The rules are those of `prune` and
// `finalizerShouldDeleteResources` in its internal/controller/kustomization_controller.go. A ResourceSet always prunes.
import {
  hasFluxSetting,
  hasOperatorSetting,
  isFromResourceSet,
  isSkippedByFlux,
  labelOf,
  type ObjectIndex,
  type RepoObject,
} from './objects.ts';

/** Flux goes by the live object, so protection that comes with NEW is too late. */
const isProtected = (object: RepoObject): boolean =>
  isFromResourceSet(object)
    ? hasOperatorSetting(object.body, 'prune', 'disabled')
    : hasFluxSetting(object.body, 'prune', 'disabled') || isSkippedByFlux(object);

/** The API requires `prune`. Where a manifest lacks it, or has a variable that is not known, pruning is assumed. */
const prunes = (kustomization: RepoObject | undefined): boolean => kustomization?.spec.prune !== false;

/** Whether the deletion of a Kustomization or a ResourceSet deletes what it has applied. */
function deletesItsObjects(owner: RepoObject): boolean {
  if (owner.kind === 'ResourceSet') return !hasOperatorSetting(owner.body, 'reconcile', 'disabled');
  const { suspend, deletionPolicy = 'MirrorPrune' } = owner.spec;
  if (suspend === true || deletionPolicy === 'Orphan') return false;
  return deletionPolicy !== 'MirrorPrune' || prunes(owner);
}

function hasSameOwner({ appliedThrough: before }: RepoObject, { appliedThrough: after }: RepoObject): boolean {
  // The root has another label once the checkout has the Kustomization that `flux bootstrap` writes.
  return before.at(-1) === after.at(-1) || (before.length === 1 && after.length === 1);
}

const ownersIn = (objects: ObjectIndex): Map<string, RepoObject> =>
  new Map(
    ['Kustomization', 'ResourceSet'].flatMap((kind) => objects.ofKind(kind)).map((owner) => [labelOf(owner), owner]),
  );

/**
 * Returns a test for the objects of OLD. An object that moves to another Kustomization counts as deleted, because
 * nothing makes the new owner apply it before the old one prunes it.
 */
export function pruningBetween(before: ObjectIndex, after: ObjectIndex): (object: RepoObject) => boolean {
  const oldOwners = ownersIn(before);
  const newOwners = ownersIn(after);

  function isDeleted(object: RepoObject, appliedThrough: readonly string[]): boolean {
    // No Kustomization applies the root that a FluxInstance makes.
    if (isProtected(object) || appliedThrough.length === 0) return false;
    const owner = appliedThrough.at(-1) ?? '';
    const oldOwner = appliedThrough.length > 1 ? oldOwners.get(owner) : undefined;
    if (oldOwner && isDeleted(oldOwner, appliedThrough.slice(0, -1))) return deletesItsObjects(oldOwner);

    const successor = after.find(object, object.group);
    if (successor && hasSameOwner(object, successor)) return false;
    // A Kustomization that has left Git without being deleted is not in NEW, and nothing tells what it would apply.
    const isOrphaned = oldOwner !== undefined && !newOwners.has(owner);
    return !isOrphaned && prunes(newOwners.get(owner));
  }
  return (object) => isDeleted(object, object.appliedThrough);
}
