import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text, version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { freePort } from '../../testing/ports.ts';
import { until } from '../../testing/process.ts';

/** A CRD of two versions, with a conversion webhook at a loopback port where nothing listens. */
async function converted(world, fields, clientConfig = {}) {
  world.webhookUrl ??= `https://127.0.0.1:${await freePort()}/convert`;
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: { url: world.webhookUrl, ...clientConfig } };
  const versions = [version('v1', fields), version('v2', fields, { storage: false })];
  return world.crd('Widget', {}, { versions, conversion: { strategy: 'Webhook', webhook } });
}

async function deploy(world, number, definition) {
  await world.release('app', chart('app', number, { crds: [definition] }));
  return until('an answer', async () => [await world.ask('app')].find(({ status }) => status !== 404));
}

async function inject(world) {
  const caBundle = world.kube.ca.toString('base64');
  const patch = { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } };
  await world.kube.patch(`${world.crdPath('Widget')}?fieldManager=cainjector`, patch);
  return caBundle;
}

test("a new CRD does not wait for its webhook, and an injected caBundle outlives the chart's", async () => {
  const world = await setUp({ gate: true });
  expect((await deploy(world, '1.0.0', await converted(world, {}, { caBundle: 'Cg==' }))).status).toBe(307);
  await world.kube.established(world.crdName('Widget'));
  const injected = await inject(world);

  for (const [i, caBundle] of [undefined, '', null, 'Cg==', '\n', '${CA_BUNDLE}'].entries()) {
    const fields = Object.fromEntries(Array.from({ length: i + 1 }, (_, n) => [`field${n}`, text]));
    expect((await deploy(world, `1.${i + 1}.0`, await converted(world, fields, { caBundle }))).status).toBe(307);
    const live = await world.live('Widget');
    expect([fieldsOf(live), live.spec.conversion.webhook.clientConfig.caBundle]).toEqual([
      Object.keys(fields),
      injected,
    ]);
  }
  await world.settle();
  expect(new Set((await world.events('app')).map(({ reason }) => reason))).toEqual(new Set(['CRDsApplied']));
});

test('a chart that drops its webhook upgrades, although an injector owns the bundle', async () => {
  const world = await setUp({ gate: true });
  const definition = await converted(world, { size: integer });
  await deploy(world, '1.0.0', definition);
  await inject(world);
  const plain = { ...definition, spec: { ...definition.spec, conversion: undefined } };
  expect((await deploy(world, '2.0.0', plain)).status).toBe(307);
  expect((await world.live('Widget')).spec.conversion).toEqual({ strategy: 'None' });
  await world.store('Widget', 'first', { size: 1 });
  expect((await world.stored('Widget', 'first', 'v2')).spec).toEqual({ size: 1 });
});

test('a check that a dead webhook prevents is not a pass', async () => {
  const world = await setUp({ gate: true });
  await deploy(world, '1.0.0', await converted(world, { size: integer, color: text }));
  await until('the Widget', () => world.kube.create(world.resource('Widget', 'first', { size: 1 })));
  expect(await deploy(world, '2.0.0', await converted(world, { size: integer }))).toMatchObject({
    status: 409,
    phrase: expect.stringMatching(/may lose data.*listing its objects failed/),
  });
  await world.event('app', 'CRDNotCompared');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'size']);
});

test('a CRD with unknown keys, which Helm 3 installs, is installed and upgraded', async () => {
  const world = await setUp({ gate: true });
  for (const [number, more] of [
    ['1.0.0', {}],
    ['1.1.0', { color: text }],
  ]) {
    const definition = world.crd('Widget', { size: { ...integer, units: 'cm' }, ...more }, { version: 'v1' });
    expect((await deploy(world, number, definition)).status).toBe(307);
    expect(fieldsOf(await world.live('Widget'))).toEqual([...Object.keys(more), 'size']);
  }
});
