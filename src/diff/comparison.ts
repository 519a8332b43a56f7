// What the comparisons of a release and of a Kustomization share, and how each becomes its part of the result.
import type { ObjectCheck, ObjectChecker } from './checker.ts';
import type { Inventory } from './inventory.ts';
import type { ShipperView } from './types.ts';

/** One cluster, as OLD and NEW describe it. */
export interface Inventories {
  readonly earlier: Inventory;
  readonly later: Inventory;
  /** Checks the objects of `later`. */
  readonly checker: ObjectChecker;
}

type ObjectFields = Pick<ShipperView, 'objects' | 'affected' | 'checked'>;

/** A release or a Kustomization that has been compared. Other shippers may share its checks. */
export type Compared<View extends ShipperView> = Omit<View, keyof ObjectFields> & {
  readonly checks: readonly Pick<ObjectCheck, 'crd' | 'checked' | 'objects'>[];
};

type Checks = Compared<ShipperView>['checks'];

const EXAMPLES = 3;

export const countAffected = (checks: Checks): number => checks.reduce((sum, { objects }) => sum + objects.length, 0);

/** Lists the objects of each check in full under the first shipper that has it, so that the result stays small. */
export function withObjects<View extends ShipperView>(
  shippers: readonly Compared<View>[],
): (Omit<Compared<View>, 'checks'> & ObjectFields)[] {
  const listed = new Set<Checks[number]>();
  return shippers.map(({ checks, ...view }) => {
    const objects = checks.flatMap((check) => (listed.has(check) ? check.objects.slice(0, EXAMPLES) : check.objects));
    for (const check of checks) listed.add(check);
    const counts = checks.flatMap(({ crd, checked }) => (checked > 0 ? [[crd, checked] as const] : []));
    return { ...view, objects, affected: countAffected(checks), checked: Object.fromEntries(counts) };
  });
}
