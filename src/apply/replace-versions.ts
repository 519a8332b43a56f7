import { FIELD_MANAGER } from '../crd/field-owners.ts';
import type { CrdVersion, LiveCrd } from '../crd/types.ts';
import { ownedPart, versionsOwner } from '../crd/versions-owner.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath, CRDS } from '../kube/objects.ts';

/**
 * Replaces `spec.versions` under the manager and the operation that own it. Any other write would take the list from
 * its owner, whose next apply would then meet a conflict. The write fails with a 409 if the CRD has changed.
 */
export async function replaceVersions(client: KubeClient, live: LiveCrd, versions: CrdVersion[]): Promise<void> {
  const { name, uid, resourceVersion } = live.metadata;
  const { manager = FIELD_MANAGER, operation, fieldsV1 = {} } = versionsOwner(live.metadata) ?? {};
  const query = { fieldManager: manager };
  if (operation !== 'Apply') {
    await client.mergePatch(crdPath(name), { metadata: { resourceVersion }, spec: { versions } }, query);
    return;
  }
  const changed: unknown = { ...live, spec: { ...live.spec, versions } };
  const { metadata, spec } = ownedPart(changed as JsonObject, fieldsV1);
  const manifest = {
    apiVersion: CRDS,
    kind: 'CustomResourceDefinition',
    metadata: { ...(metadata as JsonObject | undefined), name, uid, resourceVersion },
    spec,
  };
  await client.apply(crdPath(name), JSON.stringify(manifest), query);
}
