// Routes on which Flux alone loses a stored value. A value counts as lost if it is gone after its object is written.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, INVALID_SERVICE, NOTE, object, text, version, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const [PLAIN, COLORED] = [{ size: integer }, { size: integer, color: text }];
/** With the guard, the gate passes what Helm can apply without a loss. guard.test.ts has those routes. */
const UNGUARDED = { guard: false };
const ROLLBACK = { upgrade: { remediation: { remediateLastFailure: true } } };
const shipped = (world, number, fields, ...templates) =>
  chart('app', number, { crds: [world.crd('Widget', fields)], templates });
const templated = (world, number, fields, ...more) =>
  chart('app', number, { templates: [world.crd('Widget', fields), ...more] });
const own = (world, spec) => world.resource('Widget', 'first', spec);
const fields = async (world) => fieldsOf(await world.live('Widget'));

async function rewritten(world, name = 'first') {
  await world.settle();
  const labels = { written: `${Date.now()}` };
  return (await world.kube.patch(pathOf(world.resource('Widget', name)), { metadata: { labels } })).spec;
}

async function deployed(make, options = {}, setting = {}) {
  const world = await setUp({ flux: true, ...setting });
  await world.release('app', make(world), options);
  await world.ready('app');
  return world;
}

testVariants([
  ['is rolled back', INVALID_SERVICE, /RollbackSucceeded/],
  ['does not render', '{{ fail "no" }}', /UpgradeFailed|RollbackSucceeded/],
])("an upgrade that drops a field of the chart's own object %s, and Git is reverted", async ([, fault, failure]) => {
  const first = (world) => shipped(world, '1.0.0', COLORED, own(world, { color: 'red' }));
  const world = await deployed(first, ROLLBACK);
  await world.release('app', shipped(world, '2.0.0', { ...PLAIN, shape: text }, own(world, {}), fault), ROLLBACK);
  await world.notReady('app', failure);
  expect(await rewritten(world)).toEqual({ color: 'red' });
  await world.release('app', first(world), ROLLBACK);
  await world.ready('app', '1.0.0');
  expect(await rewritten(world)).toEqual({ color: 'red' });
});

test("what a user set on the chart's own object stays in the CRD until it is free", async () => {
  const world = await deployed((w) => shipped(w, '1.0.0', { ...COLORED, unused: text }, own(w, { size: 1 })));
  await world.kube.patch(pathOf(own(world)), { spec: { color: 'red' } });
  await world.release('app', shipped(world, '2.0.0', PLAIN, own(world, { size: 1 })));
  await world.ready('app', '2.0.0');
  await world.event('app', 'CRDsApplied', /v1.spec.unused is removed/);
  await world.reconcile('app');
  await world.sidecar.stop('SIGTERM');
  await world.startSidecar();
  await world.reconcile('app');
  expect([await rewritten(world), await fields(world)]).toEqual([{ size: 1, color: 'red' }, ['color', 'size']]);
  expect(await world.events('app', 'CRDChangeRefused')).toHaveLength(1);
  await world.kube.patch(pathOf(own(world)), { spec: { color: null } });
  await world.event('app', 'CRDsApplied', /v1.spec.color is removed/);
  expect((await world.live('Widget')).spec.versions).toEqual(world.crd('Widget', PLAIN).spec.versions);
});

test("adoption keeps a field that was added by hand, which the chart's own object uses", async () => {
  const world = await setUp({ flux: true });
  await world.kube.apply(world.crd('Widget', COLORED));
  await world.kube.established(world.crdName('Widget'));
  await world.release('app', shipped(world, '1.0.0', { ...PLAIN, shape: text }, own(world, { color: 'red' })), {
    policy: null,
  });
  await world.ready('app');
  await world.annotate('app', { 'crds.policy': 'CreateReplace' });
  await world.event('app', 'CRDsApplied', /upgraded/);
  expect([await rewritten(world), await fields(world)]).toEqual([{ color: 'red' }, ['color', 'shape', 'size']]);
});

test('a value that is set while the CRD is wide survives', async () => {
  const world = await deployed((w) => shipped(w, '1.0.0', COLORED), {}, { proxied: true });
  await world.store('Widget', 'first', { size: 1 });
  world.proxy.intercept = async ({ writes, path }) =>
    void (writes && path.startsWith(CRDS) && (await world.kube.patch(pathOf(own(world)), { spec: { color: 'red' } })));
  await world.release('app', shipped(world, '2.0.0', PLAIN));
  await world.event('app', 'CRDChangeRefused', /v1.spec.color/);
  expect(await rewritten(world)).toEqual({ size: 1, color: 'red' });
});

