// Reads Flux's own objects with the pod's identity, at whichever API version the cluster prefers.
import { TransientError } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { resourcePath, type KubeObject } from '../kube/objects.ts';
import { parseHelmRelease } from './parse-release.ts';
import type { ObjectReference } from './references.ts';
import type { HelmRelease, Source, SourceKind } from './types.ts';

export type FluxKind =
  'HelmRelease' | 'Kustomization' | 'FluxInstance' | 'ResourceSet' | 'GitRepository' | 'Bucket' | SourceKind;

const FLUX_GROUP = /\.fluxcd\.io$|^fluxcd\.controlplane\.io$/;

export class FluxApi {
  readonly client: KubeClient;
  readonly #served = new Map<string, { apiVersion: string; resource: string }>();
  #discovering: Promise<void> | undefined;

  constructor(client: KubeClient) {
    this.client = client;
  }

  /**
   * Runs discovery again. A kind that is missing keeps its last version, since a starting API server lists no CRDs yet.
   */
  rediscover(): Promise<void> {
    this.#discovering ??= discover(this.client)
      .then((resources) => {
        for (const served of resources.filter(({ group }) => FLUX_GROUP.test(group)).reverse())
          this.#served.set(served.kind, served);
      })
      .finally(() => (this.#discovering = undefined));
    return this.#discovering;
  }

  /** Returns the URL path of an object or a list, or undefined if the cluster does not serve the kind. */
  async path(kind: string, namespace?: string, name?: string): Promise<string | undefined> {
    if (!this.#served.has(kind)) await this.rediscover();
    return this.knownPath(kind, namespace, name);
  }

  /** Like `path`, but never runs discovery. */
  knownPath(kind: string, namespace?: string, name?: string): string | undefined {
    const served = this.#served.get(kind);
    return served && resourcePath(served.apiVersion, served.resource, namespace, name);
  }

  /** Returns the kind of Flux that is spelled like `word` in any case, if discovery has found one. */
  knownKind(word: string): string | undefined {
    return [...this.#served.keys()].find((kind) => kind.toLowerCase() === word.toLowerCase());
  }

  async releasePath(namespace?: string, name?: string): Promise<string> {
    const path = await this.path('HelmRelease', namespace, name);
    if (!path) throw new TransientError('the cluster does not serve HelmReleases; is Flux installed?');
    return path;
  }

  /** `key` is `namespace/name`. */
  async release(key: string): Promise<HelmRelease | undefined> {
    const [namespace, name = ''] = key.split('/');
    const release = await this.client.find<HelmRelease>(await this.releasePath(namespace, name));
    return release && parseHelmRelease(release);
  }

  /**
   * Patches a HelmRelease's annotations, and returns its new resourceVersion. If `resourceVersion` is given, the patch
   * fails unless the release still has it.
   */
  async annotate(key: string, annotations: Record<string, string | null>, resourceVersion?: string): Promise<string> {
    const [namespace, name = ''] = key.split('/');
    const path = await this.releasePath(namespace, name);
    const patch = { metadata: { annotations, resourceVersion } };
    const { metadata } = await this.client.mergePatch<KubeObject>(path, patch, { fieldManager: 'flux-crds' });
    return metadata.resourceVersion;
  }

  async source({ kind, namespace, name }: ObjectReference): Promise<Source | undefined> {
    const path = await this.path(kind, namespace, name);
    return path === undefined ? undefined : this.client.find(path);
  }
}
