// Lists the metadata of a CRD's objects, and sums up who has written them and through which API versions.
import { namespacedNameIn, originOf } from '../../crd/marks.ts';
import { helmsVersion, namesAny, otherClientsOf } from '../../crd/object-owners.ts';
import { ObjectTally } from '../../crd/object-tally.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { versionIn } from '../../crd/versions.ts';
import { KUSTOMIZATION_NAME, KUSTOMIZATION_NAMESPACE } from '../../flux/kustomizations.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { customResourcePath, keyOf } from '../../kube/objects.ts';
import type { ManagedFields } from '../../plan/facts.ts';
import {
  blockingObject,
  EXISTS,
  type BlockingObject,
  type ManagedObject,
  type Obstruction,
} from './blocking-object.ts';

/** What the metadata of all objects of a CRD shows. */
export interface ObjectSummary extends ManagedFields {
  /** For each HelmRelease, the versions through which it last wrote its objects. */
  readonly releases: ReadonlyMap<string, ReadonlySet<string>>;
  /** The Kustomizations that the objects' labels name. */
  readonly kustomizations: ReadonlySet<string>;
  /** The first object that names each version. The key `undefined` has the first object of all. */
  readonly firstObjects: ReadonlyMap<string | undefined, BlockingObject>;
}

const namesVersion = (version: string): Obstruction => ({
  metadataOnly: true,
  appliesTo: ({ metadata }) => namesAny(metadata.managedFields, [version]),
});

/** Lists the metadata of all objects of a CRD through the served version `via`. */
export async function summarizeObjects(
  client: KubeClient,
  live: CrdSpec,
  via: string,
  signal?: AbortSignal,
): Promise<ObjectSummary> {
  const path = customResourcePath(live, via);
  const named = new ObjectTally<{ version: string }>(({ version }) => version);
  const clients = new ObjectTally<{ version: string; manager: string }>(
    ({ version, manager }) => `${version} ${manager}`,
  );
  const releases = new Map<string, Set<string>>();
  const kustomizations = new Set<string>();
  const firstObjects = new Map<string | undefined, BlockingObject>();
  let count = 0;

  function add(object: ManagedObject): void {
    const { metadata } = object;
    const { managedFields = [] } = metadata;
    if (count++ === 0) firstObjects.set(undefined, blockingObject(live, via, object, EXISTS));
    for (const version of new Set(managedFields.map(versionIn))) {
      if (!firstObjects.has(version))
        firstObjects.set(version, blockingObject(live, via, object, namesVersion(version)));
      named.add({ version }, metadata);
    }
    // A client can have two entries in one version, one for its applies and one for its updates.
    for (const [version, entries] of Map.groupBy(otherClientsOf(metadata), versionIn))
      for (const manager of new Set(entries.map((entry) => entry.manager ?? '')))
        clients.add({ version, manager }, metadata);
    const kustomization = namespacedNameIn(metadata.labels, KUSTOMIZATION_NAME, KUSTOMIZATION_NAMESPACE);
    if (kustomization) kustomizations.add(keyOf(kustomization));
    const origin = originOf(metadata);
    if (!origin) return;
    const written = releases.get(keyOf(origin)) ?? new Set<string>();
    releases.set(keyOf(origin), written.add(helmsVersion(managedFields) ?? ''));
  }

  for await (const { items } of client.pages<ManagedObject>(path, { accept: METADATA_LIST, signal }))
    items?.forEach(add);
  return { count, named: named.groups, clients: clients.groups, releases, kustomizations, firstObjects };
}
