// Answers whether an earlier outcome still stands. As with an HTTP cache, an outcome comes with validators: a few cheap
// requests that confirm it, without downloading the chart or listing the stored objects.
import { type NamespacedName } from '../../crd/marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Facts } from '../../plan/facts.ts';
import { helmWillAct } from '../../plan/intent.ts';
import type { Plan } from '../../plan/plan.ts';
import { holdsRelease } from '../../plan/verdict.ts';
import { stillBlocks, type BlockingObject } from './blocking-object.ts';
import { listOwned, readCrdMetadata } from './live-crds.ts';

/**
 * Asks again about something that a plan has read, and returns false once the answer has changed. A recheck uses the
 * identity of the first read, so no outcome outlives its permissions. It is cached, and must not hold on to a chart.
 */
export type Recheck = () => Promise<boolean>;

/** A request that fails here means no. The reconcile that follows meets the same error, and reports it. */
export async function stillStands(rechecks: readonly Recheck[]): Promise<boolean> {
  const results = await Promise.allSettled(rechecks.map((recheck) => recheck()));
  return results.every((check) => check.status === 'fulfilled' && check.value);
}

/** What was read for one plan. The validators are chosen from this. */
export interface ClusterReads {
  readonly client: KubeClient;
  owned?: readonly CrdMetadata[];
  /** The objects that block a change to a CRD. */
  readonly blockingObjects: BlockingObject[];
  /** What was read to find out whether an uninstall would delete objects. */
  readonly uninstall: Recheck[];
  /** The owners and users of CRDs that no watch shows, such as a Kustomization. */
  readonly unwatched: Recheck[];
}

export const newReads = (client: KubeClient): ClusterReads => ({
  client,
  blockingObjects: [],
  uninstall: [],
  unwatched: [],
});

/** While all of these hold, a cached outcome still stands. */
export interface CacheValidators {
  /** The release's CRDs are unchanged, and so are the objects that the plan has rested on. */
  readonly state: readonly Recheck[];
  /** These alone show that a release is still held, as long as no watch has reported a change. */
  readonly causeOfHold: readonly Recheck[];
  readonly unwatched: readonly Recheck[];
}

export const NO_VALIDATORS: CacheValidators = { state: [], causeOfHold: [], unwatched: [] };

/** The CRDs that a release owns or ships, by name. A CRD that does not exist has no metadata. */
export type CrdsByName = ReadonlyMap<string, CrdMetadata | undefined>;

export const liveCrdsOf = ({ crds }: Facts, { owned = [] }: ClusterReads): CrdsByName =>
  new Map([
    ...owned.map((crd) => [crd.name, crd] as const),
    ...crds.map(({ name, live }) => [name, live?.metadata] as const),
  ]);

/**
 * Returns a recheck that `stateOf` still gives these states for the release's CRDs. One list shows the CRDs that the
 * release owns, and each other CRD takes a request of its own.
 */
export function recheckOfCrds(
  client: KubeClient,
  { namespace, name }: NamespacedName,
  states: ReadonlyMap<string, string | undefined>,
  stateOf: (crd: CrdMetadata) => string | undefined,
): Recheck {
  return async () => {
    const owned = new Map((await listOwned(client, { namespace, name })).map((crd) => [crd.name, crd]));
    const isUnchanged = async (crd: string): Promise<boolean> => {
      const live = owned.get(crd) ?? (await readCrdMetadata(client, crd));
      return (live && stateOf(live)) === states.get(crd);
    };
    return (await Promise.all([...new Set([...states.keys(), ...owned.keys()])].map(isUnchanged))).every(Boolean);
  };
}

export const recheckOfObject =
  (client: KubeClient, object: BlockingObject): Recheck =>
  () =>
    stillBlocks(client, object);

/** The path of an object is `/apis/GROUP/…/PLURAL/NAME`, and the name of its CRD is `PLURAL.GROUP`. */
function crdNameOf({ path }: BlockingObject): string {
  const segments = path.split('/');
  return `${segments.at(-2) ?? ''}.${segments[2] ?? ''}`;
}

const resourceVersionOf = ({ resourceVersion }: CrdMetadata): string => resourceVersion;

/** Returns undefined if the plan depends on no object blocking it, because only listing them all can confirm that. */
export function cacheValidatorsOf(plan: Plan, facts: Facts, reads: ClusterReads): CacheValidators | undefined {
  const { crds } = facts;
  const { client, owned, blockingObjects, unwatched } = reads;
  const foundNoBlockingObject = crds.some(({ objects, usage }) => objects ?? usage) && blockingObjects.length === 0;
  const awaitsKustomization = plan.crds.some(({ kept }) => kept.some(({ kind }) => kind === 'version-in-git'));
  if (foundNoBlockingObject && !awaitsKustomization && plan.kind === 'steps') return undefined;
  // A routine migration may be due once the release is Ready, and the cache key does not change then.
  if (plan.intent.migrates && plan.intent.kind === 'repair' && plan.kind === 'steps' && crds.length > 0)
    return undefined;
  // While a CRD's change holds the release, the check of an uninstall only feeds a warning, and is not worth polling.
  const holding = plan.crds.filter(holdsRelease);
  const isHeldByChange = plan.kind === 'hold' && !plan.uninstallCause && holding.length > 0;
  const recheckOf = recheckOfObject.bind(undefined, client);
  const objects = [...blockingObjects.map(recheckOf), ...(isHeldByChange ? [] : reads.uninstall)];
  const blockingByCrd = Map.groupBy(blockingObjects, crdNameOf);
  const holdingObjects = isHeldByChange ? holding.map(({ name }) => blockingByCrd.get(name)).find(Boolean) : undefined;
  const states = new Map([...liveCrdsOf(facts, reads)].map(([name, crd]) => [name, crd?.resourceVersion]));
  // A release without CRDs needs no list of them. A CRD that later gets the release's labels is safe until Helm's next
  // upgrade, and that upgrade changes the cache key.
  const needsNoList = states.size === 0 && (owned === undefined || !helmWillAct(plan.intent));
  return {
    state: needsNoList ? objects : [recheckOfCrds(client, plan.intent.release, states, resourceVersionOf), ...objects],
    causeOfHold: holdingObjects?.map(recheckOf) ?? objects,
    unwatched,
  };
}
