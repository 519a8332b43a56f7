// Format 2 closed a field to writes before it removed the field. Narrowing no longer does, and a fence that is left in a
// cluster is opened. format-2.test.ts has fences that the released build wrote; the ones here imitate them.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { chart, integer, text, version } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { crdRule, EVERYTHING, rule } from '../../testing/world.ts';

const PLAIN = { size: integer };
const COLORED = { size: integer, color: text };
const CLOSED = { ...text, not: {} };
/** This chart forbids a field itself, in the very words of a fence. */
const FORBIDDING = { ...PLAIN, forbidden: CLOSED };

const inCrds = (world, number, fields, kind = 'Widget') =>
  chart(kind.toLowerCase(), number, { crds: [world.crd(kind, fields)] });
const inTemplates = (world, number, fields) => chart('widget', number, { templates: [world.crd('Widget', fields)] });
const inSubchart = (world, number, fields) => chart('parent', number, { subcharts: [inCrds(world, number, fields)] });
const edit = (world, patch) => world.kube.patch(world.releasePath('app'), patch);
const ownership = ({ metadata }) =>
  Object.fromEntries(
    metadata.managedFields.map(({ manager, operation, fieldsV1 }) => [`${manager} ${operation}`, fieldsV1]),
  );

async function closedFields(world, kind = 'Widget', kube = world.kube) {
  const { properties } = (await kube.crd(world.crdName(kind))).spec.versions[0].schema.openAPIV3Schema.properties.spec;
  return Object.keys(properties).filter((name) => properties[name].not);
}

/** Adds a fenced `color` as format 2 did: by an apply under the manager of the CRD, with the marks that it had. */
async function fence(world, fields, kind = 'Widget', kube = world.kube) {
  const { labels, annotations } = (await kube.crd(world.crdName(kind))).metadata;
  const digest = annotations['flux-crds/digest'];
  const apply = (metadata, more, manager) => kube.apply(world.crd(kind, { ...fields, ...more }, { metadata }), manager);
  if (digest) {
    const wide = { ...annotations, 'flux-crds/digest': `${digest}+wide` };
    return apply({ labels, annotations: wide }, { color: CLOSED }, 'flux-crds');
  }
  const helms = Object.fromEntries(Object.entries(annotations).filter(([key]) => key.startsWith('meta.helm.sh/')));
  // The field was added, taken out by someone else, and put back, before it was fenced.
  for (const more of [{ color: text }, {}, { color: text }, { color: CLOSED }])
    await apply({ labels, annotations: helms }, more, 'helm-controller');
  return kube.crd(world.crdName(kind));
}

/** States in which a release gets no further narrowing. */
const STATES = {
  suspended: (world) => edit(world, { spec: { suspend: true } }),
  async deleted(world) {
    await world.kube.delete(world.releasePath('app'));
    await until('the release to go', async () => !(await world.getRelease('app')));
  },
  'given a chart version that does not exist': (world) =>
    edit(world, { spec: { chart: { spec: { version: '9.9.9' } } } }),
  'without a policy': (world) => world.annotate('app', { 'crds.policy': null }),
  async held(world, make) {
    await world.store('Widget', 'sized', { size: 1 });
    await world.release('app', make(world, '2.0.0', { size: text }));
  },
};

testVariants(Object.keys(STATES).slice(0, 3))(
  'a dropped field accepts writes if the release is %s right after the upgrade',
  async (state) => {
    const world = await setUp({ flux: true, proxied: true });
    await world.release('app', inCrds(world, '1.0.0', COLORED));
    await world.ready('app');
    const widget = await world.store('Widget', 'first', { size: 1 });
    // The first write is the wide CRD. The second is the first that follows Helm's success.
    let writes = 0;
    const interrupted = Promise.withResolvers();
    world.proxy.onAnswer = async (request, { status }) => {
      if (!request.writes || !request.path.startsWith(CRDS) || status >= 300 || ++writes !== 2) return;
      await STATES[state](world);
      interrupted.resolve();
    };
    await world.release('app', inCrds(world, '2.0.0', PLAIN));
    await interrupted.promise;
    await world.settle();
    expect((await world.kube.patch(pathOf(widget), { spec: { color: 'red', size: 2 } })).spec.size).toBe(2);
    expect(await closedFields(world)).toEqual([]);
  },
);

testVariants([
  ...Object.keys(STATES)
    .filter((state) => state !== 'deleted')
    .flatMap((state) => [
      ['crds/', state, inCrds],
      ['templates/', state, inTemplates],
    ]),
  ["a subchart's crds/", 'suspended', inSubchart],
])('a fence in %s is opened if the release is %s', async ([, state, make]) => {
  const world = await setUp({ flux: true, proxied: true });
  await world.release('app', make(world, '1.0.0', FORBIDDING));
  await world.ready('app');
  await until(
    'the CRD to be kept',
    async () => (await world.live('Widget')).metadata.annotations['helm.sh/resource-policy'],
  );
  await world.sidecar.stop('SIGTERM');
  await fence(world, FORBIDDING);
  await STATES[state](world, make);
  const before = await world.live('Widget');
  const writes = world.proxy.crdWrites().length;

  await world.startSidecar();
  expect((await world.store('Widget', 'first', { color: 'red' })).spec).toEqual({ color: 'red' });
  await world.settle();
  const after = await world.live('Widget');
  expect(after.spec).toEqual({ ...before.spec, versions: [version('v1', { ...FORBIDDING, color: text })] });
  expect(after.metadata).toMatchObject({ labels: before.metadata.labels, annotations: before.metadata.annotations });
  expect(ownership(after)).toEqual(ownership(before));

  await world.sidecar.stop('SIGTERM');
  await world.startSidecar();
  await world.settle();
  expect(world.proxy.crdWrites().length - writes).toBe(1);
});

