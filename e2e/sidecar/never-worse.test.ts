// What helm-controller would deploy without harm is deployed, whatever our bookkeeping, repairs or other releases do.
import { expect, test } from 'vitest';
import { deny, hasAnnotation } from '../../testing/admission.ts';
import { chart, fieldsOf, integer, NOTE, text, version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { freePort } from '../../testing/ports.ts';
import { until } from '../../testing/process.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { testVariants } from '../../testing/variants.ts';
import { crdRule, rule } from '../../testing/world.ts';

const COLORED = { size: integer, color: text };
const widgets = (world, number, fields?, more?) => chart('app', number, { crds: [world.crd('Widget', fields, more)] });
const releaseOf = (world, name, more) => ({
  apiVersion: 'helm.toolkit.fluxcd.io/v2',
  kind: 'HelmRelease',
  metadata: world.meta(name, more),
});
const hookAt = async (path = 'convert') => ({
  strategy: 'Webhook',
  webhook: { conversionReviewVersions: ['v1'], clientConfig: { url: `https://127.0.0.1:${await freePort()}/${path}` } },
});

test('a HelmRelease with no spec, or with names that no object can have, stops no other', async () => {
  const world = await setUp({ flux: true });
  const annotations = { 'crds.policy': 'CreateReplace', 'flux-crds/state': '[' };
  await world.kube.apply(releaseOf(world, 'bare'));
  await world.kube.apply(releaseOf(world, 'annotated', { annotations }));
  const spec = {
    interval: '1h',
    suspend: true,
    chartRef: { kind: 'HelmChart', name: '../x' },
    dependsOn: [{ name: '%' }],
  };
  await world.kube.apply({ ...releaseOf(world, 'odd', { annotations }), spec });
  for (const number of ['1.0.0', '2.0.0']) {
    await world.release('app', widgets(world, number));
    await world.ready('app', number);
    await world.sidecar.stop('SIGTERM');
    await world.startSidecar();
  }
  await world.settle();
  expect((await world.events()).map(({ reason }) => reason)).toEqual(['CRDsApplied']);
  expect(world.sidecar.logs().filter(({ level }) => level === 'error')).toEqual([]);
});

testVariants(['Forbidden', 'Invalid'])(
  'a policy that refuses our annotation as %s costs no install, event or wake-up',
  async (reason) => {
    const world = await setUp({ flux: true });
    const probe = releaseOf(world, 'probe', { annotations: { 'flux-crds/state': '{}' } });
    await deny(world, 'helmreleases', hasAnnotation('flux-crds/state'), probe, reason);
    const annotations = { 'crds.unknown': 'x' };
    await world.release('app', widgets(world, '1.0.0', COLORED), { annotations });
    await world.ready('app');
    await world.store('Widget', 'first', { color: 'red' });
    await world.release('app', widgets(world, '2.0.0'), { annotations });
    await world.notReady('app', /would be dropped/);
    await world.store('Widget', 'first', { size: 1 });
    await world.event('app', 'CRDsApplied', /is removed/);
    await world.settle();
    expect((await world.events('app')).map((event) => event.reason).sort()).toEqual([
      'CRDChangeRefused',
      'CRDConfigInvalid',
      'CRDsApplied',
      'CRDsApplied',
      'CRDsApplied',
    ]);
  },
);

test('a repair that would lose data is reported, and the other CRDs are upgraded', async () => {
  const world = await setUp({ flux: true });
  const app = (number, fields?) => chart('app', number, { crds: [world.crd('Widget', fields), world.crd('Gadget')] });
  await world.release('app', app('1.0.0'));
  await world.ready('app');
  await world.sidecar.stop('SIGTERM');
  await world.kube.patch(world.crdPath('Gadget'), {
    spec: { versions: [version('v1', { size: { 'x-kubernetes-int-or-string': true } })] },
  });
  await world.store('Gadget', 'first', { size: 'large' });
  await world.startSidecar();
  await world.release('app', app('2.0.0', COLORED));
  await world.ready('app', '2.0.0');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'size']);
  await world.event('app', 'CRDChangeRefused', /^gadgets.*2.0.0.*the release goes on/);
  expect((await world.stored('Gadget', 'first')).spec).toEqual({ size: 'large' });
});

