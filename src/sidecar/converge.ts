import { setTimeout as sleep } from 'node:timers/promises';
import { rendersNothing } from '../chart/render/rendered.ts';
import { withRoomFor } from '../chart/turns.ts';
import { withTimeout } from '../concurrency.ts';
import { hasStatus, isRefusal } from '../errors.ts';
import { attemptOf, hasAttempted, releaseKey } from '../flux/release.ts';
import type { CacheValidators } from '../observe/cluster/outcome-cache.ts';
import type { ClusterPlan, PlanOptions } from '../observe/cluster/observer.ts';
import { positionOf } from '../observe/intent.ts';
import type { Policy } from '../plan/intent.ts';
import { writesOf } from '../plan/plan.ts';
import { isSkip } from '../plan/verdict.ts';
import { failureOutcome, invalidOutcome, planOutcome, waitingOutcome, type Outcome } from '../report/outcome.ts';
import { attemptStatusOf } from './state/attempts.ts';
import { carryOut } from './carry-out.ts';
import { writePermissionFor } from '../plan/write-permission.ts';
import type { ReconcileParts, Reconcile } from './reconcile.ts';

interface Conclusion {
  readonly outcome: Outcome;
  /** Set if the gate would conclude the same for as long as this stays as it is. */
  readonly validators?: CacheValidators;
  /** Settles when the migrations that Helm waits for have news. */
  readonly migrated?: Promise<unknown>;
}

const CONFLICT_RETRIES = 4;
/** Half of the time for which the gate keeps helm-controller waiting. */
const WARNING_CHECKS_MS = 5000;
/** A hold that took this long to find is not looked for again while helm-controller waits. */
const SLOW_MS = 5000;
/** A migration of a few objects is over by then, and helm-controller need not come again. */
const MIGRATION_PATIENCE_MS = 4000;

async function conclude(
  parts: ReconcileParts,
  look: Reconcile,
  observed: ClusterPlan,
  mayWrite: boolean,
): Promise<Conclusion> {
  const { inputs, followed, trigger } = look;
  const { plan, validators, incomplete } = observed;
  const { drift } = followed;
  for (const { name, copyDigest, verdict } of plan.crds) {
    if (verdict.action === 'unchanged') drift.saw(name, copyDigest);
    if (isSkip(verdict, 'terminating', 'stuck')) drift.sawTerminating(name);
  }
  const hasWork = writesOf(plan).length > 0;
  if (hasWork && mayWrite) {
    const current = await parts.observer.inputs.areCurrent(inputs);
    if (!current || (trigger !== 'gate' && !(await parts.leadership.confirm())))
      return {
        outcome: waitingOutcome({ waiting: 'its inputs or the leader changed during the check' }, inputs.config),
      };
  }
  const result = hasWork && !mayWrite ? undefined : await carryOut(parts, look, plan);
  const migrations = await parts.migrations.follow(look, plan, mayWrite);
  const goesOn = plan.kind === 'steps';
  if (goesOn && !hasWork && plan.intent.policy !== 'Skip') followed.on({ type: 'settled', inputs: inputs.key });

  const foughtOver = plan.crds
    .filter(({ name, copyDigest }) => drift.isFoughtOver(name, copyDigest))
    .map(({ name }) => name);
  const outcome = planOutcome(plan, inputs.release, inputs.config, {
    refused: result?.refused,
    foughtOver,
    incomplete,
    migrations,
  });
  const awaited = migrations.filter(({ first }) => first).map(({ news }) => news);
  if (outcome.kind === 'wait') return { outcome, migrated: Promise.all(awaited) };
  const unfinished = hasWork || migrations.length > 0 || (goesOn && outcome.partial === true);
  return {
    outcome: { ...outcome, needsGate: unfinished && !mayWrite },
    validators: unfinished ? undefined : validators,
  };
}

