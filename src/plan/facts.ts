import type { Entry } from '../chart/collect.ts';
import type { Comparison } from '../crd/compare.ts';
import type { Expectation } from '../crd/expectation.ts';
import type { Loss } from '../crd/losses.ts';
import type { CrdMetadata, Marks } from '../crd/types.ts';
import type { Write } from '../crd/write.ts';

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
  readonly renderFailures: readonly RenderFailure[];
}

export interface LeftOut extends Pick<Entry, 'status' | 'reason' | 'file' | 'templated'> {
  readonly kind: string;
  readonly name: string;
}

export interface RenderFailure {
  readonly message: string;
  /** The same input would fail again. */
  readonly lasting: boolean;
}

/** A comparison without its schemas, so that the facts hold no parsed CRD. */
export interface Difference extends Omit<Comparison, 'inspections'> {
  /** Only the stored objects can tell whether it costs data. */
  readonly suspect: boolean;
}

export interface CrdFacts {
  readonly name: string;
  readonly templated: boolean;
  /** The chart's copy. The digest is followed by `+VERSION` for each version that is retiring. */
  readonly copy: Marks & { readonly digest: string };
  /** Versions that stay served until Helm has succeeded. */
  readonly retiring: readonly string[];
  /** A post-renderer may change the CRD, so our copy need not be Helm's. */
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
  readonly live?: LiveFacts;

  // These are read only when a rule needs them.
  /** The other HelmRelease that the live CRD's labels name. */
  readonly claimant?: { readonly exists: boolean; readonly excludes: boolean; readonly ships?: boolean };
  readonly objects?: { readonly losses: readonly Loss[]; readonly exist: boolean } | { readonly failure: string };
  readonly content?: { readonly spec: string; readonly dropsWebhook: boolean; readonly expectation: Expectation };
  readonly dryRun?: { readonly changesSpec: boolean } | { readonly rejection: string };
}

export interface LiveFacts {
  readonly metadata: CrdMetadata;
  /** Its deletion has lasted longer than it takes when nothing stands in the way. */
  readonly stuck?: boolean;
  /** A later version of the chart wrote it. */
  readonly fromLaterChart?: boolean;
  /** Set while it is not established. Without a valid bundle it never will be, until an injector runs. */
  readonly unserved?: { readonly expectation: Expectation; readonly lacksBundle: boolean };
  /** Against the chart's copy. */
  readonly final: Difference;
  /** Against what is written now, which may still serve a retired version. */
  readonly next: Difference;
}

/** A costly fact that is yet to be read. */
export type Need =
  | { readonly need: 'claimant' | 'claimant-chart' | 'objects' | 'content' }
  | { readonly need: 'dry-run'; readonly write: Write };
