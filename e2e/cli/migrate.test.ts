import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chart, integer, text } from '../../testing/charts.ts';
import { versionsInEtcd, widgetsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { cli, ROOT, until } from '../../testing/process.ts';
import { FULL } from '../../testing/variants.ts';
import { app, served, stored, storedVersions, untilVersions, versionsOf } from '../../testing/versions.ts';
import { rule } from '../../testing/world.ts';

const migrate = (world, ...args) =>
  cli(['migrate', `--kubeconfig=${world.kubeconfig()}`, '--storage-wait-ms=0', ...args]);

async function withWidgets(specs, fields = { size: integer }, options = {}) {
  const world = await setUp({ sidecar: false, ...options });
  await world.kube.apply(world.crd('Widget', {}, { versions: [stored('v1alpha1', fields), served('v1')] }));
  await Promise.all(specs.map((spec, i) => world.store('Widget', `w${i}`, spec, 'v1alpha1')));
  return world;
}

test('migrate lifts the hold of a release, after a dry run that writes nothing', async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '1.0.0', [stored('v1alpha1'), served('v1')], { through: 'v1alpha1' }));
  await world.ready('app');
  await world.store('Widget', 'users', { size: 2 }, 'v1alpha1');
  await world.release('app', app(world, '2.0.0', [stored('v1')], { through: 'v1' }));
  await world.notReady('app', /storedVersions/);

  const name = world.crdName('Widget');
  expect(await migrate(world, name, '--dry-run')).toEqual({
    code: 0,
    stdout: `${name}: would rewrite 2 objects from v1alpha1 to v1.\n`,
    stderr: '',
  });
  expect([await versionsOf(world), await versionsInEtcd(world)]).toEqual(['v1alpha1* v1', ['v1alpha1']]);
  expect(await migrate(world, name)).toMatchObject({ code: 0, stdout: expect.stringContaining('rewrote 2 objects') });
  await world.ready('app', '2.0.0');
  await untilVersions(world, 'v1*');
  expect(await versionsInEtcd(world)).toEqual(['v1']);
  expect((await world.store('Widget', 'users', { size: 3 })).spec).toEqual({ size: 3 });
});

test('of many CRDs that hold a release, migrate moves those whose storage version the chart drops', async () => {
  const world = await setUp({ gate: true });
  const kinds = ['Axle', 'Bolt', 'Cog', 'Dial', 'Widget'];
  const both = [stored('v1alpha1'), served('v1')];
  const shipping = (number, versions) =>
    chart('app', number, {
      crds: [...kinds.map((kind) => world.crd(kind, {}, { versions })), world.crd('Lever', {}, { versions: both })],
    });
  await world.release('app', shipping('1.0.0', both));
  await world.ask('app');
  await world.succeed('app', 'app', '1.0.0');
  for (const kind of [...kinds, 'Lever']) await world.store(kind, 'first', { size: 1 }, 'v1alpha1');
  await world.release('app', shipping('2.0.0', [stored('v1')]));
  expect(await world.ask('app')).toMatchObject({ status: 409, phrase: expect.not.stringContaining('widgets') });

  await until(
    'the hold to be noted',
    async () => (await world.getRelease('app')).metadata.annotations['flux-crds/state'],
  );
  const { stdout } = await migrate(world, ...[...kinds, 'Lever'].map(world.crdName));
  expect(stdout.match(/rewrote 1 object from v1alpha1 to v1\./g)).toHaveLength(kinds.length);
  expect((await world.live('Lever')).status.storedVersions).toEqual(['v1alpha1']);
  await until('the gate to pass', async () => (await world.ask('app')).status === 307);
});

/** Turns the table of permissions on the command's page into RBAC rules. */
function documentedRules(world, isAll) {
  const page = readFileSync(join(ROOT, 'docs', 'migrating-versions.md'), 'utf8');
  const rows = /\| It needs .*\n.*\n((?:\|.*\n)+)/.exec(page)[1].trim().split('\n');
  return rows.map((row) => {
    const [, needs, on] = row.split('|');
    const verbs = (isAll ? needs : needs.split('--all')[0]).match(/(?<=`)[a-z]+(?=`)/g);
    const resource = /`(.+?)`/.exec(on)?.[1];
    if (!resource) return rule(world.group, ['widgets'], verbs);
    return rule(resource === 'helmreleases' ? 'helm.toolkit.fluxcd.io' : 'apiextensions.k8s.io', [resource], verbs);
  });
}

test('migrate lifts a hold with exactly the permissions that its page lists', async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '1.0.0', [stored('v1alpha1'), served('v1')], { through: 'v1alpha1' }));
  await world.ready('app');
  await world.release('app', app(world, '2.0.0', [stored('v1')], { through: 'v1' }));
  await world.notReady('app', /storedVersions/);
  await world.grant('user', documentedRules(world, false));
  const asUser = `--kubeconfig=${world.kubeconfig({ token: await world.token('user') })}`;
  for (const flags of [['--dry-run'], []])
    expect(await migrate(world, asUser, world.crdName('Widget'), ...flags)).toMatchObject({ code: 0, stderr: '' });
  await world.ready('app', '2.0.0');
  expect(await versionsInEtcd(world)).toEqual(['v1']);

  // The user may read no other test's objects, so only this CRD's line counts.
  await world.grant('user', documentedRules(world, true));
  const { stdout, stderr } = await migrate(world, asUser, '--all', '--dry-run');
  expect(stderr).not.toContain(world.group);
  expect(stdout).toMatch(/up to date|nothing to migrate/i);
});

