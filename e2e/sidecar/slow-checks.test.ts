// A check that outlasts the gate's deadline goes on, and its result serves the next request unless it has gone stale.
// @module-tag full
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';

const COLORED = { size: integer, color: text };
const PLAIN = { size: integer };
const inCrds = (world, number, fields) =>
  chart('app', number, { crds: [world.crd('Widget', fields)], templates: [NOTE] });
const inTemplates = (world, number, fields) => chart('app', number, { templates: [world.crd('Widget', fields)] });
const listsWidgets = ({ path }) => path.endsWith('/widgets');

test.for([
  ['crds/', inCrds],
  ['templates/', inTemplates],
])('a CRD in %s loses an unused field after one slow check', async ([, make]) => {
  const world = await setUp({ flux: true, proxied: true, tapped: false });
  await world.release('app', make(world, '1.0.0', COLORED));
  await world.ready('app');
  await world.store('Widget', 'first', { size: 1 });
  await world.settle();

  // Until Helm has the chart, no list of the objects ends before the gate's deadline. Each check reads the CRD whole.
  let checks = 0;
  world.proxy.intercept = async (request) => {
    if ((await world.getRelease('app')).status.lastAttemptedRevision === '2.0.0') return;
    if (request.path === world.crdPath('Widget') && !request.accept.includes('Metadata')) checks++;
    if (listsWidgets(request)) await world.notReady('app', /ArtifactFailed/);
  };
  await world.release('app', make(world, '2.0.0', PLAIN));
  await world.ready('app', '2.0.0');
  expect(checks).toBe(1);
  await until('the field to go', async () => fieldsOf(await world.live('Widget')).join() === 'size');
});

test.for([
  ['the CRD', (world) => world.kube.apply(world.crd('Widget', { ...COLORED, shape: text }))],
  ['the release', (world) => world.kube.patch(world.releasePath('app'), { spec: { values: { changed: true } } })],
])('a late pass is not used once %s has changed', async ([, change]) => {
  const world = await setUp({ gate: true, proxied: true, tapped: false });
  await world.kube.apply(world.crd('Widget', COLORED));
  await world.store('Widget', 'first', { size: 1 });
  const turnedAway = Promise.withResolvers();
  world.proxy.intercept = async (request) => void (listsWidgets(request) && (await turnedAway.promise));
  await world.release('app', inTemplates(world, '2.0.0', PLAIN));
  await until('the deadline', async () => (await world.ask('app')).phrase.includes('still being worked on'));
  turnedAway.resolve();
  await until('the wake-up', () => world.requestedAt('app'));
  expect((await world.ask('app')).status).toBe(307);

  await world.store('Widget', 'first', { color: 'red' });
  await change(world);
  await world.settle();
  expect(await world.ask('app')).toMatchObject({ status: 409, phrase: expect.stringContaining('v1.spec.color') });
});
