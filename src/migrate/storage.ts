// The writes that a migration makes to the CRD. Each is tied to the resourceVersion of the CRD that it starts from.
import { setTimeout as sleep } from 'node:timers/promises';
import { poll } from '../apply/served.ts';
import { MARKS_FIELD_MANAGER } from '../crd/field-owners.ts';
import { MANAGED_FIELDS_ANNOTATION } from '../crd/old-versions.ts';
import {
  digestOfVersions,
  MIGRATION_ANNOTATION,
  restorePatch,
  storageUnchangedSince,
  versionsBefore,
  type StorageMove,
} from '../crd/storage-move.ts';
import type { CrdVersion, LiveCrd } from '../crd/types.ts';
import {
  isStorageUnrecorded,
  nearestServed,
  storageOf,
  storageVersionHash,
  storedVersionsOf,
} from '../crd/versions.ts';
import { withStorage } from '../crd/widen.ts';
import { TransientError } from '../errors.ts';
import { parseJson, sameJson } from '../json.ts';
import { type KubeClient } from '../kube/client.ts';
import { crdPath, customResourcePath } from '../kube/objects.ts';
import type { Migration } from '../plan/verdict.ts';

/** Where a migration moves the storage version to, and who does it. */
export type StorageTarget = NonNullable<Migration['storage']>;

const DEADLINE_MS = 30_000;
/** Discovery shows the state of one API server, and the others get this long to catch up. */
const MARGIN_MS = 250;

export interface CrdPatch {
  readonly manager: string;
  readonly versions?: readonly CrdVersion[];
  /** The note to leave on the CRD. Null removes it. */
  readonly move?: StorageMove | null;
  readonly dryRun?: 'All';
}

export function patchCrd(client: KubeClient, { metadata }: LiveCrd, change: CrdPatch): Promise<LiveCrd> {
  const { manager, versions, move, dryRun } = change;
  const annotations = move === undefined ? undefined : { [MIGRATION_ANNOTATION]: move && JSON.stringify(move) };
  const patch = {
    metadata: { resourceVersion: metadata.resourceVersion, annotations },
    spec: versions && { versions },
  };
  return client.mergePatch(crdPath(metadata.name), patch, { fieldManager: manager, dryRun }, 'application/json');
}

/** Notes on the CRD that its objects' managedFields have had their pass under the versions that it has now. */
export async function noteManagedFieldsPass(client: KubeClient, { metadata, spec }: LiveCrd): Promise<void> {
  const annotations = { [MANAGED_FIELDS_ANNOTATION]: digestOfVersions(spec) };
  const patch = { metadata: { resourceVersion: metadata.resourceVersion, annotations } };
  await client.mergePatch(crdPath(metadata.name), patch, { fieldManager: MARKS_FIELD_MANAGER });
}

/**
 * Makes `storage.to` the storage version, notes the move, and returns the CRD as it then is. `earlier` is an unfinished
 * move to the same version, which still knows how the CRD was first found.
 */
export async function moveStorage(
  client: KubeClient,
  live: LiveCrd,
  { to, added, by, manager, writesObjects }: StorageTarget & Pick<Migration, 'writesObjects'>,
  earlier: Omit<StorageMove, 'by'> | undefined,
): Promise<LiveCrd> {
  const from = storageOf(live.spec);
  const isMove = from !== to || earlier !== undefined;
  const definition = added === undefined ? undefined : (parseJson(added) as CrdVersion);
  const versions = withStorage(live, to, definition, isMove || by === 'sidecar');
  if (!isMove) return sameJson(versions, live.spec.versions) ? live : patchCrd(client, live, { manager, versions });

  // The API server fills in and drops keys, so only its dry run tells what the versions will be.
  const { spec: moved } = await patchCrd(client, live, { manager, versions, dryRun: 'All' });
  const recorded = isStorageUnrecorded(live) ? await patchCrd(client, live, { manager }) : live;
  const found = earlier ? { ...live.spec, versions: versionsBefore(live.spec, earlier) } : live.spec;
  const objects = customResourcePath(live.spec, nearestServed(live.spec) ?? '');
  const move: StorageMove = {
    by,
    writesObjects,
    from: earlier?.from ?? from,
    to,
    storedVersions: earlier?.storedVersions ?? storedVersionsOf(live),
    since: earlier?.since ?? (await client.resourceVersionOf(objects)),
    restore: restorePatch(found, moved, to),
    digest: digestOfVersions(moved),
  };
  return patchCrd(client, recorded, { manager, versions, move });
}

/** Waits until discovery shows the storage version. Until then, a write leaves its object in the previous one. */
export async function awaitStorage(client: KubeClient, { metadata, spec }: LiveCrd): Promise<void> {
  const storage = storageOf(spec);
  const hash = storageVersionHash(spec, storage);
  const shown = await poll(25, DEADLINE_MS, async () => {
    const path = `/apis/${spec.group}/${nearestServed(spec) ?? storage}`;
    const list = await client.find<{ resources: { name: string; storageVersionHash?: string }[] }>(path);
    return list?.resources.find(({ name }) => name === spec.names.plural)?.storageVersionHash === hash;
  });
  if (!shown) throw new TransientError(`the API server does not yet store ${metadata.name} as ${storage}`);
  await sleep(MARGIN_MS);
}

/**
 * Returns the time, on our clock, from which no write can land in an earlier storage version. A write that was under
 * way when storage moved still lands there, for as long as the API server lets it take. `waitMs` covers that time.
 */
export async function earlierWritesEnd(client: KubeClient, { metadata }: LiveCrd, waitMs: number): Promise<number> {
  const ageMs = (await client.serverTime()) - (storageUnchangedSince(metadata) ?? NaN);
  return Date.now() + waitMs - (ageMs > 0 ? ageMs : 0);
}

/** The API server takes these on trust, and one object left in another version makes every list of the kind fail. */
export function setStoredVersions(
  client: KubeClient,
  { metadata }: LiveCrd,
  storedVersions: readonly string[],
  manager: string,
): Promise<LiveCrd> {
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { storedVersions } };
  return client.mergePatch(`${crdPath(metadata.name)}/status`, patch, { fieldManager: manager }, 'application/json');
}
