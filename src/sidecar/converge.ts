import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { apply, type Result } from '../apply/apply.ts';
import { withRoomFor } from '../chart/turns.ts';
import type { KeyedLock } from '../concurrency.ts';
import { hasStatus, isRefusal } from '../errors.ts';
import { releaseLogger } from '../flux/events.ts';
import { attemptOf, hasAttempted, hasDeployed, historyOf, releaseKey } from '../flux/release.ts';
import type { Inputs } from '../observe/inputs.ts';
import type { Basis } from '../observe/memo.ts';
import type { Observed, Observer } from '../observe/observer.ts';
import type { Policy } from '../plan/intent.ts';
import { writesOf, type Plan } from '../plan/plan.ts';
import { isSkip, isWrite } from '../plan/verdict.ts';
import { landed, newsOf } from '../report/news.ts';
import { failureOutcome, invalidOutcome, planOutcome, waitingOutcome, type Outcome } from '../report/outcome.ts';
import type { Reporter } from '../report/reporter.ts';
import { standingOf } from './attempts.ts';
import { licenceFor, type Trigger } from './licence.ts';
import type { Metrics } from './metrics.ts';
import type { Followed } from './releases.ts';
import type { Interests } from './watch/interests.ts';
import type { Leadership } from './watch/leadership.ts';

export interface ConvergeParts {
  readonly observer: Observer;
  readonly reporter: Reporter;
  readonly metrics: Metrics;
  readonly interests: Interests;
  readonly leadership: Leadership;
  /** Another release that ships the same CRD must not find it unchanged while it is written and not yet served. */
  readonly crdLocks: KeyedLock;
  readonly log: Logger;
  readonly gated: boolean;
  readonly servedMarginMs: number;
}

/** One look at a release. */
export interface Look {
  readonly inputs: Inputs;
  readonly followed: Followed;
  readonly trigger: Trigger;
}

interface Conclusion {
  readonly outcome: Outcome;
  /** Set if the gate would conclude the same for as long as this stays as it is. */
  readonly basis?: Basis;
}

const CONFLICT_RETRIES = 4;
/** A hold that took this long to find is not looked for again while helm-controller waits. */
const SLOW_MS = 5000;

/** Applies the plan's steps, with the words for them stored first, so that no crash leaves a write untold. */
async function carryOut(parts: ConvergeParts, { inputs, followed: { drift } }: Look, plan: Plan): Promise<Result> {
  const { observer, reporter, metrics, leadership, servedMarginMs } = parts;
  const { release, target, artifact } = inputs;
  const { writing } = reporter.journalOf(release);
  const earlier = writing && writing.at < leadership.aloneBefore ? writing : undefined;
  const news = newsOf(plan, earlier, Date.now());
  const coming = news.notes.filter(({ crd, digest }) => !drift.isFoughtOver(crd, digest));
  const done = landed(earlier, plan);
  // What an interrupted look wrote of the same chart is told together with the rest.
  const carried = earlier?.chart === news.chart ? done : [];
  const older = earlier && carried !== done ? { ...earlier, notes: done } : undefined;
  if (older || coming.length > 0)
    await reporter.tell(release, older, { ...news, notes: [...carried, ...coming] }, artifact.revision);

  const destination = { client: target.client, namespace: plan.intent.release.helmNamespace, servedMarginMs };
  const result = await apply(plan.kind === 'steps' ? plan.steps : [], destination);
  for (const { name, digest, verdict, templated, retiring } of plan.crds) {
    const written = result.written.get(name);
    if (!written) continue;
    metrics.writes.inc({ action: isWrite(verdict) && verdict.drift ? 'restore' : verdict.action });
    if (!templated) drift.wrote(name, digest);
    if (result.error === undefined && retiring.length === 0) observer.crds.rememberMatch(target, digest, written);
  }
  for (const crd of result.marked) {
    metrics.writes.inc({ action: 'protect' });
    releaseLogger(parts.log, release.metadata).info({ crd }, 'marked CRD so that Helm keeps it');
  }

  const notes = [...carried, ...coming.filter(({ crd }) => result.written.has(crd))];
  // Without a clear answer, a write may have landed all the same.
  const unclear = result.error !== undefined && !hasStatus(result.error, 409) && !isRefusal(result.error);
  const open = coming.filter(({ crd }) => unclear && !result.written.has(crd));
  if (earlier || coming.length > 0)
    await reporter.tell(release, { ...news, notes }, { ...news, at: 0, notes: open }, artifact.revision);
  if (result.error !== undefined) throw result.error as Error;
  return result;
}

