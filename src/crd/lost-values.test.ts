import { expect, test } from 'vitest';
import { lostValues } from './lost-values.ts';

test.for([
  ['an equal object', { a: 1, b: [{ c: 'x' }] }, { a: 1, b: [{ c: 'x' }] }, []],
  ['a default where there was no value', {}, { a: 3 }, []],
  ['a dropped field', { a: { b: 1, c: 2 } }, { a: { c: 2 } }, ['v1.spec.a.b']],
  ['zero values', { a: 0, b: false, c: '', d: null }, {}, ['v1.spec.a', 'v1.spec.b', 'v1.spec.c', 'v1.spec.d']],
  ['an empty selector or list', { a: {}, b: [] }, {}, ['v1.spec.a', 'v1.spec.b']],
  ['a default in place of a value', { a: 0, b: false }, { a: 3, b: true }, ['v1.spec.a', 'v1.spec.b']],
  ['a value of another type', { a: 1 }, { a: '1' }, ['v1.spec.a']],
  ['a field of several items', { a: [{ b: 1 }, { b: 2 }] }, { a: [{}, {}] }, ['v1.spec.a[].b']],
  ['a shorter list', { a: [1, 2] }, { a: [1] }, ['v1.spec.a']],
])('%s', ([, before, after, paths]) => expect(lostValues('v1', { spec: before }, { spec: after })).toEqual(paths));

test('status may change, and so may the text of an annotation, but no label may vanish', () => {
  const before = { metadata: { labels: { team: 'a' }, annotations: { at: '1' } }, status: { ready: true } };
  expect(lostValues('v1', before, { metadata: { annotations: { at: '2' } } })).toEqual(['v1.metadata.labels.team']);
});
