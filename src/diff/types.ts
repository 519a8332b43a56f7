// The result of `flux-crds diff`. Its JSON form is public API: fields may be added, and none is removed or renamed.
import type { Json } from '../json.ts';
import type { CommandResult } from '../plan/result.ts';
import type { CrdView, PlanView } from '../report/plan-view.ts';

export interface DiffView {
  readonly result: CommandResult;
  /** False if something changed that was not compared. */
  readonly complete: boolean;
  /** True if something has failed. `result` is then `error`, unless a refusal wins. */
  readonly error: boolean;
  /** How many objects of NEW were tried against their CRD, because the one or the other changes. */
  readonly objectsChecked: number;
  /** The new or edited objects that could not be tried, or not in full. They refuse nothing. */
  readonly notChecked: readonly NotCheckedView[];
  /** The releases that changed, or whose objects are affected. */
  readonly releases: readonly ReleaseView[];
  /** The Kustomizations whose CRDs changed, whose objects are affected, or that changed and could not be compared. */
  readonly kustomizations: readonly KustomizationView[];
  /** The number of releases that did not change. Null when two charts are compared. */
  readonly unchanged: number | null;
  /** The releases whose objects may be affected, and were not checked because their charts could not be rendered. */
  readonly notRendered: readonly { readonly release: string; readonly message: string }[];
  /** The Kustomizations and ResourceSets whose objects may be affected, and were not all read. `notFollowed` says why. */
  readonly notRead: readonly string[];
  /** The other parts of the checkouts that could not be read or known. `error` is true if NEW has broken the part. */
  readonly notFollowed: readonly { readonly subject: string; readonly message: string; readonly error: boolean }[];
}

export interface NotCheckedView {
  /** The kind with its API group, as in `Widget.shop.example.com`. */
  readonly kind: string;
  readonly objects: number;
  /** Either nothing that was read ships the kind's CRD, or a rule cannot be decided, as for a value that is not known. */
  readonly cause: 'no-crd' | 'unknown-value';
}

export interface ReleaseView extends Pick<PlanView, 'release' | 'result' | 'held' | 'unknown'> {
  readonly from: PlanView['chart'];
  readonly to: PlanView['chart'];
  /** False if some or all of the release's CRDs or objects could not be compared. `notes` says why. */
  readonly compared: boolean;
  /** True if that is for a failure, and not because only a cluster or an unreachable source has the answer. */
  readonly error: boolean;
  readonly crds: readonly CrdChangeView[];
  /** If several releases make the same change to a CRD, the first lists all its objects, and each other a few. */
  readonly objects: readonly ObjectView[];
  /** How many objects are affected, whether or not `objects` lists them. */
  readonly affected: number;
  /** How many objects of NEW were tried against each CRD that changes or is deleted, by the CRD's name. */
  readonly checked: Readonly<Record<string, number>>;
  /** The CRDs that Helm or kustomize-controller would delete. */
  readonly deleted: readonly string[];
  readonly notes: readonly string[];
}

export interface KustomizationView extends Omit<ReleaseView, 'release'> {
  /** `NAMESPACE/NAME`, or `the folder PATH` for a cluster's folder that no Kustomization in the checkout applies. */
  readonly kustomization: string;
}

/** What brings CRDs into a cluster. */
export type ShipperView = ReleaseView | KustomizationView;

export interface CrdChangeView extends CrdView {
  readonly defaults: readonly DefaultView[];
  /** The versions among `removed`. */
  readonly retired: readonly string[];
}

/** A default that changes. `from` is null if the field had none, and `to` is null if the field loses it. */
export interface DefaultView {
  readonly path: string;
  readonly from: Json;
  readonly to: Json;
}

/** An object in the checkout that the change would prune, reject or delete. */
export interface ObjectView {
  readonly object: string;
  readonly kind: string;
  /** The file in the checkout, or the template in the chart of `release`. */
  readonly file: string;
  /** `NAMESPACE/NAME` of the HelmRelease whose chart renders the object. */
  readonly release?: string;
  readonly message: string;
  /** Set if the object would be deleted, by Flux, by Helm, or with its Namespace or its CRD. `message` has the cause. */
  readonly deleted?: true;
  /** Set if the commit itself removes the deleted object. That refuses nothing, unless the object is a FluxInstance. */
  readonly removed?: true;
  /** The namespace in which NEW creates the deleted object again, without its data. */
  readonly movedTo?: string;
  /**
   * What to deploy first, in a commit of its own, to keep an object whose deletion is refused. An example is
   * `deletionPolicy: Orphan on Kustomization flux-system/apps`. For a CRD that is deleted, `notes` has the protection.
   */
  readonly protection?: string;
  /** Set if nothing ships the object's CRD. Such an object is named, and refuses nothing. */
  readonly withoutCrd?: true;
  /** Set if the object does not fit its CRD. These are the causes in `message`, with the fields that the CRD lacks apart. */
  readonly misfit?: {
    readonly crd: string;
    readonly undeclared: readonly string[];
    readonly violations: readonly string[];
  };
}
