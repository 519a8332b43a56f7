// Finds out whether the Kustomization, the Flux Operator object or the Helm release that a CRD's marks name still owns it.
// Every request uses the release's identity, so a tenant cannot adopt a CRD on the strength of the pod's permissions.
import { CRD_KIND } from '../../chart/collect.ts';
import { once } from '../../concurrency.ts';
import { hasStatus, isTransient } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { hasHelmRecord } from '../../flux/helm-storage.ts';
import { appliedObjectsOf, parseKustomization } from '../../flux/kustomizations.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import { applierAsDeployer } from '../../inventory/appliers.ts';
import type { NamedClaim } from '../../inventory/claims.ts';
import { standingOfDeployer, type Standing } from '../../inventory/ownership.ts';
import type { Recheck } from './validators.ts';

/** Tells the standing of one owner towards the CRD with this name. */
type Standings = (crd: string) => Standing;

async function readStandings(
  { kind, namespace, name }: NamedClaim,
  storageNamespace: string | undefined,
  api: FluxApi,
  { client, cluster }: Target,
): Promise<Standings> {
  if (kind === 'Helm') {
    for (const candidate of new Set([namespace, storageNamespace ?? namespace]))
      if (await hasHelmRecord(client, candidate, name)) return () => 'owns';
    return () => 'gone';
  }
  // The owner may be in another cluster if the CRD is in a remote one, or if this cluster lacks the owner's kind.
  const path = cluster === LOCAL_CLUSTER ? await api.path(kind, namespace, name) : undefined;
  if (path === undefined || kind === 'HelmRelease') return () => 'owns';
  try {
    const applier = parseKustomization(await client.request<object>(path));
    const deployer = applierAsDeployer(kind, applier, new Map());
    const crds = appliedObjectsOf(applier).flatMap((object) => (object.kind === CRD_KIND ? object.name : []));
    return (crd) => standingOfDeployer(crds.includes(crd), deployer);
  } catch (error) {
    // The message is compared, because an API version that is no longer served also answers 404.
    if (hasStatus(error, 404) && error.message.endsWith(`"${name}" not found`)) return () => 'gone';
    throw error;
  }
}

/** An owner that cannot be looked up stays the owner. */
function ownsUnlessTransient(error: unknown): Standings {
  if (isTransient(error)) throw error;
  return () => 'owns';
}

/** `storageNamespace` is where helm-controller has stored the planned release, which may have had another name. */
type OwnerLookup = (claim: NamedClaim, crd: string, storageNamespace: string | undefined) => Promise<Standing>;

/** A lookup serves one plan. Many CRDs of a chart have the same owner, which is read and rechecked once. */
export function ownerLookup(api: FluxApi, target: Target, rechecks: Recheck[]): OwnerLookup {
  const owners = new Map<string, { standings: Promise<Standings>; ownedCrds: string[] }>();
  return async (claim, crd, storageNamespace) => {
    const read = (): Promise<Standings> =>
      readStandings(claim, storageNamespace, api, target).catch(ownsUnlessTransient);
    const key = JSON.stringify([claim, storageNamespace]);
    const { standings, ownedCrds } = once(owners, key, () => ({ standings: read(), ownedCrds: [] }));
    const standing = (await standings)(crd);
    if (standing !== 'owns') return standing;
    if (ownedCrds.length === 0)
      rechecks.push(async () => ownedCrds.map(await read()).every((current) => current === 'owns'));
    ownedCrds.push(crd);
    return standing;
  };
}
