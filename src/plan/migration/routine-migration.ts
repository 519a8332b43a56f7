// Plans the routine migration, with which `crds.migrate` keeps a CRD's objects in its storage version although the
// chart removes no version. A routine migration leaves the CRD's spec alone, so it goes with the verdict and is not one
// itself.
import type { OldVersions } from '../../crd/old-versions.ts';
import { type CrdUnderReview } from '../crd-under-review.ts';
import type { ManagedFields, Need } from '../facts.ts';
import type { Intent } from '../intent.ts';
import { newMigration, storedAndRemoved } from './retiring.ts';
import { isSkip, type Migration, type Verdict } from '../verdict.ts';

/** Whether the release is Ready and owns the CRD, and nothing is about to change the CRD or its storage version. */
function isSettled(crd: CrdUnderReview, verdict: Verdict, intent: Intent): boolean {
  const { live, owner, appliedBy, migration } = crd;
  if (intent.kind !== 'narrowing' || !live || live.unserved || owner.kind !== 'self' || appliedBy) return false;
  const staysAsItIs = verdict.action === 'unchanged' || isSkip(verdict, 'policy', 'older', 'helm', 'checked', 'lookup');
  const storageIsToMove = live.diffToChart.newStorage !== undefined || storedAndRemoved(crd).length > 0;
  return staysAsItIs && !storageIsToMove && !(migration && 'running' in migration);
}

/** If the objects could not be listed, the migration looks at them itself, and reports why it cannot. */
function versionsToRename(
  { managedFields }: OldVersions,
  named: ManagedFields['named'] | undefined,
): readonly string[] {
  if (!managedFields || !named) return managedFields?.differing ?? [];
  const { listed, differing } = managedFields;
  return named.map(({ version }) => version).filter((name) => differing.includes(name) || !listed.includes(name));
}

export function routineMigrationOf(
  crd: CrdUnderReview,
  verdict: Verdict,
  intent: Intent,
): Migration | Need | undefined {
  const { live, oldVersions, managedFields } = crd;
  if (!live || !intent.migrates || intent.policy === 'Skip' || !isSettled(crd, verdict, intent)) return undefined;
  if (!oldVersions) return { need: 'old-versions' };
  const { storage, stored } = oldVersions;
  if (stored.length === 0 && !oldVersions.managedFields) return undefined;
  if (!managedFields) return { need: 'managed-fields' };

  const { count = 0, named } = 'failure' in managedFields ? {} : managedFields;
  const renamed = versionsToRename(oldVersions, named);
  if (stored.length + renamed.length === 0) return undefined;
  const namingCounts = named?.filter(({ version }) => renamed.includes(version)).map((use) => use.count) ?? [];
  return newMigration(crd, intent, {
    routine: true,
    objects: stored.length > 0 ? count : Math.max(0, ...namingCounts),
    from: [...new Set([...stored, ...renamed])],
    to: stored.length > 0 ? storage : undefined,
    clearFromManagedFields: renamed,
  });
}
