import { expect, test } from 'vitest';
import { integer, text, version } from '../../testing/charts.ts';
import { liveOf, specOf } from '../../testing/facts.ts';
import { compare } from './compare.ts';

const SIZE = { size: integer };
const MORE = { size: integer, color: text };
const withVersions = (...versions) => specOf({}, { versions });
const v1 = (fields, more) => withVersions(version('v1', fields, more));
const unstored = (name) => version(name, SIZE, { storage: false });
const named = (fields, names) => specOf(fields, { names: { kind: 'Widget', plural: 'widgets', ...names } });
const converting = (fields, name) =>
  specOf(fields, {
    conversion: { strategy: 'Webhook', webhook: { clientConfig: { service: { namespace: 'a', name } } } },
  });
const STATUS = { subresources: { status: {} } };
const COLUMN = { additionalPrinterColumns: [{ name: 'Size', type: 'integer', jsonPath: '.spec.size' }] };

test.for([
  ['adds a field', specOf(SIZE), specOf(MORE), true],
  ['adds a version', specOf(SIZE), withVersions(unstored('v1alpha2'), version('v1', SIZE)), true],
  ['adds a newer storage version', specOf(SIZE), withVersions(unstored('v1'), version('v2', SIZE)), true],
  ['adds a value', specOf({ a: { ...text, enum: ['x'] } }), specOf({ a: { ...text, enum: ['x', 'y'] } }), true],
  ['adds a field and a rule', specOf(SIZE), specOf({ ...MORE, size: { ...integer, minimum: 1 } }), true],
  ['adds a field and keeps the rest', v1(SIZE, { ...STATUS, ...COLUMN }), v1(MORE, { ...STATUS, ...COLUMN }), true],
  ['adds a field behind the same webhook', converting(SIZE, 'ours'), converting(MORE, 'ours'), true],
  ['is the same', specOf(SIZE), specOf(SIZE), false],
  ['has another description', specOf(SIZE), specOf({ size: { ...integer, description: 'x' } }), false],
  ['only drops a rule', specOf({ size: { ...integer, minimum: 1 } }), specOf(SIZE), false],
  ['lacks a field', specOf(SIZE), specOf({ color: text }), false],
  ['changes a type', specOf(SIZE), specOf({ ...MORE, size: text }), false],
  [
    'lacks a value',
    specOf({ a: { ...text, enum: ['x', 'y'] } }),
    specOf({ ...MORE, a: { ...text, enum: ['x'] } }),
    false,
  ],
  ['lacks a default', specOf({ size: { ...integer, default: 1 } }), specOf(MORE), false],
  ['lacks a version', withVersions(unstored('v1beta1'), version('v1', SIZE)), specOf(MORE), false],
  ['stores in an older version', specOf(SIZE), withVersions(version('v1beta1', SIZE), unstored('v1')), false],
  ['lacks a subresource', v1(SIZE, STATUS), specOf(MORE), false],
  ['lacks a column', v1(SIZE, COLUMN), specOf(MORE), false],
  ['lacks a selectable field', v1(SIZE, { selectableFields: [{ jsonPath: '.spec.size' }] }), specOf(MORE), false],
  ['lacks a short name', named(SIZE, { shortNames: ['w'] }), specOf(MORE), false],
  ['lacks the webhook', converting(SIZE, 'ours'), specOf(MORE), false],
  ['has another webhook', converting(SIZE, 'ours'), converting(MORE, 'theirs'), false],
])('whether a copy that %s is the fuller one', ([, live, desired, expected]) => {
  expect(compare(liveOf(live), desired).fuller).toBe(expected);
});
