import type { ChartObject } from '../chart/collect.ts';
import type { Comparison } from '../crd/compare.ts';
import type { Change } from '../crd/diff.ts';
import type { Expectation } from '../crd/expectation.ts';
import type { ViolationCount } from '../crd/violation-counts.ts';
import type { Loss } from '../crd/losses.ts';
import type { CrdMetadata, Marks } from '../crd/types.ts';
import type { Narrowing } from '../crd/widen.ts';
import type { CrdWrite } from '../crd/write.ts';
import type { Migration } from './verdict.ts';

/** All that a plan rests on. */
export interface Facts {
  /** One for each CRD that the chart brings. */
  readonly crds: readonly CrdFacts[];
  /** The chart's other objects, with why they are not applied. */
  readonly leftOut: readonly LeftOut[];
  /** The live CRDs that carry the release's origin labels, shipped or not. */
  readonly owned: readonly { readonly metadata: CrdMetadata; readonly excluded: boolean }[];
  /** Whether `crds` has all that the templates render. */
  readonly rendered: boolean;
  /** Why it has not, if they were to be checked. */
  readonly renderFailures: readonly Failure[];
  /** Read if Helm has installed the release, and may have templated CRDs. */
  readonly uninstall?: Uninstall;
  /** Read if helm-controller would answer a failure of its next action with an uninstall. */
  readonly remediation?: Remediation;
}

/** What an uninstall would delete. */
export interface Deletion extends MaybeUnknown {
  /** The CRDs that Helm's manifest does not say to keep. */
  readonly unprotected: readonly string[];
  /** One object that would go with them. */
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
  /** Only the stored objects can tell whether it costs data. */
  readonly mayLoseData: boolean;
  /** Or whether it makes one of them invalid. */
  readonly stricter: boolean;
}

/** A source that cannot give a fact, or only a part of it, says so. What is unknown is no evidence of harm. */
export interface MaybeUnknown {
  /** What is not known, as in "whether the API server accepts the CRDs". */
  readonly unknown?: string;
}

export interface CrdFacts {
  readonly name: string;
  readonly templated: boolean;
  /** Set for a further copy, which this applies after ours, and which is only checked. */
  readonly appliedBy?: 'hook' | 'helm';
  /** `crds.exclude` names it, and yet `appliedBy` may apply it. */
  readonly excluded?: boolean;
  readonly copy: Marks & { readonly digest: string };
  /** A post-renderer may change the CRD and could not be run, so our copy need not be Helm's. */
  readonly postRendered?: boolean;
  /** Its template asks the cluster for it, which our render cannot. */
  readonly lookedUp?: boolean;
  readonly placeholderBundle?: boolean;
  /** This very copy was seen in the cluster before, so a difference is drift. */
  readonly wasCurrent?: boolean;
  /** It was last seen while it was being deleted. */
  readonly wasTerminating?: boolean;
  /** Restoring it has failed to stick too often, and is paused. */
  readonly contested?: boolean;
  /** A migration of its objects that is at work for these inputs, or has ended. */
  readonly migration?: { readonly running: Migration; readonly first: boolean } | { readonly ended: true };
  readonly live?: LiveFacts;

  // These are read only when a rule needs them.
  /** The other HelmRelease that the live CRD's labels name. */
  readonly otherOwner?: MaybeUnknown & {
    readonly exists: boolean;
    readonly excludes: boolean;
    readonly ships?: boolean;
  };
  readonly objects?: MaybeUnknown & ObjectLosses & { readonly own: OwnObjects };
  readonly usage?: MaybeUnknown & { readonly depth: UsageDepth } & (Usage | { readonly failure: string });
  readonly validity?: Validity;
  /** From the chart's templates: whether a hook may write CRDs, and the versions of its objects of this kind. */
  readonly rendered?: { readonly hookMayWriteCrds: boolean; readonly versions: readonly string[] };
  readonly conversion?: MaybeUnknown & { readonly failure?: string };
  readonly content?: Content;
  /** The API server has rejected a wide form, as invalid or too large. */
  readonly wideRejected?: boolean;
  readonly dryRun?: MaybeUnknown & ({ readonly changesSpec: boolean } | { readonly rejection: string });
}

export type ObjectLosses = { readonly losses: readonly Loss[]; readonly exist: boolean } | { readonly failure: string };

/** The stored objects that a change makes invalid. */
export type Validity = { readonly findings: readonly ViolationCount[] } | { readonly failure: string };

/** `any` only asks whether there is an object, and leaves the lists of `Usage` empty. */
export type UsageDepth = 'any' | 'all';

/** Who depends on the versions that the chart retires. */
export interface Usage {
  readonly count: number;
  /** The objects whose managedFields name a version. */
  readonly named: readonly { readonly version: string; readonly count: number; readonly objects: readonly string[] }[];
  /** The other HelmReleases that have deployed an object in a version. */
  readonly users: readonly { readonly version: string; readonly releases: readonly string[] }[];
}

/** How the release's own objects count in a check. */
export type OwnObjects = 'count' | 'exempt' | 'exempt-if-dropped';

/** The form in which a CRD is written. */
export type Shape =
  | { readonly kind: 'chart' }
  /** The chart's, with what the running release or a rollback may need of the live one. */
  | { readonly kind: 'wide'; readonly holdStorage: boolean }
  /** The chart's, with only the paths and versions that are in use. */
  | ({ readonly kind: 'narrow' } & Narrowing)
  /** The live one, with the paths that someone else took out. */
  | { readonly kind: 'put-back' };

export interface Content {
  readonly shape: Shape;
  /** It has more than the chart's copy. */
  readonly isWidened: boolean;
  /** This write only stops serving the versions that the next one removes. */
  readonly onlyUnserves: boolean;
  /** Against the live CRD. */
  readonly same: boolean;
  readonly changes: readonly Change[];
  /** Versions that stay served until Helm has succeeded. */
  readonly retiring: readonly string[];
  readonly spec: string;
  readonly dropsWebhook: boolean;
  readonly expectation: Expectation;
}

export interface LiveFacts {
  readonly metadata: CrdMetadata;
  /** Its deletion has lasted longer than it takes when nothing stands in the way. */
  readonly stuck?: boolean;
  /** A later version of the chart wrote it. */
  readonly fromLaterChart?: boolean;
  /** The chart that wrote it is later than the one that Helm has deployed. */
  readonly awaitsSuccess?: boolean;
  /** Someone else has just taken paths out of it. */
  readonly narrowedByOthers?: boolean;
  /** Those paths are back in a templated CRD, and `diffToChart` is against what it was narrowed to. */
  readonly fieldsPutBack?: boolean;
  /** Set while it is not established. Without a valid bundle it never will be, until an injector runs. */
  readonly unserved?: { readonly expectation: Expectation; readonly lacksBundle: boolean };
  /** Against the chart's copy. */
  readonly diffToChart: Difference;
}

/** A costly fact that is yet to be read. */
export type Need =
  | { readonly need: 'other-owner' | 'other-owner-chart' | 'rendered' | 'validity' }
  /** Whether the webhook converts the stored objects to this version. */
  | { readonly need: 'conversion'; readonly to: string }
  | { readonly need: 'usage'; readonly depth: UsageDepth }
  | { readonly need: 'objects'; readonly own: OwnObjects }
  | { readonly need: 'content'; readonly shape: Shape }
  | { readonly need: 'dry-run'; readonly write: CrdWrite };
