// Caches the outcome of a release's last reconcile. As with an HTTP cache, the outcome comes with validators: a few
// cheap requests that show whether it still holds, without downloading the chart.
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
import type { ReleaseInputs } from './inputs.ts';
import { listOwned } from './live-crds.ts';

/** An object or a list as a plan has read it. One of the three optional members tells whether it has changed since. */
export interface Observation {
  readonly path: string;
  readonly resourceVersion?: string;
  /** For a list: the names of its first objects. */
  readonly names?: string;
  /** For a custom resource: the reason why it blocks a change. */
  readonly obstruction?: Obstruction;
}

/**
 * Asks again about something that a plan has read and that no watch shows, such as a Kustomization. Returns false once
 * the answer has changed. A recheck is cached, so it must not hold on to the release's chart.
 */
export type Recheck = () => Promise<boolean>;

const NAMES_COMPARED = 20;

/** Reads the names of a list's first objects. Returns undefined if the list is not served. */
export async function firstNamesAt(client: KubeClient, path: string): Promise<string | undefined> {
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
  if (names !== undefined) return (await firstNamesAt(client, path)) === names;
  return (await client.find<KubeObject>(path, { accept: METADATA }))?.metadata.resourceVersion === resourceVersion;
}

/** While all of these are unchanged, a cached outcome still holds. */
export interface CacheValidators {
  /** The CRDs that the release owns, if they were listed. */
  readonly owned?: readonly KubeObject['metadata'][];
  readonly observations: readonly Observation[];
  readonly rechecks?: readonly Recheck[];
}

/** What a ClusterSource has read for one plan. The validators are chosen from this. */
export interface ClusterReads {
  owned?: readonly KubeObject['metadata'][];
  /** The objects that block a change to a CRD. */
  readonly blockingObjects: Observation[];
  /** What was read to find out whether an uninstall would delete objects. */
  readonly uninstall: Observation[];
  readonly rechecks: Recheck[];
}

/** Returns undefined if the plan depends on no object blocking it, because only listing them all can confirm that. */
export function cacheValidatorsOf(plan: Plan, { crds }: Facts, reads: ClusterReads): CacheValidators | undefined {
  const { owned, blockingObjects, rechecks } = reads;
  const foundNoBlockingObject = crds.some(({ objects, usage }) => objects ?? usage) && blockingObjects.length === 0;
  const awaitsKustomization = plan.crds.some(({ kept }) => kept.some(({ kind }) => kind === 'version-in-git'));
  if (foundNoBlockingObject && !awaitsKustomization && plan.kind === 'steps') return undefined;
  // A routine migration may be due once the release is Ready, and the cache key does not change then.
  if (plan.intent.migrates && plan.intent.kind === 'repair' && plan.kind === 'steps' && crds.length > 0)
    return undefined;
  // While a CRD's change holds the release, the check of an uninstall only feeds a warning, and is not worth polling.
  const isHeldByChange =
    plan.kind === 'hold' &&
    !plan.uninstallCause &&
    plan.crds.some(({ verdict }) => isObjection(verdict) && verdict.holds);
  const listed = new Set(owned?.map(({ resourceVersion }) => resourceVersion));
  const unlistedCrds = crds
    .map(({ name, live }) => ({ path: crdPath(name), resourceVersion: live?.metadata.resourceVersion }))
    .filter(({ resourceVersion = '' }) => !listed.has(resourceVersion));
  // A release without CRDs needs no list of them. A CRD that later gets the release's labels is safe until Helm's next
  // upgrade, and that upgrade changes the cache key.
  const hasNoCrds = crds.length === 0 && owned?.length === 0 && !helmWillAct(plan.intent);
  return {
    owned: hasNoCrds ? undefined : owned,
    observations: [...unlistedCrds, ...blockingObjects, ...(isHeldByChange ? [] : reads.uninstall)],
    rechecks,
  };
}

const cacheKeyOf = ({ key, release }: ReleaseInputs): string =>
  digestOf([
    key,
    attemptOf(release),
    isForceRequested(release),
    historyOf(release).map(({ version, status }) => [version, status]),
  ]);

const digestOwned = (owned: readonly KubeObject['metadata'][]): string =>
  digestOf(owned.map(({ name, resourceVersion }) => `${name} ${resourceVersion}`).sort());

interface CachedOutcome<T> {
  readonly value: T;
  readonly key: string;
  readonly ownedDigest: string | undefined;
  readonly observations: readonly Observation[];
  readonly rechecks: readonly Recheck[];
}

export class OutcomeCache<T> {
  #cached: CachedOutcome<T> | undefined;
  #invalidations = 0;

  invalidate(): void {
    this.#cached = undefined;
    this.#invalidations++;
  }

  /**
   * Call this when a reconcile starts, and pass its outcome to the returned function. An outcome without validators is
   * not cached, and neither is one whose reconcile overlapped a call of `invalidate`.
   */
  begin(inputs: ReleaseInputs): (value: T, validators: CacheValidators | undefined) => void {
    const invalidationsAtStart = this.#invalidations;
    return (value, validators) => {
      if (!validators || invalidationsAtStart !== this.#invalidations) {
        this.#cached = undefined;
        return;
      }
      const { owned, observations, rechecks = [] } = validators;
      this.#cached = {
        value,
        key: cacheKeyOf(inputs),
        ownedDigest: owned && digestOwned(owned),
        observations,
        rechecks,
      };
    };
  }

  /**
   * Returns the cached outcome if it still holds. The checks use the release's own identity, so an outcome never
   * outlives the permissions that it was read with. The rechecks run only if `needsRechecks` says so.
   */
  async recall(
    inputs: ReleaseInputs,
    isUsable: (value: T) => boolean,
    needsRechecks: (value: T) => boolean,
  ): Promise<T | undefined> {
    const cached = this.#cached;
    if (cached?.key !== cacheKeyOf(inputs) || !isUsable(cached.value)) return undefined;
    const { client } = inputs.target;
    const checks = [
      ...(cached.ownedDigest
        ? [listOwned(client, inputs.release.metadata).then((crds) => digestOwned(crds) === cached.ownedDigest)]
        : []),
      ...cached.observations.map((observation) => isStillTrue(client, observation)),
      ...(needsRechecks(cached.value) ? cached.rechecks.map((recheck) => recheck()) : []),
    ];
    // A request that fails here is a cache miss. The reconcile then meets the same error, and reports it.
    const results = await Promise.allSettled(checks);
    return results.every((check) => check.status === 'fulfilled' && check.value) ? cached.value : undefined;
  }
}
