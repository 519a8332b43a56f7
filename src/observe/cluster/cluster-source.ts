// The FactSource for a live cluster. Every fact on a release is read from its target cluster, with the release's own
// identity.
import type { ChartObject } from '../../chart/collect.ts';
import type { Manifest } from '../../chart/manifests.ts';
import { splitManifest } from '../../chart/render/rendered.ts';
import type { YamlDocument } from '../../chart/yaml.ts';
import type { Validation } from '../../crd/compare.ts';
import { originOf } from '../../crd/marks.ts';
import type { CrdMetadata, CrdSpec, LiveCrd } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { hasStatus } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { isInStorage, isInSync, overwritesCrds, readHelmRecord } from '../../flux/helm-storage.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { LOCAL_CLUSTER, type Targets } from '../../flux/targets.ts';
import type { NamedClaim } from '../../inventory/claims.ts';
import { METADATA, type KubeClient } from '../../kube/client.ts';
import { discover, type ServedResource } from '../../kube/discovery.ts';
import { crdPath, keyOf } from '../../kube/objects.ts';
import type {
  CrdFacts,
  Deletion,
  DryRunNeed,
  ManagedFields,
  ObjectLosses,
  UsageDepth,
  Validity,
} from '../../plan/facts.ts';
import { helmWillAct, type Intent } from '../../plan/intent.ts';
import type { CrdMemory, DryRunAnswer, FactSource, LossQuery, OwnCopies, Sharer } from '../fact-source.ts';
import type { ChartReader, ClusterChart } from './charts.ts';
import { tryConversion } from './conversion.ts';
import { dryRun, isLargeSet, kindConflictOf } from './dry-run.ts';
import { findForeignObject } from './foreign-objects.ts';
import type { InputReader } from './inputs.ts';
import { KustomizationUsers } from './kustomization-users.ts';
import { listOwned, type LiveCrds } from './live-crds.ts';
import { summarizeObjects } from './object-summary.ts';
import { OtherOwners } from './other-owners.ts';
import type { ClusterReads } from './outcome-cache.ts';
import { OwnerLookup } from './owner-lookup.ts';
import type { PendingRevisions } from './pending-revisions.ts';
import { inspectObjects } from './stored-objects.ts';
import { readUsage } from './usage.ts';
import { readValidity } from './validity.ts';

/** The clients and caches that all plans on one cluster share. */
export interface ClusterReaders {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly targets: Targets;
  readonly inputs: InputReader;
  readonly charts: ChartReader;
  readonly crds: LiveCrds;
  readonly guardCovers: (namespace: string) => Promise<boolean>;
  readonly pendingRevisions: PendingRevisions;
}

export interface ClusterOptions {
  /**
   * When a write gets a dry run. `never` is for a user who may not write CRDs. `unless-large` skips the dry runs of a
   * large set that is only widened, and is for a caller that writes at once and plans again after a rejection.
   */
  readonly dryRun?: 'always' | 'unless-large' | 'never';
  /**
   * Reads may come from the API server's cache. That is safe if helm-controller is not waiting, because a watch event
   * follows any change that a read has missed.
   */
  readonly mayLag?: boolean;
  /** What the sidecar remembers of the release's CRDs. A command remembers nothing. */
  readonly history?: CrdMemory['history'];
  /** Called before another HelmRelease is read, so that no later change to it is missed. */
  readonly onOtherRelease?: (key: string) => void;
}

const NO_DRY_RUN = { changesSpec: true, unknown: 'whether the API server accepts the CRDs' };

export class ClusterSource implements FactSource {
  readonly settings: ManagerSettings;
  readonly memory: CrdMemory | undefined;
  /** What this source has read so far. A cached outcome is checked against it. */
  readonly reads: ClusterReads = { blockingObjects: [], uninstall: [], rechecks: [] };
  readonly otherOwners: OtherOwners;
  /** The CRDs whose dry run was skipped under `unless-large`. */
  readonly withoutDryRun = new Set<string>();
  readonly #readers: ClusterReaders;
  readonly #chart: ClusterChart;
  readonly #client: KubeClient;
  readonly #included: readonly ChartObject[];
  readonly #options: ClusterOptions;
  readonly #kustomizationUsers: KustomizationUsers;
  readonly #ownerLookup: OwnerLookup;
  #served: Promise<ServedResource[]> | undefined;
  #overwritesCrds: Promise<boolean> | undefined;
  #deployed: Promise<YamlDocument[] | undefined> | undefined;

