// Fills the inventory from a cluster's HelmReleases and appliers, and decides who owns each live CRD.
import { groupOf, type ApiKind } from '../chart/manifests.ts';
import type { Marks } from '../crd/types.ts';
import type { CrdOwner } from '../flux/guard.ts';
import { CRDS } from '../kube/objects.ts';
import { claimsOn, describeClaim, type NamedClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import { Inventory, type GroupKind } from './inventory.ts';
import { ownershipOf, standingOfDeployer, type Ownership, type Standing } from './ownership.ts';

/** The way in which a deployer ships one CRD. */
export interface Shipment {
  /** `manifest` stands for a plain manifest, as a Kustomization applies it. */
  readonly via: 'crds' | 'template' | 'hook' | 'manifest';
  /** Removing the deployer, or taking the CRD out of it, deletes the CRD with all its objects. */
  readonly deletes: boolean;
  /** The labels and annotations of the shipped copy, if they are known. */
  readonly marks?: Marks;
}

/** A HelmRelease, a Kustomization, a ResourceSet or a FluxInstance. Any of them may ship CRDs, and apply their objects. */
export interface Deployer extends NamedClaim {
  /** The chart of a HelmRelease, as `NAME@VERSION`. */
  readonly chart?: string;
  /** The live CRDs that the deployer ships, by uid. Two kubeconfigs may name one cluster, so a name would not do. */
  readonly shipments: ReadonlyMap<string, Shipment>;
  /** False if the deployer may ship further CRDs, because it is not ready or could not be read in full. */
  readonly isComplete: boolean;
  readonly object: CrdOwner['object'];
  /** Why an applier cannot be read in full, if it has a shape that flux-crds does not know. */
  readonly unsupported?: string;
  /** The kind of each custom resource that the deployer has applied. Absent if it deploys to another cluster. */
  readonly objects?: readonly ApiKind[];
  /** The error of the deployer's last apply. Absent if it deploys to another cluster. */
  readonly error?: string;
}

export interface Shipper extends Shipment {
  readonly deployer: Deployer;
}

export interface AppliedResource extends ApiKind, GroupKind {
  readonly deployer: Deployer;
}

export interface InventoryEntry extends Ownership {
  readonly crd: ClusterCrd;
  readonly shippers: readonly Shipper[];
  /** The CRD's objects that deployers apply. */
  readonly applied: readonly AppliedResource[];
  /** The owner, if it is one of the deployers. */
  readonly deployer?: Deployer;
  /** The deployers that the CRD's labels name, whether or not they still ship it. */
  readonly labelled: readonly Deployer[];
}

/** The group of a CRD has a dot. */
export const mayBeCustomResource = (kind: ApiKind): boolean => groupOf(kind).includes('.') && kind.apiVersion !== CRDS;

function ownershipAmong(
  shippers: readonly Shipper[],
  { metadata }: ClusterCrd,
  standingOf: (claim: NamedClaim) => Standing,
): Ownership {
  const [generator] = metadata.ownerReferences ?? [];
  // Controllers such as Crossplane and Gatekeeper copy an object's labels to the CRD that they generate from it.
  if (generator && shippers.length === 0)
    return { owner: { kind: 'other', description: `${generator.kind} ${generator.name}` } };
  const ownership = ownershipOf({ live: metadata, shipped: shippers.find(({ marks }) => marks)?.marks }, standingOf);
  if (ownership.owner || shippers.length === 0) return ownership;
  // No mark names a shipper, so the CRD has an owner only if there is no choice.
  return { owner: shippers.length === 1 ? shippers[0]?.deployer : undefined };
}

/** `wouldList` tells whether `deployers` would have a claim's deployer if it existed, as a forbidden list would not. */
export function inventoryOf(
  crds: readonly ClusterCrd[],
  deployers: readonly Deployer[],
  wouldList: (claim: NamedClaim, crd: ClusterCrd) => boolean,
): InventoryEntry[] {
  const inventory = new Inventory<Shipper, AppliedResource>();
  for (const deployer of deployers) {
    for (const [uid, shipment] of deployer.shipments) inventory.addCopy(uid, { ...shipment, deployer });
    for (const object of deployer.objects ?? []) inventory.addObject({ ...object, group: groupOf(object), deployer });
  }
  const byName = new Map(deployers.map((deployer) => [describeClaim(deployer), deployer]));
  return crds.map((crd) => {
    const shippers = inventory.copiesOf(crd.metadata.uid);
    const { owner, formerOwner } = ownershipAmong(shippers, crd, (claim) => {
      const deployer = byName.get(describeClaim(claim));
      if (deployer) return standingOfDeployer(deployer.shipments.has(crd.metadata.uid), deployer);
      return wouldList(claim, crd) ? 'gone' : 'owns';
    });
    const applied = inventory.objectsOf({ group: crd.group, kind: crd.names.kind });
    const labelled = claimsOn(crd.metadata).flatMap((claim) => byName.get(describeClaim(claim)) ?? []);
    return {
      crd,
      shippers,
      applied,
      labelled,
      owner,
      formerOwner,
      deployer: owner && byName.get(describeClaim(owner)),
    };
  });
}
