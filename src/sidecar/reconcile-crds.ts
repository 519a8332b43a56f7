// The work of one reconcile on a release's CRDs: load the chart, plan, apply the plan if the trigger allows writes, and
// return the outcome. reconciler.ts turns that outcome into events, retries and wake-ups.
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
import { writesOf, type Plan } from '../plan/plan.ts';
import { isSkip } from '../plan/verdict.ts';
import { failureOutcome, invalidOutcome, planOutcome, waitingOutcome, type Outcome } from '../report/outcome.ts';
import { attemptStatusOf } from './state/attempts.ts';
import { gatePassOf, stillStands } from './state/gate-pass.ts';
import { applyPlan } from './apply-plan.ts';
import { writePermissionFor } from '../plan/write-permission.ts';
import type { ReconcileParts, Reconcile } from './reconcile.ts';

interface ReconcileResult {
  readonly outcome: Outcome;
  /** Set if the outcome may be cached. The gate would reach the same outcome for as long as these stay unchanged. */
  readonly validators?: CacheValidators;
  /** Settles when each migration that Helm waits for has ended or met an obstacle. */
  readonly migrated?: Promise<unknown>;
}

const CONFLICT_RETRIES = 4;
/** The time for the checks that only feed warnings: half of what the gate lets helm-controller wait. */
const WARNING_CHECKS_MS = 5000;
/** A hold that took longer than this to find is cached, so that the next gate request need not repeat the work. */
const SLOW_HOLD_MS = 5000;
/** How long a gate request waits for a migration. A small one ends in time, and spares helm-controller a retry. */
const MIGRATION_WAIT_MS = 4000;

/**
 * Tells whether a plan must be dropped, because its inputs or the leader have changed. That is checked before a write.
 * It is also checked before the watch calls a chart's copy older, since another replica may just have written the next.
 */
async function isOvertaken(
  { observer, leadership }: ReconcileParts,
  { inputs, trigger }: Reconcile,
  plan: Plan,
  willWrite: boolean,
): Promise<boolean> {
  const findsOlderCopy = trigger === 'watch' && plan.crds.some(({ verdict }) => isSkip(verdict, 'older'));
  if ((willWrite || findsOlderCopy) && !(await observer.inputs.areCurrent(inputs))) return true;
  return willWrite && trigger !== 'gate' && !(await leadership.confirm());
}

/** Applies a plan if `mayWrite`, starts its migrations, and builds the outcome. */
async function applyAndDecide(
  parts: ReconcileParts,
  reconcile: Reconcile,
  observed: ClusterPlan,
  mayWrite: boolean,
): Promise<ReconcileResult> {
  const { inputs, tracked, trigger } = reconcile;
  const { plan, validators, incomplete, dependsOnUnwatched } = observed;
  const { drift } = tracked;
  if (plan.intent.helmIsUninstalling) drift.noteUninstall();
  for (const { name, copyDigest, verdict } of plan.crds) {
    if (verdict.action === 'unchanged') drift.noteCurrent(name, copyDigest);
    if (isSkip(verdict, 'terminating', 'stuck')) drift.noteTerminating(name);
  }
  const hasWork = writesOf(plan).length > 0;
  if (await isOvertaken(parts, reconcile, plan, hasWork && mayWrite))
    return { outcome: waitingOutcome({ waiting: 'its inputs or the leader changed during the check' }, inputs.config) };
  const result = hasWork && !mayWrite ? undefined : await applyPlan(parts, reconcile, plan);
  const migrations = await parts.migrations.sync(reconcile, plan, mayWrite);
  const isNotHeld = plan.kind === 'steps';
  if (isNotHeld && !hasWork && plan.intent.policy !== 'Skip') tracked.on({ type: 'settled', inputs: inputs.key });

  const foughtOver = plan.crds
    .filter(({ name, copyDigest }) => drift.isFoughtOver(name, copyDigest))
    .map(({ name }) => name);
  const outcome = planOutcome(plan, inputs.release, inputs.config, {
    refused: result?.refused,
    foughtOver,
    incomplete,
    dependsOnUnwatched,
    migrations,
  });
  const awaited = migrations.filter(({ first }) => first).map(({ changed }) => changed);
  if (outcome.kind === 'wait') return { outcome, migrated: Promise.all(awaited) };
  if (trigger === 'gate' && migrations.length === 0) tracked.gatePass = gatePassOf(outcome, inputs, observed, result);
  const awaitsNarrowing = isNotHeld && outcome.partial === true;
  const unfinished = hasWork || migrations.some(({ migration }) => !migration.routine) || awaitsNarrowing;
  return {
    outcome: { ...outcome, needsGate: unfinished && !mayWrite },
    validators: unfinished ? undefined : validators,
  };
}

