// What the other tests take the stand-in's word for. With FLUX_BIN_DIR the same is asked of the real controllers.
// @module-tag full
import { expect, test } from 'vitest';
import { chart, INVALID_SERVICE, NOTE } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { digestOf } from '../../testing/servers.ts';

const ALONE = { flux: true, gate: false, sidecar: false };
const app = (number, ...more) => chart('app', number, { templates: [NOTE, ...more] });
const noting = (number, expression, values = {}) =>
  chart('app', number, { values, templates: [{ ...NOTE, data: { note: `{{ ${expression} }}` } }] });

const statusOf = async (world) => (await world.getRelease('app')).status;
const noteIn = (world) => world.kube.get(pathOf({ ...NOTE, metadata: world.meta('note') }));
const noteOf = async (world) => (await noteIn(world)).data.note;
const conditionOf = async (world, wanted) => (await statusOf(world)).conditions.find(({ type }) => type === wanted);
const historyOf = async (world) =>
  (await statusOf(world)).history.map(({ version, chartVersion, status }) => `${version} ${chartVersion} ${status}`);

async function atRest(world, number) {
  await world.ready('app', number);
  await until('Reconciling to go', async () => !(await conditionOf(world, 'Reconciling')));
}

async function deploy(world, next, spec?) {
  await world.release('app', next, spec);
  await atRest(world, next.version);
}

async function fail(world, next, reason, spec?) {
  const { metadata } = await world.release('app', next, spec);
  await until('the failure', async () => (await statusOf(world)).observedGeneration === metadata.generation);
  expect(await conditionOf(world, 'Ready')).toMatchObject({ status: 'False', reason });
  expect(await conditionOf(world, 'Stalled')).toMatchObject({ status: 'True', reason: 'RetriesExceeded' });
  expect(await conditionOf(world, 'Reconciling')).toBeUndefined();
}

test('Reconciling is set before the download, stays after a refusal, and goes at the end', async () => {
  const world = await setUp({ flux: true, proxied: true });
  const prerequisites = { status: 'True', reason: 'Progressing', message: 'Fulfilling prerequisites' };
  await world.release('app', app('1.0.0'), { policy: 'Wrong' });
  await world.notReady('app', /409 flux-crds/);
  expect(await conditionOf(world, 'Reconciling')).toMatchObject(prerequisites);
  expect((await statusOf(world)).lastAttemptedRevision).toBeUndefined();
  await world.annotate('app', { 'crds.policy': 'Create' });
  await atRest(world, '1.0.0');
  expect((await statusOf(world)).storageNamespace).toBe(world.namespace);

  // The gate cannot answer while its reads wait.
  const reads = Promise.withResolvers();
  world.proxy.intercept = () => reads.promise;
  await world.annotate('app', { 'reconcile.fluxcd.io/requestedAt': 'again' });
  expect(await until('Reconciling', () => conditionOf(world, 'Reconciling'))).toMatchObject(prerequisites);
  expect(await conditionOf(world, 'Ready')).toMatchObject({ status: 'True' });
  reads.resolve();
  await atRest(world, '1.0.0');
});

test('the history reaches back to the last release that succeeded', async () => {
  const world = await setUp(ALONE);
  await deploy(world, app('1.0.0'));
  expect(await historyOf(world)).toEqual(['1 1.0.0 deployed']);
  await deploy(world, app('2.0.0'));
  expect(await historyOf(world)).toEqual(['2 2.0.0 deployed', '1 1.0.0 superseded']);
  await fail(world, app('3.0.0', INVALID_SERVICE), 'UpgradeFailed');
  expect(await historyOf(world)).toEqual(['3 3.0.0 failed', '2 2.0.0 deployed', '1 1.0.0 superseded']);
  await deploy(world, app('4.0.0'));
  expect(await historyOf(world)).toEqual(['4 4.0.0 deployed', '3 3.0.0 failed', '2 2.0.0 superseded']);
  const upgrade = { remediation: { remediateLastFailure: true } };
  // helm-controller also lists a revision that Helm prunes during the rollback, which the stand-in does not.
  await fail(world, app('5.0.0', INVALID_SERVICE), 'RollbackSucceeded', { upgrade, maxHistory: 10 });
  expect(await historyOf(world)).toEqual(['6 4.0.0 deployed', '5 5.0.0 failed', '4 4.0.0 superseded']);
  await deploy(world, app('6.0.0'));
  expect(await historyOf(world)).toEqual(['7 6.0.0 deployed', '6 4.0.0 superseded']);
});

