// Finds the HelmReleases and appliers that fail because the cluster lacks a custom kind, a version of one, or a field. A
// status stays as it is until Flux tries again, so a failure counts only while the cluster still lacks what it names.
import { groupOf } from '../chart/manifests.ts';
import { declaresField } from '../crd/declared-fields.ts';
import { rootSchema } from '../crd/schema.ts';
import { compareVersionAge, versionIn } from '../crd/versions.ts';
import { missingApisIn, type MissingApi } from '../flux/missing-apis.ts';
import type { ClusterCrd, ClusterCrds } from './cluster-crds.ts';
import type { Deployer } from './deployers.ts';

export interface FailedApply extends MissingApi {
  readonly deployer: Deployer;
  /** The kind's CRD, unless the cluster has none. */
  readonly crd: string | null;
  /** A served version that has the field, if it is only the objects' managedFields that name `apiVersion`. */
  readonly migrateTo?: string;
}

type Lack = Omit<FailedApply, 'deployer'>;

function versionsWith(field: string, crd: ClusterCrd): string[] {
  const { spec } = crd.read();
  return spec.versions.filter((version) => declaresField(rootSchema(spec, version), field)).map(({ name }) => name);
}

async function lackOf(missing: MissingApi, cluster: ClusterCrds): Promise<Lack[]> {
  const crd = cluster.crdsOfKind(missing.kind).find(({ group }) => group === groupOf(missing));
  // A kind that is served without a CRD is built in.
  if (!crd) return (await cluster.servedVersionsOf(missing)).length > 0 ? [] : [{ ...missing, crd: null }];
  const version = versionIn(missing);
  const isServed = crd.served.includes(version) && versionsWith(missing.field, crd).includes(version);
  return isServed ? [] : [{ ...missing, crd: crd.name }];
}

/** Finds the version that lacks a field which another version of the CRD has. */
function lackInOtherVersion({ kind, field }: MissingApi, crd: ClusterCrd): Lack[] {
  const withField = versionsWith(field, crd);
  const lacking = crd.versions.findLast((version) => !withField.includes(version));
  const target = [crd.storage, ...crd.served].find((version) => withField.includes(version));
  if (!lacking || !target) return [];
  // A migration helps only if it leaves an older version, and does not move the storage version back.
  const migrationHelps = compareVersionAge(lacking, target) < 0 && compareVersionAge(target, crd.storage) >= 0;
  const migrateTo = migrationHelps ? target : undefined;
  return [{ apiVersion: `${crd.group}/${lacking}`, kind, field, crd: crd.name, migrateTo }];
}

/** For an error that names only a kind, the deployer's inventory tells the group, and the version that is in Git. */
async function lacksOf(missing: MissingApi, { objects = [] }: Deployer, cluster: ClusterCrds): Promise<Lack[]> {
  if (missing.apiVersion) return lackOf(missing, cluster);
  const applied = [...new Set(objects.filter(({ kind }) => kind === missing.kind).map(({ apiVersion }) => apiVersion))];
  const crds = cluster.crdsOfKind(missing.kind);
  if (missing.field)
    return crds
      .filter(({ group }) => applied.length === 0 || applied.some((apiVersion) => apiVersion.startsWith(`${group}/`)))
      .flatMap((crd) => lackInOtherVersion(missing, crd));
  if (applied.length > 0)
    return (await Promise.all(applied.map((apiVersion) => lackOf({ ...missing, apiVersion }, cluster)))).flat();
  const isServed = (await cluster.servedResources()).some(({ kind }) => kind === missing.kind);
  return isServed ? [] : [{ ...missing, crd: crds[0]?.name ?? null }];
}

export async function findFailedApplies(deployers: readonly Deployer[], cluster: ClusterCrds): Promise<FailedApply[]> {
  const failed: FailedApply[] = [];
  for (const deployer of deployers) {
    const distinct = new Map(missingApisIn(deployer.error ?? '').map((api) => [JSON.stringify(api), api]));
    for (const missing of distinct.values())
      for (const lack of await lacksOf(missing, deployer, cluster)) failed.push({ ...lack, deployer });
  }
  return failed;
}
