// What does Flux delete? This file lists the deleted objects that hold data, which are the custom resources and the
// PersistentVolumeClaims, each under the release or the Kustomization that deletes it.
import { labelOf } from '../../flux/references.ts';
import { asArray, asObject, asString, sameJson } from '../../json.ts';
import {
  deletesItsObjects,
  holdsData,
  isClaim,
  isRendered,
  isStatefulSet,
  nameInMessage,
  settingThatFreezes,
} from '../../repo/changes/pruning.ts';
import type { Deletion, OwnedObject, Pruning } from '../../repo/changes/pruning.ts';
import { isFluxKind, ownerLabelOf, type RepoObject } from '../../repo/objects.ts';
import { unknownVariablesIn } from '../../repo/unknown.ts';
import type { Finding } from '../findings.ts';
import type { ObjectView } from '../types.ts';
import { viewOf } from './misfits.ts';

/** How an object of OLD is lost. */
interface Loss extends Pick<Deletion, 'owner' | 'protection'> {
  /** Completes the sentence "It would be deleted, as". */
  readonly cause: string;
}

/** Says why `object` is deleted, in a clause that calls it "it". */
export function causeOf({ pruned, when }: Deletion, object: RepoObject): string {
  const owner = ownerLabelOf(pruned) || 'the FluxInstance';
  // A report lists the claims of a StatefulSet in its place.
  const isItself = pruned.kind === object.kind && pruned.name === object.name && !isStatefulSet(object);
  const name = isItself ? 'it' : nameInMessage(pruned);
  if (when === 'reinstall') return `${owner} is uninstalled for a change of name, which deletes ${name}`;
  if (isRendered(pruned))
    return when === 'new'
      ? `${owner} no longer renders ${name}`
      : `${owner} may get its new chart and its new values one after the other, and in between does not render ${name}`;
  if (when === 'middle state') return `${owner} builds NEW's files under OLD's spec first, and then prunes ${name}`;
  return isItself ? `${owner} no longer applies it` : `Flux prunes ${name}`;
}

const IMMUTABLE_FIELDS = {
  claim: ['accessModes', 'storageClassName', 'volumeMode', 'volumeName', 'selector', 'dataSource'],
  statefulSet: ['volumeClaimTemplates', 'selector', 'serviceName', 'podManagementPolicy'],
};

/** Under `force`, Flux answers a rejected edit by deleting the object. A field that is unset may have any value. */
function recreationOf(old: OwnedObject, pruning: Pruning): Loss | undefined {
  const successor = (isClaim(old) || isStatefulSet(old)) && pruning.successorOf(old);
  if (!successor || isRendered(successor) || settingThatFreezes(successor) || !pruning.isForced(successor)) return;
  const field = IMMUTABLE_FIELDS[isClaim(old) ? 'claim' : 'statefulSet'].find((key) => {
    const values = [old.spec[key], successor.spec[key]];
    return !values.includes(undefined) && unknownVariablesIn(values).length === 0 && !sameJson(values[0], values[1]);
  });
  if (!field) return undefined;
  const owner = ownerLabelOf(successor);
  const cause = `spec.${field} is immutable, and ${owner} applies ${isClaim(old) ? 'it' : labelOf(old)} with force`;
  return { owner, cause, protection: `${owner} and the claim without force` };
}

/**
 * Returns the views of the claims that go with a StatefulSet, one for each template. They outlive the StatefulSet, unless
 * their Namespace is deleted or its retention policy says otherwise.
 */
function claimsOf(statefulSet: OwnedObject, view: ObjectView, pruning: Pruning): ObjectView[] {
  const { cluster = '', namespace, spec } = statefulSet;
  const losesNamespace = pruning.deletedNamespacesIn(cluster).includes(namespace);
  const deletesClaims = [spec, pruning.successorOf(statefulSet)?.spec].some(
    (each) => asObject(each?.persistentVolumeClaimRetentionPolicy).whenDeleted === 'Delete',
  );
  if (!losesNamespace && !deletesClaims) return [];
  const retention = `persistentVolumeClaimRetentionPolicy.whenDeleted: Retain on ${labelOf(statefulSet)}`;
  return asArray(spec.volumeClaimTemplates).map((template) => ({
    ...view,
    kind: 'PersistentVolumeClaim',
    object: `${namespace}/${asString(asObject(asObject(template).metadata).name)}-${statefulSet.name}-*`,
    protection: losesNamespace || view.removed ? view.protection : retention,
  }));
}

/** An object is given as NEW has it, if NEW does. A protection is named wherever the deletion is refused. */
function viewsOf(old: OwnedObject, { cause, protection }: Loss, pruning: Pruning): ObjectView[] {
  const successor = pruning.successorOf(old);
  const movedTo = successor ? undefined : pruning.namespaceMovedTo(old);
  const uninstallsFlux = isFluxKind(old, 'FluxInstance');
  const sentences = [
    `it would be deleted, as ${cause}`,
    ...(movedTo ? [`NEW creates it in namespace ${movedTo}, and its data does not move with it`] : []),
    ...(uninstallsFlux
      ? ['The Flux Operator then uninstalls Flux, with every Kustomization, HelmRelease and source']
      : []),
  ];
  // An object in another namespace is another object. Only for a claim is it certain that such a move loses data.
  const movesClaim = movedTo !== undefined && (isClaim(old) || isStatefulSet(old));
  const isRemoved = !successor && !movesClaim;
  const view: ObjectView = {
    ...viewOf({ ...(successor ?? old), namespace: pruning.namespaceOf(old) }, sentences.join('. ')),
    deleted: true,
    ...(isRemoved && { removed: true }),
    // NEW cannot be applied without Flux, so even the removal of a FluxInstance is refused.
    ...((!isRemoved || uninstallsFlux) && { protection }),
    movedTo,
  };
  return isStatefulSet(old) ? claimsOf(old, view, pruning) : [view];
}

export function deletedObjects(pruning: Pruning): Finding[] {
  const findings = pruning.oldObjects().flatMap((old) => {
    if (!holdsData(old) && !(isFluxKind(old, 'FluxInstance') && deletesItsObjects(old))) return [];
    const deletion = pruning.deletionOf(old);
    const loss = deletion ? { ...deletion, cause: causeOf(deletion, old) } : recreationOf(old, pruning);
    return loss ? { subject: loss.owner, objects: viewsOf(old, loss, pruning) } : [];
  });
  return findings.sort((a, b) => a.subject.localeCompare(b.subject));
}
