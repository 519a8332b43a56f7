import { mergeDeep } from '../json.ts';
import { HELM_FIELD_MANAGER } from './field-owners.ts';
import type { FieldOwner } from './types.ts';
import { versionIn } from './versions.ts';

// An object's managedFields name the API version that each manager wrote through. Once a CRD no longer lists one of
// them, every server-side apply of the object fails.

export const namesAny = (owners: readonly FieldOwner[] = [], versions: readonly string[]): boolean =>
  owners.some((owner) => versions.includes(versionIn(owner)));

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
