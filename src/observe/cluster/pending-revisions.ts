// A Kustomization applies nothing while its `dependsOn` waits for a held release, so its inventory cannot show that Git
// has left an API version. This file looks into the artifact that such a Kustomization is waiting to apply.
import { LRUCache } from 'lru-cache';
import { archiveEntries } from '../../chart/archive.ts';
import { SizeBudget } from '../../chart/files.ts';
import { InputError } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { displayUrl, type Artifacts } from '../../flux/artifacts.ts';
import type { Kustomization } from '../../flux/kustomizations.ts';
import { conditionOf, type Artifact } from '../../flux/types.ts';
import { hasLeftVersion } from '../../inventory/manifest-text.ts';
import type { CrdNames } from '../../inventory/users.ts';
import { digestOf } from '../../json.ts';

const MANIFEST_FILE = /\.(ya?ml|json)$/i;

export class PendingRevisions {
  readonly #api: FluxApi;
  readonly #artifacts: Artifacts;
  /** A hold is polled, and must not search the same artifact each time. */
  readonly #answers = new LRUCache<string, boolean>({ max: 1000 });

  constructor(api: FluxApi, artifacts: Artifacts) {
    this.#api = api;
    this.#artifacts = artifacts;
  }

  /** Tells whether only `dependsOn` keeps the Kustomization in this version. False if its source cannot be read. */
  async hasMovedInGit(kustomization: Kustomization, crd: CrdNames, version: string): Promise<boolean> {
    const { sourceRef } = kustomization.spec;
    if (!sourceRef || conditionOf(kustomization, 'Ready')?.reason !== 'DependencyNotReady') return false;
    const namespace = sourceRef.namespace || (kustomization.metadata.namespace ?? '');
    const source = await this.#api.source({ ...sourceRef, namespace }).catch(() => undefined);
    const artifact = source?.status?.artifact;
    if (!artifact) return false;

    const key = digestOf([artifact.url, artifact.digest, crd, version]);
    try {
      const hasLeft = this.#answers.get(key) ?? (await hasLeftVersion(this.#manifestsIn(artifact), crd, version));
      this.#answers.set(key, hasLeft);
      return hasLeft;
    } catch (error) {
      // An artifact that is malformed or too large stays so. After a failed download, the next poll tries again.
      if (error instanceof InputError) this.#answers.set(key, false);
      return false;
    }
  }

  async *#manifestsIn(artifact: Artifact): AsyncGenerator<string> {
    const archive = await this.#artifacts.get(artifact);
    for await (const { path, data } of archiveEntries(archive, displayUrl(artifact.url), new SizeBudget()))
      if (MANIFEST_FILE.test(path)) yield data.toString();
  }
}
