// The work of one reconcile on a release's CRDs. The reconcile is in one of a few situations, and each has a step here.
// plan-and-apply.ts makes and applies the plans, and reconciler.ts turns the outcome into events, retries and wake-ups.
import { withTimeout } from '../concurrency.ts';
import { attemptOf, hasAttempted } from '../flux/release.ts';
import { withLargerHeap } from '../heap.ts';
import type { ClusterChart } from '../observe/cluster/charts.ts';
import { NO_VALIDATORS } from '../observe/cluster/validators.ts';
import { positionOf } from '../observe/intent.ts';
import type { Policy } from '../plan/intent.ts';
import { writePermissionFor, type Position } from '../plan/release/write-permission.ts';
import { failureOutcome, invalidOutcome, waitingOutcome, type Outcome } from '../report/outcome.ts';
import { planAndApply, type PlanRequest, type PlanResult } from './plan-and-apply.ts';
import type { ReconcileParts, Reconcile } from './reconcile.ts';
import { attemptStatusOf } from './state/attempts.ts';
import { gatePassOf } from './state/gate-pass.ts';

/** The time for the checks that only feed warnings: half of what the gate lets helm-controller wait. */
const WARNING_CHECKS_MS = 5000;
/** A hold that took longer than this to find is cached, so that the next gate request need not repeat the work. */
const SLOW_HOLD_MS = 5000;
/** How long a gate request waits for a migration. A small one ends in time, and spares helm-controller a retry. */
const MIGRATION_WAIT_MS = 4000;

/** A release with its chart loaded, and with how far helm-controller has come with that chart. */
interface LoadedRelease {
  readonly parts: ReconcileParts;
  readonly reconcile: Reconcile;
  readonly policy: Policy;
  readonly chart: ClusterChart;
  readonly position: Position;
}

type ReconcileSituation =
  /** helm-controller waits at the gate for the chart. */
  | { readonly kind: 'at-gate'; readonly deadline: AbortSignal }
  /** The gate has turned helm-controller away, and the cause may be gone by now. */
  | { readonly kind: 'turned-away' }
  /** helm-controller has yet to come to the gate with these inputs, and the CRDs must not move ahead of it. */
  | { readonly kind: 'before-gate' }
  /** Helm is installing or upgrading what the gate has let through with this outcome. */
  | { readonly kind: 'helm-is-acting'; readonly outcome: Outcome }
  /** Nothing waits for the reconcile, which repairs, narrows or only compares. Without a gate, it also upgrades. */
  | { readonly kind: 'watching' };

/** Loads the release's chart, and notes what the release's status says of helm-controller's attempts. */
async function load(parts: ReconcileParts, reconcile: Reconcile, policy: Policy): Promise<LoadedRelease> {
  const { observer, gated } = parts;
  const { inputs, tracked, trigger } = reconcile;
  // Under `Skip`, templated CRDs are not checked, since a report on what Helm applies anyway would only be noise.
  const ignoresTemplates = policy === 'Skip' && inputs.config.templates === 'check';
  const config = ignoresTemplates ? { ...inputs.config, templates: 'ignore' as const } : inputs.config;
  const chart = { ...inputs, config, ...(await observer.charts.load(inputs)) };
  const { remembered } = tracked.on(
    policy === 'Skip'
      ? { type: 'attempt-given', attempt: attemptOf(inputs.release) }
      : { type: 'status-read', inputs, chart: chart.identity, gated },
  );
  const position = positionOf(chart, {
    trigger,
    gated,
    attemptStatus: attemptStatusOf(remembered.attempts, inputs, chart.identity),
    settled: remembered.settledInputs === inputs.key,
  });
  return { parts, reconcile, policy, chart, position };
}

async function situationOf({ reconcile, policy, position }: LoadedRelease): Promise<ReconcileSituation> {
  if (reconcile.trigger === 'gate') return { kind: 'at-gate', deadline: reconcile.deadline };
  if (reconcile.trigger === 'turned-away') return { kind: 'turned-away' };
  if (policy !== 'Skip' && writePermissionFor(position).tooEarly) return { kind: 'before-gate' };
  const outcome = await reconcile.tracked.outcomeCache.recallWhileHelmActs(reconcile.inputs);
  return outcome ? { kind: 'helm-is-acting', outcome } : { kind: 'watching' };
}

/**
 * Collects the chart's CRDs for a plan. A plan in the `background` keeps no upgrade waiting, so its reads may come from
 * the API server's cache, and its checks may take as long as they need.
 */
