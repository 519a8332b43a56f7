import { Optional, parse } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { spend } from '../budget.ts';
import { isExactInteger, isObject, type Json } from '../json.ts';

/** Functions by their signature, as in `string.charAt(int)`. One that is called on a namespace begins with `@`. */
export type Functions = Readonly<Record<string, (...args: never[]) => unknown>>;

export function fail(reason: string): never {
  throw new Error(reason);
}

/** A value of a type that a library adds. It is equal to those with the same `identity`. */
export abstract class Opaque {
  abstract get identity(): string;
}

/** The lists whose order does not count, each with what tells its items apart. */
export const unordered = new WeakMap<unknown[], (item: unknown) => unknown>();

/** A value without a schema. CEL tells integers from doubles, and takes integers as BigInt. */
export function toCel(value: Json): unknown {
  if (isExactInteger(value)) return BigInt(value.rawJSON);
  if (Array.isArray(value)) return value.map(toCel);
  if (isObject(value)) return new Map(Object.entries(value).map(([key, child]) => [key, toCel(child)]));
  return typeof value === 'number' && Number.isInteger(value) ? BigInt(value) : value;
}

export const nanosOf = ({ seconds, nanos }: Duration): bigint => seconds * 1_000_000_000n + BigInt(nanos);

/** The primitive by which a value is ordered and compared. */
function plain(value: unknown): unknown {
  if (value instanceof UnsignedInt) return value.value;
  if (value instanceof Duration) return nanosOf(value);
  if (value instanceof Date) return value.getTime();
  if (value instanceof Uint8Array) return Buffer.from(value).toString('latin1');
  return value instanceof Opaque ? value.identity : value;
}

const isNumber = (value: unknown): boolean =>
  typeof value === 'bigint' || typeof value === 'number' || value instanceof UnsignedInt;
const areAlike = (a: unknown, b: unknown): boolean =>
  (isNumber(a) && isNumber(b)) ||
  (a instanceof Uint8Array && b instanceof Uint8Array) ||
  (a as object | null)?.constructor === (b as object | null)?.constructor;

export function sizeOf(value: unknown): number {
  if (typeof value === 'string' || value instanceof Uint8Array) return value.length / 10;
  return Array.isArray(value) ? value.length : value instanceof Map ? value.size : 0;
}

export function compare(a: unknown, b: unknown): number {
  spend(1 + sizeOf(a));
  const [x, y] = [plain(a), plain(b)] as [number, number];
  if (!areAlike(a, b) || typeof x === 'object') fail('no such overload');
  return x < y ? -1 : x > y ? 1 : 0;
}

export function equal(a: unknown, b: unknown): boolean {
  spend(1 + sizeOf(a));
  if (a === b) return true;
  if (!areAlike(a, b)) return false;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && b.every((item, i) => (unordered.has(a) ? includes(a, item) : equal(a[i], item)));
  if (a instanceof Map && b instanceof Map)
    return a.size === b.size && [...a].every(([key, value]) => b.has(key) && equal(value, b.get(key)));
  if (a instanceof Optional && b instanceof Optional) return equal(a.orValue(undefined), b.orValue(undefined));
  // Only the loose comparison takes 1n for 1.
  return plain(a) == plain(b);
}

export const includes = (list: unknown[], value: unknown): boolean => list.some((item) => equal(value, item));

const sum = parse('a + b');

/** To add to an unordered list is to merge into it. */
export function plus(a: unknown, b: unknown): unknown {
  if (!Array.isArray(a) || !Array.isArray(b)) return sum({ a, b });
  const keyOf = unordered.get(a);
  if (!keyOf) return a.concat(b);
  const merged: unknown[] = a.slice();
  for (const item of b) {
    const at = merged.findIndex((other) => equal(keyOf(other), keyOf(item)));
    merged[at < 0 ? merged.length : at] = item;
  }
  unordered.set(merged, keyOf);
  return merged;
}

function has(holder: unknown, key: string): boolean {
  if (holder instanceof Optional) return holder.hasValue() && has(holder.value(), key);
  return holder instanceof Map ? holder.has(key) : fail('no such key');
}

function fromEntries(entries: [unknown, unknown][]): Map<unknown, unknown> {
  const map = new Map(entries);
  return map.size === entries.length ? map : fail('a key is repeated');
}

/** What `rewrite` turns operators and macros into. */
export const OPERATORS: Functions = {
  'pay(dyn, int)': (value: unknown, weight: bigint) => (spend((1 + sizeOf(value)) * Number(weight)), value),
  'equal(dyn, dyn)': equal,
  'plus(dyn, dyn)': plus,
  'in(dyn, list)': (value: unknown, list: unknown[]) => includes(list, value),
  'in(dyn, map)': (key: unknown, map: Map<unknown, unknown>) => map.has(key),
  'has(dyn, string)': has,
  'entries(list)': (list: unknown[]) => list.map((item, i) => [BigInt(i), item]),
  'entries(map)': (map: Map<unknown, unknown>) => [...map],
  'fromEntries(list)': fromEntries,
  'sortEntries(list)': (entries: unknown[][]) => entries.toSorted(([a], [b]) => compare(a, b)).map(([, item]) => item),
};
