import { mayMigrate, needsUsage, storedAndRemoved } from '../migration/retiring.ts';
import { refuse, type Rule } from '../crd-under-review.ts';
import { usageOf } from '../migration/version-users.ts';
import { isPastWidening } from '../form/shape.ts';

/**
 * Refuses to remove a version that is in `status.storedVersions`, unless a migration is allowed or there are no
 * objects. The API server rejects such a change too, so `crds.force` cannot lift the refusal.
 */
export const storedVersion: Rule = (crd, intent) => {
  const refusals = storedAndRemoved(crd).map((version) => ({ kind: 'stored-version', version }) as const);
  // Once Helm has been let through, the version simply stays in the CRD.
  if (refusals.length === 0 || isPastWidening(crd, intent)) return undefined;
  const refusal = refuse(crd, intent, refusals);
  if (!mayMigrate(crd)) return refusal;
  if (intent.migrates) return undefined;
  if (intent.policy !== 'CreateReplace') return refusal;
  return needsUsage(crd, 'any') ?? (usageOf(crd)?.count === 0 ? undefined : refusal);
};
