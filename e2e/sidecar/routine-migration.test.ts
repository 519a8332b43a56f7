// `crds.migrate` keeps objects current although the chart drops no version.
import { expect, test } from 'vitest';
import { integer, text } from '../../testing/charts.ts';
import { versionsInEtcd, widgetsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { app, MIGRATE, served, stored, storedVersions, warnings } from '../../testing/versions.ts';
import { conversionWebhook } from '../../testing/webhook.ts';
import { crdRule, rule } from '../../testing/world.ts';

const COLORED = { size: integer, color: text };
const DEFAULTED = { size: integer, shape: { ...text, default: 'round' } };
const migrations = async (world) => (await world.events('app', 'CRDMigrated')).map(({ message }) => message);
const widget = (world, spec, version) => world.resource('Widget', 'first', spec, version);

async function deploy(world, number, versions, spec = MIGRATE, options = {}) {
  await world.release('app', app(world, number, versions, options), spec);
  await world.ready('app', number);
}

testVariants([false, true])(
  'objects follow the storage version once the release is Ready (templated: %s)',
  async (templated) => {
    const world = await setUp({ flux: true });
    await deploy(world, '1.0.0', [stored('v1beta1'), served('v1')], MIGRATE, { templated });
    await world.store('Widget', 'first', { size: 1 }, 'v1beta1');
    await deploy(world, '2.0.0', [served('v1beta1'), stored('v1')], MIGRATE, { templated });
    const { generation } = (await world.live('Widget')).metadata;
    expect(await world.event('app', 'CRDMigrated')).toMatch(/: rewrote 1 object from v1beta1 to v1\.$/);
    await world.settle();
    expect([await widgetsInEtcd(world), await storedVersions(world)]).toEqual([{ first: ['v1', { size: 1 }] }, ['v1']]);
    expect([(await world.live('Widget')).metadata.generation, (await migrations(world)).length]).toEqual([
      generation,
      1,
    ]);
  },
);

test('managedFields that break server-side apply are renamed, once for each change of the versions', async () => {
  const world = await setUp({ flux: true, newSidecar: true });
  const applyInV1 = (size) => world.kube.apply(widget(world, { size }, 'v1'), 'modern');
  await deploy(world, '1.0.0', [served('v1beta1'), stored('v1')]);
  await world.store('Widget', 'first', { size: 1 }, 'v1beta1');
  await deploy(world, '2.0.0', [served('v1beta1'), stored('v1', DEFAULTED)]);
  await world.event('app', 'CRDMigrated', /took v1beta1 out of the managedFields of 1 object\.$/);
  expect(await versionsInEtcd(world)).toEqual(['v1']);
  expect((await applyInV1(2)).spec).toEqual({ size: 2, shape: 'round' });

  const { metadata } = await world.store('Widget', 'second', { size: 1 }, 'v1beta1');
  await world.sidecar.stop();
  await world.startSidecar();
  await deploy(world, '2.0.1', [served('v1beta1'), stored('v1', DEFAULTED)]);
  await world.settle();
  expect((await world.stored('Widget', 'second')).metadata).toEqual(metadata);
  expect([(await migrations(world)).length, await warnings(world)]).toEqual([1, []]);

  await deploy(world, '3.0.0', [served('v1beta1'), stored('v1', { ...DEFAULTED, color: text })]);
  await until('the second pass', async () => (await migrations(world)).length === 2);
  expect(await versionsInEtcd(world)).toEqual(['v1']);
});

test('nothing is written without crds.migrate, and the annotation cures what has broken', FULL, async () => {
  const world = await setUp({ flux: true });
  const applyInV1 = () => world.kube.apply(widget(world, { size: 2 }, 'v1'), 'modern');
  await deploy(world, '1.0.0', [stored('v1beta1'), served('v1')], {});
  const { metadata } = await world.store('Widget', 'first', { size: 1 }, 'v1beta1');
  await deploy(world, '2.0.0', [served('v1beta1'), stored('v1')], {});
  await world.kube.apply(world.resource('Widget', 'second', { size: 1 }, 'v1beta1'));
  await deploy(world, '3.0.0', [served('v1beta1'), stored('v1', DEFAULTED)], {});
  await world.settle();
  expect((await world.stored('Widget', 'first')).metadata).toEqual(metadata);
  await expect(world.kube.apply(world.resource('Widget', 'second', { size: 2 }), 'modern')).rejects.toThrow(/ 500 /);

  await world.annotate('app', MIGRATE.annotations);
  await world.event('app', 'CRDMigrated', /rewrote 2 objects/);
  expect([await versionsInEtcd(world), await storedVersions(world)]).toEqual([['v1'], ['v1']]);
  await Promise.all([applyInV1(), world.kube.apply(world.resource('Widget', 'second', { size: 2 }), 'modern')]);
});

/** Flux alone has moved the storage version, and an object in the old one has a `color`. */
async function leftInOldVersion(world, next, conversion?) {
  const versions = [served('v1beta1', COLORED), next];
  await world.kube.apply(world.crd('Widget', {}, { versions: [stored('v1beta1', COLORED)] }));
  await world.store('Widget', 'first', { size: 1, color: 'red' }, 'v1beta1');
  await world.kube.apply(world.crd('Widget', {}, { versions, conversion }));
  return (spec) => deploy(world, '1.0.0', versions, spec, { conversion });
}

test.for([
  [
    /Move that data elsewhere/,
    (world) => world.kube.patch(pathOf(widget(world, {}, 'v1beta1')), { spec: { color: null } }),
  ],
  [/lose those values with (crds\.force): "(.+)"/, (world, [, key, value]) => world.annotate('app', { [key]: value })],
])('a value that the storage version lacks stops the migration, until you %s', FULL, async ([words, follow]) => {
  const world = await setUp({ flux: true });
  const release = await leftInOldVersion(world, stored('v1'));
  await release(MIGRATE);
  const message = await world.event('app', 'CRDChangeRefused', /v1beta1\.spec\.color would be dropped/);
  expect(await widgetsInEtcd(world)).toEqual({ first: ['v1beta1', { size: 1, color: 'red' }] });

  await follow(world, words.exec(message));
  await world.event('app', 'CRDMigrated');
  expect(await widgetsInEtcd(world)).toEqual({ first: ['v1', { size: 1 }] });
  const record = expect.stringMatching(/although v1beta1\.spec\.color would be dropped.*\/first\).*accepts that loss/);
  const expected = words.source.includes('force') ? [message, record] : [message];
  expect((await warnings(world)).sort()).toEqual(expected);
  await world.state('app', 'current');
});

