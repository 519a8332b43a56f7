import { describe, expect, test } from 'vitest';
import { chart, integer, INVALID_SERVICE, text } from '../../testing/charts.ts';
import { versionsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { describeVariants, FULL, testVariants } from '../../testing/variants.ts';
import {
  app,
  MIGRATE,
  served,
  stored,
  storedVersions,
  untilVersions,
  versionsOf,
  warnings,
} from '../../testing/versions.ts';
import { admissionWebhook, conversionWebhook } from '../../testing/webhook.ts';
import { crdRule, rule } from '../../testing/world.ts';

const BOTH = [stored('v1alpha1'), served('v1')];
const OLD = [stored('v1alpha1')];
const NEW = [stored('v1')];

/** A world with 1.0.0 installed, and a user's Widget in v1alpha1 for each spec. */
async function installed(versions, specs, options = {}, world = undefined) {
  world ??= await setUp({ flux: true });
  const annotations = options.templated && options.through ? { 'crds.templates': 'true' } : {};
  await world.release('app', app(world, '1.0.0', versions, options), { annotations });
  await world.ready('app');
  for (const [i, spec] of specs.entries()) await world.store('Widget', `w${i}`, spec, 'v1alpha1');
  return world;
}

async function expectMigrated(world, count) {
  const message = await world.event('app', 'CRDMigrated');
  expect(message).toMatch(new RegExp(`^${world.crdName('Widget')}: rewrote ${count} objects? from v1alpha1 to v1\\.`));
  await world.ready('app', '2.0.0');
  await world.settle();
  expect([await versionsOf(world), await storedVersions(world), await versionsInEtcd(world)]).toEqual([
    'v1*',
    ['v1'],
    ['v1'],
  ]);
  expect(await world.events('app', 'CRDMigrated')).toHaveLength(1);
}

describeVariants([
  ['crds/', BOTH, false],
  ['crds/, past the chart with both versions', OLD, false],
  ['templates/', BOTH, true],
  ['templates/, past the chart with both versions', OLD, true],
])('in %s', ([, versions, templated]) => {
  test('a version with no objects simply goes', async () => {
    const world = await installed(versions, [], { templated });
    await world.release('app', app(world, '2.0.0', NEW, { templated, through: 'v1' }));
    await world.ready('app', '2.0.0');
    await untilVersions(world, 'v1*');
    await world.settle();
    expect([await storedVersions(world), await warnings(world), await world.events('app', 'CRDMigrated')]).toEqual([
      ['v1'],
      [],
      [],
    ]);
  });

  test('one with objects is held until crds.migrate has them rewritten', async () => {
    const world = await installed(versions, [{ size: 2 }, { size: 3 }], { templated, through: 'v1alpha1' });
    const [crd, before] = [await world.live('Widget'), await world.stored('Widget', 'w0', 'v1alpha1')];
    const next = app(world, '2.0.0', NEW, { templated, through: 'v1' });
    await world.release('app', next);
    await world.event(
      'app',
      'CRDChangeRefused',
      /v1alpha1 is removed while it is in status.storedVersions.*crds.migrate: "true"/,
    );
    await world.notReady('app', /storedVersions/);
    expect((await world.live('Widget')).spec).toEqual(crd.spec);

    await world.release('app', next, MIGRATE);
    await expectMigrated(world, 3);
    const { metadata, spec } = await world.stored('Widget', 'w0');
    const moved = before.metadata.managedFields.map((owner) => ({ ...owner, apiVersion: `${world.group}/v1` }));
    expect([spec, metadata]).toEqual([
      { size: 2 },
      { ...before.metadata, managedFields: moved, resourceVersion: metadata.resourceVersion },
    ]);
    expect((await world.store('Widget', 'w0', { size: 4 })).spec).toEqual({ size: 4 });
  });
});

testVariants([false, true])('a migration that would prune a value is held (templated: %s)', async (templated) => {
  const world = await installed([stored('v1alpha1', { size: integer, color: text })], [{ size: 1 }, { color: 'red' }], {
    templated,
  });
  await world.release('app', app(world, '2.0.0', NEW, { templated }), MIGRATE);
  await world.event(
    'app',
    'CRDChangeRefused',
    /v1alpha1.spec.color would be dropped and 1 object holds data there \(\w+\/w1\)/,
  );
  await world.notReady('app', /would be dropped/);
  expect(await versionsOf(world)).toBe('v1alpha1*');
  await world.store('Widget', 'w1', { size: 2 }, 'v1alpha1');
  await expectMigrated(world, 2);
});

test('so is one whose storage version has moved already', async () => {
  const old = { size: integer, color: text };
  const world = await installed(
    [stored('v1alpha1', old), served('v1')],
    [{ color: 'red' }],
    {},
    await setUp({ flux: true, guard: false }),
  );
  await world.kube.patch(world.crdPath('Widget'), { spec: { versions: [served('v1alpha1', old), stored('v1')] } });
  await world.release('app', app(world, '2.0.0', NEW), MIGRATE);
  await world.event('app', 'CRDChangeRefused', /v1alpha1.spec.color would be dropped/);
  expect((await world.stored('Widget', 'w0', 'v1alpha1')).spec).toEqual({ color: 'red' });
});

test('a revert in Git migrates the objects back after a templated upgrade has failed', FULL, async () => {
  const world = await installed(OLD, [{ size: 1 }], { templated: true });
  await world.release('app', app(world, '2.0.0', NEW, { templated: true, more: [INVALID_SERVICE] }), MIGRATE);
  await world.notReady('app', /UpgradeFailed/);
  expect(await storedVersions(world)).toEqual(['v1']);
  await world.release('app', app(world, '1.0.0', OLD, { templated: true }), MIGRATE);
  await world.ready('app', '1.0.0');
  await world.event('app', 'CRDMigrated', /from v1 to v1alpha1/);
  expect([await versionsOf(world), await versionsInEtcd(world)]).toEqual(['v1alpha1*', ['v1alpha1']]);
  expect((await world.stored('Widget', 'w0', 'v1alpha1')).spec).toEqual({ size: 1 });
});

test('a CRD that Flux alone has left behind catches up', async () => {
  const world = await setUp({ flux: true });
  await world.kube.apply(world.crd('Widget', {}, { versions: OLD }));
  await world.store('Widget', 'w0', { size: 1 }, 'v1alpha1');
  await world.release('app', app(world, '2.0.0', NEW), { policy: null });
  await world.ready('app');
  await world.release('app', app(world, '2.0.0', NEW), MIGRATE);
  await expectMigrated(world, 1);
});

test('objects that are refused, changed or deleted meanwhile lose nothing, and other releases go on', async () => {
  const world = await installed(BOTH, [{ size: 0 }, { size: 1 }, { size: 2 }, { size: 3 }], { templated: true });
  const path = (name) => pathOf(world.resource('Widget', name, {}, 'v1alpha1'));
  const meanwhile = {
    w1: () => world.kube.patch(path('w1'), { spec: { size: 11 } }),
    w2: () => world.kube.delete(path('w2')),
  };
  let refused = 'w0';
  const guard = await admissionWebhook(world, async ({ name }) => {
    const act = meanwhile[name];
    delete meanwhile[name];
    await act?.();
    return name !== refused;
  });
  await until('the webhook', async () => (await world.kube.patch(`${path('w3')}?dryRun=All`, {})) && guard.wasAsked());

  await world.release('app', app(world, '2.0.0', NEW, { templated: true }), MIGRATE);
  const message = await world.event(
    'app',
    'CRDApplyFailed',
    /1 object \(\w+\/w0\) cannot be written.*guard.example.com/,
  );
  expect(message + world.sidecar.output.stdout).not.toContain('secret value');
  await world.release('other', chart('other', '1.0.0', { crds: [world.crd('Gadget')] }));
  await world.ready('other');
  await world.notReady('app', /cannot finish its migration/);
  expect(await storedVersions(world)).toEqual(['v1alpha1', 'v1']);

  refused = undefined;
  await expectMigrated(world, 4);
  const widgets = await world.kube.list(pathOf(world.resource('Widget', '')));
  expect(widgets.map(({ spec }) => spec.size)).toEqual([0, 11, 3]);
});

test("a migration has the release's identity, and names the permission that it lacks", async () => {
  const world = await installed(BOTH, [{ size: 1 }]);
  const status = rule('apiextensions.k8s.io', ['customresourcedefinitions/status'], ['patch']);
  const grant = (...verbs) =>
    world.grant('deployer', [crdRule('*'), status, rule('', ['*'], ['*']), rule(world.group, ['widgets'], verbs)]);
  await grant('get', 'list');
  await world.release('app', app(world, '2.0.0', NEW), { ...MIGRATE, serviceAccountName: 'deployer' });
  await world.event('app', 'CRDApplyFailed', /deployer" cannot patch resource "widgets"/);
  await world.ready('app', '2.0.0');
  expect(await versionsInEtcd(world)).toEqual(['v1alpha1']);
  await grant('get', 'list', 'patch');
  await expectMigrated(world, 1);
});

describe('with a conversion webhook', () => {
  const LENGTH = { length: integer, color: text };
  const rename = ({ size, length = size }, to) => (to === 'v1alpha1' ? { length } : { size: length });

  testVariants([false, true])(
    'the running one converts before the upgrade drops it (templated: %s)',
    async (templated) => {
      const world = await setUp({ flux: true });
      const { conversion, start, stop } = await conversionWebhook(world, rename);
      await installed([stored('v1alpha1', LENGTH), served('v1')], [{ length: 7 }], { conversion, templated }, world);
      await world.release('app', app(world, '2.0.0', NEW, { templated }), MIGRATE);
      await world.event('app', 'CRDChangeRefused', /conversion webhook does not convert/);
      expect(await versionsOf(world)).toBe('v1alpha1* v1');
      await start();
      await expectMigrated(world, 1);
      stop();
      expect((await world.stored('Widget', 'w0')).spec).toEqual({ size: 7 });
    },
  );

  test(
    'a templated CRD that needs the webhook of its own upgrade goes by the chart with both versions',
    FULL,
    async () => {
      const world = await installed([stored('v1alpha1', LENGTH)], [{ length: 7 }], { templated: true });
      const { conversion, start } = await conversionWebhook(world, rename);
      const options = { conversion, templated: true };
      await world.release('app', app(world, '2.0.0', NEW, options), MIGRATE);
      await world.event('app', 'CRDChangeRefused', /first deploy a chart version that has both API versions/);
      await start();
      await world.release('app', app(world, '1.5.0', [stored('v1alpha1', LENGTH), served('v1')], options), MIGRATE);
      await world.ready('app', '1.5.0');
      await world.release('app', app(world, '2.0.0', NEW, options), MIGRATE);
      await expectMigrated(world, 1);
      expect((await world.stored('Widget', 'w0')).spec).toEqual({ size: 7 });
    },
  );

  test('one that the upgrade brings is waited for after Helm, and may not lose a value', FULL, async () => {
    const world = await installed([stored('v1alpha1', LENGTH)], [{ length: 7 }, { length: 8, color: 'red' }]);
    const { conversion, start } = await conversionWebhook(world, rename);
    await world.release('app', app(world, '2.0.0', NEW, { conversion }), MIGRATE);
    await world.ready('app', '2.0.0');
    await world.event('app', 'CRDChangeRefused', /conversion webhook does not convert/);
    expect(await versionsOf(world)).toBe('v1 v1alpha1*');

    await start();
    await world.event('app', 'CRDChangeRefused', /v1alpha1.spec.color would be dropped.*\/w1\)/);
    expect((await world.stored('Widget', 'w1', 'v1alpha1')).spec).toEqual({ length: 8, color: 'red' });
    await world.store('Widget', 'w1', { length: 8 }, 'v1alpha1');
    await expectMigrated(world, 2);
    expect((await world.stored('Widget', 'w0')).spec).toEqual({ size: 7 });
  });
});
