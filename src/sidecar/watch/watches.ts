import type { Logger } from 'pino';
import { originOf } from '../../crd/marks.ts';
import type { FluxApi, FluxKind } from '../../flux/api.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import { SOURCE_KINDS, type HelmRelease, type Source, type SourceKind } from '../../flux/types.ts';
import { crdPath, keyOf, resourcePath, type KubeObject } from '../../kube/objects.ts';
import { Store } from '../../kube/store.ts';
import { Watch, type WatchTarget } from '../../kube/watch.ts';
import type { Retries } from '../retries.ts';
import type { TrackedReleases } from '../state/tracked-release.ts';
import { Topics, type ReleaseIndex } from './release-index.ts';
import type { Leadership } from './leadership.ts';
import type { Scheduler } from './scheduler.ts';
import {
  requestPathOf,
  summarizeRelease,
  summarizeSource,
  type ReleaseSummary,
  type SourceSummary,
} from './summaries.ts';

export interface WatchesParts {
  readonly api: FluxApi;
  readonly namespace: string | undefined;
  readonly isInScope: (release: HelmRelease) => boolean;
  readonly releases: TrackedReleases;
  readonly releaseIndex: ReleaseIndex;
  readonly scheduler: Scheduler;
  readonly retries: Retries;
  readonly leadership: Leadership;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/**
 * Watches everything that a release's CRDs depend on, and queues the affected releases. The watches only trigger
 * reconciles, which read what they need from the API server.
 */
export class Watches {
  /** The releases of every shard, so that their number can be compared with the API server's count. */
  readonly releases: Store<HelmRelease, ReleaseSummary>;
  readonly sources: ReadonlyMap<string, Store<Source, SourceSummary>>;
  /** The sources by the URL path of their artifact. */
  readonly paths = new Topics();
  readonly all: readonly Watch<KubeObject>[];
  readonly #parts: WatchesParts;

  constructor(parts: WatchesParts) {
    this.#parts = parts;
    this.releases = new Store(this.#fluxTarget('HelmRelease'), {
      summarize: (release) => summarizeRelease(parseHelmRelease(release), parts.isInScope(release)),
      onChange: (key, before, after) => this.#releaseChanged(key, before, after),
    });
    this.sources = new Map(SOURCE_KINDS.map((kind) => [kind, this.#watchSources(kind)]));
    this.all = [
      this.releases.watch,
      ...[...this.sources.values()].map(({ watch }) => watch),
      this.watchCrds({ client: parts.api.client, cluster: LOCAL_CLUSTER }, parts.signal),
      this.#watchReferenced('ConfigMap', 'configmaps'),
      this.#watchReferenced('Secret', 'secrets'),
    ];
  }

  /** Queues every annotated release, or those that `wanted` picks. */
  queueAll(wanted: (annotated: NonNullable<ReleaseSummary['annotated']>) => boolean = () => true): void {
    for (const key of this.releases.keys()) {
      const annotated = this.releases.get(key)?.annotated;
      if (annotated && wanted(annotated)) this.#parts.scheduler.now(key, 'routine');
    }
  }

  /**
   * Watches the metadata of a cluster's CRDs, only as a trigger. A reconcile reads the CRDs with the release's own
   * identity.
   */
  watchCrds({ client, cluster }: Pick<Target, 'client' | 'cluster'>, signal: AbortSignal): Watch<KubeObject> {
    const { releaseIndex, releases, scheduler, log } = this.#parts;
    const name = cluster === LOCAL_CLUSTER ? 'CustomResourceDefinition' : `CustomResourceDefinition on ${cluster}`;
    const store = new Store<KubeObject, string>(
      { name, client, path: crdPath, metadataOnly: true, log, signal },
      {
        summarize: ({ metadata }) => keyOf(originOf(metadata) ?? { name: '' }),
        onChange: (crd, _before, origin = '') => {
          this.#parts.retries.crdChanged(crd);
          const listing = store.watch.state !== 'up';
          for (const key of [...releaseIndex.shippersOf(cluster, crd), origin]) {
            const release = releases.get(key);
            if (!release) continue;
            release.outcomeCache.invalidate();
            release.on({ type: 'changed', what: 'crd' });
            scheduler.now(key, listing ? 'routine' : 'urgent');
          }
        },
      },
    );
    return store.watch;
  }

  #fluxTarget(kind: FluxKind): WatchTarget {
    const { api, namespace, log, signal } = this.#parts;
    // Each reconnect looks the version up again, since an upgrade of Flux may have retired it.
    return {
      name: kind,
      client: api.client,
      path: () => api.rediscover().then(() => api.knownPath(kind, namespace)),
      log,
      signal,
    };
  }

  #queue(keys: readonly string[], watch: Watch<KubeObject>): void {
    for (const key of keys)
      if (this.releases.get(key)?.annotated)
        this.#parts.scheduler.now(key, watch.state === 'up' ? 'urgent' : 'routine');
  }

