// Answers whether an earlier outcome still stands. As with an HTTP cache, an outcome comes with validators: a few cheap
// requests that confirm it, without downloading the chart or listing the stored objects.
import { hasKeepPolicy, type NamespacedName } from '../../crd/marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { hasStatus } from '../../errors.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, type KubeObject } from '../../kube/objects.ts';
import type { Facts } from '../../plan/facts.ts';
import { helmWillAct } from '../../plan/intent.ts';
import type { Plan } from '../../plan/plan.ts';
import { isObjection } from '../../plan/verdict.ts';
import { stillBlocks, type Obstruction } from './blocking-object.ts';
import { listOwned, revisionOf } from './live-crds.ts';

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

/** The CRDs that a release owns or ships, by name. A CRD that does not exist has no metadata. */
export type CrdsByName = ReadonlyMap<string, CrdMetadata | undefined>;

/** A text for each CRD, which `stateOf` gives for the CRD's metadata until the CRD changes. */
interface CrdStates {
  readonly states: ReadonlyMap<string, string | undefined>;
  readonly stateOf: (crd: CrdMetadata) => string;
}

/** While all of these are unchanged, a cached outcome still stands. */
export interface CacheValidators {
  readonly crds?: CrdStates;
  /** Only the CRDs that existed at the time count. */
  readonly ignoresNewCrds?: boolean;
  readonly observations: readonly Observation[];
  /** Those of the observations that are enough to show that the release is still held. */
  readonly causeOfHold?: readonly Observation[];
  readonly rechecks?: readonly Recheck[];
}

/** The release that validators are for, with a client that has the release's identity. */
export interface Subject {
  readonly client: KubeClient;
  readonly release: NamespacedName;
}

/** One list shows the CRDs that the release owns, and each other CRD takes a request of its own. */
async function areCrdsUnchanged(
  { states, stateOf }: CrdStates,
  ignoresNewCrds: boolean,
  { client, release }: Subject,
): Promise<boolean> {
  const owned = new Map((await listOwned(client, release)).map((crd) => [crd.name, crd]));
  const names = [...new Set([...states.keys(), ...owned.keys()])];
  const compared = names.filter((name) => !ignoresNewCrds || states.get(name) !== undefined);
  const isUnchanged = async (name: string): Promise<boolean> => {
    const crd =
      owned.get(name) ?? (await client.find<{ metadata: CrdMetadata }>(crdPath(name), { accept: METADATA }))?.metadata;
    return (crd && stateOf(crd)) === states.get(name);
  };
  return (await Promise.all(compared.map(isUnchanged))).every(Boolean);
}

/** A request that fails here means no. The reconcile that follows meets the same error, and reports it. */
export async function stillStands(validators: CacheValidators, subject: Subject): Promise<boolean> {
  const { crds, ignoresNewCrds = false, observations, rechecks = [] } = validators;
  const results = await Promise.allSettled([
    ...(crds ? [areCrdsUnchanged(crds, ignoresNewCrds, subject)] : []),
    ...observations.map((observation) => isStillTrue(subject.client, observation)),
    ...rechecks.map((recheck) => recheck()),
  ]);
  return results.every((check) => check.status === 'fulfilled' && check.value);
}

/** What a ClusterSource has read for one plan. The validators are chosen from this. */
export interface ClusterReads {
  owned?: readonly CrdMetadata[];
  /** The objects that block a change to a CRD. */
  readonly blockingObjects: Observation[];
  /** What was read to find out whether an uninstall would delete objects. */
  readonly uninstall: Observation[];
  readonly rechecks: Recheck[];
}

export const liveCrdsOf = ({ crds }: Facts, { owned = [] }: ClusterReads): CrdsByName =>
  new Map([
    ...owned.map((crd) => [crd.name, crd] as const),
    ...crds.map(({ name, live }) => [name, live?.metadata] as const),
  ]);

/** The path of an object is `/apis/GROUP/…/PLURAL/NAME`, and the name of its CRD is `PLURAL.GROUP`. */
function crdNameOf({ path }: Observation): string {
  const segments = path.split('/');
  return `${segments.at(-2) ?? ''}.${segments[2] ?? ''}`;
}

const resourceVersionOf = ({ resourceVersion }: CrdMetadata): string => resourceVersion;

/** Returns undefined if the plan depends on no object blocking it, because only listing them all can confirm that. */
export function cacheValidatorsOf(plan: Plan, facts: Facts, reads: ClusterReads): CacheValidators | undefined {
  const { crds } = facts;
  const { owned, blockingObjects, rechecks } = reads;
  const foundNoBlockingObject = crds.some(({ objects, usage }) => objects ?? usage) && blockingObjects.length === 0;
  const awaitsKustomization = plan.crds.some(({ kept }) => kept.some(({ kind }) => kind === 'version-in-git'));
  if (foundNoBlockingObject && !awaitsKustomization && plan.kind === 'steps') return undefined;
  // A routine migration may be due once the release is Ready, and the cache key does not change then.
  if (plan.intent.migrates && plan.intent.kind === 'repair' && plan.kind === 'steps' && crds.length > 0)
    return undefined;
  // While a CRD's change holds the release, the check of an uninstall only feeds a warning, and is not worth polling.
  const holding = plan.crds.filter(({ verdict }) => isObjection(verdict) && verdict.holds);
  const isHeldByChange = plan.kind === 'hold' && !plan.uninstallCause && holding.length > 0;
  const blockingByCrd = Map.groupBy(blockingObjects, crdNameOf);
  const states = new Map([...liveCrdsOf(facts, reads)].map(([name, crd]) => [name, crd?.resourceVersion]));
  // A release without CRDs needs no list of them. A CRD that later gets the release's labels is safe until Helm's next
  // upgrade, and that upgrade changes the cache key.
  const needsNoList = states.size === 0 && (owned === undefined || !helmWillAct(plan.intent));
  return {
    crds: needsNoList ? undefined : { states, stateOf: resourceVersionOf },
    observations: [...blockingObjects, ...(isHeldByChange ? [] : reads.uninstall)],
    causeOfHold: isHeldByChange ? holding.map(({ name }) => blockingByCrd.get(name)).find(Boolean) : undefined,
    rechecks,
  };
}

/** The API server writes a CRD's status after each change of its spec, so a resourceVersion would not last. */
const specStateOf = (crd: CrdMetadata, isKept = hasKeepPolicy(crd)): string =>
  [revisionOf(crd), crd.deletionTimestamp, isKept].join(' ');

/** The CRDs that applying a plan has changed. Each has got `keep`, unless the cluster has refused that. */
interface ChangedCrds {
  readonly written: ReadonlyMap<string, CrdMetadata>;
  readonly marked: readonly string[];
  readonly refused: readonly { name: string }[];
}

/** Returns validators which confirm that the CRDs are as a plan has found them, or as its steps have left them. */
export function validatorsAfterApply(before: CrdsByName, changed: ChangedCrds | undefined): CacheValidators {
  const { written = new Map<string, CrdMetadata>(), marked = [], refused = [] } = changed ?? {};
  const states = new Map<string, string | undefined>();
  for (const [name, crd] of [...before, ...written]) {
    const gotKeep = (written.has(name) || marked.includes(name)) && !refused.some((step) => step.name === name);
    states.set(name, crd && specStateOf(crd, gotKeep || hasKeepPolicy(crd)));
  }
  return { crds: states.size > 0 ? { states, stateOf: specStateOf } : undefined, observations: [] };
}
