import { Optional } from '@marcbachmann/cel-js';
import { spend } from '../budget.ts';
import { compare, equal, fail, includes, plus, sizeOf, type Functions } from './values.ts';

type List = unknown[];

const containsAll = (list: List, part: List): boolean => part.every((item) => includes(list, item));
const unwrap = (list: Optional[]): List => list.filter((item) => item.hasValue()).map((item): unknown => item.value());
const sort = (list: List): List => list.toSorted(compare);

function isZero(value: unknown): boolean {
  if (Array.isArray(value) || value instanceof Map || value instanceof Uint8Array) return sizeOf(value) === 0;
  return !value?.valueOf();
}

function flatten(list: List, depth = 1n): List {
  spend(list.length);
  if (depth < 0) fail('the depth is negative');
  return list.flatMap((item) => (Array.isArray(item) && depth > 0 ? flatten(item, depth - 1n) : [item]));
}

/** cel-go's functions for sets, lists and optional values, and Kubernetes' functions for lists. */
export const LISTS: Functions = {
  '@sets.contains(list, list)': containsAll,
  '@sets.equivalent(list, list)': (a: List, b: List) => containsAll(a, b) && containsAll(b, a),
  '@sets.intersects(list, list)': (a: List, b: List) => a.some((item) => includes(b, item)),

  '@optional.ofNonZeroValue(dyn)': (value: unknown) => (isZero(value) ? Optional.none() : Optional.of(value)),
  '@optional.unwrap(list)': unwrap,
  'list.unwrapOpt()': unwrap,
  'list.first()': (list: List) => Optional.of(list[0]),
  'list.last()': (list: List) => Optional.of(list.at(-1)),

  'list.isSorted()': (list: List) => list.every((item, i) => i === 0 || compare(list[i - 1], item) <= 0),
  'list.sum()': (list: List) => (list.length === 0 ? 0n : list.reduce(plus)),
  'list.min()': (list: List) => sort(list)[0] ?? fail('the list is empty'),
  'list.max()': (list: List) => sort(list).at(-1) ?? fail('the list is empty'),
  'list.indexOf(dyn)': (list: List, value: unknown) => BigInt(list.findIndex((item) => equal(item, value))),
  'list.lastIndexOf(dyn)': (list: List, value: unknown) => BigInt(list.findLastIndex((item) => equal(item, value))),
  'list.sort()': sort,
  'list.reverse()': (list: List) => list.toReversed(),
  'list.distinct()': (list: List) => list.filter((item, i) => list.findIndex((other) => equal(item, other)) === i),
  'list.flatten()': flatten,
  'list.flatten(int)': flatten,
  'list.slice(int, int)': (list: List, start: bigint, end: bigint) =>
    start < 0 || start > end || end > list.length ? fail('index out of range') : list.slice(Number(start), Number(end)),
  '@lists.range(int)': (size: bigint) => {
    const length = Math.max(Number(size), 0);
    spend(length);
    return Array.from({ length }, (_, i) => BigInt(i));
  },
};
