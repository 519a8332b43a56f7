import { mergeDeep } from '../json.ts';
import { FIELD_MANAGER, HELM_FIELD_MANAGER } from './field-owners.ts';
import { originOf } from './marks.ts';
import type { FieldOwner, Marks } from './types.ts';
import { versionIn } from './versions.ts';

// An object's managedFields name the API version that each manager wrote through. Once a CRD no longer lists one of
// them, every server-side apply of the object fails.

export const namesAny = (owners: readonly FieldOwner[] = [], versions: readonly string[]): boolean =>
  owners.some((owner) => versions.includes(versionIn(owner)));

const FLUX_MANAGERS = ['kustomize-controller', HELM_FIELD_MANAGER];
/** The API server gives the second name to the fields that an object had before it had managedFields. */
const NO_CLIENTS = [FIELD_MANAGER, 'before-first-apply'];

/**
 * Picks the entries of the clients other than Flux that apply an object. An update counts as an apply unless it only
 * covers `metadata` and `status`, or edits an object that Flux deploys.
 */
export function otherClientsOf(metadata: Marks & { readonly managedFields?: readonly FieldOwner[] }): FieldOwner[] {
  const { managedFields = [] } = metadata;
  // The Helm CLI's entry stays on the objects of a release that a HelmRelease has taken over.
  const fluxManagers = originOf(metadata) ? [...FLUX_MANAGERS, 'helm'] : FLUX_MANAGERS;
  const isFlux = ({ manager = '' }: FieldOwner): boolean => fluxManagers.includes(manager);
  const isDeployedByFlux = managedFields.some(isFlux);
  return managedFields.filter((entry) => {
    const { manager = '', operation, subresource, fieldsV1 = {} } = entry;
    if (subresource || isFlux(entry) || NO_CLIENTS.includes(manager)) return false;
    const ownsContent = Object.keys(fieldsV1).some((field) => field !== 'f:metadata' && field !== 'f:status');
    return operation === 'Apply' || (ownsContent && !isDeployedByFlux);
  });
}

/** Returns the version through which helm-controller last wrote an object. */
export function helmsVersion(owners: readonly FieldOwner[] = []): string | undefined {
  const helms = owners.filter(({ manager, subresource }) => manager === HELM_FIELD_MANAGER && !subresource);
  const last = helms.toSorted((a, b) => (a.time ?? '').localeCompare(b.time ?? '')).at(-1);
  return last && versionIn(last);
}

/**
 * Points the entries that name a version of `from` at `apiVersion`. Entries that then differ only in their fields are
 * merged, because the API server would drop one, and every manager is to keep its fields.
 */
export function movedOwners(owners: readonly FieldOwner[], from: readonly string[], apiVersion: string): FieldOwner[] {
  const moved = owners.map((owner) => (from.includes(versionIn(owner)) ? { ...owner, apiVersion } : owner));
  const identities = Map.groupBy(moved, (owner) =>
    JSON.stringify([owner.manager, owner.operation, owner.subresource, owner.apiVersion]),
  );
  return [...identities.values()].map((same) =>
    same.reduce((one, other) => ({ ...other, fieldsV1: mergeDeep(one.fieldsV1 ?? {}, other.fieldsV1 ?? {}) })),
  );
}
