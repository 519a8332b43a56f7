// Finds the Kustomizations whose own CRDs differ between two checkouts, or may differ where they could not be read.
import { findSetting } from '../../flux/apply-settings.ts';
import { labelOf, readReference } from '../../flux/references.ts';
import { asObject, asString, sameJson } from '../../json.ts';
import type { Checkout } from '../checkout.ts';
import {
  applierKindOf,
  isCrd,
  isSkippedByFlux,
  metadataOf,
  ownerLabelOf,
  type ObjectIndex,
  type RepoObject,
} from '../objects.ts';
import { normalizedUrl } from '../sources/sources.ts';
import { fromRoot } from '../sources/tree.ts';
import { changedUnreadParts } from './changed-parts.ts';
import { hasSameOwner, type Pruning } from './pruning.ts';

/** A CRD that a Kustomization applies. An added one has no `before`, and a removed one has no `after`. */
export interface ChangedCrd {
  readonly name: string;
  readonly before?: RepoObject;
  readonly after?: RepoObject;
  /** The object whose pruning deletes the CRD, which may be the CRD itself. Another Kustomization may create it again. */
  readonly prunedWith?: RepoObject;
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

/** The copies of each CRD that Flux applies, by name alone. The API server ignores a namespace that kustomize adds. */
function crdsOf({ objectIndex }: Checkout): Map<string, RepoObject[]> {
  const copies = objectIndex
    .all()
    .flatMap((object) => (isCrd(object) ? objectIndex.copiesOf(object, object.group) : []));
  return Map.groupBy(
    copies.filter((copy) => !isSkippedByFlux(copy)),
    ({ name }) => name,
  );
}

/** Flux reads the setting from the manifest and from the live object (fluxcd/pkg: ssa/manager_apply.go). */
const hasForceSetting = (crd: RepoObject): boolean =>
  findSetting(applierKindOf(ownerLabelOf(crd)), metadataOf(crd), 'force', 'enabled') !== undefined;

/** The `apiVersion` is compared too, because the API server accepts a CRD in only one of them. */
const contentOf = (crd: RepoObject | undefined): unknown[] => [crd?.body.apiVersion, crd?.spec];

function changedCrds(before: Checkout, after: Checkout, pruning: Pruning): Found<ChangedCrd>[] {
  const forcing = after.objectIndex.ofKind('Kustomization').filter(({ spec }) => spec.force === true);
  const forcingOwners = new Set(forcing.map(labelOf));
  const oldCrds = crdsOf(before);
  const newCrds = crdsOf(after);

  function changesOf(name: string): Found<ChangedCrd>[] {
    const oldCopies = oldCrds.get(name) ?? [];
    const newCopies = newCrds.get(name) ?? [];
    const oldCrd = oldCopies.at(-1);
    const newCrd = newCopies.at(-1);
    const prunedWith = oldCopies.map(pruning).find(Boolean);
    // A CRD only seems to be gone if a Kustomization that leads to it could not be read.
    const isGone = !newCrd && !oldCrd?.appliedThrough.some((label) => after.unread.has(label));
    if (oldCrd && (prunedWith || isGone))
      return [[ownerLabelOf(newCrd ?? oldCrd), { name, before: oldCrd, after: newCrd, prunedWith }]];

    return newCopies.flatMap((newCopy): Found<ChangedCrd>[] => {
      const oldCopy = oldCopies.find((copy) => hasSameOwner(copy, newCopy)) ?? oldCrd;
      if (sameJson(contentOf(oldCopy), contentOf(newCopy))) return [];
      const isForced = forcingOwners.has(ownerLabelOf(newCopy)) || [...oldCopies, newCopy].some(hasForceSetting);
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
function changedFluxInstances(before: Checkout, after: Checkout): Found<string>[] {
  const settingsOf = ({ spec }: RepoObject): unknown[] => {
    const { url, ref } = asObject(spec.sync);
    return [asObject(spec.distribution).version, spec.components, url, ref];
  };
  return before.objectIndex.ofKind('FluxInstance').flatMap((instance): Found<string>[] => {
    const successor = after.objectIndex.find(instance);
    if (successor && sameJson(settingsOf(instance), settingsOf(successor))) return [];
    return [[ownerLabelOf(instance), `${labelOf(instance)} changes Flux's own CRDs or the source that it syncs`]];
  });
}

export function changedKustomizations(before: Checkout, after: Checkout, pruning: Pruning): ChangedKustomization[] {
  const crds = Map.groupBy(changedCrds(before, after, pruning), ([owner]) => owner);
  const causes = [
    ...changedUnreadParts(before, after).map(({ problem }) => [problem.subject, problem.message] as const),
    ...changedRoot(before, after),
    ...changedFluxInstances(before, after),
  ];
  const unread = Map.groupBy(causes, ([owner]) => owner);
  return [...new Set([...crds.keys(), ...unread.keys()])].sort().map((label) => ({
    label,
    crds: crds.get(label)?.map(([, crd]) => crd) ?? [],
    notCompared: [...new Set(unread.get(label)?.map(([, cause]) => cause))],
  }));
}
