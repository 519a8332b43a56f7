// The background work on one CRD: a migration of its objects, and moving the storage version back if that fails.
import type PQueue from 'p-queue';
import type { Logger } from 'pino';
import { pause } from '../concurrency.ts';
import type { LiveCrd } from '../crd/types.ts';
import { servedVersions } from '../crd/versions.ts';
import { messageOf } from '../errors.ts';
import { sameJson } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath, type ObjectMeta } from '../kube/objects.ts';
import { Migrator, type MigrationState, type MigratorOptions } from '../migrate/migrator.ts';
import { MoveBack } from '../migrate/move-back.ts';
import { ObjectWriter, type ConversionDigests } from '../migrate/object-writer.ts';
import { retryMigration, type FinalState } from '../migrate/retry.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import type { RunningMigration } from '../plan/migration/migration-progress.ts';
import { backoffMs } from './pacing.ts';

/** What the background work on one CRD needs from the sidecar. */
export interface JobContext {
  readonly client: KubeClient;
  readonly storageWaitMs: number;
  readonly log: Logger;
  /** Aborts when the sidecar stops. */
  readonly stopping: AbortSignal;
  /** Aborts when later work on the same CRD takes over. That work is then responsible for the storage version. */
  readonly superseded: AbortSignal;
  /** The work in this queue counts in `flux_crds_work_in_flight`. */
  readonly inFlight: PQueue;
}

export interface JobOptions extends Pick<RunningMigration, 'migration' | 'first'> {
  /** Whether the release still has the inputs for which the migration was planned, and this pod still leads. */
  readonly isWanted: () => Promise<boolean>;
  /** Called when the job has ended, or its obstacles have changed. */
  readonly onChange: () => void;
  readonly onAcceptedLosses: MigratorOptions['onAcceptedLosses'];
  /** The job that was refused before this one, for the same inputs. */
  readonly predecessor: MigrationJob | undefined;
}

/** How many transient errors in a row are retried before one is reported. */
const UNREPORTED_FAILURES = 2;
/** A pause is slept in parts of this length, so that a migration that is called off moves back soon. */
const POLL_MS = 1000;
const MOST_POLL_PAUSE_MS = 15_000;
const MOST_PAUSE_AFTER_REFUSAL_MS = 600_000;

const hasEnded = ({ stopping, superseded }: JobContext): boolean => stopping.aborted || superseded.aborted;

/**
 * Moves the storage version and the objects back after a migration by the sidecar. If the sidecar is stopping, only the
 * storage version moves back.
 */
export async function moveBack(context: JobContext, crd: string, mayWriteObjects = true): Promise<void> {
  const { client, storageWaitMs, log, stopping, superseded, inFlight } = context;
  const isWanted = (): boolean => !hasEnded(context);
  const work = new MoveBack(client, { crd, by: 'sidecar', storageWaitMs, mayWriteObjects, isWanted });
  for (let failures = 0; !superseded.aborted;) {
    try {
      if (hasEnded(context)) {
        await work.moveStorage();
        return;
      }
      const state = await inFlight.add(() => work.advance());
      if (state.kind === 'left') log.info({ crd }, 'the storage version is back, and some objects stay in the other');
      if (state.kind !== 'waiting') return;
      await inFlight.add(() => pause(state.until - Date.now(), stopping, superseded));
    } catch (error) {
      if (hasEnded(context)) return;
      log.error({ crd, error: messageOf(error) }, 'cannot take the migration back, retrying');
      await pause(backoffMs(failures++, MOST_PAUSE_AFTER_REFUSAL_MS), stopping, superseded);
    }
  }
}

/** One migration in the background, which tries again by itself until it is done or no longer wanted. */
export class MigrationJob implements RunningMigration {
  readonly migration: Migration;
  readonly first: boolean;
  obstacles: readonly Refusal[];
  refused: RunningMigration['refused'];
  /** `overtaken` means that the job has ended unfinished, and the release must be planned again. */
  ending: 'done' | 'overtaken' | undefined;
  /** How many objects were written, once the job is done. */
  written = 0;
  readonly #context: JobContext;
  readonly #options: Omit<JobOptions, 'predecessor'>;
  readonly #changed = Promise.withResolvers<undefined>();
  /** How often this job and its predecessors were refused. */
  #refusals: number;

  constructor(context: JobContext, { predecessor, ...options }: JobOptions) {
    this.migration = options.migration;
    this.first = options.first;
    // The obstacles stay until this job has got further, or their warning would be sent again after each try.
    this.obstacles = predecessor?.obstacles ?? [];
    this.refused = predecessor?.refused;
    this.#refusals = predecessor ? predecessor.#refusals : 0;
    this.#context = context;
    this.#options = options;
  }

