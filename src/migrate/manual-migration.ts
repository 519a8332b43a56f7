// Carries out `flux-crds migrate` for one CRD, with the user's own identity. The storage version moves back after a
// refusal or an interrupt.
import { setTimeout as sleep } from 'node:timers/promises';
import type PQueue from 'p-queue';
import { originOf } from '../crd/marks.ts';
import { reversibleMove } from '../crd/storage-move.ts';
import type { LiveCrd } from '../crd/types.ts';
import { nearestServed, storageOf } from '../crd/versions.ts';
import { ApiError, InputError, unlessForbidden } from '../errors.ts';
import type { FluxApi } from '../flux/api.ts';
import { annotationStateOf, type HoldCause } from '../flux/state-annotation.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import { summarizeObjects } from '../observe/cluster/object-summary.ts';
import { describeListFailure } from '../observe/cluster/stored-objects.ts';
import { requestedMigration } from '../plan/migration/requested-migration.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { Migrator, type MigrationState } from './migrator.ts';
import { MoveBack } from './move-back.ts';
import { prove } from './prove.ts';
import { retryMigration, type FinalState } from './retry.ts';

export interface ManualMigrationOptions {
  readonly all?: boolean;
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly storageWaitMs: number;
}

export interface ManualMigrationContext {
  readonly api: FluxApi;
  readonly options: ManualMigrationOptions;
  /** Only one CRD is worked on at a time. The wait for writes happens outside the queue, so the CRDs share it. */
  readonly queue: PQueue;
  /** Aborts when the user interrupts the command. */
  readonly signal: AbortSignal;
  readonly progress: { show: (label: string, done: number, total: number) => void; clear: () => void };
}

export type ManualMigrationResult =
  | { readonly kind: 'up-to-date'; readonly live: LiveCrd }
  | { readonly kind: 'dry-run'; readonly live: LiveCrd; readonly migration: Migration; readonly refusals: Refusal[] }
  /** The storage version has moved back, and these objects could not follow. */
  | { readonly kind: 'left'; readonly refusals: readonly Refusal[] }
  | (FinalState & { readonly migration: Migration });

/** A user waits at the terminal, so the command tries less patiently than the sidecar. */
const MAX_FAILURES = 3;
const RETRY_PAUSE_MS = 1000;

/** Reads why the sidecar holds the release that owns the CRD. A user who may not get HelmReleases finds no hold. */
async function readHoldCauses(api: FluxApi, { metadata }: LiveCrd): Promise<HoldCause[]> {
  const owner = originOf(metadata);
  if (!owner || !(await api.path('HelmRelease'))) return [];
  const release = await api.release(keyOf(owner)).catch(unlessForbidden);
  return release ? annotationStateOf(release).holdCauses : [];
}

async function readMigration(
  { api, options: { all, to }, signal }: ManualMigrationContext,
  name: string,
): Promise<{ live: LiveCrd; migration?: Migration }> {
  const { client } = api;
  if (all) signal.throwIfAborted();
  const live = await client.find<LiveCrd>(crdPath(name));
  if (!live) throw new InputError('there is no such CRD; give its full name, as `kubectl get crds` shows it');
  const via = nearestServed(live.spec);
  if (!via) throw new InputError('it serves no version, so its objects cannot be read');
  const summary = await summarizeObjects(client, live.spec, via).catch((error: unknown) => {
    throw error instanceof ApiError ? new Error(describeListFailure(error, live.spec, client)) : error;
  });
  const holdCauses = to === undefined ? await readHoldCauses(api, live) : [];
  return { live, migration: requestedMigration(live, summary, { to, holdCauses }) };
}

async function awaitWrites({ signal, progress }: ManualMigrationContext, until: number): Promise<void> {
  const totalSeconds = Math.ceil((until - Date.now()) / 1000);
  for (let leftMs = until - Date.now(); leftMs > 0 && !signal.aborted; leftMs = until - Date.now()) {
    progress.show('s, for writes that are under way', totalSeconds - Math.ceil(leftMs / 1000), totalSeconds);
    await sleep(Math.min(leftMs, 250));
  }
  progress.clear();
}

function moveBackFor({ api, options: { storageWaitMs }, signal }: ManualMigrationContext, crd: string): MoveBack {
  const isWanted = (): boolean => !signal.aborted;
  return new MoveBack(api.client, { crd, by: 'command', storageWaitMs, mayWriteObjects: true, isWanted });
}

function runMigrator(context: ManualMigrationContext, migration: Migration): Promise<FinalState> {
  const { api, options, queue, signal, progress } = context;
  const migrator = new Migrator(api.client, migration, {
    storageWaitMs: options.storageWaitMs,
    isWanted: () => Promise.resolve(!signal.aborted),
    onProgress: (seen) => progress.show(migration.crd, seen, Math.max(seen, migration.objects)),
  });
  const attempt = async (): Promise<MigrationState> => {
    const state = await migrator.attempt();
    progress.clear();
    // The storage version moves back at once, before another CRD gets its turn in the queue.
    if (state.kind === 'refused' || state.kind === 'overtaken') await moveBackFor(context, migration.crd).moveStorage();
    return state;
  };
  return retryMigration(() => queue.add(attempt), {
    maxFailures: MAX_FAILURES,
    awaitWrites: (until) => awaitWrites(context, until),
    awaitRetry: () => sleep(RETRY_PAUSE_MS),
  });
}

/** If the user interrupts the move back, the next run of the command finishes it. */
async function* finishMoveBack(context: ManualMigrationContext, crd: string): AsyncGenerator<ManualMigrationResult> {
  const moveBack = moveBackFor(context, crd);
  while (!context.signal.aborted) {
    const state = await context.queue.add(() => moveBack.advance());
    if (state.kind === 'left') yield state;
    if (state.kind !== 'waiting') return;
    await awaitWrites(context, state.until);
  }
}

/** Yields each result as soon as it is known, because moving back after a refusal takes more than half a minute. */
export async function* migrateCrd(
  context: ManualMigrationContext,
  name: string,
): AsyncGenerator<ManualMigrationResult> {
  const { api, options, queue } = context;
  let { live, migration } = await queue.add(() => readMigration(context, name));
  const move = reversibleMove(live);
  // An earlier run may have moved the storage version back, and ended before it had rewritten the objects.
  const isHalfMovedBack = move?.by === 'command' && move.from === storageOf(live.spec);
  if (isHalfMovedBack && !options.dryRun && migration?.storage?.to !== move.to) {
    yield* finishMoveBack(context, name);
    ({ live, migration } = await queue.add(() => readMigration(context, name)));
  }
  if (!migration) {
    yield { kind: 'up-to-date', live };
  } else if (options.dryRun) {
    const refusals = await queue.add(() => prove(api.client, live, migration, true));
    yield { kind: 'dry-run', live, migration, refusals };
  } else {
    const state = await runMigrator(context, migration);
    yield { ...state, migration };
    if (state.kind === 'refused' || state.kind === 'overtaken') yield* finishMoveBack(context, name);
  }
}
