// What the sidecar adds to Flux, such as a version that it keeps or a repair of drift, must do no damage of its own.
import { expect, test } from 'vitest';
import { bulk, chart, fieldsOf, text, version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { until } from '../../testing/process.ts';
import { COLOURED, KEPT, patchOfCrds, PLAIN } from '../../testing/shared-world.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import {
  app,
  served,
  stored,
  storedVersions,
  unserved,
  untilVersions,
  versionsOf,
  warnings,
} from '../../testing/versions.ts';
import { conversionWebhook } from '../../testing/webhook.ts';

const inCrds = (world, number, fields, more?) => chart('app', number, { crds: [world.crd('Widget', fields, more)] });
const templated = (world, number, fields, more = KEPT) =>
  chart('app', number, { templates: [world.crd('Widget', fields, more)] });

async function deploy(world, next, options?) {
  await world.release('app', next, options);
  await world.ready('app', next.version);
}

/** The spec of `painted` after a write through one version, which erases what that version's schema only hides. */
async function specAfterWrite(world, through = 'v1', readAs = through) {
  const path = pathOf(world.resource('Widget', 'painted', {}, through));
  await world.kube.patch(path, { metadata: { labels: { at: `${Date.now()}` } } });
  return (await world.stored('Widget', 'painted', readAs)).spec;
}

test("Helm's own removal of a field does not spare the next bump its check", async () => {
  const world = await setUp({ gate: true });
  await world.release('app', templated(world, '1.0.0', { ...COLOURED, unused: text }));
  const applyAsHelm = (fields) => {
    const labels = { 'helm.toolkit.fluxcd.io/name': 'app', 'helm.toolkit.fluxcd.io/namespace': world.namespace };
    return world.kube.apply(world.crd('Widget', fields, { metadata: { ...KEPT.metadata, labels } }), 'helm-controller');
  };
  await applyAsHelm({ ...COLOURED, unused: text });
  await world.store('Widget', 'painted', { colour: 'red' });
  await world.source('app', templated(world, '2.0.0', COLOURED));
  await until('chart 2 to pass', async () => (await world.ask('app')).status === 307);
  await world.source('app', templated(world, '3.0.0', PLAIN));
  await applyAsHelm(COLOURED);
  const answer = await until('an answer', async () => [await world.ask('app')].find(({ status }) => status !== 404));
  expect(answer).toMatchObject({ status: 409, phrase: expect.stringContaining('v1.spec.colour would be dropped') });
});

testVariants([
  ['drops it', []],
  ['stops serving it', [unserved('v1beta1', PLAIN)]],
])('a version that stays served after the chart %s erases no new field', async ([, rest]) => {
  const world = await setUp({ flux: true });
  const isListed = rest.length > 0;
  const first = isListed
    ? [stored('v1beta1', PLAIN), served('v1', PLAIN)]
    : [served('v1beta1', PLAIN), stored('v1', PLAIN)];
  await deploy(world, app(world, '1.0.0', first));
  const kustomizations = kustomizationsOf(world);
  await kustomizations.apply('apps', [world.resource('Widget', 'old', { size: 'big' }, 'v1beta1')]);
  await deploy(world, app(world, '2.0.0', [stored('v1', COLOURED), ...rest]));
  await world.store('Widget', 'painted', { colour: 'red' });
  await world.settle();
  expect(await specAfterWrite(world, 'v1beta1', 'v1')).toEqual({ colour: 'red' });

  // The fields that the kept version was given are no reason to hold a later bump.
  await deploy(world, app(world, '3.0.0', [stored('v1', { ...COLOURED, shape: text }), ...rest]));
  await kustomizations.apply('apps', [world.resource('Widget', 'old', { size: 'big' })]);
  await untilVersions(world, 'v1* (v1beta1)');
  expect((await warnings(world)).filter((message) => message.includes('colour'))).toEqual([]);
});

