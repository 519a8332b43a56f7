// The input of `plan`: what src/observe has read from a cluster or a checkout about one release and its CRDs. To
// "widen" a CRD is to apply the chart's copy while keeping the fields and versions that the chart drops. To "narrow" it
// is to remove those, once Helm has succeeded.
import type { ChartObject } from '../chart/collect.ts';
import type { Comparison } from '../crd/compare.ts';
import type { Change } from '../crd/diff.ts';
import type { Expectation } from '../crd/expectation.ts';
import type { ViolationCount } from '../crd/violation-counts.ts';
import type { Loss } from '../crd/losses.ts';
import type { OldVersions } from '../crd/old-versions.ts';
import type { CrdMetadata, Marks } from '../crd/types.ts';
import type { Narrowing } from '../crd/widen.ts';
import type { CrdWrite } from '../crd/write.ts';
import type { NamedClaim } from '../inventory/claims.ts';
import type { User } from '../inventory/users.ts';
import type { Migration, Refusal } from './verdict.ts';
import type { Retirement } from '../crd/retirement.ts';

export interface Facts {
  /** One entry for each CRD that the chart ships. */
  readonly crds: readonly CrdFacts[];
  /** The chart's objects that are not applied, each with the reason. */
  readonly leftOut: readonly LeftOut[];
  /** The CRDs of crds/ that helm-controller would create or overwrite, because the release lacks native Skip. */
  readonly writtenByFlux?: readonly string[];
  /** Without native Skip, this helm-controller also applies the objects of crds/ that are not CRDs. */
  readonly fluxAppliesOtherKinds?: boolean;
  /** The live CRDs that carry the release's origin labels, shipped or not. */
  readonly owned: readonly { readonly metadata: CrdMetadata; readonly excluded: boolean }[];
  /** Whether `crds` includes every CRD that the chart's templates render. */
  readonly rendered: boolean;
  /** Why the templates could not be rendered. Empty if they were rendered, or were not to be checked. */
  readonly renderFailures: readonly Failure[];
  /** Read if Helm has installed the release, and may have templated CRDs. */
  readonly uninstall?: Uninstall;
  /** Read if helm-controller would answer a failure of its next action with an uninstall. */
  readonly remediation?: Remediation;
  /** Set if the live CRDs are assumed and were not read. */
  readonly liveCrds?: MaybeUnknown;
}

/** What an uninstall would delete. */
export interface Deletion extends MaybeUnknown {
  /** The CRDs that Helm's manifest does not say to keep. */
  readonly unprotected: readonly string[];
  /** One object that would be deleted with those CRDs. */
  readonly inUse?: { readonly crd: string; readonly object: string };
  readonly failure?: Failure;
}

/** An uninstall of the release as Helm has stored it. */
export interface Uninstall extends Deletion {
  /** The setting whose change makes helm-controller uninstall first. */
  readonly reinstall: string | undefined;
}

/** An uninstall of the release as Helm is about to store it, after this action has failed. */
export interface Remediation extends Deletion {
  readonly action: 'install' | 'upgrade';
  /** The CRDs whose deletion the guard would refuse. They do not count among the `unprotected`. */
  readonly leftToGuard?: readonly string[];
}

export interface LeftOut extends Pick<ChartObject, 'status' | 'reason' | 'file' | 'templated'> {
  readonly kind: string;
  readonly name: string;
}

export interface Failure {
  readonly message: string;
  /** The same input would fail again. */
  readonly lasting: boolean;
}

/** A comparison without its schemas, so that the facts hold no parsed CRD. */
export interface Difference extends Omit<Comparison, 'inspections' | 'validations'> {
  /** The change loses data if a stored object uses one of the affected fields. */
  readonly mayLoseData: boolean;
  /** The change tightens validation, so a stored object may become invalid. */
  readonly stricter: boolean;
}

/** A cluster or a checkout that cannot give a whole fact says so here. An unknown fact is no evidence of harm. */
export interface MaybeUnknown {
  /** What is not known, as in "whether the API server accepts the CRDs". */
  readonly unknown?: string;
}

