import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { originOf } from '../../crd/marks.ts';
import { reversibleMove } from '../../crd/storage-move.ts';
import type { LiveCrd } from '../../crd/types.ts';
import { nearestServed, storageOf } from '../../crd/versions.ts';
import { ApiError, InputError, messageOf } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { isNotedAsHeld } from '../../flux/state-annotation.ts';
import { conditionOf, type HelmRelease } from '../../flux/types.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect, type ConnectionFlags } from '../../kube/connection.ts';
import { crdPath, keyOf, resourcePath, type KubeList } from '../../kube/objects.ts';
import { Migrator, type MigrationState } from '../../migrate/migrator.ts';
import { MoveBack } from '../../migrate/move-back.ts';
import { prove } from '../../migrate/prove.ts';
import { describeListing } from '../../observe/cluster/stored-objects.ts';
import { takeCensus } from '../../observe/cluster/usage.ts';
import { requestedMigration } from '../../plan/requested-migration.ts';
import type { Migration, Refusal } from '../../plan/verdict.ts';
import { describeRefusal } from '../../report/wording.ts';
import { unlessForbidden } from '../cluster-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { keepHeapSmall } from '../heap.ts';
import { describeDryRun, describeFailure, describeSuccess, nothingToDo } from './view.ts';
import { Progress } from '../progress.ts';
import { print, warn } from '../terminal.ts';

export interface MigrateFlags extends ConnectionFlags {
  readonly to?: string;
  readonly dryRun?: boolean;
  readonly storageWaitMs: number;
}

interface Context {
  readonly api: FluxApi;
  readonly flags: MigrateFlags;
  /** One CRD works at a time. They wait for earlier writes outside this queue, and so together. */
  readonly turns: PQueue;
  /** Aborts when the user interrupts the command. */
  readonly signal: AbortSignal;
  readonly progress: Progress;
}

const ATTEMPTS = 3;
const PAUSE_MS = 1000;

/** helm-controller shows the cause of a hold only once it has asked the gate, so the sidecar's last event counts too. */
async function holdOn({ client }: FluxApi, release: HelmRelease): Promise<string> {
  const { namespace, uid } = release.metadata;
  const shown = conditionOf(release, 'Ready')?.message ?? '';
  if (shown.includes('409 flux-crds:')) return shown;
  if (!isNotedAsHeld(release)) return '';
  const query = { fieldSelector: `involvedObject.uid=${uid},reason=CRDChangeRefused` };
  const events = await client
    .request<KubeList<{ message: string; lastTimestamp: string }>>(resourcePath('v1', 'events', namespace), { query })
    .catch(unlessForbidden);
  return events?.items?.toSorted((a, b) => a.lastTimestamp.localeCompare(b.lastTimestamp)).at(-1)?.message ?? '';
}

async function readHold(api: FluxApi, { metadata }: LiveCrd): Promise<string> {
  const owner = originOf(metadata);
  const release = owner && (await api.path('HelmRelease')) && (await api.release(keyOf(owner)).catch(unlessForbidden));
  return release ? holdOn(api, release) : '';
}

async function readMigration({ api, flags }: Context, name: string): Promise<{ live: LiveCrd; migration?: Migration }> {
  const { client } = api;
  const live = await client.find<LiveCrd>(crdPath(name));
  if (!live) throw new InputError('there is no such CRD; give its full name, as `kubectl get crds` shows it');
  const via = nearestServed(live.spec);
  if (!via) throw new InputError('it serves no version, so its objects cannot be read');
  const census = await takeCensus(client, live.spec, via).catch((error: unknown) => {
    throw error instanceof ApiError ? new Error(describeListing(error, live.spec, client)) : error;
  });
  const hold = flags.to === undefined ? await readHold(api, live) : '';
  return { live, migration: requestedMigration(live, census, { to: flags.to, hold }) };
}

async function pauseUntil({ signal, progress }: Context, until: number): Promise<void> {
  const totalSeconds = Math.ceil((until - Date.now()) / 1000);
  for (let leftMs = until - Date.now(); leftMs > 0 && !signal.aborted; leftMs = until - Date.now()) {
    progress.show('s, for writes that are under way', totalSeconds - Math.ceil(leftMs / 1000), totalSeconds);
    await sleep(Math.min(leftMs, 250));
  }
  progress.clear();
}

