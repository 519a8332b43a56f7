import { expect, test } from 'vitest';
import { integer, object, text, version } from '../../testing/charts.ts';
import { liveOf, specOf } from '../../testing/facts.ts';
import { compare } from './compare.ts';
import { allVersionsStaying, keepAll, narrow, widen } from './widen.ts';

const PRESERVE = { 'x-kubernetes-preserve-unknown-fields': true };
const list = (items, more = {}) => ({ type: 'array', items, ...more });
const map = (additionalProperties) => ({ type: 'object', additionalProperties });
const rules = (...all) => ({ 'x-kubernetes-validations': all.map((rule) => ({ rule })) });
const KEYED = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['id'] };
const fieldOf = (spec, index = 0) => spec.versions[index].schema.openAPIV3Schema.properties.spec.properties.a;
const wide = (chart, live, holdStorage = false) =>
  widen(chart, liveOf(live), { keep: keepAll, versions: allVersionsStaying(live), holdStorage });

test.for([
  ['a field', text, undefined, text],
  ['one in a list', list(object({ b: text })), list(object({ c: text })), list(object({ b: text, c: text }))],
  ['one in a map', map(object({ b: text })), map(object({})), map(object({ b: text }))],
  ['unknown keys', object({}, PRESERVE), object({ b: object({}) }), object({ b: object({}, PRESERVE) }, PRESERVE)],
  ["a map's keys", map(text), object({ b: text }), object({ b: text }, PRESERVE)],
  ['a null', { ...text, nullable: true }, text, { ...text, nullable: true }],
  ["an enum's values", { ...text, enum: ['x', 'y'] }, { ...text, enum: ['z'] }, { ...text, enum: ['z', 'x', 'y'] }],
  [
    'only the rules across fields that both have',
    object({ b: text, k: text }, { required: ['b', 'k'], ...rules('has(self.b)', 'true') }),
    object(
      { c: { ...text, maxLength: 1 }, k: text },
      { required: ['c', 'k'], oneOf: [{ required: ['c'] }], ...rules('has(self.c)', 'true') },
    ),
    object({ b: text, c: { ...text, maxLength: 1 }, k: text }, { required: ['k'], ...rules('true') }),
  ],
  [
    "a list's keys required",
    list(object({ b: text })),
    list(object({ id: text, c: text }, { required: ['id', 'c'] }), KEYED),
    list(object({ id: text, b: text, c: text }, { required: ['id'] }), KEYED),
  ],
])('the wide form keeps %s', ([, before, after, expected]) => {
  const live = specOf({ a: before });
  const result = wide(specOf(after ? { a: after } : {}), live);
  expect(fieldOf(result)).toEqual(expected);
  expect(compare(liveOf(live), result).changes.filter(({ kind }) => /removed|pruned|nullable/.test(kind))).toEqual([]);
});

test('a chart that takes nothing away is written as it is', () => {
  const chart = specOf({ a: { ...text, maxLength: 1 }, b: object({ c: text }, { required: ['c'] }) });
  expect(wide(chart, specOf({ a: text }))).toBe(chart);
});

test.for([
  ['enter a new storage version', false, 'v2', text],
  ['enter a new version through which a write would prune them', true, 'v1', text],
])('kept paths %s', ([, holdStorage, storage, field]) => {
  const chart = specOf({}, { versions: [version('v1', {}, { storage: false }), version('v2', {})] });
  const result = wide(chart, specOf({ a: text }), holdStorage);
  expect([result.versions.find((entry) => entry.storage).name, fieldOf(result, 1)]).toEqual([storage, field]);
});

test.for([
  ['removes an unused field', text, undefined, [], undefined],
  [
    'removes one with nested defaults',
    object({ b: { ...text, default: 'x' } }, { default: {} }),
    undefined,
    [],
    undefined,
  ],
  ['keeps one that is used', text, undefined, ['v1.spec.a'], text],
  ['is not fooled by a longer name', text, undefined, ['v1.spec.ab'], undefined],
  ['keeps unknown keys that are used', object({}, PRESERVE), object({}), ['v1.spec.a.key'], object({}, PRESERVE)],
  ['prunes them if not', object({}, PRESERVE), object({}), [], object({})],
  [
    'goes field by field in a map',
    map(object({ b: text, c: text })),
    map(object({})),
    ['v1.spec.a.*.b'],
    map(object({ b: text })),
  ],
  ['keeps all if the objects cannot be read', text, undefined, ['any field'], text],
])('narrowing %s', ([, before, after, used, expected]) => {
  const chart = specOf({ size: integer, ...(after && { a: after }) });
  const narrowing = { used, unserveFirst: true, versions: [], holdStorage: false };
  expect(fieldOf(narrow(chart, liveOf(specOf({ a: before })), narrowing).spec)).toEqual(expected);
});
