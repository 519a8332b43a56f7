import { type Comparison, type Inspection } from '../crd/compare.ts';
import { servedVersions } from '../crd/versions.ts';
import { LossTally, type OwnCheck, type StoredObject } from '../crd/losses.ts';
import type { CrdSpec } from '../crd/types.ts';
import { ApiError } from '../errors.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { resourcePath, type KubeList } from '../kube/objects.ts';
import type { Evidence } from '../plan/facts.ts';
import type { Observation } from './memo.ts';

export interface Findings {
  readonly objects: Evidence;
  /** For each path, one object that stands in the way. Checking on it is far cheaper than listing them all again. */
  readonly witnesses: readonly Observation[];
}

export function describeListing(error: ApiError, { group, names }: CrdSpec, client: KubeClient): string {
  if (error.status !== 403) return `listing its objects failed: ${error.message}`;
  return `its objects cannot be listed. Grant ${client.user ?? 'the caller'} the verb list on ${names.plural}.${group} in a ClusterRole`;
}

/** Reads the objects of the live CRD page by page, and adds up what the change would cost them. */
export async function inspectObjects(
  client: KubeClient,
  live: CrdSpec,
  comparison: Comparison,
  isOwn: OwnCheck,
): Promise<Findings> {
  const path = (version: string, object?: StoredObject): string =>
    resourcePath(`${live.group}/${version}`, live.names.plural, object?.metadata.namespace, object?.metadata.name);
  const observe = (version: string, object: StoredObject): Observation => ({
    path: path(version, object),
    resourceVersion: object.metadata.resourceVersion,
  });
  const tally = new LossTally(isOwn);
  const witnesses: Observation[] = [];

  async function firstObject(): Promise<Observation | undefined> {
    const [version = ''] = servedVersions(live);
    const { items } = await client.request<KubeList<StoredObject>>(path(version), {
      accept: METADATA_LIST,
      query: { limit: 1 },
    });
    return items?.[0] && observe(version, items[0]);
  }

  async function scan(version: string, inspections: readonly Inspection[]): Promise<void> {
    for await (const page of client.pages<StoredObject>(path(version))) {
      for (const object of page.items ?? [])
        if (tally.add(object, inspections)) witnesses.push(observe(version, object));
    }
  }

  try {
    const hidden = comparison.inspections.find(({ via }) => via === undefined);
    if (hidden && (servedVersions(live).length === 0 || (await firstObject()))) {
      return {
        witnesses,
        objects: {
          failure: `objects may be stored as ${hidden.version}, and no served version shows all of their fields`,
        },
      };
    }
    for (const [version, inspections] of Map.groupBy(comparison.inspections, ({ via }) => via))
      if (version) await scan(version, inspections);
    const first = comparison.leavesNoneServed ? await firstObject() : undefined;
    return { objects: { losses: tally.losses, exist: first !== undefined }, witnesses: first ? [first] : witnesses };
  } catch (error) {
    // A 429 that lasts counts too: that is how the API server answers while a conversion webhook is dead.
    if (error instanceof ApiError) return { objects: { failure: describeListing(error, live, client) }, witnesses };
    throw error;
  }
}
