// What `flux-crds migrate` says of each CRD.
import type { LiveCrd } from '../../crd/types.ts';
import { hasWebhook, storageOf } from '../../crd/versions.ts';
import type { ManualMigrationResult } from '../../migrate/manual-migration.ts';
import { newestServed } from '../../plan/migration/requested-migration.ts';
import type { Migration, Refusal } from '../../plan/verdict.ts';
import { describeStorage, describeWork } from '../../report/migrated.ts';
import { counted, describeRefusal } from '../../report/wording.ts';
import { EXIT } from '../exit-codes.ts';

function nothingToDo(live: LiveCrd): string {
  const storage = storageOf(live.spec);
  const newest = newestServed(live) ?? storage;
  const hint = newest === storage ? '' : ` To move them to ${newest}, add --to ${newest}.`;
  return `nothing to migrate, since objects are stored only as ${storage}.${hint}`;
}

function describeDryRun({ spec }: LiveCrd, { from, storage, objects }: Migration): string {
  const objectCount = counted(objects, 'object');
  if (!storage) return `would take ${from.join(', ')} out of the managedFields of ${objectCount}.`;
  const unproven =
    hasWebhook(spec) && objects > 0
      ? ' A dry run cannot prove that the conversion webhook keeps every value. The migration proves that before it rewrites any object.'
      : '';
  return `would rewrite ${objectCount} from ${from.join(', ')} to ${storage.to}.${unproven}`;
}

function exitCodeFor(refusals: readonly Refusal[]): number {
  return refusals.some(({ kind }) => kind === 'loss' || kind === 'lossy-webhook') ? EXIT.refused : EXIT.error;
}

export function resultView(
  crd: string,
  result: ManualMigrationResult,
  isInterrupted: boolean,
): { line?: string; warnings?: string[]; exitCode?: number } {
  const refusals = 'refusals' in result ? result.refusals : [];
  const warnings = refusals.map((refusal) => `${crd}: ${describeRefusal(refusal)}`);
  switch (result.kind) {
    case 'up-to-date':
      return { line: `${crd}: ${nothingToDo(result.live)}` };
    case 'dry-run':
      if (refusals.length > 0) return { warnings, exitCode: exitCodeFor(refusals) };
      return { line: `${crd}: ${describeDryRun(result.live, result.migration)}` };
    case 'done': {
      const { from, storage } = result.migration;
      const work = describeWork(from, storage?.to, result.written);
      return { line: `${crd}: ${work}. A chart can now remove ${from.join(', ')}.` };
    }
    case 'left':
      return { warnings: refusals.map((refusal) => `${crd}: not rewritten back: ${describeRefusal(refusal)}`) };
    case 'overtaken': {
      const cause = isInterrupted ? 'interrupted' : 'the CRD has changed meanwhile';
      return { warnings: [`${crd}: ${cause}, and nothing is lost. Run this again`], exitCode: EXIT.error };
    }
    case 'stuck':
    case 'refused': {
      const storage = describeStorage(result.migration, result.kind === 'refused' ? result : undefined);
      const summary = `${crd} is not migrated. ${storage}. Run this again when that is put right`;
      return { warnings: [...warnings, summary], exitCode: exitCodeFor(refusals) };
    }
  }
}
