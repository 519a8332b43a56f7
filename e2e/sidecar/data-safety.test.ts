// Which changes are refused, and which only reported. oracle.test.ts tries the same rule on random schemas.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, object, text, version } from '../../testing/charts.ts';
import { etcdPut } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { FULL } from '../../testing/variants.ts';

const PRESERVE = { 'x-kubernetes-preserve-unknown-fields': true };
const list = (items) => ({ type: 'array', items });
const map = (additionalProperties) => ({ type: 'object', additionalProperties });
const intOrString = { 'x-kubernetes-int-or-string': true };
const embedded = (more) => ({ type: 'object', 'x-kubernetes-embedded-resource': true, ...more });
const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' } };

/** Takes a release for each case from one CRD to the next with an object stored, and returns the gate's answers. */
async function upgradeAll(world, cases) {
  const upgrade = async ([name, { from, to, spec, ...rest }]) => {
    const kind = name[0].toUpperCase() + name.slice(1);
    const of = (number, shape) =>
      chart(name, number, { crds: [shape.versions ? world.crd(kind, {}, shape) : world.crd(kind, shape)] });
    await world.release(name, of('1.0.0', from));
    expect((await world.ask(name)).status).toBe(307);
    const stored = await world.kube.apply({ ...world.resource(kind, 'first', spec), ...rest.object?.() });
    await world.source(name, of('2.0.0', to));
    const answer = await until('an answer', async () => [await world.ask(name)].find(({ status }) => status !== 404));
    return [name, { ...answer, unharmed: async () => expect(await world.stored(kind, 'first')).toEqual(stored) }];
  };
  return Object.fromEntries(await Promise.all(Object.entries(cases).map(upgrade)));
}

test('a change that would cost a stored value is refused, and the message names its path', async () => {
  const world = await setUp({ gate: true });
  const both = (fields) => ({ versions: [version('v1', { a: text }), version('v2', fields, { storage: false })] });
  const cases = {
    item: {
      from: { a: list(object({ b: text, c: text })) },
      to: { a: list(object({ c: text })) },
      spec: { a: [{ c: '' }, { b: '' }] },
      says: 'v1.spec.a[].b would be dropped',
    },
    value: {
      from: { a: map(object({ b: integer })) },
      to: { a: map(object({})) },
      spec: { a: { key: { b: 0 } } },
      says: 'v1.spec.a.*.b would be dropped',
    },
    pruning: {
      from: { a: object({}, PRESERVE) },
      to: { a: object({ b: text }) },
      spec: { a: { b: 'x', unknown: false } },
      says: 'v1.spec.a.unknown would be dropped',
    },
    retyped: { from: { a: text }, to: { a: integer }, spec: { a: '1' }, says: 'v1.spec.a changes type' },
    narrowed: { from: { a: intOrString }, to: { a: integer }, spec: { a: '50%' }, says: 'v1.spec.a changes type' },
    resource: {
      from: { a: embedded(PRESERVE) },
      to: { a: embedded({ properties: { status: text } }) },
      spec: { a: { ...pod, spec: {} } },
      says: 'v1.spec.a.spec would be dropped',
    },
    secondary: { from: both({ a: text }), to: both({}), spec: { a: 'x' }, says: 'v2.spec.a would be dropped' },
    override: {
      from: { a: { ...text, default: 'x' } },
      to: {},
      spec: { a: 'y' },
      says: 'v1.spec.a would be dropped',
    },
    unserved: {
      from: {},
      to: { versions: [version('v1', {}, { served: false })] },
      spec: {},
      says: 'no version would be served while objects exist',
    },
    rejected: {
      from: {},
      to: { versions: [version('v1', {})], scope: 'Cluster' },
      spec: {},
      says: 'spec.scope: Invalid value: "Cluster": field is immutable',
    },
  };
  const answers = await upgradeAll(world, cases);
  for (const [name, { says }] of Object.entries(cases)) {
    expect(answers[name], name).toMatchObject({ status: 409, phrase: expect.stringContaining(says) });
    await answers[name].unharmed();
  }
  expect(await world.event('item', 'CRDChangeRefused')).toBe(
    `items.${world.group}: v1.spec.a[].b would be dropped and 1 object holds data there (${world.namespace}/first), ` +
      'set by field manager "test". This comes with chart item 2.0.0. No CRD was changed. Ways out: move that data elsewhere; lose it with ' +
      'crds.force: "2.0.0" in Git; name the CRD in crds.exclude; use another chart version.',
  );
  await world.annotate('rejected', { 'crds.force': '2.0.0' });
  expect((await world.ask('rejected')).status).toBe(409);
});

