// Joins a cluster's CRDs with the HelmReleases and Kustomizations that ship them, and decides who owns each.
import type { Marks } from '../crd/types.ts';
import { claimsOn, describeClaim, type Claim, type NamedClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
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

export interface InventoryEntry {
  readonly crd: ClusterCrd;
  readonly shippers: readonly Shipper[];
  readonly owner?: Claim;
  /** The deployer that installed a CRD which nothing ships any more. `exists` tells whether that deployer is still there. */
  readonly formerOwner?: NamedClaim & { readonly exists: boolean };
}

export interface Deployers {
  readonly all: readonly Deployer[];
  /** Tells whether `all` would have this claim's deployer if it existed. A list may be forbidden, or of another cluster. */
  wouldList(claim: NamedClaim, crd: ClusterCrd): boolean;
}

type Ownership = Pick<InventoryEntry, 'owner' | 'formerOwner'>;

/** Controllers such as Crossplane and Gatekeeper copy an object's labels to the CRD that they generate from it. */
function generatorOf({ metadata }: ClusterCrd): Claim | undefined {
  const [reference] = metadata.ownerReferences ?? [];
  return reference && { kind: 'other', description: `${reference.kind} ${reference.name}` };
}

function ownershipOf(
  crd: ClusterCrd,
  shippers: readonly Shipper[],
  deployers: Deployers,
  byName: ReadonlyMap<string, Deployer>,
): Ownership {
  const generator = shippers.length === 0 ? generatorOf(crd) : undefined;
  if (generator) return { owner: generator };

  const claims = claimsOn(crd.metadata, shippers.find(({ marks }) => marks)?.marks);
  const isFluxRelease = claims.some(({ kind }) => kind === 'HelmRelease');
  let formerOwner: Ownership['formerOwner'];
  for (const claim of claims) {
    // Helm's own annotations on the CRD of a HelmRelease only repeat that release's claim.
    if (claim.kind === 'Helm' && isFluxRelease) continue;
    if (claim.kind === 'Helm' || claim.kind === 'other') return { owner: claim };
    const deployer = byName.get(describeClaim(claim));
    const mayShip = deployer
      ? deployer.shipments.has(crd.metadata.uid) || !deployer.isComplete
      : !deployers.wouldList(claim, crd);
    if (mayShip) return { owner: claim };
    formerOwner ??= { ...claim, exists: deployer !== undefined };
  }
  if (shippers.length === 0) return { formerOwner };
  // No mark names a shipper, so a CRD has an owner only if there is no choice.
  return { owner: shippers.length === 1 ? shippers[0]?.deployer : undefined };
}

export function inventoryOf(crds: readonly ClusterCrd[], deployers: Deployers): InventoryEntry[] {
  const byName = new Map(deployers.all.map((deployer) => [describeClaim(deployer), deployer]));
  const shipped = deployers.all.flatMap((deployer) =>
    [...deployer.shipments].map(([uid, shipment]) => ({ ...shipment, uid, deployer })),
  );
  const shippersByUid = Map.groupBy(shipped, ({ uid }) => uid);
  return crds.map((crd) => {
    const shippers = shippersByUid.get(crd.metadata.uid) ?? [];
    return { crd, shippers, ...ownershipOf(crd, shippers, deployers, byName) };
  });
}
