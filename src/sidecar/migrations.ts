import type PQueue from 'p-queue';
import type { Logger } from 'pino';
import { KeyedLock } from '../concurrency.ts';
import { notedMove } from '../crd/storage-move.ts';
import type { CrdMetadata, LiveCrd } from '../crd/types.ts';
import { versionOf } from '../crd/versions.ts';
import { releaseLogger } from '../flux/events.ts';
import { releaseKey } from '../flux/release.ts';
import type { MigrationRecord } from '../flux/state-annotation.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath } from '../kube/objects.ts';
import type { CrdFacts, LeftBehind } from '../plan/facts.ts';
import { afterMigration, isStillRemoving, type MigratedCrd } from '../plan/migration/migration-progress.ts';
import type { Plan } from '../plan/plan.ts';
import type { Migration } from '../plan/verdict.ts';
import { acceptedLossReport, routineMigrationReport } from '../report/migrated.ts';
import type { ReconcileParts, Reconcile } from './reconcile.ts';
import { MigrationJob, moveBack, type JobContext } from './migration-job.ts';
import type { TrackedRelease } from './state/tracked-release.ts';
import type { Scheduler } from './watch/scheduler.ts';

type Parts = Pick<ReconcileParts, 'observer' | 'reporter' | 'leadership' | 'log'> & {
  readonly scheduler: Scheduler;
  readonly inFlight: PQueue;
  readonly storageWaitMs: number;
  readonly signal: AbortSignal;
};

interface StartedJob {
  readonly job: MigrationJob;
  /** The key of the release's inputs for which the job was planned. */
  readonly inputs: string;
  /** The job clears managedFields once more after the old versions were removed, and blocks no write to the CRD. */
  readonly isLastPass: boolean;
  readonly leftBehind?: LeftBehind;
}

function migratedCrdOf(live: LiveCrd | undefined, oldVersions: readonly string[]): MigratedCrd {
  if (!live) return 'deleted';
  return oldVersions.some((version) => versionOf(live.spec, version)) ? 'has-old-versions' : 'old-versions-gone';
}

/** Runs migrations in the background, so that no reconcile waits for them. */
export class Migrations {
  readonly #parts: Parts;
  /** For each release, the latest job on each of its CRDs. */
  readonly #jobs = new WeakMap<TrackedRelease, Map<string, StartedJob>>();
  /** For each CRD's uid, the controller that aborts the work on it. Later work waits until the earlier has stopped. */
  readonly #running = new Map<string, AbortController>();
  readonly #crdLocks = new KeyedLock();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** What a plan needs to know about the migration of this CRD. */
  factOf(reconcile: Reconcile, crd: string): CrdFacts['migration'] {
    const { job, isLastPass, leftBehind } = this.#startedFor(reconcile, crd) ?? {};
    if (!job || isLastPass || job.ending === 'overtaken') return undefined;
    if (!job.ending) return { running: job.migration, first: job.first, leftBehind };
    return job.migration.routine ? undefined : { ended: true };
  }

