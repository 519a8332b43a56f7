// Tests a CRD's conversion webhook by reading the stored objects through it, before the storage version moves.
import PQueue from 'p-queue';
import type { CrdSpec } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { ApiError, hasStatus, isTransient } from '../../errors.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { customResourcePath, keyOf, resourcePath, type KubeObject } from '../../kube/objects.ts';
import type { CrdFacts } from '../../plan/facts.ts';

const CONCURRENT_READS = 8;
const MAX_NAMED_OBJECTS = 3;
/** A webhook may fail now and then, so an object counts as unreadable only after this many failed reads. */
const READ_ATTEMPTS = 3;

/** Says what is wrong with the webhook's Service, if anything. An identity that may not read Services finds no fault. */
async function serviceFault(client: KubeClient, namespace: string, name: string): Promise<string | undefined> {
  try {
    return (await client.find(resourcePath('v1', 'services', namespace, name))) ? undefined : 'does not exist';
  } catch (error) {
    if (!(error instanceof ApiError) || isTransient(error)) throw error;
    return error.status === 403 ? undefined : `could not be looked up: ${error.message}`;
  }
}

/** Lists all objects in this version. A 403 or a 404 is no evidence against the webhook, so it counts as a success. */
async function listsWithoutFault(client: KubeClient, spec: CrdSpec, version: string): Promise<boolean> {
  try {
    const pages = client.pages(customResourcePath(spec, version), { accept: METADATA_LIST });
    while (!(await pages.next()).done);
    return true;
  } catch (error) {
    if (!(error instanceof ApiError) || isTransient(error)) throw error;
    return hasStatus(error, 403, 404);
  }
}

/** Finds the first objects that can be listed through the version `via`, and cannot be read in `version`. */
async function unreadableObjects(client: KubeClient, spec: CrdSpec, version: string, via: string): Promise<string[]> {
  const found: string[] = [];
  const tryObject = async ({ metadata }: KubeObject): Promise<void> => {
    for (let reads = 0; reads < READ_ATTEMPTS; reads++) {
      if (found.length >= MAX_NAMED_OBJECTS) return;
      const read = client.find(customResourcePath(spec, version, metadata), { accept: METADATA });
      if (!hasStatus(await read.catch((error: unknown) => error), 500)) return;
    }
    found.push(keyOf(metadata));
  };
  try {
    for await (const { items } of client.pages<KubeObject>(customResourcePath(spec, via), { accept: METADATA_LIST })) {
      await new PQueue({ concurrency: CONCURRENT_READS }).addAll(
        (items ?? []).map((object) => () => tryObject(object)),
      );
      if (found.length > 0) break;
    }
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
  }
  return found.sort().slice(0, MAX_NAMED_OBJECTS);
}

/**
 * Checks that the webhook converts every object to `version`, and to each version in `from`. If the CRD has no objects,
 * the check only shows that the webhook's Service exists. A transient error says nothing of the webhook, and is thrown.
 */
export async function tryConversion(
  client: KubeClient,
  spec: CrdSpec,
  version: string,
  from: readonly string[],
): Promise<CrdFacts['conversion']> {
  const { namespace = '', name } = spec.conversion?.webhook?.clientConfig?.service ?? {};
  const webhook = `its conversion webhook${name ? ` at the Service ${namespace}/${name}` : ''}`;
  const failure = (cause: string): CrdFacts['conversion'] => ({
    failure: `${version} cannot become the storage version, because ${webhook} ${cause}`,
  });
  const fault = name && (await serviceFault(client, namespace, name));
  if (fault) return failure(fault);
  for (const tested of [version, ...from]) {
    if (await listsWithoutFault(client, spec, tested)) continue;
    // The error comes from the webhook and may quote an object, so we name the objects by reading them one by one.
    const via = [...from, nearestServed(spec), version].find((other) => other !== undefined && other !== tested);
    const objects = via === undefined ? [] : await unreadableObjects(client, spec, tested, via);
    return failure(`does not convert ${objects.join(', ') || 'the stored objects'}`);
  }
  return {};
}
