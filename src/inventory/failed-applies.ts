// Finds the HelmReleases and appliers that fail because the cluster lacks a custom kind, a version of one, or a field.
import { groupOf } from '../chart/manifests.ts';
import { declaresField } from '../crd/declared-fields.ts';
import { rootSchema } from '../crd/schema.ts';
import { versionOf } from '../crd/versions.ts';
import { missingApisIn, missingApisOf, type MissingApi } from '../flux/missing-apis.ts';
import { conditionOf } from '../flux/types.ts';
import type { ServedResource } from '../kube/discovery.ts';
import type { NamedClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import type { FluxObjects } from './flux-objects.ts';

export interface FailedApply extends MissingApi {
  readonly deployer: NamedClaim;
  /** The kind's CRD, unless the cluster has none. */
  readonly crd: string | null;
}

/** Whatever has `spec.kubeConfig` fails for the CRDs of another cluster, and is left out. */
function reportedBy({ releases, appliers }: FluxObjects): Omit<FailedApply, 'crd'>[] {
  const ofAppliers = appliers.map(([kind, applier]) => {
    const { status, message = '' } = conditionOf(applier, 'Ready') ?? {};
    return [kind, applier, status === 'False' ? missingApisIn(message) : []] as const;
  });
  const ofReleases = releases.map((release) => ['HelmRelease', release, missingApisOf(release)] as const);
  return [...ofReleases, ...ofAppliers].flatMap(([kind, { metadata, spec }, missing]) => {
    const deployer = { kind, namespace: metadata.namespace ?? '', name: metadata.name };
    const distinct = new Map(missing.map((api) => [JSON.stringify(api), { ...api, deployer }]));
    return spec.kubeConfig ? [] : [...distinct.values()];
  });
}

function serves(crd: ClusterCrd, { apiVersion, field }: MissingApi): boolean {
  const { spec } = crd.read();
  const version = versionOf(spec, apiVersion.replace(/^.*\//, ''));
  return version?.served === true && declaresField(rootSchema(spec, version), field);
}

/** A status stays as it is until Flux tries again, so a failure counts only if the cluster still lacks what it names. */
export async function findFailedApplies(
  flux: FluxObjects,
  crds: readonly ClusterCrd[],
  servedResources: () => Promise<ServedResource[]>,
): Promise<FailedApply[]> {
  const failed: FailedApply[] = [];
  for (const failure of reportedBy(flux)) {
    const isOfKind = (group: string, kind: string): boolean => group === groupOf(failure) && kind === failure.kind;
    const crd = crds.find(({ group, names }) => isOfKind(group, names.kind));
    // A kind that is served without a CRD is built in.
    const isLacking = crd
      ? !serves(crd, failure)
      : !(await servedResources()).some(({ group, kind }) => isOfKind(group, kind));
    if (isLacking) failed.push({ ...failure, crd: crd?.name ?? null });
  }
  return failed;
}
