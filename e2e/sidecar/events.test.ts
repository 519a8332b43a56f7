// Events are best effort. They cost few patches of the HelmRelease, and a retry or a restart never doubles one.
import { expect, test } from 'vitest';
import { chart, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';

const PLAIN = { size: integer };
const COLORED = { size: integer, color: text };
const app = (world, number, fields) => chart('app', number, { crds: [world.crd('Widget', fields)] });
const untilEvents = (world, reason, count) =>
  until(`${count} of ${reason}`, async () => (await world.events('app', reason)).length >= count);

async function reasons(world) {
  await world.settle();
  return (await world.events('app')).map(({ reason }) => reason);
}

test('an install and an upgrade that narrows never patch the HelmRelease', async () => {
  const world = await setUp({ flux: true, proxied: true });
  await world.release('app', app(world, '1.0.0', COLORED));
  await world.ready('app');
  await world.store('Widget', 'first', { size: 1 });
  await world.release('app', app(world, '2.0.0', PLAIN));
  await world.event('app', 'CRDsApplied', /v1.spec.color is removed/);
  expect(await reasons(world)).toEqual(['CRDsApplied', 'CRDsApplied', 'CRDsApplied']);
  expect(world.proxy.requests.filter(({ writes, path }) => writes && path.includes('/helmreleases/'))).toEqual([]);
});

test('an event is not doubled when the answer to its POST, or to the patch before it, is lost', async () => {
  const world = await setUp({ proxied: true });
  const spoiled = [];
  world.proxy.onAnswer = ({ writes, path }, { status }) => {
    if (!writes || status >= 300 || !/\/events$|\/helmreleases\//.test(path)) return undefined;
    spoiled.push(path);
    return { status: 504, headers: {}, body: '' };
  };
  await world.release('app', app(world, '1.0.0', PLAIN), { annotations: { 'crds.unknown': 'x' } });
  await world.event('app', 'CRDConfigInvalid');
  await world.settle();
  await world.sidecar.stop();
  await world.startSidecar();
  expect((await reasons(world)).sort()).toEqual(['CRDConfigInvalid', 'CRDsApplied']);
  expect(spoiled).toHaveLength(3);
});

test('a hold is said once across a restart, and again when it comes back', async () => {
  const world = await setUp({ gate: true });
  await world.release('app', app(world, '1.0.0', COLORED));
  await world.ask('app');
  await world.store('Widget', 'first', { color: 'red' });
  await world.source('app', app(world, '2.0.0', PLAIN));
  expect((await world.ask('app')).status).toBe(409);
  await world.settle();
  await world.sidecar.stop();
  await world.startSidecar();
  expect((await world.ask('app')).status).toBe(409);
  expect(await reasons(world)).toEqual(['CRDsApplied', 'CRDChangeRefused']);

  await world.source('app', app(world, '1.0.0', COLORED));
  await until('the hold to end', async () => (await world.ask('app')).status === 307);
  await world.source('app', app(world, '2.0.0', PLAIN));
  expect((await world.ask('app')).status).toBe(409);
  expect(await reasons(world)).toEqual(['CRDsApplied', 'CRDChangeRefused', 'CRDChangeRefused']);
});

test('each repair of the same drift has an event', async () => {
  const world = await setUp();
  await world.release('app', app(world, '1.0.0', PLAIN));
  await world.event('app', 'CRDsApplied');
  for (const count of [1, 2]) {
    await world.settle();
    await world.kube.delete(world.crdPath('Widget'));
    await untilEvents(world, 'CRDDriftCorrected', count);
  }
  expect(await reasons(world)).toEqual(['CRDsApplied', 'CRDDriftCorrected', 'CRDDriftCorrected']);
});
