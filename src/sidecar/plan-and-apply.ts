// Makes one plan for a release's CRDs while they are locked, and applies it if the reconcile may write.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ApplyResult } from '../apply/apply.ts';
import { rendersNothing } from '../chart/render/rendered.ts';
import { withRoomFor } from '../chart/turns.ts';
import { hasStatus, isRefusal } from '../errors.ts';
import { releaseKey } from '../flux/release.ts';
import type { ClusterChart } from '../observe/cluster/charts.ts';
import type { ClusterPlan, PlanOptions } from '../observe/cluster/observer.ts';
import type { CacheValidators } from '../observe/cluster/validators.ts';
import type { CollectedCrds } from '../observe/collector.ts';
import { writesOf, type Plan } from '../plan/plan.ts';
import { isSkip } from '../plan/verdict.ts';
import { planOutcome, waitingOutcome, type Outcome } from '../report/outcome.ts';
import { applyPlan } from './apply-plan.ts';
import type { Reconcile, ReconcileParts } from './reconcile.ts';

/** What to plan, and how. */
export interface PlanRequest {
  readonly chart: ClusterChart;
  readonly collected: CollectedCrds;
  readonly mayWrite: boolean;
  readonly options: Pick<PlanOptions, 'policy' | 'situation' | 'mayLag' | 'warningChecksMs'>;
}

export interface PlanResult {
  readonly outcome: Outcome;
  /** The key is set if the outcome may be cached. The gate would reach the same outcome while these stay unchanged. */
  readonly validators?: CacheValidators;
  /** The promise settles when each migration that Helm waits for has ended or met an obstacle. */
  readonly migrated?: Promise<unknown>;
  /** What the outcome was made from. The key is absent if the release has to wait. */
  readonly work?: { observed: ClusterPlan; applied: ApplyResult | undefined; isMigrating: boolean };
}

const CONFLICT_RETRIES = 4;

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
): Promise<PlanResult> {
  const { inputs, tracked } = reconcile;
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
  const awaitsNarrowing = isNotHeld && outcome.partial === true;
  const unfinished = hasWork || migrations.some(({ migration }) => !migration.routine) || awaitsNarrowing;
  return {
    outcome: { ...outcome, needsGate: unfinished && !mayWrite },
    validators: unfinished ? undefined : validators,
    work: { observed, applied: result, isMigrating: migrations.length > 0 },
  };
}

/** The plan is made again if a CRD changes between the check and the write, or if a write without a dry run fails. */
async function planUntilNoConflict(
  parts: ReconcileParts,
  reconcile: Reconcile,
  { chart, collected, mayWrite, options }: PlanRequest,
): Promise<PlanResult> {
  const { inputs, tracked, trigger } = reconcile;
  const driftFactsOf = tracked.drift.lookup(trigger !== 'watch');
  const planOptions: PlanOptions = {
    ...options,
    history: (crd, digest, exists) => ({
      ...driftFactsOf(crd, digest, exists),
      migration: parts.migrations.factOf(reconcile, crd),
    }),
    onOtherRelease: (owner) => parts.releaseIndex.addOwner(releaseKey(inputs.release), owner),
  };
  const wasHeld = tracked.state.remembered.lastReconcile?.held;
  for (let conflicts = 0; ; conflicts++) {
    const maySkipDryRun = mayWrite && conflicts === 0 && !wasHeld;
    let observed: ClusterPlan | undefined;
    try {
      observed = await parts.observer.plan(chart, collected, {
        ...planOptions,
        dryRun: maySkipDryRun ? 'unless-large' : 'always',
      });
      return await applyAndDecide(parts, reconcile, observed, mayWrite);
    } catch (error) {
      const needsDryRun = observed?.skippedDryRun && (isRefusal(error) || hasStatus(error, 500));
      if (!(needsDryRun || hasStatus(error, 409)) || conflicts === CONFLICT_RETRIES) throw error;
    }
    await sleep(250 + 250 * Math.random());
  }
}

export function planAndApply(parts: ReconcileParts, reconcile: Reconcile, request: PlanRequest): Promise<PlanResult> {
  const { release, target } = reconcile.inputs;
  const included = request.collected.objects.filter(({ status }) => status === 'included');
  const manifests = included.map(({ manifest }) => manifest);
  const names = manifests.map(({ name }) => name);
  parts.releaseIndex.setCrds(releaseKey(release), target, names);
  // The margin protects the objects that Helm writes, so a chart that renders none needs no margin.
  const servedMarginMs = rendersNothing(request.chart.chart) ? 0 : parts.servedMarginMs;
  const locks = names.map((name) => `${target.cluster} ${name}`);
  return parts.crdLocks.run(locks, () =>
    withRoomFor(manifests, () => planUntilNoConflict({ ...parts, servedMarginMs }, reconcile, request)),
  );
}