async function runMigrator(
  context: Context,
  migration: Migration,
): Promise<Exclude<MigrationState, { until: number }>> {
  const { api, flags, turns, signal, progress } = context;
  const migrator = new Migrator(api.client, migration, {
    storageWaitMs: flags.storageWaitMs,
    isWanted: () => Promise.resolve(!signal.aborted),
    onProgress: (seen) => progress.show(migration.crd, seen, Math.max(seen, migration.objects)),
  });
  for (let attempts = 1; ;) {
    const state = await turns.add(async () => {
      const reached = await migrator.attempt();
      // The move must not wait for another CRD's turn to be taken back.
      if (reached.kind === 'refused' || reached.kind === 'overtaken')
        await moveBackFor(context, migration.crd).moveStorage();
      return reached;
    });
    progress.clear();
    if (state.kind === 'waiting') await pauseUntil(context, state.until);
    else if (state.kind === 'stuck' && attempts++ < ATTEMPTS) await sleep(PAUSE_MS);
    else return state;
  }
}

function moveBackFor({ api, flags, signal }: Context, crd: string): MoveBack {
  const { storageWaitMs } = flags;
  const isWanted = (): boolean => !signal.aborted;
  return new MoveBack(api.client, { crd, by: 'command', storageWaitMs, mayWriteObjects: true, isWanted });
}

/** Finishes taking a move back. If the user interrupts that, the next run finishes it. */
async function restore(context: Context, crd: string): Promise<void> {
  const moveBack = moveBackFor(context, crd);
  while (!context.signal.aborted) {
    const state = await context.turns.add(() => moveBack.advance());
    if (state.kind === 'left')
      for (const refusal of state.refusals) warn(`${crd}: not rewritten back: ${describeRefusal(refusal)}`);
    if (state.kind !== 'waiting') return;
    await pauseUntil(context, state.until);
  }
}

function exitCodeFor(refusals: readonly Refusal[]): number {
  return refusals.some(({ kind }) => kind === 'loss' || kind === 'lossy-webhook') ? EXIT.refused : EXIT.error;
}

async function migrateOne(context: Context, name: string): Promise<number> {
  const { api, flags, turns } = context;
  let { live, migration } = await turns.add(() => readMigration(context, name));
  const move = reversibleMove(live);
  const isHalfMovedBack = move?.by === 'command' && move.from === storageOf(live.spec);
  if (isHalfMovedBack && !flags.dryRun && migration?.storage?.to !== move.to) {
    await restore(context, name);
    ({ live, migration } = await turns.add(() => readMigration(context, name)));
  }
  if (!migration) {
    print([`${name}: ${nothingToDo(live)}`]);
    return EXIT.unchanged;
  }
  const planned = migration;
  if (flags.dryRun) {
    const refusals = await turns.add(() => prove(api.client, live, planned, true));
    if (refusals.length === 0) print([`${name}: ${describeDryRun(live, planned)}`]);
    for (const refusal of refusals) warn(`${name}: ${describeRefusal(refusal)}`);
    return refusals.length === 0 ? EXIT.unchanged : exitCodeFor(refusals);
  }

  const state = await runMigrator(context, planned);
  if (state.kind === 'done') {
    print([`${name}: ${describeSuccess(planned, state.written)}`]);
    return EXIT.unchanged;
  }
  describeFailure(planned, state, context.signal.aborted).forEach(warn);
  if (state.kind !== 'stuck') await restore(context, name);
  return state.kind === 'overtaken' ? EXIT.error : exitCodeFor(state.refusals);
}

export async function migrate(crds: readonly string[], flags: MigrateFlags): Promise<void> {
  keepHeapSmall();
  const interrupt = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => interrupt.abort());
  const context: Context = {
    api: new FluxApi(new KubeClient(connect(flags))),
    flags,
    turns: new PQueue({ concurrency: 1 }),
    signal: interrupt.signal,
    progress: new Progress(),
  };
  // `kubectl get crds -o name` puts the kind in front.
  const names = crds.map((crd) =>
    crd
      .trim()
      .toLowerCase()
      .replace(/^(crds?|customresourcedefinition[\w.]*)\//, ''),
  );
  const codes = [...new Set(names)].map((name) =>
    migrateOne(context, name).catch((error: unknown) => {
      warn(`${name}: ${messageOf(error)}`);
      return EXIT.error;
    }),
  );
  process.exitCode = Math.max(...(await Promise.all(codes)));
}
