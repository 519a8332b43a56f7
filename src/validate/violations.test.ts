import { expect, test } from 'vitest';
import { integer, object, text } from '../../testing/charts.ts';
import { integer as exact } from '../json.ts';
import { diffSchemas, mayInvalidate } from '../crd/diff.ts';
import { ViolationTally } from '../crd/violation-counts.ts';
import { rootSchema } from '../crd/schema.ts';
import { newViolations } from './violations.ts';

const root = (properties, version = {}) =>
  rootSchema({}, { schema: { openAPIV3Schema: object(properties) }, ...version });
const array = (items, more = {}) => ({ type: 'array', items, ...more });
const map = (additionalProperties) => ({ type: 'object', additionalProperties });
const rules = (...entries) => ({
  'x-kubernetes-validations': entries.map((rule) => (typeof rule === 'string' ? { rule } : rule)),
});
const words = (violations) => violations.map(({ path, kind, rule }) => `${path} ${kind}: ${rule}`);
const found = (before, after, spec) =>
  words(newViolations('v1', before && root({ spec: before }), root({ spec: after }))({ spec }));

const SET = { 'x-kubernetes-list-type': 'set' };
const KEYED = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['a'] };
const FREE = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const pair = object({ a: integer, b: integer });

test.for([
  [text, { maxLength: 2 }, '😀😀', 'abc', 'maxLength 2'],
  [text, { minLength: 1 }, 'a', '', 'minLength 1'],
  [text, { enum: ['a'] }, 'a', 'b', 'enum'],
  [text, { pattern: '(?i)^\\pL+\\z' }, 'É', 'a\n', 'pattern (?i)^\\pL+\\z'],
  [text, { format: 'date-time' }, '2024-02-29T00:00:00Z', '2023-02-29T00:00:00Z', 'format date-time'],
  [integer, { minimum: 1 }, 1, 0, 'minimum 1'],
  [integer, { maximum: 2, exclusiveMaximum: true }, 1, 2, 'exclusiveMaximum 2'],
  [integer, { maximum: 2 ** 53 }, exact(2n ** 53n), exact(2n ** 53n + 1n), `maximum ${2 ** 53}`],
  [integer, { multipleOf: 3 }, 6, 7, 'multipleOf 3'],
  [{ type: 'number' }, integer, 1, 1.5, 'type integer'],
  [array(text), { maxItems: 1 }, ['a'], ['a', 'b'], 'maxItems 1'],
  [array(text), SET, ['a', 'b'], ['a', 'a'], 'x-kubernetes-list-type set'],
  [array(pair), KEYED, [{ a: 1 }, { a: 2 }], [{ a: 1 }, { a: 1, b: 2 }], 'x-kubernetes-list-type map'],
  [map(text), { minProperties: 1 }, { a: '' }, {}, 'minProperties 1'],
  [pair, { oneOf: [{ required: ['a'] }, { required: ['b'] }] }, { a: 1 }, { a: 1, b: 1 }, 'oneOf'],
  [pair, { anyOf: [{ required: ['a'] }, { required: ['b'] }] }, { a: 1, b: 1 }, {}, 'anyOf'],
  [pair, { allOf: [{ properties: { a: { minimum: 1 } } }] }, { b: 0 }, { a: 0 }, 'allOf'],
  [pair, { not: { required: ['a'] } }, {}, { a: 1 }, 'not'],
  [pair, rules('self.a <=\n  self.b'), { a: 1, b: 1 }, { a: 1 }, 'rule self.a <= self.b'],
  [integer, rules({ rule: 'self > 0', message: 'too few' }), 1, 0, 'rule self > 0 (too few)'],
])('%j with %j takes %j and not %j', ([before, limit, good, bad, rule]) => {
  const after = { ...before, ...limit };
  expect([found(before, after, good), found(before, after, bad)]).toEqual([[], [`v1.spec invalid: ${rule}`]]);
  expect(mayInvalidate(diffSchemas('v1', before, after))).toBe(true);
});

const short = (maxLength) => ({ ...text, maxLength });
const withDefault = { ...pair.properties, c: { ...integer, default: 5 } };

