// JSON as Kubernetes and Helm handle it: 64-bit integers stay exact, and `__proto__` is a key like any other.
import { createHash } from 'node:crypto';

/** An integer that a double cannot hold. `JSON.stringify` writes its digits unchanged. */
export interface ExactInteger {
  readonly rawJSON: string;
}
export type Json = null | boolean | number | string | ExactInteger | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

// Node 24 has JSON source text access. TypeScript's library does not declare it.
const json = JSON as unknown as {
  rawJSON(text: string): ExactInteger;
  isRawJSON(value: unknown): boolean;
  parse(text: string, reviver: (key: string, value: unknown, context: { source?: string }) => unknown): unknown;
};

export function integer(value: bigint): number | ExactInteger {
  return Number.isSafeInteger(Number(value)) ? Number(value) : json.rawJSON(value.toString());
}

export function isExactInteger(value: unknown): value is ExactInteger {
  return json.isRawJSON(value);
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !isExactInteger(value);
}

// These three functions read a value that nobody has validated, and take a value of the wrong type as empty.
export const asString = (value: Json | undefined): string => (typeof value === 'string' ? value : '');
export const asObject = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
export const asArray = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

/** Looks a key up without finding `constructor` and the like on the prototype. */
export function own<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Follows a path of keys through nested maps. Returns undefined if the path leads nowhere. */
export function valueAt(root: Json | undefined, path: readonly string[]): Json | undefined {
  return path.reduce<Json | undefined>((node, key) => (isObject(node) ? own(node, key) : undefined), root);
}

/** Sets a key, even one named `__proto__`. */
export function setOwn(object: JsonObject, key: string, value: Json): void {
  if (key === '__proto__')
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  else object[key] = value;
}

/**
 * Merges `top` over `base`, map by map. Neither is changed, and the result shares the values that only one of them has.
 */
export function mergeDeep(base: JsonObject, top: JsonObject): JsonObject {
  const merged = { ...base };
  for (const [key, value] of Object.entries(top)) {
    const below = own(merged, key);
    setOwn(merged, key, isObject(value) && isObject(below) ? mergeDeep(below, value) : value);
  }
  return merged;
}

/** Parses JSON and keeps 64-bit integers exact. A reviver is slow, so it runs only if the text may hold one. */
export function parseJson(text: string): unknown {
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return json.parse(text, (_key, value, { source = '' }) =>
    /^-?\d{16,}$/.test(source) ? integer(BigInt(source)) : value,
  );
}

export function cloneJson<T extends Json>(value: T): T {
  if (Array.isArray(value)) return value.map(cloneJson) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, cloneJson(child)])) as T;
}

/** Returns the value as a double, which is how the API server holds the bounds of a schema. */
export function toNumber(value: unknown): number | undefined {
  if (isExactInteger(value)) return Number(value.rawJSON);
  return typeof value === 'number' ? value : undefined;
}

export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => sameJson(item, b[i]));
  if (isObject(a)) {
    const keys = Object.keys(a);
    return isObject(b) && keys.length === Object.keys(b).length && keys.every((key) => sameJson(a[key], own(b, key)));
  }
  return toNumber(a) !== undefined && toNumber(a) === toNumber(b);
}

export function sha256(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

/** Writes JSON with sorted keys. The keys that `order` lists come last, and in that order. */
export function sortedJson(value: unknown, order: readonly string[] = []): string {
  const byKey = (a: string, b: string): number => order.indexOf(a) - order.indexOf(b) || (a < b ? -1 : 1);
  // A sorted copy is faster than a replacer, which JSON.stringify would call for every value.
  const sorted = (node: Json): Json => {
    if (Array.isArray(node)) return node.map(sorted);
    // JSON.stringify lets an object with a toJSON method, such as a URL, write itself.
    if (!isObject(node) || typeof node.toJSON === 'function') return node;
    const copy: JsonObject = {};
    for (const key of Object.keys(node).sort(byKey)) setOwn(copy, key, sorted(node[key] as Json));
    return copy;
  };
  return JSON.stringify(sorted(value as Json));
}

/** Returns a short digest of a value that does not depend on the order of its keys. */
export const digestOf = (value: unknown): string => sha256(sortedJson(value)).slice(0, 32);

export const unicodeEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** JSON is YAML, except that YAML forbids or folds some characters that JSON leaves unescaped. */
export function escapeForYaml(text: string): string {
  return text.replace(/[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g, unicodeEscape);
}
