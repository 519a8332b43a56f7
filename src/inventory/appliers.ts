// Reads which CRDs a Kustomization, a ResourceSet or a FluxInstance has applied, and whether it would delete them. Each
// of these appliers has its inventory and its conditions in the form of a Kustomization's.
import { CRD_KIND } from '../chart/collect.ts';
import type { ApiKind } from '../chart/manifests.ts';
import { deletesWithItself, isProtectedFromPruning, prunes, type ApplierKind } from '../flux/apply-settings.ts';
import { appliedObjectsOf, type AppliedObject, type Kustomization } from '../flux/kustomizations.ts';
import { conditionOf } from '../flux/types.ts';
import { claimsOn, describeClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import { mayBeCustomResource, type Deployer, type Shipment } from './deployers.ts';

export const apiKindOf = ({ group, version, kind }: AppliedObject): ApiKind => ({
  apiVersion: group ? `${group}/${version}` : version,
  kind,
});

export function applierAsDeployer(
  kind: ApplierKind,
  applier: Kustomization,
  crds: ReadonlyMap<string, ClusterCrd>,
): Deployer {
  const { metadata, spec, status, unsupported } = applier;
  const deployer = { kind, namespace: metadata.namespace ?? '', name: metadata.name, object: applier, unsupported };
  // The inventory of a Kustomization with a kubeconfig lists the objects of another cluster.
  if (spec.kubeConfig) return { ...deployer, shipments: new Map(), isComplete: false };

  const applied = appliedObjectsOf(applier);
  const mayDelete = prunes(spec) || deletesWithItself(spec);
  const shipments = new Map<string, Shipment>();
  for (const object of applied) {
    const live = object.kind === CRD_KIND ? crds.get(object.name)?.metadata : undefined;
    if (!live) continue;
    // An applier deletes only the objects that still have its labels.
    const hasLabels = claimsOn(live).map(describeClaim).includes(describeClaim(deployer));
    const deletes = mayDelete && hasLabels && !isProtectedFromPruning(kind, live);
    shipments.set(live.uid, { via: 'manifest', deletes });
  }
  const ready = conditionOf(applier, 'Ready');
  // A later Flux may keep its inventory in another form or place.
  const isInventoryReadable = status?.inventory !== undefined && unsupported === undefined;
  return {
    ...deployer,
    shipments,
    // The inventory is written only after an apply has succeeded, so it may lag while the applier is not ready.
    isComplete: ready?.status === 'True' && isInventoryReadable,
    objects: applied.map(apiKindOf).filter(mayBeCustomResource),
    error: ready?.status === 'False' ? ready.message : undefined,
  };
}
