// A live CRD's labels may name another HelmRelease as its owner. This file finds out whether that release still exists,
// whether it excludes the CRD, and whether it still ships it. It asks the same of the CRD's sharers.
import type { Manifest } from '../../chart/manifests.ts';
import { compareVersions } from '../../chart/versions.ts';
import { once } from '../../concurrency.ts';
import { isAppliedByHelm, originOf, stampOf } from '../../crd/marks.ts';
import { readSpec, type CrdMetadata } from '../../crd/types.ts';
import { hasStatus, InputError } from '../../errors.ts';
import { baseVersion, readConfig } from '../../flux/annotations.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { hasDeployed, isReady, isSuspendedOrDeleted, lastDeployed, releaseKey } from '../../flux/release.ts';
import { readStoredRevision } from '../../flux/stored-revision.ts';
import { LOCAL_CLUSTER, type Target, type Targets } from '../../flux/targets.ts';
import { conditionOf, type HelmRelease } from '../../flux/types.ts';
import { keyOf } from '../../kube/objects.ts';
import type { CrdFacts } from '../../plan/facts.ts';
import type { Sharer } from '../fact-source.ts';
import { readDeployedCrds, type ChartReaders } from './deployed.ts';

export interface OtherOwnerSources extends ChartReaders {
  readonly targets: Targets;
  readonly target: Target;
  /** Called before another HelmRelease is read, so that no later change to it is missed. */
  readonly onOtherRelease?: (key: string) => void;
}

/** `unreadable` stands for a release that may exist and is out of our reach, and undefined for one that is gone. */
type OtherOwner = HelmRelease | 'unreadable' | undefined;

interface Shipped {
  readonly copies: readonly Manifest[];
  readonly hookCrds: readonly string[];
  /** The release has succeeded with the chart that its source has now. Until then it may roll back to an earlier one. */
  readonly isSettled: boolean;
}

type OtherOwnerFact = NonNullable<CrdFacts['otherOwner']>;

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
  readonly #shipped = new Map<string, Promise<Shipped | undefined>>();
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
    const isAtRest = isReady(other) && !isSuspendedOrDeleted(other);
    const shipped = isAtRest ? await this.#shippedBy(other, isAppliedByHelm(live)) : undefined;
    const isUpgrading = isUnderWay(other) || shipped?.isSettled === false;
    this.unreachable ||= isUpgrading;
    if (!shipped || isUpgrading) return { ...found, isUpgrading, ships: true };
    const names = [...shipped.copies.map((copy) => copy.name), ...shipped.hookCrds];
    return { ...found, isUpgrading, ships: names.includes(live.name) };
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
      const release = await this.#release(key);
      const shipped = typeof release === 'object' ? await this.#shippedBy(release, false) : undefined;
      const copy = shipped?.copies.find(({ name }) => name === crd);
      return { copy: copy && readSpec(copy.readSpec(), crd), isSettled: shipped?.isSettled ?? false };
    } catch (error) {
      // A fault in another release must not stop this one.
      this.unreachable ||= !(error instanceof InputError);
      return { copy: undefined, isSettled: false };
    }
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

  /** Returns undefined if the release cannot be read in full, because a fault in another release must not stop this one. */
  #shippedBy(release: HelmRelease, withTemplates: boolean): Promise<Shipped | undefined> {
    return once(this.#shipped, `${releaseKey(release)} ${String(withTemplates)}`, () =>
      this.#readShipped(release, withTemplates).catch((error: unknown) => {
        this.unreachable ||= !(error instanceof InputError);
        return undefined;
      }),
    );
  }

  /** Templated CRDs are taken only from Helm's record, so that no other release is rendered. */
  async #readShipped(release: HelmRelease, withTemplates: boolean): Promise<Shipped | undefined> {
    const target = await this.#sources.targets.of(release);
    const record = await readStoredRevision(target.client, release, withTemplates ? lastDeployed(release) : undefined);
    if (withTemplates && !record) return undefined;
    const config = { ...readConfig(release), templates: withTemplates ? 'check' : 'ignore' } as const;
    const deployed = await readDeployedCrds(this.#sources, { release, target, config }, record);
    const gaps = 'cause' in deployed ? [deployed] : deployed.gaps.filter(({ cause }) => cause !== 'moved');
    this.unreachable ||= gaps.some(({ mayPass }) => mayPass);
    if ('cause' in deployed || !deployed.sourceChart || gaps.length > 0) return undefined;
    const enabled = [...deployed.exactCopies, ...deployed.likelyCopies].filter((copy) => copy.enabled);
    return {
      copies: enabled.map(({ manifest }) => manifest),
      hookCrds: record?.hookCrds ?? [],
      isSettled: isReady(release) && hasDeployed(release, deployed.sourceChart.identity),
    };
  }
}
