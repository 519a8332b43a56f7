// The facts of a cluster that is not there. The CRDs of the earlier charts count as live, and the checkout's manifests
// as the stored objects.
import type { ChartObject } from '../../chart/collect.ts';
import type { Manifest } from '../../chart/manifests.ts';
import type { YamlDocument } from '../../chart/yaml.ts';
import { LossTally, type StoredObject } from '../../crd/losses.ts';
import { helmMarks, ownMarks } from '../../crd/marks.ts';
import { foreseeRejection } from '../../crd/rejection.ts';
import { readSpec, type CrdMetadata, type CrdSpec, type LiveCrd, type Marks } from '../../crd/types.ts';
import { hasWebhook, storageOf, versionIn } from '../../crd/versions.ts';
import { fluxOverwritesCrds, helmNamesOf, isInstalled } from '../../flux/release.ts';
import { parseJson, type JsonObject } from '../../json.ts';
import { keyOf } from '../../kube/objects.ts';
import type {
  CrdFacts,
  Deletion,
  DryRunNeed,
  ManagedFields,
  MaybeUnknown,
  ObjectLosses,
  Validity,
} from '../../plan/facts.ts';
import type { CollectedCrds, ReleaseChart } from '../collector.ts';
import type { DryRunAnswer, FactSource, LossQuery, Sharer } from '../fact-source.ts';

export interface CheckoutFacts {
  /** The release's chart before the change. Absent for a release that the change adds. */
  readonly earlier?: CollectedCrds;
  /** The copy of a CRD that this release, or another, had before the change. */
  readonly earlierCrd: (name: string) => ChartObject | undefined;
  readonly manifestsOf: (crd: CrdSpec) => readonly JsonObject[];
  /** Calls `count` unless the plan of another release has asked for the same losses. */
  readonly sharedLosses: (query: LossQuery, count: () => ObjectLosses) => ObjectLosses;
}

/** What `unknown` says of every change that could affect an object. */
export const OTHER_OBJECTS = 'objects that are not in the checkout';

/** What `unknown` says of every CRD that would be written. */
export const ACCEPTANCE = 'whether the API server accepts the CRDs';

/** The managedFields of a manifest once Flux has applied it. */
const APPLIED_BY_FLUX = [{ manager: 'kustomize-controller', fieldsV1: {} }];

export const specOf = ({ manifest, file }: ChartObject): CrdSpec =>
  readSpec(manifest.readSpec(), `${file}: CRD ${manifest.name}`);

/** Returns the CRD as a cluster would have it that has only ever had this copy. */
export function asLive(copy: ChartObject, marks: Marks = {}): LiveCrd {
  const spec = specOf(copy);
  const metadata = { ...marks, name: copy.manifest.name, uid: '', resourceVersion: '' };
  return { metadata, spec, status: { storedVersions: [storageOf(spec)] } };
}

export class CheckoutSource implements FactSource {
  readonly settings = {};
  readonly liveCrds = { unknown: 'whether the live CRDs are those of OLD' };
  readonly #chart: ReleaseChart;
  readonly #checkout: CheckoutFacts;

  constructor(chart: ReleaseChart, checkout: CheckoutFacts) {
    this.#chart = chart;
    this.#checkout = checkout;
  }

