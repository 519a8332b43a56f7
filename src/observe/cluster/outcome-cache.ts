import { hasStatus } from '../../errors.ts';
import { attemptOf, historyOf, isForceRequested } from '../../flux/release.ts';
import { digestOf } from '../../json.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, type KubeObject } from '../../kube/objects.ts';
import type { Facts } from '../../plan/facts.ts';
import { helmWillAct } from '../../plan/intent.ts';
import type { Plan } from '../../plan/plan.ts';
import { isObjection } from '../../plan/verdict.ts';
import { stillBlocks, type Obstruction } from './blocking-object.ts';
import { listOwned } from './live-crds.ts';
import type { ReleaseInputs } from './inputs.ts';

/** An object as it was read. While it stays that way, so does what was concluded from it. */
export interface Observation {
  readonly path: string;
  readonly resourceVersion?: string;
  /** In place of the resourceVersion, for a list: the names of its first objects. */
  readonly names?: string;
  /** In place of the resourceVersion, for a stored object: why it stands in the way of a change. */
  readonly obstruction?: Obstruction;
}

const NAMES_COMPARED = 20;

/** The names of a list's first objects. Undefined if the list is not served. */
export async function namesAt(client: KubeClient, path: string): Promise<string | undefined> {
  const names: string[] = [];
  try {
    for await (const { items } of client.pages<KubeObject>(path, { accept: METADATA_LIST })) {
      names.push(...(items ?? []).map(({ metadata }) => metadata.name));
      if (names.length >= NAMES_COMPARED) break;
    }
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
  return names.slice(0, NAMES_COMPARED).join(' ');
}

async function isStillTrue(client: KubeClient, observation: Observation): Promise<boolean> {
  const { path, resourceVersion, names, obstruction } = observation;
  if (obstruction) return stillBlocks(client, { path, obstruction });
  if (names !== undefined) return (await namesAt(client, path)) === names;
  return (await client.find<KubeObject>(path, { accept: METADATA }))?.metadata.resourceVersion === resourceVersion;
}

/** What a plan has read of the cluster. */
export interface CacheValidators {
  /** The CRDs that the release owns, if they were listed. */
  readonly owned?: readonly KubeObject['metadata'][];
  readonly observations: readonly Observation[];
}

/** What a cluster has answered for one plan, as far as a later request can confirm it. */
export interface ClusterReads {
  owned?: readonly KubeObject['metadata'][];
  /** The objects that stand in the way of a change to a CRD. */
  readonly blockingObjects: Observation[];
  /** What the check of an uninstall rests on. */
  readonly uninstall: Observation[];
}

/** Undefined if the plan rests on there being no object in the way, which nothing cheap can confirm. */
export function cacheValidatorsOf(planned: Plan, { crds }: Facts, reads: ClusterReads): CacheValidators | undefined {
  const { owned, blockingObjects } = reads;
  const restsOnAbsence = crds.some(({ objects, usage }) => objects ?? usage) && blockingObjects.length === 0;
  if (restsOnAbsence && planned.kind === 'steps') return undefined;
  // While a CRD's change holds the release, the check of an uninstall only feeds a warning, and is not worth polling.
  const isHeldByChange =
    planned.kind === 'hold' &&
    !planned.uninstallCause &&
    planned.crds.some(({ verdict }) => isObjection(verdict) && verdict.holds);
  const listed = new Set(owned?.map(({ resourceVersion }) => resourceVersion));
  const others = crds
    .map(({ name, live }) => ({ path: crdPath(name), resourceVersion: live?.metadata.resourceVersion }))
    .filter(({ resourceVersion = '' }) => !listed.has(resourceVersion));
  // A CRD that turns up with this release's labels is in no danger before Helm's next upgrade, which has other inputs.
  const hasNone = crds.length === 0 && owned?.length === 0 && !helmWillAct(planned.intent);
  return {
    owned: hasNone ? undefined : owned,
    observations: [...others, ...blockingObjects, ...(isHeldByChange ? [] : reads.uninstall)],
  };
}

const keyOf = ({ key, release }: ReleaseInputs): string =>
  digestOf([
    key,
    attemptOf(release),
    isForceRequested(release),
    historyOf(release).map(({ version, status }) => [version, status]),
  ]);

const digestOwned = (owned: readonly KubeObject['metadata'][]): string =>
  digestOf(owned.map(({ name, resourceVersion }) => `${name} ${resourceVersion}`).sort());

/** One release's last conclusion, with what it rests on. Checking that costs a request or two, and no download. */
export class OutcomeCache<T> {
  #kept: { value: T; key: string; owned: string | undefined; observations: readonly Observation[] } | undefined;
  #invalidations = 0;

  invalidate(): void {
    this.#kept = undefined;
    this.#invalidations++;
  }

  /** Returns what replaces the conclusion when the work is done. Without a basis, or if invalidated since, none is kept. */
  begin(inputs: ReleaseInputs): (value: T, basis: CacheValidators | undefined) => void {
    const start = this.#invalidations;
    return (value, basis) => {
      this.#kept =
        basis && start === this.#invalidations
          ? { ...basis, value, key: keyOf(inputs), owned: basis.owned && digestOwned(basis.owned) }
          : undefined;
    };
  }

  /** Checks with the release's own identity, so an answer never outlives the permission that it was read with. */
  async recall(inputs: ReleaseInputs, usable: (value: T) => boolean): Promise<T | undefined> {
    const kept = this.#kept;
    if (kept?.key !== keyOf(inputs) || !usable(kept.value)) return undefined;
    const { client } = inputs.target;
    const checks = [
      ...(kept.owned
        ? [listOwned(client, inputs.release.metadata).then((crds) => digestOwned(crds) === kept.owned)]
        : []),
      ...kept.observations.map((observation) => isStillTrue(client, observation)),
    ];
    // Whatever failed here fails again when the facts are read, and is reported then.
    const results = await Promise.allSettled(checks);
    return results.every((check) => check.status === 'fulfilled' && check.value) ? kept.value : undefined;
  }
}
