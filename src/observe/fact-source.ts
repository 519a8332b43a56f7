// The questions that `observe` asks about the place to which one release deploys. A cluster answers from its API
// server. A checkout answers from its earlier charts and its manifests, and says what it cannot know.
import type { Manifest } from '../chart/manifests.ts';
import type { YamlDocument } from '../chart/yaml.ts';
import type { Comparison, Validation } from '../crd/compare.ts';
import type { OwnCheck, StoredObject } from '../crd/losses.ts';
import type { CrdMetadata, CrdSpec, LiveCrd, Marks } from '../crd/types.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import type { NamedClaim } from '../inventory/claims.ts';
import type { JsonObject } from '../json.ts';
import type {
  CrdFacts,
  Deletion,
  DryRunNeed,
  ManagedFields,
  MaybeUnknown,
  ObjectLosses,
  UsageDepth,
  Validity,
} from '../plan/facts.ts';
import type { Intent } from '../plan/intent.ts';

/**
 * Finds a stored object in the manifest that Helm has deployed (`before`), and in the one that it is about to deploy
 * (`after`). Returns undefined if the object does not belong to the release.
 */
export type OwnCopies = (object: StoredObject) => Promise<{ before: JsonObject[]; after: JsonObject[] } | undefined>;

export interface LossQuery {
  readonly live: CrdSpec;
  readonly comparison: Comparison;
  readonly isOwn: OwnCheck;
  /** The purpose decides how many blocking objects the source remembers. */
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
  /** Returns the live CRD's metadata, if its spec is known to match the chart's copy with this digest. */
  knownMatch(name: string, digest: string): Promise<CrdMetadata | undefined>;
  noteMatch(digest: string, metadata: CrdMetadata): void;
  history(
    name: string,
    digest: string,
    exists: boolean,
  ): Pick<CrdFacts, 'wasCurrent' | 'wasTerminating' | 'contested' | 'migration'>;
}

/** A release that a live CRD notes as a sharer. */
export interface Sharer {
  /** The CRD as the release's source has it now. Undefined if it has none, or cannot be read. */
  readonly copy: CrdSpec | undefined;
  /** The release's chart could be read, and is the one that Helm has deployed. */
  readonly isSettled: boolean;
}

export interface FactSource {
  readonly settings: Pick<ManagerSettings, 'retriesByDefault' | 'appliesDisabledSubcharts' | 'appliesOtherKinds'>;
  /** Absent if the source serves a single plan, as in a command. */
  readonly memory?: CrdMemory;
  /** A source that only assumes what the live CRDs are says so here. */
  readonly liveCrds?: MaybeUnknown;

  /** Whether Helm has stored a release of this name, although the HelmRelease's status shows none. */
  isInHelmStorage(): Promise<boolean>;
  /** Whether the sidecar's guard protects a CRD from the release. `copies` are the live CRD and the chart's, as far as known. */
  isGuarded(copies: readonly (Marks & { readonly name: string })[], intent: Intent): Promise<boolean>;
  /** Whether helm-controller will find the release in sync, and leave Helm alone. */
  isInSync(): Promise<boolean>;
  /** Whether helm-controller's next action overwrites the CRDs of crds/ by itself. */
  fluxOverwritesCrds(): Promise<boolean>;
  /** The objects of the revision that Helm has deployed. Undefined if they cannot be read. */
  deployedObjects(): Promise<readonly YamlDocument[] | undefined>;
  /** The CRDs in the manifest of Helm's latest revision, which is the manifest that an uninstall deletes. */
  crdsInHelmManifest(): Promise<Manifest[]>;

  /** The live CRDs that carry the release's origin labels. */
  ownedCrds(): Promise<readonly CrdMetadata[]>;
  liveCrd(name: string): Promise<LiveCrd | undefined>;
  /** The other HelmRelease that a live CRD's labels name. Only `withChart` tells whether it still ships the CRD. */
  otherOwner(live: CrdMetadata, withChart: boolean): Promise<CrdFacts['otherOwner']>;
  /** Of these releases, the ones that still exist under `CreateReplace` and do not exclude the CRD. */
  stillSharing(keys: readonly string[], crd: string): Promise<string[]>;
  sharer(key: string, crd: string): Promise<Sharer>;
  /** Whether the owner that a claim names is known to be gone, or to be ready without the CRD. */
  isOwnerGone(claim: NamedClaim, live: CrdMetadata): Promise<boolean>;
  dryRun(need: DryRunNeed, intent: Intent): Promise<DryRunAnswer>;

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
  /** Through which API versions, and by which clients, the objects of a CRD were written. */
  managedFields(live: CrdSpec, signal: AbortSignal): Promise<ManagedFields>;
  /**
   * Whether the CRD's conversion webhook can convert all objects to the version `to`, and to each version in `from`.
   */
  conversion(spec: CrdSpec, to: string, from: readonly string[]): Promise<CrdFacts['conversion']>;
  /** One object of these CRDs that the release would not create again after an uninstall. */
  foreignObject(crds: readonly Manifest[]): Promise<Pick<Deletion, 'inUse' | 'unknown'>>;
}
