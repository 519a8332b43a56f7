// What the sidecar remembers of live CRDs, so that one which has not changed is not read whole again.
import { LRUCache } from 'lru-cache';
import { originLabels, type NamespacedName } from '../../crd/marks.ts';
import type { CrdMetadata, LiveCrd } from '../../crd/types.ts';
import type { Target } from '../../flux/targets.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath } from '../../kube/objects.ts';

/**
 * Lists the CRDs that carry the release's origin labels. The API server answers from its cache, because a list by label
 * from etcd would decode every CRD of the cluster.
 */
export async function listOwned(client: KubeClient, release: NamespacedName): Promise<CrdMetadata[]> {
  const labelSelector = Object.entries(originLabels(release))
    .map((label) => label.join('='))
    .join(',');
  const request = { accept: METADATA_LIST, query: { labelSelector, resourceVersion: '0' } };
  return (await client.list<Pick<LiveCrd, 'metadata'>>(crdPath(), request)).map(({ metadata }) => metadata);
}

export const readCrdMetadata = async (client: KubeClient, name: string): Promise<CrdMetadata | undefined> =>
  (await client.find<Pick<LiveCrd, 'metadata'>>(crdPath(name), { accept: METADATA }))?.metadata;

/** The revision changes with a CRD's spec, and not with its status or its metadata. */
export const revisionOf = ({ uid, generation }: CrdMetadata): string => `${uid} ${generation ?? 0}`;

/** Every key includes the identity that read the CRD, so no release learns what it may not read itself. */
export class LiveCrds {
  /** For each identity, CRD and digest of a chart's copy, the uid and generation at which the live spec matched. */
  readonly #matches = new LRUCache<string, string>({ max: 10_000 });

  /** The caller must know that the API server serves this revision. */
  rememberMatch(target: Target, digest: string, metadata: CrdMetadata): void {
    this.#matches.set(`${target.key} ${metadata.name} ${digest}`, revisionOf(metadata));
  }

  /**
   * Returns the live metadata if the CRD has not changed since it matched this copy. If it never matched, nothing is
   * read.
   */
  async knownMatch(
    target: Target,
    { name, digest }: { name: string; digest: string },
    readMetadata: (name: string) => Promise<CrdMetadata | undefined>,
  ): Promise<CrdMetadata | undefined> {
    const match = this.#matches.get(`${target.key} ${name} ${digest}`);
    const live = match === undefined ? undefined : await readMetadata(name);
    return live && revisionOf(live) === match ? live : undefined;
  }
}
