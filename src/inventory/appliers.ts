// Reads which CRDs a Kustomization, a ResourceSet or a FluxInstance has applied, and whether it would delete them. Each
// of these appliers lists its objects in `status.inventory`.
import { CRD_KIND } from '../chart/collect.ts';
import type { Marks } from '../crd/types.ts';
import { appliedObjectsOf, type Kustomization } from '../flux/kustomizations.ts';
import { conditionOf } from '../flux/types.ts';
import { claimsOn, describeClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import type { Deployer, Shipment } from './inventory.ts';
import { usersAmongKustomizations } from './users.ts';

export const APPLIER_KINDS = ['Kustomization', 'ResourceSet', 'FluxInstance'] as const;
export type ApplierKind = (typeof APPLIER_KINDS)[number];

/** A ResourceSet and a FluxInstance have their inventory and conditions in the same form as a Kustomization. */
export type Applier = Kustomization;

/** The settings on an object that keep its applier from deleting it. The first is the one that is meant for that. */
const KUSTOMIZE_PROTECTIONS = { prune: 'disabled', reconcile: 'disabled', ssa: 'ignore' };
const OPERATOR_PROTECTIONS = { prune: 'disabled' };

function hasProtection({ labels, annotations }: Marks, group: string, protections: Record<string, string>): boolean {
  return Object.entries(protections).some(([name, value]) =>
    [labels, annotations].some((marks) => marks?.[`${group}/${name}`]?.toLowerCase() === value),
  );
}

function prunes(kind: ApplierKind, { spec }: Applier, marks: Marks): boolean {
  if (kind !== 'Kustomization') return !hasProtection(marks, 'fluxcd.controlplane.io', OPERATOR_PROTECTIONS);
  const deletesWithItself = spec.deletionPolicy === 'Delete' || spec.deletionPolicy === 'WaitForTermination';
  const deletes = spec.prune === true || deletesWithItself;
  return deletes && !hasProtection(marks, 'kustomize.toolkit.fluxcd.io', KUSTOMIZE_PROTECTIONS);
}

export function applierAsDeployer(
  kind: ApplierKind,
  applier: Applier,
  crds: ReadonlyMap<string, ClusterCrd>,
): Deployer {
  const { namespace = '', name } = applier.metadata;
  const id = { kind, namespace, name };
  // The inventory of a Kustomization with a kubeconfig lists the objects of another cluster.
  if (applier.spec.kubeConfig) return { ...id, shipments: new Map(), isComplete: false, usersOf: () => [] };

  const shipments = new Map<string, Shipment>();
  for (const object of appliedObjectsOf(applier)) {
    const metadata = object.kind === CRD_KIND ? crds.get(object.name)?.metadata : undefined;
    if (!metadata) continue;
    // An applier deletes only the objects that still have its labels.
    const hasLabels = claimsOn(metadata).map(describeClaim).includes(describeClaim(id));
    shipments.set(metadata.uid, { via: 'manifest', deletes: hasLabels && prunes(kind, applier, metadata) });
  }
  return {
    ...id,
    shipments,
    // The inventory is written only after an apply has succeeded, so it may lag while the applier is not ready.
    isComplete: conditionOf(applier, 'Ready')?.status === 'True' && applier.unsupported === undefined,
    usersOf: (crd) => (kind === 'Kustomization' ? usersAmongKustomizations([applier], crd) : []),
  };
}
