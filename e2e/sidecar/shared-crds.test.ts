// Two releases ship the same CRD in crds/. The CRD has what each of them needs, and keeps its owner.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { served, stored, versionsOf, warnings } from '../../testing/versions.ts';
import { crdRule } from '../../testing/world.ts';

const STANDARD = { size: integer };
const EXPERIMENTAL = { size: integer, color: text };
const shipping = (world, name, fields, number = '1.0.0') =>
  chart(name, number, { crds: [world.crd('Widget', fields)] });

async function deploy(world, name, fields, number = '1.0.0', spec = {}) {
  await world.release(name, shipping(world, name, fields, number), spec);
  await world.ready(name, number);
}

async function ownerAndFields(world) {
  await world.settle();
  const live = await world.live('Widget');
  return [live.metadata.labels['helm.toolkit.fluxcd.io/name'], ...fieldsOf(live)];
}

testVariants(['CreateReplace', 'Create'])(
  "a second release adds its field to the CRD of an owner under %s, and the owner's bumps keep it",
  async (policy) => {
    const world = await setUp({ flux: true });
    await deploy(world, 'ingress', STANDARD, '1.0.0', { policy });
    await deploy(world, 'crds', EXPERIMENTAL);
    await world.event('crds', 'CRDsApplied', /extended widgets/);
    expect(await ownerAndFields(world)).toEqual(['ingress', 'color', 'size']);
    await world.store('Widget', 'painted', { color: 'red' });

    await deploy(world, 'ingress', { size: { ...integer, description: 'Reworded.' } }, '2.0.0', { policy });
    expect(await ownerAndFields(world)).toEqual(['ingress', 'color', 'size']);
    const labels = { written: 'yes' };
    expect(
      (await world.kube.patch(pathOf(world.resource('Widget', 'painted')), { metadata: { labels } })).spec,
    ).toEqual({
      color: 'red',
    });
    expect([await warnings(world, 'ingress'), await warnings(world, 'crds')]).toEqual([[], []]);
  },
);

test('an old copy of the same chart keeps its field, and the owner still gets its new one', async () => {
  const world = await setUp({ flux: true });
  const bump = async (name, number, fields) => {
    await world.release(name, shipping(world, 'app', fields, number));
    await world.ready(name, number);
    return ownerAndFields(world);
  };
  const first = { size: integer, unused: text };
  await bump('owner', '1.0.0', first);
  await bump('other', '1.0.0', first);
  expect(await bump('owner', '2.0.0', STANDARD)).toEqual(['owner', 'size', 'unused']);
  expect(await bump('owner', '3.0.0', EXPERIMENTAL)).toEqual(['owner', 'color', 'size', 'unused']);
  // The field was never taken out and put back: only the install and the new field have changed the spec.
  expect((await world.live('Widget')).metadata.generation).toBe(2);

  await bump('other', '3.0.0', EXPERIMENTAL);
  expect(await bump('owner', '4.0.0', { ...EXPERIMENTAL, shape: text })).toEqual(['owner', 'color', 'shape', 'size']);
  expect([await warnings(world, 'owner'), await warnings(world, 'other')]).toEqual([[], []]);
});

test("a version that only the second release serves has the owner's fields too", FULL, async () => {
  const world = await setUp({ flux: true });
  await deploy(world, 'owner', EXPERIMENTAL);
  const versions = [stored('v1beta1', { ...STANDARD, old: text }), served('v1', STANDARD)];
  await world.release('other', chart('other', '1.0.0', { crds: [world.crd('Widget', {}, { versions })] }));
  await world.ready('other');
  await world.store('Widget', 'painted', { color: 'red' });
  const path = pathOf(world.resource('Widget', 'painted', {}, 'v1beta1'));
  expect((await world.kube.patch(path, { spec: { old: 'kept' } })).spec).toEqual({ color: 'red', old: 'kept' });
  await deploy(world, 'owner', { ...EXPERIMENTAL, shape: text }, '2.0.0');
  expect([await ownerAndFields(world), await versionsOf(world)]).toEqual([
    ['owner', 'color', 'old', 'shape', 'size'],
    'v1* v1beta1',
  ]);
});

test('the owner removes nothing while a sharer may still roll back to it', FULL, async () => {
  const world = await setUp({ flux: true });
  await deploy(world, 'owner', EXPERIMENTAL);
  await deploy(world, 'other', EXPERIMENTAL);
  const broken = chart('other', '2.0.0', { crds: [world.crd('Widget', STANDARD)], templates: ['{{ fail "no" }}'] });
  await world.release('other', broken);
  await world.notReady('other', /UpgradeFailed/);
  await deploy(world, 'owner', STANDARD, '2.0.0');
  expect(await ownerAndFields(world)).toEqual(['owner', 'color', 'size']);
  await deploy(world, 'other', STANDARD, '2.0.1');
  await world.event('owner', 'CRDsApplied', /v1.spec.color is removed/);
});

test('a release that takes the CRD with crds.force does not take turns with its former owner', FULL, async () => {
  const world = await setUp({ flux: true, proxied: true });
  const forced = { annotations: { 'crds.force': '1.0.0' } };
  await deploy(world, 'crds', EXPERIMENTAL);
  await deploy(world, 'ingress', STANDARD, '1.0.0', forced);
  await deploy(world, 'crds', EXPERIMENTAL, '1.0.0', forced);
  expect(await ownerAndFields(world)).toEqual(['ingress', 'color', 'size']);
  expect(world.proxy.crdWrites()).toHaveLength(3);
});

test('nobody is told to upgrade an owner that is in the middle of its upgrade', async () => {
  const world = await setUp({ gate: true });
  await world.release('owner', shipping(world, 'owner', STANDARD));
  expect((await world.ask('owner')).status).toBe(307);
  await world.release('other', shipping(world, 'other', EXPERIMENTAL), { policy: 'Create' });
  expect((await world.ask('other')).status).toBe(307);
  await world.settle();
  expect(await warnings(world, 'other')).toEqual([]);
  await world.succeed('owner', 'owner', '1.0.0');
  expect((await world.ask('other')).status).toBe(307);
  await world.event('other', 'CRDOwnedElsewhere', /lacks v1.spec.color/);
});

test('a tenant that may not write CRDs adds nothing, and is not held for it', FULL, async () => {
  const world = await setUp({ gate: true });
  await world.release('ingress', shipping(world, 'ingress', STANDARD));
  expect((await world.ask('ingress')).status).toBe(307);
  await world.succeed('ingress', 'ingress', '1.0.0');
  await world.grant('tenant', [crdRule('get', 'list')]);
  await world.release('crds', shipping(world, 'crds', EXPERIMENTAL), { serviceAccountName: 'tenant' });
  await until('the pass', async () => (await world.ask('crds')).status === 307);
  await world.event('crds', 'CRDOwnedElsewhere');
  expect(await ownerAndFields(world)).toEqual(['ingress', 'size']);
});
