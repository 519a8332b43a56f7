import { isObject, setOwn, type Json, type JsonObject } from '../json.ts';
import { ANYTHING, childOf, isResource, itemsOf, propertiesOf, RESOURCE_FIELDS } from './schema.ts';
import type { Schema } from './types.ts';

/** The value as the API server validates it: pruned, without the nulls that it may not hold, and with its defaults. */
export function decode(value: Json, schema: Schema): Json {
  if (schema === ANYTHING) return value;
  if (value === null) return schema.nullable || schema.default == null ? null : decode(schema.default, schema);
  if (Array.isArray(value)) return value.map((item) => decode(item, itemsOf(schema)));
  if (!isObject(value)) return value;
  const decoded: JsonObject = {};
  for (const [key, given] of Object.entries(value)) {
    const child = isResource(schema) && RESOURCE_FIELDS.has(key) ? ANYTHING : childOf(schema, key);
    const kept = child && decode(given, child);
    if (kept !== undefined && (kept !== null || child?.nullable)) setOwn(decoded, key, kept);
  }
  for (const [key, child] of Object.entries(propertiesOf(schema))) {
    if (isObject(child) && child.default != null && !Object.hasOwn(decoded, key))
      setOwn(decoded, key, decode(child.default, child));
  }
  return decoded;
}