test('a version that stays served behind a webhook is reported for the fields that it lacks', FULL, async () => {
  const world = await setUp({ flux: true });
  const { conversion, start } = await conversionWebhook(world, (spec) => spec);
  await start();
  await deploy(world, app(world, '1.0.0', [served('v1beta1', PLAIN), stored('v1', PLAIN)], { conversion }));
  await kustomizationsOf(world).apply('apps', [world.resource('Widget', 'old', { size: 'big' }, 'v1beta1')]);
  await deploy(world, app(world, '2.0.0', [stored('v1', COLOURED)], { conversion }));
  await world.event('app', 'CRDChangeRisky', /v1beta1 stays served, and lacks v1.spec.colour/);
});

test("a move of the storage version by the project's own tool is no drift", async () => {
  const world = await setUp({ flux: true });
  await deploy(world, app(world, '1.0.0', [stored('v1beta1', PLAIN), served('v1', PLAIN)]));
  await world.store('Widget', 'painted', { size: 'big' });
  const versions = [served('v1beta1', PLAIN), stored('v1', PLAIN)];
  await world.kube.patch(`${world.crdPath('Widget')}?fieldManager=migrator`, { spec: { versions } });
  await world.settle();
  await world.reconcile('app');
  await specAfterWrite(world);
  await world.kube.patch(`${world.crdPath('Widget')}/status`, { status: { storedVersions: ['v1'] } });
  await deploy(world, app(world, '1.1.0', [stored('v1beta1', COLOURED), served('v1', COLOURED)]));
  expect([await versionsOf(world), await storedVersions(world)]).toEqual(['v1beta1 v1*', ['v1']]);

  await deploy(world, app(world, '2.0.0', [stored('v1', COLOURED)]));
  await untilVersions(world, 'v1*');
  expect([await specAfterWrite(world), await warnings(world)]).toEqual([{ size: 'big' }, []]);
});

testVariants([false, true])(
  'the storage version counts as stored whatever the status says (templated: %s)',
  async (isTemplated) => {
    const world = await setUp({ flux: true });
    const next = (number, versions) => app(world, number, versions, { templated: isTemplated });
    await deploy(world, next('1.0.0', [stored('v1beta1'), served('v1')]));
    await world.store('Widget', 'painted', { size: 1 });
    await world.settle();
    await world.kube.patch(`${world.crdPath('Widget')}/status`, { status: { storedVersions: ['v1'] } });
    await world.release('app', next('2.0.0', [stored('v1')]));
    await world.notReady('app', /409.*version v1beta1 is removed/);
    await deploy(world, next('1.1.0', [served('v1beta1'), stored('v1')]));
    expect(await storedVersions(world)).toContain('v1beta1');
  },
);

test('a CRD whose wide form is too large for etcd is upgraded without it, and can go back', FULL, async () => {
  const world = await setUp({ flux: true });
  const large = (name) => ({ ...PLAIN, [name]: { type: 'object', properties: bulk(1_200_000) } });
  for (const [number, name] of [
    ['1.0.0', 'before'],
    ['2.0.0', 'after'],
    ['1.0.0', 'before'],
  ]) {
    await deploy(world, inCrds(world, number, large(name)));
    expect(fieldsOf(await world.live('Widget'))).toEqual([name, 'size']);
  }
  expect(await warnings(world)).toEqual([]);
});

test('a templated CRD can drop a webhook whose CA was injected', async () => {
  const world = await setUp({ flux: true });
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: { service: world.meta('convert') } };
  await deploy(world, templated(world, '1.0.0', PLAIN, { ...KEPT, conversion: { strategy: 'Webhook', webhook } }));
  const clientConfig = { caBundle: world.kube.ca.toString('base64') };
  await world.kube.patch(`${world.crdPath('Widget')}?fieldManager=cainjector`, {
    spec: { conversion: { webhook: { clientConfig } } },
  });
  await deploy(world, templated(world, '2.0.0', COLOURED));
  const live = await world.live('Widget');
  expect([live.spec.conversion, fieldsOf(live)]).toEqual([{ strategy: 'None' }, ['colour', 'size']]);
  await deploy(world, templated(world, '3.0.0', PLAIN));
  expect(await warnings(world)).toEqual([]);
});

