import PQueue from 'p-queue';
import type { CrdSpec } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { ApiError, hasStatus } from '../../errors.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { keyOf, resourcePath, type KubeObject } from '../../kube/objects.ts';
import type { CrdFacts } from '../../plan/facts.ts';

const AT_ONCE = 8;
const MOST_NAMED = 3;
/** A webhook may fail now and then, so an object counts only if this many reads of it fail. */
const READS = 3;

const pathOf = ({ group, names }: CrdSpec, version: string, namespace?: string, name?: string): string =>
  resourcePath(`${group}/${version}`, names.plural, namespace, name);

/** A version that is not served yet, or that we may not list, gives no evidence against the webhook. */
async function listsAll(client: KubeClient, spec: CrdSpec, version: string): Promise<boolean> {
  try {
    const pages = client.pages(pathOf(spec, version), { accept: METADATA_LIST });
    while (!(await pages.next()).done);
    return true;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return hasStatus(error, 403, 404);
  }
}

/** The first objects that can be listed through the version `via`, and cannot be read in `version`. */
async function unreadableObjects(client: KubeClient, spec: CrdSpec, version: string, via: string): Promise<string[]> {
  const found: string[] = [];
  const tryObject = async ({ metadata }: KubeObject): Promise<void> => {
    for (let reads = 0; reads < READS; reads++) {
      if (found.length >= MOST_NAMED) return;
      const read = client.find(pathOf(spec, version, metadata.namespace, metadata.name), { accept: METADATA });
      if (!hasStatus(await read.catch((error: unknown) => error), 500)) return;
    }
    found.push(keyOf(metadata));
  };
  try {
    for await (const { items } of client.pages<KubeObject>(pathOf(spec, via), { accept: METADATA_LIST })) {
      await new PQueue({ concurrency: AT_ONCE }).addAll((items ?? []).map((object) => () => tryObject(object)));
      if (found.length > 0) break;
    }
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
  }
  return found.sort().slice(0, MOST_NAMED);
}

/**
 * Whether the webhook converts every object to this version, and to the versions that objects come `from`. With no
 * object to try it on, a Service that exists must do.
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
  const isMissing = async (service: string): Promise<boolean> =>
    !(await client
      .find(resourcePath('v1', 'services', namespace, service))
      .catch((error: unknown) => hasStatus(error, 403)));
  if (name && (await isMissing(name))) return failure('does not exist');
  for (const wanted of [version, ...from]) {
    if (await listsAll(client, spec, wanted)) continue;
    // The server's message is the webhook's, and may quote an object. So the objects are found one by one.
    const via = [...from, nearestServed(spec), version].find((other) => other !== undefined && other !== wanted);
    const objects = via === undefined ? [] : await unreadableObjects(client, spec, wanted, via);
    return failure(`does not convert ${objects.join(', ') || 'the stored objects'}`);
  }
  return {};
}
