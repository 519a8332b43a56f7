// Tells whether the Flux objects that a CRD's labels name still apply it.
import { CRD_KIND } from '../../chart/files.ts';
import { withTimeout } from '../../concurrency.ts';
import { KEPT_BY } from '../../crd/guard-marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { appliedObjectsOf, parseKustomization } from '../../flux/kustomizations.ts';
import { conditionOf, type HelmRelease } from '../../flux/types.ts';
import type { GuardOwner } from '../../inventory/guard-owners.ts';
import type { GuardOptions } from './context.ts';

const ORPHAN_CHECK_MS = 1500;

export const listsInInventory = (object: HelmRelease, crd: CrdMetadata): boolean =>
  appliedObjectsOf(parseKustomization(object)).some(({ kind, name }) => kind === CRD_KIND && name === crd.name);

/**
 * Whether a Kustomization or a ResourceSet no longer applies the CRD. Its inventory changes only at the end of a
 * reconcile, so it counts once the owner is Ready, or has passed the CRD over on the guard's request.
 */
function hasLeftInventory(object: HelmRelease, crd: CrdMetadata): boolean {
  const isCurrent = conditionOf(object, 'Ready')?.status === 'True' || crd.annotations?.[KEPT_BY] !== undefined;
  return isCurrent && !listsInInventory(object, crd);
}

/** Whether every owner is known to have let the CRD go. That can take a download, so the guard asks it last. */
export async function isOrphaned(
  { observer }: GuardOptions,
  crd: CrdMetadata,
  owners: readonly GuardOwner[],
): Promise<boolean> {
  const hasLetGo = async ({ kind, object }: GuardOwner): Promise<boolean> =>
    object !== undefined && (kind === 'HelmRelease' ? observer.hasLeftRelease(crd) : hasLeftInventory(object, crd));
  const answers = await withTimeout(ORPHAN_CHECK_MS, Promise.all(owners.map(hasLetGo))).catch(() => undefined);
  return answers?.every(Boolean) ?? false;
}
