import { expect, test } from 'vitest';
import { chartToPull } from '../preview/next-chart.ts';
import { readChartAddress } from './chart-address.ts';

const template = (kind, more = {}) => ({ chart: 'app', version: '1.x', sourceRef: { kind, name: 'charts' }, ...more });
const SOURCES = {
  'HelmRepository shop/charts': { url: 'https://shop.example.com' },
  'HelmRepository flux/charts': { url: 'oci://flux.example.com', insecure: true },
  'GitRepository shop/charts': { url: 'https://git.example.com' },
  'OCIRepository shop/app': { url: 'oci://example.com/app', ref: { digest: 'sha256:1', semverFilter: 'rc' } },
  'HelmChart flux/app': template('HelmRepository', { valuesFiles: ['a.yaml'], ignoreMissingValuesFiles: true }),
  'ExternalArtifact shop/app': {},
};
const addressOf = (spec) =>
  readChartAddress(
    { namespace: 'shop', name: 'app' },
    spec,
    async ({ kind, namespace, name }) => SOURCES[`${kind} ${namespace}/${name}`],
  );
const sourceOf = async (spec, version?) => chartToPull(await addressOf(spec), version);
const inline = (...args) => ({ chart: { spec: template(...args) } });
const referring = (kind, more?) => ({ chartRef: { kind, name: 'app', ...more } });

test.for([
  [{}, undefined, '1.x'],
  [{}, '2.0.0', '2.0.0'],
  [{ version: 2.1 }, undefined, '2.1'],
  [{ version: undefined }, undefined, '*'],
  [{ version: '${VERSION}' }, '2.0.0', '2.0.0'],
])('spec.chart with %j and --chart-version %s pulls %s', async ([more, given, version]) => {
  expect(await sourceOf(inline('HelmRepository', more), given)).toMatchObject({
    location: { url: 'https://shop.example.com', insecure: false },
    chart: { name: 'app', version },
  });
});

test("a HelmChart's source is in the HelmChart's namespace, and its valuesFiles count", async () => {
  expect(await sourceOf(referring('HelmChart', { namespace: 'flux' }), '2.0.0')).toMatchObject({
    location: { url: 'oci://flux.example.com', insecure: true },
    chart: { name: 'app', version: '2.0.0', valuesFiles: ['a.yaml'], ignoreMissing: true },
  });
});

test.for([
  [undefined, { digest: 'sha256:1', semverFilter: 'rc' }],
  ['2.0.0', { semver: '2.0.0' }],
  ['v2.0.0-beta.1', { semver: 'v2.0.0-beta.1' }],
  ['2.0.0+7', { tag: '2.0.0_7' }],
  ['2.0.0_7', { tag: '2.0.0_7' }],
  ['2.x', { semver: '2.x', semverFilter: 'rc' }],
  ['2.1', { semver: '2.1', semverFilter: 'rc' }],
  ['>=2 <3', { semver: '>=2 <3', semverFilter: 'rc' }],
  ['latest', { tag: 'latest' }],
  ['sha256:2', { digest: 'sha256:2' }],
])('--chart-version %s gives an OCIRepository the ref %j', async ([version, ref]) => {
  expect((await sourceOf(referring('OCIRepository'), version)).location.ref).toEqual(ref);
});

test.for([
  [inline('GitRepository'), '2.0.0', 'GitRepository shop/charts, which has no versions to choose from'],
  [inline('Bucket'), '2.0.0', 'Bucket shop/charts, which has no versions to choose from'],
  [referring('ExternalArtifact'), '2.0.0', 'ExternalArtifact shop/app, which has no versions to choose from'],
  [inline('GitRepository'), undefined, 'from which plan cannot pull'],
  [referring('HelmChart'), '2.0.0', 'HelmChart shop/app is not in the cluster'],
  [inline('HelmRepository', { version: '${VERSION:=1}' }), undefined, 'the variable ${VERSION}'],
  [inline('HelmRepository', { sourceRef: undefined }), undefined, 'needs a kind and a name'],
  [{}, '2.0.0', 'either spec.chart or spec.chartRef'],
])('%j with --chart-version %s is an error', async ([spec, version, message]) => {
  await expect(sourceOf(spec, version)).rejects.toThrow(message);
});

test('another version of a chart in Git is the same chart', async () => {
  expect(await addressOf(inline('GitRepository', { version: '2.0.0' }))).toEqual(
    await addressOf(inline('GitRepository')),
  );
});