async function attempt(parts: ReconcileParts, look: Reconcile, policy: Policy): Promise<Conclusion> {
  const { observer, interests, gated } = parts;
  const { inputs, followed, trigger } = look;
  const { release, target } = inputs;
  // A report on what Helm is about to apply anyway would only be noise.
  const quiet = policy === 'Skip' && inputs.config.templates === 'check';
  const config = quiet ? { ...inputs.config, templates: 'ignore' as const } : inputs.config;
  const job = { ...inputs, config, ...(await observer.charts.load(inputs)) };
  const { known } = followed.on(
    policy === 'Skip'
      ? { type: 'attempt-given', attempt: attemptOf(release) }
      : { type: 'status-read', inputs, chart: job.identity, gated },
  );
  const situation = {
    trigger,
    gated,
    attemptStatus: attemptStatusOf(known.attempts, inputs, job.identity),
    settled: known.settledInputs === inputs.key,
  };
  const position = positionOf(job, situation);
  const { mayWrite, tooEarly } = writePermissionFor(position);
  if (tooEarly && policy !== 'Skip') {
    const outcome = waitingOutcome({ waiting: 'helm-controller has yet to attempt this revision' }, inputs.config);
    // Only the referenced values are ahead, and helm-controller may not notice for a whole interval.
    return { outcome: { ...outcome, needsGate: known.changed.crd && hasAttempted(release, job.identity) } };
  }

  const collected = await observer.charts.collect(job);
  const manifests = collected.entries.filter(({ status }) => status === 'included').map(({ manifest }) => manifest);
  const names = manifests.map(({ name }) => name);
  interests.setCrds(releaseKey(release), target, names);
  const recollect = followed.drift.recollection(trigger !== 'watch');
  const nobodyWaits = trigger === 'watch' && gated;
  const options: PlanOptions = {
    policy,
    situation,
    mayLag: nobodyWaits,
    warningChecksMs: nobodyWaits ? undefined : WARNING_CHECKS_MS,
    history: (crd, digest, exists) => ({
      ...recollect(crd, digest, exists),
      migration: parts.migrations.factOf(look, crd),
    }),
    onOtherRelease: (owner) => interests.addOwner(releaseKey(release), owner),
  };
  // The margin is for the objects that Helm writes.
  const servedMarginMs = rendersNothing(job.chart) ? 0 : parts.servedMarginMs;
  // Plans again when a CRD has changed between the check and the write, or a write without a dry run has failed.
  const untilNoConflict = async (conflicts = 0): Promise<Conclusion> => {
    const mayJustTry = mayWrite && conflicts === 0 && !known.finding?.held;
    const observed = observer.plan(job, collected, { ...options, dryRun: mayJustTry ? 'unless-new' : 'always' });
    try {
      return await conclude({ ...parts, servedMarginMs }, look, await observed, mayWrite);
    } catch (error) {
      const needsDryRun = (isRefusal(error) || hasStatus(error, 500)) && (await observed).skippedDryRun;
      if (!(needsDryRun || hasStatus(error, 409)) || conflicts === CONFLICT_RETRIES) throw error;
      await sleep(250 + 250 * Math.random());
      return untilNoConflict(conflicts + 1);
    }
  };
  const locks = names.map((name) => `${target.cluster} ${name}`);
  const decide = (): Promise<Conclusion> => parts.crdLocks.run(locks, () => withRoomFor(manifests, untilNoConflict));
  const first = await decide();
  const isOver = trigger === 'gate' && first.migrated && (await withTimeout(MIGRATION_PATIENCE_MS, first.migrated));
  const { outcome, validators } = isOver ? await decide() : first;
  const hasTemplated = collected.entries.some(({ templated }) => templated);
  const atGate = writePermissionFor({ ...position, trigger: 'gate' });
  const asTheGateWould = trigger !== 'watch' || !hasTemplated || atGate.templatesLeftToHelm;
  return { outcome, validators: asTheGateWould ? validators : undefined };
}

/** The last outcome, if nothing that it rests on has changed. */
export const recall = ({ inputs, followed, trigger }: Reconcile): Promise<Outcome | undefined> =>
  followed.memo.recall(inputs, ({ volatile }) => !volatile || trigger === 'gate');

/** Takes one release from its inputs to served CRDs, as far as the trigger allows. */
export async function converge(parts: ReconcileParts, look: Reconcile): Promise<Outcome> {
  const { config } = look.inputs;
  if (config.policy === 'invalid' || config.policy === undefined) return invalidOutcome(config);
  const known = await recall(look);
  if (known) return known;
  const start = Date.now();
  const keep = look.followed.memo.begin(look.inputs);
  const { outcome, validators } = await attempt(parts, look, config.policy).catch((error: unknown): Conclusion => ({
    outcome: failureOutcome(error, config),
    validators: { observations: [] },
  }));
  const worthKeeping = !outcome.volatile || (outcome.kind === 'hold' && Date.now() - start > SLOW_MS);
  keep(outcome, worthKeeping ? validators : undefined);
  return outcome;
}
