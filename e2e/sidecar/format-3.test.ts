// Starts from what a build of format 3 left in a cluster when it was killed in the middle of its work.
//
// format-3.yaml was captured from the released build of commit 6efe974, beside the real helm-controller. That build ran
// `install` and `upgrade` below, and between the two a client applied the objects that the fixture has under `etcd`. A
// proxy held back the three requests that the comments name, and then the sidecar got SIGKILL. The fixture's digests and
// ids rest on the charts, the namespace and the group, so none of these may change.
// @module-tag full
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text } from '../../testing/charts.ts';
import { versionsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { readFixture, restore } from '../../testing/stored-format.ts';
import { app, MIGRATE, served, stored, storedVersions, untilVersions } from '../../testing/versions.ts';

const PLAIN = { size: integer };
const COLORED = { size: integer, color: text };

const inCrds = (world, kind, number, fields) =>
  chart(`${kind.toLowerCase()}s`, number, { crds: [world.crd(kind, fields)] });
const withVersions = (world, kind, number, versions) =>
  chart(`${kind.toLowerCase()}s`, number, { crds: [world.crd(kind, {}, { versions })] });
const cogUser = (world, number, apiVersion) =>
  chart('cog-user', number, { templates: [world.resource('Cog', 'own', { size: 1 }, apiVersion)] });
const ingress = (world, number) =>
  chart('ingress', number, {
    crds: [world.crd('Route', PLAIN)],
    templates: [{ ...NOTE, metadata: { name: 'ingress' } }],
  });
const levers = (world) => withVersions(world, 'Lever', '1.0.0', [served('v1alpha1', PLAIN), stored('v1', COLORED)]);

const nuts = (world, number, apiVersion) =>
  chart('nuts', number, { templates: [world.crd('Nut', {}, { versions: [stored(apiVersion)] })] });

/** Applies the HelmReleases side by side, and waits until each is Ready with its chart. */
async function deployAll(world, releases) {
  for (const [name, release] of Object.entries(releases)) await world.release(name, ...release);
  for (const [name, [{ version }]] of Object.entries(releases)) await world.ready(name, version);
}

async function applyBoltCrd(world, fields) {
  await world.kube.apply(world.crd('Bolt', fields));
  await world.kube.established(world.crdName('Bolt'));
}

async function install(world) {
  const valves = chart('valves', '1.0.0', { templates: [world.crd('Valve', PLAIN)] });
  await applyBoltCrd(world, PLAIN);
  await deployAll(world, {
    wide: [inCrds(world, 'Gadget', '1.0.0', COLORED)],
    retiring: [withVersions(world, 'Cog', '1.0.0', [served('v1beta1'), stored('v1')])],
    migrating: [app(world, '1.0.0', [stored('v1alpha1')]), MIGRATE],
    moving: [nuts(world, '1.0.0', 'v1alpha1'), MIGRATE],
    renamed: [levers(world)],
    ingress: [ingress(world, '1.0.0')],
    templated: [valves, { annotations: { 'crds.templates': 'true' } }],
    held: [inCrds(world, 'Sprocket', '1.0.0', COLORED)],
    outdated: [inCrds(world, 'Gizmo', '1.0.0', PLAIN), { policy: 'Create' }],
  });
  await deployAll(world, { 'cog-user': [cogUser(world, '1.0.0', 'v1beta1')] });
}

async function upgrade(world) {
  await deployAll(world, {
    // The write that narrows the CRD was held back.
    wide: [inCrds(world, 'Gadget', '2.0.0', PLAIN)],
    // The CRD goes on serving v1beta1, because `cog-user` has an object in that version.
    retiring: [withVersions(world, 'Cog', '2.0.0', [stored('v1')])],
    // The patch of one of three objects was held back.
    migrating: [app(world, '2.0.0', [stored('v1')]), MIGRATE],
    // The managedFields of a Lever named v1alpha1, and the sidecar renamed that version.
    renamed: [levers(world), MIGRATE],
    // This copy took the CRD over from `ingress`.
    fuller: [inCrds(world, 'Route', '1.0.0', COLORED)],
    outdated: [inCrds(world, 'Gizmo', '2.0.0', COLORED), { policy: 'Create' }],
  });
  await world.release('held', inCrds(world, 'Sprocket', '2.0.0', PLAIN));
  await world.notReady('held', /409 flux-crds/);
  // A templated CRD is migrated before Helm runs, so the move is noted on it. The patch of one of two objects was held back.
  await world.release('moving', nuts(world, '2.0.0', 'v1'), MIGRATE);
  await world.notReady('moving', /ArtifactFailed/);
  const bolt = world.resource('Bolt', 'own', { color: 'red' });
  await world.release('retried', chart('bolt-user', '1.0.0', { templates: [bolt] }));
  await world.notReady('retried', /field not declared in schema/);
  // helm-controller was stopped here, so it never saw the retry that the sidecar asked for once Bolt had the field.
  await applyBoltCrd(world, COLORED);
}

const STORED = readFixture('format-3.yaml');
const STORED_OBJECTS = Object.values(STORED.etcd).map((json) => JSON.parse(json));
/** The sidecar has nothing to do for these kinds until someone changes a release or an object. */
const SETTLED_KINDS = ['Cog', 'Lever', 'Route', 'Valve', 'Sprocket', 'Gizmo'];
/** Each of these releases has had a warning that still applies. */
const WARNED = ['retiring', 'templated', 'held', 'outdated'];
const SOUND = ['renamed', 'ingress', 'fuller', 'cog-user'];

async function deploy(world) {
  // Helm has to install the first chart again, which lacks v1. `restore` puts the CRD right afterwards.
  await world.kube.patch(`${world.crdPath('Nut')}/status`, { status: { storedVersions: ['v1alpha1'] } });
  await install(world);
  await upgrade(world);
}

test('a cluster in format 3 is read whole: its unfinished work ends, and nothing is said or written twice', async () => {
  const world = await setUp({ name: 'format-3', flux: true, sidecar: false, guard: false });
  const { kube } = world;
  const reasonsOf = async (name) => (await world.events(name)).map(({ reason }) => reason).sort();
  const annotationsOf = async (name) => (await world.getRelease(name)).metadata.annotations;
  const stateOf = async (name) => (await annotationsOf(name))['flux-crds/state'];
  const untilFields = (kind, fields) =>
    until(`${kind} to have ${fields}`, async () => fieldsOf(await world.live(kind)).join() === fields);
  const settledObjects = () =>
    Promise.all([...SETTLED_KINDS.map((kind) => world.live(kind)), world.stored('Lever', 'first')]);

  // The request for the retry is put back later. Until then, only `retriedWith` keeps the sidecar from asking again.
  const retried = { 'flux-crds/state': STORED.releases.retried['flux-crds/state'] };
  await restore(world, { ...STORED, releases: { ...STORED.releases, retried } }, deploy, STORED.refusals);
  expect(await Promise.all(STORED.crds.map(({ metadata }) => kube.crd(metadata.name)))).toMatchObject(STORED.crds);
  expect(await versionsInEtcd(world)).toEqual(['v1', 'v1alpha1']);
  const settledBefore = await settledObjects();

  await world.startSidecar();
  await untilFields('Gadget', 'size');
  await untilVersions(world, 'v1*');
  await world.event('migrating', 'CRDMigrated', /rewrote 3 objects from v1alpha1 to v1/);
  expect(await storedVersions(world)).toEqual(['v1']);
  expect(await versionsInEtcd(world)).toEqual(['v1']);
  // helm-controller asks again after a 404, which the stand-in does only on request.
  await world.reconcile('moving');
  await world.ready('moving', '2.0.0');
  expect(await world.live('Nut')).toMatchObject({
    spec: { versions: [{ name: 'v1' }] },
    status: { storedVersions: ['v1'] },
  });
  expect((await world.live('Nut')).metadata.annotations).not.toHaveProperty(['flux-crds/migration']);
  await world.settle();
  expect(await annotationsOf('retried')).toEqual({ 'crds.policy': 'CreateReplace', ...retried });
  await world.annotate('retried', STORED.releases.retried);
  await world.ready('retried');

  // helm-controller restarts with its sidecar, and then brings every release to the gate.
  const finished = ['wide', 'migrating', 'retried'];
  for (const name of [...WARNED, ...SOUND, ...finished, 'moving']) await world.reconcile(name);
  await world.settle();
  await world.notReady('held', /409 flux-crds: .*v1.spec.color/);
  const holdCauses = [{ kind: 'loss', crds: [world.crdName('Sprocket')] }];
  for (const name of WARNED) {
    const before = JSON.parse(STORED.releases[name]['flux-crds/state']);
    expect(JSON.parse(await stateOf(name)), name).toEqual(name === 'held' ? { ...before, holdCauses } : before);
  }
  for (const name of [...SOUND, ...finished]) expect(await stateOf(name), name).toBeUndefined();
  for (const name of [...WARNED, ...SOUND, 'retried']) expect(await reasonsOf(name), name).toEqual([]);
  expect(await reasonsOf('wide')).toEqual(['CRDsApplied']);
  expect(await reasonsOf('migrating')).toEqual(['CRDMigrated', 'CRDsApplied']);
  expect(await reasonsOf('moving')).toEqual(['CRDMigrated']);
  expect(await settledObjects()).toEqual(settledBefore);

  // A bump of the former owner takes nothing from the copy that took the CRD over.
  await deployAll(world, { ingress: [ingress(world, '2.0.0')] });
  await world.settle();
  expect(fieldsOf(await world.live('Route'))).toEqual(['color', 'size']);
  expect(await reasonsOf('ingress')).toEqual([]);

  // A write prunes whatever the schema has lost, so each object is written before its values are compared.
  for (const { kind, metadata, spec } of STORED_OBJECTS) {
    const path = pathOf(world.resource(kind, metadata.name));
    expect((await kube.patch(path, { metadata: { labels: { written: 'again' } } })).spec, path).toEqual(spec);
  }

  // The retired version and the hold each end when their cause has gone.
  await deployAll(world, { 'cog-user': [cogUser(world, '2.0.0', 'v1')] });
  await until('v1beta1 of Cog to go', async () => (await world.live('Cog')).spec.versions.length === 1);
  expect((await world.stored('Cog', 'own')).spec).toEqual({ size: 1 });
  await kube.patch(pathOf(world.resource('Sprocket', 'first')), { spec: { color: null } });
  await world.ready('held', '2.0.0');
  await untilFields('Sprocket', 'size');
  await world.settle();
  for (const name of ['retiring', 'held']) expect(await stateOf(name), name).toBeUndefined();
});
