import { spend } from '../budget.ts';
import { isObject, setOwn, type Json, type JsonObject } from '../json.ts';
import { ANYTHING, childOf, isResource, itemsOf, propertiesOf, RESOURCE_FIELDS } from './schema.ts';
import type { Schema } from './types.ts';

const defaulted = new WeakMap<Schema, [string, Schema][]>();

/** The properties that have a default. A large schema has few, and is used for many objects. */
function defaultedOf(schema: Schema): [string, Schema][] {
  const found =
    defaulted.get(schema) ??
    Object.entries(propertiesOf(schema)).filter(
      (entry): entry is [string, Schema] => isObject(entry[1]) && entry[1].default != null,
    );
  defaulted.set(schema, found);
  return found;
}

/** The value as the API server validates it: pruned, without the nulls that it may not hold, and with its defaults. */
export function decode(value: Json, schema: Schema): Json {
  spend(1);
  if (schema === ANYTHING) return value;
  if (value === null) return schema.nullable || schema.default == null ? null : decode(schema.default, schema);
  if (Array.isArray(value)) {
    const items = itemsOf(schema);
    return value.map((item) => decode(item, items));
  }
  if (!isObject(value)) return value;
  const decoded: JsonObject = {};
  for (const [key, given] of Object.entries(value)) {
    const child = isResource(schema) && RESOURCE_FIELDS.has(key) ? ANYTHING : childOf(schema, key);
    const kept = child && decode(given, child);
    if (kept !== undefined && (kept !== null || child?.nullable)) setOwn(decoded, key, kept);
  }
  for (const [key, child] of defaultedOf(schema)) {
    if (!Object.hasOwn(decoded, key)) setOwn(decoded, key, decode(child.default ?? null, child));
  }
  return decoded;
}
