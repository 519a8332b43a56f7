// Lists the deleted objects that hold data, which are the custom resources and the PersistentVolumeClaims, with the causes.
import { sameJson } from '../../json.ts';
import { isCustomResource, isFluxKind, ownerLabelOf, type RepoObject } from '../objects.ts';
import { unknownVariablesIn } from '../unknown.ts';
import {
  deletesItsObjects,
  isRendered,
  nameInMessage,
  settingThatFreezes,
  type Deletion,
  type OwnedObject,
  type Pruning,
} from './pruning.ts';

export interface DeletedObject extends Pick<Deletion, 'owner' | 'protection'> {
  readonly object: OwnedObject;
  /** Completes the sentence "It would be deleted, as". */
  readonly cause: string;
  /** NEW no longer has the object, so the commit means to delete it. */
  readonly isRemoved: boolean;
}

const isClaim = ({ group, kind }: RepoObject): boolean => group === '' && kind === 'PersistentVolumeClaim';

export const holdsData = (object: RepoObject): boolean => isClaim(object) || isCustomResource(object);

/** Says why `object` is deleted, in a clause that calls it "it". */
export function causeOf({ pruned, when }: Deletion, object: RepoObject): string {
  const owner = ownerLabelOf(pruned) || 'the FluxInstance';
  const isItself = pruned.kind === object.kind && pruned.name === object.name;
  const name = isItself ? 'it' : nameInMessage(pruned);
  if (when === 'reinstall') return `${owner} is uninstalled for a change of name, which deletes ${name}`;
  if (isRendered(pruned))
    return when === 'new'
      ? `${owner} no longer renders ${name}`
      : `${owner} may get its new chart and its new values one after the other, and in between does not render ${name}`;
  if (when === 'middle state') return `${owner} builds NEW's files under OLD's spec first, and then prunes ${name}`;
  return isItself ? `${owner} no longer applies it` : `Flux prunes ${name}`;
}

const IMMUTABLE_CLAIM_FIELDS = [
  'accessModes',
  'storageClassName',
  'volumeMode',
  'volumeName',
  'selector',
  'dataSource',
];

/** Under `force`, Flux answers the rejected edit of a claim by deleting the claim. A field that is unset may have any value. */
function recreationOf(claim: OwnedObject, pruning: Pruning): DeletedObject[] {
  const successor = pruning.successorOf(claim);
  if (!successor || isRendered(successor) || settingThatFreezes(successor) || !pruning.isForced(successor)) return [];
  const field = IMMUTABLE_CLAIM_FIELDS.find((key) => {
    const values = [claim.spec[key], successor.spec[key]];
    return !values.includes(undefined) && unknownVariablesIn(values).length === 0 && !sameJson(values[0], values[1]);
  });
  if (!field) return [];
  const owner = ownerLabelOf(successor);
  const cause = `spec.${field} is immutable, and ${owner} applies it with force`;
  return [{ object: successor, owner, cause, protection: `${owner} and the claim without force`, isRemoved: false }];
}

/** Returns the deleted objects of OLD. Each is given as NEW has it, if NEW does. */
export function deletedObjects(pruning: Pruning): DeletedObject[] {
  return pruning.oldObjects().flatMap((old): DeletedObject[] => {
    const uninstallsFlux = isFluxKind(old, 'FluxInstance') && deletesItsObjects(old);
    if (!holdsData(old) && !uninstallsFlux) return [];
    const deletion = pruning.deletionOf(old);
    if (!deletion) return isClaim(old) ? recreationOf(old, pruning) : [];
    const successor = pruning.successorOf(old);
    const object = { ...(successor ?? old), namespace: pruning.namespaceOf(old) };
    const cause = causeOf(deletion, old);
    if (!uninstallsFlux) return [{ ...deletion, object, cause, isRemoved: !successor }];
    // Flux's own objects are not listed, but NEW cannot be applied without them.
    const effect = 'The Flux Operator then uninstalls Flux, with every Kustomization, HelmRelease and source';
    return [{ ...deletion, object, cause: `${cause}. ${effect}`, isRemoved: false }];
  });
}
