import { expect, test } from 'vitest';
import { parseSelector } from './selector.ts';

const LABELS = { none: undefined, a: { 'x.io/key': 'a' }, b: { 'x.io/key': 'b', tier: '' } };

test.for([
  ['', ['none', 'a', 'b']],
  ['x.io/key', ['a', 'b']],
  ['!x.io/key', ['none']],
  ['x.io/key == a', ['a']],
  ['x.io/key!=a', ['none', 'b']],
  ['tier=', ['b']],
  ['x.io/key in (a, b), !tier', ['a']],
  ['x.io/key notin (a,c)', ['none', 'b']],
  ['constructor', []],
])('%j selects %j', ([selector, expected]) => {
  expect(Object.keys(LABELS).filter((name) => parseSelector(selector)(LABELS[name]))).toEqual(expected);
});
