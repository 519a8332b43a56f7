import { convertsByWebhook, type Retirement } from '../../crd/retirement.ts';
import type { Need, Shape } from '../facts.ts';
import type { Intent } from '../intent.ts';
import { mayMigrate, migrationOf, needsUsage, ownersOf, storedAndRemoved, usageOf, usersOf } from '../retiring.ts';
import { isNarrowing, needsContent, shapeOf } from '../shape.ts';
import { refusalHolds, type Rule, type CrdUnderReview } from '../crd-under-review.ts';
import type { Migration, Refusal, Verdict } from '../verdict.ts';

type Going = Pick<Retirement, 'removed' | 'unserved'>;

const refuse = (crd: CrdUnderReview, intent: Intent, refusals: readonly Refusal[]): Verdict => ({
  action: 'refuse',
  holds: refusalHolds(crd, intent),
  refusals,
});

const migrate = (crd: CrdUnderReview, intent: Intent, migration: Migration): Verdict => ({
  action: 'migrate',
  migration,
  first: refusalHolds(crd, intent),
});

/** The versions that go with Helm's write or our next, and do not wait for narrowing. */
function goingNow(crd: CrdUnderReview, shape: Shape, retirement: Retirement): Going | Need {
  if (crd.templated || shape.kind === 'chart') return retirement;
  const unserved = retirement.unserved.filter((name) => !crd.content?.retiring.includes(name));
  return needsContent(crd, shape) ?? { removed: [], unserved };
}

/** Nothing can keep these versions, so whoever depends on them stands in the way. */
function dependents(crd: CrdUnderReview, intent: Intent, { removed, unserved }: Going): Verdict | Need | undefined {
  const { usage } = crd;
  if (removed.length + unserved.length === 0) return undefined;
  const need = needsUsage(crd, 'all');
  if (need || intent.lossAccepted) return need;
  if (usage && 'failure' in usage)
    return { action: 'unchecked', holds: refusalHolds(crd, intent), failure: usage.failure };
  const refusals = [...usersOf(crd, unserved), ...(intent.migrates && mayMigrate(crd) ? [] : ownersOf(crd, removed))];
  return refusals.length > 0 ? refuse(crd, intent, refusals) : undefined;
}

/** `must`: the stored version cannot stay until Helm has succeeded. Otherwise it goes early only where that is safer. */
function fromStorage(
  crd: CrdUnderReview,
  intent: Intent,
  { route }: Retirement,
  must: boolean,
): Verdict | Need | undefined {
  const { conversion } = crd;
  const migration = migrate(crd, intent, migrationOf(crd, intent, route));
  if (usageOf(crd)?.count === 0) return migration;
  if (route.webhook === 'missing' && must) {
    const refusals = storedAndRemoved(crd).map((version) => ({ kind: 'no-route', version, to: route.to }) as const);
    return refuse(crd, intent, refusals);
  }
  if (!convertsByWebhook(route)) return must ? migration : undefined;
  // The running webhook knows the old version, and its successor may not.
  if (!conversion) return { need: 'conversion', to: route.to };
  if (!conversion.failure) return migration;
  // The upgrade may be what brings a webhook that works.
  const waits = must || route.webhook === 'leaving';
  return waits ? refuse(crd, intent, [{ kind: 'conversion', message: conversion.failure }]) : undefined;
}

/** Before Helm runs, objects leave the versions that cannot wait for narrowing. */
export const migrateFirst: Rule = (crd, intent) => {
  const retirement = crd.live?.diffToChart.retirement;
  if (!retirement || isNarrowing(crd, intent) || (crd.move === 'pending' && !crd.templated)) return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  const going = goingNow(crd, shape, retirement);
  if ('need' in going) return going;
  const objection = dependents(crd, intent, going);
  if (objection) return objection;

  const must = going.removed.length > 0;
  if (storedAndRemoved(crd).length === 0) {
    // A client may go on writing through the old version, so one pass must do. Another follows the removal.
    const isDue = intent.migrates && mayMigrate(crd) && !crd.migration && ownersOf(crd, going.removed).length > 0;
    return isDue ? migrate(crd, intent, migrationOf(crd, intent)) : undefined;
  }
  const need = needsUsage(crd, 'any');
  if (need) return need;
  const awaitsWebhook = !must && shape.kind === 'wide' && shape.holdStorage && !convertsByWebhook(retirement.route);
  return awaitsWebhook ? undefined : fromStorage(crd, intent, retirement, must);
};
