// @module-tag full
import { expect, test } from 'vitest';
import { containerEnv } from '../../bench/measure.ts';
import { chart } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { PAST_A_LIMIT, releaseAll, WITHIN_THE_LIMITS } from '../../testing/large-charts.ts';

const six = (name) => Array(6).fill(name);

/** Starts a sidecar with the shipped heap, which finds all of these charts and a small one waiting. */
async function meet(charts) {
  const world = await setUp({ sidecar: false, env: containerEnv, args: ['--concurrent=8'] });
  const releases = await releaseAll(world, charts);
  await world.release('bystander', chart('small', '1.0.0', { crds: [world.crd('Bystander')] }));
  await world.startSidecar();
  await until('the CRD of the bystander', () => world.live('Bystander'));
  return { world, releases };
}

test.for([
  [six('globals')],
  [six('crd-bytes')],
  [['nested-globals', 'aliased-subcharts', 'aliased-dependencies', 'swelling-specs', 'list-items', 'dense-values']],
])('charts past a limit are refused by name, and others go on: %j', async ([names]) => {
  const { world, releases } = await meet(names.map((name) => PAST_A_LIMIT[name][0]));
  for (const [i, release] of releases.entries())
    await world.event(release, 'CRDApplyFailed', PAST_A_LIMIT[names[i]][1]);
  expect((await world.sidecar.http('/healthz')).status).toBe(200);
});

test.for(['many-values', 'many-globals', 'many-objects'])('six charts with %s fit in the heap', async (name) => {
  const { world, releases } = await meet(six(WITHIN_THE_LIMITS[name][0]));
  // Parsing these charts takes much CPU time, and so minutes on a busy machine.
  for (const release of releases) await world.state(release, 'current', { timeoutMs: 150_000 });
  expect(await world.events(undefined, 'CRDApplyFailed')).toEqual([]);
});
