// Reads a whole cluster for `audit` and `status`: its CRDs, then what ships each of them, and then their objects.
import PQueue from 'p-queue';
import { withTimeout } from '../../concurrency.ts';
import { originOf } from '../../crd/marks.ts';
import { hasStatus, InputError } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { applierAsDeployer } from '../../inventory/appliers.ts';
import type { ClusterCrd } from '../../inventory/cluster-crds.ts';
import { findFailedApplies } from '../../inventory/failed-applies.ts';
import { listFluxObjects, type FluxObjects } from '../../inventory/flux-objects.ts';
import { readHold } from '../../inventory/holds.ts';
import { inventoryOf, type Deployer, type InventoryEntry } from '../../inventory/deployers.ts';
import { keyOf } from '../../kube/objects.ts';
import type { AuditedCluster, AuditedCrd, AuditedRelease } from '../../audit/audited.ts';
import { unprotectedCrdsOf } from '../../audit/release-rules.ts';
import { gapOf, type Gap } from '../../inventory/gaps.ts';
import type { ChartReaders } from '../cluster/deployed.ts';
import { ObjectValidator } from '../cluster/validity.ts';
import { isGuardedByOwner, releaseAsDeployer, withRemainingOwner } from './owners.ts';
import { ReleaseReader } from './releases.ts';
import { rootSchema } from '../../crd/schema.ts';
import { versionOf } from '../../crd/versions.ts';
import { readObjects } from '../../inventory/objects.ts';
import { readGuardedNamespaces } from '../../flux/guard.ts';

export interface AuditOptions {
  /**
   * - `audit` downloads every chart, reads every object, and follows releases into other clusters.
   * - `overview` downloads a chart only if a CRD is unaccounted for without it, and reads the first objects of each CRD.
   * - `details` also downloads the charts that have dependencies, and reads every object.
   */
  readonly depth: 'audit' | 'overview' | 'details';
  readonly namespace?: string;
  /** Picks the CRDs to report on. */
  readonly isWanted?: (crd: ClusterCrd) => boolean;
  /** How long one release, or the objects of one CRD, may take. */
  readonly timeoutSeconds: number;
  readonly onProgress: (label: string, done: number, total: number) => void;
}

/** An audit mostly waits for the network. With this many at once, a few reads that hang leave room for the rest. */
const READS_AT_ONCE = 16;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const gapsOfApplier = ([kind, { metadata, unsupported }]: FluxObjects['appliers'][number]): Gap[] =>
  unsupported ? [{ cause: 'unsupported', object: `${kind} ${keyOf(metadata)}`, reason: unsupported }] : [];

function validatorOfLiveSchema(crd: ClusterCrd): ObjectValidator | undefined {
  const { spec } = crd.read();
  const version = versionOf(spec, crd.nearestServed ?? '');
  return version && new ObjectValidator(crd.client, { version: version.name, after: rootSchema(spec, version) });
}

export class ClusterReader {
  readonly #api: FluxApi;
  readonly #releases: ReleaseReader;
  readonly #options: AuditOptions;
  readonly #timeoutMs: number;

  constructor(readers: ChartReaders, options: AuditOptions) {
    this.#api = readers.api;
    this.#releases = new ReleaseReader(readers);
    this.#options = options;
    this.#timeoutMs = Math.min(options.timeoutSeconds * 1000, LONGEST_TIMER_MS);
  }