  /** Starts the plan's migrations if `mayWrite`, and returns the jobs that belong to the release's present inputs. */
  async sync(reconcile: Reconcile, plan: Plan, mayWrite: boolean): Promise<MigrationJob[]> {
    if (plan.kind === 'steps' && mayWrite) await this.#startPlanned(reconcile, plan);
    const planned = new Set(
      plan.crds.flatMap(({ verdict }) => (verdict.action === 'migrate' ? verdict.migration : [])),
    );
    return [...(this.#jobs.get(reconcile.tracked)?.values() ?? [])]
      .filter(({ job, inputs }) => inputs === reconcile.inputs.key && (!job.ending || planned.has(job.migration)))
      .map(({ job }) => job);
  }

  /**
   * Moves back a storage version that an earlier process has left moved. A migration that is still wanted takes over
   * again. Objects are written only with a release's identity, so none are written if the release is gone.
   */
  moveBackAbandoned(crd: CrdMetadata, client: KubeClient, hasRelease: boolean): void {
    if (this.#running.has(crd.uid) || notedMove(crd)?.by !== 'sidecar') return;
    const context = this.#takeOver(crd.uid, client, this.#parts.log);
    this.#runLocked(crd.uid, context, () => moveBack(context, crd.name, hasRelease));
  }

  /** Settles when all work has ended. Once the sidecar is stopping, that takes one write for each moved CRD. */
  idle(): Promise<void> {
    return this.#crdLocks.idle();
  }

  #startedFor({ tracked, inputs }: Reconcile, crd: string): StartedJob | undefined {
    const started = this.#jobs.get(tracked)?.get(crd);
    return started?.inputs === inputs.key ? started : undefined;
  }

  async #startPlanned(reconcile: Reconcile, plan: Plan): Promise<void> {
    const { reporter } = this.#parts;
    const { release } = reconcile.inputs;
    for (const step of plan.steps) {
      // A job that the plan found running is not started again, even if it has ended since. The next reconcile sees
      // that.
      if (step.kind !== 'migrate' || step.migration === this.#startedFor(reconcile, step.name)?.job.migration) continue;
      if (!step.migration.routine) await reporter.noteMigration(release, step.migration);
      const leftBehind = plan.crds.find(({ name }) => name === step.name)?.leftBehind;
      this.#start(reconcile, step.migration, { first: step.essential, isLastPass: false, leftBehind });
    }
    for (const record of reporter.annotationStateOf(release).migrating) {
      const started = this.#startedFor(reconcile, record.crd);
      const isRunning = started !== undefined && !started.job.ending;
      if (!isRunning && !isStillRemoving(plan, record)) await this.#finish(reconcile, record, plan);
    }
  }

  /** Runs the last pass of a migration for which the plan has no more work, or reports it and drops its record. */
  async #finish(reconcile: Reconcile, { crd, from }: MigrationRecord, { intent }: Plan): Promise<void> {
    const { release, target, artifact } = reconcile.inputs;
    const live = await target.client.find<LiveCrd>(crdPath(crd));
    const started = this.#startedFor(reconcile, crd);
    const next = afterMigration(
      migratedCrdOf(live, from),
      started?.isLastPass === true && started.job.ending === 'done',
      intent,
    );
    if (live && next === 'last-pass') {
      const { uid, generation } = live.metadata;
      const migration = {
        crd,
        uid,
        generation,
        from,
        clearFromManagedFields: from,
        objects: 0,
        writesObjects: true,
        lossAccepted: false,
      };
      this.#start(reconcile, migration, { first: false, isLastPass: true });
    } else if (next !== 'wait') {
      await this.#parts.reporter.closeMigration(release, crd, next === 'report', artifact.revision);
    }
  }

  #start(
    reconcile: Reconcile,
    migration: Migration,
    { first, isLastPass, leftBehind }: { first: boolean } & Pick<StartedJob, 'isLastPass' | 'leftBehind'>,
  ): void {
    const { observer, leadership, scheduler, reporter } = this.#parts;
    const { inputs, tracked } = reconcile;
    const { crd, uid, from, storage } = migration;
    const log = releaseLogger(this.#parts.log, inputs.release.metadata).child({ crd, from, to: storage?.to });
    const context = this.#takeOver(uid, inputs.target.client, log);
    const earlier = this.#startedFor(reconcile, crd)?.job;
    // A pod without the Lease may start a job from the gate, since only the helm-controller that leads comes to the
    // gate.
    const wasLeader = leadership.isLeader;
    const job = new MigrationJob(context, {
      migration,
      first,
      predecessor: earlier?.refused && earlier,
      isWanted: async () => (await observer.inputs.areCurrent(inputs)) && (!wasLeader || (await leadership.confirm())),
      onAcceptedLosses: (losses) =>
        reporter.sendOnce(
          inputs.release,
          acceptedLossReport(inputs.release, migration, losses),
          inputs.artifact.revision,
        ),
      onChange: () => {
        if (job.ending && !isLastPass) log.info({ kind: job.ending }, 'migration has ended');
        if (job.ending === 'done' && migration.routine) this.#reportRoutine(reconcile, job);
        tracked.outcomeCache.invalidate();
        scheduler.now(releaseKey(inputs.release));
      },
    });
    const jobs = this.#jobs.get(tracked) ?? new Map<string, StartedJob>();
    this.#jobs.set(tracked, jobs.set(crd, { job, inputs: inputs.key, isLastPass, leftBehind }));
    if (!isLastPass) log.info({ objects: migration.objects }, 'migration has begun');
    this.#runLocked(uid, context, () => job.run());
  }

  /** A routine migration is over when its job is, so it needs no record in the release's annotation. */
  #reportRoutine({ inputs: { release, artifact } }: Reconcile, { migration, written }: MigrationJob): void {
    const reports = written > 0 ? [routineMigrationReport(migration, written)] : [];
    this.#parts.reporter.send(release, reports, release.metadata.resourceVersion, artifact.revision);
  }

  /** Ends the earlier work on a CRD, and returns the context for the work that follows it. */
  #takeOver(uid: string, client: KubeClient, log: Logger): JobContext {
    const { storageWaitMs, inFlight, signal: stopping } = this.#parts;
    const controller = new AbortController();
    this.#running.get(uid)?.abort();
    this.#running.set(uid, controller);
    return { client, storageWaitMs, log, stopping, superseded: controller.signal, inFlight };
  }

  #runLocked(uid: string, { superseded }: JobContext, work: () => Promise<void>): void {
    void this.#crdLocks.run([uid], work).finally(() => {
      if (!superseded.aborted) this.#running.delete(uid);
    });
  }
}