async function requestFor(loaded: LoadedRelease, pace: 'urgent' | 'background'): Promise<PlanRequest> {
  const { parts, policy, chart, position } = loaded;
  const limits = pace === 'background' ? { mayLag: true } : { warningChecksMs: WARNING_CHECKS_MS };
  return {
    chart,
    collected: await parts.observer.charts.collect(chart),
    mayWrite: writePermissionFor(position).mayWrite,
    options: { policy, situation: position, ...limits },
  };
}

/** Brings the CRDs to where Helm needs them, and plans again if a migration ends while helm-controller waits. */
async function prepareForHelm(loaded: LoadedRelease, deadline: AbortSignal): Promise<PlanResult> {
  const { parts, reconcile } = loaded;
  const { inputs, tracked } = reconcile;
  tracked.outcomeCache.noteGatePass(inputs, undefined);
  const request = await requestFor(loaded, 'urgent');
  const first = await planAndApply(parts, reconcile, request);
  const hasMigrated = first.migrated && (await withTimeout(MIGRATION_WAIT_MS, first.migrated));
  const result = hasMigrated ? await planAndApply(parts, reconcile, request) : first;
  tracked.outcomeCache.noteGatePass(inputs, gatePassOf(result, inputs.target.client, deadline));
  return result;
}

/** Finds out whether the gate would now let helm-controller through. */
async function checkAgain(loaded: LoadedRelease): Promise<PlanResult> {
  return planAndApply(loaded.parts, loaded.reconcile, await requestFor(loaded, 'urgent'));
}

/**
 * Leaves the CRDs alone. If only the values from `valuesFrom` are new, helm-controller may not notice them for a whole
 * interval, so it is woken if a CRD has changed in the meantime.
 */
function waitForHelmController({ reconcile: { inputs, tracked }, chart }: LoadedRelease): PlanResult {
  const outcome = waitingOutcome({ waiting: 'helm-controller has yet to attempt this revision' }, inputs.config);
  const needsGate = tracked.state.remembered.changed.crd && hasAttempted(inputs.release, chart.identity);
  return { outcome: { ...outcome, needsGate } };
}

/** The watch leaves templated CRDs to Helm. So its outcome is not cached if the gate would have checked those CRDs. */
async function maintain(loaded: LoadedRelease): Promise<PlanResult> {
  const { parts, reconcile, position } = loaded;
  const request = await requestFor(loaded, parts.gated ? 'background' : 'urgent');
  const result = await planAndApply(parts, reconcile, request);
  const hasTemplatedCrds = request.collected.objects.some(({ templated }) => templated);
  const { templatesLeftToHelm } = writePermissionFor({ ...position, trigger: 'gate' });
  return hasTemplatedCrds && !templatesLeftToHelm ? { outcome: result.outcome } : result;
}

async function takeStep(loaded: LoadedRelease): Promise<PlanResult> {
  const situation = await situationOf(loaded);
  switch (situation.kind) {
    case 'at-gate':
      return withLargerHeap(() => prepareForHelm(loaded, situation.deadline));
    case 'turned-away':
      return checkAgain(loaded);
    case 'before-gate':
      return waitForHelmController(loaded);
    case 'helm-is-acting':
      return { outcome: situation.outcome };
    case 'watching':
      return maintain(loaded);
  }
}

/** Brings a release's CRDs in line with its chart, as far as the trigger allows. An error becomes an outcome. */
export async function reconcileCrds(parts: ReconcileParts, reconcile: Reconcile): Promise<Outcome> {
  const { inputs, tracked, trigger } = reconcile;
  const { config } = inputs;
  if (config.policy === 'invalid' || config.policy === undefined) return invalidOutcome(config);
  const cached = await tracked.outcomeCache.recall(inputs, trigger);
  if (cached) return cached;
  const start = Date.now();
  const cacheOutcome = tracked.outcomeCache.begin(inputs);
  const { outcome, validators } = await load(parts, reconcile, config.policy)
    .then(takeStep)
    .catch((error: unknown): PlanResult => ({ outcome: failureOutcome(error, config), validators: NO_VALIDATORS }));
  const isWorthCaching = !outcome.volatile || (outcome.kind === 'hold' && Date.now() - start > SLOW_HOLD_MS);
  cacheOutcome(outcome, isWorthCaching ? validators : undefined);
  return outcome;
}