test.for([
  ['a missing field', pair, { ...pair, required: ['a'] }, {}, ['v1.spec.a invalid: required']],
  ['a null that is dropped', pair, { ...pair, required: ['a'] }, { a: null }, ['v1.spec.a invalid: required']],
  ['a default that fills in', pair, object(withDefault, { required: ['c'] }), {}, []],
  ['a field that is pruned first', pair, object({ a: integer }, { maxProperties: 1 }), { a: 1, b: 1 }, []],
  ['a format that the server ignores', integer, { ...integer, format: 'uint8' }, 2 ** 31, []],
  ['a null item', array({ ...text, nullable: true }), array(text), [null], ['v1.spec[] invalid: type string']],
  ['many items, once', array(text), array(short(1)), ['ab', 'cd'], ['v1.spec[] invalid: maxLength 1']],
  ['a map, without its key', map(text), map(short(1)), { secret: 'ab' }, ['v1.spec.* invalid: maxLength 1']],
  ['a value that was invalid', short(2), short(1), 'abc', []],
  ['the same, for another reason', short(2), { ...short(2), pattern: '^$' }, 'abc', []],
  [
    'a new fault beside an old one',
    map(short(2)),
    map(short(1)),
    { a: 'abc', b: 'ab' },
    ['v1.spec.* invalid: maxLength 1'],
  ],
  ['a reworded rule', { ...pair, ...rules('has(self.a)') }, { ...pair, ...rules('self.?a.hasValue()') }, {}, []],
  [
    'a new rule beside a broken one',
    { ...pair, ...rules('has(self.a)') },
    { ...pair, ...rules('has(self.a)', 'has(self.b)') },
    {},
    ['v1.spec invalid: rule has(self.b)'],
  ],
  [
    'an old rule that sees a new default',
    { ...pair, maxProperties: 2 },
    object(withDefault, { maxProperties: 2 }),
    { a: 1, b: 1 },
    ['v1.spec invalid: maxProperties 2'],
  ],
  ['a transition rule', text, { ...text, ...rules('self != oldSelf') }, 'a', []],
  [
    'one that also runs on a create',
    { ...text, ...rules('oldSelf.hasValue()') },
    { ...text, ...rules({ rule: 'oldSelf.hasValue()', optionalOldSelf: true }) },
    'a',
    ['v1.spec invalid: rule oldSelf.hasValue()'],
  ],
  ['objects in a set', array(pair), array(pair, SET), [{ a: 1 }], ['v1.spec unappliable: x-kubernetes-list-type set']],
  ['no objects in a set', array(pair), array(pair, SET), [], []],
  ['another type', text, integer, 'a', ['v1.spec unappliable: type integer']],
  [
    'int-or-string',
    { type: 'number' },
    { 'x-kubernetes-int-or-string': true },
    1.5,
    ['v1.spec invalid: type int-or-string'],
  ],
  [
    'an embedded resource',
    FREE,
    { ...FREE, 'x-kubernetes-embedded-resource': true },
    { apiVersion: 'v1', metadata: { labels: { a: 'b c' } } },
    ['kind', 'metadata'].map((key) => `v1.spec.${key} invalid: x-kubernetes-embedded-resource`),
  ],
  [
    'an unknown function',
    map(text),
    map({ ...text, ...rules('f(self)') }),
    { a: '' },
    ['v1.spec.* unchecked: rule f(self)'],
  ],
  ['the same, with no value there', map(text), map({ ...text, ...rules('f(self)') }), {}, []],
  ['the same, unchanged', { ...text, ...rules('f(self)') }, { ...short(5), ...rules('f(self)') }, 'a', []],
  [
    'a pattern that is too large',
    text,
    { ...text, pattern: 'a{999}'.repeat(21) },
    'a',
    [`v1.spec unchecked: pattern ${'a{999}'.repeat(21)}`],
  ],
  ['a pattern that Go refuses', text, { ...text, pattern: '(?=a)' }, 'a', ['v1.spec unchecked: pattern (?=a)']],
  [
    'keys that JavaScript has',
    map(text),
    { ...map(text), required: ['constructor'] },
    {},
    ['v1.spec.constructor invalid: required'],
  ],
  [
    'a schema that is malformed',
    pair,
    { properties: { a: 1 }, required: 'a', enum: 1, not: [], ...rules(1, {}) },
    { a: 1 },
    [],
  ],
  ['no schema before', undefined, short(1), 'ab', ['v1.spec invalid: maxLength 1']],
])('%s', ([, before, after, spec, expected]) => {
  expect(found(before, after, spec)).toEqual(expected);
  if (before && expected.length > 0) expect(mayInvalidate(diffSchemas('v1', before, after))).toBe(true);
});

