// Reads the objects of a CRD in one pass: how many there are, who created them, and whether they can be listed at all.
import { ObjectTally, type ObjectCount } from '../crd/object-tally.ts';
import type { StoredObject } from '../crd/losses.ts';
import type { FieldOwner } from '../crd/types.ts';
import { versionIn } from '../crd/versions.ts';
import { ApiError, hasStatus, messageOf, TimeoutError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { METADATA_LIST } from '../kube/client.ts';
import { claimsOn, describeClaim } from './claims.ts';
import type { ClusterCrd } from './cluster-crds.ts';
import { gapOf, type Gap } from './gaps.ts';
import { customResourcePath } from '../kube/objects.ts';

export type ListedObject = JsonObject &
  StoredObject & {
    readonly metadata: { readonly finalizers?: readonly string[]; readonly managedFields?: readonly FieldOwner[] };
  };

/** What the objects of one group have in common. */
interface ObjectTraits {
  /** Each release or Kustomization that the objects' marks name, in the words of `describeClaim`. */
  readonly creators: readonly string[];
  readonly hasFinalizers: boolean;
  /** The versions through which Helm has written the objects, according to their managedFields. */
  readonly helmVersions: readonly string[];
}

export interface CrdObjects {
  readonly objects: {
    /** Undefined if the objects could not be listed. */
    readonly count?: number;
    /** The objects that were read, in groups with the same traits. */
    readonly groups: readonly (ObjectTraits & ObjectCount)[];
  };
  /** The fault of the CRD for which nobody can list its objects. */
  readonly unreadable?: { readonly cause: string; readonly byWebhook?: boolean };
  /** Any other reason why not all objects were read, such as a missing permission. */
  readonly gaps: readonly Gap[];
}

export interface ReadObjectsOptions {
  /** Only the first page is read. The API server tells how many objects follow it. */
  readonly firstPageOnly: boolean;
  readonly timeoutMs: number;
  readonly onObject: (object: ListedObject) => Promise<void>;
}

const HELM_MANAGERS = ['helm-controller', 'helm'];

function traitsOf({ metadata }: ListedObject): ObjectTraits {
  // A controller may copy the marks of one object to another that it creates.
  const isGenerated = metadata.ownerReferences?.some(({ controller }) => controller) ?? false;
  const byHelm = metadata.managedFields?.filter(({ manager = '' }) => HELM_MANAGERS.includes(manager));
  return {
    creators: isGenerated ? [] : claimsOn(metadata).map(describeClaim),
    hasFinalizers: (metadata.finalizers ?? []).length > 0,
    helmVersions: (byHelm ?? []).map(versionIn),
  };
}

/** The namespace controller and the garbage collector may use any served version, and so need the webhook too. */
async function listOtherVersions(crd: ClusterCrd, signal: AbortSignal): Promise<void> {
  const request = { accept: METADATA_LIST, query: { limit: 1 }, signal };
  for (const version of crd.served.filter((name) => name !== crd.nearestServed))
    await crd.client.request(customResourcePath(crd, version), request);
}

/** Returns undefined if the error is no fault of the CRD. */
function faultOfCrd(error: unknown, hasTimedOut: boolean, awaitsWebhook: boolean): CrdObjects['unreadable'] {
  if (hasTimedOut)
    return awaitsWebhook ? { cause: 'its conversion webhook does not answer', byWebhook: true } : undefined;
  // The API server answers 429 while it cannot fill its cache of the objects, which takes the webhook.
  const isFaultOfCrd = hasStatus(error, 500) || (awaitsWebhook && error instanceof ApiError && error.status >= 429);
  const cause = messageOf(error);
  return isFaultOfCrd ? { cause, byWebhook: cause.includes('conversion webhook') } : undefined;
}

/** Never throws. An error is returned as `unreadable`, or as one of the `gaps`. */
export async function readObjects(crd: ClusterCrd, options: ReadObjectsOptions): Promise<CrdObjects> {
  const { client, nearestServed, servingFault, webhook } = crd;
  if (servingFault !== undefined || nearestServed === undefined)
    return { objects: { groups: [] }, unreadable: { cause: servingFault ?? 'the CRD serves no version' }, gaps: [] };

  const signal = AbortSignal.timeout(options.timeoutMs);
  const path = customResourcePath(crd, nearestServed);
  const tally = new ObjectTally<ObjectTraits>((traits) => JSON.stringify(traits));
  let count: number | undefined;
  let awaitsWebhook = webhook !== undefined;
  try {
    let seen = 0;
    for await (const { items, metadata } of client.pages<ListedObject>(path, { signal, continuesIfExpired: true })) {
      awaitsWebhook = false;
      for (const object of items ?? []) {
        seen++;
        tally.add(traitsOf(object), object.metadata);
        await options.onObject(object);
      }
      if (!options.firstPageOnly || metadata.remainingItemCount === undefined) continue;
      seen += metadata.remainingItemCount;
      break;
    }
    count = seen;
    awaitsWebhook = webhook !== undefined && count > 0;
    if (awaitsWebhook) await listOtherVersions(crd, signal);
    return { objects: { count, groups: tally.groups }, gaps: [] };
  } catch (error) {
    const hasTimedOut = signal.aborted || error instanceof TimeoutError;
    const unreadable = faultOfCrd(error, hasTimedOut, awaitsWebhook);
    const gap: Gap = hasTimedOut ? { cause: 'timeout', seconds: options.timeoutMs / 1000 } : gapOf('objects', error);
    return { objects: { count, groups: tally.groups }, unreadable, gaps: unreadable === undefined ? [gap] : [] };
  }
}
