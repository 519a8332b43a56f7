// Finds the Kustomizations whose own CRDs differ between two checkouts, or may differ where they could not be read.
import { asObject, sameJson } from '../json.ts';
import type { Checkout } from './checkout.ts';
import { isCrd, isSkippedByFlux, labelOf, type RepoObject } from './objects.ts';
import { changedUnreadParts } from './unread-parts.ts';

/** A CRD that a Kustomization applies. An added one has no `before`, and a removed one has no `after`. */
export interface ChangedCrd {
  readonly name: string;
  readonly before?: RepoObject;
  readonly after?: RepoObject;
  /** kustomize-controller deletes the CRD. Another Kustomization may create it again. */
  readonly isPruned: boolean;
}

export interface ChangedKustomization {
  /** As in `Kustomization flux-system/crds`, or `the folder clusters/prod` for the root. */
  readonly label: string;
  readonly crds: readonly ChangedCrd[];
  /** The changes that may bring or take CRDs, and that could not be looked into. */
  readonly notCompared: readonly string[];
}

type Found<T> = readonly [owner: string, item: T];

const ownerOf = ({ appliedThrough }: RepoObject): string => appliedThrough.at(-1) ?? '';

/** A CRD has no namespace, although kustomize may have given it one. */
const crdsOf = ({ objectIndex }: Checkout): Map<string, RepoObject> =>
  new Map(
    objectIndex.all().flatMap((object) => (isCrd(object) && !isSkippedByFlux(object) ? [[object.name, object]] : [])),
  );

function changedCrds(
  before: Checkout,
  after: Checkout,
  isPruned: (object: RepoObject) => boolean,
): Found<ChangedCrd>[] {
  const oldCrds = crdsOf(before);
  const newCrds = crdsOf(after);
  return [...new Set([...oldCrds.keys(), ...newCrds.keys()])].sort().flatMap((name): Found<ChangedCrd>[] => {
    const oldCrd = oldCrds.get(name);
    const newCrd = newCrds.get(name);
    // A CRD only seems to be gone if a Kustomization that leads to it could not be read.
    if (!newCrd && oldCrd?.appliedThrough.some((label) => after.unread.has(label))) return [];
    const crd = { name, before: oldCrd, after: newCrd, isPruned: oldCrd !== undefined && isPruned(oldCrd) };
    const applied = newCrd ?? oldCrd;
    return applied && (crd.isPruned || !sameJson(oldCrd?.spec, newCrd?.spec)) ? [[ownerOf(applied), crd]] : [];
  });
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
    return [[ownerOf(instance), `${labelOf(instance)} changes Flux's own CRDs or the source that it syncs`]];
  });
}

export function changedKustomizations(
  before: Checkout,
  after: Checkout,
  isPruned: (object: RepoObject) => boolean,
): ChangedKustomization[] {
  const crds = Map.groupBy(changedCrds(before, after, isPruned), ([owner]) => owner);
  const causes = changedUnreadParts(before, after).map(({ problem }): Found<string> => [
    problem.subject,
    problem.message,
  ]);
  const unread = Map.groupBy([...causes, ...changedFluxInstances(before, after)], ([owner]) => owner);
  return [...new Set([...crds.keys(), ...unread.keys()])].sort().map((label) => ({
    label,
    crds: crds.get(label)?.map(([, crd]) => crd) ?? [],
    notCompared: [...new Set(unread.get(label)?.map(([, cause]) => cause))],
  }));
}
