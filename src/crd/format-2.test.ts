import { expect, test } from 'vitest';
import { crd, object, text } from '../../testing/charts.ts';
import { fenceWriter, manifestWithVersions, withoutFences } from './format-2.ts';

const FENCED = { ...text, not: {} };
const specOf = (field) => crd('Widget', 'example.com', { a: field }).spec;
const allowing = (value) => ({ not: { not: { enum: [value] } } });
const list = (items) => ({ type: 'array', items });
const map = (additionalProperties) => ({ type: 'object', additionalProperties });
const NESTED = object({ b: { ...text, default: 'x' } }, { default: {} });

test.for([
  ['a fence', FENCED, text, ['v1.spec.a']],
  ['one around a default', { ...text, default: 'x', ...allowing('x') }, { ...text, default: 'x' }, ['v1.spec.a']],
  ['one around nested defaults', { ...NESTED, ...allowing({ b: 'x' }) }, NESTED, ['v1.spec.a']],
  ['one in a list', list(object({ b: FENCED })), list(object({ b: text })), ['v1.spec.a[].b']],
  ['one in a map', map(object({ b: FENCED })), map(object({ b: text })), ['v1.spec.a.*.b']],
  ['one in another', object({ b: FENCED }, { not: {} }), object({ b: text }), ['v1.spec.a', 'v1.spec.a.b']],
  ['another kind of not', { ...text, not: { enum: ['x'] } }, undefined, []],
  ['a not that allows more than the default', { ...text, default: 'x', ...allowing('y') }, undefined, []],
  ['a field named not', object({ not: {} }), undefined, []],
  ['a list that may have no items', list(FENCED), undefined, []],
])('opening %s', ([, field, opened, paths]) =>
  expect(withoutFences(specOf(field))).toEqual({ versions: specOf(opened ?? field).versions, paths }),
);

test('a not stays if a copy of the chart has it, or if it is under status', () => {
  const live = specOf(object({ b: FENCED, c: FENCED }));
  live.versions[0].schema.openAPIV3Schema.properties.status = object({ d: FENCED });
  expect(withoutFences(live, [specOf(text), specOf(object({ b: FENCED, c: text }))]).paths).toEqual(['v1.spec.a.c']);
});

const stamp = (digest) => ({ 'flux-crds/chart': 'app@1.0.0', 'flux-crds/digest': digest });
const HELMS = { 'meta.helm.sh/release-name': 'app', 'meta.helm.sh/release-namespace': 'shop' };
const KEPT = { 'helm.sh/resource-policy': 'keep' };

test.for([
  ['is wide', stamp('abc+wide'), 3, 'flux-crds', true],
  ['serves a retired version', stamp('abc+v1alpha1'), 3, 'flux-crds', true],
  ['is wide, and was edited since', stamp('abc+wide'), 3, 'kubectl-edit', false],
  ['is narrowed', stamp('abc'), 9, 'flux-crds', false],
  ['has lost its stamp to an adoption', KEPT, 3, 'flux-crds', true],
  ['was written by Flux alone', KEPT, 9, 'helm-controller', false],
  ['is templated, and has changed often', { ...HELMS, ...KEPT }, 4, 'helm-controller', true],
  ['is templated, and was edited since', { ...HELMS, ...KEPT }, 4, 'kubectl-edit', false],
  ['is templated, and has not', { ...HELMS, ...KEPT }, 3, 'helm-controller', false],
  ['is templated, and was never guarded', HELMS, 9, 'helm-controller', false],
])('whether a CRD that %s may be fenced', ([, annotations, generation, manager, expected]) => {
  const managedFields = [{ manager, operation: 'Apply', fieldsV1: { 'f:spec': { 'f:versions': {} } } }];
  expect(fenceWriter({ annotations, generation, managedFields }) !== undefined).toBe(expected);
});

test('the apply that opens a fence has nothing that another manager has set', () => {
  const live = { metadata: { labels: { ours: 'a', theirs: 'b' } }, spec: { versions: [{ name: 'v1' }], scope: 'x' } };
  const fields = {
    'f:metadata': { 'f:labels': { '.': {}, 'f:ours': {}, 'f:gone': {} } },
    'f:spec': { 'f:versions': {} },
  };
  expect(manifestWithVersions(live, { fieldsV1: fields }, [{ name: 'v2' }])).toEqual({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { labels: { ours: 'a' } },
    spec: { versions: [{ name: 'v2' }] },
  });
});
