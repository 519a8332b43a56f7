import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { archiveOf, chart, crd, integer, text, writeFolder, yaml } from '../../testing/charts.ts';
import { sharedKube } from '../../testing/fixture.ts';
import { cli, scratch } from '../../testing/process.ts';

const folder = scratch();
afterAll(() => rmSync(folder, { recursive: true }));

const named = (kind, fields?) => crd(kind, 'list.example.com', fields);
const folderOf = ({ name, files }) => writeFolder(join(folder, name), files);
const app = chart('app', '1.0.0', {
  crds: [named('Widget'), { ...named('Old'), apiVersion: 'apiextensions.k8s.io/v1beta1' }],
  templates: [`{{ if .Values.subchart.enabled }}\n${yaml(named('Templated'))}{{ end }}`],
  dependencies: [{ name: 'subchart', version: '1.0.0', condition: 'subchart.enabled' }],
  subcharts: [chart('subchart', '1.0.0', { crds: [named('Gadget')] })],
  values: { subchart: { enabled: false } },
});
const path = folderOf(app);
const names = async (args, input?) =>
  (await cli(['list', ...args, '-o', 'name'], { input })).stdout.replaceAll('.list.example.com', '');

test('the table says why each CRD is in or out', async () => {
  expect((await cli(['list', path])).stdout.replace(/ {2,}/g, ' | ')).toBe(`\
NAME | CHART | STATUS
gadgets.list.example.com | app/subchart | skipped: subchart.enabled is false
olds.list.example.com | app | skipped: its apiVersion is apiextensions.k8s.io/v1beta1, which Kubernetes removed in 1.22; \
only apiextensions.k8s.io/v1 can be applied
widgets.list.example.com | app | included: always included
`);
  expect(JSON.parse((await cli(['list', path, '-o', 'json'])).stdout)[0]).toEqual({
    name: 'gadgets.list.example.com',
    kind: 'CustomResourceDefinition',
    chart: 'app/subchart',
    file: 'app/subchart/crds/gadgets.yaml',
    templated: false,
    status: 'disabled',
    reason: 'subchart.enabled is false',
  });
});

test('values, exclusions and templates apply to an archive as to a folder', async () => {
  const archive = join(folder, 'app.tgz');
  writeFileSync(archive, await archiveOf(app));
  const on = '\uFEFF---\r\n---\r\nsubchart:\r\n  enabled: Yes\r\n';
  for (const source of [path, archive]) {
    expect(await names([source, '-f', '-'], on)).toBe('gadgets\nwidgets\n');
    expect(await names([source, '--set', 'subchart.enabled=false', '-f', '-'], on)).toBe('widgets\n');
    expect(await names([source, '--set=subchart.enabled=true', '--templates', '--exclude=w*'])).toBe(
      'gadgets\ntemplateds\n',
    );
  }
});

test("templates see Kubernetes' own kinds and those of crds/, as they do in a cluster", async () => {
  const behind = (api, kind) => `{{- if .Capabilities.APIVersions.Has "${api}" }}\n${yaml(named(kind))}{{- end }}`;
  const templates = [
    behind('batch/v1/CronJob', 'Schedule'),
    behind('list.example.com/v1/Widget', 'Gadget'),
    behind('policy/v1beta1/PodSecurityPolicy', 'Relic'),
  ];
  const source = folderOf(chart('asking', '1.0.0', { crds: [named('Widget')], templates }));
  expect(await names([source, '--templates'])).toBe('gadgets\nschedules\nwidgets\n');
  expect(await names([source, '--templates', '--kube-version=1.24.0'])).toBe('gadgets\nrelics\nschedules\nwidgets\n');
});

test('kubectl apply --server-side takes -o yaml, with every value as the chart has it', async () => {
  const words = ['y', 'no', 'on', '1_000', '0755', '1e3', '0x1F', '~', '=', '2001-01-01', '1:30', '<<'];
  const fields = { y: { ...text, enum: words }, size: { ...integer, format: 'int64', default: 'BIG' } };
  const source = JSON.stringify(named('Tricky', fields)).replace('"BIG"', '9223372036854775807');
  const { stdout } = await cli(['list', folderOf(chart('tricky', '1.0.0', { crds: [source] })), '-o', 'yaml']);
  const applied = await sharedKube().kubectl(
    ['apply', '--server-side', '--dry-run=server', '-o', 'json', '-f', '-'],
    stdout,
  );
  expect(JSON.parse(applied).spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.y.enum).toEqual(words);
  expect(applied).toContain('"default": 9223372036854775807');
});

