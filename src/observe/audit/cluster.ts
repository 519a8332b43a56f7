// Reads a whole cluster for `audit` and `status`: its CRDs, then what ships each of them, and then their objects.
import PQueue from 'p-queue';
import type { AuditedCluster, AuditedCrd, AuditedRelease } from '../../audit/audited.ts';
import { byUid, unprotectedCrdsOf } from '../../audit/release-rules.ts';
import { withTimeout } from '../../concurrency.ts';
import { originOf } from '../../crd/marks.ts';
import { rootSchema } from '../../crd/schema.ts';
import { versionOf } from '../../crd/versions.ts';
import { hasStatus, InputError } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { guardCoverageOf, readGuardedNamespaces } from '../../flux/guard.ts';
import { releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { applierAsDeployer } from '../../inventory/appliers.ts';
import { describeClaim } from '../../inventory/claims.ts';
import type { ClusterCrd } from '../../inventory/cluster-crds.ts';
import { inventoryOf, type Deployer, type InventoryEntry } from '../../inventory/deployers.ts';
import { findFailedApplies } from '../../inventory/failed-applies.ts';
import { listFluxObjects, type FluxObjects } from '../../inventory/flux-objects.ts';
import { gapOf, type Gap } from '../../inventory/gaps.ts';
import { readObjects } from '../../inventory/objects.ts';
import { keyOf } from '../../kube/objects.ts';
import type { ChartReaders } from '../cluster/deployed.ts';
import { ObjectValidator } from '../cluster/validity.ts';
import { releaseAsDeployer, withRemainingOwner } from './owners.ts';
import { ReleaseReader, type ReleaseReading } from './releases.ts';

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
  /** How many seconds one release, or the objects of one CRD, may take. */
  readonly timeout: number;
  readonly progress: { show(label: string, done: number, total: number): void };
}

