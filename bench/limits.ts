// Charts at the limits: how soon each is refused, and what six at once do to the sidecar.
import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { archiveOf, chart } from '../testing/charts.ts';
import { startCluster } from '../testing/cluster.ts';
import { cli, scratch, until } from '../testing/process.ts';
import { createWorld } from '../testing/world.ts';
import { PAST_A_LIMIT, releaseAll, WITHIN_THE_LIMITS } from '../testing/large-charts.ts';
import { containerEnv, median, memoryOf, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const CHARTS = { ...PAST_A_LIMIT, ...WITHIN_THE_LIMITS };
const AT_ONCE = ['globals', 'crd-bytes', 'chart-bytes', 'dense-values', 'many-values', 'many-globals', 'many-objects'];
// From /proc, since getrusage also counts the memory of the parent that forked it.
const ON_EXIT = `import fs from 'fs'; process.on('exit', () => fs.writeSync(2, fs.readFileSync('/proc/self/status')))`;
const PRINT_PEAK = `--import=data:text/javascript,${encodeURIComponent(ON_EXIT)}`;

async function alone(name, path) {
  const [make, message] = CHARTS[name];
  const env = { NODE_OPTIONS: `${containerEnv.NODE_OPTIONS} ${PRINT_PEAK}` };
  const refused = name in PAST_A_LIMIT;
  writeFileSync(path, await archiveOf(await make()));
  const times = [];
  let result;
  for (let i = 0; i < ROUNDS; i++)
    times.push(await milliseconds(async () => (result = await cli(['list', path, '-o', 'name'], { env }))));
  if (refused) assert.match(result.stderr, message);
  else assert.equal(result.code, 0);
  const figure = `${seconds(median(times))}; peak ${Math.round(/VmHWM:\s*(\d+)/.exec(result.stderr)[1] / 1024)} MiB`;
  if (refused) row(`list refuses ${name}`, figure, '2 s', median(times) <= 2000);
  else row(`list accepts ${name}`, figure);
}

async function sixAtOnce(world, name) {
  const releases = await releaseAll(world, Array(6).fill(CHARTS[name][0]));
  await world.release('small', chart('small', '1.0.0', { crds: [world.crd('Small')] }));
  await world.startSidecar();
  const answered = (release, status) =>
    milliseconds(() =>
      until('the gate', async () => (await world.ask(release)).status === status, { timeoutMs: 300_000 }),
    );
  const large = Promise.all(releases.map((release) => answered(release, name in PAST_A_LIMIT ? 409 : 307)));
  await sleep(500);
  const [small, times] = await Promise.all([answered('small', 307), large]);
  const all = `all ${seconds(Math.max(...times))}; a small one ${seconds(small)}`;
  row(`Six of ${name}`, `${all}; peak ${memoryOf(world.sidecar).peak} MiB`);
}

export async function limits() {
  const folder = scratch();
  try {
    for (const name of Object.keys(CHARTS)) await alone(name, join(folder, 'chart.tgz'));
  } finally {
    rmSync(folder, { recursive: true });
  }
  const cluster = await startCluster();
  try {
    for (const name of AT_ONCE) {
      const world = await createWorld(cluster.kube, { gate: true, sidecar: false, env: containerEnv });
      await sixAtOnce(world, name).finally(() => world.stop());
    }
  } finally {
    await cluster.stop();
  }
}
