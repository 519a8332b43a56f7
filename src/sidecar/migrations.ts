import { setTimeout as sleep } from 'node:timers/promises';
import { Migrator, type Ending } from '../apply/migrate.ts';
import type { LiveCrd } from '../crd/types.ts';
import { versionOf } from '../crd/versions.ts';
import { releaseLogger } from '../flux/events.ts';
import { releaseKey } from '../flux/release.ts';
import { sameJson } from '../json.ts';
import { crdPath } from '../kube/objects.ts';
import type { CrdFacts } from '../plan/facts.ts';
import type { Plan } from '../plan/plan.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { concluding, type Migrated, type Underway } from '../report/migrated.ts';
import type { ConvergeParts, Look } from './look.ts';
import { backoffMs } from './pacing.ts';
import type { Followed } from './releases.ts';
import type { Scheduler } from './watch/scheduler.ts';

type Parts = Pick<ConvergeParts, 'observer' | 'reporter' | 'leadership' | 'log'> & {
  readonly scheduler: Scheduler;
  readonly signal: AbortSignal;
};

export interface Job extends Underway {
  readonly inputs: string;
  /** It follows the removal of the versions, and does not stand in the way of any write. */
  readonly isLastPass: boolean;
  obstacles: readonly Refusal[];
  ending?: Ending['kind'];
  /** Settles when it has ended or met an obstacle. */
  readonly news: PromiseWithResolvers<void>;
}

const QUIET_FAULTS = 2;
const MOST_PAUSE_MS = 15_000;

/** Runs migrations beside the looks at releases, so that no other work waits for them. */
export class Migrations {
  readonly #parts: Parts;
  readonly #jobs = new WeakMap<Followed, Map<string, Job>>();
  /** How many attempts are at work. */
  busy = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  factOf(look: Look, crd: string): CrdFacts['migration'] {
    const job = this.#jobOf(look, crd);
    if (!job || job.isLastPass || job.ending === 'overtaken') return undefined;
    return job.ending ? { ended: true } : { running: job.migration, first: job.first };
  }

  /** Starts what the plan calls for, if the look may write, and returns all that is at work for the release. */
  async follow(look: Look, plan: Plan, mayWrite: boolean): Promise<Job[]> {
    const { reporter } = this.#parts;
    const { release } = look.inputs;
    const isFree = (crd: string): boolean => this.#jobOf(look, crd)?.ending !== undefined || !this.#jobOf(look, crd);
    for (const step of plan.kind === 'steps' && mayWrite ? plan.steps : []) {
      // One that the plan found running may have ended since, and the look that follows will know.
      if (step.kind !== 'migrate' || step.migration === this.#jobOf(look, step.name)?.migration) continue;
      await reporter.noteMigration(release, step.migration);
      this.#start(look, step.migration, { first: step.essential, isLastPass: false });
    }
    for (const record of plan.kind === 'steps' && mayWrite
      ? concluding(reporter.journalOf(release).migrating, plan)
      : [])
      if (isFree(record.crd)) await this.#conclude(look, record, plan);

    const planned = new Set(
      plan.crds.flatMap(({ verdict }) => (verdict.action === 'migrate' ? verdict.migration : [])),
    );
    return [...(this.#jobs.get(look.followed)?.values() ?? [])].filter(
      (job) => job.inputs === look.inputs.key && (!job.ending || planned.has(job.migration)),
    );
  }

  #jobOf({ followed, inputs }: Look, crd: string): Job | undefined {
    const job = this.#jobs.get(followed)?.get(crd);
    return job?.inputs === inputs.key ? job : undefined;
  }

  /** Until the versions were gone, a client could write through them. So managedFields get one more pass. */
  async #conclude(look: Look, { crd, from }: Migrated, { intent }: Plan): Promise<void> {
    const { release, target, artifact } = look.inputs;
    const live = await target.client.find<LiveCrd>(crdPath(crd));
    const gone = live !== undefined && !from.some((version) => versionOf(live.spec, version));
    if (gone && intent.migrates) {
      const { generation } = live.metadata;
      const migration = { crd, generation, from, disown: from, objects: 0, writesObjects: true, forced: false };
      this.#start(look, migration, { first: false, isLastPass: true });
    } else if (gone || !live || intent.kind === 'narrowing') {
      await this.#parts.reporter.closeMigration(release, crd, gone, artifact.revision);
    }
  }

  #start(look: Look, migration: Migration, role: Pick<Job, 'first' | 'isLastPass'>): void {
    const job: Job = { ...role, migration, inputs: look.inputs.key, obstacles: [], news: Promise.withResolvers() };
    this.#jobs.set(look.followed, (this.#jobs.get(look.followed) ?? new Map<string, Job>()).set(migration.crd, job));
    void this.#run(look, job);
  }

  async #run({ inputs, followed }: Look, job: Job): Promise<void> {
    const { observer, reporter, leadership, scheduler, signal } = this.#parts;
    const { release, target, artifact } = inputs;
    const { crd, from, storage } = job.migration;
    const log = releaseLogger(this.#parts.log, release.metadata).child({ crd, from, to: storage?.to });
    // The gate works without the lease, since only the helm-controller that has it asks.
    const wasLeader = leadership.isLeader;
    const isWanted = async (): Promise<boolean> =>
      !signal.aborted &&
      this.#jobs.get(followed)?.get(crd) === job &&
      (await observer.inputs.areCurrent(inputs)) &&
      (!wasLeader || (await leadership.confirm()));
    const announce = (): void => {
      followed.memo.invalidate();
      job.news.resolve();
      scheduler.now(releaseKey(release));
    };

    if (!job.isLastPass) log.info({ objects: job.migration.objects }, 'migration has begun');
    const migrator = new Migrator(target.client, job.migration, { isWanted });
    for (let attempts = 0; ; attempts++) {
      this.busy++;
      const ending = await migrator.attempt();
      if (ending.kind === 'done' && job.isLastPass)
        await reporter.closeMigration(release, crd, true, artifact.revision);
      this.busy--;
      if (ending.kind !== 'stuck') {
        if (!job.isLastPass) log.info(ending, 'migration has ended');
        [job.ending, job.obstacles] = [ending.kind, []];
        announce();
        return;
      }
      if (!sameJson(ending.refusals, job.obstacles) && (!ending.fault || attempts >= QUIET_FAULTS)) {
        job.obstacles = ending.refusals;
        announce();
      }
      await sleep(backoffMs(attempts, MOST_PAUSE_MS), undefined, { ref: false });
    }
  }
}
