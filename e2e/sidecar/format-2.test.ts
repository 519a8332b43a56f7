// Starts from what a build of format 2 left in a cluster when it was killed in the middle of its work.
//
// format-2.yaml was captured from the released build of commit 0fd858b, beside the real helm-controller. It ran `install`
// and `upgrade` below. A proxy held back one request of each unfinished release, which the comments name, and then the
// sidecar got SIGKILL. The fixture's digests and ids rest on the charts, the namespace and the group, so none may change.
// @module-tag full
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text } from '../../testing/charts.ts';
import { versionsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { readFixture, restore } from '../../testing/stored-format.ts';
import { app, MIGRATE, stored, storedVersions, untilVersions } from '../../testing/versions.ts';

const PLAIN = { size: integer };
const COLORED = { size: integer, color: text };
const DEFAULTED = { ...COLORED, shape: { ...text, default: 'round' } };

const inCrds = (world, kind, number, fields, templates = []) =>
  chart(`${kind.toLowerCase()}s`, number, { crds: [world.crd(kind, fields)], templates });
const templated = (world, kind) => chart(`${kind.toLowerCase()}s`, '1.0.0', { templates: [world.crd(kind, PLAIN)] });
const pins = (world, number, fields) =>
  inCrds(world, 'Pin', number, fields, [world.resource('Pin', 'own', { size: 1 })]);

async function install(world) {
  const releases = {
    wide: [inCrds(world, 'Gadget', '1.0.0', COLORED)],
    fenced: [inCrds(world, 'Cog', '1.0.0', DEFAULTED)],
    // Someone added `color` to this CRD and took it out again. The write that follows the fence was held back.
    'fenced-template': [templated(world, 'Lever')],
    migrating: [app(world, '1.0.0', [stored('v1alpha1')]), MIGRATE],
    held: [inCrds(world, 'Sprocket', '1.0.0', COLORED)],
    owed: [inCrds(world, 'Bolt', '1.0.0', PLAIN)],
    posted: [inCrds(world, 'Nut', '1.0.0', PLAIN)],
    writing: [inCrds(world, 'Spring', '1.0.0', PLAIN, [{ ...NOTE, metadata: { name: 'springs' } }])],
    outdated: [inCrds(world, 'Gizmo', '1.0.0', PLAIN), { policy: 'Create' }],
    unprotected: [templated(world, 'Valve')],
    'kept-wide': [pins(world, '1.0.0', COLORED)],
  };
  for (const [name, release] of Object.entries(releases)) await world.release(name, ...release);
  for (const name of Object.keys(releases)) await world.ready(name);
  await world.store('Sprocket', 'first', { size: 1, color: 'red' });
  await world.store('Valve', 'first', { size: 1 });
  await world.kube.patch(pathOf(world.resource('Pin', 'own')), { spec: { color: 'red' } });
}

async function upgrade(world) {
  const releases = {
    // The write of the fence was held back.
    wide: [inCrds(world, 'Gadget', '2.0.0', PLAIN)],
    // The write that follows the fence was held back.
    fenced: [inCrds(world, 'Cog', '2.0.0', PLAIN)],
    // The patch of one of three objects was held back.
    migrating: [app(world, '2.0.0', [stored('v1')]), MIGRATE],
    outdated: [inCrds(world, 'Gizmo', '2.0.0', COLORED), { policy: 'Create' }],
    'kept-wide': [pins(world, '2.0.0', PLAIN)],
    // The POST of the event was held back for `owed`, and the answer to that POST for `posted`.
    owed: [inCrds(world, 'Bolt', '2.0.0', COLORED)],
    posted: [inCrds(world, 'Nut', '2.0.0', COLORED)],
  };
  for (const [name, release] of Object.entries(releases)) await world.release(name, ...release);
  for (const name of Object.keys(releases)) await world.ready(name, '2.0.0');
  await world.release('held', inCrds(world, 'Sprocket', '2.0.0', PLAIN));
  await world.notReady('held', /409 flux-crds/);
  // The answer to the write of the CRD was held back, so the gate said "not yet".
  await world.release('writing', inCrds(world, 'Spring', '2.0.0', COLORED));
  await world.notReady('writing', /ArtifactFailed/);
}

const STORED = readFixture('format-2.yaml');
const FENCED = ['fenced', 'fenced-template'];
const STANDING = ['held', 'outdated', 'unprotected', 'kept-wide'];
const storedJournal = (name) => JSON.parse(STORED.releases[name]['flux-crds/state']);
const suspend = (world, name, value) => world.kube.patch(world.releasePath(name), { spec: { suspend: value } });

async function deploy(world) {
  await install(world);
  await upgrade(world);
  // Otherwise narrowing would remove the fenced fields, and the test could not tell that they had been opened.
  for (const name of FENCED) await suspend(world, name, true);
}

test('a cluster in format 2 is read whole: its unfinished work ends, and nothing is said twice', async () => {
  const world = await setUp({ name: 'format-2', flux: true, proxied: true, sidecar: false });
  const reasonsOf = async (name) => (await world.events(name)).map(({ reason }) => reason).sort();
  const journalOf = async (name) => (await world.getRelease(name)).metadata.annotations['flux-crds/state'];
  const untilFields = (kind, fields) =>
    until(`${kind} to have ${fields}`, async () => fieldsOf(await world.live(kind)).join() === fields);
  await restore(world, STORED, deploy, { 'sprockets-2.0.0.tgz': [409, STORED.refusal], 'springs-2.0.0.tgz': [404] });
  expect(await Promise.all(STORED.crds.map(({ metadata }) => world.kube.crd(metadata.name)))).toMatchObject(
    STORED.crds,
  );
  for (const kind of ['Cog', 'Lever'])
    await expect(world.kube.apply(world.resource(kind, 'first', { color: 'red' }))).rejects.toThrow(/\(not\)/);
  expect(await versionsInEtcd(world)).toEqual(['v1', 'v1alpha1']);

  await world.startSidecar();
  expect((await world.store('Cog', 'first', { color: 'red', shape: 'flat' })).spec).toEqual({
    color: 'red',
    shape: 'flat',
  });
  expect((await world.store('Lever', 'first', { color: 'red' })).spec).toEqual({ color: 'red' });
  await untilFields('Gadget', 'size');
  await untilVersions(world, 'v1*');
  await world.event('migrating', 'CRDMigrated', /rewrote 3 objects from v1alpha1 to v1/);
  expect(await storedVersions(world)).toEqual(['v1']);
  expect(await versionsInEtcd(world)).toEqual(['v1']);
  for (const name of ['a', 'b', 'c']) expect((await world.stored('Widget', name)).spec).toEqual({ size: 1 });

  // helm-controller restarts with its sidecar, and then brings every release to the gate.
  const finishing = ['wide', 'migrating', 'owed', 'posted', 'writing'];
  for (const name of [...STANDING, ...finishing]) await world.reconcile(name);
  await world.ready('writing', '2.0.0');
  await world.settle();
  await world.sidecar.stop();
  await world.startSidecar();
  await world.settle();
  await world.notReady('held', /409 flux-crds: .*v1.spec.color would be dropped/);
  for (const name of STANDING) {
    expect(storedJournal(name).said, name).toHaveLength(1);
    expect(await reasonsOf(name), name).toEqual([]);
  }
  for (const name of finishing) expect(await journalOf(name), name).toBeUndefined();
  // The events that format 2 had not delivered are not sent. The one of `posted` had arrived before the kill.
  expect(await Promise.all(['owed', 'writing', 'posted'].map(reasonsOf))).toEqual([[], [], ['CRDsApplied']]);
  expect(await reasonsOf('wide')).toEqual(['CRDsApplied']);
  // Format 2 did not warn of the client that applies the old version.
  expect(await reasonsOf('migrating')).toEqual(['CRDChangeRisky', 'CRDMigrated', 'CRDsApplied']);

  await world.kube.patch(pathOf(world.resource('Sprocket', 'first')), { spec: { color: null } });
  await world.ready('held', '2.0.0');
  await untilFields('Sprocket', 'size');

  await world.kube.delete(pathOf(world.resource('Cog', 'first')));
  await suspend(world, 'fenced', false);
  await untilFields('Cog', 'size');
  await world.settle();
  expect(await reasonsOf('held')).toEqual(['CRDsApplied', 'CRDsApplied']);
  expect(await reasonsOf('fenced')).toEqual(['CRDsApplied']);
  for (const name of ['held', 'fenced']) expect(await journalOf(name), name).toBeUndefined();
});
