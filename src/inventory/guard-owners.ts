// Reads the Flux objects that a CRD's labels name, whose annotations decide whether the guard covers the CRD.
import { withTimeout } from '../concurrency.ts';
import type { FluxApi } from '../flux/api.ts';
import { GUARDED_OWNER_KINDS } from '../flux/guard.ts';
import type { HelmRelease } from '../flux/types.ts';
import { claimsOn, type LiveMarks, type NamedClaim } from './claims.ts';

/** All three kinds of owner have the members of a HelmRelease that the guard reads, or lack them altogether. */
export interface GuardOwner extends NamedClaim {
  /** Undefined if the API server did not say in time whether the owner exists. */
  readonly object: HelmRelease | undefined;
}

const LOOKUP_MS = 2000;

export const ownerClaimsOn = (crd: LiveMarks): NamedClaim[] =>
  claimsOn(crd).filter((claim): claim is NamedClaim => GUARDED_OWNER_KINDS.includes(claim.kind));

export async function readOwner(api: FluxApi, { kind, namespace, name }: NamedClaim): Promise<HelmRelease | undefined> {
  const path = await api.path(kind, namespace, name);
  return path === undefined ? undefined : api.client.find<HelmRelease>(path);
}

/** Lists the owners that these claims name and that exist, in the order of the claims. */
export async function readOwners(api: FluxApi, claims: readonly NamedClaim[]): Promise<GuardOwner[]> {
  const distinct = new Map(claims.map((claim) => [JSON.stringify(claim), claim]));
  const owners = [...distinct.values()].map(async (claim): Promise<GuardOwner[]> => {
    const found = readOwner(api, claim).then((object) => (object ? [{ ...claim, object }] : []));
    return (await withTimeout(LOOKUP_MS, found).catch(() => undefined)) ?? [{ ...claim, object: undefined }];
  });
  return (await Promise.all(owners)).flat();
}
