import { expect, test } from 'vitest';
import { bulk, chart, integer, INVALID_SERVICE, NOTE, object, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { FULL } from '../../testing/variants.ts';

const clientSide = { install: { serverSideApply: false } };
const options = { flux: true, args: ['--served-margin-ms=0'] };

/** A chart whose CRD is newer than the cluster's, with an object that uses the new field. */
async function newer(world, name) {
  const fields = { size: integer, ballast: object(bulk(700_000)) };
  await world.kube.apply(world.crd('Widget', fields));
  return chart(name, '1.0.0', {
    crds: [world.crd('Widget', { ...fields, color: text })],
    templates: [world.resource('Widget', 'first', { color: 'red' })],
  });
}

test('a subchart that a change of values enables has its field stored', FULL, async () => {
  const world = await setUp(options);
  const app = chart('app', '1.0.0', {
    templates: [NOTE],
    subcharts: [await newer(world, 'sub')],
    dependencies: [{ name: 'sub', version: '*', condition: 'sub.enabled' }],
  });
  await world.release('app', app, { ...clientSide, values: { sub: { enabled: false } } });
  await world.ready('app');
  await world.release('app', app, { ...clientSide, values: { sub: { enabled: true } } });
  await world.ready('app');
  expect((await world.stored('Widget', 'first')).spec).toEqual({ color: 'red' });
});

test('a new release has its field stored while the watch is lagging', async () => {
  const world = await setUp({ ...options, proxied: true });
  const app = await newer(world, 'app');
  for (const resource of ['helmreleases', 'helmcharts']) world.proxy.stall(resource);
  await world.release('app', app, clientSide);
  await world.ready('app');
  expect((await world.stored('Widget', 'first')).spec).toEqual({ color: 'red' });
});

test('a release that the watch delivers while the gate counts the releases is not passed over', async () => {
  const world = await setUp({ gate: true, proxied: true });
  const ref = await world.source('shared', chart('app', '1.0.0', { crds: [world.crd('Widget')] }));
  await world.release('plain', ref, { policy: null });
  await world.settle();
  world.proxy.intercept = async ({ path, query }) => {
    if (!path.endsWith('/helmreleases') || query.get('limit') !== '1') return;
    world.proxy.intercept = undefined;
    await world.release('late', ref);
    await until('the watch', () => world.sidecar.logs().some(({ name }) => name === 'late'));
  };
  expect((await world.ask('shared')).status).toBe(307);
  expect(await world.live('Widget')).toBeDefined();
});

test('an attempt that bypasses the gate is reported once, and still reconciled', async () => {
  const world = await setUp({ flux: 'later', gate: true });
  await world.startFlux({ gatePort: undefined });
  for (const [i, kind] of ['Widget', 'Gadget'].entries()) {
    await world.release('app', chart('app', `1.${i}.0`, { crds: [world.crd(kind)] }));
    await until(`the CRD of ${kind}`, () => world.live(kind));
  }
  await world.settle();
  expect(await world.events('app', 'CRDConfigInvalid')).toMatchObject([
    { message: expect.stringContaining('without passing the gate') },
  ]);
});

test("remediation and Flux's drift correction work through the gate, and so does ours", async () => {
  const world = await setUp({ flux: true });
  const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { mode: 'safe' } };
  const spec = { driftDetection: { mode: 'enabled' }, upgrade: { remediation: { remediateLastFailure: true } } };
  const path = `/api/v1/namespaces/${world.namespace}/configmaps/settings`;
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget')], templates: [settings] }), spec);
  await world.ready('app');

  await world.configMap('settings', { mode: 'edited' });
  await world.reconcile('app');
  expect((await world.kube.get(path)).data).toEqual({ mode: 'safe' });
  await world.kube.delete(world.crdPath('Widget'));
  await world.event('app', 'CRDDriftCorrected');

  await world.release(
    'app',
    chart('app', '2.0.0', {
      crds: [world.crd('Widget')],
      templates: [{ ...settings, data: { mode: 'new' } }, INVALID_SERVICE],
    }),
    spec,
  );
  await world.notReady('app', /RollbackSucceeded/);
  expect((await world.kube.get(path)).data).toEqual({ mode: 'safe' });
  expect(await world.events('app', 'CRDConfigInvalid')).toEqual([]);
});

test('on a shared source, a readyExpr decides whose CRDs are due, and one that we cannot evaluate holds nobody', async () => {
  const world = await setUp({ gate: true });
  const kinds = { waiting: 'Widget', due: 'Gadget', unknown: 'Gizmo' };
  const names = Object.keys(kinds);
  const ref = await world.source(
    'shared',
    chart('app', '1.0.0', {
      values: Object.fromEntries(names.map((name) => [name, { enabled: false }])),
      subcharts: names.map((name) => chart(name, '1.0.0', { crds: [world.crd(kinds[name])] })),
      dependencies: names.map((name) => ({ name, version: '*', condition: `${name}.enabled` })),
    }),
  );
  await world.release('base', ref, { policy: null, labels: { tiers: 'a.b' } });
  const expressions = {
    waiting: "sets.contains(dep.metadata.labels.tiers.split('.'), ['c'])",
    due: "sets.contains(dep.metadata.labels.tiers.split('.'), ['b']) && base64.encode(b'a') == 'YQ=='",
    unknown: '[?dep.metadata.?name].size() == 1',
  };
  for (const [name, readyExpr] of Object.entries(expressions))
    await world.release(name, ref, { dependsOn: [{ name: 'base', readyExpr }], values: { [name]: { enabled: true } } });

  const answer = await until('an answer', async () => [await world.ask('shared')].find(({ status }) => status !== 404));
  expect(answer.status).toBe(307);
  const live = await Promise.all(Object.values(kinds).map(world.live));
  expect(live.map(Boolean)).toEqual([false, true, true]);
  expect(await world.events(undefined, 'CRDConfigInvalid')).toEqual([]);
});
