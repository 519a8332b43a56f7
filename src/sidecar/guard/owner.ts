// Finds the Flux object that a CRD's labels name, and what it means for the guard.
import { CRD_KIND } from '../../chart/files.ts';
import { withTimeout } from '../../concurrency.ts';
import { KEPT_BY } from '../../crd/guard-marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import type { FluxApi } from '../../flux/api.ts';
import { GUARDED_OWNER_KINDS } from '../../flux/guard.ts';
import { appliedObjectsOf, parseKustomization } from '../../flux/kustomizations.ts';
import { conditionOf, type HelmRelease } from '../../flux/types.ts';
import { claimsOn, type NamedClaim } from '../../inventory/claims.ts';
import type { GuardOptions } from './context.ts';

/** All three kinds of owner have the members of a HelmRelease that are read here, or lack them altogether. */
export interface GuardOwner extends NamedClaim {
  /** Undefined if the API server did not say in time whether the owner exists. */
  readonly object: HelmRelease | undefined;
}

const LOOKUP_MS = 2000;
const ORPHAN_CHECK_MS = 1500;

export const ownerClaimsOn = (crd: CrdMetadata): NamedClaim[] =>
  claimsOn(crd).filter((claim): claim is NamedClaim => GUARDED_OWNER_KINDS.includes(claim.kind));

export async function readOwner(api: FluxApi, { kind, namespace, name }: NamedClaim): Promise<HelmRelease | undefined> {
  const path = await api.path(kind, namespace, name);
  return path === undefined ? undefined : api.client.find<HelmRelease>(path);
}

/** Lists the owners that any of these copies of a CRD names and that exist, the strongest first. */
export async function readOwners(api: FluxApi, copies: readonly CrdMetadata[]): Promise<GuardOwner[]> {
  const distinct = new Map(copies.flatMap(ownerClaimsOn).map((claim) => [JSON.stringify(claim), claim]));
  const owners = [...distinct.values()].map(async (claim): Promise<GuardOwner[]> => {
    const found = readOwner(api, claim).then((object) => (object ? [{ ...claim, object }] : []));
    return (await withTimeout(LOOKUP_MS, found).catch(() => undefined)) ?? [{ ...claim, object: undefined }];
  });
  return (await Promise.all(owners)).flat();
}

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
