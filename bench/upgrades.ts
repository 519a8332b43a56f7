// kube-prometheus-stack through three steps, against what people do today.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { prometheusObjects, realChart } from '../testing/charts.ts';
import { startCluster } from '../testing/cluster.ts';
import { must, until } from '../testing/process.ts';
import { FLUX_BIN_DIR } from '../testing/real-flux.ts';
import { createWorld } from '../testing/world.ts';
import { containerEnv, crdWrites, median, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const NAME = 'kube-prometheus-stack';
/** Lets the API server finish with one step's CRDs, so that the next step is not charged for them. */
const QUIET_MS = 4000;

async function bumped(chart, folder) {
  await must('tar', ['-xzf', chart.path, '-C', folder]);
  await must('sed', ['-i', 's/^version: .*/version: 88.5.4/', join(folder, NAME, 'Chart.yaml')]);
  const path = join(folder, 'bumped.tgz');
  await must('tar', ['-czf', path, '-C', folder, NAME]);
  return { name: NAME, version: '88.5.4', path, archive: readFileSync(path) };
}

async function untilReady(world, chart, options) {
  await world.publish(chart);
  return milliseconds(async () => {
    await world.release('stack', chart, options);
    await world.ready('stack', chart.version);
  });
}

/** Each takes one step, and returns how long that took. */
const contenders = {
  pipe: {
    world: { sidecar: false },
    step: ({ kube, folder }, { path }) =>
      milliseconds(() =>
        must(
          'bash',
          [
            '-ec',
            `helm template "$0" --include-crds --kube-version 1.34.0 | kubectl apply --server-side --force-conflicts -o name -f - >"$1"
             kubectl wait --for=condition=Established $(cat "$1")`,
            path,
            join(folder, 'names'),
          ],
          { env: { KUBECONFIG: kube.kubeconfig, KUBECACHEDIR: folder } },
        ),
      ),
  },
  gate: {
    world: { gate: true },
    step: async (world, chart) => {
      const ref = await world.source('stack', chart);
      return milliseconds(async () => {
        await world.release('stack', ref);
        await until('the gate', async () => (await world.ask('stack')).status === 307, { intervalMs: 10 });
      });
    },
  },
  ...(FLUX_BIN_DIR && {
    native: {
      world: { flux: true, gate: false, sidecar: false },
      step: (world, chart) =>
        untilReady(world, chart, {
          policy: null,
          install: { crds: 'CreateReplace' },
          upgrade: { crds: 'CreateReplace' },
        }),
    },
    sidecar: { world: { flux: true }, step: untilReady },
  }),
};

/** A new cluster and new processes each time, so that nothing is warm. */
async function round({ world: options, step }) {
  const cluster = await startCluster();
  const world = await createWorld(cluster.kube, { ...options, env: containerEnv });
  try {
    const [old, next] = ['75.7.0', '88.5.3'].map((version) => realChart(NAME, version));
    const timed = async (chart) => (await sleep(QUIET_MS), step(world, chart));
    const install = await timed(old);
    for (const object of prometheusObjects(world.namespace)) await world.kube.apply(object);
    const upgrade = await timed(next);
    const before = world.sidecar && (await crdWrites(world.sidecar));
    const bump = await timed(await bumped(next, world.folder));
    if (world.sidecar) assert.deepEqual([before, await crdWrites(world.sidecar)], [20, 20]);
    return [install, upgrade, bump];
  } finally {
    await world.stop();
    await cluster.stop();
  }
}

export async function upgrades() {
  const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let i = 0; i < ROUNDS; i++)
    for (const name of Object.keys(times)) times[name].push(await round(contenders[name]));

  const compare = (until, ours, baseline, label, targets) =>
    ['First install', '75.7.0 to 88.5.3', 'Same CRDs, no write'].forEach((work, i) => {
      const [a, b] = [ours, baseline].map((name) => median(times[name].map((steps) => steps[i])));
      row(
        `${work}, until ${until}`,
        `${seconds(a)}; ${label} ${seconds(b)}; ${(a / b).toFixed(2)}x`,
        `${targets[i]}x`,
        a / b <= targets[i],
      );
    });
  compare('served', 'gate', 'pipe', 'the pipe', [1, 1.25, 0.2]);
  if (FLUX_BIN_DIR) compare('Ready', 'sidecar', 'native', 'helm-controller', [0.9, 0.9, 0.3]);
}
