// Migrates objects before Helm runs, or refuses the upgrade, when an API version cannot stay until Helm has succeeded.
import { convertsByWebhook, type Retirement } from '../../crd/retirement.ts';
import type { Need, WriteShape } from '../facts.ts';
import type { Intent } from '../intent.ts';
import { mayMigrate, migrationOf, needsUsage, managedFieldsNaming, storedAndRemoved } from '../migration/retiring.ts';
import { isPastWidening, needsContent, shapeOf } from '../form/shape.ts';
import { refusalHolds, type Rule, type CrdUnderReview, refuse } from '../crd-under-review.ts';
import type { Migration, Verdict } from '../verdict.ts';
import { usageOf, usersCanMove, usersOf } from '../migration/version-users.ts';

type LeavingVersions = Pick<Retirement, 'removed' | 'unserved'>;

const migrate = (crd: CrdUnderReview, intent: Intent, migration: Migration): Verdict => ({
  action: 'migrate',
  migration,
  first: refusalHolds(crd, intent),
});

/** The versions that the next write removes or stops serving, whether Helm or the sidecar makes it. */
function versionsLeavingNow(crd: CrdUnderReview, shape: WriteShape, retirement: Retirement): LeavingVersions | Need {
  if (crd.templated || shape.kind === 'chart') return retirement;
  const unserved = retirement.unserved.filter((name) => !crd.content?.retiring.includes(name));
  return needsContent(crd, shape) ?? { removed: [], unserved };
}

/**
 * Refuses the change if other releases, Kustomizations or managedFields still depend on versions that are about to go.
 */
function refuseForDependents(
  crd: CrdUnderReview,
  intent: Intent,
  { removed, unserved }: LeavingVersions,
): Verdict | Need | undefined {
  const { usage } = crd;
  if (removed.length + unserved.length === 0) return undefined;
  const need = needsUsage(crd, 'all');
  if (need || intent.lossAccepted) return need;
  if (usage && 'failure' in usage)
    return { action: 'unchecked', holds: refusalHolds(crd, intent), failure: usage.failure };
  const refusals = [
    ...(usersCanMove(crd) ? usersOf(crd, unserved) : []),
    ...(intent.migrates && mayMigrate(crd) ? [] : managedFieldsNaming(crd, removed)),
  ];
  return refusals.length > 0 ? refuse(crd, intent, refusals) : undefined;
}

/**
 * Decides whether objects leave their stored version now. With `mustMigrate`, that version cannot stay until Helm has
 * succeeded. Otherwise they leave early only if the running conversion webhook makes that the safer moment.
 */
function migrateStoredObjects(
  crd: CrdUnderReview,
  intent: Intent,
  { route }: Retirement,
  mustMigrate: boolean,
): Verdict | Need | undefined {
  const { conversion } = crd;
  const migration = migrate(crd, intent, migrationOf(crd, intent, route));
  if (usageOf(crd)?.count === 0) return migration;
  if (route.webhook === 'missing' && mustMigrate) {
    const refusals = storedAndRemoved(crd).map((version) => ({ kind: 'no-route', version, to: route.to }) as const);
    return refuse(crd, intent, refusals);
  }
  if (!convertsByWebhook(route)) return mustMigrate ? migration : undefined;
  // The running webhook knows the old version, and its successor may not.
  if (!conversion) return { need: 'conversion', to: route.to };
  if (!conversion.failure) return migration;
  // If the conversion webhook is down and the new chart brings its own, the upgrade goes ahead.
  const needsRunningWebhook = mustMigrate || route.webhook === 'leaving';
  return needsRunningWebhook ? refuse(crd, intent, [{ kind: 'conversion', message: conversion.failure }]) : undefined;
}

export const migrateFirst: Rule = (crd, intent) => {
  const retirement = crd.live?.diffToChart.retirement;
  if (!retirement || isPastWidening(crd, intent)) return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  const leaving = versionsLeavingNow(crd, shape, retirement);
  if ('need' in leaving) return leaving;
  const objection = refuseForDependents(crd, intent, leaving);
  if (objection) return objection;

  const mustMigrate = leaving.removed.length > 0;
  if (storedAndRemoved(crd).length === 0) {
    // A client may keep writing through the old version, so only one pass runs now. Another follows the version's
    // removal.
    const isAllowed = intent.migrates && mayMigrate(crd);
    const isDue = isAllowed && !crd.migration && managedFieldsNaming(crd, leaving.removed).length > 0;
    return isDue ? migrate(crd, intent, migrationOf(crd, intent)) : undefined;
  }
  const need = needsUsage(crd, 'any');
  if (need) return need;
  const awaitsWebhook =
    !mustMigrate && shape.kind === 'wide' && shape.holdStorage && !convertsByWebhook(retirement.route);
  return awaitsWebhook ? undefined : migrateStoredObjects(crd, intent, retirement, mustMigrate);
};
