// What `observe` needs to know of the place that one release deploys to. A cluster answers from its API server. A
// checkout answers from its earlier charts and its manifests, and says what it cannot know.
import type { Manifest } from '../chart/manifests.ts';
import type { YamlDocument } from '../chart/yaml.ts';
import type { Comparison, Validation } from '../crd/compare.ts';
import type { OwnCheck, StoredObject } from '../crd/losses.ts';
import type { CrdMetadata, CrdSpec, LiveCrd } from '../crd/types.ts';
import type { CrdWrite } from '../crd/write.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import type { JsonObject } from '../json.ts';
import type { CrdFacts, Deletion, UsageDepth, MaybeUnknown, ObjectLosses, Validity } from '../plan/facts.ts';
import type { Intent } from '../plan/intent.ts';

/** One of the release's own objects, as Helm has deployed it and as it is about to. Undefined for any other object. */
export type OwnCopies = (object: StoredObject) => Promise<{ before: JsonObject[]; after: JsonObject[] } | undefined>;

export interface LossQuery {
  readonly live: CrdSpec;
  readonly comparison: Comparison;
  readonly isOwn: OwnCheck;
  /** What the answer is for. One blocking object is enough for a hold, narrowing goes field by field, and a warning rests on none. */
  readonly purpose: 'hold' | 'narrowing' | 'warning';
  readonly signal?: AbortSignal;
}

/** The answer to a dry run, with the spec in a form that the API server takes. */
export interface DryRunAnswer {
  readonly spec: string;
  readonly dryRun: CrdFacts['dryRun'];
}

/** What a source remembers of CRDs from one reconcile to the next. */
export interface CrdMemory {
  /** The live CRD's metadata, if its spec is known to be the copy with this digest. That spares reading the CRD whole. */
  knownMatch(name: string, digest: string): Promise<CrdMetadata | undefined>;
  noteMatch(digest: string, metadata: CrdMetadata): void;
  /**
   * Takes note of the live CRD. `earlier` is its spec before someone else removed fields, while those are still gone.
   * `narrowed` is what that someone left, once the fields are put back.
   */
  noteLive(live: LiveCrd, intent: Intent): { readonly earlier?: CrdSpec; readonly narrowed?: CrdSpec };
  history(
    name: string,
    digest: string,
    exists: boolean,
  ): Pick<CrdFacts, 'wasCurrent' | 'wasTerminating' | 'contested' | 'migration'>;
}

export interface FactSource {
  readonly settings: Pick<ManagerSettings, 'retriesByDefault'>;
  /** A source that serves a single plan remembers nothing. */
  readonly memory?: CrdMemory;

  /** Whether Helm has stored a release of this name, although the HelmRelease's status shows none. */
  isInHelmStorage(): Promise<boolean>;
  /** Whether helm-controller will find the release as it wants it, and leave Helm alone. */
  isInSync(): Promise<boolean>;
  /** Whether helm-controller's next action overwrites the CRDs of crds/ by itself. */
  fluxOverwritesCrds(): Promise<boolean>;
  /** The objects of the revision that Helm has deployed. Undefined if they cannot be read. */
  deployedObjects(): Promise<readonly YamlDocument[] | undefined>;
  /** The CRDs in the manifest of Helm's latest revision, by which an uninstall goes. */
  crdsInHelmManifest(): Promise<Manifest[]>;

  /** The live CRDs that carry the release's origin labels. */
  ownedCrds(): Promise<readonly CrdMetadata[]>;
  liveCrd(name: string): Promise<LiveCrd | undefined>;
  /** The other HelmRelease that a live CRD's labels name. Only `withChart` tells whether it still ships the CRD. */
  otherOwner(live: CrdMetadata, withChart: boolean): Promise<CrdFacts['otherOwner']>;
  dryRun(write: CrdWrite, intent: Intent): Promise<DryRunAnswer>;

  /** What the objects of a CRD would lose. */
  losses(query: LossQuery): Promise<MaybeUnknown & ObjectLosses>;
  /** The objects of a CRD that its new schemas reject. */
  validity(
    live: CrdSpec,
    validations: readonly Validation[],
    ownCopies: OwnCopies,
    signal: AbortSignal,
  ): Promise<Validity>;
  /** Who depends on the `retired` versions of a CRD. */
  usage(live: CrdSpec, retired: readonly string[], depth: UsageDepth, intent: Intent): Promise<CrdFacts['usage']>;
  /** Whether the CRD's webhook converts its objects from those versions to this one. */
  conversion(spec: CrdSpec, to: string, from: readonly string[]): Promise<CrdFacts['conversion']>;
  /** One object of these CRDs that the release would not create again after an uninstall. */
  foreignObject(crds: readonly Manifest[]): Promise<Pick<Deletion, 'inUse' | 'unknown'>>;
}
