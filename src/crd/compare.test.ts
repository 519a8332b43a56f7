import { expect, test } from 'vitest';
import { integer, object, text, version } from '../../testing/charts.ts';
import { liveOf, RELEASE, specOf } from '../../testing/facts.ts';
import { compare } from './compare.ts';
import { formatChangePath } from './diff.ts';
import { belongsTo, LossTally } from './losses.ts';

const OPEN = object({}, { 'x-kubernetes-preserve-unknown-fields': true });
const oneOf = (...values) => ({ ...text, enum: values });
const list = (items) => ({ type: 'array', items });
const between = (before, after) => compare(liveOf(specOf(before)), specOf(after));

test.for([
  ['blanks', { a: text }, { a: { ...text, nullable: false, description: '' } }, '', 'same'],
  ['a description', { a: text }, { a: { ...text, description: 'x' } }, '', ''],
  ['a new field', {}, { a: text }, 'added v1.spec.a', 'needed'],
  ['a removed one', { a: text }, {}, 'removed v1.spec.a', 'older suspect'],
  ['a rename', { a: text }, { b: text }, 'removed v1.spec.a, added v1.spec.b', 'needed suspect'],
  ['in a list', { a: list(object({ b: text })) }, { a: list(object({})) }, 'removed v1.spec.a[].b', 'older suspect'],
  ['a new type', { a: text }, { a: integer }, 'retyped v1.spec.a', 'needed suspect'],
  ['a wider type', { a: integer }, { a: { type: 'number' } }, 'relaxed v1.spec.a', 'needed'],
  ['pruning', { a: OPEN }, { a: object({}) }, 'pruned v1.spec.a.*', 'older suspect'],
  ['a default', { a: text }, { a: { ...text, default: 'x' } }, 'default v1.spec.a', 'needed'],
  ['a bound', { a: text }, { a: { ...text, maxLength: 1 } }, 'tightened v1.spec.a', ''],
  ['a first enum', { a: text }, { a: oneOf('x') }, 'tightened v1.spec.a', ''],
  ['more enum values', { a: oneOf('x') }, { a: oneOf('x', 'y') }, 'relaxed v1.spec.a', 'needed'],
  ['fewer', { a: oneOf('x', 'y') }, { a: oneOf('x') }, 'tightened v1.spec.a', 'older'],
  ['others', { a: oneOf('x', 'y') }, { a: oneOf('x', 'z') }, 'tightened v1.spec.a', 'needed'],
])('%s', ([, before, after, changes, traits]) => {
  const { same, older, needed, inspections, ...found } = between(before, after);
  expect(found.changes.map((change) => `${change.kind} ${formatChangePath(change)}`).join(', ')).toBe(changes);
  const flags = Object.entries({ same, older, needed, suspect: inspections.length > 0 });
  expect(flags.flatMap(([name, set]) => (set ? [name] : [])).join(' ')).toBe(traits);
});

test.for([
  ['a scope', { scope: 'Cluster' }, { needed: true }],
  ['a subresource', { versions: [version('v1', {}, { subresources: { status: {} } })] }, { needed: true }],
  ['a stored version', { versions: [version('v2', {})] }, { storedVersionsRemoved: ['v1'] }],
  ['the last served version', { versions: [version('v1', {}, { served: false })] }, { leavesNoneServed: true }],
])('%s changes', ([, more, expected]) => expect(compare(liveOf(specOf({})), specOf({}, more))).toMatchObject(expected));

const HELMS = { annotations: { 'meta.helm.sh/release-name': 'app', 'meta.helm.sh/release-namespace': 'shop' } };

test.for([
  ['an unset field', { a: text }, {}, {}, {}, []],
  ['an empty string', { a: text }, {}, { a: '' }, {}, ['v1.spec.a removed']],
  ['a null', { a: { ...text, nullable: true } }, { a: text }, { a: null }, {}, ['v1.spec.a removed']],
  ['an unknown key', { a: OPEN }, { a: object({ b: text }) }, { a: { b: 'x', c: 1 } }, {}, ['v1.spec.a.c removed']],
  ['an old default', { a: { ...text, default: 'x' } }, {}, { a: 'x' }, {}, ['v1.spec.a removed default']],
  ["the release's own", { a: text }, {}, { a: 'x' }, HELMS, ['v1.spec.a removed own-objects']],
  [
    "an operator's copy",
    { a: text },
    {},
    { a: 'x' },
    { ...HELMS, ownerReferences: [{ controller: true }] },
    ['v1.spec.a removed'],
  ],
  ['an old type', { a: text }, { a: integer }, { a: '1' }, HELMS, ['v1.spec.a retyped']],
])('what is lost of %s', ([, before, after, spec, metadata, expected]) => {
  const tally = new LossTally((stored) => belongsTo(RELEASE, stored));
  tally.add({ metadata: { name: 'first', ...metadata }, spec }, between(before, after).inspections);
  expect(tally.losses.map(({ path, cause, exemption = '' }) => `${path} ${cause} ${exemption}`.trim())).toEqual(
    expected,
  );
});
