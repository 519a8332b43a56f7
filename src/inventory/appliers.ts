// Reads which CRDs a Kustomization, a ResourceSet or a FluxInstance has applied, and whether it would delete them. Each
// of these appliers lists its objects in `status.inventory`.
import { CRD_KIND } from '../chart/collect.ts';
import { deletesWithItself, isProtectedFromPruning, prunes, type ApplierKind } from '../flux/apply-settings.ts';
import { appliedObjectsOf, type Kustomization } from '../flux/kustomizations.ts';
import { conditionOf } from '../flux/types.ts';
import { claimsOn, describeClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import type { Deployer, Shipment } from './deployers.ts';
import { usersAmongKustomizations } from './users.ts';

export { APPLIER_KINDS, type ApplierKind } from '../flux/apply-settings.ts';

/** A ResourceSet and a FluxInstance have their inventory and conditions in the same form as a Kustomization. */
export type Applier = Kustomization;

export function applierAsDeployer(
  kind: ApplierKind,
  applier: Applier,
  crds: ReadonlyMap<string, ClusterCrd>,
): Deployer {
  const { namespace = '', name } = applier.metadata;
  const id = { kind, namespace, name };
  // The inventory of a Kustomization with a kubeconfig lists the objects of another cluster.
  if (applier.spec.kubeConfig) return { ...id, shipments: new Map(), isComplete: false, usersOf: () => [] };

  const deletes = prunes(applier.spec) || deletesWithItself(applier.spec);
  const shipments = new Map<string, Shipment>();
  for (const object of appliedObjectsOf(applier)) {
    const metadata = object.kind === CRD_KIND ? crds.get(object.name)?.metadata : undefined;
    if (!metadata) continue;
    // An applier deletes only the objects that still have its labels.
    const hasLabels = claimsOn(metadata).map(describeClaim).includes(describeClaim(id));
    const isAtRisk = deletes && hasLabels && !isProtectedFromPruning(kind, metadata);
    shipments.set(metadata.uid, { via: 'manifest', deletes: isAtRisk });
  }
  // A later Flux may keep its inventory in another form or place.
  const isInventoryReadable = applier.status?.inventory !== undefined && applier.unsupported === undefined;
  return {
    ...id,
    shipments,
    // The inventory is written only after an apply has succeeded, so it may lag while the applier is not ready.
    isComplete: conditionOf(applier, 'Ready')?.status === 'True' && isInventoryReadable,
    usersOf: (crd) => (kind === 'Kustomization' ? usersAmongKustomizations([applier], crd) : []),
  };
}