async function planAndApply(parts: ReconcileParts, reconcile: Reconcile, policy: Policy): Promise<ReconcileResult> {
  const { observer, releaseIndex, gated } = parts;
  const { inputs, tracked, trigger } = reconcile;
  const { release, target } = inputs;
  // Under `Skip`, templated CRDs are not checked, since a report on what Helm applies anyway would only be noise.
  const ignoresTemplates = policy === 'Skip' && inputs.config.templates === 'check';
  const config = ignoresTemplates ? { ...inputs.config, templates: 'ignore' as const } : inputs.config;
  const job = { ...inputs, config, ...(await observer.charts.load(inputs)) };
  const { remembered } = tracked.on(
    policy === 'Skip'
      ? { type: 'attempt-given', attempt: attemptOf(release) }
      : { type: 'status-read', inputs, chart: job.identity, gated },
  );
  const situation = {
    trigger,
    gated,
    attemptStatus: attemptStatusOf(remembered.attempts, inputs, job.identity),
    settled: remembered.settledInputs === inputs.key,
  };
  const position = positionOf(job, situation);
  const { mayWrite, tooEarly } = writePermissionFor(position);
  if (tooEarly && policy !== 'Skip') {
    const outcome = waitingOutcome({ waiting: 'helm-controller has yet to attempt this revision' }, inputs.config);
    // If only the values from `valuesFrom` are new, helm-controller may not notice them for a whole interval. So it is
    // woken if a CRD has changed in the meantime.
    return { outcome: { ...outcome, needsGate: remembered.changed.crd && hasAttempted(release, job.identity) } };
  }

  const { gatePass } = tracked;
  if (trigger === 'watch' && gatePass && (await stillStands(gatePass, inputs))) return { outcome: gatePass.outcome };
  tracked.gatePass = undefined;

  const collected = await observer.charts.collect(job);
  const manifests = collected.objects.filter(({ status }) => status === 'included').map(({ manifest }) => manifest);
  const names = manifests.map(({ name }) => name);
  releaseIndex.setCrds(releaseKey(release), target, names);
  const driftFactsOf = tracked.drift.lookup(trigger !== 'watch');
  const isInBackground = trigger === 'watch' && gated;
  const options: PlanOptions = {
    policy,
    situation,
    mayLag: isInBackground,
    warningChecksMs: isInBackground ? undefined : WARNING_CHECKS_MS,
    history: (crd, digest, exists) => ({
      ...driftFactsOf(crd, digest, exists),
      migration: parts.migrations.factOf(reconcile, crd),
    }),
    onOtherRelease: (owner) => releaseIndex.addOwner(releaseKey(release), owner),
  };
  // The margin protects the objects that Helm writes, so a chart that renders none needs no margin.
  const servedMarginMs = rendersNothing(job.chart) ? 0 : parts.servedMarginMs;
  // The plan is made again if a CRD changes between the check and the write, or if a write without a dry run fails.
  const planUntilNoConflict = async (conflicts = 0): Promise<ReconcileResult> => {
    const maySkipDryRun = mayWrite && conflicts === 0 && !remembered.lastReconcile?.held;
    const observed = observer.plan(job, collected, { ...options, dryRun: maySkipDryRun ? 'unless-large' : 'always' });
    try {
      return await applyAndDecide({ ...parts, servedMarginMs }, reconcile, await observed, mayWrite);
    } catch (error) {
      const needsDryRun = (isRefusal(error) || hasStatus(error, 500)) && (await observed).skippedDryRun;
      if (!(needsDryRun || hasStatus(error, 409)) || conflicts === CONFLICT_RETRIES) throw error;
      await sleep(250 + 250 * Math.random());
      return planUntilNoConflict(conflicts + 1);
    }
  };
  const locks = names.map((name) => `${target.cluster} ${name}`);
  const planUnderLock = (): Promise<ReconcileResult> =>
    parts.crdLocks.run(locks, () => withRoomFor(manifests, planUntilNoConflict));
  const first = await planUnderLock();
  const hasMigrated = trigger === 'gate' && first.migrated && (await withTimeout(MIGRATION_WAIT_MS, first.migrated));
  const { outcome, validators } = hasMigrated ? await planUnderLock() : first;
  const hasTemplated = collected.objects.some(({ templated }) => templated);
  const atGate = writePermissionFor({ ...position, trigger: 'gate' });
  const isValidAtGate = trigger !== 'watch' || !hasTemplated || atGate.templatesLeftToHelm;
  return { outcome, validators: isValidAtGate ? validators : undefined };
}

/**
 * The release's last outcome, if nothing that it depends on has changed. A pass at the gate does without the rechecks,
 * because the watch polls those, and what they could find cannot hold the release.
 */
export const cachedOutcome = ({ inputs, tracked, trigger }: Reconcile): Promise<Outcome | undefined> =>
  tracked.outcomeCache.recall(
    inputs,
    ({ volatile }) => !volatile || trigger === 'gate',
    ({ kind }) => trigger !== 'gate' || kind !== 'pass',
  );

/** Brings a release's CRDs in line with its chart, as far as the trigger allows. An error becomes an outcome. */
export async function reconcileCrds(parts: ReconcileParts, reconcile: Reconcile): Promise<Outcome> {
  const { config } = reconcile.inputs;
  if (config.policy === 'invalid' || config.policy === undefined) return invalidOutcome(config);
  const cached = await cachedOutcome(reconcile);
  if (cached) return cached;
  const start = Date.now();
  const cacheOutcome = reconcile.tracked.outcomeCache.begin(reconcile.inputs);
  const { outcome, validators } = await planAndApply(parts, reconcile, config.policy).catch(
    (error: unknown): ReconcileResult => ({
      outcome: failureOutcome(error, config),
      validators: { observations: [] },
    }),
  );
  const isWorthCaching = !outcome.volatile || (outcome.kind === 'hold' && Date.now() - start > SLOW_HOLD_MS);
  cacheOutcome(outcome, isWorthCaching ? validators : undefined);
  return outcome;
}
