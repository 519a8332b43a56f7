// What the sidecar remembers of live CRDs, so that one which has not changed is not read whole again.
import { LRUCache } from 'lru-cache';
import { originLabels, type NamespacedName } from '../../crd/marks.ts';
import type { CrdMetadata, LiveCrd } from '../../crd/types.ts';
import type { Target } from '../../flux/targets.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, type KubeList } from '../../kube/objects.ts';
import type { Intent } from '../../plan/intent.ts';
import type { PlannedCrd } from '../../plan/plan.ts';
import { SchemaHistory } from './schema-history.ts';

/** The API server answers this from its cache. From etcd, a list by label would decode every CRD of the cluster. */
export async function listOwned(client: KubeClient, release: NamespacedName): Promise<CrdMetadata[]> {
  const labelSelector = Object.entries(originLabels(release))
    .map((label) => label.join('='))
    .join(',');
  const request = { accept: METADATA_LIST, query: { labelSelector, resourceVersion: '0' } };
  const { items } = await client.request<KubeList<Pick<LiveCrd, 'metadata'>>>(crdPath(), request);
  return (items ?? []).map(({ metadata }) => metadata);
}

const revisionOf = ({ uid, generation }: CrdMetadata): string => `${uid} ${generation ?? 0}`;

/** Everything here is filed under the identity that read it, so no release learns what it may not read itself. */
export class LiveCrds {
  /** For each identity, CRD and copy, the revision at which the live spec was that copy. */
  readonly #matches = new LRUCache<string, string>({ max: 10_000 });
  readonly #schemas = new SchemaHistory();

  rememberWrite(target: Target, crd: PlannedCrd, written: CrdMetadata, spec: string): void {
    this.#schemas.wrote(`${target.key} ${crd.name}`, written, spec, crd.putsFieldsBack && crd.isWidened);
  }

  /** The caller must know that the API server serves this revision. */
  rememberMatch(target: Target, digest: string, metadata: CrdMetadata): void {
    this.#matches.set(`${target.key} ${metadata.name} ${digest}`, revisionOf(metadata));
  }

  /** The live metadata, if the CRD is still at a revision that matched this copy. `read` is called only if one did. */
  async knownMatch(
    target: Target,
    { name, digest }: { name: string; digest: string },
    read: () => Promise<CrdMetadata | undefined>,
  ): Promise<CrdMetadata | undefined> {
    const match = this.#matches.get(`${target.key} ${name} ${digest}`);
    const live = match === undefined ? undefined : await read();
    return live && revisionOf(live) === match ? live : undefined;
  }

  /** Fields that someone else removes are put back only under CreateReplace, and not once their loss is accepted. */
  noteLive(target: Target, live: LiveCrd, { policy, lossAccepted }: Intent): ReturnType<SchemaHistory['saw']> {
    const key = `${target.key} ${live.metadata.name}`;
    if (policy !== 'CreateReplace') return {};
    if (lossAccepted) this.#schemas.forget(key);
    return this.#schemas.saw(key, live);
  }
}
