// Finds what keeps an API version in a CRD after the chart has dropped it, and builds the migration that frees it.
import { retiredBy, type Route } from '../../crd/retirement.ts';
import type { StayingVersion } from '../../crd/widen.ts';
import type { UsageDepth, Need } from '../facts.ts';
import type { Intent } from '../intent.ts';
import { isAppliedAnyway, managerOf, movesForward, type CrdUnderReview } from '../crd-under-review.ts';
import type { Migration, Refusal } from '../verdict.ts';
import { usageOf, usersCanMove, usersOf } from './version-users.ts';

/** The versions that the chart removes while `status.storedVersions` still lists them. */
export const storedAndRemoved = ({ live }: CrdUnderReview): readonly string[] =>
  live?.diffToChart.storedVersionsRemoved ?? [];

/** Asks who uses the retired versions, unless that has been read to this depth. */
export function needsUsage({ usage }: CrdUnderReview, depth: UsageDepth): Need | undefined {
  const known = usage && (usage.depth === 'all' || depth === 'any');
  return known ? undefined : { need: 'usage', depth };
}

/** Whether this release is the one that may migrate objects out of the versions that its chart removes. */
export function mayMigrate(crd: CrdUnderReview): boolean {
  const { live, templated, appliedBy, owner, transition } = crd;
  if (owner.kind === 'other' && isAppliedAnyway(crd)) return false;
  if (templated) return appliedBy !== 'helm';
  return movesForward(crd) || (transition !== 'back' && live?.diffToChart.retirement?.ahead === true);
}

/** One refusal for each of these versions that the managedFields of objects name. */
export function managedFieldsNaming(crd: CrdUnderReview, versions: readonly string[]): Refusal[] {
  const named = usageOf(crd)?.named.filter(({ version }) => versions.includes(version)) ?? [];
  return named.map((use) => ({ kind: 'field-owners', ...use }));
}

/** With `to`, the stored objects move to that version. `added` defines it if the live CRD does not serve it. */
type MigrationWork = Pick<Migration, 'objects' | 'from' | 'clearFromManagedFields' | 'routine' | 'onlyMovesStorage'> &
  Partial<Pick<Route, 'to' | 'added'>>;

export function newMigration(crd: CrdUnderReview, intent: Intent, { to, added, ...work }: MigrationWork): Migration {
  return {
    ...work,
    crd: crd.name,
    uid: crd.live?.metadata.uid ?? '',
    generation: crd.live?.metadata.generation,
    storage: to === undefined ? undefined : { to, added, by: 'sidecar', manager: managerOf(crd) },
    writesObjects: intent.migrates,
    lossAccepted: intent.lossAccepted,
  };
}

/** `storage` names the version to which stored objects move. Without it, only their managedFields are rewritten. */
export function migrationOf(crd: CrdUnderReview, intent: Intent, storage?: { to: string; added?: string }): Migration {
  const from = crd.live?.diffToChart.retirement?.removed ?? [];
  const { count = 0, named = [] } = usageOf(crd) ?? {};
  const awaitsUsers = !intent.lossAccepted && usersCanMove(crd);
  return newMigration(crd, intent, {
    ...(storage && { to: storage.to, added: storage.added }),
    objects: storage ? count : Math.max(0, ...named.map((use) => use.count)),
    from,
    // A user that the release waits for still applies objects in its version, and needs its managedFields entries.
    clearFromManagedFields: from.filter((version) => !awaitsUsers || usersOf(crd, [version]).length === 0),
  });
}

/**
 * The versions that narrowing must keep, and the reasons to report. managedFields keep a version only once it is no
 * longer served.
 */
export function versionsKept(
  crd: CrdUnderReview,
  { lossAccepted, migrates }: Intent,
): { versions: StayingVersion[]; kept: Refusal[] } {
  const retirement = crd.live?.diffToChart.retirement;
  const { removed = [], unserved = [] } = retirement ?? {};
  const { usage } = crd;
  const stored = storedAndRemoved(crd);
  const noLongerServed = removed.filter((name) => !unserved.includes(name) && !stored.includes(name));
  const mustCheckUsage = !lossAccepted || stored.length > 0;
  const failure: Refusal[] =
    usage && 'failure' in usage && mustCheckUsage ? [{ kind: 'unchecked', message: usage.failure }] : [];
  const users = usersOf(crd, unserved, { isNarrowing: true });
  const inUse = lossAccepted ? [] : [...users, ...managedFieldsNaming(crd, noLongerServed)];
  const stays = (name: string): boolean =>
    failure.length > 0 || stored.includes(name) || inUse.some((kept) => 'version' in kept && kept.version === name);
  // What a migration is about to clear is not worth a warning.
  const unmigrated = migrates || usageOf(crd)?.count === 0 ? [] : stored;
  const lasting = inUse.filter(({ kind }) => kind !== 'field-owners' || !migrates);
  return {
    versions: retiredBy(retirement)
      .filter(stays)
      .map((name) => ({ name, served: unserved.includes(name) })),
    kept: [...failure, ...unmigrated.map((version) => ({ kind: 'stored-version', version }) as const), ...lasting],
  };
}
