import { expect, test } from 'vitest';
import { parseHelmRelease, parseHelmReleaseManifest } from './parse-release.ts';

const release = (spec, metadata = {}) => ({ metadata: { name: 'app', ...metadata }, spec });
const parse = (spec, metadata?) => parseHelmReleaseManifest(release(spec, metadata), 'app.yaml');

test.for([
  [undefined, 'spec must be a map'],
  [{ releaseName: 7 }, 'spec.releaseName must be a string'],
  [{ values: 'a: 1' }, 'spec.values must be a map'],
  [{ valuesFrom: {} }, 'spec.valuesFrom must be a list'],
  [{ valuesFrom: [{ kind: 'configmap', name: 'a' }] }, 'spec.valuesFrom.0.kind must be ConfigMap or Secret'],
  [{ valuesFrom: [{ kind: 'Secret', name: 'a', key: 'b' }] }, 'spec.valuesFrom.0 has the unknown field key'],
  [{ valuesfrom: [] }, 'spec.valuesfrom must be spelled valuesFrom'],
])('a manifest with the spec %j is refused', ([spec, message]) => {
  expect(() => parse(spec)).toThrow(`app.yaml: the HelmRelease's ${message}`);
});

test('a null field counts as absent, except among the values', () => {
  expect(parse({ releaseName: null, values: { crds: null } }).spec).toEqual({ values: { crds: null } });
});

test('an annotation that is typed as a boolean or a number is read as text', () => {
  const annotations = { 'crds.migrate': true, 'crds.force': 2 };
  expect(parse({}, { annotations }).metadata.annotations).toEqual({ 'crds.migrate': 'true', 'crds.force': '2' });
});

test('a patch cannot name a file for kustomize to read', () => {
  const { spec } = parse({ postRenderers: [{ kustomize: { patches: [{ patch: '[]', path: '/etc/passwd' }] } }] });
  expect(spec.postRenderers).toEqual([{ kustomize: { patches: [{ patch: '[]' }] } }]);
});

test('what the API server has accepted is read, with its status', () => {
  const status = { history: [] };
  expect(parseHelmRelease({ ...release(undefined), status })).toMatchObject({ spec: {}, status });
  expect(parseHelmRelease(release({ values: 'text' })).spec.values).toBeUndefined();
  expect(parseHelmReleaseManifest({ ...release({}), status }, 'app.yaml').status).toBeUndefined();
});

const chartRef = { kind: 'OCIRepository', name: 'chart' };

test.for([
  [{ chartRef, novelty: 1, releaseName: null }, undefined],
  [{ chart: { kind: 'OCIRepository', spec: { url: 'oci://example.com/app' } } }, undefined],
  [
    { chartRef, dependsOn: 'db' },
    { reason: 'spec.dependsOn must be a list', possibleSources: [] },
  ],
  [
    { chartRef: { kind: 'Novelty', name: 'x' } },
    { reason: 'the kind of source in spec.chartRef is not known', possibleSources: ['a/a-app', 'a/x'] },
  ],
  [{ chartRef: 'x' }, { reason: 'spec.chartRef must be a map', possibleSources: ['a/a-app', 'a/x'] }],
  [
    { chartFrom: [{ name: 'x', namespace: 'b' }] },
    {
      reason: 'the kind of source in spec.chartFrom is not known',
      possibleSources: ['a/a-app', 'a/x', 'b/a-app', 'b/x'],
    },
  ],
])('what is not known of a release in a cluster with the spec %j', ([spec, unsupported]) => {
  expect(parseHelmRelease(release(spec, { namespace: 'a' })).unsupported).toEqual(unsupported);
});
