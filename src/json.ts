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

/** Looks a key up without finding `constructor` and the like on the prototype. */
export function own<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Sets a key, even one named `__proto__`. */
export function setOwn(object: JsonObject, key: string, value: Json): void {
  if (key === '__proto__')
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  else object[key] = value;
}

/** `JSON.parse` that keeps 64-bit integers exact. A reviver is slow, so it runs only where one may be. */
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

/** The value as a double, which is how the API server holds the bounds of a schema. */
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

/** A short digest of a value that does not depend on the order of its keys. */
export function digestOf(value: unknown): string {
  const sorted = (_key: string, node: unknown): unknown =>
    isObject(node) ? Object.fromEntries(Object.entries(node).sort(([a], [b]) => (a < b ? -1 : 1))) : node;
  return sha256(JSON.stringify(value, sorted)).slice(0, 32);
}

/** JSON is YAML, except that YAML forbids or folds some characters that JSON leaves unescaped. */
export function escapeForYaml(text: string): string {
  return text.replace(
    /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