  constructor(readers: ClusterReaders, chart: ClusterChart, objects: readonly ChartObject[], options: ClusterOptions) {
    const { target } = chart;
    const { history, onOtherRelease } = options;
    this.settings = readers.settings;
    this.otherOwners = new OtherOwners({ ...readers, target, onOtherRelease });
    this.#kustomizationUsers = new KustomizationUsers(readers.api, target, readers.pendingRevisions);
    this.#ownerLookup = new OwnerLookup(readers.api, target, this.reads.rechecks);
    this.#readers = readers;
    this.#chart = chart;
    this.#client = target.client;
    this.#included = objects.filter(({ status }) => status === 'included');
    this.#options = options;
    this.memory = history && {
      history,
      knownMatch: (name, digest) => readers.crds.knownMatch(target, { name, digest }, () => this.#metadataOf(name)),
      noteMatch: (digest, metadata) => readers.crds.rememberMatch(target, digest, metadata),
    };
  }

  isInHelmStorage(): Promise<boolean> {
    return isInStorage(this.#client, this.#chart.release);
  }

  async guardWorks(): Promise<boolean> {
    const { target, release } = this.#chart;
    return target.cluster === LOCAL_CLUSTER && this.#readers.guardCovers(release.metadata.namespace);
  }

  isInSync(): Promise<boolean> {
    const { release, identity, values } = this.#chart;
    return isInSync(this.#client, release, identity, values);
  }

  fluxOverwritesCrds(): Promise<boolean> {
    const { release, identity } = this.#chart;
    return (this.#overwritesCrds ??= overwritesCrds(this.#client, release, identity.name, this.settings));
  }

  get fluxAppliesDisabledSubcharts(): boolean | undefined {
    return this.settings.appliesDisabledSubcharts;
  }

  deployedObjects(): Promise<YamlDocument[] | undefined> {
    return (this.#deployed ??= readHelmRecord(this.#client, this.#chart.release, 'deployed').then(
      (record) => record && splitManifest(record.manifest ?? ''),
      (error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        return undefined;
      },
    ));
  }

  async crdsInHelmManifest(): Promise<Manifest[]> {
    const record = await readHelmRecord(this.#client, this.#chart.release, 'latest');
    return this.#readers.charts.inManifest(record?.manifest ?? '');
  }

  async ownedCrds(): Promise<readonly CrdMetadata[]> {
    return (this.reads.owned = await listOwned(this.#client, this.#chart.release.metadata));
  }

  liveCrd(name: string): Promise<LiveCrd | undefined> {
    return this.#client.find(crdPath(name));
  }

  otherOwner(live: CrdMetadata, withChart: boolean): Promise<CrdFacts['otherOwner']> {
    return this.otherOwners.of(live, withChart);
  }

  stillSharing(keys: readonly string[], crd: string): Promise<string[]> {
    return this.otherOwners.stillSharing(keys, crd);
  }

  sharer(key: string, crd: string): Promise<Sharer> {
    return this.otherOwners.sharer(key, crd);
  }

  async isOwnerGone(claim: NamedClaim, live: CrdMetadata): Promise<boolean> {
    const storageNamespace = originOf(live) && this.#chart.release.status?.storageNamespace;
    return (await this.#ownerLookup.standingOf(claim, live.name, storageNamespace)) !== 'owns';
  }

  async dryRun({ write, onlyWidens }: DryRunNeed, intent: Intent): Promise<DryRunAnswer> {
    const { dryRun: when = 'always' } = this.#options;
    if (when === 'never') return { spec: write.spec, dryRun: NO_DRY_RUN };
    const rejection = write.live ? undefined : kindConflictOf(write, await (this.#served ??= discover(this.#client)));
    if (rejection) return { spec: write.spec, dryRun: { rejection } };
    if (when === 'unless-large' && onlyWidens && helmWillAct(intent) && isLargeSet(this.#included)) {
      this.withoutDryRun.add(write.name);
      return { spec: write.spec, dryRun: NO_DRY_RUN };
    }
    return dryRun(this.#client, write);
  }

  async losses({ live, comparison, isOwn, purpose, signal }: LossQuery): Promise<ObjectLosses> {
    const { objects, blockingObjects } = await inspectObjects(this.#client, live, comparison, isOwn, signal);
    const countToKeep = { hold: 1, narrowing: Infinity, warning: 0 }[purpose];
    this.reads.blockingObjects.push(...blockingObjects.slice(0, countToKeep));
    return objects;
  }

  validity(
    live: CrdSpec,
    validations: readonly Validation[],
    ownCopies: OwnCopies,
    signal: AbortSignal,
  ): Promise<Validity> {
    return readValidity(this.#client, live, validations, ownCopies, signal);
  }

  usage(live: CrdSpec, retired: readonly string[], depth: UsageDepth, intent: Intent): Promise<CrdFacts['usage']> {
    return readUsage(live, retired, depth, {
      ...this.#readers,
      target: this.#chart.target,
      kustomizationUsers: this.#kustomizationUsers,
      namespace: intent.release.namespace,
      releaseBeingMoved: helmWillAct(intent) ? keyOf(intent.release) : undefined,
      onOtherRelease: this.#options.onOtherRelease,
      blockingObjects: this.reads.blockingObjects,
      rechecks: this.reads.rechecks,
    });
  }

  async managedFields(live: CrdSpec, signal: AbortSignal): Promise<ManagedFields> {
    const { count, named, clients } = await summarizeObjects(this.#client, live, nearestServed(live) ?? '', signal);
    return { count, named, clients };
  }

  conversion(spec: CrdSpec, to: string, from: readonly string[]): Promise<CrdFacts['conversion']> {
    return tryConversion(this.#client, spec, to, from);
  }

  async foreignObject(crds: readonly Manifest[]): Promise<Pick<Deletion, 'inUse'>> {
    const { inUse, observations } = await findForeignObject(this.#client, this.#chart.release, crds);
    this.reads.uninstall.push(...observations);
    return { inUse };
  }

  /** The list of owned CRDs comes from the API server's cache, so it replaces a fresh read only with `mayLag`. */
  async #metadataOf(name: string): Promise<CrdMetadata | undefined> {
    const listed = this.#options.mayLag ? this.reads.owned?.find((metadata) => metadata.name === name) : undefined;
    return (
      listed ?? (await this.#client.find<Pick<LiveCrd, 'metadata'>>(crdPath(name), { accept: METADATA }))?.metadata
    );
  }
}
