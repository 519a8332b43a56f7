import { migrationOf, needsUsage, managedFieldsNaming, storedAndRemoved } from '../migration/retiring.ts';
import { isNarrowing } from '../form/shape.ts';
import type { Rule } from '../crd-under-review.ts';
import { usageOf } from '../migration/version-users.ts';

/** Once Helm has succeeded, objects leave the versions that narrowing is to remove. */
export const migrateLast: Rule = (crd, intent) => {
  const { conversion, live } = crd;
  const retirement = live?.diffToChart.retirement;
  if (!retirement || !isNarrowing(crd, intent)) return undefined;
  const { removed, unserved, storage: to, route } = retirement;

  if (storedAndRemoved(crd).length > 0) {
    if (to === undefined) return undefined;
    if (route.webhook !== 'none' && !conversion) return { need: 'conversion', to };
    const need = needsUsage(crd, 'all');
    if (need) return need;
    const count = usageOf(crd)?.count;
    const isAllowed = count !== undefined && (count === 0 || intent.migrates);
    if (conversion?.failure || !isAllowed) return undefined;
    return { action: 'migrate', migration: migrationOf(crd, intent, { to }), first: false };
  }
  const noLongerServed = removed.filter((name) => !unserved.includes(name));
  const need = needsUsage(crd, 'all');
  if (need || !intent.migrates || managedFieldsNaming(crd, noLongerServed).length === 0) return need;
  return {
    action: 'migrate',
    migration: { ...migrationOf(crd, intent), clearFromManagedFields: noLongerServed },
    first: false,
  };
};
