import { retiredBy } from '../crd/retirement.ts';
import type { StayingVersion } from '../crd/widen.ts';
import type { UsageDepth, Need, Usage } from './facts.ts';
import type { Intent } from './intent.ts';
import { managerOf, type CrdUnderReview } from './crd-under-review.ts';
import type { Migration, Refusal } from './verdict.ts';

// What keeps an API version in a CRD after the chart has given it up, and the migration that frees it.

export const storedAndRemoved = ({ live }: CrdUnderReview): readonly string[] =>
  live?.diffToChart.storedVersionsRemoved ?? [];

export const usageOf = ({ usage }: CrdUnderReview): Usage | undefined =>
  usage && 'count' in usage ? usage : undefined;

export function needsUsage({ usage }: CrdUnderReview, depth: UsageDepth): Need | undefined {
  const known = usage && (usage.depth === 'all' || depth === 'any');
  return known ? undefined : { need: 'usage', depth };
}

/** Whether the versions that the chart removes are this release's to migrate. */
export function mayMigrate({ live, templated, appliedBy, owner, move }: CrdUnderReview): boolean {
  if (templated) return owner.kind !== 'other' && appliedBy !== 'helm';
  return move === 'forward' || move === 'pending' || (move !== 'back' && live?.diffToChart.retirement?.ahead === true);
}

export function usersOf(crd: CrdUnderReview, versions: readonly string[]): Refusal[] {
  const users = usageOf(crd)?.users.filter(({ version }) => versions.includes(version)) ?? [];
  return users.map((use) => ({ kind: 'version-in-use', ...use }));
}

export function ownersOf(crd: CrdUnderReview, versions: readonly string[]): Refusal[] {
  const named = usageOf(crd)?.named.filter(({ version }) => versions.includes(version)) ?? [];
  return named.map((use) => ({ kind: 'field-owners', ...use }));
}

/** `storage` is where the stored objects go, if any must. */
export function migrationOf(crd: CrdUnderReview, intent: Intent, storage?: { to: string; added?: string }): Migration {
  const from = crd.live?.diffToChart.retirement?.removed ?? [];
  const { count = 0, named = [] } = usageOf(crd) ?? {};
  return {
    crd: crd.name,
    uid: crd.live?.metadata.uid ?? '',
    generation: crd.live?.metadata.generation,
    objects: storage ? count : Math.max(0, ...named.map((use) => use.count)),
    from,
    storage: storage && { to: storage.to, added: storage.added, by: 'sidecar', manager: managerOf(crd) },
    // Whoever still writes through a version owns fields of its shape.
    clearFromManagedFields: from.filter((version) => intent.lossAccepted || usersOf(crd, [version]).length === 0),
    writesObjects: intent.migrates,
    lossAccepted: intent.lossAccepted,
  };
}

/** The versions that narrowing leaves, each with why. A version is looked for in managedFields once it is not served. */
export function versionsKept(
  crd: CrdUnderReview,
  { lossAccepted, migrates }: Intent,
): { versions: StayingVersion[]; kept: Refusal[] } {
  const retirement = crd.templated ? undefined : crd.live?.diffToChart.retirement;
  const { removed = [], unserved = [] } = retirement ?? {};
  const { usage } = crd;
  const stored = storedAndRemoved(crd);
  const closed = removed.filter((name) => !unserved.includes(name) && !stored.includes(name));
  const failure: Refusal[] =
    usage && 'failure' in usage && (!lossAccepted || stored.length > 0)
      ? [{ kind: 'unchecked', message: usage.failure }]
      : [];
  const inUse = lossAccepted ? [] : [...usersOf(crd, unserved), ...ownersOf(crd, closed)];
  const stays = (name: string): boolean =>
    failure.length > 0 || stored.includes(name) || inUse.some((kept) => 'version' in kept && kept.version === name);
  // What a migration is about to clear is not worth a warning.
  const unasked = migrates || usageOf(crd)?.count === 0 ? [] : stored;
  const lasting = inUse.filter(({ kind }) => kind !== 'field-owners' || !migrates);
  return {
    versions: retiredBy(retirement)
      .filter(stays)
      .map((name) => ({ name, served: unserved.includes(name) })),
    kept: [...failure, ...unasked.map((version) => ({ kind: 'stored-version', version }) as const), ...lasting],
  };
}
