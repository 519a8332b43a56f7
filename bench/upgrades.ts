// A whole chart through three steps, with the sidecar and with helm-controller's own CreateReplace.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { prometheusObjects } from '../testing/charts.ts';
import { FLUX_BIN_DIR } from '../testing/real-flux.ts';
import { crdWrites, inWorld, median, milliseconds, ROUNDS, row, seconds } from './measure.ts';
import { wholeChart } from './whole-chart.ts';

/** Lets the API server finish with one step's CRDs, so that the next step is not charged for them. */
const QUIET_MS = 3000;

const STEPS = [
  ['Install', '75.7.0', '75.7.0'],
  ['Upgrade', '88.5.3', '88.5.3'],
  ['Same CRDs', '88.5.3', '88.5.4'],
];
/** helm-controller takes this further step with `crds: Skip`. No sidecar could make the same CRDs faster than that. */
const FLOOR = ['88.5.3', '88.5.5'];
const LAYOUTS = [
  { label: 'CRDs in crds/', layout: 'crds', targets: [0.97, 0.9, 0.38] },
  { label: 'templates/ alone', layout: 'templates', targets: [1.08, 1.12, 1.05] },
  { label: 'half in templates/', layout: 'both', targets: [1.1, 1.1, 1.05] },
];
const CONTENDERS = {
  sidecar: { world: { flux: true }, crds: 'Skip', policy: 'CreateReplace' },
  native: { world: { flux: true, gate: false, sidecar: false }, crds: 'CreateReplace', policy: null },
};

/** Stores the sample objects whose CRD the chart has. */
async function storeObjects({ kube, namespace }) {
  const { resources } = await kube.get('/apis/monitoring.coreos.com/v1');
  const served = prometheusObjects(namespace).filter(({ kind }) => resources.some((entry) => entry.kind === kind));
  for (const object of served) await kube.apply(object);
}

/** Returns the time of each step. A round has a new cluster and new processes, so that nothing is warm. */
function round({ world: options, crds, policy }, charts, layout) {
  return inWorld(options, async (world) => {
    const writes = [];
    const times = [];
    for (const chart of charts) {
      // No controller makes a Deployment ready here.
      const action = { crds: chart.version === FLOOR[1] ? 'Skip' : crds, disableWait: true };
      await world.publish(chart);
      await sleep(QUIET_MS);
      times.push(
        await milliseconds(async () => {
          await world.release('stack', chart, { policy, install: action, upgrade: action });
          await world.ready('stack', chart.version);
        }),
      );
      if (times.length === 1) await storeObjects(world);
      if (world.sidecar) writes.push(await world.settle().then(() => crdWrites(world.sidecar)));
    }
    if (world.sidecar) {
      // Helm writes the templated CRDs, so the sidecar may have nothing to write in an upgrade.
      const hasUpgraded = layout === 'templates' || writes[0] < writes[1];
      assert.ok(hasUpgraded && writes[1] === writes[2], `CRD writes: ${writes}`);
    }
    return times;
  });
}

export async function upgrades() {
  if (!FLUX_BIN_DIR) return console.log('  FLUX_BIN_DIR is not set, so there is no helm-controller to compare with.');
  for (const { label, layout, targets } of LAYOUTS) {
    const charts = await Promise.all(STEPS.map(([, from, version]) => wholeChart(from, version, layout)));
    const floor = await wholeChart(...FLOOR, layout);
    const times = { sidecar: [], native: [] };
    for (let i = 0; i < ROUNDS; i++)
      for (const name of i % 2 === 0 ? ['sidecar', 'native'] : ['native', 'sidecar'])
        times[name].push(await round(CONTENDERS[name], name === 'native' ? [...charts, floor] : charts, layout));

    for (const [i, [step]] of STEPS.entries()) {
      const [ours, theirs] = [times.sidecar, times.native].map((rounds) => median(rounds.map((steps) => steps[i])));
      const figure = `${seconds(ours)}; helm-controller ${seconds(theirs)}; ${(ours / theirs).toFixed(2)}x`;
      row(`${step}, ${label}`, figure, `${targets[i]}x`, ours / theirs <= targets[i]);
    }
    const [replacing, skipping] = [2, 3].map((i) => median(times.native.map((steps) => steps[i])));
    row('  helm-controller alone, with crds: Skip', `${seconds(skipping)}; ${(skipping / replacing).toFixed(2)}x`);
  }
}
