import { expect, test } from 'vitest';
import { crd, integer, text, version } from '../../../testing/charts.ts';
import { formsThatKeep } from './keeping.ts';

const [PLAIN, COLOURED] = [{ size: integer }, { size: integer, colour: text }];
const WEBHOOK = { strategy: 'Webhook', webhook: { clientConfig: { url: 'https://convert.invalid' } } };
const specOf = (versions, conversion?) => crd('Widget', 'example.com', {}, { versions, conversion }).spec;
const second = (fields) => version('v2', fields, { storage: false });
const fieldsByVersion = ({ versions }) =>
  versions.map(({ schema }) => Object.keys(schema.openAPIV3Schema.properties.spec.properties).sort().join());
const inUse = (...paths) => paths.map((path) => ({ path, cause: 'removed' }));

test.for([
  ['a field in use', [version('v1', PLAIN)], undefined, inUse('v1.spec.colour'), ['colour,size']],
  ['every field, if the objects are unknown', [version('v1', {})], undefined, undefined, ['colour,size']],
  ['only the field in use', [version('v1', {})], undefined, inUse('v1.spec.size'), ['size']],
  [
    'the field in a new version too, without a webhook',
    [version('v1', PLAIN), second({ ...PLAIN, shape: text })],
    undefined,
    inUse('v1.spec.colour'),
    ['colour,size', 'colour,shape,size'],
  ],
  [
    'the field in its own version alone, with a webhook',
    [version('v1', PLAIN), second({ shape: text })],
    WEBHOOK,
    inUse('v1.spec.colour'),
    ['colour,size', 'shape'],
  ],
  [
    'one schema for versions that share one, also with a webhook',
    [version('v1', PLAIN), second(PLAIN)],
    WEBHOOK,
    inUse('v1.spec.colour'),
    ['colour,size', 'colour,size'],
  ],
])('the closest form keeps %s', ([, versions, conversion, losses, expected]) => {
  const live = { metadata: {}, spec: specOf([version('v1', COLOURED)]), status: { storedVersions: ['v1'] } };
  expect(fieldsByVersion(formsThatKeep(specOf(versions, conversion), live, losses)[0])).toEqual(expected);
});

test('an update that prunes nothing needs no other form', () => {
  const live = { metadata: {}, spec: specOf([version('v1', COLOURED)]), status: { storedVersions: ['v1'] } };
  expect(formsThatKeep(specOf([version('v1', PLAIN)]), live, [])).toEqual([]);
});
