import { setTimeout as sleep } from 'node:timers/promises';
import type { CrdVersion, LiveCrd } from '../crd/types.ts';
import { nearestServed, storageVersionHash } from '../crd/versions.ts';
import { withStorage } from '../crd/widen.ts';
import { TransientError } from '../errors.ts';
import { parseJson, sameJson } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath } from '../kube/objects.ts';
import type { Migration } from '../plan/verdict.ts';
import { poll } from './served.ts';

type Storage = NonNullable<Migration['storage']>;

const DEADLINE_MS = 30_000;
/** For the writes that are in flight, and for the other API servers. */
const MARGIN_MS = 1000;

/** Makes the version the one that is stored, and returns the CRD as it then is. */
export async function moveStorage(client: KubeClient, live: LiveCrd, storage: Storage): Promise<LiveCrd> {
  const { to, added, wide, manager } = storage;
  const versions = withStorage(live, to, added === undefined ? undefined : (parseJson(added) as CrdVersion), wide);
  if (sameJson(versions, live.spec.versions)) return live;
  const patch = { metadata: { resourceVersion: live.metadata.resourceVersion }, spec: { versions } };
  return client.mergePatch(crdPath(live.metadata.name), patch, { fieldManager: manager }, 'application/json');
}

/** Until discovery shows the new storage version, a write succeeds and leaves its object in the old one. */
export async function awaitStorage(client: KubeClient, { metadata, spec }: LiveCrd, to: string): Promise<void> {
  const hash = storageVersionHash(spec, to);
  const shown = await poll(25, DEADLINE_MS, async () => {
    const path = `/apis/${spec.group}/${nearestServed(spec) ?? to}`;
    const list = await client.find<{ resources: { name: string; storageVersionHash?: string }[] }>(path);
    return list?.resources.find(({ name }) => name === spec.names.plural)?.storageVersionHash === hash;
  });
  if (!shown) throw new TransientError(`the API server does not yet store ${metadata.name} as ${to}`);
  await sleep(MARGIN_MS);
}

/** The API server takes this on trust, and one object left behind would make every list of the kind fail. */
export async function trimStoredVersions(client: KubeClient, live: LiveCrd, { to, manager }: Storage): Promise<void> {
  const patch = { metadata: { resourceVersion: live.metadata.resourceVersion }, status: { storedVersions: [to] } };
  await client.mergePatch(`${crdPath(live.metadata.name)}/status`, patch, { fieldManager: manager });
}
