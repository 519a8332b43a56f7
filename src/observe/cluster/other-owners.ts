// A live CRD's labels may name another HelmRelease as its owner. This file finds out whether that release still exists,
// whether it excludes the CRD, and whether it still ships it. It asks the same of the CRD's sharers.
import type { Manifest } from '../../chart/manifests.ts';
import { compareVersions } from '../../chart/versions.ts';
import { once } from '../../concurrency.ts';
import { isAppliedByHelm, originOf, stampOf } from '../../crd/marks.ts';
import { readSpec, type CrdMetadata } from '../../crd/types.ts';
import { hasStatus, InputError } from '../../errors.ts';
import { baseVersion, readConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import { readHelmRecord } from '../../flux/helm-storage.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { hasDeployed, isReady, isSuspendedOrDeleted, sourceRefOf } from '../../flux/release.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import { conditionOf, type HelmRelease } from '../../flux/types.ts';
import { readValues } from '../../flux/values.ts';
import { keyOf } from '../../kube/objects.ts';
import type { CrdFacts } from '../../plan/facts.ts';
import type { Sharer } from '../fact-source.ts';
import type { ChartReader } from './charts.ts';
import type { InputReader, ReleaseInputs } from './inputs.ts';

export interface OtherOwnerSources {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly inputs: InputReader;
  readonly charts: ChartReader;
  readonly target: Target;
  /** Called before another HelmRelease is read, so that no later change to it is missed. */
  readonly onOtherRelease?: (key: string) => void;
}

/** `unreadable` stands for a release that may exist and is out of our reach, and undefined for one that is gone. */
type OtherOwner = HelmRelease | 'unreadable' | undefined;

type OtherOwnerFact = NonNullable<CrdFacts['otherOwner']>;

export { once };

/**
 * The chart version that a release is at. Its write of the CRD at the gate comes before its status shows an upgrade.
 */
function chartVersionOf({ status }: HelmRelease, live: CrdMetadata): string {
  const written = stampOf(live)?.version ?? '';
  const attempted = status?.lastAttemptedRevision ?? written;
  return (compareVersions(written, attempted) ?? 0) > 0 ? written : attempted;
}

/** The reasons of a Ready condition with which a release only waits for its turn. */
const WAITING_REASONS = ['SourceNotReady', 'DependencyNotReady'];

/** Tells whether helm-controller is at work on the release, or is yet to start on its spec. */
function isUnderWay(release: HelmRelease): boolean {
  if (isReady(release) || isSuspendedOrDeleted(release)) return false;
  const { status, reason = '' } = conditionOf(release, 'Ready') ?? {};
  return status !== 'False' || WAITING_REASONS.includes(reason);
}

function settingsOf(release: HelmRelease, live: CrdMetadata): Pick<OtherOwnerFact, 'excludes' | 'forces'> {
  const { policy, exclusion, force } = readConfig(release);
  return {
    excludes: exclusion.match(live.name) !== undefined,
    forces: policy === 'CreateReplace' && force === baseVersion(chartVersionOf(release, live)),
  };
}

/** One instance serves one plan, and reads each release only once. */
export class OtherOwners {
  readonly #sources: OtherOwnerSources;
  readonly #releases = new Map<string, Promise<OtherOwner>>();
  readonly #crds = new Map<string, Promise<string[] | 'upgrading' | undefined>>();
  readonly #charts = new Map<string, Promise<{ crds: Manifest[]; isSettled: boolean }>>();
  /** True once the answer on another release may change unseen, because it is upgrading or its chart could not be read. */
  unreachable = false;

  constructor(sources: OtherOwnerSources) {
    this.#sources = sources;
  }

  /**
   * Finding out whether the other release `ships` the CRD takes a download, which happens only if `withChart` is set.
   */
  async of(live: CrdMetadata, withChart: boolean): Promise<CrdFacts['otherOwner']> {
    const { namespace = '', name = '' } = originOf(live) ?? {};
    const key = keyOf({ namespace, name });
    const other = await this.#release(key);
    if (!other || other === 'unreadable') return { exists: other !== undefined, excludes: false, ships: true };
    const found = { exists: true, ...settingsOf(other, live) };
    if (!withChart) return found;
    const templated = isAppliedByHelm(live);
    const names = await once(this.#crds, `${key} ${String(templated)}`, () => this.#shippedBy(other, templated));
    const isUpgrading = names === 'upgrading';
    this.unreachable ||= isUpgrading;
    return { ...found, isUpgrading, ships: isUpgrading || (names?.includes(live.name) ?? true) };
  }

  async stillSharing(keys: readonly string[], crd: string): Promise<string[]> {
    const releases = await Promise.all(keys.map((key) => this.#release(key)));
    return keys.filter((_key, i) => {
      const release = releases[i];
      if (!release || release === 'unreadable') return release !== undefined;
      const { policy, exclusion } = readConfig(release);
      return policy === 'CreateReplace' && exclusion.match(crd) === undefined;
    });
  }

  async sharer(key: string, crd: string): Promise<Sharer> {
    try {
      const { crds, isSettled } = await once(this.#charts, key, () => this.#inCrdsOf(key));
      const copy = crds.find(({ name }) => name === crd);
      return { copy: copy && readSpec(copy.readSpec(), crd), isSettled };
    } catch (error) {
      // A fault in another release must not stop this one.
      this.unreachable ||= !(error instanceof InputError);
      return { copy: undefined, isSettled: false };
    }
  }

  /** Reads the chart that a release's source has now, even if helm-controller would not fetch it, as when suspended. */
  async #inCrdsOf(key: string): Promise<{ crds: Manifest[]; isSettled: boolean }> {
    const { api, charts, settings } = this.#sources;
    const release = await this.#release(key);
    const source = typeof release === 'object' ? sourceRefOf(release) : undefined;
    const artifact = source && (await api.source(source))?.status?.artifact;
    if (typeof release !== 'object' || !source || !artifact) return { crds: [], isSettled: false };
    const { chart, identity } = await charts.load({ source, artifact } as ReleaseInputs);
    const shipped = await charts.inCrds(chart, await readValues(api.client, release, settings));
    return {
      crds: shipped.filter(({ enabled }) => enabled).map(({ manifest }) => manifest),
      isSettled: isReady(release) && hasDeployed(release, identity),
    };
  }

  #release(key: string): Promise<OtherOwner> {
    const [namespace = '', name = ''] = key.split('/');
    return once(this.#releases, key, () => this.#read(namespace, name));
  }

  async #read(namespace: string, name: string): Promise<OtherOwner> {
    const { api, target, onOtherRelease } = this.#sources;
    onOtherRelease?.(keyOf({ namespace, name }));
    try {
      const path = await api.path('HelmRelease', namespace, name);
      if (!path) return undefined;
      const local = await api.client.find<HelmRelease>(path);
      if (local || target.cluster === LOCAL_CLUSTER) return local && parseHelmRelease(local);
      // A remote cluster may run a Flux of its own, whose charts are out of our reach.
      return (await target.client.find(path)) ? 'unreadable' : undefined;
    } catch (error) {
      if (hasStatus(error, 403)) return 'unreadable';
      throw error;
    }
  }

  /**
   * Lists the names of the CRDs that the release ships. There is no list until the release has succeeded with its
   * current chart, because it may yet roll back to an earlier one.
   */
  async #shippedBy(release: HelmRelease, templated: boolean): Promise<string[] | 'upgrading' | undefined> {
    const { inputs: reader, charts } = this.#sources;
    if (isUnderWay(release)) return 'upgrading';
    try {
      const inputs = isReady(release) ? await reader.read(release, { isCaller: true }) : undefined;
      if (!inputs || 'waiting' in inputs) return undefined;
      const { chart, identity } = await charts.load(inputs);
      if (!hasDeployed(release, identity)) return 'upgrading';
      const inCrds = (await charts.inCrds(chart, inputs.values)).filter(({ enabled }) => enabled);
      const stored = templated ? await readHelmRecord(inputs.target.client, release, 'deployed') : {};
      if (!stored) return undefined;
      const rendered = [...(await charts.inManifest(stored.manifest ?? '')), ...(stored.hooks ?? [])];
      return [...rendered, ...inCrds.map(({ manifest }) => manifest)].map(({ name }) => name);
    } catch (error) {
      // A fault in another release must not stop this one.
      this.unreachable ||= !(error instanceof InputError);
      return undefined;
    }
  }
}
