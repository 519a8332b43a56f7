// Lists the HelmReleases and the appliers of a cluster, as far as the user's permissions reach.
import { hasStatus, type ApiError } from '../errors.ts';
import type { FluxApi } from '../flux/api.ts';
import { APPLIER_KINDS, type ApplierKind } from '../flux/apply-settings.ts';
import { parseKustomization, type Kustomization } from '../flux/kustomizations.ts';
import { parseHelmRelease } from '../flux/parse-release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { keyOf } from '../kube/objects.ts';
import type { NamedClaim } from './claims.ts';

export interface FluxObjects {
  readonly releases: readonly HelmRelease[];
  readonly appliers: readonly (readonly [ApplierKind, Kustomization])[];
  /** Tells whether the claim's object is listed if it exists. If the cluster lacks its kind, it may be in another one. */
  wouldList(claim: Pick<NamedClaim, 'kind' | 'namespace'>): boolean;
  /** Returns the API server's refusal, if that is why the claim's object would not be listed. */
  refusalFor(claim: Pick<NamedClaim, 'kind' | 'namespace'>): ApiError | undefined;
}

/** Each kind is listed in all namespaces, or in `namespace` alone if that is all that the user may do. */
export async function listFluxObjects(api: FluxApi, namespace: string | undefined): Promise<FluxObjects> {
  /** The API server's refusals, by the kind alone for a list of all namespaces, or else with the namespace. */
  const refusals = new Map<string, ApiError>();

  async function list(kind: string, inNamespace?: string): Promise<object[]> {
    const path = api.knownPath(kind, inNamespace);
    try {
      const pages = path === undefined ? [] : await Array.fromAsync(api.client.pages<object>(path));
      return pages.flatMap(({ items }) => items ?? []);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      refusals.set(keyOf({ namespace: inNamespace, name: kind }), error);
      return inNamespace === namespace ? [] : list(kind, namespace);
    }
  }

  await api.rediscover();
  const [releases, ...appliers] = await Promise.all([
    list('HelmRelease'),
    ...APPLIER_KINDS.map(async (kind) => (await list(kind)).map((item) => [kind, parseKustomization(item)] as const)),
  ]);
  const refusalFor: FluxObjects['refusalFor'] = (claim) => {
    const isListedAlone = claim.namespace === namespace && !refusals.has(keyOf({ namespace, name: claim.kind }));
    return isListedAlone ? undefined : refusals.get(claim.kind);
  };
  return {
    releases: releases.map(parseHelmRelease),
    appliers: appliers.flat(),
    wouldList: (claim) => api.knownPath(claim.kind) !== undefined && !refusalFor(claim),
    refusalFor,
  };
}
