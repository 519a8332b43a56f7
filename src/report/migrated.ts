// The events about migrations. A finished migration leaves no trace in the CRD, so a record is stored in
// `flux-crds/state` when it begins, and the event is sent once the old versions are gone.
import { baseVersion, readConfig } from '../flux/annotations.ts';
import type { MigrationRecord } from '../flux/state-annotation.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { RunningMigration } from '../plan/migration/migration-progress.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { report, stablePartOf, type Report } from './report.ts';
import { counted, describeRefusal, listOf } from './wording.ts';

/**
 * Adds the record of a migration that begins. A later pass over the same objects keeps the first one's count and
 * target.
 */
export function addMigrationRecord(
  records: readonly MigrationRecord[],
  { crd, from, storage, objects }: Migration,
): MigrationRecord[] {
  const earlier = records.find((record) => record.crd === crd);
  const others = records.filter((record) => record !== earlier);
  const count = Math.max(objects, earlier?.objects ?? 0);
  return count > 0 ? [...others, { crd, from: [...from], to: storage?.to ?? earlier?.to, objects: count }] : others;
}

export function describeWork(from: readonly string[], to: string | undefined, objects: number): string {
  const old = from.join(', ');
  const objectCount = counted(objects, 'object');
  return to ? `rewrote ${objectCount} from ${old} to ${to}` : `took ${old} out of the managedFields of ${objectCount}`;
}

export const migratedReport = ({ crd, from, to, objects }: MigrationRecord): Report =>
  report('CRDMigrated', `${crd}: ${describeWork(from, to, objects)}. The CRD no longer lists ${from.join(', ')}.`);

export function routineMigrationReport({ crd, generation, from, storage }: Migration, objects: number): Report {
  const message = `${crd}: ${describeWork(from, storage?.to, objects)}.`;
  return report('CRDMigrated', message, { state: [message, generation] });
}

/** The event is the only record of the loss, so it names more fields than a warning usually does. */
const MOST_LOSSES = 20;

export function acceptedLossReport(
  release: HelmRelease,
  { crd, storage }: Migration,
  losses: readonly Refusal[],
): Report {
  const causes = listOf(losses.map(describeRefusal), MOST_LOSSES, '; ');
  const force = `crds.force: "${readConfig(release).force ?? ''}"`;
  return report(
    'CRDChangeRisky',
    `${crd} moves to ${storage?.to ?? ''} although ${causes}. ${force} accepts that loss.`,
  );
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
      const { crd, from, storage, onlyMovesStorage } = migration;
      const task = onlyMovesStorage
        ? `make ${storage?.to ?? ''} its storage version`
        : `finish its migration from ${from.join(', ')}`;
      const loss = obstacles.some(({ kind }) => kind === 'loss');
      const isLossy = loss || obstacles.some(({ kind }) => kind === 'lossy-webhook');
      const causes = listOf(obstacles.map(describeRefusal), 2, '; ');
      const effect = loss ? 'The next write of those objects drops that data' : describeStorage(migration, refused);
      const remedy = isLossy
        ? `${loss ? 'Move that data elsewhere' : 'Mend the webhook'}, or lose those values with crds.force: "${baseVersion(chartVersion)}"`
        : 'It goes on once that is put right';
      return report(
        isLossy ? 'CRDChangeRefused' : 'CRDApplyFailed',
        `${crd} cannot ${task}: ${causes}. ${effect}. ${remedy}.`,
        { holds: first, state: [crd, obstacles.map(stablePartOfObstacle)] },
      );
    });
}

/** The part of an obstacle that stays the same from one try to the next, so that the warning is not repeated. */
function stablePartOfObstacle(obstacle: Refusal): unknown {
  if (obstacle.kind === 'lossy-webhook') return obstacle.path;
  return obstacle.kind === 'unchecked' ? obstacle.kind : stablePartOf(obstacle);
}