test('migrate lifts a hold for managedFields too', async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '1.0.0', [served('v1alpha1'), stored('v1')], { templated: true }));
  await world.ready('app');
  await world.store('Widget', 'users', { size: 2 }, 'v1alpha1');
  await world.release('app', app(world, '2.0.0', [stored('v1')], { templated: true }));
  await world.notReady('app', /managedFields.*run flux-crds migrate with the name of the CRD/);
  expect(await migrate(world, world.crdName('Widget'))).toMatchObject({ code: 0 });
  await world.ready('app', '2.0.0');
  expect(await widgetsInEtcd(world)).toEqual({ users: ['v1', { size: 2 }] });
});

test(
  'it pages, also when its list expires, goes on after an unknown CRD, and has nothing to do the second time',
  FULL,
  async () => {
    const specs = Array.from({ length: 30 }, (_, size) => ({ size }));
    const world = await withWidgets(specs, undefined, { proxied: true });
    const name = world.crdName('Widget');
    expect((await migrate(world, name)).stdout).toMatch(/nothing to migrate.*--to v1/);

    const expired = [];
    world.proxy.intercept = ({ path, query }, response) => {
      if (!path.endsWith('/v1/widgets') || !query.has('continue') || expired.push(path) > 1) return false;
      const status = { kind: 'Status', message: 'too old', metadata: { continue: query.get('continue') } };
      return response.writeHead(410, { 'Content-Type': 'application/json' }).end(JSON.stringify(status));
    };
    expect(
      await migrate(world, 'none.example.com', `customresourcedefinition.apiextensions.k8s.io/${name}`, '--to=v1'),
    ).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('rewrote 30 objects'),
      stderr: expect.stringContaining('none.example.com: there is no such CRD'),
    });
    expect([expired.length, await storedVersions(world), await versionsInEtcd(world)]).toEqual([2, ['v1'], ['v1']]);
    expect(await migrate(world, name)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('nothing to migrate'),
    });
  },
);

test('it refuses to prune a value, also one that is set just before the storage version moves', async () => {
  const world = await withWidgets([{ color: 'red' }], { size: integer, color: text }, { proxied: true });
  const refusal = { code: 3, stderr: expect.stringMatching(/v1alpha1.spec.color would be dropped.*\/w0\)/) };
  expect(await migrate(world, world.crdName('Widget'), '--to=v1')).toMatchObject(refusal);
  expect(world.proxy.crdWrites()).toEqual([]);

  await world.store('Widget', 'w0', { size: 1 }, 'v1alpha1');
  world.proxy.intercept = async ({ writes }) =>
    void (writes && (await world.store('Widget', 'w0', { color: 'red' }, 'v1alpha1')));
  expect(await migrate(world, world.crdName('Widget'), '--to=v1')).toMatchObject(refusal);
  expect((await world.stored('Widget', 'w0', 'v1alpha1')).spec).toEqual({ color: 'red' });
});

test('it does not claim the new version if someone moves the storage version back meanwhile', async () => {
  const world = await withWidgets([{ size: 1 }], undefined, { proxied: true });
  const { spec } = await world.live('Widget');
  world.proxy.intercept = async ({ writes, path }) =>
    void (writes && path.endsWith('/w0') && (await world.kube.patch(world.crdPath('Widget'), { spec })));
  expect(await migrate(world, world.crdName('Widget'), '--to=v1')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('has changed'),
  });
  expect([await storedVersions(world), (await widgetsInEtcd(world)).w0[0]]).toEqual([['v1alpha1'], 'v1alpha1']);
});

test('it repairs objects whose managedFields name a version that is gone', async () => {
  const world = await setUp({ sidecar: false });
  await world.kube.apply(world.crd('Widget', {}, { versions: [served('v1alpha1'), stored('v1')] }));
  await world.store('Widget', 'w0', { size: 1 }, 'v1alpha1');
  await world.kube.apply(world.crd('Widget', {}, { versions: [stored('v1')] }));
  const apply = () => world.kube.apply(world.resource('Widget', 'w0', { size: 1 }), 'second');
  await untilVersions(world, 'v1*');
  await until('the old version to go', async () => !(await world.stored('Widget', 'w0', 'v1alpha1')));
  await expect(apply()).rejects.toThrow(/invalid group\/version/);
  expect((await migrate(world, world.crdName('Widget'))).stdout).toContain(
    'took v1alpha1 out of the managedFields of 1 object',
  );
  expect((await apply()).spec).toEqual({ size: 1 });
});