testVariants([
  ['in an upgrade', {}, {}],
  ['in an upgrade of a chart with an object of its own', { through: 'v1' }, { through: 'v2' }],
  ['in an adoption', undefined, {}],
])('a move of the storage version behind a webhook that drops values is taken back %s', async ([, before, after]) => {
  const world = await setUp({ flux: true });
  const fields = { size: { type: 'integer' }, colour: text };
  let isLossy = true;
  const { conversion, start } = await conversionWebhook(world, (spec, to) =>
    isLossy && to === 'v2' ? { size: spec.size } : spec,
  );
  await start();
  if (before) await deploy(world, app(world, '1.0.0', [stored('v1', fields)], before));
  else await world.kube.apply(world.crd('Widget', fields));
  await world.store('Widget', 'painted', { size: 1, colour: 'red' });
  await deploy(world, app(world, '2.0.0', [served('v1', fields), stored('v2', fields)], { ...after, conversion }));
  await world.event('app', 'CRDChangeRefused', /cannot make v2 its storage version: v1.spec.colour would be dropped/);
  await until('the move to be taken back', async () => (await storedVersions(world)).join() === 'v1');
  expect([await versionsOf(world), await specAfterWrite(world)]).toEqual(['v1* v2', { size: 1, colour: 'red' }]);

  const { resourceVersion } = (await world.stored('Widget', 'painted')).metadata;
  isLossy = false;
  await until('the move to be proved', async () => {
    const { annotations } = (await world.live('Widget')).metadata;
    return (await versionsOf(world)) === 'v1 v2*' && !annotations['flux-crds/migration'];
  });
  expect((await world.stored('Widget', 'painted')).metadata.resourceVersion).toBe(resourceVersion);
});

testVariants([
  ['crds/', inCrds],
  ['templates/', templated],
])('each loss that crds.force accepts in %s leaves one record', async ([, make]) => {
  const world = await setUp({ flux: true });
  const forced = { annotations: { 'crds.force': '2.0.0' } };
  for (const times of [1, 2]) {
    await deploy(world, make(world, '1.0.0', COLOURED), forced);
    await until('the value', async () => (await world.store('Widget', 'painted', { colour: 'red' })).spec.colour);
    await deploy(world, make(world, '2.0.0', PLAIN), forced);
    await until('the field to go', async () => fieldsOf(await world.live('Widget')).join() === 'size');
    await world.settle();
    expect(await warnings(world)).toEqual(
      Array(times).fill(expect.stringMatching(/lose data.*v1.spec.colour is dropped.*\/painted\).*crds.force/)),
    );
  }
});

test('a reinstall that crds.force lets through leaves a record', FULL, async () => {
  const world = await setUp({ flux: true });
  const unprotected = templated(world, '1.0.0', PLAIN, {});
  await deploy(world, unprotected);
  await world.store('Widget', 'painted', { size: 'big' });
  await world.release('app', unprotected, { releaseName: 'renamed', annotations: { 'crds.force': '1.0.0' } });
  await world.event('app', 'CRDChangeRisky', /uninstall the release first.*\/painted. crds.force: "1.0.0" accepts/);
});

test('a release that gets its policy and its protection in one commit is not asked for that protection', async () => {
  const world = await setUp({ flux: true });
  const unprotected = templated(world, '1.0.0', PLAIN, { versions: [version('v1', PLAIN)] });
  await deploy(world, unprotected, { policy: null });
  await world.store('Widget', 'painted', { size: 'big' });
  const keep = [{ op: 'add', path: '/metadata/annotations', value: KEPT.metadata.annotations }];
  await deploy(world, unprotected, patchOfCrds(keep));
  await world.reconcile('app');
  await world.settle();
  expect(await warnings(world)).toEqual([]);
});
