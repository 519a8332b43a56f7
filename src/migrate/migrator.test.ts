import { expect, test } from 'vitest';
import { judgeLeftovers } from './migrator.ts';
import { Leftovers } from './pass.ts';

test.for([
  [[], true, undefined],
  [['conflict'], true, 'passing'],
  [['conflict', 'admission'], true, 'lasting'],
  [['schema'], true, 'lasting'],
  [['namespace'], true, 'lasting'],
  [['admission', 'lossy-webhook'], true, 'unsafe'],
  [['conversion'], true, 'unsafe'],
  [['conversion'], false, 'passing'],
])('objects that are left for %j, with a move of the storage version: %s', ([kinds, movesStorage, expected]) => {
  const left = new Leftovers();
  for (const kind of kinds) left.add({ metadata: { name: kind } }, { kind, cause: kind });
  expect(judgeLeftovers(left, movesStorage)).toBe(expected);
});
