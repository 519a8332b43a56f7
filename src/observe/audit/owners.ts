// Tells the inventory what a HelmRelease ships, and checks an owner's loss of a CRD before the CRD counts as orphaned.
import type { AuditedRelease } from '../../audit/audited.ts';
import { helmReleaseOf, isAppliedByHelm } from '../../crd/marks.ts';
import { unlessForbidden } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { hasHelmRecord } from '../../flux/helm-storage.ts';
import { helmErrorOf } from '../../flux/missing-apis.ts';
import { helmNamesOf, releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { Deployer, InventoryEntry } from '../../inventory/deployers.ts';
import { keyOf } from '../../kube/objects.ts';

export function releaseAsDeployer({ helmRelease, chart, objects }: AuditedRelease): Deployer {
  const { metadata, spec } = helmRelease;
  return {
    kind: 'HelmRelease',
    namespace: metadata.namespace,
    name: metadata.name,
    chart: chart && `${chart.name}@${chart.version}`,
    shipments: new Map(chart?.crds.flatMap((crd) => (crd.live ? [[crd.live.metadata.uid, crd]] : []))),
    isComplete: chart?.isComplete ?? false,
    object: helmRelease,
    ...(!spec.kubeConfig && { objects, error: helmErrorOf(helmRelease) }),
  };
}

/** The audit does not look at the CRDs that these annotations name, so it cannot tell whether the release ships them. */
function isIgnoredBy(release: HelmRelease, { crd }: InventoryEntry): boolean {
  const { exclusion, templates } = readConfig(release);
  return exclusion.match(crd.name) !== undefined || (templates === 'ignore' && isAppliedByHelm(crd.metadata));
}

/**
 * Gives a CRD that seems orphaned back to an owner in two cases: its HelmRelease tells flux-crds to ignore it, or Helm
 * still has its release. Helm does if the HelmRelease was deleted while suspended, or is in another cluster.
 */
export async function withRemainingOwner(
  listed: InventoryEntry,
  releases: readonly HelmRelease[],
): Promise<InventoryEntry> {
  const { formerOwner, ...entry } = listed;
  if (formerOwner?.kind !== 'HelmRelease') return listed;
  const release = releases.find((other) => releaseKey(other) === keyOf(formerOwner));
  const deployer = entry.labelled.find(({ kind }) => kind === 'HelmRelease');
  if (release && isIgnoredBy(release, entry)) return { ...entry, owner: formerOwner, deployer };

  const helm = helmReleaseOf(entry.crd.metadata);
  if (!helm || (release && helmNamesOf(release).helmName === helm.name)) return listed;
  for (const namespace of new Set([formerOwner.namespace, helm.namespace]))
    if (await hasHelmRecord(entry.crd.client, namespace, helm.name).catch(unlessForbidden))
      return { ...entry, owner: { kind: 'Helm', ...helm } };
  return listed;
}
