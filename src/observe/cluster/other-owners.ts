// A live CRD's labels may name another HelmRelease as its owner. This file finds out whether that release still exists,
// whether it excludes the CRD, and whether it still ships it.
import { compareVersions } from '../../chart/versions.ts';
import { isAppliedByHelm, originOf, stampOf } from '../../crd/marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { hasStatus, InputError } from '../../errors.ts';
import { baseVersion, readConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import { readHelmRecord } from '../../flux/helm-storage.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { fluxCrdPolicyFields, hasDeployed, isReady } from '../../flux/release.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { keyOf } from '../../kube/objects.ts';
import type { CrdFacts } from '../../plan/facts.ts';
import type { ChartReader } from './charts.ts';
import type { InputReader } from './inputs.ts';

export interface OtherOwnerSources {
  readonly api: FluxApi;
  readonly inputs: InputReader;
  readonly charts: ChartReader;
  readonly target: Target;
  /** Called before another HelmRelease is read, so that no later change to it is missed. */
  readonly onOtherRelease?: (key: string) => void;
}

/** `unreadable` stands for a release that may exist and is out of our reach, and undefined for one that is gone. */
type OtherOwner = HelmRelease | 'unreadable' | undefined;

type OtherOwnerFact = NonNullable<CrdFacts['otherOwner']>;

/** Returns the result of an earlier read with this key, or else reads. */
export function once<T>(reads: Map<string, T>, key: string, read: () => T): T {
  const result = reads.get(key) ?? read();
  reads.set(key, result);
  return result;
}

/**
 * The chart version that a release is at. Its write of the CRD at the gate comes before its status shows an upgrade.
 */
function chartVersionOf({ status }: HelmRelease, live: CrdMetadata): string {
  const written = stampOf(live)?.version ?? '';
  const attempted = status?.lastAttemptedRevision ?? written;
  return (compareVersions(written, attempted) ?? 0) > 0 ? written : attempted;
}

function settingsOf(
  release: HelmRelease,
  live: CrdMetadata,
): Pick<OtherOwnerFact, 'excludes' | 'hasPolicy' | 'forces'> {
  const { policy, exclusion, force } = readConfig(release);
  // Under `Skip` the gate does not stop helm-controller's own CRD handling from overwriting the CRD.
  const isUnguarded = policy === undefined || (policy === 'Skip' && fluxCrdPolicyFields(release).length > 0);
  return {
    excludes: exclusion.match(live.name) !== undefined,
    hasPolicy: !isUnguarded,
    forces: policy === 'CreateReplace' && force === baseVersion(chartVersionOf(release, live)),
  };
}

/** One instance serves one plan, and reads each release only once. */
export class OtherOwners {
  readonly #sources: OtherOwnerSources;
  readonly #releases = new Map<string, Promise<OtherOwner>>();
  readonly #crds = new Map<string, Promise<string[] | undefined>>();
  /** True once the chart of another release could not be read. That release then still counts as the owner. */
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
    const other = await once(this.#releases, key, () => this.#read(namespace, name));
    if (!other || other === 'unreadable') return { exists: other !== undefined, excludes: false, ships: true };
    const found = { exists: true, ...settingsOf(other, live) };
    if (!withChart) return found;
    const templated = isAppliedByHelm(live);
    const names = await once(this.#crds, `${key} ${String(templated)}`, () => this.#shippedBy(other, templated));
    return { ...found, ships: names?.includes(live.name) ?? true };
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
   * Lists the names of the CRDs that the release ships. Returns undefined until the release has succeeded with its
   * current chart, because it may yet roll back to an earlier one.
   */
  async #shippedBy(release: HelmRelease, templated: boolean): Promise<string[] | undefined> {
    const { inputs: reader, charts } = this.#sources;
    try {
      const inputs = isReady(release) ? await reader.read(release, { isCaller: true }) : undefined;
      if (!inputs || 'waiting' in inputs) return undefined;
      const { chart, identity } = await charts.load(inputs);
      if (!hasDeployed(release, identity)) return undefined;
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
