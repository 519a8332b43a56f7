import { expect, test } from 'vitest';
import { object, text } from '../../../testing/charts.ts';
import { schemasToRetryWith } from './retry.ts';

const SCHEMA = object({
  spec: object({
    colour: text,
    'a.b': text,
    ports: { type: 'array', items: object({ name: text }) },
    zones: { type: 'object', additionalProperties: object({ size: text }) },
    labels: { type: 'object', additionalProperties: text },
    free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  }),
});
const needed = (field, schema = SCHEMA) => ({ apiVersion: 'example.com/v1', kind: 'Widget', field, schema });

test.for([
  ['', true],
  ['.spec.colour', true],
  ['.spec.colours', false],
  ['.spec.constructor', false],
  ['.spec.a.b', true],
  ['.spec.ports[].name', true],
  ['.spec.ports[].host', false],
  ['.spec.zones.eu.west.size', true],
  ['.spec.zones.eu.shape', false],
  ['.spec.labels.team', true],
  ['.spec.free.anything', true],
])('a release that lacked %j is retried: %s', ([field, isRetried]) => {
  expect(schemasToRetryWith([needed(field)], [])).toHaveLength(isRetried ? 1 : 0);
});

test('a release waits for all that it lacks', () => {
  expect(schemasToRetryWith([needed('.spec.colour'), { ...needed(''), schema: undefined }], [])).toEqual([]);
});

test('a release is retried once for each schema', () => {
  const ids = schemasToRetryWith([needed('.spec.colour'), needed('')], []);
  expect(ids).toHaveLength(1);
  expect(schemasToRetryWith([needed('.spec.colour')], ids)).toEqual([]);
  expect(schemasToRetryWith([needed('.spec.colour', { ...SCHEMA, required: ['spec'] })], ids)).toHaveLength(1);
});
