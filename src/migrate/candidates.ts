// Finds the CRDs that `flux-crds migrate --all` has to look at.
import type { LiveCrd } from '../crd/types.ts';
import { nearestServed, storageOf } from '../crd/versions.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath } from '../kube/objects.ts';

/**
 * A CRD that is being deleted, or that was never established, has no objects to keep. If a CRD serves no version, nobody
 * can apply its objects, so only an old version in `status.storedVersions` matters.
 */
function mayNeedMigration({ metadata, spec, status }: LiveCrd): boolean {
  const isEstablished = status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True');
  if (metadata.deletionTimestamp || !isEstablished) return false;
  const storesOldVersion = (status?.storedVersions ?? []).some((version) => version !== storageOf(spec));
  return storesOldVersion || nearestServed(spec) !== undefined;
}

/** Lists the cluster's CRDs, without those that cannot need a migration. */
export async function listCandidates(client: KubeClient): Promise<string[]> {
  const names: string[] = [];
  for await (const { items } of client.pages<LiveCrd>(crdPath()))
    names.push(...(items ?? []).filter(mayNeedMigration).map(({ metadata }) => metadata.name));
  return names;
}