testVariants([
  ['a plain field', text],
  ['a field whose default holds another', object({ shade: { ...text, default: 'dark' } }, { default: {} })],
])('narrowing removes %s in one write, and never closes it to writes', async ([, color]) => {
  const world = await deployed((w) => shipped(w, '1.0.0', { ...PLAIN, color }), {}, { proxied: true });
  await world.store('Widget', 'first', { size: 1 });
  const before = world.proxy.crdWrites().length;
  await world.release('app', shipped(world, '2.0.0', PLAIN));
  await world.event('app', 'CRDsApplied', /v1.spec.color is removed/);
  await world.settle();
  expect((await world.live('Widget')).spec.versions).toEqual(world.crd('Widget', PLAIN).spec.versions);
  // One write marks the CRD as wide before Helm runs, and the other narrows it.
  expect(world.proxy.crdWrites().length - before).toBe(2);
  expect(await world.events('app', 'CRDChangeRefused')).toEqual([]);
});

test('a free-form field that becomes an embedded resource is held for the labels that it would lose', async () => {
  const open = object({}, { 'x-kubernetes-preserve-unknown-fields': true });
  const world = await deployed((w) => shipped(w, '1.0.0', { pod: open }));
  await world.store('Widget', 'first', {
    pod: { apiVersion: 'v1', kind: 'Pod', metadata: { labels: { replicas: 3 } } },
  });
  await world.release('app', shipped(world, '2.0.0', { pod: { ...open, 'x-kubernetes-embedded-resource': true } }));
  await world.notReady('app', /409.*v1.spec.pod.metadata.labels/);
});

const asHook = { metadata: { annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade' } } };
const removal = [{ op: 'remove', path: '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color' }];
const postRenderers = [
  { kustomize: { patches: [{ target: { kind: 'CustomResourceDefinition' }, patch: yaml(removal) }] } },
];

testVariants([
  ['a templated CRD', (w) => templated(w, '1.0.0', COLORED), (w) => [templated(w, '2.0.0', PLAIN)]],
  [
    'a hook',
    (w) => chart('app', '1.0.0', { templates: [NOTE, w.crd('Widget', COLORED, asHook)] }),
    (w) => [chart('app', '2.0.0', { templates: [NOTE, w.crd('Widget', PLAIN, asHook)] })],
  ],
  [
    'a post-renderer',
    (w) => templated(w, '1.0.0', COLORED),
    (w) => [templated(w, '1.0.0', COLORED), { postRenderers }],
  ],
  [
    "a subchart's copy under a native policy",
    (w) => shipped(w, '1.0.0', COLORED),
    (w) => [
      chart('app', '2.0.0', {
        crds: [w.crd('Widget', COLORED)],
        subcharts: [chart('sub', '1.0.0', { crds: [w.crd('Widget', PLAIN)] })],
      }),
      { upgrade: { crds: 'CreateReplace' } },
    ],
  ],
])('%s that drops a field in use is held, with only crds.policy set', async ([, first, second]) => {
  const world = await deployed(first, {}, UNGUARDED);
  await world.store('Widget', 'first', { color: 'red' });
  await world.release('app', ...second(world));
  await world.notReady('app', /409.*v1.spec.color would be dropped/);
  expect(await rewritten(world)).toEqual({ color: 'red' });
});

test.for([
  ['the chart set it', { color: 'red' }, true],
  ['a user did', {}, false],
])("a templated CRD drops a field of the chart's own object, where %s", async ([, spec, passes]) => {
  const annotations = { 'crds.templates': 'true' };
  const world = await deployed(
    (w) => templated(w, '1.0.0', COLORED, own(w, { size: 1, ...spec })),
    { annotations },
    UNGUARDED,
  );
  if (!passes) await world.kube.patch(pathOf(own(world)), { spec: { color: 'red' } });
  await world.release(
    'app',
    templated(world, '2.0.0', { ...PLAIN, colour: text }, own(world, { size: 1, colour: 'red' })),
    { annotations },
  );
  await (passes ? world.ready('app', '2.0.0') : world.notReady('app', /409.*v1.spec.color/));
  expect(await rewritten(world)).toEqual({ size: 1, [passes ? 'colour' : 'color']: 'red' });
  await until('the fields', async () => (await fields(world)).length === 2);
  expect(await world.events('app', 'CRDChangeRefused')).toHaveLength(passes ? 0 : 1);
});

testVariants(['a forced reconcile', 'drift correction'])(
  '%s does not take out a templated field that was added by hand',
  async (route) => {
    const options = route.includes('drift') ? { driftDetection: { mode: 'enabled' } } : {};
    const world = await deployed((w) => templated(w, '1.0.0', PLAIN), options, UNGUARDED);
    await world.kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', COLORED)] } });
    await world.store('Widget', 'first', { color: 'red' });
    const planned = await world.plan(`--release=${world.namespace}/app`);
    expect(planned.code, planned.stdout).toBe(route.includes('drift') ? 3 : 0);
    const forceAt = route.includes('drift') ? null : 'now';
    await world.annotate('app', { 'reconcile.fluxcd.io/requestedAt': 'now', 'reconcile.fluxcd.io/forceAt': forceAt });
    await world.event('app', 'CRDChangeRefused', /v1.spec.color/);
    expect(await rewritten(world)).toEqual({ color: 'red' });
  },
);

test('an edit that leaves Helm alone is not held for a templated field that was added by hand', async () => {
  const world = await deployed((w) => templated(w, '1.0.0', PLAIN));
  await world.kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', COLORED)] } });
  await world.store('Widget', 'first', { color: 'red' });
  await world.release('app', templated(world, '1.0.0', PLAIN), { interval: '2h' });
  await world.ready('app');
  expect(await rewritten(world)).toEqual({ color: 'red' });
});

testVariants([
  ['templated', templated],
  ['crds/', shipped],
])('when someone narrows a %s CRD, what is in use stays and the rest goes', async ([, make]) => {
  const world = await deployed((w) => make(w, '1.0.0', PLAIN));
  const set = (given) => world.kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', given)] } });
  await set({ ...COLORED, unused: text });
  await world.store('Widget', 'first', { color: 'red' });
  await world.settle();
  await set(PLAIN);
  await world.event('app', 'CRDKept', /keeps spec.color/);
  await until('the rest to go', async () => (await fields(world)).join() === 'color,size');
  expect(await rewritten(world)).toEqual({ color: 'red' });
});

test('a second release with an older templated copy is reported, or held if that costs data', async () => {
  const world = await deployed((w) => templated(w, '1.0.0', COLORED));
  await world.store('Widget', 'first', { color: 'red' });
  await world.release('second', chart('second', '1.0.0', { templates: [world.crd('Widget', PLAIN)] }));
  await world.notReady('second', /409.*v1.spec.color/);
  await world.store('Widget', 'first', { size: 1 });
  await world.ready('second');
  await world.event('second', 'CRDChangeRisky', /older copy.*v1.spec.color/);
});

test('a CRD that a hook Job applies is not kept wide', async () => {
  const pod = {
    restartPolicy: 'Never',
    containers: [{ name: 'apply', image: 'kubectl', args: ['apply', '-f', '/crds'] }],
  };
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: 'upgrade', annotations: { 'helm.sh/hook': 'pre-upgrade' } },
    spec: { template: { spec: pod } },
  };
  const world = await setUp({ gate: true });
  await world.release('app', shipped(world, '1.0.0', COLORED));
  await world.ask('app');
  await world.source('app', shipped(world, '2.0.0', PLAIN, job));
  expect((await world.ask('app')).status).toBe(307);
  expect(await fields(world)).toEqual(['size']);
});