testVariants(['Forbidden', 'Invalid'])(
  'a policy that denies older bundles as %s holds only a release that needs the CRD',
  async (reason) => {
    const world = await setUp({ flux: true });
    const bundle = (number) => ({ metadata: { annotations: { bundle: number } } });
    await world.kube.apply(world.crd('Widget', undefined, bundle('2')));
    const older = `${hasAnnotation('bundle')} && object.metadata.annotations.bundle == '1'`;
    const lift = await deny(
      world,
      'customresourcedefinitions',
      older,
      world.crd('Widget', undefined, bundle('1')),
      reason,
    );
    await world.release('app', widgets(world, '1.0.0', undefined, bundle('1')));
    await world.ready('app');
    await world.release('app', widgets(world, '2.0.0', COLORED, bundle('1')));
    await world.notReady('app', /the policy forbids this/);
    await lift();
    await world.ready('app', '2.0.0');
  },
);

test('an identity that may not write CRDs, or read them, deploys a chart that needs neither', async () => {
  const world = await setUp({ flux: true });
  await world.kube.apply(world.crd('Widget'));
  await world.grant('reader', [rule('', ['*'], ['*']), crdRule('get', 'list')]);
  await world.grant('blind', [rule('', ['*'], ['*'])]);
  await world.release('app', widgets(world, '1.0.0'), { serviceAccountName: 'reader' });
  await world.release('plain', chart('plain', '1.0.0', { templates: [NOTE] }), { serviceAccountName: 'blind' });
  for (const name of ['app', 'plain']) await world.ready(name);
  await world.event('app', 'CRDApplyFailed', /reader may not patch CRDs/);
  expect(await world.events('plain')).toEqual([]);
});

test('a refused keep holds the release only if Helm would delete the CRD', async () => {
  const world = await setUp({ flux: true });
  const probe = world.crd('Probe', undefined, { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
  await deny(world, 'customresourcedefinitions', hasAnnotation('helm.sh/resource-policy'), probe);
  const annotations = { 'crds.templates': 'true' };
  await world.release('app', chart('app', '1.0.0', { templates: [NOTE, world.crd('Widget')] }), { annotations });
  await world.ready('app');
  const stored = await world.store('Widget', 'first', { size: 1 });
  await world.release('app', chart('app', '2.0.0', { templates: [NOTE] }), { annotations });
  await world.notReady('app', /the policy forbids this/);
  expect(await world.stored('Widget', 'first')).toEqual(stored);
  const { stdout } = await world.plan(`--release=${world.namespace}/app`, '-ojson');
  expect(JSON.parse(stdout).held).toContain('the policy forbids this');
});

testVariants([
  ['a webhook where the chart says None', async () => ({ strategy: 'None' })],
  ["another address for the chart's webhook", hookAt],
])('repair leaves %s', async ([, shipped]) => {
  const world = await setUp({ flux: true });
  await world.release('app', widgets(world, '1.0.0', COLORED, { conversion: await shipped() }));
  await world.ready('app');
  const conversion = await hookAt('operator');
  const versions = [version('v1', { size: integer })];
  await world.kube.patch(`${world.crdPath('Widget')}?fieldManager=operator`, { spec: { conversion } });
  await world.settle();
  expect((await world.events('app')).map(({ reason }) => reason)).toEqual(['CRDsApplied']);
  await world.kube.patch(world.crdPath('Widget'), { spec: { versions } });
  await world.event('app', 'CRDDriftCorrected');
  const live = await world.live('Widget');
  expect([fieldsOf(live), live.spec.conversion]).toEqual([['color', 'size'], conversion]);
});

testVariants([
  ['the same shape', { size: integer }],
  ['another shape', { length: integer }],
])('a chart drops its webhook and a version of %s, and adds a storage version', async ([, oldest]) => {
  const world = await setUp({ flux: true });
  const [fields, served] = [{ size: integer }, { storage: false }];
  const app = (number, spec, templates) => chart('app', number, { crds: [world.crd('Widget', {}, spec)], templates });
  const versions = [version('v1alpha1', oldest, served), version('v1beta1', fields)];
  await world.release('app', app('1.0.0', { versions, conversion: await hookAt() }, [NOTE]));
  await world.ready('app');
  const next = { versions: [version('v1beta1', fields, served), version('v1', fields)] };
  await world.release('app', app('2.0.0', next, [world.resource('Widget', 'helms', { size: 1 })]));
  await world.ready('app', '2.0.0');
  expect((await world.store('Widget', 'users', { size: 2 }, 'v1beta1')).spec).toEqual({ size: 2 });
  expect((await world.live('Widget')).spec.conversion).toEqual({ strategy: 'None' });
});

testVariants([
  ['crds/', (definition) => ({ crds: [definition], templates: [NOTE] }), {}],
  [
    'crds/ under Flux alone',
    (definition) => ({ crds: [definition], templates: [NOTE] }),
    { policy: null, install: { crds: 'Create' } },
  ],
  ['templates/', (definition) => ({ templates: [NOTE, definition] }), {}],
])(
  'a CRD chart takes over what a release had in %s, once that has stopped shipping it',
  async ([where, ship, options], { skip }) => {
    skip(
      where.includes('alone') && !process.env.FLUX_BIN_DIR,
      `${NO_REAL_FLUX}, and the stand-in sets no origin labels on crds/`,
    );
    const world = await setUp({ flux: true });
    await world.release(
      'app',
      chart('app', '1.0.0', ship(world.crd('Widget', { size: integer, shape: text }))),
      options,
    );
    await world.ready('app');
    const stored = await world.store('Widget', 'first', { size: 1 });
    await world.release('crds', chart('crds', '1.0.0', { crds: [world.crd('Widget', COLORED)] }));
    await world.event('crds', where === 'templates/' ? 'CRDOwnedElsewhere' : 'CRDsApplied');
    await world.release('app', chart('app', '2.0.0', { templates: [NOTE] }), options);
    const isTakenOver = ({ metadata }) => metadata.labels['helm.toolkit.fluxcd.io/name'] === 'crds';
    await until('the takeover', async () => isTakenOver(await world.live('Widget')));
    expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'shape', 'size']);
    expect(await world.stored('Widget', 'first')).toEqual(stored);
  },
);

