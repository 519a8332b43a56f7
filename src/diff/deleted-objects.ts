// Adds the objects that Flux or Helm deletes to the result, each under the release or the Kustomization that deletes it.
import { once } from '../concurrency.ts';
import { keyOf } from '../kube/objects.ts';
import { worstResult } from '../plan/result.ts';
import type { Changes } from '../repo/changes/changes.ts';
import type { DeletedObject } from '../repo/changes/deleted-objects.ts';
import { isRendered } from '../repo/changes/pruning.ts';
import { ownerLabelOf } from '../repo/objects.ts';
import { restoreVariables } from '../repo/unknown.ts';
import type { DiffView, KustomizationView, ObjectView, ShipperView } from './types.ts';

type Findings = Pick<DiffView, 'releases' | 'kustomizations' | 'notRendered'>;

/** The name that a release or a Kustomization has in the result. */
const nameOf = (label: string): string => restoreVariables(label.replace(/^(Kustomization|HelmRelease) /, ''));
const idOf = ({ kind, object }: ObjectView): string => `${kind} ${object}`;

function viewOf({ object, cause, isRemoved, protection }: DeletedObject): ObjectView {
  return {
    object: restoreVariables(keyOf(object)),
    kind: object.kind,
    file: object.file,
    release: isRendered(object) ? nameOf(ownerLabelOf(object)) : undefined,
    message: restoreVariables(`it would be deleted, as ${cause}`),
    deleted: true,
    ...(isRemoved ? { removed: true } : { protection: restoreVariables(protection) }),
  };
}

const quietKustomization = (kustomization: string): KustomizationView => ({
  kustomization,
  result: 'unchanged',
  from: null,
  to: null,
  compared: true,
  crds: [],
  objects: [],
  affected: 0,
  checked: {},
  deleted: [],
  notes: [],
  held: null,
  unknown: [],
});

/** A release that has not been compared for another cause has a note on that already. */
const withFailure = <View extends ShipperView>(view: View, failure: string | undefined): View =>
  failure === undefined || !view.compared
    ? view
    : { ...view, compared: false, result: worstResult([view.result, 'changes']), notes: [failure, ...view.notes] };

export function withDeletedObjects<T extends Findings>(findings: T, changes: Changes): T {
  const { releases, kustomizations } = findings;
  const deleted = changes.deletedObjects.map((entry) => ({ owner: entry.owner, view: viewOf(entry) }));
  const protections = new Map(deleted.map(({ view }) => [idOf(view), view.protection]));
  // An object that goes with its CRD as well is listed once, under whatever deletes the CRD.
  const withCrd = new Set(
    [...releases, ...kustomizations].flatMap(({ objects }) => objects.filter((view) => view.deleted).map(idOf)),
  );
  const byOwner = Map.groupBy(
    deleted.filter(({ view }) => !withCrd.has(idOf(view))),
    ({ owner }) => restoreVariables(owner),
  );
  const withProtection = new Map<string, ObjectView>();

  function extended<View extends ShipperView>(shipper: View, label: string): View {
    const added = byOwner.get(label)?.map(({ view }) => view) ?? [];
    byOwner.delete(label);
    const listed = shipper.objects.map((view) => {
      const protection = view.deleted && protections.get(idOf(view));
      // Shippers that make the same change share their views of the objects, by which a report names each object once.
      return protection ? once(withProtection, idOf(view), () => ({ ...view, protection })) : view;
    });
    const result = worstResult([shipper.result, ...added.map(({ removed }) => (removed ? 'changes' : 'refused'))]);
    return { ...shipper, result, objects: [...listed, ...added], affected: shipper.affected + added.length };
  }
  const failures = new Map(
    [...changes.renderFailures].map(([key, failure]) => [restoreVariables(key), restoreVariables(failure)]),
  );
  const ofReleases = releases.map((view) =>
    withFailure(extended(view, `HelmRelease ${view.release ?? ''}`), failures.get(view.release ?? '')),
  );
  const compared = kustomizations.map((view) =>
    extended(view, view.kustomization.replace(/^\S+$/, 'Kustomization $&')),
  );
  const further = [...byOwner.keys()]
    .sort()
    .map((label) => extended(quietKustomization(label.replace(/^Kustomization /, '')), label));
  // An unchanged release may lose objects with its Namespace.
  const named = new Set([...releases, ...findings.notRendered].map(({ release }) => release));
  const notRendered = [...failures].flatMap(([release, message]) => (named.has(release) ? [] : { release, message }));
  return {
    ...findings,
    releases: ofReleases,
    kustomizations: [...compared, ...further],
    notRendered: [...findings.notRendered, ...notRendered],
  };
}
