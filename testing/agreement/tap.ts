// A tap stands between helm-controller and the gate. It puts each request to the commands too, and fails the test if
// they contradict the gate. The mode `agreement` in vitest.config.mjs runs the sidecar's scenarios this way.
import { askGate, startGateRelay } from '../sidecar.ts';
import { clusterReports } from './cluster-reports.ts';
import { diff, plan } from './commands.ts';
import { differences, isNamedIn } from './differences.ts';
import { gitStateOf, readScenes, withChart } from './scene.ts';

const PASS = 307;
const HOLD = 409;
/** A test that keeps writing objects never comes to rest, so the commands are asked at most this often in a row. */
const MOST_ROUNDS = 3;

/** Everything that the tap reads and that bears on the answer. */
const stateOf = (scenes) =>
  JSON.stringify(scenes.map((scene) => [gitStateOf(scene), scene.objects, scene.release.status?.history]));

/** The tests of a shared world write objects all the time, so only those of a kind that the chart mentions count. */
function isSameQuestion(scenes, laterScenes) {
  const words = new Set(scenes[0].chartText.match(/\w+/g));
  const ofChart = (scene) => ({ ...scene, objects: scene.objects.filter(({ kind }) => words.has(kind)) });
  return stateOf(scenes.map(ofChart)) === stateOf(laterScenes.map(ofChart));
}

export async function startTap(world) {
  /** The last scene that the gate has passed for each release, by uid. That is OLD for the release's next change. */
  const passed = new Map();
  /** The gate's last answer in each state. A repeated answer is not compared again. */
  const compared = new Map();
  const contradictions = [];
  /** What the gate, `plan` and `diff` have answered, in order. */
  const comparisons = [];
  /** The comparisons that follow an answer of the gate. The world waits for them before it ends. */
  const begun = [];
  const afterGate = clusterReports(world);
  let isFinishing = false;

  const scenesAt = async (path) => Promise.all((await readScenes(world, path)).map(withChart));

  const askCommands = (scenes) =>
    Promise.all(
      scenes.map(async (scene) => {
        const before = passed.get(scene.release.metadata.uid);
        const [planned, diffed] = await Promise.all([plan(world, scene), diff(world, before, scene)]);
        return { before, scene, planned, diffed };
      }),
    );

  /** Asks again if the test has changed the cluster meanwhile, so that the gate is asked what the commands were. */
  async function askBeforeGate(path) {
    let scenes = await scenesAt(path);
    for (let round = 1; scenes.length > 0 && !compared.has(stateOf(scenes)); round++) {
      const answers = await askCommands(scenes);
      if (round === MOST_ROUNDS || isSameQuestion(scenes, await readScenes(world, path))) return { scenes, answers };
      scenes = await scenesAt(path);
    }
    return { scenes };
  }

  /** Fails the test for each difference that `work` finds, and also if the comparison itself breaks. */
  function record(gate, work) {
    const recorded = work
      .catch((error) => [{ error: error.stack }])
      .then((found) => contradictions.push(...found.map((difference) => ({ gate: gate?.phrase, ...difference }))));
    begun.push(recorded);
    return recorded;
  }

  async function compare(path, gate, { scenes, answers }) {
    const cause = gate.status === HOLD ? gate.phrase : undefined;
    // The test may have granted a permission or changed an object just as the gate was asked. The gate's answer must
    // then be that of the commands afterwards.
    if (!answers || differences(cause, answers).length > 0) {
      const now = await scenesAt(path);
      answers = await askCommands(now.length > 0 ? now : scenes);
    }
    comparisons.push({ status: gate.status, answers });
    const held = scenes.find((scene) => cause !== undefined && isNamedIn(cause, scene));
    if (held) void record(gate, (await afterGate.atHold(held))());
    return differences(cause, answers);
  }

  async function answer(path) {
    // A test may play the gate of an earlier release before it starts the sidecar.
    if (!world.sidecar) return askGate(world.gatePort, path);
    // The commands go first, since the gate changes the cluster.
    const early = await askBeforeGate(path);
    const gate = await askGate(world.gatePort, path);

    const { scenes } = early;
    for (const [i, scene] of scenes.entries()) {
      // Of several annotated releases on one source, the gate passes over those whose turn it is not.
      const hasPassed = gate.status === PASS && (scenes.length === 1 || scene.policy === undefined);
      afterGate.note(scene, hasPassed, early.answers?.[i].planned);
    }
    const isNew = scenes.length > 0 && compared.get(stateOf(scenes)) !== gate.status;
    if ([PASS, HOLD].includes(gate.status) && isNew && !isFinishing) {
      await record(gate, compare(path, gate, early));
      compared.set(stateOf(scenes), gate.status);
    }
    if (gate.status === PASS) for (const scene of scenes) passed.set(scene.release.metadata.uid, scene);
    return gate;
  }

  /** Makes the last comparisons. The world calls this while its sidecar, its charts and its webhooks are still there. */
  async function finish() {
    if (isFinishing) return;
    isFinishing = true;
    while (begun.length > 0) await begun.shift();
    await record(undefined, afterGate.atEnd());
  }

  return { ...(await startGateRelay(answer)), comparisons, reports: afterGate.reports, contradictions, finish };
}
