// While one stored object blocks a change to its CRD, the sidecar polls that object and does not list the others again.
// Each poll checks the object's content, because an operator may change its resourceVersion every second.
import { posix } from 'node:path';
import type { StoredObject } from '../../crd/losses.ts';
import type { CrdSpec, FieldOwner } from '../../crd/types.ts';
import { hasStatus } from '../../errors.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { customResourcePath, type KubeList } from '../../kube/objects.ts';

export type ManagedObject = StoredObject & { readonly metadata: { readonly managedFields?: readonly FieldOwner[] } };

/** The reason why an object blocks a change. */
export interface Obstruction {
  /** `appliesTo` needs only the object's metadata. */
  readonly metadataOnly: boolean;
  readonly appliesTo: (object: ManagedObject) => boolean;
}

export interface BlockingObject {
  /** The object's URL path. */
  readonly path: string;
  readonly obstruction: Obstruction;
}

/** The object blocks the change for as long as it exists. */
export const EXISTS: Obstruction = { metadataOnly: true, appliesTo: () => true };

export const blockingObject = (
  spec: CrdSpec,
  version: string,
  { metadata }: StoredObject,
  obstruction: Obstruction,
): BlockingObject => ({ path: customResourcePath(spec, version, metadata), obstruction });

async function readAgain(client: KubeClient, blocking: BlockingObject): Promise<ManagedObject | undefined> {
  const { path } = blocking;
  const { metadataOnly } = blocking.obstruction;
  try {
    return await client.find<ManagedObject>(path, { accept: metadataOnly ? METADATA : undefined });
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    // A tenant needs to grant only the verb `list`, and a list can select one object by its name.
    const list = await client.find<KubeList<ManagedObject>>(posix.dirname(path), {
      accept: metadataOnly ? METADATA_LIST : undefined,
      query: { fieldSelector: `metadata.name=${decodeURIComponent(posix.basename(path))}` },
    });
    return list?.items?.[0];
  }
}

/** Returns false once the object has been corrected or deleted. */
export async function stillBlocks(client: KubeClient, blocking: BlockingObject): Promise<boolean> {
  const object = await readAgain(client, blocking);
  return object !== undefined && blocking.obstruction.appliesTo(object);
}
