// Who owns a CRD's `spec.versions`, and what a write must hold for that to stay so.
import { isObject, own, type Json, type JsonObject } from '../json.ts';
import { FIELD_MANAGER, HELM_FIELD_MANAGER, owns } from './field-owners.ts';
import type { CrdMetadata, FieldOwner } from './types.ts';

/** The list is atomic. Of several managers that have applied the same list, ours and Helm's come first. */
export function versionsOwner({ managedFields = [] }: CrdMetadata): FieldOwner | undefined {
  const owners = managedFields.filter((owner) => owns(owner, 'spec', 'versions'));
  return owners.find(({ manager }) => manager === FIELD_MANAGER || manager === HELM_FIELD_MANAGER) ?? owners[0];
}

/** The part of an object that a `fieldsV1` set names. An apply of that part neither gains nor gives up a field. */
export function ownedPart(object: JsonObject, fieldsV1: JsonObject): JsonObject {
  const fields = Object.entries(fieldsV1).flatMap(([name, children]): [string, Json][] => {
    const key = name.slice('f:'.length);
    const value = name.startsWith('f:') ? own(object, key) : undefined;
    if (value === undefined) return [];
    return [[key, isObject(value) && isObject(children) ? ownedPart(value, children) : value]];
  });
  return Object.fromEntries(fields);
}
