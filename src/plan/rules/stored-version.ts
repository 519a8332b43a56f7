import { mayMigrate, needsUsage, storedAndRemoved, usageOf } from '../retiring.ts';
import { isNarrowing } from '../shape.ts';
import { refusalHolds, type Rule } from '../crd-under-review.ts';

/** The API server rejects this too, so `crds.force` cannot lift it. It takes a migration, or no objects to migrate. */
export const storedVersion: Rule = (crd, intent) => {
  const refusals = storedAndRemoved(crd).map((version) => ({ kind: 'stored-version', version }) as const);
  // Once Helm has been let through, the version simply stays.
  if (refusals.length === 0 || (!crd.templated && (crd.move === 'pending' || isNarrowing(crd, intent))))
    return undefined;
  const refusal = { action: 'refuse', holds: refusalHolds(crd, intent), refusals } as const;
  if (!mayMigrate(crd)) return refusal;
  if (intent.migrates) return undefined;
  if (intent.policy !== 'CreateReplace') return refusal;
  return needsUsage(crd, 'any') ?? (usageOf(crd)?.count === 0 ? undefined : refusal);
};
