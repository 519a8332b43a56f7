// Tells the inventory what a HelmRelease ships, and checks an owner's loss of a CRD before the CRD counts as orphaned.
import { helmReleaseOf, isAppliedByHelm } from '../../crd/marks.ts';
import { hasStatus } from '../../errors.ts';
import { isGuardOff, readConfig } from '../../flux/annotations.ts';
import { hasHelmRecord } from '../../flux/helm-storage.ts';
import { helmNamesOf, releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { Deployer, InventoryEntry } from '../../inventory/deployers.ts';
import { keyOf, type KubeObject } from '../../kube/objects.ts';
import type { AuditedRelease } from '../../audit/audited.ts';
import { GUARDED_OWNER_KINDS, forcesLastAttempt } from '../../flux/guard.ts';
import type { FluxObjects } from '../../inventory/flux-objects.ts';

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

/** Whether the guard covers the CRD's owner, and neither the owner nor the CRD has switched it off. */
export function isGuardedByOwner(
  { crd, owner }: InventoryEntry,
  { releases, appliers }: FluxObjects,
  guardCovers: (namespace: string) => boolean,
): boolean {
  if (!owner || owner.kind === 'other' || !GUARDED_OWNER_KINDS.includes(owner.kind)) return false;
  const isOwner = (kind: string, { metadata }: KubeObject): boolean =>
    kind === owner.kind && keyOf(metadata) === keyOf(owner);
  const release = releases.find((candidate) => isOwner('HelmRelease', candidate));
  const object = release ?? appliers.find(([kind, applier]) => isOwner(kind, applier))?.[1];
  if (!object || (release && forcesLastAttempt(release))) return false;
  return guardCovers(owner.namespace) && ![object.metadata, crd.metadata].some(isGuardOff);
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
