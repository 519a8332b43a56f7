// What holds a release and what lets it pass (docs/safety.md), with helm-controller or its stand-in at the gate.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { crdRule, rule } from '../../testing/world.ts';

const widgets = (world, number, fields?, more = {}) =>
  chart('widgets', number, { crds: [world.crd('Widget', fields)], ...more });
const COLORED = { size: integer, color: text };
const FOR_HELM = rule('', ['*'], ['*']);

async function withColoredWidget(options = {}) {
  const world = await setUp({ flux: true });
  await world.release('app', widgets(world, '2.0.0', COLORED), options);
  await world.ready('app');
  await world.store('Widget', 'first', { color: 'red' });
  return world;
}

test('no annotation or Skip: the release passes with its CRDs untouched, so both are a way out', async () => {
  const world = await setUp({ flux: true });
  const broken = widgets(world, '1.0.0', undefined, { files: { 'crds/z.yaml': 'kind: [' } });
  for (const [name, policy] of [
    ['skipped', 'Skip'],
    ['plain', null],
  ]) {
    await world.release(name, broken);
    await world.notReady(name, /409 flux-crds: .*crds\/z.yaml: invalid YAML/);
    await world.annotate(name, { 'crds.policy': policy });
    await world.ready(name);
  }
  await world.event('skipped', 'CRDNotCompared', /z.yaml/);
  expect(await world.live('Widget')).toBeUndefined();
});

test('a stale CRD under Create, or one owned elsewhere: reported, and the release passes', async () => {
  const world = await setUp({ flux: true });
  await world.kube.apply(world.crd('Widget'));
  await world.release('create', widgets(world, '1.0.0', COLORED), { policy: 'Create' });
  await world.ready('create');
  await world.event('create', 'CRDOutdated', /v1.spec.color/);
  await world.kube.patch(world.crdPath('Widget'), {
    metadata: { labels: { 'addonmanager.kubernetes.io/mode': 'Reconcile' } },
  });
  await world.release('replace', widgets(world, '1.0.0', COLORED));
  await world.ready('replace');
  await world.event('replace', 'CRDOwnedElsewhere', /v1.spec.color.*add-on manager/);
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);
});

test('a new version that would lose data: held, with no CRD changed, until crds.force names it', async () => {
  const world = await withColoredWidget();
  const next = widgets(
    world,
    '3.0.0',
    { size: integer },
    { subcharts: [chart('sub', '1.0.0', { crds: [world.crd('Gadget')] })] },
  );
  await world.release('app', next, { annotations: { 'crds.force': '2.0.0' } });
  await world.notReady(
    'app',
    /409 flux-crds: \w+\/app: widgets\S+ v1.spec.color would be dropped and 1 object holds data there \(\w+\/first\)/,
  );
  await world.store('Widget', 'second', { color: 'blue' });
  await world.store('Widget', 'first', { color: 'green' });
  await world.reconcile('app');
  expect([fieldsOf(await world.live('Widget')), await world.live('Gadget')]).toEqual([['color', 'size'], undefined]);
  expect(await world.sidecar.metrics()).toMatch(/flux_crds_release_held\{.*name="app"\} 1/);

  await world.annotate('app', { 'crds.force': 'v3.0.0' });
  await world.ready('app', '3.0.0');
  await world.event('app', 'CRDChangeRisky', /v1.spec.color is dropped; 2 objects .* crds.force allows it/);
  expect(await world.events('app', 'CRDChangeRefused')).toHaveLength(1);
  expect(await world.live('Gadget')).toBeDefined();
});

test('a new version whose check cannot run: held until it can', async () => {
  const world = await setUp({ flux: true });
  await world.grant('tenant', [FOR_HELM, crdRule('*')]);
  for (const [number, fields] of [
    ['1.0.0', COLORED],
    ['2.0.0', undefined],
  ]) {
    await world.release('app', widgets(world, number, fields), { serviceAccountName: 'tenant' });
    if (fields) await world.ready('app');
  }
  await world.notReady('app', /may lose data.*Grant \S+tenant the verb list on widgets/);
  await world.state('app', 'not_compared');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'size']);
  await world.grant('tenant', [FOR_HELM, crdRule('*'), rule(world.group, ['widgets'], ['list'])]);
  await world.ready('app', '2.0.0');
});