testVariants([
  ['does not render', ['{{ fail "no" }}']],
  ['has no Service for it', []],
])('writes still work after a chart that adds a storage version behind a webhook %s', async ([, templates]) => {
  const world = await deployed((w) => shipped(w, '1.0.0', PLAIN));
  await world.store('Widget', 'first', { size: 1 });
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: { service: world.meta('convert') } };
  const versions = [version('v1', PLAIN, { storage: false }), version('v2', PLAIN)];
  const crds = [world.crd('Widget', {}, { versions, conversion: { strategy: 'Webhook', webhook } })];
  await world.release('app', chart('app', '2.0.0', { crds, templates }));
  if (templates.length > 0) await world.notReady('app', /UpgradeFailed/);
  else await world.event('app', 'CRDChangeRefused', /Service \w+\/convert does not exist/);
  expect(await rewritten(world)).toEqual({ size: 1 });
  expect((await world.live('Widget')).status.storedVersions).toEqual(['v1']);
});

test('serving a templated CRD ahead of Helm does not move its storage version', FULL, async () => {
  const annotations = { 'crds.templates': 'true' };
  const first = (w) => templated(w, '1.0.0', PLAIN);
  const world = await deployed(first, { annotations, ...ROLLBACK });
  const versions = [version('v1', PLAIN, { storage: false }), version('v2', PLAIN)];
  const hook = { ...INVALID_SERVICE, metadata: { name: 'broken', annotations: { 'helm.sh/hook': 'pre-upgrade' } } };
  await world.release('app', chart('app', '2.0.0', { templates: [world.crd('Widget', {}, { versions }), hook] }), {
    annotations,
    ...ROLLBACK,
  });
  await world.notReady('app', /RollbackSucceeded/);
  await world.release('app', first(world), { annotations, ...ROLLBACK });
  await world.ready('app', '1.0.0');
  expect((await world.live('Widget')).status.storedVersions).toEqual(['v1']);
});

test('a value that is set while Helm waits outlives the rollback of a templated CRD', async ({ skip }) => {
  skip(!process.env.FLUX_BIN_DIR, `${NO_REAL_FLUX}, and the stand-in waits for no workload`);
  const world = await deployed((w) => templated(w, '1.0.0', PLAIN), ROLLBACK);
  const labels = { app: 'never-ready' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app' }] } };
  const deployment = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'app' },
    spec: { selector: { matchLabels: labels }, template },
  };
  await world.release('app', templated(world, '2.0.0', COLORED, deployment), { ...ROLLBACK, timeout: '10s' });
  await world.store('Widget', 'first', { color: 'red' });
  await world.notReady('app', /RollbackSucceeded/);
  expect(await rewritten(world)).toEqual({ color: 'red' });
  await world.release('app', templated(world, '1.0.0', PLAIN), ROLLBACK);
  await world.ready('app', '1.0.0');
  expect(await rewritten(world)).toEqual({ color: 'red' });
});
