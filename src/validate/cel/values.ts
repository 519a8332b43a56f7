// How CEL values are represented here, and how they are compared and added as in Go.
import { Optional, parse } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { spend } from '../budget.ts';
import { isExactInteger, isObject, type Json } from '../../json.ts';

/** Functions by signature, as in `string.charAt(int)`. A function in a namespace has an `@`, as in `@sets.contains`. */
export type Functions = Readonly<Record<string, (...args: never[]) => unknown>>;

export function fail(reason: string): never {
  throw new Error(reason);
}

/** A value of a type that a library adds, such as an IP address. Two values with the same `identity` are equal. */
export abstract class Opaque<T = unknown> {
  readonly value: T;

  constructor(value: T) {
    this.value = value;
  }

  get identity(): string {
    return String(this.value);
  }
}

/** Holds the lists whose order does not count (list types `set` and `map`), each with a function for an item's key. */
export const unorderedLists = new WeakMap<unknown[], (item: unknown) => unknown>();

/** Converts a JSON value that has no schema. CEL tells integers from doubles, and takes integers as BigInt. */
export function toCel(value: Json): unknown {
  if (isExactInteger(value)) return BigInt(value.rawJSON);
  if (Array.isArray(value)) return value.map(toCel);
  if (isObject(value)) return new Map(Object.entries(value).map(([key, child]) => [key, toCel(child)]));
  return typeof value === 'number' && Number.isInteger(value) ? BigInt(value) : value;
}

export const nanosOf = ({ seconds, nanos }: Duration): bigint => seconds * 1_000_000_000n + BigInt(nanos);

/** Returns the primitive by which a value is ordered and compared. */
function primitiveOf(value: unknown): unknown {
  if (value instanceof UnsignedInt) return value.value;
  if (value instanceof Duration) return nanosOf(value);
  if (value instanceof Date) return value.getTime();
  if (value instanceof Uint8Array) return Buffer.from(value).toString('latin1');
  return value instanceof Opaque ? value.identity : value;
}

const isNumber = (value: unknown): boolean =>
  typeof value === 'bigint' || typeof value === 'number' || value instanceof UnsignedInt;

function areComparable(a: unknown, b: unknown): boolean {
  if (isNumber(a) && isNumber(b)) return true;
  if (a instanceof Uint8Array && b instanceof Uint8Array) return true;
  return (a as object | null)?.constructor === (b as object | null)?.constructor;
}

/** Returns the size of a value in steps of the budget, without what its items hold. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string' || value instanceof Uint8Array) return value.length / 10;
  if (Array.isArray(value)) return value.length;
  return value instanceof Map ? value.size : 0;
}

export function compare(a: unknown, b: unknown): number {
  spend(1 + sizeOf(a));
  const left = primitiveOf(a) as number;
  const right = primitiveOf(b) as number;
  if (!areComparable(a, b) || typeof left === 'object') fail('no such overload');
  if (left < right) return -1;
  return left > right ? 1 : 0;
}

export function equal(a: unknown, b: unknown): boolean {
  spend(1 + sizeOf(a));
  if (a === b) return true;
  if (!areComparable(a, b)) return false;
  if (Array.isArray(a) && Array.isArray(b))
    return (
      a.length === b.length && b.every((item, i) => (unorderedLists.has(a) ? includes(a, item) : equal(a[i], item)))
    );
  if (a instanceof Map && b instanceof Map)
    return a.size === b.size && [...a].every(([key, value]) => b.has(key) && equal(value, b.get(key)));
  if (a instanceof Optional && b instanceof Optional) return equal(a.orValue(undefined), b.orValue(undefined));
  // Only the loose comparison takes 1n for 1.
  return primitiveOf(a) == primitiveOf(b);
}

export const includes = (list: unknown[], value: unknown): boolean => list.some((item) => equal(value, item));

const sum = parse('a + b');

/** Implements `+`. An item that is added to an unordered list replaces the item with the same key. */
export function plus(a: unknown, b: unknown): unknown {
  if (!Array.isArray(a) || !Array.isArray(b)) return sum({ a, b });
  const keyOf = unorderedLists.get(a);
  if (!keyOf) return a.concat(b);
  const merged: unknown[] = a.slice();
  for (const item of b) {
    const at = merged.findIndex((other) => equal(keyOf(other), keyOf(item)));
    merged[at < 0 ? merged.length : at] = item;
  }
  unorderedLists.set(merged, keyOf);
  return merged;
}

function has(container: unknown, key: string): boolean {
  if (container instanceof Optional) return container.hasValue() && has(container.value(), key);
  return container instanceof Map ? container.has(key) : fail('no such key');
}

function fromEntries(entries: [unknown, unknown][]): Map<unknown, unknown> {
  const map = new Map(entries);
  return map.size === entries.length ? map : fail('a key is repeated');
}

/** Charges a value's size to the budget, and passes the value on. */
function pay(value: unknown, weight: bigint): unknown {
  spend((1 + sizeOf(value)) * Number(weight));
  return value;
}

/** The functions that rewrite.ts puts in place of operators and macros. */
export const OPERATORS: Functions = {
  'pay(dyn, int)': pay,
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
