// What is said of a stricter schema. validation-oracle.test.ts tries the rules themselves against the API server.
import { expect, test } from 'vitest';
import { chart, integer, NOTE, object, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { testVariants } from '../../testing/variants.ts';
import { warnings } from '../../testing/versions.ts';

const list = (items, more = {}) => ({ type: 'array', items, ...more });
const SET = { 'x-kubernetes-list-type': 'set' };
const LOOSE = { size: integer, color: text, tags: list(text), unused: text };
const STRICT = { size: { ...integer, maximum: 5 }, color: { ...text, maxLength: 20 }, tags: list(text, SET) };

function app(world, number, fields, { templated = false, own = [] } = {}) {
  const crd = world.crd('Widget', fields);
  return chart('app', number, { crds: templated ? [] : [crd], templates: [NOTE, ...(templated ? [crd] : []), ...own] });
}

const risks = async (world) => (await world.events('app', 'CRDChangeRisky')).map(({ message }) => message);

testVariants([
  ['crds/', false, {}],
  ['templates/', true, {}],
  ['templates/, served ahead', true, { 'crds.templates': 'true' }],
])(
  'in %s, the objects that a schema makes invalid are named once, and the release goes on',
  async ([, templated, annotations]) => {
    const world = await setUp({ flux: true });
    await world.release('app', app(world, '1.0.0', LOOSE, { templated }), { annotations });
    await world.ready('app');
    await world.store('Widget', 'fine', { size: 5, color: 'red', tags: ['a'] });
    for (const name of ['a', 'b', 'c', 'd'])
      await world.store('Widget', name, { size: 4711, tags: name === 'a' ? ['twice', 'twice'] : [] });

    const next = app(world, '2.0.0', STRICT, { templated });
    const [a, b, c] = ['a', 'b', 'c'].map((name) => `${world.namespace}/${name}`);
    const args = [world.folderOf(next), '--templates', '--release-name=app', `--namespace=${world.namespace}`];
    expect(JSON.parse((await world.plan(...args, '-o', 'json')).stdout).crds[0].invalid).toMatchObject([
      { path: 'v1.spec.size', rule: 'maximum 5', kind: 'invalid', count: 4, objects: [a, b, c] },
      { path: 'v1.spec.tags', count: 1, objects: [a] },
    ]);
    const finding = `v1.spec.size (maximum 5) makes 4 objects (${a}, ${b}, ${c}, ...) invalid`;
    expect((await world.plan(...args)).stdout).toContain(`! ${finding}`);

    await world.release('app', next, { annotations });
    await world.ready('app', '2.0.0');
    await world.event('app', 'CRDChangeRisky');
    await world.reconcile('app');
    await world.settle();
    expect(await risks(world)).toEqual([expect.stringContaining(finding)]);
    expect((await risks(world))[0]).not.toMatch(/4711|twice|color|unused/);
  },
);

test("nothing is said if no object is affected, or only the chart's own, which the upgrade corrects", async () => {
  const world = await setUp({ flux: true });
  const own = (size) => ({ own: [world.resource('Widget', 'helms', { size })] });
  await world.release('app', app(world, '1.0.0', LOOSE, own(9)));
  await world.ready('app');
  await world.store('Widget', 'fine', { size: 5, color: 'red', tags: ['a'] });
  await world.release(
    'app',
    app(world, '2.0.0', { ...STRICT, more: object({ id: text }, { required: ['id'] }) }, own(5)),
  );
  await world.ready('app', '2.0.0');
  await world.event('app', 'CRDsApplied', /v1.spec.unused is removed/);
  await world.settle();
  expect(await warnings(world)).toEqual([]);
});
