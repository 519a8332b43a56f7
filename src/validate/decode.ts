// Prunes and defaults an object as the API server does before it validates the object.
import { spend } from './budget.ts';
import { isObject, setOwn, type Json, type JsonObject } from '../json.ts';
import { KEEP_EVERYTHING, childOf, isResource, itemsOf, propertiesOf, RESOURCE_FIELDS } from '../crd/schema.ts';
import type { Schema } from '../crd/types.ts';

const propertiesWithDefaultCache = new WeakMap<Schema, [string, Schema][]>();

/** The list is cached, because a large schema has few properties with a default and is used for many objects. */
function propertiesWithDefault(schema: Schema): [string, Schema][] {
  const found =
    propertiesWithDefaultCache.get(schema) ??
    Object.entries(propertiesOf(schema)).filter(
      (entry): entry is [string, Schema] => isObject(entry[1]) && entry[1].default != null,
    );
  propertiesWithDefaultCache.set(schema, found);
  return found;
}

/** Returns a copy of the value that is pruned, has no null where the schema allows none, and has its defaults. */
export function decode(value: Json, schema: Schema): Json {
  spend(1);
  if (schema === KEEP_EVERYTHING) return value;
  if (value === null) return schema.nullable || schema.default == null ? null : decode(schema.default, schema);
  if (Array.isArray(value)) {
    const items = itemsOf(schema);
    return value.map((item) => decode(item, items));
  }
  if (!isObject(value)) return value;
  const decoded: JsonObject = {};
  for (const [key, given] of Object.entries(value)) {
    const child = isResource(schema) && RESOURCE_FIELDS.has(key) ? KEEP_EVERYTHING : childOf(schema, key);
    if (!child) continue;
    const kept = decode(given, child);
    if (kept !== null || child.nullable) setOwn(decoded, key, kept);
  }
  for (const [key, child] of propertiesWithDefault(schema)) {
    if (!Object.hasOwn(decoded, key)) setOwn(decoded, key, decode(child.default ?? null, child));
  }
  return decoded;
}