test('a change that costs nothing, or only what is exempt, is applied with a warning', async () => {
  const world = await setUp({ gate: true });
  const withStatus = (fields) => ({
    versions: [
      { ...version('v1', {}), schema: { openAPIV3Schema: object({ spec: object({}), status: object(fields) }) } },
    ],
  });
  const cases = {
    unused: { from: { a: text, b: text }, to: { b: text }, spec: { b: 'x' } },
    observed: {
      from: withStatus({ a: text }),
      to: withStatus({}),
      object: () => ({ status: { a: 'x' } }),
      says: 'but it is under status',
    },
    defaulted: { from: { a: { ...text, default: 'x' } }, to: {}, spec: {}, says: 'but that is its old default' },
    fitting: { from: { a: intOrString }, to: { a: integer }, spec: { a: 1 } },
    tighter: {
      from: { a: text },
      to: { a: { ...text, maxLength: 1 } },
      spec: { a: 'long' },
      says: 'v1.spec.a (maxLength 1) makes 1 object',
    },
    redefaulted: {
      from: { a: { ...text, default: 'x' } },
      to: { a: { ...text, default: 'y' } },
      spec: {},
    },
    required: {
      from: { a: object({ b: text }) },
      to: { a: object({ b: text }, { required: ['b'] }) },
      spec: { a: {} },
      says: 'v1.spec.a.b (required) makes 1 object',
    },
    retired: {
      from: { versions: [version('v1', {}), version('v2', {}, { storage: false })] },
      to: { versions: [version('v1', {}), version('v2', {}, { storage: false, served: false })] },
      spec: {},
      says: 'version v2 is no longer served',
    },
  };
  const answers = await upgradeAll(world, cases);
  for (const name of Object.keys(cases)) {
    expect(answers[name], name).toMatchObject({ status: 307 });
    await world.succeed(name, name, '2.0.0');
  }
  for (const [name, { says }] of Object.entries(cases)) {
    if (says) expect(await world.event(name, 'CRDChangeRisky')).toContain(says);
  }
  await world.event('unused', 'CRDsApplied', /v1.spec.a is removed/);
  await world.settle();
  for (const [name, { says }] of Object.entries(cases))
    expect(await world.events(name, 'CRDChangeRisky'), name).toHaveLength(says ? 1 : 0);
});

test('descriptions and additions are silent, and no object is listed for them', async () => {
  const world = await setUp({ gate: true, proxied: true });
  const to = { a: { ...text, description: 'New.' }, b: object({ c: { ...text, default: 'x' } }, { required: ['c'] }) };
  const { widget } = await upgradeAll(world, {
    widget: { from: { a: { ...text, maxLength: 3 } }, to, spec: { a: 'x' } },
  });
  expect(widget.status).toBe(307);
  await world.settle();
  expect((await world.events('widget')).map(({ reason }) => reason)).toEqual(['CRDsApplied', 'CRDsApplied']);
  expect(world.proxy.requests.filter(({ method, path }) => method === 'GET' && path.endsWith('/widgets'))).toEqual([]);
});

test('objects are listed in pages, and the last one counts', FULL, async () => {
  const world = await setUp({ proxied: true });
  await world.kube.apply(world.crd('Widget', { size: integer, color: text }));
  await Promise.all(Array.from({ length: 600 }, (_, i) => world.store('Widget', `plain-${i}`, { size: i })));
  for (const name of ['w', 'x', 'y', 'z']) await world.store('Widget', name, { color: 'red' });
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', { size: integer, shape: text })] }));
  await world.event('app', 'CRDChangeRefused', /4 objects hold data there \(\w+\/w, \w+\/x, \w+\/y, \.\.\.\)/);
  const lists = world.proxy.requests.filter(({ path }) => path.endsWith('/widgets'));
  expect(lists.slice(0, 3).map(({ query }) => query.get('limit'))).toEqual(['20', '40', '80']);
});

test('switching pruning on for a legacy CRD is refused while it would cost a value', async () => {
  const world = await setUp();
  // The v1 API cannot set preserveUnknownFields, so the CRD is put into etcd as an old cluster would have left it.
  const made = await world.kube.call('POST', `${CRDS}?dryRun=All`, world.crd('Widget'));
  const legacy = { ...made, spec: { ...made.spec, preserveUnknownFields: true } };
  const key = `/registry/apiextensions.k8s.io/customresourcedefinitions/${world.crdName('Widget')}`;
  await etcdPut(key, JSON.stringify(legacy));
  await until('the Widget', () => world.kube.create(world.resource('Widget', 'first', { size: 1, unknown: 'x' })));

  const fields = { size: integer, color: { ...text, default: 'red' } };
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', fields)] }));
  await world.event('app', 'CRDChangeRefused', /v1.spec.unknown would be dropped/);
  await world.kube.patch(pathOf(world.resource('Widget', 'first')), { spec: { unknown: null } });
  await world.event('app', 'CRDsApplied', /unknown fields are now pruned/);
  const live = await world.live('Widget');
  expect([live.spec.preserveUnknownFields, fieldsOf(live)]).toEqual([undefined, ['color', 'size']]);
});
