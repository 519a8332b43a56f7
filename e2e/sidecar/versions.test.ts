import { expect, test } from 'vitest';
import { chart, INVALID_SERVICE } from '../../testing/charts.ts';
import { versionsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { app, MIGRATE, served, stored, unserved, untilVersions, versionsOf, warnings } from '../../testing/versions.ts';

const serves = async (world) =>
  (await world.live('Widget')).spec.versions.filter((entry) => entry.served).map(({ name }) => name);

testVariants([true, false])('a retired version is served until the upgrade has succeeded (gate: %s)', async (gate) => {
  const world = await setUp({ flux: true, gate });
  // Without the gate nothing orders the first install.
  if (!gate) await world.kube.apply(world.crd('Widget', {}, { versions: [served('v1alpha1'), stored('v1')] }));
  await world.release('app', app(world, '1.0.0', [served('v1alpha1'), stored('v1')], { through: 'v1alpha1' }));
  await world.ready('app');
  const { metadata } = await world.stored('Widget', 'helms');
  await world.release('app', app(world, '2.0.0', [unserved('v1alpha1'), stored('v1')], { through: 'v1' }));
  await world.ready('app', '2.0.0');
  await world.event('app', 'CRDChangeRisky', /version v1alpha1 is no longer served/);
  expect(await serves(world)).toEqual(['v1']);
  expect((await world.stored('Widget', 'helms')).metadata.uid).toBe(metadata.uid);
});

test(
  'it outlasts a failed upgrade and its rollback, and goes after a success that the sidecar did not see',
  FULL,
  async () => {
    const world = await setUp({ flux: true, proxied: true });
    const spec = { upgrade: { remediation: { remediateLastFailure: true } } };
    const retiring = [unserved('v1alpha1'), stored('v1')];
    await world.release('app', app(world, '1.0.0', [served('v1alpha1'), stored('v1')], { through: 'v1alpha1' }), spec);
    await world.ready('app');
    await world.release('app', app(world, '2.0.0', retiring, { through: 'v1', more: [INVALID_SERVICE] }), spec);
    await world.notReady('app', /RollbackSucceeded/);
    await world.sidecar.stop();
    await world.startSidecar();
    await world.settle();
    expect(await serves(world)).toEqual(['v1alpha1', 'v1']);

    world.proxy.stall('helmreleases');
    await world.release('app', app(world, '2.0.1', retiring, { through: 'v1' }), spec);
    await world.ready('app', '2.0.1');
    await world.sidecar.stop();
    expect(await serves(world)).toEqual(['v1alpha1', 'v1']);
    await world.startSidecar();
    await until('the old version to go', async () => (await serves(world)).length === 1);
    expect((await world.stored('Widget', 'helms')).spec).toEqual({ size: 1 });
  },
);

test('a step back to a chart that lacks the stored version keeps the CRD, and goes through', async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '2.0.0', [served('v1alpha1'), stored('v1')], { through: 'v1alpha1' }));
  await world.ready('app');
  const { spec } = await world.live('Widget');
  await world.release('app', app(world, '1.0.0', [stored('v1alpha1')], { through: 'v1alpha1' }));
  await world.ready('app', '1.0.0');
  await world.event('app', 'CRDsApplied', /older than the live CRD/);
  await world.settle();
  expect((await world.live('Widget')).spec).toEqual(spec);
});

testVariants([false, true])(
  'a version that only managedFields name stays until they may be changed (templated: %s)',
  async (templated) => {
    const world = await setUp({ flux: true });
    await world.release('app', app(world, '1.0.0', [served('v1alpha1'), stored('v1')], { templated }));
    await world.ready('app');
    await world.store('Widget', 'users', { size: 2 }, 'v1alpha1');
    const next = app(world, '2.0.0', [stored('v1')], { templated });
    await world.release('app', next);
    await world.event(
      'app',
      'CRDChangeRefused',
      /v1alpha1 is named in the managedFields of 1 object \(\w+\/users\).*crds.migrate/,
    );
    // Helm would remove a templated one, so there it takes a hold.
    await (templated ? world.notReady('app', /managedFields/) : world.ready('app', '2.0.0'));
    await untilVersions(world, templated ? 'v1alpha1 v1*' : 'v1* (v1alpha1)');
    await world.kube.apply(world.resource('Widget', 'users', { size: 2 }), 'second');

    await world.release('app', next, MIGRATE);
    await world.event('app', 'CRDMigrated', /took v1alpha1 out of the managedFields of 1 object/);
    expect([await versionsOf(world), await versionsInEtcd(world)]).toEqual(['v1*', ['v1']]);
    expect((await world.kube.apply(world.resource('Widget', 'users', { size: 3 }))).spec).toEqual({ size: 3 });
  },
);

testVariants([false, true])(
  'a version is served until the other releases have left it (templated: %s)',
  async (templated) => {
    const world = await setUp({ flux: true });
    const user = (number, through) =>
      chart('user', number, { templates: [world.resource('Widget', 'theirs', { size: 1 }, through)] });
    await world.release('app', app(world, '1.0.0', [stored('v1alpha1'), served('v1')], { templated }));
    await world.ready('app');
    await world.release('user', user('1.0.0', 'v1alpha1'), { policy: null });
    await world.ready('user');
    await world.release('app', app(world, '2.0.0', [stored('v1')], { templated }), MIGRATE);
    await world.event('app', 'CRDChangeRefused', /v1alpha1 is still used by the objects of HelmRelease \w+\/user,/);
    await world.settle();
    expect((await serves(world)).sort()).toEqual(['v1', 'v1alpha1']);

    await world.release('user', user('2.0.0', 'v1'), { policy: null });
    await world.ready('user', '2.0.0');
    await world.event('app', 'CRDMigrated');
    await world.ready('app', '2.0.0');
    expect([await versionsOf(world), await versionsInEtcd(world)]).toEqual(['v1*', ['v1']]);
    expect((await warnings(world)).filter((message) => !message.includes('uninstall'))).toHaveLength(1);
  },
);
