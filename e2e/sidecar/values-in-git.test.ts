// A hold stops every Kustomization that depends on the release. So a value that Flux applies holds nothing where the CRD
// can keep its field, and any other hold names who set the value.
import { expect, test } from 'vitest';
import { chart, fieldsOf } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { until } from '../../testing/process.ts';
import { COLOURED, KEPT, PLAIN } from '../../testing/shared-world.ts';
import { testVariants } from '../../testing/variants.ts';
import { warnings } from '../../testing/versions.ts';

const inCrds = (world, number, fields) => chart('app', number, { crds: [world.crd('Widget', fields)] });
const templated = (world, number, fields) => chart('app', number, { templates: [world.crd('Widget', fields, KEPT)] });
const painted = (world, spec) => world.resource('Widget', 'painted', spec);
const specAfterWrite = async (world) =>
  (await world.kube.patch(pathOf(painted(world)), { metadata: { labels: { at: `${Date.now()}` } } })).spec;

async function deployed(make, setting = {}) {
  const world = await setUp({ flux: true, ...setting });
  await world.release('app', make(world, '1.0.0', COLOURED));
  await world.ready('app');
  return world;
}

const byKustomization = (world) => {
  const kustomizations = kustomizationsOf(world);
  return (spec) => kustomizations.apply('apps', [painted(world, spec)]);
};
const byHelmRelease = (world) => {
  let bumps = 0;
  return async (spec) => {
    const next = chart('apps', `1.0.${bumps++}`, { templates: [painted(world, spec)] });
    await world.release('apps', next, { policy: null });
    await world.ready('apps', next.version);
  };
};

testVariants([
  ['Kustomization', byKustomization],
  ['HelmRelease', byHelmRelease],
])('a value that a %s applies holds nothing, and its field goes once Git has dropped it', async ([kind, applier]) => {
  const world = await deployed(inCrds);
  const apply = applier(world);
  await apply({ size: 'big', colour: 'red' });
  await world.release('app', inCrds(world, '2.0.0', PLAIN));
  await world.ready('app', '2.0.0');
  await world.settle();
  expect(await specAfterWrite(world)).toEqual({ size: 'big', colour: 'red' });
  await world.release('app', inCrds(world, '3.0.0', { ...PLAIN, shape: PLAIN.size }));
  await world.ready('app', '3.0.0');

  await apply({ size: 'big' });
  await until('the field to go', async () => fieldsOf(await world.live('Widget')).join() === 'shape,size');
  expect(await warnings(world)).toEqual([
    expect.stringMatching(new RegExp(`v1.spec.colour.*/painted\\), set by ${kind} \\w+/apps.*the release goes on`)),
  ]);
});

test('a value that an operator has set holds the release and is named, also beside one from Git', async () => {
  const world = await deployed(inCrds);
  const objects = [world.resource('Widget', 'first', { colour: 'blue' }), painted(world, { size: 'big' })];
  await kustomizationsOf(world).apply('apps', objects);
  await world.kube.patch(`${pathOf(painted(world))}?fieldManager=widget-operator`, { spec: { colour: 'red' } });
  await world.release('app', inCrds(world, '2.0.0', PLAIN));
  await world.notReady('app', /409.*\/painted\), set by field manager \\?"widget-operator/);
  await world.kube.patch(pathOf(painted(world)), { spec: { colour: null } });
  await world.ready('app', '2.0.0');
});

test('a hold that the CRD cannot spare leads with the way out that needs no held release', async () => {
  const world = await deployed(templated, { guard: false });
  const apply = byKustomization(world);
  await apply({ colour: 'red' });
  await world.release('app', templated(world, '2.0.0', PLAIN));
  await world.event('app', 'CRDChangeRefused', /set by Kustomization \w+\/apps.*Ways out: revert the chart/);

  await world.release('app', templated(world, '1.0.0', COLOURED));
  await world.ready('app', '1.0.0');
  await apply({ size: 'big' });
  await world.release('app', templated(world, '2.0.0', PLAIN));
  await world.ready('app', '2.0.0');
});
