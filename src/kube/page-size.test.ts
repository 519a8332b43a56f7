import { expect, test } from 'vitest';
import { afterFailure, afterSuccess, maxPageBytes } from './page-size.ts';

const MIB = 1024 * 1024;

test.for([
  ['small objects double it', 20, false, 1000, 10, 40],
  ['it never passes 500', 320, false, 1000, 10, 500],
  ['after a failure it grows by a quarter', 20, true, 1000, 10, 25],
  ['a page of one grows too', 1, true, 1000, 10, 2],
  ['a slow page does not grow', 20, false, 1000, 6000, 20],
  ['large objects shrink it', 20, false, 150_000, 10, 6],
  ['the largest objects come one by one', 2, false, 1.4 * MIB, 10, 1],
])('the limit after a page that arrived: %s', ([, limit, hasFailed, objectBytes, tookMs, next]) => {
  const cost = { objects: limit, bytes: limit * objectBytes, tookMs };
  expect(afterSuccess({ limit, hasFailed }, cost, 4 * MIB).limit).toBe(next);
});

test('a failure halves the limit, down to one object', () => {
  expect([500, 5, 1].map((limit) => afterFailure({ limit, hasFailed: false }).limit)).toEqual([250, 2, 1]);
});

test('lists that run at the same time get smaller pages', () => {
  expect([1, 4, 16, 1000].map((lists) => maxPageBytes(lists) / MIB)).toEqual([4, 4, 1, 0.25]);
});
