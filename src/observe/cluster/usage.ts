// Reads who still depends on the API versions that a chart retires: the objects whose managedFields name one, and the
// other HelmReleases that have deployed objects in one.
import { objectsOfKind } from '../../chart/render/rendered.ts';
import { splitDocuments } from '../../chart/yaml.ts';
import { originOf } from '../../crd/marks.ts';
import { helmsVersion, namesAny } from '../../crd/object-owners.ts';
import { ObjectTally } from '../../crd/object-tally.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { nearestServed, versionIn } from '../../crd/versions.ts';
import { ApiError, isTransient } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { readHelmRecord } from '../../flux/helm-storage.ts';
import type { Target, Targets } from '../../flux/targets.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { keyOf, resourcePath, type KubeList } from '../../kube/objects.ts';
import type { CrdFacts, Usage, UsageDepth } from '../../plan/facts.ts';
import {
  blockingObject,
  EXISTS,
  type BlockingObject,
  type ManagedObject,
  type Obstruction,
} from './blocking-object.ts';
import type { Observation } from './outcome-cache.ts';
import { describeListFailure } from './stored-objects.ts';

export interface UsageSources {
  readonly api: FluxApi;
  readonly targets: Targets;
  readonly target: Target;
  /** The HelmRelease that Helm is about to move off the old versions, as `namespace/name`. */
  readonly releaseBeingMoved: string | undefined;
  /** Called with each other HelmRelease that the answer depends on. */
  readonly onOtherRelease?: (key: string) => void;
  /** The objects that block the removal of a version are appended to this list. */
  readonly blockingObjects: Observation[];
}

/**
 * Lists the versions in which a HelmRelease has deployed objects of this kind. The release's next upgrade starts from
 * Helm's record, so `written`, which comes from the objects' managedFields, counts only if the record cannot be read.
 */
async function versionsDeployed(
  key: string,
  written: string[],
  live: CrdSpec,
  sources: UsageSources,
): Promise<string[]> {
  sources.onOtherRelease?.(key);
  try {
    const release = await sources.api.release(key);
    if (!release) return [];
    const stored = await readHelmRecord((await sources.targets.of(release)).client, release, 'deployed');
    if (!stored) return written;
    const documents = splitDocuments(Buffer.from(stored.manifest ?? ''), "Helm's manifest");
    return objectsOfKind(documents, live.group, live.names.kind).map(versionIn);
  } catch (error) {
    if (isTransient(error)) throw error;
    return written;
  }
}

/** What the metadata of all objects of a CRD shows. */
export interface ObjectSummary extends Omit<Usage, 'users'> {
  /** For each HelmRelease, the versions through which it last wrote its objects. */
  readonly releases: ReadonlyMap<string, ReadonlySet<string>>;
  /** The first object that names each version. The key `undefined` has the first object of all. */
  readonly firstObjects: ReadonlyMap<string | undefined, BlockingObject>;
}

const namesVersion = (version: string): Obstruction => ({
  metadataOnly: true,
  appliesTo: ({ metadata }) => namesAny(metadata.managedFields, [version]),
});

/** Lists the metadata of all objects of a CRD through the served version `via`. */
export async function summarizeObjects(client: KubeClient, live: CrdSpec, via: string): Promise<ObjectSummary> {
  const path = resourcePath(`${live.group}/${via}`, live.names.plural);
  const named = new ObjectTally<{ version: string }>(({ version }) => version);
  const releases = new Map<string, Set<string>>();
  const firstObjects = new Map<string | undefined, BlockingObject>();
  let count = 0;
  for await (const { items } of client.pages<ManagedObject>(path, { accept: METADATA_LIST })) {
    for (const object of items ?? []) {
      const { metadata } = object;
      const { managedFields } = metadata;
      if (count++ === 0) firstObjects.set(undefined, blockingObject(live, via, object, EXISTS));
      for (const version of new Set(managedFields?.map(versionIn))) {
        if (!firstObjects.has(version))
          firstObjects.set(version, blockingObject(live, via, object, namesVersion(version)));
        named.add({ version }, metadata);
      }
      const origin = originOf(metadata);
      if (!origin) continue;
      const written = releases.get(keyOf(origin)) ?? new Set<string>();
      releases.set(keyOf(origin), written.add(helmsVersion(managedFields) ?? ''));
    }
  }
  return { count, named: named.groups, releases, firstObjects };
}

async function readAllUsage(
  live: CrdSpec,
  via: string,
  retired: readonly string[],
  sources: UsageSources,
): Promise<Usage> {
  const { target, releaseBeingMoved, blockingObjects } = sources;
  const { count, named, releases, firstObjects } = await summarizeObjects(target.client, live, via);
  // An object blocks if it names a retired version. Unless Helm is about to move the objects, so does any object.
  const blockingKeys = releaseBeingMoved ? retired : [...retired, undefined];
  blockingObjects.push(...blockingKeys.flatMap((version) => firstObjects.get(version) ?? []));
  const users = retired.map((version) => ({ version, releases: [] as string[] }));
  for (const [key, written] of releases) {
    const deployed = key === releaseBeingMoved ? [] : await versionsDeployed(key, [...written], live, sources);
    for (const use of users) if (deployed.includes(use.version)) use.releases.push(key);
  }
  return {
    count,
    named: named.filter(({ version }) => retired.includes(version)),
    users: users.filter((use) => use.releases.length > 0),
  };
}

async function readCountOnly(live: CrdSpec, via: string, { target, blockingObjects }: UsageSources): Promise<Usage> {
  const apiVersion = `${live.group}/${via}`;
  const request = { accept: METADATA_LIST, query: { limit: 1 } };
  const list = await target.client.request<KubeList<ManagedObject>>(
    resourcePath(apiVersion, live.names.plural),
    request,
  );
  for (const object of list.items ?? []) blockingObjects.push(blockingObject(live, via, object, EXISTS));
  return { count: (list.items?.length ?? 0) + (list.metadata.remainingItemCount ?? 0), named: [], users: [] };
}

/** Reads who depends on the `retired` versions of the live CRD. Only the objects' metadata is fetched. */
export async function readUsage(
  live: CrdSpec,
  retired: readonly string[],
  depth: UsageDepth,
  sources: UsageSources,
): Promise<CrdFacts['usage']> {
  const via = nearestServed(live);
  if (!via) return { depth, failure: 'its objects cannot be listed, since no version is served' };
  try {
    return {
      depth,
      ...(await (depth === 'any' ? readCountOnly(live, via, sources) : readAllUsage(live, via, retired, sources))),
    };
  } catch (error) {
    if (error instanceof ApiError) return { depth, failure: describeListFailure(error, live, sources.target.client) };
    throw error;
  }
}
