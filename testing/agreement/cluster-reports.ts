// Compares `status` and `audit` with the gate and with `plan`. These two commands report what has happened, so they are
// asked after the gate. They cost more than `plan`, so they are asked only where they have something to tell: at a
// release's first hold, and at the end of a test with a hold, an unannotated release or a CRD that may have two owners.
import { setTimeout as sleep } from 'node:timers/promises';
import { plan, statusAndAudit } from './commands.ts';
import { holdDifferences, mayHaveOtherOwner, ownerDifferences, ownerNamedBy } from './differences.ts';

/** The Ready condition and `flux-crds/state` follow the gate's answer, so a command that differs gets this long. */
const CATCH_UP_PAUSES_MS = [500, 3000];

/** `audit` renders every chart of the namespace, so a world with many releases is asked about only this many holds. */
const MOST_HOLDS = 3;

/** Returns the differences that `find` still has once the cluster has had time to catch up with the gate. */
async function lasting(found, find) {
  for (const pauseMs of CATCH_UP_PAUSES_MS) {
    if (found.length === 0) break;
    await sleep(pauseMs);
    found = await find();
  }
  return found;
}

export function clusterReports(world) {
  /** The uids of the releases that the gate has held. */
  const everHeld = new Set();
  /** For each release's uid, its last `scene`, the last answer of `plan`, and whether the gate `hasPassed` it. */
  const latest = new Map();
  /** What `status` and `audit` have answered, in order. */
  const reports = [];

  async function ask(scene) {
    reports.push(await statusAndAudit(world, scene));
    return reports.at(-1);
  }

  /** The test may have lifted the hold since the gate answered. `plan` then says so, and the commands are right. */
  async function missedHold(scene) {
    const found = holdDifferences(scene.key, true, await ask(scene));
    return found.length > 0 && (await plan(world, scene)).held ? found : [];
  }

  async function differencesAtEnd(releases) {
    const report = await ask(releases[0].scene);
    const found = [];
    for (const { scene, planned, hasPassed } of releases) {
      if (hasPassed) found.push(...holdDifferences(scene.key, false, report));
      if (mayHaveOtherOwner(scene, planned, report))
        found.push(...ownerDifferences(scene, await plan(world, scene), report));
    }
    return found;
  }

  return {
    reports,

    note(scene, hasPassed, planned) {
      const { uid } = scene.release.metadata;
      latest.set(uid, { scene, hasPassed, planned: planned ?? latest.get(uid)?.planned });
    },

    /**
     * Asks while helm-controller still waits for the gate's answer, so that the test has seldom moved on. Returns a
     * function that gives the differences, and that must not keep helm-controller from recording the hold.
     */
    async atHold(scene) {
      const { uid } = scene.release.metadata;
      const isAsked = !everHeld.has(uid) && everHeld.size < MOST_HOLDS;
      everHeld.add(uid);
      const found = isAsked ? holdDifferences(scene.key, true, await ask(scene)) : [];
      return () => lasting(found, () => missedHold(scene));
    },

    async atEnd() {
      const existing = new Set((await world.kube.list(world.releasePath(''))).map(({ metadata }) => metadata.uid));
      const releases = [...latest].flatMap(([uid, release]) => (existing.has(uid) ? [release] : []));
      const isTelling = ({ scene, planned, hasPassed }) =>
        (hasPassed && (everHeld.has(scene.release.metadata.uid) || scene.policy === undefined)) ||
        planned?.crds?.some(ownerNamedBy);
      if (releases.length < 2 && !releases.some(isTelling)) return [];
      return lasting(await differencesAtEnd(releases), () => differencesAtEnd(releases));
    },
  };
}