test('a failed install is in the history, and an upgrade that does not render is not', async () => {
  const world = await setUp(ALONE);
  await fail(world, app('1.0.0', INVALID_SERVICE), 'InstallFailed');
  expect(await historyOf(world)).toEqual(['1 1.0.0 failed']);
  await deploy(world, app('2.0.0'));
  const history = await historyOf(world);
  await world.release('app', app('3.0.0', '{{ fail "no" }}'));
  await world.notReady('app', /UpgradeFailed/);
  expect(await conditionOf(world, 'Reconciling')).toMatchObject({ status: 'True' });
  expect(await historyOf(world)).toEqual(history);
});

test("a chart from an OCIRepository has the manifest's digest in its version, also when the tag moves", async () => {
  const world = await setUp({ flux: true });
  const source = { apiVersion: 'source.toolkit.fluxcd.io/v1', kind: 'OCIRepository', metadata: world.meta('oci') };
  let previous;
  for (const edition of [1, 2]) {
    const ref = await world.source('oci', noting('1.0.0', '.Chart.Version', { edition }), { kind: 'OCIRepository' });
    await world.release('app', ref);
    await until('the release', async () => (await statusOf(world)).history[0].version === edition);
    await atRest(world, '1.0.0');

    const { revision } = (await world.kube.get(pathOf(source))).status.artifact;
    const [, digest, start] = /^1\.0\.0@(sha256:([\da-f]{12})[\da-f]{52})$/.exec(revision);
    const status = await statusOf(world);
    expect(status).toMatchObject({ lastAttemptedRevision: `1.0.0+${start}`, lastAttemptedRevisionDigest: digest });
    expect(status.history[0]).toMatchObject({ chartName: 'app', chartVersion: `1.0.0+${start}`, ociDigest: digest });
    expect(await noteOf(world)).toBe(`1.0.0+${start}`);
    expect(digest).not.toBe(previous);
    previous = digest;
  }

  await world.release('app', await world.source('plain', noting('2.0.0', '.Chart.Version')));
  await atRest(world, '2.0.0');
  expect((await statusOf(world)).lastAttemptedRevisionDigest).toBeUndefined();
  expect(await noteOf(world)).toBe('2.0.0');
});

test.for([
  [true, 'given'],
  [false, 'default'],
])('with preserveValues: %s, a value that the spec has lost is the %s one', async ([preserveValues, expected]) => {
  const world = await setUp(ALONE);
  const upgrade = { preserveValues };
  const next = (number) => noting(number, '.Values.note', { note: 'default' });
  await deploy(world, next('1.0.0'), { upgrade, values: { note: 'given' } });
  const first = await statusOf(world);
  expect(first.history[0].configDigest).toBe(first.lastAttemptedConfigDigest);

  // With no values at all, helm-controller would find the preserved ones out of sync for ever.
  await deploy(world, next('2.0.0'), { upgrade, values: { other: true } });
  expect(await noteOf(world)).toBe(expected);
  // The snapshot tells of what Helm stored, and the attempt of what the spec gave.
  const { history, lastAttemptedConfigDigest } = await statusOf(world);
  expect(history[0].configDigest === lastAttemptedConfigDigest).toBe(!preserveValues);
});

const PLAIN = { policy: null };

