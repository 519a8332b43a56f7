// The heaviest single pieces of work.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { chart, integer, realChart, text } from '../testing/charts.ts';
import { until } from '../testing/process.ts';
import { crdWrites, inWorld, median, memoryOf, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const answered = (world, name, status) =>
  until('the gate', async () => (await world.ask(name)).status === status, { timeoutMs: 300_000 });

/** By archive size, and by the size of their CRDs with values that switch them on. */
const LARGEST = [
  ['kube-prometheus-stack', '88.5.3'],
  ['gateway-helm', 'v1.8.0'],
  ['traefik', '40.1.0'],
  ['victoria-metrics-operator', '0.67.2', { crds: { plain: true } }],
];

async function fourAtOnce(world) {
  await world.release('plain', chart('plain', '1.0.0'), { policy: null });
  for (const [name, version, values] of LARGEST)
    await world.release(name, await world.source(name, realChart(name, version), { kind: 'HelmChart' }), { values });
  let done = false;
  const slowest = async (ask) => {
    const times = [];
    while (!done) times.push(await milliseconds(ask), (await sleep(50), 0));
    return Math.max(...times);
  };
  const [probe, gate] = await Promise.all([
    slowest(async () => assert.ok((await world.sidecar.http('/healthz')).ok)),
    slowest(async () => assert.equal((await world.ask('plain')).status, 307)),
    Promise.all(LARGEST.map(([name]) => answered(world, name, 307))).finally(() => (done = true)),
  ]);
  return { probe, gate, peak: memoryOf(world.sidecar).peak, crds: await crdWrites(world.sidecar) };
}

export async function largest() {
  const runs = [];
  for (let i = 0; i < ROUNDS; i++) runs.push(await inWorld({ gate: true }, fourAtOnce));
  const [peak, probe, gate] = ['peak', 'probe', 'gate'].map((key) => runs.map((run) => run[key]));
  const spread = (values, unit) => `${unit(median(values))}; worst ${unit(Math.max(...values))}`;
  row(
    `Peak memory, ${runs[0].crds} CRDs`,
    spread(peak, (size) => `${size} MiB`),
    '256 MiB',
    median(peak) <= 256,
  );
  row('Slowest probe meanwhile', spread(probe, seconds), '1 s', median(probe) <= 1000);
  row('Slowest gate answer meanwhile', spread(gate, seconds), '1 s', median(gate) <= 1000);
}

export const objects = () =>
  inWorld({ gate: true }, async (world) => {
    const app = (number, more) =>
      chart('app', number, { crds: [world.crd('Widget', { size: integer, note: text, ...more })] });
    await world.release('app', app('1.0.0', { color: text }));
    await answered(world, 'app', 307);
    await world.store('Widget', 'z', { color: 'red' });
    await world.source('app', app('2.0.0'));

    const queue = new PQueue({ concurrency: 16 });
    let stored = 0;
    for (const count of [5000, 50_000]) {
      await world.sidecar.stop();
      const make = (i) => () =>
        world.kube.create(world.resource('Widget', `w${i}`, { size: i, note: 'x'.repeat(1000) }));
      await queue.addAll(Array.from({ length: count - stored }, (_, i) => make(stored + i)));
      stored = count;
      await world.startSidecar();
      const took = await milliseconds(() => answered(world, 'app', 409));
      row(`Refusal among ${count} objects of 1 KB`, `${seconds(took)}; peak ${memoryOf(world.sidecar).peak} MiB`);
    }
  });

export const holds = () =>
  inWorld({ flux: true }, async (world) => {
    const app = (major, field) =>
      chart('app', `${major}.0.0`, { crds: [world.crd('Widget', { size: integer, [field]: text })] });
    await world.release('app', app(1, 'field1'));
    await world.ready('app');
    const times = [];
    for (let major = 2; major < 2 + ROUNDS; major++) {
      await world.store('Widget', 'first', { size: 1, [`field${major - 1}`]: 'x' });
      await world.release('app', app(major, `field${major}`));
      await world.notReady('app', /would be dropped/);
      await sleep(5000 + (2000 * major) / ROUNDS);
      await world.store('Widget', 'first', { size: 1 });
      times.push(await milliseconds(() => world.ready('app', `${major}.0.0`)));
    }
    row(
      'From correcting the object until Ready',
      `${seconds(median(times))}; worst ${seconds(Math.max(...times))}`,
      '5 s',
      Math.max(...times) <= 5000,
    );
  });
