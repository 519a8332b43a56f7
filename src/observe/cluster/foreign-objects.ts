// Finds an object that would be deleted with a release's CRDs, and that the release would not create again.
import type { Manifest } from '../../chart/manifests.ts';
import { belongsTo, type StoredObject } from '../../crd/losses.ts';
import type { LiveCrd } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { helmNamesOf, historyOf } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, keyOf, resourcePath } from '../../kube/objects.ts';
import type { Deletion } from '../../plan/facts.ts';
import { EXISTS } from './blocking-object.ts';
import { firstNamesAt, type Observation } from './outcome-cache.ts';

interface FirstPage {
  readonly apiVersion: string;
  readonly plural: string;
  readonly path: string;
  /** The names of the first objects, separated by spaces. */
  readonly names: string;
}

/**
 * Returns undefined if the kind cannot be listed. The version in Helm's manifest is tried first, and the live CRD is
 * asked for another if it no longer serves that one.
 */
async function firstPage(client: KubeClient, { name, serves }: Manifest): Promise<FirstPage | undefined> {
  const [plural = ''] = name.split('.');
  const listIn = async (apiVersion: string): Promise<FirstPage | undefined> => {
    const path = resourcePath(apiVersion, plural);
    const names = await firstNamesAt(client, path);
    return names === undefined ? undefined : { apiVersion, plural, path, names };
  };
  const page = serves[0] && (await listIn(serves[0].apiVersion));
  const live = page ? undefined : await client.find<LiveCrd>(crdPath(name));
  const version = live && nearestServed(live.spec);
  return version ? listIn(`${live.spec.group}/${version}`) : page;
}

async function firstForeignAt(
  client: KubeClient,
  release: HelmRelease,
  path: string,
): Promise<StoredObject | undefined> {
  const [latest] = historyOf(release);
  const names = latest ? { helmName: latest.name ?? '', helmNamespace: latest.namespace ?? '' } : helmNamesOf(release);
  for await (const { items } of client.pages<StoredObject>(path, { accept: METADATA_LIST })) {
    const found = items?.find((object) => !belongsTo(names, object));
    if (found) return found;
  }
  return undefined;
}

/**
 * The answer stays true while its `observations` do. They are the object that was found, or else the first names of
 * each list.
 */
export async function findForeignObject(
  client: KubeClient,
  release: HelmRelease,
  crds: readonly Manifest[],
): Promise<{ inUse?: Deletion['inUse']; observations: Observation[] }> {
  const lists: Observation[] = [];
  for (const crd of crds) {
    const page = await firstPage(client, crd);
    if (!page) continue;
    const { metadata } = (page.names ? await firstForeignAt(client, release, page.path) : undefined) ?? {};
    if (metadata) {
      const path = resourcePath(page.apiVersion, page.plural, metadata.namespace, metadata.name);
      return { inUse: { crd: crd.name, object: keyOf(metadata) }, observations: [{ path, obstruction: EXISTS }] };
    }
    lists.push({ path: page.path, names: page.names });
  }
  return { observations: lists };
}
