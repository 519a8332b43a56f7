// While an object stands in the way of a change, the sidecar reads that object again, and does not list its kind.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, object, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { FULL } from '../../testing/variants.ts';
import { app, served, stored, untilVersions, versionsOf } from '../../testing/versions.ts';
import { crdRule, rule } from '../../testing/world.ts';

function widgets(world, number, fields, subresources?) {
  const schema = { openAPIV3Schema: object({ spec: object(fields), status: object({ beat: integer }) }) };
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources }];
  return chart('app', number, { crds: [world.crd('Widget', {}, { versions })], templates: [NOTE] });
}

const busyPath = (world, version?) => pathOf(world.resource('Widget', 'busy', {}, version));
const readsBusy = ({ path, query }) =>
  path.endsWith('/widgets/busy') || query.get('fieldSelector') === 'metadata.name=busy';
const listsKind = (request) => request.path.endsWith('/widgets') && !readsBusy(request);

/** Has `write(number)` change the Widget `busy` before each of three polls, and expects none of them to list the kind. */
async function expectCheapPolls(world, write) {
  const count = (matches, from) => world.proxy.requests.slice(from).filter(matches).length;
  const nextPoll = async () => {
    const from = world.proxy.requests.length;
    await until('a poll', () => count(readsBusy, from) > 0);
    await world.settle();
  };
  await nextPoll();
  const start = world.proxy.requests.length;
  for (const number of [1, 2, 3]) {
    await write(number);
    await nextPoll();
  }
  expect(count(listsKind, start)).toBe(0);
}

async function heldByColor({ subresources, rules } = {}) {
  const world = await setUp({ flux: true, proxied: true });
  const options = rules ? { serviceAccountName: 'tenant' } : {};
  if (rules) await world.grant('tenant', rules(world));
  await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }, subresources), options);
  await world.ready('app');
  await world.store('Widget', 'another', { size: 1 });
  await world.store('Widget', 'busy', { size: 1, color: 'red' });
  await world.release('app', widgets(world, '2.0.0', { size: integer }, subresources), options);
  await world.notReady('app', /v1.spec.color would be dropped/);
  return world;
}

test('with a status subresource, a hold is cheap until the object is corrected', async () => {
  const world = await heldByColor({ subresources: { status: {} } });
  await expectCheapPolls(world, (beat) => world.kube.patch(`${busyPath(world)}/status`, { status: { beat } }));
  await world.kube.patch(busyPath(world), { spec: { color: null } });
  await world.ready('app', '2.0.0');
});

test('the poll of a hold is one request, whatever else the release rests on', async () => {
  // No helm-controller runs, because its own retries at the gate are no polls.
  const world = await setUp({ gate: true, proxied: true });
  const kinds = ['Gadget', 'Widget'];
  for (const kind of kinds) {
    await world.kube.apply(world.crd(kind, { size: integer, color: text }));
    await world.store(kind, 'busy', { color: 'red' });
  }
  await world.configMap('values', { 'values.yaml': '{}' });
  const crds = kinds.map((kind) => world.crd(kind, { size: integer, color: integer }));
  await world.release('app', chart('app', '1.0.0', { crds }), { valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] });
  await until('the hold', async () => (await world.ask('app')).status === 409);
  await world.settle();

  const start = world.proxy.requests.length;
  const paths = () => world.proxy.requests.slice(start).flatMap(({ path, query }) => (query.has('watch') ? [] : path));
  await until('two polls', () => paths().length >= 2);
  await world.settle();
  expect(new Set(paths())).toEqual(new Set([pathOf(world.resource('Gadget', 'busy'))]));
  for (const kind of kinds) await world.store(kind, 'busy', { size: 1 });
  await until('the wake-up', () => world.requestedAt('app'));
  expect((await world.ask('app')).status).toBe(307);
});

test(
  'when the generation and the very value keep changing, a hold is cheap until the object is deleted',
  FULL,
  async () => {
    const world = await heldByColor();
    await expectCheapPolls(world, (beat) =>
      world.kube.patch(busyPath(world), { spec: { color: `shade ${beat}` }, status: { beat } }),
    );
    await world.kube.delete(busyPath(world));
    await world.ready('app', '2.0.0');
  },
);

test('a hold is cheap for a tenant who may list the objects but not get them', FULL, async () => {
  const rules = ({ group }) => [rule('', ['*'], ['*']), crdRule('*'), rule(group, ['widgets'], ['list'])];
  const world = await heldByColor({ rules });
  await expectCheapPolls(world, (beat) => world.kube.patch(busyPath(world), { status: { beat } }));
  await world.kube.patch(busyPath(world), { spec: { color: null } });
  await world.ready('app', '2.0.0');
});

test('a field that narrowing has to keep is cheap until the object is corrected', FULL, async () => {
  const world = await setUp({ flux: true, proxied: true });
  await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }));
  await world.ready('app');
  // The value comes after the check that would hold the upgrade, and before narrowing.
  world.proxy.intercept = async ({ writes, path }) => {
    if (!writes || path !== world.crdPath('Widget')) return;
    world.proxy.intercept = undefined;
    await world.store('Widget', 'busy', { color: 'red' });
  };
  await world.release('app', widgets(world, '2.0.0', { size: integer }));
  await world.event('app', 'CRDChangeRefused', /v1.spec.color/);
  await world.ready('app', '2.0.0');
  await expectCheapPolls(world, (beat) => world.kube.patch(busyPath(world), { status: { beat } }));
  await world.kube.patch(busyPath(world), { spec: { color: null } });
  await until('narrowing', async () => !fieldsOf(await world.live('Widget')).includes('color'));
});

test.for([
  ['its managedFields', [served('v1alpha1'), stored('v1')], { metadata: { managedFields: [{}] } }],
  ['its stored version', [stored('v1alpha1'), served('v1')], undefined],
])('a hold is cheap while an object blocks by %s', FULL, async ([, versions, correction]) => {
  const world = await setUp({ flux: true, proxied: true });
  await world.release('app', app(world, '1.0.0', versions, { templated: true }));
  await world.ready('app');
  await world.store('Widget', 'busy', { size: 1 }, 'v1alpha1');
  await world.release('app', app(world, '2.0.0', [stored('v1')], { templated: true }));
  await world.notReady('app', /409.*v1alpha1/);
  await expectCheapPolls(world, (beat) =>
    world.kube.patch(busyPath(world), { metadata: { labels: { beat: `${beat}` } } }),
  );
  expect(await versionsOf(world)).toContain('v1alpha1');
  await (correction ? world.kube.patch(busyPath(world), correction) : world.kube.delete(busyPath(world)));
  await untilVersions(world, 'v1*');
});
