// Tells who owns a CRD's `spec.versions`, and what a write must hold so that the owner stays the same.
import { isObject, own, type Json, type JsonObject } from '../json.ts';
import { FIELD_MANAGER, HELM_FIELD_MANAGER, owns } from './field-owners.ts';
import type { CrdMetadata, FieldOwner } from './types.ts';

/** `spec.versions` is owned as a whole. If several managers have applied the same list, ours or Helm's is chosen. */
export function versionsOwner({ managedFields = [] }: CrdMetadata): FieldOwner | undefined {
  const owners = managedFields.filter((owner) => owns(owner, 'spec', 'versions'));
  return owners.find(({ manager }) => manager === FIELD_MANAGER || manager === HELM_FIELD_MANAGER) ?? owners[0];
}

/** Returns the part of an object that a `fieldsV1` set names. Applying that part neither gains nor gives up a field. */
export function ownedPart(object: JsonObject, fieldsV1: JsonObject): JsonObject {
  const fields = Object.entries(fieldsV1).flatMap(([name, children]): [string, Json][] => {
    const key = name.slice('f:'.length);
    const value = name.startsWith('f:') ? own(object, key) : undefined;
    if (value === undefined) return [];
    return [[key, isObject(value) && isObject(children) ? ownedPart(value, children) : value]];
  });
  return Object.fromEntries(fields);
}