  isInHelmStorage(): Promise<boolean> {
    return Promise.resolve(isInstalled(this.#chart.release));
  }

  /** The guard is a net and no plan, so a check of a commit does not count on it. */
  isGuarded(): Promise<boolean> {
    return Promise.resolve(false);
  }

  /** Only a release that has changed is compared. */
  isInSync(): Promise<boolean> {
    return Promise.resolve(false);
  }

  fluxOverwritesCrds(): Promise<boolean> {
    return Promise.resolve(fluxOverwritesCrds(this.#chart.release, { createKeepsCrds: this.#chart.createKeepsCrds }));
  }

  async deployedObjects(): Promise<readonly YamlDocument[] | undefined> {
    return (await this.#checkout.earlier?.render())?.documents;
  }

  crdsInHelmManifest(): Promise<Manifest[]> {
    return Promise.resolve(this.#earlierCopies().flatMap(({ templated, manifest }) => (templated ? [manifest] : [])));
  }

  ownedCrds(): Promise<readonly CrdMetadata[]> {
    return Promise.resolve(this.#earlierCopies().map((copy) => this.#metadataOf(copy)));
  }

  liveCrd(name: string): Promise<LiveCrd | undefined> {
    const copy = this.#checkout.earlierCrd(name);
    return Promise.resolve(copy && asLive(copy, this.#metadataOf(copy)));
  }

  otherOwner(): Promise<CrdFacts['otherOwner']> {
    return Promise.resolve({ exists: false, excludes: false, unknown: 'who else owns the CRDs' });
  }

  /** The CRDs of a checkout note no sharers. */
  stillSharing(): Promise<string[]> {
    return Promise.resolve([]);
  }

  sharer(): Promise<Sharer> {
    return Promise.resolve({ copy: undefined, isSettled: false });
  }

  isOwnerGone(): Promise<boolean> {
    return Promise.resolve(false);
  }

  async dryRun({ write: { name, spec } }: DryRunNeed): Promise<DryRunAnswer> {
    const rejection = foreseeRejection((await this.liveCrd(name))?.spec, parseJson(spec) as CrdSpec);
    return { spec, dryRun: rejection ? { rejection } : { changesSpec: true, unknown: ACCEPTANCE } };
  }

  losses(query: LossQuery): Promise<MaybeUnknown & ObjectLosses> {
    const losses = this.#checkout.sharedLosses(query, () => this.#countLosses(query));
    return Promise.resolve({ ...losses, unknown: OTHER_OBJECTS });
  }

  #countLosses({ live, comparison, isOwn }: LossQuery): ObjectLosses {
    const manifests = this.#checkout.manifestsOf(live);
    const tally = new LossTally(isOwn);
    for (const manifest of manifests) {
      // Without a conversion webhook, an object has the same fields in whichever version it is read.
      const inspections = comparison.inspections.filter(
        ({ version, via = version }) => !hasWebhook(live) || via === versionIn(manifest),
      );
      const { metadata } = manifest as unknown as StoredObject;
      tally.add({ ...manifest, metadata: { ...metadata, managedFields: APPLIED_BY_FLUX } }, inspections);
    }
    return { losses: tally.losses, exist: manifests.length > 0 };
  }

  /** `diff` tries each manifest by itself afterwards, so that it can name the file. */
  validity(): Promise<Validity> {
    return Promise.resolve({ findings: [] });
  }

  usage(live: CrdSpec): Promise<CrdFacts['usage']> {
    const count = this.#checkout.manifestsOf(live).length;
    const unknown = 'which API versions the cluster still stores or uses';
    return Promise.resolve({ depth: 'all', count, named: [], clients: [], users: [], unknown });
  }

  /** A manifest has no managedFields. */
  managedFields(): Promise<ManagedFields> {
    return Promise.resolve({ count: 0, named: [], clients: [] });
  }

  conversion(): Promise<CrdFacts['conversion']> {
    return Promise.resolve({ unknown: 'whether the conversion webhook works' });
  }

  foreignObject(crds: readonly Manifest[]): Promise<Pick<Deletion, 'inUse' | 'unknown'>> {
    for (const crd of crds) {
      const [manifest] = this.#checkout.manifestsOf(readSpec(crd.readSpec(), `CRD ${crd.name}`));
      const object = manifest && keyOf((manifest as unknown as StoredObject).metadata);
      if (object !== undefined) return Promise.resolve({ inUse: { crd: crd.name, object } });
    }
    return Promise.resolve({ unknown: crds.length > 0 ? OTHER_OBJECTS : undefined });
  }

  #earlierCopies(): ChartObject[] {
    return this.#checkout.earlier?.objects.filter(({ status }) => status === 'included') ?? [];
  }

  /** The marks that this release would have left on the CRD. */
  #metadataOf({ manifest, templated }: ChartObject): CrdMetadata {
    const { release, identity } = this.#chart;
    const owner = { ...release.metadata, ...helmNamesOf(release) };
    const stamp = { chart: identity.name, version: identity.version, digest: `earlier-${manifest.digest}` };
    const marks = templated ? helmMarks(manifest, owner) : ownMarks(manifest, owner, stamp);
    return { ...marks, name: manifest.name, uid: '', resourceVersion: '' };
  }
}