test('an enum that was widened by hand outlives adoption and repair', async () => {
  const world = await setUp({ flux: true });
  const modes = (...values) => ({ mode: { ...text, enum: values } });
  await world.kube.apply(world.crd('Widget', modes('a', 'b')));
  await world.release('app', widgets(world, '1.0.0', modes('a')));
  await world.ready('app');
  await world.event('app', 'CRDsApplied', /older than the live CRD.*more values of v1.spec.mode/);
  await world.settle();
  expect((await world.store('Widget', 'first', { mode: 'b' })).spec).toEqual({ mode: 'b' });
});

test('an event that cannot be posted is said later, and holds up no other', async () => {
  const world = await setUp();
  const probe = { apiVersion: 'v1', kind: 'Event', metadata: world.meta('probe'), involvedObject: world.meta('app') };
  const lift = await deny(world, 'events', "object.involvedObject.name == 'app'", probe);
  await world.release('app', widgets(world, '1.0.0'), { annotations: { 'crds.unknown': 'x' } });
  await until(
    'both failures',
    () => world.sidecar.logs().filter(({ msg }) => msg === 'cannot deliver event').length === 2,
  );
  await world.release('other', chart('other', '1.0.0', { crds: [world.crd('Gadget')] }));
  await world.event('other', 'CRDsApplied');
  await lift();
  await world.settle();
  expect((await world.events('app')).map(({ reason }) => reason)).toEqual(['CRDsApplied', 'CRDConfigInvalid']);
});

test('a held release that is suspended no longer counts as held', async () => {
  const world = await setUp({ gate: true });
  const held = async () => /flux_crds_release_held\{.*name="app"\} (\d)/.exec(await world.sidecar.metrics())[1];
  await world.release('app', widgets(world, '1.0.0'), { policy: 'Wrong' });
  await world.ask('app');
  expect(await held()).toBe('1');
  await world.kube.patch(world.releasePath('app'), { spec: { suspend: true } });
  await world.settle();
  expect(await held()).toBe('0');
});