export interface CrdFacts {
  readonly name: string;
  readonly templated: boolean;
  /**
   * Set for a second copy of the CRD, which a hook or Helm applies after the sidecar's. Such a copy is only checked.
   */
  readonly appliedBy?: 'hook' | 'helm';
  /** `crds.exclude` names the CRD, and yet a hook or Helm may apply it. */
  readonly excluded?: boolean;
  readonly copy: Marks & { readonly digest: string };
  /** A post-renderer may change the CRD and could not be run, so Helm's copy may differ from this one. */
  readonly postRendered?: boolean;
  /** The CRD's template calls `lookup` for the CRD, and the sidecar renders without access to the cluster. */
  readonly lookedUp?: boolean;
  /** The `caBundle` of the chart's conversion webhook is a placeholder. */
  readonly placeholderBundle?: boolean;
  /** The guard keeps the fields in use when Helm or helm-controller applies this copy. Read only if the copy drops one. */
  readonly guarded?: boolean;
  /** This very copy was seen in the cluster before, so a difference is drift. */
  readonly wasCurrent?: boolean;
  /** The CRD was being deleted when it was last seen. */
  readonly wasTerminating?: boolean;
  /** Something else keeps changing the CRD, so drift correction is paused. */
  readonly contested?: boolean;
  /**
   * The migration of the CRD's objects that was started for the release's present inputs, running or ended. The objects
   * are not listed while it runs, so `leftBehind` is what the plan found that started it.
   */
  readonly migration?:
    | { readonly running: Migration; readonly first: boolean; readonly leftBehind?: LeftBehind }
    | { readonly ended: true };
  readonly live?: LiveFacts;

  // The facts below are costly, so each is read only after a rule has asked for it with a `Need`.
  /** The other HelmRelease that the live CRD's labels name. */
  readonly otherOwner?: MaybeUnknown & {
    readonly exists: boolean;
    readonly excludes: boolean;
    readonly ships?: boolean;
    /** The release is on its way to another chart or spec, which may bring what the CRD lacks. */
    readonly isUpgrading?: boolean;
    /** The release's `crds.force` is in effect under `CreateReplace`, so the release would take the CRD back. */
    readonly forces?: boolean;
  };
  /** The releases that the live CRD notes as its sharers, and that still exist. */
  readonly sharers?: readonly string[];
  /** For each other kind of owner that the live CRD's marks name, whether it is gone or Ready without the CRD. */
  readonly ownersGone?: Partial<Record<NamedClaim['kind'], boolean>>;
  readonly objects?: MaybeUnknown & ObjectLosses & { readonly own: OwnObjects };
  readonly usage?: MaybeUnknown & { readonly depth: UsageDepth } & (Usage | { readonly failure: string });
  /**
   * Read with `usage`: the live CRD serves the successor of a retired version only because a migration has added it.
   */
  readonly successorAdded?: boolean;
  /** Unlike `usage`, this fact never changes the verdict. */
  readonly managedFields?: ManagedFields | { readonly failure: string };
  readonly oldVersions?: OldVersions;
  readonly validity?: Validity;
  /** From the chart's templates: whether a hook may write CRDs, and the versions of the objects that Helm will create. */
  readonly rendered?: { readonly hookMayWriteCrds: boolean; readonly versions: readonly string[] };
  readonly conversion?: MaybeUnknown & { readonly failure?: string };
  readonly content?: WriteContent;
  /** The API server has rejected the widened CRD, as invalid or too large. */
  readonly wideRejected?: boolean;
  readonly dryRun?: MaybeUnknown & ({ readonly changesSpec: boolean } | { readonly rejection: string });
}

export type ObjectLosses = { readonly losses: readonly Loss[]; readonly exist: boolean } | { readonly failure: string };

/** The stored objects that a change makes invalid. */
export type Validity = { readonly findings: readonly ViolationCount[] } | { readonly failure: string };

/** `any` only asks whether there is an object, and leaves the lists of `Usage` empty. */
export type UsageDepth = 'any' | 'all';

/** A number of objects, with the first few of them as examples. */
export interface CountedObjects {
  readonly count: number;
  readonly objects: readonly string[];
}

/** The objects whose managedFields name an API version. */
export interface VersionUse extends CountedObjects {
  readonly version: string;
}

/** The objects that a client other than Flux has applied in one API version. */
export interface ClientUse extends VersionUse {
  readonly manager: string;
}

/** What the managedFields of all objects of a CRD show. */
export interface ManagedFields {
  readonly count: number;
  readonly named: readonly VersionUse[];
  readonly clients: readonly ClientUse[];
}

/** A Kustomization, or another HelmRelease, that applies objects of a CRD in one API version. */
export interface VersionUser extends Pick<User, 'kind' | 'version'> {
  /** As `namespace/name`. Absent if the release's identity may not read the user. */
  readonly name?: string;
  /** The Kustomization has `dependsOn`, so it may be waiting for the release that waits for it. */
  readonly hasDependencies?: boolean;
  /** Git has left the version, and only `dependsOn` keeps the Kustomization from applying that. */
  readonly hasMovedInGit?: boolean;
}