  async read(): Promise<AuditedCluster> {
    const { depth, namespace, isWanted = () => true } = this.#options;
    const gaps: Gap[] = [];
    const [flux, localCrds, covers] = await Promise.all([
      this.#listFluxObjects(),
      this.#listCrds(gaps),
      readGuardedNamespaces(this.#api.client),
    ]);
    const unsupported = flux.appliers
      .filter(([, { metadata }]) => this.#isReported({ metadata }))
      .flatMap(gapsOfApplier);
    const { releases, deployers, entries } = await this.#readInventory(flux, localCrds);

    const wanted = entries.filter((entry) => this.#isInNamespace(entry) && isWanted(entry.crd));
    const crds = await this.#each('CRDs', wanted, (entry) => this.#readCrd(entry, flux, deployers, covers));
    const reported = releases.filter(({ helmRelease }) => this.#isReported(helmRelease));
    const failedApplies = await findFailedApplies(flux, localCrds, () => this.#releases.localCrds.servedResources());
    return {
      releases: depth === 'overview' ? reported : await this.#withKeepValues(reported, crds),
      otherReleases: releases.filter(({ helmRelease }) => !this.#isReported(helmRelease)),
      crds,
      failedApplies: failedApplies.filter(
        ({ deployer, crd }) =>
          this.#isReported({ metadata: deployer }) || wanted.some((entry) => entry.crd.name === crd),
      ),
      gaps: [...gaps, ...unsupported],
      listsAllNamespaces: namespace === undefined || !flux.refusalFor({ kind: 'HelmRelease', namespace: '' }),
    };
  }

  #isReported({ metadata }: { readonly metadata: { readonly namespace?: string } }): boolean {
    return metadata.namespace === (this.#options.namespace ?? metadata.namespace);
  }

  /** A CRD belongs to the namespaces of its owner, its former owner and the releases that ship it. */
  #isInNamespace({ owner, formerOwner, shippers }: InventoryEntry): boolean {
    const { namespace } = this.#options;
    const releases = shippers.map(({ deployer }) => deployer).filter(({ kind }) => kind === 'HelmRelease');
    const claims = [owner, formerOwner, ...releases];
    return namespace === undefined || claims.some((claim) => claim?.kind !== 'other' && claim?.namespace === namespace);
  }

  async #each<T, R>(label: string, items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
    let done = 0;
    return new PQueue({ concurrency: READS_AT_ONCE }).addAll(
      items.map((item) => async () => {
        const result = await work(item);
        this.#options.onProgress(label, ++done, items.length);
        return result;
      }),
    );
  }

  async #listFluxObjects(): Promise<FluxObjects> {
    const { namespace } = this.#options;
    const flux = await listFluxObjects(this.#api, namespace);
    const refusal = flux.refusalFor({ kind: 'HelmRelease', namespace: namespace ?? '' });
    if (refusal) throw new InputError(namespace ? refusal.message : `${refusal.message}. Name a namespace with -n`);
    return flux;
  }

  /** Without the list, an audit can still get the CRDs that its releases ship. */
  async #listCrds(gaps: Gap[]): Promise<ClusterCrd[]> {
    try {
      return await this.#releases.localCrds.list();
    } catch (error) {
      if (!hasStatus(error, 403) || this.#options.depth !== 'audit') throw error;
      gaps.push(gapOf('error', error));
      return [];
    }
  }

  async #readRelease(helmRelease: HelmRelease, expectedCrds?: readonly string[]): Promise<AuditedRelease> {
    const shipmentsOnly = !this.#isReported(helmRelease);
    const read = this.#releases
      .read(helmRelease, { expectedCrds, shipmentsOnly })
      .catch((error: unknown) => ({ gaps: [gapOf('error', error)] }));
    const [hold, reading] = await Promise.all([
      shipmentsOnly ? undefined : readHold(this.#api.client, helmRelease),
      withTimeout(this.#timeoutMs, read),
    ]);
    const timedOut = { gaps: [{ cause: 'timeout', seconds: this.#options.timeoutSeconds }] } as const;
    return { release: releaseKey(helmRelease), helmRelease, hold, ...(reading ?? timedOut) };
  }

  async #readInventory(
    flux: FluxObjects,
    localCrds: readonly ClusterCrd[],
  ): Promise<{ releases: AuditedRelease[]; deployers: Deployer[]; entries: InventoryEntry[] }> {
    const { depth } = this.#options;
    const labelled = Map.groupBy(localCrds, ({ metadata }) => keyOf(originOf(metadata) ?? { name: '' }));
    let releases = await this.#each('HelmReleases', flux.releases, async (helmRelease): Promise<AuditedRelease> => {
      const release = releaseKey(helmRelease);
      const reason = helmRelease.unsupported?.reason;
      if (reason)
        return { release, helmRelease, gaps: [{ cause: 'unsupported', object: `HelmRelease ${release}`, reason }] };
      if (depth === 'audit') return this.#readRelease(helmRelease);
      if (helmRelease.spec.kubeConfig) return { release, helmRelease, gaps: [] };
      return this.#readRelease(helmRelease, labelled.get(release)?.map(({ name }) => name) ?? []);
    });

    const byName = new Map(localCrds.map((crd) => [crd.name, crd]));
    const appliers = flux.appliers.map(([kind, applier]) => applierAsDeployer(kind, applier, byName));
    const join = (): { deployers: Deployer[]; entries: InventoryEntry[] } => {
      const deployers = [...releases.map(releaseAsDeployer), ...appliers];
      const shipped = releases.flatMap(({ chart }) => chart?.crds.flatMap(({ live }) => live ?? []) ?? []);
      const crds = new Map([...shipped, ...localCrds].map((crd) => [crd.metadata.uid, crd]));
      const entries = inventoryOf([...crds.values()], {
        all: deployers,
        wouldList: (claim, crd) => crd.client === this.#api.client && flux.wouldList(claim),
      });
      return { deployers, entries };
    };
    // A CRD that seems orphaned may come from a subchart of any release.
    if (depth === 'details' || join().entries.some(({ formerOwner }) => formerOwner))
      releases = await this.#each('HelmReleases', releases, async (release) =>
        release.chart?.skipsSubcharts ? this.#readRelease(release.helmRelease) : release,
      );
    return { releases, ...join() };
  }

  async #readCrd(
    listed: InventoryEntry,
    flux: FluxObjects,
    deployers: readonly Deployer[],
    guardCovers: (namespace: string) => boolean,
  ): Promise<AuditedCrd> {
    const entry = await withRemainingOwner(listed, flux.releases);
    const { crd, owner } = entry;
    let validator: ObjectValidator | undefined;
    const { objects, unreadable, gaps } = await readObjects(crd, {
      firstPageOnly: this.#options.depth === 'overview',
      timeoutMs: this.#timeoutMs,
      onObject: async (object) => (validator ??= validatorOfLiveSchema(crd))?.add(object),
    });
    const isLocal = crd.client === this.#api.client;
    const refusal =
      isLocal && owner && owner.kind !== 'other' && owner.kind !== 'HelmRelease' && flux.refusalFor(owner);
    const ownerAsApplier = flux.appliers.filter(
      ([kind, { metadata }]) => isLocal && owner?.kind === kind && keyOf(owner) === keyOf(metadata),
    );
    const ofOwner = refusal ? [gapOf('owner', refusal)] : ownerAsApplier.flatMap(gapsOfApplier);
    return {
      ...entry,
      objects,
      unreadable,
      isGuarded: isLocal && isGuardedByOwner(entry, flux, guardCovers),
      // The API server evaluated each rule when it stored the object, so a rule that we cannot evaluate is no evidence.
      violations: validator?.tally.findings.filter(({ kind }) => kind !== 'unchecked') ?? [],
      gaps: [...gaps, ...ofOwner].map((gap) => ({ ...gap, crd: crd.name })),
      users: () => (isLocal ? deployers.flatMap((deployer) => deployer.usersOf(crd)) : []),
    };
  }

  async #withKeepValues(releases: readonly AuditedRelease[], crds: readonly AuditedCrd[]): Promise<AuditedRelease[]> {
    const byUid = new Map(crds.map((audited) => [audited.crd.metadata.uid, audited]));
    return this.#each('remedies', releases, async (release) => {
      const unprotected = unprotectedCrdsOf(release, byUid).map(({ crd }) => crd);
      if (unprotected.length === 0) return release;
      // An error is ignored, because there is another remedy for these CRDs that needs no value.
      const search = this.#releases.findKeepValue(release, unprotected).catch(() => undefined);
      return { ...release, keepValue: await withTimeout(this.#timeoutMs, search) };
    });
  }
}
