import { isObject, type Json, type JsonObject } from '../json.ts';
import type { CrdSpec } from './types.ts';

const DOCUMENTATION_KEYWORDS: ReadonlySet<string> = new Set(['description', 'title', 'example', 'externalDocs']);
/** These keywords hold an object's values, in which `description` is a field like any other. */
const VALUE_KEYWORDS: ReadonlySet<string> = new Set(['default', 'enum']);

function strip(node: Json): Json {
  if (Array.isArray(node)) return node.map(strip);
  if (!isObject(node)) return node;
  const entries = Object.entries(node).filter(([key]) => !DOCUMENTATION_KEYWORDS.has(key));
  return Object.fromEntries(
    entries.map(([key, child]) => {
      if (key !== 'properties' || !isObject(child)) return [key, VALUE_KEYWORDS.has(key) ? child : strip(child)];
      return [key, Object.fromEntries(Object.entries(child).map(([name, schema]) => [name, strip(schema)]))];
    }),
  );
}

/** Returns a CRD's spec without the text that only documents it. */
export const withoutDescriptions = (spec: CrdSpec): CrdSpec => strip(spec as JsonObject) as CrdSpec;
