// `flux-crds migrate` moves the objects of some CRDs to another API version, with the user's own identity. src/migrate
// does the work. This file retries it, shows its progress, and moves the storage version back after a refusal.
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { originOf } from '../../crd/marks.ts';
import { reversibleMove } from '../../crd/storage-move.ts';
import type { LiveCrd } from '../../crd/types.ts';
import { nearestServed, storageOf } from '../../crd/versions.ts';
import { ApiError, InputError, messageOf } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { readHold } from '../../inventory/holds.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect, type ConnectionFlags } from '../../kube/connection.ts';
import { crdPath, keyOf } from '../../kube/objects.ts';
import { Migrator, type MigrationState } from '../../migrate/migrator.ts';
import { MoveBack } from '../../migrate/move-back.ts';
import { prove } from '../../migrate/prove.ts';
import { describeListFailure } from '../../observe/cluster/stored-objects.ts';
import { summarizeObjects } from '../../observe/cluster/object-summary.ts';
import { requestedMigration } from '../../plan/requested-migration.ts';
import type { Migration, Refusal } from '../../plan/verdict.ts';
import { describeRefusal } from '../../report/wording.ts';
import { unlessForbidden } from '../cluster-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { keepHeapSmall } from '../heap.ts';
import { Progress } from '../progress.ts';
import { print, warn } from '../terminal.ts';
import { listCrdNames, namesFromArguments } from './crd-names.ts';
import { describeDryRun, describeFailure, describeSuccess, describeUpToDate, nothingToDo } from './view.ts';

export interface MigrateFlags extends ConnectionFlags {
  readonly all?: boolean;
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly storageWaitMs: number;
}

interface MigrateContext {
  readonly api: FluxApi;
  readonly flags: MigrateFlags;
  /**
   * Only one CRD is worked on at a time. The wait for writes in flight happens outside the queue, so the CRDs share it.
   */
  readonly queue: PQueue;
  /** Aborts when the user interrupts the command. */
  readonly signal: AbortSignal;
  readonly progress: Progress;
}

const MAX_ATTEMPTS = 3;
const RETRY_PAUSE_MS = 1000;

/** Returns why the sidecar holds the release that owns the CRD, or an empty string. */
async function readOwnerHoldMessage(api: FluxApi, { metadata }: LiveCrd): Promise<string> {
  const owner = originOf(metadata);
  const release = owner && (await api.path('HelmRelease')) && (await api.release(keyOf(owner)).catch(unlessForbidden));
  const hold = release ? await readHold(api.client, release) : undefined;
  return hold?.message ?? '';
}

async function readMigration(
  { api, flags, signal }: MigrateContext,
  name: string,
): Promise<{ live: LiveCrd; migration?: Migration }> {
  const { client } = api;
  if (flags.all) signal.throwIfAborted();
  const live = await client.find<LiveCrd>(crdPath(name));
  if (!live) throw new InputError('there is no such CRD; give its full name, as `kubectl get crds` shows it');
  const via = nearestServed(live.spec);
  if (!via) throw new InputError('it serves no version, so its objects cannot be read');
  const summary = await summarizeObjects(client, live.spec, via).catch((error: unknown) => {
    throw error instanceof ApiError ? new Error(describeListFailure(error, live.spec, client)) : error;
  });
  const hold = flags.to === undefined ? await readOwnerHoldMessage(api, live) : '';
  return { live, migration: requestedMigration(live, summary, { to: flags.to, hold }) };
}

async function pauseUntil({ signal, progress }: MigrateContext, until: number): Promise<void> {
  const totalSeconds = Math.ceil((until - Date.now()) / 1000);
  for (let leftMs = until - Date.now(); leftMs > 0 && !signal.aborted; leftMs = until - Date.now()) {
    progress.show('s, for writes that are under way', totalSeconds - Math.ceil(leftMs / 1000), totalSeconds);
    await sleep(Math.min(leftMs, 250));
  }
  progress.clear();
}

async function runMigrator(
  context: MigrateContext,
  migration: Migration,
): Promise<Exclude<MigrationState, { until: number }>> {
  const { api, flags, queue, signal, progress } = context;
  const migrator = new Migrator(api.client, migration, {
    storageWaitMs: flags.storageWaitMs,
    isWanted: () => Promise.resolve(!signal.aborted),
    onProgress: (seen) => progress.show(migration.crd, seen, Math.max(seen, migration.objects)),
  });
  for (let attempts = 1; ;) {
    const state = await queue.add(async () => {
      const result = await migrator.attempt();
      // The storage version moves back at once, before another CRD gets its turn in the queue.
      if (result.kind === 'refused' || result.kind === 'overtaken')
        await moveBackFor(context, migration.crd).moveStorage();
      return result;
    });
    progress.clear();
    if (state.kind === 'waiting') await pauseUntil(context, state.until);
    else if (state.kind === 'stuck' && attempts++ < MAX_ATTEMPTS) await sleep(RETRY_PAUSE_MS);
    else return state;
  }
}