test('post-renderers run in order, and an edit of them is an upgrade', async () => {
  const world = await setUp(ALONE);
  const next = noting('1.0.0', '"plain"');
  const patch = (op, value) => `- {op: ${op}, path: /data/note, value: ${value}}`;
  const target = { kind: 'ConfigMap', version: 'v1', name: 'note', labelSelector: '' };
  const postRenderers = [
    { kustomize: { images: [], patches: [{ target, patch: patch('add', 'a<&>') }] } },
    {},
    { kustomize: { patches: [{ target, patch: `${patch('test', 'a<&>')}\n${patch('add', 'last')}` }] } },
  ];
  const encoded = (text) =>
    `{"kustomize":{"patches":[{"patch":"${text}","target":{"version":"v1","kind":"ConfigMap","name":"note"}}]}}`;
  const escaped = String.raw`a\u003c\u0026\u003e`;
  const [first, last] = [patch('add', escaped), `${patch('test', escaped)}\\n${patch('add', 'last')}`].map(encoded);

  for (const [spec, revision, note, digest] of [
    [{}, 1, 'plain', undefined],
    [{ postRenderers }, 2, 'last', digestOf(`[${first},{},${last}]\n`)],
    [{ postRenderers, timeout: '6m' }, 2, 'last', digestOf(`[${first},{},${last}]\n`)],
    [{ postRenderers: [] }, 3, 'plain', digestOf('[]\n')],
    [{}, 4, 'plain', undefined],
  ]) {
    await deploy(world, next, { ...PLAIN, ...spec });
    const { history, observedPostRenderersDigest } = await statusOf(world);
    expect([history[0].version, await noteOf(world), observedPostRenderersDigest]).toEqual([revision, note, digest]);
  }
});

test.for([
  [true, 'Apply'],
  [false, 'Update'],
])('with serverSideApply: %s, each write is an %s by helm-controller', async ([serverSideApply, operation]) => {
  const world = await setUp(ALONE);
  for (const number of ['1.0.0', '2.0.0']) {
    await deploy(world, noting(number, '.Chart.Version'), { ...PLAIN, install: { serverSideApply } });
    expect((await noteIn(world)).metadata.managedFields).toMatchObject([{ manager: 'helm-controller', operation }]);
  }
});

test('forceAt upgrades once, and only when it equals requestedAt', async () => {
  const world = await setUp(ALONE);
  await deploy(world, app('1.0.0'), PLAIN);
  for (const [requestedAt, forceAt, revision] of [
    ['a', 'other', 1],
    ['b', 'b', 2],
    ['c', 'b', 2],
  ]) {
    await world.annotate('app', {
      'reconcile.fluxcd.io/requestedAt': requestedAt,
      'reconcile.fluxcd.io/forceAt': forceAt,
    });
    await until('the reconcile', async () => (await statusOf(world)).lastHandledReconcileAt === requestedAt);
    await atRest(world, '1.0.0');
    const { history, lastHandledForceAt } = await statusOf(world);
    expect([history[0].version, lastHandledForceAt]).toEqual([revision, forceAt]);
  }
});

test('a new releaseName and a deletion both uninstall, which spares what a post-renderer marked to keep', async () => {
  const world = await setUp(ALONE);
  const next = app('1.0.0', world.crd('Widget'));
  const annotations = { 'helm.sh/resource-policy': 'keep' };
  const { apiVersion, kind, metadata } = world.crd('Widget');
  const patch = JSON.stringify({ apiVersion, kind, metadata: { ...metadata, annotations } });
  const spec = { ...PLAIN, postRenderers: [{ kustomize: { patches: [{ patch }] } }] };
  const installed = async () =>
    (await world.kube.list(`/api/v1/namespaces/${world.namespace}/secrets?labelSelector=owner%3Dhelm`)).map(
      (secret) => secret.metadata.labels.name,
    );
  await deploy(world, next, spec);
  const [note, widget] = [await noteIn(world), await world.store('Widget', 'one', { size: 1 })];

  await deploy(world, next, { ...spec, releaseName: 'renamed' });
  expect((await statusOf(world)).history).toMatchObject([{ name: 'renamed', version: 1, status: 'deployed' }]);
  expect(await installed()).toEqual(['renamed']);
  const { uid, labels } = (await noteIn(world)).metadata;
  expect(uid).not.toBe(note.metadata.uid);
  expect(labels['helm.toolkit.fluxcd.io/name']).toBe('app');

  await world.kube.delete(world.releasePath('app'));
  await until('the release to go', async () => !(await world.getRelease('app')));
  expect([await installed(), await noteIn(world)]).toEqual([[], undefined]);
  expect(await world.stored('Widget', 'one')).toEqual(widget);
});

test('a suspended release stays installed when it is deleted', async () => {
  const world = await setUp(ALONE);
  await deploy(world, noting('1.0.0', '"here"'), PLAIN);
  await world.kube.patch(world.releasePath('app'), { spec: { suspend: true } });
  await world.kube.delete(world.releasePath('app'));
  await until('the release to go', async () => !(await world.getRelease('app')));
  expect(await noteOf(world)).toBe('here');
});
