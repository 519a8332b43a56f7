// What `flux-crds migrate` says of each CRD.
import type { LiveCrd } from '../../crd/types.ts';
import { hasWebhook, storageOf } from '../../crd/versions.ts';
import type { MigrationState } from '../../migrate/migrator.ts';
import { newestServed } from '../../plan/requested-migration.ts';
import type { Migration } from '../../plan/verdict.ts';
import { describeStorage } from '../../report/migrated.ts';
import { counted, describeRefusal } from '../../report/wording.ts';

export function nothingToDo(live: LiveCrd): string {
  const storage = storageOf(live.spec);
  const newest = newestServed(live) ?? storage;
  const hint = newest === storage ? '' : ` To move them to ${newest}, add --to ${newest}.`;
  return `nothing to migrate, since objects are stored only as ${storage}.${hint}`;
}

/** With --all, the CRDs that have nothing to migrate are counted instead of listed. */
export function describeUpToDate(upToDate: number, total: number): string {
  return `Checked ${counted(total, 'CRD')}, of which ${upToDate} had nothing to migrate.`;
}

export function describeDryRun({ spec }: LiveCrd, { from, storage, objects }: Migration): string {
  const objectCount = counted(objects, 'object');
  if (!storage) return `would take ${from.join(', ')} out of the managedFields of ${objectCount}.`;
  const unproven =
    hasWebhook(spec) && objects > 0
      ? ' A dry run cannot prove that the conversion webhook keeps every value. The migration proves that before it rewrites any object.'
      : '';
  return `would rewrite ${objectCount} from ${from.join(', ')} to ${storage.to}.${unproven}`;
}

export function describeSuccess({ from, storage }: Migration, written: number): string {
  const old = from.join(', ');
  const objectCount = counted(written, 'object');
  const work = storage
    ? `rewrote ${objectCount} from ${old} to ${storage.to}`
    : `took ${old} out of the managedFields of ${objectCount}`;
  return `${work}. A chart can now remove ${old}.`;
}

export function describeFailure(
  migration: Migration,
  state: Exclude<MigrationState, { kind: 'done' | 'waiting' }>,
  interrupted: boolean,
): string[] {
  const { crd } = migration;
  if (state.kind === 'overtaken')
    return [
      `${crd}: ${interrupted ? 'interrupted' : 'the CRD has changed meanwhile'}, and nothing is lost. Run this again`,
    ];
  return [
    ...state.refusals.map((refusal) => `${crd}: ${describeRefusal(refusal)}`),
    `${crd} is not migrated. ${describeStorage(migration, state.kind === 'refused' ? state : undefined)}. Run this again when that is put right`,
  ];
}
