// Large objects and failing requests cost a release no more than they must.
import { expect, test } from 'vitest';
import { containerEnv, memoryOf } from '../../bench/measure.ts';
import { chart, integer, NOTE, text } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const LOOSE = { size: integer, note: text };
const STRICT = { size: integer, note: { ...text, maxLength: 200_000 } };
const app = (world, number, fields) => chart('app', number, { crds: [world.crd('Widget', fields)], templates: [NOTE] });

const answer = (response, code, message) =>
  response.writeHead(code, { 'Content-Type': 'application/json' }).end(JSON.stringify({ kind: 'Status', message }));

test(
  'with 20 small objects and then 460 of 150 kB, a new maxLength is deployed in under 256 MiB',
  { ...FULL, timeout: 400_000 },
  async () => {
    // These objects would slow the shared API server down for every other test.
    const cluster = await startCluster();
    const world = await setUp({ flux: true, env: containerEnv }, cluster.kube);
    world.own(cluster);
    await world.release('app', app(world, '1.0.0', LOOSE));
    await world.ready('app');
    for (let i = 0; i < 20; i++) await world.store('Widget', `a${i}`, { size: i });
    for (let i = 0; i < 460; i++)
      await world.kube.create(world.resource('Widget', `b${i}`, { note: 'x'.repeat(150_000) }));

    await world.release('app', app(world, '2.0.0', STRICT));
    await world.ready('app', '2.0.0');
    // A check that can hold reads every object, however long that takes.
    await world.release('app', app(world, '3.0.0', { size: integer }));
    await world.event('app', 'CRDChangeRefused', /460 objects/);
    if (process.platform === 'linux') expect(memoryOf(world.sidecar).peak).toBeLessThan(256);
  },
);

testVariants([
  ['is cut off', (response) => response.destroy()],
  ['is not JSON', (response) => response.writeHead(200).end('hunter2')],
])('a stricter schema is deployed with a warning if the list of objects %s', async ([, disturb]) => {
  const world = await setUp({ gate: true, proxied: true });
  await world.release('app', app(world, '1.0.0', LOOSE));
  await until('the install', async () => (await world.ask('app')).status === 307);
  world.proxy.intercept = ({ method, path }, response) =>
    method === 'GET' && path.endsWith('/widgets') && (disturb(response), true);
  await world.source('app', app(world, '2.0.0', STRICT));
  expect((await world.ask('app')).status).toBe(307);
  expect(await world.event('app', 'CRDChangeRisky', /objects could not be checked/)).not.toContain('hunter2');
});

test('a write that fails is reported with its own cause, although the wait for the earlier writes fails too', async () => {
  const world = await setUp({ gate: true, proxied: true });
  const crds = [world.crd('Widget', LOOSE), world.crd('Cog')];
  await world.release('app', chart('app', '1.0.0', { crds }));
  await world.settle();
  let refused = false;
  world.proxy.intercept = ({ writes, path }, response) => {
    if (refused && path === '/apis') return answer(response, 503, 'discovery is down');
    const isCrdWrite = writes && path.includes('/customresourcedefinitions');
    if (!isCrdWrite || world.proxy.crdWrites().length < 2) return false;
    refused = true;
    return answer(response, 403, 'the quota of CRDs is used up');
  };
  expect(await world.ask('app')).toMatchObject({ status: 409, phrase: expect.stringContaining('quota of CRDs') });
});