/** Those who will fail once the chart's copy of a CRD is in force, and whom the release does not wait for. */
export interface LeftBehind {
  readonly users: readonly Refusal[];
  readonly clients: readonly ClientUse[];
  /** The version to move to. Undefined if the chart serves none. */
  readonly to: string | undefined;
  /** The versions that stay served for someone behind a conversion webhook, each with the new fields that it lacks. */
  readonly lacking: Retirement['lacking'];
}

/** Who depends on the versions that the chart retires. */
export interface Usage extends ManagedFields {
  readonly users: readonly VersionUser[];
}

/**
 * Whether data in the release's own objects counts as a loss. With `exempt-if-dropped` it is excused only if the
 * chart's new copy of the object drops the field too.
 */
export type OwnObjects = 'count' | 'exempt' | 'exempt-if-dropped';

/** The form in which a CRD is written. */
export type WriteShape =
  | { readonly kind: 'chart' }
  /**
   * The chart's copy, plus what the running release or a rollback may need of the live CRD. With `holdStorage` the live
   * storage version stays.
   */
  | { readonly kind: 'wide'; readonly holdStorage: boolean }
  /** The chart's copy, plus only the live fields and versions that are still in use. */
  | ({ readonly kind: 'narrow' } & Narrowing)
  /** The live CRD of another release, plus what only this chart's copy has. */
  | { readonly kind: 'shared' };

/** What a write in one shape sends, and what it changes. */
export interface WriteContent {
  readonly shape: WriteShape;
  /** The spec has fields or versions that the chart's copy lacks. */
  readonly isWidened: boolean;
  /** This write only stops serving the versions that the next one removes. */
  readonly onlyUnserves: boolean;
  /** The live CRD already has this spec. */
  readonly same: boolean;
  readonly changes: readonly Change[];
  /** Versions that stay served until Helm has succeeded. */
  readonly retiring: readonly string[];
  /** The spec to apply, as JSON. */
  readonly spec: string;
  readonly dropsWebhook: boolean;
  /** How to tell that the API server serves the new spec. */
  readonly expectation: Expectation;
}

export interface LiveFacts {
  readonly metadata: CrdMetadata;
  /** The CRD's deletion has lasted longer than it takes when nothing blocks it. */
  readonly stuck?: boolean;
  /** A later version of the chart wrote the CRD. */
  readonly fromLaterChart?: boolean;
  /** The chart version that wrote the CRD is later than the one that Helm has deployed. */
  readonly awaitsSuccess?: boolean;
  /** Set while the CRD is not Established. If it lacks a valid `caBundle`, that lasts until a CA injector runs. */
  readonly unserved?: { readonly expectation: Expectation; readonly lacksBundle: boolean; readonly fault?: string };
  /** Empty if the CRD is known to match the chart's copy, and so was not read whole. */
  readonly storedVersions: readonly string[];
  /** `status.storedVersions` lacks the storage version. */
  readonly storageUnrecorded?: boolean;
  /** The chart drops the conversion webhook, and Helm's apply would fail on the `caBundle` that an injector owns. */
  readonly bundleBlocksHelm?: boolean;
  /** A sharer of the CRD may still run a chart other than the one that was read, so nothing is removed yet. */
  readonly sharerIsUnsettled?: boolean;
  /** `diffToChart` leads to a goal that differs from the chart's copy, as goal.ts explains. */
  readonly hasOtherGoal?: boolean;
  /** From the live CRD to the chart's copy. */
  readonly diffToChart: Difference;
}

/** A costly fact that is yet to be read. */
export type Need =
  | {
      readonly need:
        'other-owner' | 'other-owner-chart' | 'sharers' | 'rendered' | 'validity' | 'managed-fields' | 'old-versions';
    }
  | { readonly need: 'owner-gone'; readonly claim: NamedClaim }
  /** Whether the webhook converts the stored objects to this version. */
  | { readonly need: 'conversion'; readonly to: string }
  | { readonly need: 'usage'; readonly depth: UsageDepth }
  | { readonly need: 'objects'; readonly own: OwnObjects }
  | { readonly need: 'content'; readonly shape: WriteShape }
  | DryRunNeed;

export interface DryRunNeed {
  readonly need: 'dry-run';
  readonly write: CrdWrite;
  /** The write does the deployed release no harm, even if the API server then rejects another CRD of the chart. */
  readonly onlyWidens: boolean;
}
