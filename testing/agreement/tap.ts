// A tap stands between helm-controller and the gate. It puts each request to `plan` and `diff` too, and fails the test
// if they contradict the gate. The mode `agreement` in vitest.config.mjs runs the sidecar's scenarios this way.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { cli } from '../process.ts';
import { askGate, startGateRelay } from '../sidecar.ts';
import { differences } from './differences.ts';
import { gitStateOf, readScenes, withChart, writeCheckout } from './scene.ts';

const PASS = 307;
const HOLD = 409;
/** The sidecar's flags that `plan` has too. */
const PLAN_FLAGS = /^--(default-service-account|no-cross-namespace-refs|feature-gates)/;

async function json(args) {
  const { stdout, stderr, code } = await cli([...args, '--output=json']);
  return stdout ? JSON.parse(stdout) : { code, stderr };
}

/** Everything that the tap reads and that bears on the answer. */
const stateOf = (scenes) =>
  JSON.stringify(scenes.map((scene) => [gitStateOf(scene), scene.objects, scene.release.status?.history]));

export async function startTap(world) {
  /** The last scene that the gate has passed for each release, by uid. That is OLD for the release's next change. */
  const passed = new Map();
  /** The gate's last answer in each state. A repeated answer is not compared again. */
  const compared = new Map();
  const contradictions = [];
  /** What the gate and the commands have answered, in order. */
  const comparisons = [];

  const plan = ({ key, url }) =>
    json([
      'plan',
      `--release=${key}`,
      `--kubeconfig=${world.kube.kubeconfig}`,
      `--source-addr=${new URL(url).host}`,
      ...world.sidecar.flags.filter((flag) => PLAN_FLAGS.test(flag)),
    ]);

  async function diff(before, scene) {
    // `diff` compares changes, and takes every release for one under CreateReplace.
    if (scene.policy !== 'CreateReplace' || (before && gitStateOf(before) === gitStateOf(scene))) return undefined;
    const folder = mkdtempSync(join(world.folder, 'checkouts-'));
    const [oldCheckout, newCheckout] = await Promise.all([
      writeCheckout(join(folder, 'old'), before, scene.objects),
      writeCheckout(join(folder, 'new'), scene, scene.objects),
    ]);
    return json(['diff', oldCheckout, newCheckout]);
  }

  const askCommands = (scenes) =>
    Promise.all(
      scenes.map(async (scene) => {
        const before = passed.get(scene.release.metadata.uid);
        const [planned, diffed] = await Promise.all([plan(scene), diff(before, scene)]);
        return { before, scene, planned, diffed };
      }),
    );

  async function answer(path) {
    // A test may play the gate of an earlier release before it starts the sidecar.
    if (!world.sidecar) return askGate(world.gatePort, path);
    const scenes = await Promise.all((await readScenes(world, path)).map(withChart));
    const guarded = scenes.filter((scene) => scene.policy !== undefined);
    const state = stateOf(scenes);
    // The commands go first, since the gate changes the cluster.
    const early = compared.has(state) ? undefined : await askCommands(guarded);
    const gate = await askGate(world.gatePort, path);

    if ([PASS, HOLD].includes(gate.status) && guarded.length > 0 && compared.get(state) !== gate.status) {
      const cause = gate.status === HOLD ? gate.phrase : undefined;
      // The test may have granted a permission or changed an object while the commands ran.
      const answers = early && differences(cause, early).length === 0 ? early : await askCommands(guarded);
      const found = differences(cause, answers);
      if (found.length === 0 || stateOf(await readScenes(world, path)) === state) {
        contradictions.push(...found.map((command) => ({ gate: gate.phrase, ...command })));
        comparisons.push({ status: gate.status, answers });
        compared.set(state, gate.status);
      }
    }
    if (gate.status === PASS) for (const scene of scenes) passed.set(scene.release.metadata.uid, scene);
    return gate;
  }

  return { ...(await startGateRelay(answer)), comparisons, contradictions };
}