  /** Settles when the job has ended or met an obstacle. */
  get changed(): Promise<undefined> {
    return this.#changed.promise;
  }

  async run(): Promise<void> {
    const context = this.#context;
    const state = await this.#migrate();
    if (state.kind === 'done') {
      this.written = state.written;
      this.#end('done');
      return;
    }

    const movingBack = moveBack(context, this.migration.crd);
    if (state.kind === 'refused') await this.#awaitChange(state);
    this.#end('overtaken');
    await movingBack;
  }

  #isWanted = async (): Promise<boolean> => !hasEnded(this.#context) && (await this.#options.isWanted());

  /**
   * Pauses, and returns false as soon as the migration is no longer wanted. A check that fails counts as still wanted.
   */
  async #pauseWhileWanted(ms: number): Promise<boolean> {
    const until = Date.now() + ms;
    do {
      await pause(Math.min(until - Date.now(), POLL_MS), this.#context.stopping, this.#context.superseded);
      if (!(await this.#isWanted().catch(() => true))) return false;
    } while (Date.now() < until);
    return true;
  }

  #migrate(): Promise<FinalState> {
    const { client, storageWaitMs, inFlight } = this.#context;
    const { onAcceptedLosses } = this.#options;
    const migrator = new Migrator(client, this.migration, {
      storageWaitMs,
      isWanted: this.#isWanted,
      onAcceptedLosses,
    });
    return retryMigration(() => inFlight.add(() => migrator.attempt()), {
      maxFailures: Infinity,
      awaitWrites: (until) => {
        if (this.refused) this.#setObstacles([], undefined);
        return inFlight.add(() => this.#pauseWhileWanted(until - Date.now()));
      },
      awaitRetry: (pauseMs, { passing, refusals }, failures) => {
        if (!passing || failures > UNREPORTED_FAILURES) this.#setObstacles(refusals, undefined);
        return this.#pauseWhileWanted(pauseMs);
      },
    });
  }

  /**
   * Each try moves the storage version, which puts values at risk for a moment. So after a refusal the next try waits
   * until the blocking object or its conversion has changed, and for a pause that grows with every refusal.
   */
  async #awaitChange(state: MigrationState & { kind: 'refused' }): Promise<void> {
    const { blockingObject, refusals, movedBefore } = state;
    const isTransient = !blockingObject && refusals.every(({ kind }) => kind === 'unchecked');
    const read = blockingObject && this.#conversionReader(blockingObject);
    const beforeMoveBack = await read?.();
    // What a dry run returns depends on the storage version, so it is read once that has moved back.
    if (!(await this.#context.inFlight.add(() => this.#pauseWhileWanted(POLL_MS)))) return;
    const afterMoveBack = await read?.();
    let refusedWith = beforeMoveBack &&
      afterMoveBack && { reads: beforeMoveBack.reads, dryRuns: afterMoveBack.dryRuns };
    if (!isTransient || this.#refusals >= UNREPORTED_FAILURES) this.#setObstacles(refusals, { movedBefore });
    if (!(await this.#pauseWhileWanted(backoffMs(2 * this.#refusals++, MOST_PAUSE_AFTER_REFUSAL_MS)))) return;
    for (let polls = 0; read; polls++) {
      const now = await read();
      refusedWith ??= now;
      if (now !== undefined && !sameJson(now, refusedWith)) return;
      if (!(await this.#pauseWhileWanted(backoffMs(polls, MOST_POLL_PAUSE_MS)))) return;
    }
  }

  /** Returns a function that reads how the object converts, or gives undefined if the cluster does not answer. */
  #conversionReader(object: ObjectMeta): () => Promise<ConversionDigests | undefined> {
    const { client } = this.#context;
    let crd: LiveCrd | undefined;
    const read = async (): Promise<ConversionDigests> => {
      crd ??= await client.request<LiveCrd>(crdPath(this.migration.crd));
      return new ObjectWriter(client, crd).conversionDigests(object, servedVersions(crd.spec));
    };
    return () => read().catch(() => undefined);
  }

  #setObstacles(obstacles: readonly Refusal[], refused: RunningMigration['refused']): void {
    if (sameJson(obstacles, this.obstacles)) return;
    this.obstacles = obstacles;
    this.refused = refused;
    this.#notify();
  }

  #end(ending: 'done' | 'overtaken'): void {
    this.ending = ending;
    if (ending === 'done') this.obstacles = [];
    this.#notify();
  }

  #notify(): void {
    this.#changed.resolve(undefined);
    this.#options.onChange();
  }
}
