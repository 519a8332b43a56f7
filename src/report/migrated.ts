import * as z from 'zod/mini';
import { baseVersion } from '../flux/annotations.ts';
import type { RunningMigration } from '../plan/migration-progress.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { report, type Report } from './report.ts';
import { counted, describeRefusal, listOf, stateOf } from './wording.ts';

// A migration leaves no trace in the CRD, so the words for it are stored before it, and said once the versions are gone.

export const Migrated = z.object({
  crd: z.string(),
  from: z.array(z.string()),
  /** Absent if no object was stored in those versions, and only managedFields named them. */
  to: z.optional(z.string()),
  objects: z.number(),
});
export type Migrated = z.infer<typeof Migrated>;

/** A later pass over the same objects does not replace the record of the first. */
export function withBegun(records: readonly Migrated[], { crd, from, storage, objects }: Migration): Migrated[] {
  const earlier = records.find((record) => record.crd === crd);
  const next = {
    crd,
    from: [...from],
    to: storage?.to ?? earlier?.to,
    objects: Math.max(objects, earlier?.objects ?? 0),
  };
  return [...records.filter((record) => record !== earlier), ...(next.objects > 0 ? [next] : [])];
}

export function migratedReport({ crd, from, to, objects }: Migrated): Report {
  const [old, some] = [from.join(', '), counted(objects, 'object')];
  const work = to ? `rewrote ${some} from ${old} to ${to}` : `took ${old} out of the managedFields of ${some}`;
  return report('CRDMigrated', `${crd}: ${work}. The CRD no longer lists ${old}.`);
}

/** What a migration that cannot go on means for the stored values. */
export function describeStorage({ storage }: Migration, refused: RunningMigration['refused']): string {
  if (!refused) return 'Nothing is lost';
  return refused.movedBefore
    ? `The storage version was ${storage?.to ?? ''} already, so the next write of those objects may lose data`
    : 'The storage version is back where it was';
}

export function obstacleReports(migrations: readonly RunningMigration[], chartVersion: string): Report[] {
  return migrations
    .filter(({ obstacles }) => obstacles.length > 0)
    .map(({ migration, first, obstacles, refused }) => {
      const { crd, from } = migration;
      const isLossy = obstacles.some(({ kind }) => kind === 'lossy-webhook');
      const causes = listOf(obstacles.map(describeRefusal), 2, '; ');
      const remedy = isLossy
        ? `Mend the webhook, or lose those values with crds.force: "${baseVersion(chartVersion)}"`
        : 'It goes on once that is put right';
      return report(
        isLossy ? 'CRDChangeRefused' : 'CRDApplyFailed',
        `${crd} cannot finish its migration from ${from.join(', ')}: ${causes}. ${describeStorage(migration, refused)}. ${remedy}.`,
        { holds: first, state: [crd, obstacles.map(stateOfObstacle)] },
      );
    });
}

/** What stays the same of an obstacle from one attempt to the next. */
function stateOfObstacle(obstacle: Refusal): unknown {
  if (obstacle.kind === 'lossy-webhook') return obstacle.path;
  return obstacle.kind === 'unchecked' ? obstacle.kind : stateOf(obstacle);
}
