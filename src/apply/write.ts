import { takeOver } from '../crd/field-owners.ts';
import type { CrdMetadata, LiveCrd } from '../crd/types.ts';
import { manifestOf, MUST_NOT_EXIST, sharedPatch, webhookRemoval, type CrdWrite } from '../crd/write.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath } from '../kube/objects.ts';

type Written = Pick<LiveCrd, 'metadata'>;

/** Applies the CRD in place, first taking over the fields of whoever installed it. */
export async function writeCrd(client: KubeClient, write: CrdWrite): Promise<CrdMetadata> {
  const path = crdPath(write.name);
  const query = { fieldManager: write.manager };
  if (write.isShared) return (await client.mergePatch<Written>(path, sharedPatch(write), query)).metadata;
  let { live } = write;
  if (write.dropsWebhook) live = (await client.mergePatch<Written>(path, webhookRemoval(write), query)).metadata;
  const managedFields = live && takeOver(live, write.manager);
  if (live && managedFields) {
    const patch = { metadata: { resourceVersion: live.resourceVersion, managedFields } };
    live = (await client.mergePatch<Written>(path, patch, query)).metadata;
  }
  return (await client.apply<Written>(path, manifestOf({ ...write, live }, MUST_NOT_EXIST), query)).metadata;
}
