// Finds the Kustomizations whose own CRDs differ between two checkouts, or may differ where they could not be read.
import { labelOf, readReference } from '../../flux/references.ts';
import { asObject, asString, sameJson } from '../../json.ts';
import { allCopiesIn, type Checkout } from '../checkout.ts';
import { isCrd, isSkippedByFlux, ownerLabelOf, type ObjectIndex, type RepoObject } from '../objects.ts';
import { normalizedUrl } from '../sources/sources.ts';
import { fromRoot } from '../sources/tree.ts';
import { changedUnreadParts } from './changed-parts.ts';
import { hasSameOwner, type Deletion, type Pruning } from './pruning.ts';

/** A CRD that a Kustomization applies. An added one has no `before`, and a removed one has no `after`. */
export interface ChangedCrd {
  readonly name: string;
  readonly before?: RepoObject;
  readonly after?: RepoObject;
  /** Set if Flux prunes the CRD. Another Kustomization may create it again. */
  readonly deletion?: Deletion;
  /** If the API server rejects the change, Flux deletes the CRD and creates it again. */
  readonly isForced?: boolean;
}

export interface ChangedKustomization {
  /** As in `Kustomization flux-system/crds`, or `the folder clusters/prod` for the root. */
  readonly label: string;
  readonly crds: readonly ChangedCrd[];
  /** The changes that may bring or take CRDs, and that could not be looked into. */
  readonly notCompared: readonly string[];
}

type Found<T> = readonly [owner: string, item: T];

/** The copies of each CRD, by name alone. The API server ignores a namespace that kustomize adds. */
const crdsOf = ({ objectIndex }: Checkout): Map<string, RepoObject[]> =>
  Map.groupBy(allCopiesIn(objectIndex).filter(isCrd), ({ name }) => name);

const isApplied = (crd: RepoObject): boolean => !isSkippedByFlux(crd);

/** The `apiVersion` is compared too, because the API server accepts a CRD in only one of them. */
const contentOf = (crd: RepoObject | undefined): unknown[] => [crd?.body.apiVersion, crd?.spec];

function changedCrds(before: Checkout, after: Checkout, pruning: Pruning): Found<ChangedCrd>[] {
  const oldCrds = crdsOf(before);
  const newCrds = crdsOf(after);

  function changesOf(name: string): Found<ChangedCrd>[] {
    const oldCopies = oldCrds.get(name)?.filter(isApplied) ?? [];
    const newCopies = newCrds.get(name)?.filter(isApplied) ?? [];
    const oldCrd = oldCopies.at(-1);
    const newCrd = newCopies.at(-1);
    // A CRD that Flux skips stays in the inventory, and is pruned like any other.
    const deployed = oldCrd ?? oldCrds.get(name)?.at(-1);
    const deletion = deployed && pruning.deletionOf(deployed);
    // A CRD only seems to be gone if a Kustomization that leads to it could not be read.
    const isGone = oldCrd && !newCrd && !oldCrd.appliedThrough.some((label) => after.unread.has(label));
    if (deployed && (deletion || isGone))
      return [[ownerLabelOf(newCrd ?? deployed), { name, before: deployed, after: newCrd, deletion }]];

    return newCopies.flatMap((newCopy): Found<ChangedCrd>[] => {
      const oldCopy = oldCopies.find((copy) => hasSameOwner(copy, newCopy)) ?? oldCrd;
      if (sameJson(contentOf(oldCopy), contentOf(newCopy))) return [];
      const isForced = pruning.isForced(newCopy);
      return [[ownerLabelOf(newCopy), { name, before: oldCopy, after: newCopy, isForced }]];
    });
  }
  return [...new Set([...oldCrds.keys(), ...newCrds.keys()])].sort().flatMap(changesOf);
}

/** NEW may send the root Kustomization to another folder, repository or ref, which is then no longer the checkout. */
function changedRoot({ objectIndex: before, root }: Checkout, { objectIndex: after }: Checkout): Found<string>[] {
  const successor = root && after.find(root);
  if (!root || !successor) return [];
  const settingsOf = (kustomization: RepoObject, objects: ObjectIndex): unknown[] => {
    const source = objects.find(readReference(kustomization, kustomization.spec.sourceRef));
    return [fromRoot(asString(kustomization.spec.path)), source && normalizedUrl(source), source?.spec.ref];
  };
  if (sameJson(settingsOf(root, before), settingsOf(successor, after))) return [];
  return [[labelOf(root), 'it is sent to another path, repository or ref, and what it finds there is not known']];
}

/** The Flux Operator installs Flux's own CRDs from a distribution that is not fetched, and may be told to sync another repo. */
function changedFluxInstances(before: Checkout, after: Checkout, pruning: Pruning): Found<string>[] {
  const settingsOf = ({ spec }: RepoObject): unknown[] => {
    const { url, ref } = asObject(spec.sync);
    return [asObject(spec.distribution).version, spec.components, url, ref];
  };
  return before.objectIndex.ofKind('FluxInstance').flatMap((instance): Found<string>[] => {
    const successor = after.objectIndex.find(instance);
    // A FluxInstance that is deleted is among the deleted objects.
    if (successor ? sameJson(settingsOf(instance), settingsOf(successor)) : pruning.deletionOf(instance)) return [];
    return [[ownerLabelOf(instance), `${labelOf(instance)} changes Flux's own CRDs or the source that it syncs`]];
  });
}

export function changedKustomizations(before: Checkout, after: Checkout, pruning: Pruning): ChangedKustomization[] {
  const crds = Map.groupBy(changedCrds(before, after, pruning), ([owner]) => owner);
  const causes = [
    ...changedUnreadParts(before, after).map(({ problem }) => [problem.subject, problem.message] as const),
    ...changedRoot(before, after),
    ...changedFluxInstances(before, after, pruning),
  ];
  const unread = Map.groupBy(causes, ([owner]) => owner);
  return [...new Set([...crds.keys(), ...unread.keys()])].sort().map((label) => ({
    label,
    crds: crds.get(label)?.map(([, crd]) => crd) ?? [],
    notCompared: [...new Set(unread.get(label)?.map(([, cause]) => cause))],
  }));
}
