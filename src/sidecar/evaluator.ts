import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Entry } from '../chart/collect.ts';
import { isWrite } from '../crd/plan.ts';
import type { CrdMetadata } from '../crd/types.ts';
import type { Policy } from '../crd/verdict.ts';
import { releaseLogger, type EventRecorder } from '../flux/events.ts';
import { hasAttempted, hasDeployed, historyOf, isAtRest } from '../flux/release.ts';
import { hasStatus } from '../kube/client.ts';
import { keyOf } from '../kube/objects.ts';
import { awaitEstablished, execute } from './apply/execute.ts';
import { attemptOf } from './attempts.ts';
import { KeyedLock } from './concurrency.ts';
import { isAbout, memoize, stillHolds } from './memo.ts';
import type { Metrics } from './metrics.ts';
import { configReports, failureOutcome, planOutcome, waitingOutcome, type Outcome } from './outcome.ts';
import type { Assessed } from './plan/assess.ts';
import type { InputReader, Inputs } from './plan/inputs.ts';
import type { Job, Pipeline, PlanOptions } from './plan/pipeline.ts';
import type { Plan } from './plan/planner.ts';
import { contestReport, writeReports } from './report/reports.ts';
import type { Tracked } from './tracked.ts';
import type { Interests } from './watch/interests.ts';
import type { Leadership } from './watch/leadership.ts';

/** Who wants the evaluation. `held` is the watch, looking at whether the gate would now let helm-controller through. */
export type Trigger = 'gate' | 'watch' | 'held';

export interface EvaluatorParts {
  readonly reader: InputReader;
  readonly pipeline: Pipeline;
  readonly events: EventRecorder;
  readonly metrics: Metrics;
  readonly interests: Interests;
  readonly leadership: Leadership;
  readonly log: Logger;
  readonly gated: boolean;
  readonly servedMarginMs: number;
}

interface Run {
  readonly inputs: Inputs;
  readonly job: Job;
  readonly entries: readonly Entry[];
  readonly tracked: Tracked;
  readonly trigger: Trigger;
  readonly mayWrite: boolean;
  readonly options: PlanOptions;
}

interface Result {
  readonly outcome: Outcome;
  readonly plan?: Plan;
  /** The gate would conclude the same from the same cluster. */
  readonly reusable?: boolean;
}

const CONFLICT_RETRIES = 4;
/** A hold that took this long to find is not looked for again while helm-controller waits. */
const SLOW_MS = 5000;

/** Takes one release from its inputs to served CRDs, as far as the trigger allows. */
export class Evaluator {
  readonly #parts: EvaluatorParts;
  readonly #crdLocks = new KeyedLock();

  constructor(parts: EvaluatorParts) {
    this.#parts = parts;
  }

  /** The last outcome, if nothing that it rests on has changed. */
  async recall(inputs: Inputs, { memo }: Tracked, trigger: Trigger): Promise<Outcome | undefined> {
    if (!memo || !isAbout(memo, inputs) || (memo.outcome.volatile && trigger !== 'gate')) return undefined;
    return (await stillHolds(memo, inputs)) ? memo.outcome : undefined;
  }

