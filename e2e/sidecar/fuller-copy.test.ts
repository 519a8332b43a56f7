// Two charts ship the same CRD in crds/, and one has the fuller copy.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { warnings } from '../../testing/versions.ts';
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
  'the fuller copy takes over from a release under %s, whose bumps then leave it',
  async (policy) => {
    const world = await setUp({ flux: true });
    await deploy(world, 'ingress', STANDARD, '1.0.0', { policy });
    await deploy(world, 'crds', EXPERIMENTAL);
    await world.event('crds', 'CRDsApplied', /took widgets\S+ over from HelmRelease \w+\/ingress/);
    expect(await ownerAndFields(world)).toEqual(['crds', 'color', 'size']);
    const { metadata } = await world.live('Widget');

    await deploy(world, 'ingress', { size: { ...integer, description: 'Reworded.' } }, '2.0.0', { policy });
    await world.settle();
    expect((await world.live('Widget')).metadata).toEqual(metadata);
    expect([await warnings(world, 'ingress'), await warnings(world, 'crds')]).toEqual([[], []]);
  },
);

test('an owner without a policy is left alone until it gets one', FULL, async () => {
  const world = await setUp({ flux: true });
  await deploy(world, 'ingress', STANDARD);
  await world.annotate('ingress', { 'crds.policy': null });
  await deploy(world, 'crds', EXPERIMENTAL);
  await world.event('crds', 'CRDOwnedElsewhere');
  expect(await ownerAndFields(world)).toEqual(['ingress', 'size']);
  await world.annotate('ingress', { 'crds.policy': 'Skip' });
  await world.event('crds', 'CRDsApplied', /over from/);
  expect(await ownerAndFields(world)).toEqual(['crds', 'color', 'size']);
});

test('a release whose crds.force has taken the CRD keeps it until its next bump', FULL, async () => {
  const world = await setUp({ flux: true, proxied: true });
  const forced = { annotations: { 'crds.force': '1.0.0' } };
  await deploy(world, 'crds', EXPERIMENTAL);
  await deploy(world, 'ingress', STANDARD, '1.0.0', forced);
  expect(await world.event('crds', 'CRDOwnedElsewhere')).not.toContain('crds.force');
  await deploy(world, 'crds', EXPERIMENTAL, '1.0.0', forced);
  expect([await ownerAndFields(world), world.proxy.crdWrites().length]).toEqual([['ingress', 'size'], 2]);

  await deploy(world, 'crds', EXPERIMENTAL);
  await deploy(world, 'ingress', STANDARD, '2.0.0', forced);
  await world.event('crds', 'CRDsApplied', /over from/);
  expect(await ownerAndFields(world)).toEqual(['crds', 'color', 'size']);
});

test('a tenant that may not write CRDs takes nothing over, and is not held for it', FULL, async () => {
  const world = await setUp({ gate: true });
  await world.release('ingress', shipping(world, 'ingress', STANDARD));
  expect((await world.ask('ingress')).status).toBe(307);
  await world.grant('tenant', [crdRule('get', 'list')]);
  await world.release('crds', shipping(world, 'crds', EXPERIMENTAL), { serviceAccountName: 'tenant' });
  await until('the pass', async () => (await world.ask('crds')).status === 307);
  await world.event('crds', 'CRDOwnedElsewhere');
  expect(await ownerAndFields(world)).toEqual(['ingress', 'size']);
});
