// Reads the stored objects of a CRD, and finds the values that a change to the CRD would make them lose.
import type { Comparison, Inspection } from '../../crd/compare.ts';
import { lossKeyOf, LossTally, type Loss, type OwnCheck, type StoredObject } from '../../crd/losses.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { servedVersions } from '../../crd/versions.ts';
import { ApiError } from '../../errors.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { customResourcePath, type KubeList } from '../../kube/objects.ts';
import type { ObjectLosses } from '../../plan/facts.ts';
import { blockingObject, EXISTS, type BlockingObject, type Obstruction } from './blocking-object.ts';

export interface ObjectInspection {
  readonly objects: ObjectLosses;
  /**
   * For each path, one object that blocks the change. Polling that object is far cheaper than listing them all again.
   */
  readonly blockingObjects: readonly BlockingObject[];
}

export function describeListFailure(error: ApiError, { group, names }: CrdSpec, client: KubeClient): string {
  if (error.status !== 403) return `listing its objects failed: ${error.message}`;
  return `its objects cannot be listed. Grant ${client.user ?? 'the caller'} the verb list on ${names.plural}.${group} in a ClusterRole`;
}

/** Counts a CRD's objects with one request. The first of them blocks a change for as long as it exists. */
export async function countObjects(
  client: KubeClient,
  live: CrdSpec,
  via: string,
  signal?: AbortSignal,
): Promise<{ count: number; first?: BlockingObject }> {
  const request = { accept: METADATA_LIST, query: { limit: 1 }, signal };
  const { items, metadata } = await client.request<KubeList<StoredObject>>(customResourcePath(live, via), request);
  const [first] = items ?? [];
  if (!first) return { count: 0 };
  return { count: 1 + (metadata.remainingItemCount ?? 0), first: blockingObject(live, via, first, EXISTS) };
}

function unexemptLosses(object: StoredObject, inspections: readonly Inspection[], isOwn: OwnCheck): Loss[] {
  const tally = new LossTally(isOwn);
  tally.add(object, inspections);
  return tally.losses.filter(({ exemption }) => !exemption);
}

/** An object blocks for as long as it would suffer each of these losses, even if its values change. */
function wouldLose(losses: readonly Loss[], inspections: readonly Inspection[], isOwn: OwnCheck): Obstruction {
  return {
    metadataOnly: false,
    appliesTo: (object) => {
      const current = unexemptLosses(object, inspections, isOwn).map(lossKeyOf);
      return losses.every((loss) => current.includes(lossKeyOf(loss)));
    },
  };
}

/**
 * Ranks an object by how surely its losses hold a release, because a caller may poll only the first. A changed type
 * always holds, and a value that Flux applies does only if the CRD cannot keep its field.
 */
function rankOf(losses: readonly Loss[]): number {
  if (losses.some(({ cause }) => cause === 'retyped')) return 0;
  return losses.every(({ appliedByFlux }) => appliedByFlux) ? 2 : 1;
}

/** Reads the objects of the live CRD page by page, and adds up what the change would cost them. */
export async function inspectObjects(
  client: KubeClient,
  live: CrdSpec,
  comparison: Comparison,
  isOwn: OwnCheck,
  signal?: AbortSignal,
): Promise<ObjectInspection> {
  const tally = new LossTally(isOwn);
  const byRank: BlockingObject[][] = [[], [], []];
  const firstObject = async (): Promise<BlockingObject | undefined> =>
    (await countObjects(client, live, servedVersions(live)[0] ?? '', signal)).first;

  async function scan(version: string, inspections: readonly Inspection[]): Promise<void> {
    for await (const page of client.pages<StoredObject>(customResourcePath(live, version), { signal })) {
      for (const object of page.items ?? []) {
        if (!tally.add(object, inspections)) continue;
        const losses = unexemptLosses(object, inspections, isOwn);
        byRank[rankOf(losses)]?.push(blockingObject(live, version, object, wouldLose(losses, inspections, isOwn)));
      }
    }
  }

  try {
    const unreadable = comparison.inspections.find(({ via }) => via === undefined);
    if (unreadable && (servedVersions(live).length === 0 || (await firstObject()))) {
      return {
        blockingObjects: [],
        objects: {
          failure: `objects may be stored as ${unreadable.version}, and no served version shows all of their fields`,
        },
      };
    }
    for (const [version, inspections] of Map.groupBy(comparison.inspections, ({ via }) => via))
      if (version) await scan(version, inspections);
    const first = comparison.leavesNoneServed ? await firstObject() : undefined;
    return {
      objects: { losses: tally.losses, exist: first !== undefined },
      blockingObjects: first ? [first] : byRank.flat(),
    };
  } catch (error) {
    // A lasting 429 is a failure too, because the API server answers so while a conversion webhook is down.
    if (error instanceof ApiError)
      return { objects: { failure: describeListFailure(error, live, client) }, blockingObjects: byRank.flat() };
    throw error;
  }
}