/** An audit mostly waits for the network. With this many at once, a few reads that hang leave room for the rest. */
const READS_AT_ONCE = 16;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const unsupportedGaps = (deployer: Deployer | undefined): Gap[] =>
  deployer?.unsupported
    ? [{ cause: 'unsupported', object: describeClaim(deployer), reason: deployer.unsupported }]
    : [];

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
    this.#timeoutMs = Math.min(options.timeout * 1000, LONGEST_TIMER_MS);
  }

  async read(): Promise<AuditedCluster> {
    const { depth, namespace, isWanted = () => true } = this.#options;
    const gaps: Gap[] = [];
    const [flux, localCrds, guardCovers] = await Promise.all([
      listFluxObjects(this.#api, namespace),
      this.#releases.localCrds.list().catch((error: unknown) => {
        // Without the list, an audit can still get the CRDs that its releases ship.
        if (!hasStatus(error, 403) || depth !== 'audit') throw error;
        gaps.push(gapOf('error', error));
        return [];
      }),
      readGuardedNamespaces(this.#api.client),
    ]);
    const refusal = flux.refusalFor({ kind: 'HelmRelease', namespace: namespace ?? '' });
    if (refusal) throw new InputError(namespace ? refusal.message : `${refusal.message}. Name a namespace with -n`);

    const { releases, deployers, entries } = await this.#readInventory(flux, localCrds);
    const wanted = entries.filter((entry) => this.#isInNamespace(entry) && isWanted(entry.crd));
    const crds = await this.#each('CRDs', wanted, (entry) => this.#readCrd(entry, flux, guardCovers));
    const reported = releases.filter(({ helmRelease }) => this.#isReported(helmRelease.metadata));
    const failedApplies = (await findFailedApplies(deployers, this.#releases.localCrds)).filter(
      ({ deployer, crd }) => this.#isReported(deployer) || wanted.some((entry) => entry.crd.name === crd),
    );
    return {
      releases: depth === 'overview' ? reported : await this.#withKeepValues(reported, crds),
      otherReleases: releases.filter(({ helmRelease }) => !this.#isReported(helmRelease.metadata)),
      crds,
      failedApplies,
      gaps: [...gaps, ...deployers.filter((deployer) => this.#isReported(deployer)).flatMap(unsupportedGaps)],
      listsAllNamespaces: !flux.refusalFor({ kind: 'HelmRelease', namespace: '' }),
    };
  }

  #isReported({ namespace }: { readonly namespace: string }): boolean {
    return namespace === (this.#options.namespace ?? namespace);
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
        this.#options.progress.show(label, ++done, items.length);
        return result;
      }),
    );
  }

  async #readRelease(helmRelease: HelmRelease, expectedCrds?: readonly string[]): Promise<ReleaseReading> {
    const { metadata, spec, unsupported } = helmRelease;
    const { depth, timeout } = this.#options;
    if (unsupported)
      return { gaps: [{ cause: 'unsupported', object: `HelmRelease ${keyOf(metadata)}`, reason: unsupported.reason }] };
    if (spec.kubeConfig && depth !== 'audit') return { gaps: [] };
    const reading = this.#releases
      .read(helmRelease, this.#isReported(metadata), expectedCrds)
      .catch((error: unknown) => ({ gaps: [gapOf('error', error)] }));
    return (await withTimeout(this.#timeoutMs, reading)) ?? { gaps: [{ cause: 'timeout', seconds: timeout }] };
  }

  async #readInventory(
    flux: FluxObjects,
    localCrds: readonly ClusterCrd[],
  ): Promise<{ releases: AuditedRelease[]; deployers: Deployer[]; entries: InventoryEntry[] }> {
    const { depth } = this.#options;
    const labelled = Map.groupBy(localCrds, ({ metadata }) => keyOf(originOf(metadata) ?? { name: '' }));
    let releases = await this.#each('HelmReleases', flux.releases, async (helmRelease): Promise<AuditedRelease> => {
      const release = releaseKey(helmRelease);
      const expectedCrds = depth === 'audit' ? undefined : (labelled.get(release) ?? []).map(({ name }) => name);
      return { release, helmRelease, ...(await this.#readRelease(helmRelease, expectedCrds)) };
    });

    const byName = new Map(localCrds.map((crd) => [crd.name, crd]));
    const appliers = flux.appliers.map(([kind, applier]) => applierAsDeployer(kind, applier, byName));
    const join = (): { deployers: Deployer[]; entries: InventoryEntry[] } => {
      const deployers = [...releases.map(releaseAsDeployer), ...appliers];
      const shipped = releases.flatMap(({ chart }) => chart?.crds.flatMap(({ live }) => live ?? []) ?? []);
      const crds = new Map([...shipped, ...localCrds].map((crd) => [crd.metadata.uid, crd]));
      const entries = inventoryOf(
        [...crds.values()],
        deployers,
        (claim, crd) => crd.client === this.#api.client && flux.wouldList(claim),
      );
      return { deployers, entries };
    };
    // A CRD that seems orphaned may come from a subchart of any release.
    if (depth === 'details' || join().entries.some(({ formerOwner }) => formerOwner))
      releases = await this.#each('HelmReleases', releases, async ({ release, helmRelease, ...reading }) => ({
        release,
        helmRelease,
        ...(reading.chart?.skipsSubcharts ? await this.#readRelease(helmRelease) : reading),
      }));
    return { releases, ...join() };
  }

  async #readCrd(
    listed: InventoryEntry,
    flux: FluxObjects,
    guardCovers: (namespace: string) => boolean,
  ): Promise<AuditedCrd> {
    const entry = await withRemainingOwner(listed, flux.releases);
    const { crd, owner, deployer } = entry;
    let validator: ObjectValidator | undefined;
    const { gaps, ...found } = await readObjects(crd, {
      firstPageOnly: this.#options.depth === 'overview',
      timeoutMs: this.#timeoutMs,
      onObject: async (object) => (validator ??= validatorOfLiveSchema(crd))?.add(object),
    });
    const isLocal = crd.client === this.#api.client;
    const refusal = owner && owner.kind !== 'other' && owner.kind !== 'HelmRelease' && flux.refusalFor(owner);
    const ofOwner = refusal ? [gapOf('owner', refusal)] : unsupportedGaps(deployer);
    const guardedOwners = isLocal && deployer && guardCovers(deployer.namespace) ? entry.labelled : [];
    return {
      ...entry,
      ...found,
      isGuarded: guardCoverageOf([crd.metadata], guardedOwners).kind === 'covered',
      // The API server evaluated each rule when it stored the object, so a rule that we cannot evaluate is no evidence.
      violations: validator?.tally.findings.filter(({ kind }) => kind !== 'unchecked') ?? [],
      gaps: [...gaps, ...(isLocal ? ofOwner : [])].map((gap) => ({ ...gap, crd: crd.name })),
    };
  }

  async #withKeepValues(releases: readonly AuditedRelease[], crds: readonly AuditedCrd[]): Promise<AuditedRelease[]> {
    const liveCrds = byUid(crds);
    return this.#each('remedies', releases, async (release) => {
      const unprotected = unprotectedCrdsOf(release, liveCrds).map(({ crd }) => crd);
      if (unprotected.length === 0) return release;
      // An error is ignored, because there is another remedy for these CRDs that needs no value.
      const search = this.#releases.findKeepValue(release, unprotected).catch(() => undefined);
      return { ...release, keepValue: await withTimeout(this.#timeoutMs, search) };
    });
  }
}
