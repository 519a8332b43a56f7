import { setTimeout as sleep } from 'node:timers/promises';
import { Migrator, type Ending } from '../apply/migrate.ts';
import { originOf } from '../crd/marks.ts';
import type { LiveCrd } from '../crd/types.ts';
import { nearestServed, storageOf } from '../crd/versions.ts';
import { ApiError, InputError, messageOf } from '../errors.ts';
import { FluxApi } from '../flux/api.ts';
import { conditionOf } from '../flux/types.ts';
import { KubeClient } from '../kube/client.ts';
import { connect, type ConnectionFlags } from '../kube/connection.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import { checkMigration } from '../observe/migration-check.ts';
import { describeListing } from '../observe/stored-objects.ts';
import { takeCensus } from '../observe/usage.ts';
import { newestServed, requestedMigration } from '../plan/requested-migration.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { decode, STATE_ANNOTATION } from '../report/journal.ts';
import { counted, describeRefusal } from '../report/wording.ts';
import { unlessForbidden } from './cluster-flags.ts';
import { EXIT } from './exit-codes.ts';
import { keepHeapSmall } from './heap.ts';
import { Progress } from './progress.ts';
import { print, warn } from './terminal.ts';

export interface MigrateFlags extends ConnectionFlags {
  readonly to?: string;
  readonly dryRun?: boolean;
}

const ATTEMPTS = 3;
const PAUSE_MS = 1000;

async function isHeld(api: FluxApi, { metadata }: LiveCrd): Promise<boolean> {
  const owner = originOf(metadata);
  const release = owner && (await api.path('HelmRelease')) && (await api.release(keyOf(owner)).catch(unlessForbidden));
  if (!release) return false;
  const { held } = decode(release.metadata.annotations?.[STATE_ANNOTATION] ?? null);
  return held || (conditionOf(release, 'Ready')?.message?.includes('storedVersions') ?? false);
}

function nothingToDo(live: LiveCrd): string {
  const [storage, newest] = [storageOf(live.spec), newestServed(live)];
  const hint = newest === storage ? '' : ` To move them to ${newest ?? ''}, add --to ${newest ?? ''}.`;
  return `nothing to migrate, since objects are stored only as ${storage}.${hint}`;
}

function describe({ from, storage }: Migration, objects: number, isDone: boolean): string {
  const [old, some] = [from.join(', '), counted(objects, 'object')];
  return storage
    ? `${isDone ? 'rewrote' : 'would rewrite'} ${some} from ${old} to ${storage.to}`
    : `${isDone ? 'took' : 'would take'} ${old} out of the managedFields of ${some}`;
}

async function carryOut(client: KubeClient, live: LiveCrd, migration: Migration, total: number): Promise<Ending> {
  const progress = new Progress();
  let late: Refusal[] = [];
  const migrator = new Migrator(client, migration, {
    isWanted: () => Promise.resolve(true),
    // An object may have got such a value since the first check.
    isStillSafe: async () => (late = await checkMigration(client, live, migration)).length === 0,
    onProgress: (seen) => progress.show(migration.crd, seen, Math.max(seen, total)),
  });
  progress.show(migration.crd, 0, total);
  let ending = await migrator.attempt();
  for (let attempts = 1; ending.kind === 'stuck' && attempts < ATTEMPTS; attempts++)
    ending = await sleep(PAUSE_MS).then(() => migrator.attempt());
  progress.clear();
  return late.length > 0 ? { kind: 'stuck', refusals: late } : ending;
}

function refused(name: string, refusals: readonly Refusal[]): number {
  for (const refusal of refusals) warn(`${name}: ${describeRefusal(refusal)}`);
  warn(`${name} is not migrated, and nothing is lost. Run this again when that is put right`);
  return refusals.some(({ kind }) => kind === 'loss') ? EXIT.refused : EXIT.error;
}

async function migrateOne(api: FluxApi, name: string, { to, dryRun }: MigrateFlags): Promise<number> {
  const { client } = api;
  const live = await client.find<LiveCrd>(crdPath(name));
  if (!live) throw new InputError('there is no such CRD; give its full name, as `kubectl get crds` shows it');
  const via = nearestServed(live.spec);
  if (!via) throw new InputError('it serves no version, so its objects cannot be read');
  const census = await takeCensus(client, live.spec, via).catch((error: unknown) => {
    throw error instanceof ApiError ? new Error(describeListing(error, live.spec, client)) : error;
  });
  const migration = requestedMigration(live, census, { to, isHeld: to === undefined && (await isHeld(api, live)) });
  if (!migration) return (print([`${name}: ${nothingToDo(live)}`]), EXIT.unchanged);
  const refusals = await checkMigration(client, live, migration);
  if (refusals.length > 0) return refused(name, refusals);
  if (dryRun) return (print([`${name}: ${describe(migration, migration.objects, false)}.`]), EXIT.unchanged);

  const ending = await carryOut(client, live, migration, census.count);
  if (ending.kind === 'stuck') return refused(name, ending.refusals);
  if (ending.kind === 'overtaken')
    throw new Error('the CRD has changed meanwhile, and nothing is lost. Run this again');
  print([
    `${name}: ${describe(migration, ending.written, true)}. A chart can now remove ${migration.from.join(', ')}.`,
  ]);
  return EXIT.unchanged;
}

export async function migrate(crds: readonly string[], flags: MigrateFlags): Promise<void> {
  keepHeapSmall();
  const api = new FluxApi(new KubeClient(connect(flags)));
  // `kubectl get crds -o name` puts the kind in front.
  const names = crds.map((crd) =>
    crd
      .trim()
      .toLowerCase()
      .replace(/^(crds?|customresourcedefinition[\w.]*)\//, ''),
  );
  const codes: number[] = [];
  for (const name of new Set(names))
    codes.push(
      await migrateOne(api, name, flags).catch((error: unknown) => (warn(`${name}: ${messageOf(error)}`), EXIT.error)),
    );
  process.exitCode = Math.max(...codes);
}