async function conclude(parts: ConvergeParts, look: Look, observed: Observed, mayWrite: boolean): Promise<Conclusion> {
  const { inputs, followed, trigger } = look;
  const { plan, basis, incomplete } = observed;
  const { drift } = followed;
  for (const { name, digest, verdict } of plan.crds) {
    if (verdict.action === 'unchanged') drift.saw(name, digest);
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
  const goesOn = plan.kind === 'steps';
  if (goesOn && !hasWork && plan.intent.policy !== 'Skip') followed.on({ type: 'settled', inputs: inputs.key });

  const foughtOver = plan.crds.filter(({ name, digest }) => drift.isFoughtOver(name, digest)).map(({ name }) => name);
  const outcome = planOutcome(plan, inputs.release, inputs.config, {
    refused: result?.refused,
    foughtOver,
    incomplete,
  });
  const unfinished = hasWork || (goesOn && plan.crds.some(({ retiring }) => retiring.length > 0));
  return { outcome: { ...outcome, needsGate: unfinished && !mayWrite }, basis: unfinished ? undefined : basis };
}

async function attempt(parts: ConvergeParts, look: Look, policy: Policy): Promise<Conclusion> {
  const { observer, interests, gated } = parts;
  const { inputs, followed, trigger } = look;
  const { release, target } = inputs;
  const job = { ...inputs, ...(await observer.charts.load(inputs)) };
  const { known } = followed.on(
    policy === 'Skip'
      ? { type: 'attempt-given', attempt: attemptOf(release) }
      : { type: 'status-read', inputs, chart: job.identity, gated },
  );
  const licence = licenceFor({
    trigger,
    gated,
    standing: standingOf(known.attempts, inputs, job.identity),
    settled: known.settledInputs === inputs.key,
    statusDeployed: hasDeployed(release, job.identity),
    hasHistory: historyOf(release).length > 0,
  });
  if (licence.tooEarly && policy !== 'Skip') {
    const outcome = waitingOutcome({ waiting: 'helm-controller has yet to attempt this revision' }, inputs.config);
    // Only the referenced values are ahead, and helm-controller may not notice for a whole interval.
    return { outcome: { ...outcome, needsGate: known.changed.crd && hasAttempted(release, job.identity) } };
  }

  const collected = await observer.charts.collect(job);
  const manifests = collected.entries.filter(({ status }) => status === 'included').map(({ manifest }) => manifest);
  const names = manifests.map(({ name }) => name);
  interests.setCrds(releaseKey(release), target, names);
  const occasion = {
    ...licence,
    policy,
    gated,
    recollect: followed.drift.recollection(trigger !== 'watch'),
    onClaimant: (owner: string): void => interests.addOwner(releaseKey(release), owner),
  };
  // Plans again when a CRD has changed between the check and the write.
  const untilNoConflict = async (conflicts = 0): Promise<Conclusion> => {
    try {
      return await conclude(parts, look, await observer.observe(job, collected, occasion), licence.mayWrite);
    } catch (error) {
      if (!hasStatus(error, 409) || conflicts === CONFLICT_RETRIES) throw error;
      await sleep(250 + 250 * Math.random());
      return untilNoConflict(conflicts + 1);
    }
  };
  const locks = names.map((name) => `${target.cluster} ${name}`);
  const { outcome, basis } = await parts.crdLocks.run(locks, () => withRoomFor(manifests, untilNoConflict));
  const hasTemplated = collected.entries.some(({ templated }) => templated);
  return { outcome, basis: hasTemplated && licence.templatesAreHelms !== licence.deployed ? undefined : basis };
}

/** The last outcome, if nothing that it rests on has changed. */
export const recall = ({ inputs, followed, trigger }: Look): Promise<Outcome | undefined> =>
  followed.memo.recall(inputs, ({ volatile }) => !volatile || trigger === 'gate');

/** Takes one release from its inputs to served CRDs, as far as the trigger allows. */
export async function converge(parts: ConvergeParts, look: Look): Promise<Outcome> {
  const { config } = look.inputs;
  if (config.policy === 'invalid' || config.policy === undefined) return invalidOutcome(config);
  const known = await recall(look);
  if (known) return known;
  const [start, keep] = [Date.now(), look.followed.memo.begin(look.inputs)];
  const { outcome, basis } = await attempt(parts, look, config.policy).catch((error: unknown): Conclusion => ({
    outcome: failureOutcome(error, config),
    basis: { observations: [] },
  }));
  const worthKeeping = !outcome.volatile || (outcome.kind === 'hold' && Date.now() - start > SLOW_MS);
  keep(outcome, worthKeeping ? basis : undefined);
  return outcome;
}
