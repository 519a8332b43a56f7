// Finds an object that would be deleted with a release's CRDs, and that the release would not create again.
import type { Manifest } from '../../chart/manifests.ts';
import { belongsTo, type StoredObject } from '../../crd/losses.ts';
import type { LiveCrd } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { hasStatus } from '../../errors.ts';
import { helmNamesOf, historyOf } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, keyOf, resourcePath } from '../../kube/objects.ts';
import type { Deletion } from '../../plan/facts.ts';
import { EXISTS } from './blocking-object.ts';
import { recheckOfObject, type ClusterReads, type Recheck } from './validators.ts';

type HelmNames = ReturnType<typeof helmNamesOf>;

async function firstForeignAt(client: KubeClient, names: HelmNames, path: string): Promise<StoredObject | undefined> {
  for await (const { items } of client.pages<StoredObject>(path, { accept: METADATA_LIST })) {
    const found = items?.find((object) => !belongsTo(names, object));
    if (found) return found;
  }
  return undefined;
}

const recheckOfNone =
  (client: KubeClient, names: HelmNames, path: string): Recheck =>
  async () =>
    (await firstForeignAt(client, names, path)) === undefined;

/** Yields the version in Helm's manifest, and then one of the live CRD, which may no longer serve the first. */
async function* apiVersionsToTry(client: KubeClient, { name, serves }: Manifest): AsyncGenerator<string> {
  if (serves[0]) yield serves[0].apiVersion;
  const live = await client.find<LiveCrd>(crdPath(name));
  const version = live && nearestServed(live.spec);
  if (version) yield `${live.spec.group}/${version}`;
}

/** Adds to `reads.uninstall` what confirms the answer: the object that was found, or else each list that had none. */
export async function findForeignObject(
  { client, uninstall }: ClusterReads,
  release: HelmRelease,
  crds: readonly Manifest[],
): Promise<Deletion['inUse']> {
  const [latest] = historyOf(release);
  const names = latest ? { helmName: latest.name ?? '', helmNamespace: latest.namespace ?? '' } : helmNamesOf(release);
  const lists: Recheck[] = [];
  for (const crd of crds) {
    const [plural = ''] = crd.name.split('.');
    for await (const apiVersion of apiVersionsToTry(client, crd)) {
      try {
        const { metadata } = (await firstForeignAt(client, names, resourcePath(apiVersion, plural))) ?? {};
        if (metadata) {
          const path = resourcePath(apiVersion, plural, metadata.namespace, metadata.name);
          uninstall.push(recheckOfObject(client, { path, obstruction: EXISTS }));
          return { crd: crd.name, object: keyOf(metadata) };
        }
        lists.push(recheckOfNone(client, names, resourcePath(apiVersion, plural)));
        break;
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
      }
    }
  }
  uninstall.push(...lists);
  return undefined;
}
