// Joins a cluster's CRDs with the HelmReleases and Kustomizations that ship them, and decides who owns each.
import type { Marks } from '../crd/types.ts';
import { describeClaim, type NamedClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import { ownershipOf, standingOfDeployer, type Ownership, type Standing } from './ownership.ts';
import type { GroupKind, User } from './users.ts';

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
  usersOf(crd: GroupKind): User[];
}

export interface Shipper extends Shipment {
  readonly deployer: Deployer;
}

export interface InventoryEntry extends Ownership {
  readonly crd: ClusterCrd;
  readonly shippers: readonly Shipper[];
}

export interface Deployers {
  readonly all: readonly Deployer[];
  /** Tells whether `all` would have this claim's deployer if it existed. A list may be forbidden, or of another cluster. */
  wouldList(claim: NamedClaim, crd: ClusterCrd): boolean;
}

export function inventoryOf(crds: readonly ClusterCrd[], deployers: Deployers): InventoryEntry[] {
  const byName = new Map(deployers.all.map((deployer) => [describeClaim(deployer), deployer]));
  const shipped = deployers.all.flatMap((deployer) =>
    [...deployer.shipments].map(([uid, shipment]) => ({ ...shipment, uid, deployer })),
  );
  const shippersByUid = Map.groupBy(shipped, ({ uid }) => uid);
  return crds.map((crd): InventoryEntry => {
    const { uid, ownerReferences: [generator] = [] } = crd.metadata;
    const shippers = shippersByUid.get(uid) ?? [];
    // Controllers such as Crossplane and Gatekeeper copy an object's labels to the CRD that they generate from it.
    if (generator && shippers.length === 0)
      return { crd, shippers, owner: { kind: 'other', description: `${generator.kind} ${generator.name}` } };

    const standingOf = (claim: NamedClaim): Standing => {
      const deployer = byName.get(describeClaim(claim));
      if (deployer) return standingOfDeployer(deployer.shipments.has(uid), deployer);
      return deployers.wouldList(claim, crd) && claim.kind !== 'Helm' ? 'gone' : 'owns';
    };
    const marks = shippers.find((shipper) => shipper.marks)?.marks;
    const ownership = ownershipOf({ live: crd.metadata, shipped: marks }, standingOf);
    if (ownership.owner || shippers.length === 0) return { crd, shippers, ...ownership };
    // No mark names a shipper, so the CRD has an owner only if there is no choice.
    return { crd, shippers, owner: shippers.length === 1 ? shippers[0]?.deployer : undefined };
  });
}