const int32 = { ...integer, format: 'int32' };
const FROM_1_36 = 'rejected from Kubernetes 1.36 on';

test.for([
  ['v1.36.2-eks-1', integer, int32, 2 ** 31, ['v1.spec invalid: format int32']],
  ['1.34', integer, int32, 2 ** 31, []],
  [undefined, integer, int32, 2 ** 31, [`v1.spec unchecked: format int32: ${FROM_1_36}`]],
  [undefined, integer, int32, 2 ** 31 - 1, []],
  [undefined, int32, { ...int32, minimum: 0 }, 2 ** 31, []],
  [undefined, int32, { ...int32, maximum: 1 }, 2 ** 31, ['v1.spec invalid: maximum 1']],
  ['1.36', { type: 'number' }, { type: 'number', format: 'float' }, 3.5e38, ['v1.spec invalid: format float']],
  ['1.36', int32, { ...int32, maximum: 2 ** 32 }, 1, ['v1.spec invalid: maximum 4294967296 does not fit format int32']],
])(
  'on Kubernetes %s, a change from %j to %j gives %d the findings %j',
  ([kubeVersion, before, after, spec, expected]) => {
    const violationsOf = newViolations('v1', root({ spec: before }), root({ spec: after }), kubeVersion);
    expect(words(violationsOf({ spec }))).toEqual(expected);
  },
);

test('a new field needs no look at the objects, even with a default, unless a rule can see that', () => {
  expect(mayInvalidate(diffSchemas('v1', pair, object(withDefault)))).toBe(false);
  const limited = (properties) => object(properties, { maxProperties: 2 });
  expect(mayInvalidate(diffSchemas('v1', limited({}), limited(pair.properties)))).toBe(false);
});

test("a limit on the object's name", () => {
  const before = root({});
  const after = root({ metadata: object({ name: short(3) }) });
  expect(mayInvalidate(diffSchemas('v1', before, after))).toBe(true);
  expect(words(newViolations('v1', before, after)({ metadata: { name: 'long' } }))).toEqual([
    'v1.metadata.name invalid: maxLength 3',
  ]);
});

test.for([
  [{}, short(1), ['v1.status invalid: maxLength 1']],
  [{ subresources: { status: {} } }, short(1), []],
  [{ subresources: { status: {} } }, integer, ['v1.status unappliable: type integer']],
])('the status of a version with %j, under %j', ([version, status, expected]) => {
  const violationsOf = newViolations('v1', root({ status: text }, version), root({ status }, version));
  expect(words(violationsOf({ status: 'ab' }))).toEqual(expected);
});

const times = (length, make) => Array.from({ length }, (_, i) => make(i));
const nested = (depth, wrap, leaf) => (depth === 0 ? leaf : wrap(nested(depth - 1, wrap, leaf)));

test.for([
  [
    'defaults that multiply',
    nested(20, (items) => array(items, { default: [null, null, null] }), { ...text, default: '' }),
    null,
  ],
  ['many branches for many items', array({ ...text, anyOf: times(5000, (i) => short(i)) }), times(50_000, () => '')],
  [
    'many rules for many items',
    array({ ...text, ...rules(...times(500, (i) => `size(self) <= ${i}`)) }),
    times(50_000, () => ''),
  ],
  ['a large pattern for a long text', { ...text, pattern: '(a|b){1000}$' }, 'ab'.repeat(400_000)],
])('%s are given up, and named as unchecked', ([, schema, spec]) => {
  expect(found(undefined, schema, spec)).toEqual(['v1 unchecked: the schema, which is too costly to try']);
});

test('the objects after one that is too costly are still tried', () => {
  const violationsOf = newViolations('v1', undefined, root({ spec: { ...text, pattern: '^(a|b){200}' } }));
  const kinds = ['ab'.repeat(500_000), 'c'].map((spec) => violationsOf({ spec })[0].kind);
  expect(kinds).toEqual(['unchecked', 'invalid']);
});

test('the tally counts objects, and names the first few', () => {
  const tally = new ViolationTally();
  const violation = { path: 'v1.spec', rule: 'enum', kind: 'invalid' };
  for (const name of 'abcd') tally.add({ metadata: { namespace: 'shop', name } }, [violation, violation]);
  expect(tally.findings).toEqual([{ ...violation, count: 4, objects: ['shop/a', 'shop/b', 'shop/c'] }]);
});