  #releaseChanged(key: string, before: ReleaseSummary | undefined, after: ReleaseSummary | undefined): void {
    const { releaseIndex, releases, scheduler } = this.#parts;
    releaseIndex.sources.set(key, after?.sources ?? []);
    releaseIndex.references.set(key, after?.annotated?.references ?? []);
    if (after) this.#track(key, before, after);
    if (before?.annotated?.fingerprint !== after?.annotated?.fingerprint || (!after && releases.get(key)))
      scheduler.now(key, this.releases.watch.state === 'up' ? 'urgent' : 'routine');
    const retryState = after?.annotated?.retryState;
    if (retryState && retryState !== before?.annotated?.retryState) this.#parts.retries.releaseChanged(key);

    this.#queue(releaseIndex.references.keysOf(`HelmRelease/${key}`), this.releases.watch);
    if ((['uid', 'annotations', 'deployed'] as const).every((field) => before?.[field] === after?.[field])) return;
    const waiting = releaseIndex.waitingForOwner(key);
    for (const other of waiting) releases.get(other)?.outcomeCache.invalidate();
    this.#queue(waiting, this.releases.watch);
  }

  #track(
    key: string,
    before: ReleaseSummary | undefined,
    { annotated, uid, generation, annotations }: ReleaseSummary,
  ): void {
    if (!annotated) return;
    const { isLeader } = this.#parts.leadership;
    const release = this.#parts.releases.ensure(key, uid);
    const previous = before?.uid === uid ? before : undefined;
    if (!previous?.annotated || !isLeader) release.on({ type: 'attempt-given', attempt: annotated.attempt });
    // helm-controller reconciles a new generation by itself, but has to be woken for a changed annotation.
    if (isLeader && previous && previous.annotations !== annotations && previous.generation === generation)
      release.on({ type: 'changed', what: 'annotations' });
  }

  #watchSources(kind: SourceKind): Store<Source, SourceSummary> {
    const store = new Store<Source, SourceSummary>(this.#fluxTarget(kind), {
      summarize: summarizeSource,
      onChange: (key, before, after) => {
        const source = `${kind}/${key}`;
        this.paths.set(
          source,
          [after?.url, after?.previousUrl].flatMap((url) => requestPathOf(url) ?? []),
        );
        if (before?.fingerprint !== after?.fingerprint)
          this.#queue(this.#parts.releaseIndex.consumersOf(source), store.watch);
      },
    });
    return store;
  }

  /** Watches ConfigMaps or Secrets without listing or caching them, because a cluster can have very many. */
  #watchReferenced(kind: string, resource: string): Watch<KubeObject> {
    const { api, namespace, releaseIndex, log, signal } = this.#parts;
    const watch: Watch<KubeObject> = new Watch(
      {
        name: kind,
        client: api.client,
        path: () => resourcePath('v1', resource, namespace),
        metadataOnly: true,
        log,
        signal,
      },
      {
        sync: async (path) => {
          const resourceVersion = await api.client.resourceVersionOf(path, signal);
          this.queueAll(({ references }) => references.some((reference) => reference.startsWith(`${kind}/`)));
          return resourceVersion;
        },
        event: ({ metadata }) => this.#queue(releaseIndex.references.keysOf(`${kind}/${keyOf(metadata)}`), watch),
      },
    );
    return watch;
  }
}
