import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { chart, INVALID_SERVICE, integer, version } from './harness/charts.ts';
import { setUp } from './harness/fixture.ts';
import { must, ROOT, until } from './harness/process.ts';

const fields = { size: integer };
const stored = (name) => version(name, fields);
const served = (name) => version(name, fields, { storage: false });
const unserved = (name) => version(name, fields, { storage: false, served: false });

/** A chart whose Widget is written through the given API version. */
const app = (world, number, versions, through, more = []) =>
  chart('app', number, {
    crds: [world.crd('Widget', {}, { versions })],
    templates: [world.resource('Widget', 'helms', { size: 1 }, through), ...more],
  });
const serves = async (world) =>
  (await world.live('Widget')).spec.versions.filter((entry) => entry.served).map(({ name }) => name);

test('a stored version is not removed until the documented migration has been followed', async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '1.0.0', [stored('v1alpha1'), served('v1')], 'v1alpha1'));
  await world.ready('app');
  const before = await world.store('Widget', 'users', { size: 2 }, 'v1alpha1');
  await world.release('app', app(world, '2.0.0', [stored('v1')], 'v1'));
  const message = await world.event(
    'app',
    'CRDChangeRefused',
    /v1alpha1 is removed while it is in status.storedVersions/,
  );
  await world.notReady('app', /storedVersions/);

  const [, script] = /```bash\n(.*?)```/s.exec(readFileSync(join(ROOT, /docs\/\S+\.md/.exec(message)[0]), 'utf8'));
  await must('bash', ['-c', script, 'migrate.sh', world.crdName('Widget'), 'v1alpha1', 'v1'], {
    env: { KUBECONFIG: world.kube.kubeconfig, KUBECACHEDIR: world.folder },
  });
  await world.ready('app', '2.0.0');
  await until('the old version to go', async () => (await world.live('Widget')).spec.versions.length === 1);

  const key = `/registry/${world.group}/widgets/`;
  const inEtcd = await must('etcdctl', [`--endpoints=${inject('cluster').etcdUrl}`, 'get', '--prefix', key]);
  expect(inEtcd).toContain('/users');
  expect(inEtcd).not.toContain('v1alpha1');
  const after = await world.store('Widget', 'users', { size: 3 });
  expect([after.metadata.uid, after.spec]).toEqual([before.metadata.uid, { size: 3 }]);
});

test.for([true, false])('a retired version is served until the upgrade has succeeded (gate: %s)', async (gate) => {
  const world = await setUp({ flux: true, gate });
  // Without the gate nothing orders the first install.
  if (!gate) await world.kube.apply(world.crd('Widget', {}, { versions: [served('v1alpha1'), stored('v1')] }));
  await world.release('app', app(world, '1.0.0', [served('v1alpha1'), stored('v1')], 'v1alpha1'));
  await world.ready('app');
  const { metadata } = await world.stored('Widget', 'helms');
  await world.release('app', app(world, '2.0.0', [unserved('v1alpha1'), stored('v1')], 'v1'));
  await world.ready('app', '2.0.0');
  await world.event('app', 'CRDChangeRisky', /version v1alpha1 is no longer served/);
  expect(await serves(world)).toEqual(['v1']);
  expect((await world.stored('Widget', 'helms')).metadata.uid).toBe(metadata.uid);
});

test('it outlasts a failed upgrade and its rollback, and goes after a success that the sidecar did not see', async () => {
  const world = await setUp({ flux: true, proxied: true });
  const spec = { upgrade: { remediation: { remediateLastFailure: true } } };
  const retiring = [unserved('v1alpha1'), stored('v1')];
  await world.release('app', app(world, '1.0.0', [served('v1alpha1'), stored('v1')], 'v1alpha1'), spec);
  await world.ready('app');
  await world.release('app', app(world, '2.0.0', retiring, 'v1', [INVALID_SERVICE]), spec);
  await world.notReady('app', /RollbackSucceeded/);
  await world.sidecar.stop();
  await world.startSidecar();
  await world.settle();
  expect(await serves(world)).toEqual(['v1alpha1', 'v1']);

  world.proxy.stall('helmreleases');
  await world.release('app', app(world, '2.0.1', retiring, 'v1'), spec);
  await world.ready('app', '2.0.1');
  await world.sidecar.stop();
  expect(await serves(world)).toEqual(['v1alpha1', 'v1']);
  await world.startSidecar();
  await until('the old version to go', async () => (await serves(world)).length === 1);
  expect((await world.stored('Widget', 'helms')).spec).toEqual({ size: 1 });
});

test('a step back to a chart that lacks the stored version keeps the CRD, and goes through', async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '2.0.0', [served('v1alpha1'), stored('v1')], 'v1alpha1'));
  await world.ready('app');
  const { spec } = await world.live('Widget');
  await world.release('app', app(world, '1.0.0', [stored('v1alpha1')], 'v1alpha1'));
  await world.ready('app', '1.0.0');
  await world.event('app', 'CRDsApplied', /older than the live CRD/);
  await world.settle();
  expect((await world.live('Widget')).spec).toEqual(spec);
});
