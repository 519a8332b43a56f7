import { type Comparison, type Inspection } from '../../crd/compare.ts';
import { servedVersions } from '../../crd/versions.ts';
import { LossTally, type Loss, type OwnCheck, type StoredObject } from '../../crd/losses.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { ApiError } from '../../errors.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { resourcePath, type KubeList } from '../../kube/objects.ts';
import type { ObjectLosses } from '../../plan/facts.ts';
import { blockingObject, EXISTS, type BlockingObject, type Obstruction } from './blocking-object.ts';

export interface ObjectInspection {
  readonly objects: ObjectLosses;
  /** For each path, one object that stands in the way. Checking on it is far cheaper than listing them all again. */
  readonly blockingObjects: readonly BlockingObject[];
}

export function describeListing(error: ApiError, { group, names }: CrdSpec, client: KubeClient): string {
  if (error.status !== 403) return `listing its objects failed: ${error.message}`;
  return `its objects cannot be listed. Grant ${client.user ?? 'the caller'} the verb list on ${names.plural}.${group} in a ClusterRole`;
}

function unexemptLosses(object: StoredObject, inspections: readonly Inspection[], isOwn: OwnCheck): Loss[] {
  const tally = new LossTally(isOwn);
  tally.add(object, inspections);
  return tally.losses.filter(({ exemption }) => !exemption);
}

/** The obstruction lasts while the object would still suffer each of these losses, whatever its values are by then. */
function wouldLose(losses: readonly Loss[], inspections: readonly Inspection[], isOwn: OwnCheck): Obstruction {
  return {
    metadataOnly: false,
    appliesTo: (object) => {
      const current = unexemptLosses(object, inspections, isOwn);
      return losses.every(({ path, cause }) => current.some((loss) => loss.path === path && loss.cause === cause));
    },
  };
}

/** Reads the objects of the live CRD page by page, and adds up what the change would cost them. */
export async function inspectObjects(
  client: KubeClient,
  live: CrdSpec,
  comparison: Comparison,
  isOwn: OwnCheck,
  signal?: AbortSignal,
): Promise<ObjectInspection> {
  const path = (version: string): string => resourcePath(`${live.group}/${version}`, live.names.plural);
  const tally = new LossTally(isOwn);
  const blockingObjects: BlockingObject[] = [];

  async function firstObject(): Promise<BlockingObject | undefined> {
    const [version = ''] = servedVersions(live);
    const { items } = await client.request<KubeList<StoredObject>>(path(version), {
      accept: METADATA_LIST,
      query: { limit: 1 },
      signal,
    });
    return items?.[0] && blockingObject(live, version, items[0], EXISTS);
  }

  async function scan(version: string, inspections: readonly Inspection[]): Promise<void> {
    for await (const page of client.pages<StoredObject>(path(version), { signal })) {
      for (const object of page.items ?? []) {
        if (!tally.add(object, inspections)) continue;
        const losses = unexemptLosses(object, inspections, isOwn);
        const witness = blockingObject(live, version, object, wouldLose(losses, inspections, isOwn));
        // A caller may keep only the first object, and a changed type blocks even where a removed field can stay.
        if (losses.some(({ cause }) => cause === 'retyped')) blockingObjects.unshift(witness);
        else blockingObjects.push(witness);
      }
    }
  }

  try {
    const hidden = comparison.inspections.find(({ via }) => via === undefined);
    if (hidden && (servedVersions(live).length === 0 || (await firstObject()))) {
      return {
        blockingObjects,
        objects: {
          failure: `objects may be stored as ${hidden.version}, and no served version shows all of their fields`,
        },
      };
    }
    for (const [version, inspections] of Map.groupBy(comparison.inspections, ({ via }) => via))
      if (version) await scan(version, inspections);
    const first = comparison.leavesNoneServed ? await firstObject() : undefined;
    return {
      objects: { losses: tally.losses, exist: first !== undefined },
      blockingObjects: first ? [first] : blockingObjects,
    };
  } catch (error) {
    // A 429 that lasts counts too: that is how the API server answers while a conversion webhook is dead.
    if (error instanceof ApiError)
      return { objects: { failure: describeListing(error, live, client) }, blockingObjects };
    throw error;
  }
}