test('a webhook that drops a value stops the migration until it is mended', FULL, async () => {
  const world = await setUp({ flux: true });
  let isMended = false;
  const hook = await conversionWebhook(world, (spec) => (isMended ? spec : { size: spec?.size }));
  await hook.start();
  const release = await leftInOldVersion(world, stored('v1', COLORED), hook.conversion);
  await release(MIGRATE);
  await world.event('app', 'CRDChangeRefused', /color would be dropped or changed.*Mend the webhook/);
  expect(await widgetsInEtcd(world)).toEqual({ first: ['v1beta1', { size: 1, color: 'red' }] });
  isMended = true;
  await world.event('app', 'CRDMigrated');
  expect(await widgetsInEtcd(world)).toEqual({ first: ['v1', { size: 1, color: 'red' }] });
});

test("a tenant's objects are rewritten only with the tenant's own permission", FULL, async () => {
  const world = await setUp({ flux: true });
  const statusRule = rule('apiextensions.k8s.io', ['customresourcedefinitions/status'], ['patch']);
  const rules = [rule('', ['*'], ['*']), crdRule('*'), statusRule];
  await world.grant('tenant', [...rules, rule(world.group, ['*'], ['get', 'list'])]);
  const release = await leftInOldVersion(world, stored('v1', COLORED));
  await release({ ...MIGRATE, serviceAccountName: 'tenant' });
  await world.event('app', 'CRDApplyFailed', /tenant" cannot patch resource "widgets"/);
  expect((await widgetsInEtcd(world)).first[0]).toBe('v1beta1');
  await world.grant('tenant', [...rules, rule(world.group, ['*'], ['get', 'list', 'patch'])]);
  await world.event('app', 'CRDMigrated');
  expect((await widgetsInEtcd(world)).first[0]).toBe('v1');
});
