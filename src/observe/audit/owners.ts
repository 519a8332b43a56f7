// Tells the inventory what a HelmRelease ships, and checks an owner's loss of a CRD before the CRD counts as orphaned.
import { helmReleaseOf, isAppliedByHelm } from '../../crd/marks.ts';
import { hasStatus } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { hasHelmRecord } from '../../flux/helm-storage.ts';
import { helmNamesOf, releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { Deployer, InventoryEntry } from '../../inventory/inventory.ts';
import { keyOf } from '../../kube/objects.ts';
import type { AuditedRelease } from '../../audit/audited.ts';

export function releaseAsDeployer({ helmRelease, chart, usersOf }: AuditedRelease): Deployer {
  const { namespace, name } = helmRelease.metadata;
  return {
    kind: 'HelmRelease',
    namespace,
    name,
    chart: chart && `${chart.name}@${chart.version}`,
    shipments: new Map(chart?.crds.flatMap((crd) => (crd.live ? [[crd.live.metadata.uid, crd]] : []))),
    isComplete: chart?.isComplete ?? false,
    // The objects of a release with a kubeconfig are in another cluster.
    usersOf: (crd) => (helmRelease.spec.kubeConfig ? [] : (usersOf?.(crd) ?? [])),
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
  entry: InventoryEntry,
  releases: readonly HelmRelease[],
): Promise<InventoryEntry> {
  const { crd, shippers, formerOwner } = entry;
  if (formerOwner?.kind !== 'HelmRelease') return entry;
  const release = releases.find((other) => releaseKey(other) === keyOf(formerOwner));
  if (release && isIgnoredBy(release, entry)) return { crd, shippers, owner: formerOwner };

  const helm = helmReleaseOf(crd.metadata);
  if (!helm || (release && helmNamesOf(release).helmName === helm.name)) return entry;
  for (const namespace of new Set([formerOwner.namespace, helm.namespace])) {
    const hasRecord = await hasHelmRecord(crd.client, namespace, helm.name).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
    });
    if (hasRecord) return { crd, shippers, owner: { kind: 'Helm', ...helm } };
  }
  return entry;
}