test('the same on a step back: the live fields are kept, and the release passes', async () => {
  const world = await withColoredWidget();
  await world.release('app', widgets(world, '1.5.0'));
  await world.ready('app', '1.5.0');
  await world.event(
    'app',
    'CRDsApplied',
    /older than the live CRD, which is kept: widgets\S+ \(it has v1.spec.color\)/,
  );
  await world.release('app', widgets(world, '1.0.0', { legacy: text }));
  await world.ready('app', '1.0.0');
  await world.settle();
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'legacy', 'size']);
  expect((await world.stored('Widget', 'first')).spec).toEqual({ color: 'red' });
});

test('the same on a version that is already deployed: kept until the data is gone', async () => {
  const world = await withColoredWidget();
  await world.release('app', widgets(world, '3.0.0', { shape: text }), { policy: 'Skip' });
  await world.ready('app', '3.0.0');
  await world.annotate('app', { 'crds.policy': 'CreateReplace' });
  await world.event('app', 'CRDChangeRefused', /the release goes on/);
  await world.reconcile('app');
  await world.ready('app');
  expect((await world.stored('Widget', 'first')).spec).toEqual({ color: 'red' });
  await world.kube.patch(pathOf(world.resource('Widget', 'first')), { spec: { color: null } });
  await world.event('app', 'CRDsApplied', /3.0.0: upgraded/);
});

test('an unknown policy, or a CRD that cannot be written: held until that is mended', async () => {
  const world = await setUp({ flux: true });
  await world.grant('tenant', [FOR_HELM, crdRule('get', 'list')]);
  await world.release('app', widgets(world, '1.0.0'), { policy: 'Always', serviceAccountName: 'tenant' });
  await world.notReady('app', /valid policies are CreateReplace, Create, Skip/);
  await world.annotate('app', { 'crds.policy': 'Create' });
  await world.notReady('app', /may not patch CRDs. Grant it create, update and patch/);
  await world.grant('tenant', [FOR_HELM, crdRule('*')]);
  await world.ready('app');
  expect(await world.live('Widget')).toBeDefined();
});

test('a native policy: held if it would overwrite what is withheld, and otherwise quiet', async () => {
  const world = await setUp({ flux: true });
  const native = { policy: 'Create', upgrade: { crds: undefined } };
  await world.release('app', widgets(world, '1.0.0'), native);
  await world.ready('app');
  await world.settle();
  expect(await world.events('app', 'CRDConfigInvalid')).toEqual([]);
  const next = chart('widgets', '1.1.0', { crds: [world.crd('Widget', COLORED), world.crd('Gadget')] });
  await world.release('app', next, native);
  await world.notReady('app', /Set spec.upgrade.crds to Skip.*would overwrite what flux-crds withholds \(widgets/);
  expect([fieldsOf(await world.live('Widget')), await world.live('Gadget')]).toEqual([['size'], undefined]);
  await world.release('app', next, { policy: 'Create' });
  await world.ready('app', '1.1.0');
});

test('on a shared source a hold names its cause, and all go on when it ends', async () => {
  const world = await setUp({ flux: true });
  const ref = await world.source('shared', widgets(world, '1.0.0'));
  await world.release('culprit', ref, { policy: 'Wrong' });
  await world.release('sibling', ref, { policy: null });
  await world.release('elsewhere', widgets(world, '1.0.0'), { policy: null });
  await world.notReady('sibling', /\w+\/culprit is held, and with it every release that shares its source/);
  await world.ready('elsewhere');
  await world.annotate('culprit', { 'crds.policy': 'Create' });
  for (const name of ['culprit', 'sibling']) await world.ready(name);
  expect(await world.requestedAt('elsewhere')).toBeUndefined();
});

test('a release that depends on its sibling on a shared source does not deadlock', async () => {
  const world = await setUp({ flux: true });
  const ref = await world.source('shared', widgets(world, '1.0.0'));
  await world.release('second', ref, { dependsOn: [{ name: 'first' }], policy: 'Wrong' });
  await world.release('first', ref);
  await world.ready('first');
  await world.annotate('second', { 'crds.policy': 'Create' });
  await world.ready('second');
  expect((await world.live('Widget')).metadata.labels['helm.toolkit.fluxcd.io/name']).toBe('first');
});
