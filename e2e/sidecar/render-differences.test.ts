// Our render has no access to the cluster. Where that makes it differ from Helm's, the difference holds nothing.
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text, version, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { freePort } from '../../testing/ports.ts';
import { until } from '../../testing/process.ts';
import { testVariants } from '../../testing/variants.ts';

const annotations = { 'crds.templates': 'true' };
const COLORED = { size: integer, color: text };
const has = (api) => `.Capabilities.APIVersions.Has "${api}"`;

testVariants([
  ['fails on an API that only our render has', () => `{{ if ${has('policy/v1beta1')} }}{{ fail "old" }}{{ end }}`],
  [
    'fails on what lookup does not find',
    () => '{{ if not (lookup "v1" "Namespace" "" "default") }}{{ fail "none" }}{{ end }}',
  ],
  [
    'gives our render a v1beta1 CRD',
    (world) =>
      yaml(world.crd('Old')).replace(
        'apiextensions.k8s.io/v1',
        `apiextensions.k8s.io/v1{{ if ${has('policy/v1beta1')} }}beta1{{ end }}`,
      ),
  ],
])('a template that %s gives CRDNotCompared, and Helm goes ahead', async ([, template]) => {
  const world = await setUp({ flux: true });
  await world.release(
    'app',
    chart('app', '1.0.0', { crds: [world.crd('Widget')], templates: [NOTE, template(world)] }),
    { annotations },
  );
  await world.ready('app');
  await world.reconcile('app');
  await world.settle();
  expect((await world.events('app')).map(({ reason }) => reason)).toEqual(['CRDsApplied', 'CRDNotCompared']);
  expect(await world.live('Widget')).toBeDefined();
});

test("a template finds the APIs of the chart's own crds/", async () => {
  const world = await setUp({ flux: true });
  const template = `{{ if not (and (${has(`${world.group}/v1/Widget`)}) (${has(`${world.group}/v1`)})) }}{{ fail "none" }}{{ end }}`;
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget')], templates: [NOTE, template] }), {
    annotations,
  });
  await world.ready('app');
  await world.settle();
  expect((await world.events('app')).map(({ reason }) => reason)).toEqual(['CRDsApplied']);
});

test("a template that renders a CRD only if lookup finds none leaves another release's alone", async () => {
  const world = await setUp({ flux: true });
  await world.release('owner', chart('owner', '1.0.0', { crds: [world.crd('Widget', COLORED)] }));
  await world.ready('owner');
  await world.store('Widget', 'first', { color: 'red' });
  const before = await world.live('Widget');
  const lookup = `lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "${world.crdName('Widget')}"`;
  const sub = chart('sub', '1.0.0', { templates: [`{{ if not (${lookup}) }}\n${yaml(world.crd('Widget'))}{{ end }}`] });
  const dependencies = [{ name: 'sub', version: '1.0.0', alias: 'other' }];
  await world.release('app', chart('app', '1.0.0', { templates: [NOTE], subcharts: [sub], dependencies }), {
    annotations,
  });
  await world.ready('app');
  await world.event('app', 'CRDNotCompared', /lookup/);
  expect(await world.live('Widget')).toEqual(before);
});

test('a templated CRD with a placeholder caBundle installs and upgrades', async () => {
  const world = await setUp({ flux: true });
  const clientConfig = { url: `https://127.0.0.1:${await freePort()}/convert`, caBundle: 'Cg==' };
  const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } };
  for (const [number, fields] of Object.entries({ '1.0.0': { size: integer }, '2.0.0': COLORED })) {
    const app = chart('app', number, { templates: [world.crd('Widget', fields, { conversion })] });
    await world.release('app', app, { annotations, install: { disableWait: true }, upgrade: { disableWait: true } });
    await world.ready('app', number);
  }
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'size']);
});

testVariants(['templates', 'crds'])(
  "a CRD in %s/ is terminating, and only this release's operator lets it go",
  async (folder) => {
    const world = await setUp({ flux: true });
    const { kube } = world;
    await kube.apply(world.crd('Widget', undefined, { metadata: { finalizers: ['example.com/operator'] } }));
    await kube.established(world.crdName('Widget'));
    const { metadata } = await kube.delete(world.crdPath('Widget'));
    const app = chart('app', '1.0.0', {
      [folder]: [world.crd('Widget')],
      files: { 'templates/operator.yaml': yaml(NOTE) },
    });
    await world.release('app', app, { annotations, timeout: '10s', install: { remediation: { retries: 3 } } });
    await until('the operator', () => kube.get(`/api/v1/namespaces/${world.namespace}/configmaps/note`));
    await world.event('app', 'CRDApplyFailed', /is being deleted/);
    await kube.patch(world.crdPath('Widget'), { metadata: { finalizers: null } });
    await until('a new CRD', async () => (await world.live('Widget')).metadata.uid !== metadata.uid);
    await world.ready('app');
  },
);

test('a render that runs into a limit once is tried again', async () => {
  const world = await setUp({ flux: true, sidecar: false, tapped: false });
  const [helm, ran] = ['helm', 'ran'].map((name) => join(world.folder, name));
  writeFileSync(helm, `#!/bin/sh\n[ -e ${ran} ] && exec helm "$@"\ntouch ${ran}\nexec head -c 40000000 /dev/zero\n`);
  chmodSync(helm, 0o755);
  await world.startSidecar({ args: [`--helm-binary=${helm}`] });
  await world.release('app', chart('app', '1.0.0', { templates: [world.crd('Widget')] }), { annotations });
  await world.event('app', 'CRDApplyFailed', /printed more than/);
  await world.ready('app');
});

test('under preserveValues the render has the earlier values, and the earlier defaults', async () => {
  const world = await setUp({ flux: true });
  const template = yaml(
    world.crd('Widget', {}, { versions: [version('v1', { size: integer, FIELDS: text })] }),
  ).replace(
    /( *)FIELDS:\n.*\n/,
    '{{- range $name, $on := .Values.fields }}{{ if $on }}\n$1{{ $name }}: {type: string}{{ end }}{{ end }}\n',
  );
  const app = (number, fields) => chart('app', number, { templates: [template], values: { fields } });
  const options = { annotations, upgrade: { preserveValues: true } };
  await world.release('app', app('1.0.0', { shape: true }), { ...options, values: { fields: { color: true } } });
  await world.ready('app');
  await world.store('Widget', 'first', { color: 'red', shape: 'round' });
  await world.release('app', app('2.0.0', { unseen: true }), { ...options, values: { fields: { weight: true } } });
  await world.ready('app', '2.0.0');
  const { metadata, ...live } = await world.live('Widget');
  expect([fieldsOf(live), metadata.generation]).toEqual([['color', 'shape', 'size', 'weight'], 2]);
});

test("an OCI chart's version has its digest in our render too", async () => {
  const world = await setUp({ flux: true });
  const app = chart('app', '1.0.0', {
    templates: [world.crd('Widget', { size: { ...integer, description: 'In {{ .Chart.Version }}' } })],
  });
  await world.release('app', await world.source('app', app, { kind: 'OCIRepository' }), { annotations });
  await world.ready('app');
  const { metadata, spec } = await world.live('Widget');
  expect(JSON.stringify(spec)).toMatch(/In 1\.0\.0\+[\da-f]{12}"/);
  // Helm found nothing to change in what was served ahead of it.
  expect(metadata.generation).toBe(1);
  await world.event('app', 'CRDsApplied', /created/);
});
