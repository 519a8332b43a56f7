// Lists the HelmReleases and the appliers of a cluster, as far as the user's permissions reach.
import { hasStatus, type ApiError } from '../errors.ts';
import type { FluxApi } from '../flux/api.ts';
import { parseKustomization } from '../flux/kustomizations.ts';
import { parseHelmRelease } from '../flux/parse-release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { APPLIER_KINDS, type Applier, type ApplierKind } from './appliers.ts';
import type { NamedClaim } from './claims.ts';

type ListedKind = 'HelmRelease' | ApplierKind;

interface Listing<T> {
  readonly items: readonly T[];
  /** False if the cluster does not serve the kind. */
  readonly isServed: boolean;
  /** The API server's refusal to list the kind in all namespaces. */
  readonly forbidden?: ApiError;
  /** The one namespace that was listed after that refusal. */
  readonly namespace?: string;
}

export interface FluxObjects {
  readonly releases: readonly HelmRelease[];
  readonly appliers: readonly (readonly [ApplierKind, Applier])[];
  /** Tells whether the claim's object is listed if it exists. If the cluster lacks its kind, it may be in another one. */
  wouldList(claim: Pick<NamedClaim, 'kind' | 'namespace'>): boolean;
  /** Returns the API server's refusal, if that is why the claim's object would not be listed. */
  refusalFor(claim: Pick<NamedClaim, 'kind' | 'namespace'>): ApiError | undefined;
}

async function listAll<T>(api: FluxApi, kind: ListedKind, namespace?: string): Promise<T[] | ApiError> {
  try {
    const pages = await Array.fromAsync(api.client.pages<T>(api.knownPath(kind, namespace) ?? ''));
    return pages.flatMap(({ items }) => items ?? []);
  } catch (error) {
    if (hasStatus(error, 403)) return error;
    throw error;
  }
}

async function list<T>(api: FluxApi, kind: ListedKind, namespace: string | undefined): Promise<Listing<T>> {
  if (!api.knownPath(kind)) return { items: [], isServed: false };
  const all = await listAll<T>(api, kind);
  if (Array.isArray(all)) return { items: all, isServed: true };
  const own = namespace === undefined ? all : await listAll<T>(api, kind, namespace);
  return { isServed: true, forbidden: all, ...(Array.isArray(own) ? { items: own, namespace } : { items: [] }) };
}

/** Each kind is listed in all namespaces, or in `namespace` alone if that is all that the user may do. */
export async function listFluxObjects(api: FluxApi, namespace: string | undefined): Promise<FluxObjects> {
  await api.rediscover();
  const [releases, ...appliers] = await Promise.all([
    list<HelmRelease>(api, 'HelmRelease', namespace),
    ...APPLIER_KINDS.map(async (kind) => ({ kind, ...(await list<Applier>(api, kind, namespace)) })),
  ]);
  const listingOf = (kind: NamedClaim['kind']): Listing<unknown> | undefined =>
    kind === 'HelmRelease' ? releases : appliers.find((listing) => listing.kind === kind);
  const refusalFor: FluxObjects['refusalFor'] = (claim) => {
    const listing = listingOf(claim.kind);
    return listing?.namespace === claim.namespace ? undefined : listing?.forbidden;
  };
  return {
    releases: releases.items.map((release) => parseHelmRelease(release)),
    appliers: appliers.flatMap(({ kind, items }) =>
      items.map((applier) => [kind, parseKustomization(applier)] as const),
    ),
    wouldList: (claim) => listingOf(claim.kind)?.isServed === true && !refusalFor(claim),
    refusalFor,
  };
}
