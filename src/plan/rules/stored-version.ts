import { mayMigrate, needsUsage, storedAndRemoved } from '../migration/retiring.ts';
import { isNarrowing } from '../form/shape.ts';
import { refusalHolds, type Rule } from '../crd-under-review.ts';
import { usageOf } from '../migration/version-users.ts';

/**
 * Refuses to remove a version that is in `status.storedVersions`, unless a migration is allowed or there are no
 * objects. The API server rejects such a change too, so `crds.force` cannot lift the refusal.
 */
export const storedVersion: Rule = (crd, intent) => {
  const refusals = storedAndRemoved(crd).map((version) => ({ kind: 'stored-version', version }) as const);
  // Once Helm has been let through, the version simply stays in the CRD.
  const versionCanStay = !crd.templated && (crd.transition === 'pending' || isNarrowing(crd, intent));
  if (refusals.length === 0 || versionCanStay) return undefined;
  const refusal = { action: 'refuse', holds: refusalHolds(crd, intent), refusals } as const;
  if (!mayMigrate(crd)) return refusal;
  if (intent.migrates) return undefined;
  if (intent.policy !== 'CreateReplace') return refusal;
  return needsUsage(crd, 'any') ?? (usageOf(crd)?.count === 0 ? undefined : refusal);
};