function moveBackFor({ api, flags, signal }: MigrateContext, crd: string): MoveBack {
  const { storageWaitMs } = flags;
  const isWanted = (): boolean => !signal.aborted;
  return new MoveBack(api.client, { crd, by: 'command', storageWaitMs, mayWriteObjects: true, isWanted });
}

/** If the user interrupts the move back, the next run of the command finishes it. */
async function finishMoveBack(context: MigrateContext, crd: string): Promise<void> {
  const moveBack = moveBackFor(context, crd);
  while (!context.signal.aborted) {
    const state = await context.queue.add(() => moveBack.advance());
    if (state.kind === 'left')
      for (const refusal of state.refusals) warn(`${crd}: not rewritten back: ${describeRefusal(refusal)}`);
    if (state.kind !== 'waiting') return;
    await pauseUntil(context, state.until);
  }
}

function exitCodeFor(refusals: readonly Refusal[]): number {
  return refusals.some(({ kind }) => kind === 'loss' || kind === 'lossy-webhook') ? EXIT.refused : EXIT.error;
}

/** Returns the exit code, or undefined if the CRD has nothing to migrate. */
async function migrateOne(context: MigrateContext, name: string): Promise<number | undefined> {
  const { api, flags, queue } = context;
  let { live, migration } = await queue.add(() => readMigration(context, name));
  const move = reversibleMove(live);
  // An earlier run may have moved the storage version back, and ended before it had rewritten the objects.
  const isHalfMovedBack = move?.by === 'command' && move.from === storageOf(live.spec);
  if (isHalfMovedBack && !flags.dryRun && migration?.storage?.to !== move.to) {
    await finishMoveBack(context, name);
    ({ live, migration } = await queue.add(() => readMigration(context, name)));
  }
  if (!migration) {
    if (!flags.all) print([`${name}: ${nothingToDo(live)}`]);
    return undefined;
  }
  if (flags.dryRun) {
    const refusals = await queue.add(() => prove(api.client, live, migration, true));
    if (refusals.length === 0) print([`${name}: ${describeDryRun(live, migration)}`]);
    for (const refusal of refusals) warn(`${name}: ${describeRefusal(refusal)}`);
    return refusals.length === 0 ? EXIT.unchanged : exitCodeFor(refusals);
  }

  const state = await runMigrator(context, migration);
  if (state.kind === 'done') {
    print([`${name}: ${describeSuccess(migration, state.written)}`]);
    return EXIT.unchanged;
  }
  describeFailure(migration, state, context.signal.aborted).forEach(warn);
  if (state.kind !== 'stuck') await finishMoveBack(context, name);
  return state.kind === 'overtaken' ? EXIT.error : exitCodeFor(state.refusals);
}

export async function migrate(crds: readonly string[], flags: MigrateFlags): Promise<void> {
  if (flags.all && crds.length > 0) throw new InputError('name CRDs or pass --all, not both');
  if (!flags.all && crds.length === 0) throw new InputError('name a CRD, or pass --all');
  keepHeapSmall();
  const interrupt = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => interrupt.abort());
  const context: MigrateContext = {
    api: new FluxApi(new KubeClient(connect(flags))),
    flags,
    queue: new PQueue({ concurrency: 1 }),
    signal: interrupt.signal,
    progress: new Progress(),
  };
  const names = flags.all ? await listCrdNames(context.api.client) : namesFromArguments(crds);
  const codes = await Promise.all(
    names.map((name) =>
      migrateOne(context, name).catch((error: unknown) => {
        if (error !== interrupt.signal.reason) warn(`${name}: ${messageOf(error)}`);
        return EXIT.error;
      }),
    ),
  );
  const upToDate = codes.filter((code) => code === undefined).length;
  if (interrupt.signal.aborted && flags.all) warn('interrupted, and nothing is lost. Run this again');
  else if (flags.all) print([describeUpToDate(upToDate, names.length)]);
  process.exitCode = Math.max(EXIT.unchanged, ...codes.filter((code) => code !== undefined));
}
