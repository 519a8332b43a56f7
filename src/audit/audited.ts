// What `audit` and `status` read about a cluster. src/observe/audit fills these types, and the rules find faults in them.
import type { ViolationCount } from '../crd/violation-counts.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { ClusterCrd } from '../inventory/cluster-crds.ts';
import type { FailedApply } from '../inventory/failed-applies.ts';
import type { Gap } from '../inventory/gaps.ts';
import type { InventoryEntry, Shipment } from '../inventory/deployers.ts';
import type { CrdObjects } from '../inventory/objects.ts';
import type { JsonObject } from '../json.ts';
import type { PlannedChange } from '../plan/plan.ts';
import type { ApiKind } from '../chart/manifests.ts';

/** One release's copy of a CRD. */
export interface ShippedCrd extends Shipment {
  readonly name: string;
  readonly live?: ClusterCrd;
  /** What the live CRD lacks of this copy. Absent if the two were not compared. */
  readonly lacks?: readonly PlannedChange[];
}

export interface AuditedChart {
  readonly name: string;
  readonly version: string;
  /** The version that the release's source has now, if the chart was downloaded. */
  readonly sourceVersion?: string;
  readonly cluster: string;
  /** False if Helm has deployed nothing yet, and this is the chart that it is to install. */
  readonly deployed: boolean;
  readonly values: JsonObject;
  readonly crds: readonly ShippedCrd[];
  /** False if the release may ship more than `crds`: a part of the chart was not read, or another chart is on its way. */
  readonly isComplete: boolean;
  /** The chart has dependencies, and was not downloaded to find their CRDs. */
  readonly skipsSubcharts: boolean;
  /** helm-controller's next upgrade is known to overwrite the CRDs of crds/. */
  readonly fluxOverwritesCrds: boolean;
}

/** A kind of object in Helm's record, in an API version that the cluster does not serve. */
export interface UnservedKind extends ApiKind {
  /** The kind's CRD, if that still serves another version. */
  readonly crd?: ClusterCrd;
}

/** Objects that the chart would render now, and that Helm has not deployed. */
export interface UnrenderedObjects {
  readonly crd: string;
  readonly kind: string;
  readonly count: number;
}

export interface AuditedRelease {
  /** The HelmRelease, as `namespace/name`. */
  readonly release: string;
  readonly helmRelease: HelmRelease;
  readonly gaps: readonly Gap[];
  /** Absent if nothing could be compared. */
  readonly chart?: AuditedChart;
  readonly unserved?: readonly UnservedKind[];
  readonly unrendered?: readonly UnrenderedObjects[];
  /** The kind of each custom resource that Helm has deployed. */
  readonly objects?: readonly ApiKind[];
  /** Set if Helm's record may not be read, and the HelmRelease has no `status.inventory` to stand in for it. */
  readonly recordGap?: Gap;
  /** The value that makes the chart keep its CRDs, as in `crds.keep: true`. It is only looked for where it is needed. */
  readonly keepValue?: string;
}

/** A live CRD with its owner, its shippers and its objects. */
export interface AuditedCrd extends InventoryEntry, CrdObjects {
  readonly violations: readonly ViolationCount[];
  /** The sidecar's guard would refuse a deletion that takes objects with it. */
  readonly isGuarded: boolean;
}

export interface AuditedCluster {
  /** The releases to report on. */
  readonly releases: readonly AuditedRelease[];
  /** The releases of other namespaces, which are read because they may ship the same CRDs. */
  readonly otherReleases: readonly AuditedRelease[];
  /** The CRDs to report on. Those of other clusters are among them if a release ships them. */
  readonly crds: readonly AuditedCrd[];
  /** The failures of the HelmReleases and appliers to report on, and those that the CRDs to report on cause. */
  readonly failedApplies: readonly FailedApply[];
  /** What could not be read of the cluster as a whole. */
  readonly gaps: readonly Gap[];
  /** False if the user may list HelmReleases only in the namespace to report on. */
  readonly listsAllNamespaces: boolean;
}
