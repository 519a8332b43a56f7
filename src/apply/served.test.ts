import { expect, test } from 'vitest';
import { ApiError } from '../errors.ts';
import { isDiscovered, lastSchemaChange, schemaShownBy } from './served.ts';

test.for([
  [['v1/widgets', 'v2/widgets'], true],
  [['v1/widgets'], false],
  [['v1/widgets', 'v2/gadgets'], false],
  [['v1/widgets', 'v2/widgets', 'v1beta1/widgets'], false],
])('discovery with %j shows a CRD that serves v1 and v2, and no longer v1beta1: %s', ([listed, expected]) => {
  const expectation = { group: 'example.com', plural: 'widgets', versions: ['v1', 'v2'], unserved: ['v1beta1'] };
  expect(isDiscovered(expectation, new Set(listed.map((path) => `example.com/${path}`)))).toBe(expected);
});

const unknown = (...fields) =>
  new ApiError(400, `strict decoding error: ${fields.map((field) => `unknown field "${field}"`).join(', ')}`);
const [ADDS, REMOVES] = [{ unknownFields: 1 }, { unknownFields: 2 }];

test.for([
  ['an added field that is known', unknown('metadata.probe'), ADDS, 'new'],
  ['an added field that is not known yet', unknown('metadata.probe', 'spec.color'), ADDS, 'old'],
  ['a removed field that is gone', unknown('metadata.probe', 'spec.color'), REMOVES, 'new'],
  ['a removed field that is still known', unknown('metadata.probe'), REMOVES, 'old'],
  ['a missing permission', new ApiError(403, 'cannot create resource "widgets"'), ADDS, undefined],
  ['another bad request', new ApiError(400, 'the namespace does not match'), ADDS, undefined],
  ['an object that was accepted', { kind: 'Widget' }, ADDS, undefined],
])('the schema that a probe shows with %s', ([, answer, probe, expected]) => {
  expect(schemaShownBy(answer, probe)).toBe(expected);
});

const update = (resourceVersion, changes = [{}]) => ({ expectation: { changes }, written: { resourceVersion } });

test.for([
  ['the latest, whatever the order of the answers', [update('10'), update('9')], '10'],
  ['none that left the schema alone', [update('7'), update('8', [])], '7'],
  ['none at all if no schema changed', [update('8', [])], undefined],
])('the update to wait for is %s', ([, updates, expected]) => {
  expect(lastSchemaChange(updates)?.written.resourceVersion).toBe(expected);
});