test.for([
  [['list', join(folder, 'absent')], /absent/],
  [['list', path, '--set', 'a'], /--set a/],
  [['list', path, '--templates', '--helm-binary=/nonexistent'], /needs the helm program/],
  [['list', path, '-o', 'xml'], /table, name, yaml, json/],
  [['plan'], /name a chart/],
  [['run', '--gate-addr=0.0.0.0:9441'], /must be a loopback address/],
])('%j exits 2 with one line', async ([args, message]) => {
  const { code, stdout, stderr } = await cli(args);
  expect([code, stdout, stderr.trim().split('\n')]).toEqual([2, '', [expect.stringMatching(message)]]);
});

const helmRelease = (name, spec, metadata = {}) => ({
  apiVersion: 'helm.toolkit.fluxcd.io/v2',
  kind: 'HelmRelease',
  metadata: { name, namespace: 'apps', ...metadata },
  spec: { chart: { spec: { chart: 'app' } }, ...spec },
});
const documents = (...objects) => objects.map(yaml).join('---\n');
const ON = { subchart: { enabled: true } };
const FROM = { valuesFrom: [{ kind: 'Secret', name: 'switch', valuesKey: 'on', targetPath: 'subchart.enabled' }] };
const SWITCH = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'switch' }, stringData: { on: 'true' } };
const OTHER = helmRelease('other', { chart: { spec: { chart: 'other' } } });

test.for([
  ['its values', documents(helmRelease('app', { values: ON })), []],
  ['CRLF, a BOM and empty documents', `\uFEFF---\n${documents(helmRelease('app', { values: ON }), '')}`, []],
  ['valuesFrom beside it', documents(SWITCH, helmRelease('app', FROM)), []],
  ['--set over it', documents(helmRelease('app', { values: null })), ['--set=subchart.enabled=true']],
  ['the one that has the chart', documents(OTHER, helmRelease('app', { values: ON })), []],
  [
    "the one that is named, from kubectl's list",
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [helmRelease('a'), helmRelease('b', { values: ON })] }),
    ['--release-name=b'],
  ],
])('a HelmRelease in place of values: %s', async ([, file, args]) => {
  expect(await names([path, '-f', '-', ...args], file.replaceAll('\n', '\r\n'))).toBe('gadgets\nwidgets\n');
});

test("a HelmRelease's names and annotations count, and flags win", async () => {
  const template = JSON.stringify(named('Thing')).replaceAll(
    'things',
    '{{ .Release.Namespace }}.{{ .Release.Name }}.things',
  );
  const source = folderOf(chart('named', '1.0.0', { crds: [named('Widget')], templates: [template] }));
  const annotations = { 'crds.exclude': 'widgets.*', 'crds.templates': true };
  const file = documents(helmRelease('app', { targetNamespace: 'shop' }, { annotations }));
  expect(await names([source, '-f', '-'], file)).toBe('shop.shop-app.things\n');
  expect(await names([source, '-f', '-', '--release-name=x', '-n', 'y', '--exclude=z*'], file)).toBe(
    'widgets\ny.x.things\n',
  );
  expect(await names([source, '--templates', '--exclude=w*'])).toBe('default.release-name.things\n');
});

test.for([
  [2, /Secret switch is not among the files/, helmRelease('app', FROM)],
  [2, /Secret switch .* is encrypted/, helmRelease('app', FROM), { ...SWITCH, sops: {} }],
  [2, /2 HelmReleases \(apps\/a, apps\/b\); choose one/, helmRelease('a'), helmRelease('b')],
  [2, /more than once/, helmRelease('a'), helmRelease('a')],
  [2, /spec.values must be a map/, helmRelease('app', { values: 'a: b' })],
  [2, /spec.Values must be spelled values/, helmRelease('app', { Values: ON })],
  [2, /kind: HelmRelease/, { ...helmRelease('app', { values: ON }), kind: 'helmrelease' }],
  [0, /Secret switch .* optional/, helmRelease('app', { valuesFrom: [{ ...FROM.valuesFrom[0], optional: true }] })],
  [0, /subchart.enabled is not substituted/, helmRelease('app', { values: { subchart: { enabled: '${ON}' } } })],
  [0, /pass ha.yaml with -f/, helmRelease('app', { chart: { spec: { chart: 'app', valuesFiles: ['ha.yaml'] } } })],
])('a HelmRelease that cannot be followed exits %i with %s', async ([code, message, ...objects]) => {
  const result = await cli(['list', path, '-f', '-'], { input: documents(...objects) });
  expect([result.code, result.stderr.trim().split('\n')]).toEqual([code, [expect.stringMatching(message)]]);
});
