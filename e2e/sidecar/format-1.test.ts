// Starts from what version 0.1.0 left in a cluster. format-1.yaml is what it stored for the releases below. Its digests
// and ids rest on their charts, the namespace and the group, so none of these may change.
// @module-tag full
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, INVALID_SERVICE, NOTE, text, version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { readFixture, restore } from '../../testing/stored-format.ts';

const NAMESPACE = 'format-1';
const COLORED = { size: integer, color: text };

function cogs(world, number, served, templates = []) {
  const versions = [version('v1alpha1', COLORED, { served, storage: false }), version('v1', COLORED)];
  return chart('cogs', number, { crds: [world.crd('Cog', {}, { versions })], templates });
}

/** Takes five releases to where version 0.1.0 left them. */
async function deploy(world) {
  const sprockets = (number, fields?) => chart('sprockets', number, { crds: [world.crd('Sprocket', fields)] });
  await world.release('plain', chart('widgets', '1.0.0', { crds: [world.crd('Widget')] }));
  await world.release('templated', chart('gadgets', '1.0.0', { templates: [NOTE, world.crd('Gadget')] }), {
    annotations: { 'crds.templates': 'true' },
  });
  await world.release('outdated', chart('gizmos', '1.0.0', { crds: [world.crd('Gizmo', COLORED)] }), {
    policy: 'Create',
  });
  await world.release('held', sprockets('1.0.0', COLORED));
  await world.release('retiring', cogs(world, '1.0.0', true));
  for (const name of ['plain', 'templated', 'outdated', 'held', 'retiring']) await world.ready(name);

  await world.store('Sprocket', 'first', { size: 1, color: 'red' });
  await world.release('held', sprockets('2.0.0'));
  await world.release('retiring', cogs(world, '2.0.0', false, [INVALID_SERVICE]));
  await world.notReady('held', /409 flux-crds/);
  await world.notReady('retiring', /UpgradeFailed/);
}

const STORED = readFixture('format-1.yaml');

test('a cluster that version 0.1.0 left is taken over in silence, and its unfinished work goes on', async () => {
  const world = await setUp({ name: NAMESPACE, flux: true, proxied: true, sidecar: false });
  const liveCrds = () => Promise.all(STORED.crds.map(({ metadata }) => world.kube.crd(metadata.name)));
  const reasonsOf = async (name?) => (await world.events(name)).map(({ reason }) => reason).sort();
  await restore(world, STORED, deploy, { 'sprockets-2.0.0.tgz': [409, STORED.refusal] });
  const before = await liveCrds();
  expect(before).toMatchObject(STORED.crds);

  await world.startSidecar();
  const states = { plain: 'current', templated: 'current', outdated: 'outdated', held: 'refused' };
  for (const [name, state] of Object.entries(states)) await world.state(name, state);
  // helm-controller restarts with its sidecar, and then brings every release to the gate.
  for (const name of [...Object.keys(states), 'retiring']) await world.reconcile(name);
  await world.settle();
  await world.notReady('held', /409 flux-crds: .*v1.spec.color would be dropped/);
  for (const name of ['plain', 'templated', 'outdated']) await world.ready(name, '1.0.0');
  expect(world.proxy.crdWrites()).toEqual([]);
  expect(await liveCrds()).toEqual(before);
  for (const name of [...Object.keys(states), 'retiring']) expect(await reasonsOf(name), name).toEqual([]);

  await world.kube.patch(pathOf(world.resource('Sprocket', 'first')), { spec: { color: null } });
  await world.ready('held', '2.0.0');
  await world.event('held', 'CRDsApplied', /v1.spec.color is removed/);
  expect(fieldsOf(await world.live('Sprocket'))).toEqual(['size']);
  expect((await world.stored('Sprocket', 'first')).spec).toEqual({ size: 1 });

  await world.release('retiring', cogs(world, '2.0.1', false));
  await world.ready('retiring', '2.0.1');
  await until('the old version to go', async () => !(await world.live('Cog')).spec.versions[0].served);
  await world.event('retiring', 'CRDsApplied', /2.0.1: upgraded cogs/);
  const half = STORED.crds.find(({ spec }) => spec.names.kind === 'Cog').metadata.annotations['flux-crds/digest'];
  expect(`${(await world.live('Cog')).metadata.annotations['flux-crds/digest']}+v1alpha1`).toBe(half);

  await world.settle();
  expect(await reasonsOf('retiring')).toEqual(['CRDsApplied']);
  expect(await reasonsOf('held')).toEqual(['CRDsApplied', 'CRDsApplied']);
  for (const name of ['plain', 'templated', 'outdated']) expect(await reasonsOf(name), name).toEqual([]);
  const written = new Set(world.proxy.crdWrites().map(({ path }) => path));
  expect(written).toEqual(new Set(['Sprocket', 'Cog'].map(world.crdPath)));
});