  async evaluate(inputs: Inputs, tracked: Tracked, trigger: Trigger): Promise<Outcome> {
    const { config } = inputs;
    if (config.policy === 'invalid' || config.policy === undefined)
      return { kind: 'hold', state: 'failed', reports: configReports(config) };
    const [start, epoch] = [Date.now(), tracked.epoch];
    const { outcome, plan, reusable } = await this.#attempt(inputs, config.policy, tracked, trigger).catch(
      (error: unknown): Result => ({ outcome: failureOutcome(error, config), reusable: true }),
    );
    const worthKeeping = !outcome.volatile || (outcome.kind === 'hold' && Date.now() - start > SLOW_MS);
    tracked.memo = reusable && worthKeeping && tracked.epoch === epoch ? memoize(inputs, outcome, plan) : undefined;
    return outcome;
  }

  async #attempt(inputs: Inputs, policy: Policy, tracked: Tracked, trigger: Trigger): Promise<Result> {
    const { pipeline, interests, gated } = this.#parts;
    const { release, target, config } = inputs;
    const job: Job = { ...inputs, ...(await pipeline.load(inputs)), policy };

    if (policy === 'Skip') tracked.attempts.startFrom(attemptOf(release));
    else if (tracked.attempts.observe(inputs, job.identity) && gated) tracked.bypassed = true;
    const standing = tracked.attempts.standing(inputs, job.identity);
    const mayWrite =
      trigger === 'gate' ||
      !gated ||
      (trigger === 'watch' && (standing === 'reached' || tracked.settledInputs === inputs.key));
    if (!mayWrite && trigger === 'watch' && standing === 'behind' && policy !== 'Skip') {
      const outcome = waitingOutcome({ waiting: 'helm-controller has yet to attempt this revision' }, config);
      // Only the referenced values are ahead, and helm-controller may not notice for a whole interval.
      return { outcome: { ...outcome, needsGate: tracked.crdChanged && hasAttempted(release, job.identity) } };
    }

    const helmHasInputs = standing === 'reached' || (standing === 'unsure' && !gated);
    const deployed = helmHasInputs && hasDeployed(release, job.identity);
    const key = keyOf(release.metadata);
    const options: PlanOptions = {
      succeeded: deployed && isAtRest(release),
      templatesAreHelms: gated ? deployed || trigger === 'watch' : helmHasInputs && historyOf(release).length > 0,
      canHold: gated,
      dryRun: true,
      memory: tracked.drift.memory(trigger !== 'watch'),
      onOwner: (owner) => interests.addOwner(key, owner),
    };
    const entries = await pipeline.collect(job);
    const names = entries.filter(({ status }) => status === 'included').map(({ manifest }) => manifest.name);
    interests.setCrds(key, target, names);

    // Another release that ships the same CRD must not find it unchanged while it is written and not yet served.
    const run: Run = { inputs, job, entries, tracked, trigger, mayWrite, options };
    const result = await this.#crdLocks.run(
      names.map((name) => `${target.cluster} ${name}`),
      () => this.#converge(run),
    );
    const asTheGateWould = options.templatesAreHelms === deployed || !entries.some(({ templated }) => templated);
    return { ...result, reusable: result.reusable && asTheGateWould };
  }

  /** Plans again when a CRD has changed between the check and the write. */
  async #converge(run: Run): Promise<Result> {
    for (let conflicts = 0; ; conflicts++) {
      try {
        return await this.#planAndApply(run);
      } catch (error) {
        if (!hasStatus(error, 409) || conflicts === CONFLICT_RETRIES) throw error;
        await sleep(250 + 250 * Math.random());
      }
    }
  }

  async #planAndApply(run: Run): Promise<Result> {
    const { pipeline, reader, leadership } = this.#parts;
    const { inputs, job, tracked, trigger } = run;
    const plan = await pipeline.plan(job, run.entries, run.options);
    const retiring = plan.crds.some((crd) => crd.retiring.length > 0);
    const hasWork = plan.writes.length + plan.patches.length > 0;
    for (const { name, subject, verdict } of plan.crds)
      if (verdict.action === 'unchanged') tracked.drift.saw(name, subject.digest);

    if (hasWork && run.mayWrite) {
      const wanted = (await reader.areCurrent(inputs)) && (trigger === 'gate' || (await leadership.confirm()));
      if (!wanted)
        return {
          outcome: waitingOutcome({ waiting: 'its inputs or the leader changed during the check' }, inputs.config),
        };
      await this.#apply(plan, run);
    } else if (!plan.held && job.policy !== 'Skip') {
      await awaitEstablished(inputs.target.client, plan);
      if (!hasWork) tracked.settledInputs = inputs.key;
    }

    const outcome = planOutcome(plan, inputs.release, inputs.config);
    const fought = plan.crds
      .filter(({ name, subject }) => tracked.drift.isFoughtOver(name, subject.digest))
      .map(({ name }) => name);
    const fight = fought.length > 0 && {
      reports: [...outcome.reports, contestReport(fought)],
      state: 'failed' as const,
      volatile: true,
    };
    const needsGate = !run.mayWrite && !plan.held && (hasWork || retiring);
    return { outcome: { ...outcome, ...fight, needsGate }, plan, reusable: !hasWork && (plan.held || !retiring) };
  }

  async #apply(plan: Plan, { inputs: { release, target, artifact }, tracked }: Run): Promise<void> {
    const { pipeline, events, metrics, log, servedMarginMs } = this.#parts;
    const written = new Map<Assessed, CrdMetadata>();
    const news: Assessed[] = [];
    try {
      await execute(plan, {
        client: target.client,
        servedMarginMs,
        onWrite: (crd, metadata) => {
          const { name, subject, verdict } = crd;
          written.set(crd, metadata);
          metrics.writes.inc({ action: isWrite(verdict) && verdict.drift ? 'restore' : verdict.action });
          if (!tracked.drift.isFoughtOver(name, subject.digest)) news.push(crd);
          if (!subject.templated) tracked.drift.wrote(name, subject.digest);
        },
        onPatch: (crd) => {
          metrics.writes.inc({ action: 'protect' });
          releaseLogger(log, release.metadata).info({ crd }, 'marked CRD so that Helm keeps it');
        },
      });
      for (const [crd, metadata] of written)
        if (crd.retiring.length === 0) pipeline.assessor.rememberMatch(target, crd.entry, metadata);
    } finally {
      for (const entry of writeReports(plan, news)) events.record(release, { ...entry, revision: artifact.revision });
    }
  }
}