/** Installs a release without helm-controller, and suspends it. */
async function suspended(world, name, kind, options = {}) {
  await world.release(name, inCrds(world, '1.0.0', PLAIN, kind), options);
  await world.event(name, 'CRDsApplied');
  await world.kube.patch(world.releasePath(name), { spec: { suspend: true } });
}

testVariants([
  ['a templated CRD that never opted in', inTemplates, null, 'kubectl'],
  ["the same, under Helm's field manager", inTemplates, null, 'helm-controller'],
  ['a templated CRD with a policy', inTemplates, 'Create', 'kubectl'],
  ['a CRD from crds/', inCrds, 'Create', 'kubectl'],
])('a not that an admin has added stays: %s', async ([, make, policy, manager]) => {
  const world = await setUp({ flux: true, newSidecar: true });
  await world.release('app', make(world, '1.0.0', COLORED), { policy });
  await world.ready('app');
  await world.settle();
  await world.sidecar.stop();
  const { labels, annotations } = (await world.live('Widget')).metadata;
  const metadata = { labels, annotations: { ...annotations, 'helm.sh/resource-policy': 'keep' } };
  if (make === inCrds) metadata.annotations['flux-crds/digest'] += '+wide';
  for (const color of [CLOSED, text, CLOSED])
    await world.kube.apply(world.crd('Widget', { ...PLAIN, color }, { metadata }), manager);
  await world.startSidecar();
  await world.settle();
  expect(await closedFields(world)).toEqual(['color']);
});

test("a fence is opened with the release's identity, as soon as that may write", FULL, async () => {
  const world = await setUp({ proxied: true });
  await world.grant('tenant', [EVERYTHING]);
  await suspended(world, 'app', 'Widget', { serviceAccountName: 'tenant' });
  await world.sidecar.stop();
  await fence(world, PLAIN);
  await world.grant('tenant', [crdRule('get', 'list'), rule('', ['secrets'], ['get'])]);
  await world.startSidecar();
  await until('the refusal', () => world.sidecar.logs().some(({ msg }) => msg.startsWith('cannot open fields')));
  expect(await closedFields(world)).toEqual(['color']);
  await world.grant('tenant', [EVERYTHING]);
  await until('the fence to open', async () => (await closedFields(world)).length === 0);
  const users = new Set(world.proxy.crdWrites().map(({ user }) => user));
  expect(users).toEqual(new Set([`system:serviceaccount:${world.namespace}:tenant`]));
});

test(
  'the CRDs of other shards and namespaces are left alone, and one that is not wide is not even read',
  FULL,
  async () => {
    const world = await setUp({ proxied: true, guard: false });
    const neighbour = await setUp();
    await suspended(world, 'ours', 'Widget', { labels: { shard: 'one' } });
    await suspended(world, 'narrow', 'Gizmo', { labels: { shard: 'one' } });
    await suspended(world, 'theirs', 'Gadget', { labels: { shard: 'two' } });
    await suspended(neighbour, 'app', 'Widget', { labels: { shard: 'one' } });
    for (const { sidecar } of [world, neighbour]) await sidecar.stop();
    for (const kind of ['Widget', 'Gadget']) await fence(world, PLAIN, kind);
    await fence(neighbour, PLAIN);

    world.proxy.requests.length = 0;
    await world.startSidecar({ args: ['--watch-label-selector=shard=one'] });
    await world.settle();
    expect(await closedFields(world)).toEqual([]);
    const touched = world.proxy.requests.filter(({ path }) => path.startsWith(`${CRDS}/`)).map(({ path }) => path);
    expect(touched).toEqual([world.crdPath('Widget'), world.crdPath('Widget')]);
  },
);

test("a fence is opened only once the pod holds helm-controller's Lease", FULL, async () => {
  const world = await setUp();
  await suspended(world, 'app', 'Widget');
  await world.sidecar.stop();
  await fence(world, PLAIN);
  const manager = {
    name: 'manager',
    image: 'helm-controller',
    args: ['--enable-leader-election', '--watch-all-namespaces=false'],
    env: [{ name: 'RUNTIME_NAMESPACE', value: world.namespace }],
  };
  await world.kube.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: world.meta('pod'),
    spec: { containers: [manager] },
  });
  await world.startSidecar({ env: { POD_NAME: 'pod' } });
  await world.settle();
  expect(await closedFields(world)).toEqual(['color']);
  await world.kube.apply({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: world.meta('helm-controller-leader-election'),
    spec: { holderIdentity: 'pod_4f2a' },
  });
  await until('the fence to open', async () => (await closedFields(world)).length === 0);
});

test(
  'a fence on a remote cluster is opened, unless the chart is gone that would tell it from its own not',
  FULL,
  async () => {
    const world = await setUp();
    const remote = world.own(await startCluster({ flux: false })).kube;
    await world.secret('remote', { value: readFileSync(remote.kubeconfig, 'utf8') });
    const options = { kubeConfig: { secretRef: { name: 'remote' } } };
    await suspended(world, 'app', 'Widget', options);
    await suspended(world, 'gone', 'Gadget', options);
    await world.sidecar.stop();
    for (const kind of ['Widget', 'Gadget']) await fence(world, PLAIN, kind, remote);
    await STATES['without a policy'](world);
    await world.kube.delete(world.releasePath('gone'));
    await world.startSidecar();
    await world.settle();
    expect(await closedFields(world, 'Widget', remote)).toEqual([]);
    expect(await closedFields(world, 'Gadget', remote)).toEqual(['color']);
  },
);
