import type { FluxApi } from '../../flux/api.ts';
import type { ObjectReference } from '../../flux/references.ts';
import { sourceKey, sourceKeyOf } from '../../flux/release.ts';
import type { HelmRelease, Source } from '../../flux/types.ts';
import { METADATA_LIST } from '../../kube/client.ts';
import { keyOf, type KubeList, type KubeObject } from '../../kube/objects.ts';
import type { ReleaseIndex } from '../watch/release-index.ts';
import { requestPathOf } from '../watch/summaries.ts';
import type { Watches } from '../watch/watches.ts';

/** A source that a request may be for, with its releases, all as the API server has them now. */
export interface Match {
  readonly ref: ObjectReference;
  readonly source: Source;
  /**
   * The artifact URL that the request matches: the source's present or previous one. Undefined if it matches neither.
   */
  readonly url: string | undefined;
  readonly consumers: readonly HelmRelease[];
}

export interface SourceLookupParts {
  readonly api: FluxApi;
  readonly namespace: string | undefined;
  readonly watches: Watches;
  readonly releaseIndex: ReleaseIndex;
  readonly isInScope: (release: HelmRelease) => boolean;
}

/**
 * Finds the source that a gate request is for, and the releases that use it. The caches only say which objects to read
 * from the API server, so the cost does not grow with the number of releases.
 */
export class SourceLookup {
  readonly #parts: SourceLookupParts;

  constructor(parts: SourceLookupParts) {
    this.#parts = parts;
  }

  async find(path: string): Promise<Match[]> {
    const { watches, api, namespace } = this.#parts;
    await watches.releases.watch.attempted;
    const [complete, matches] = await Promise.all([this.#knowsEveryRelease(), this.#read(path)]);
    if (complete && matches.some(({ consumers }) => consumers.length > 0)) return matches;

    // Third parties give ExternalArtifacts any URL, so such a source can only be found by listing.
    const isForeignPath = matches.length === 0 && this.#refOf(path).length === 0;
    // The path may also name a kind that an upgrade of Flux has just added.
    if (isForeignPath) await api.rediscover();
    for (const [kind, store] of isForeignPath ? watches.sources : []) {
      const sources = api.knownPath(kind, namespace);
      if (sources)
        await store.refresh(sources, ({ namespace: where = '', name }) => api.source({ kind, namespace: where, name }));
    }
    await watches.releases.refresh(await api.releasePath(namespace), (metadata) => api.release(keyOf(metadata)));
    return this.#read(path);
  }

  /**
   * Returns a release that awaits our checks, and could be asking for a source which no release is known to use. Its own
   * source is either uncertain, or does not exist and differs from the requested one only in kind or namespace.
   */
  possibleCaller(requested: ObjectReference): string | undefined {
    const { releases, sources } = this.#parts.watches;
    const isMistakenFor = ({ kind, namespace, name }: ObjectReference): boolean =>
      name === requested.name && sources.get(kind)?.get(keyOf({ namespace, name })) === undefined;
    return releases.keys().find((key) => {
      const { awaitsChecks, isSourceUncertain, source = '' } = releases.get(key) ?? {};
      return awaitsChecks && (isSourceUncertain || this.#refOf(source).some(isMistakenFor));
    });
  }

  /** Reads `kind/namespace/name`, in which Flux's storage paths spell the kind in lower case. */
  #refOf(text: string): ObjectReference[] {
    const [, word = '', namespace, name] = /^\/?(\w+)\/([a-z\d-]+)\/([a-z\d][a-z\d.-]*)(?:\/|$)/.exec(text) ?? [];
    const kind = this.#parts.api.knownKind(word);
    return kind && namespace && name ? [{ kind, namespace, name }] : [];
  }

  /** Whether the watch is up, and has as many HelmReleases as the API server counts. */
  async #knowsEveryRelease(): Promise<boolean> {
    const { api, namespace, watches } = this.#parts;
    if (watches.releases.watch.state !== 'up') return false;
    // A release that the watch delivers during the request is not among the consumers that are being read meanwhile.
    const knownBefore = watches.releases.size;
    const { items, metadata } = await api.client.request<KubeList<KubeObject>>(await api.releasePath(namespace), {
      accept: METADATA_LIST,
      query: { limit: 1 },
    });
    return (items?.length ?? 0) + (metadata.remainingItemCount ?? 0) === knownBefore;
  }

  async #read(path: string): Promise<Match[]> {
    const readAll = async (refs: ObjectReference[]): Promise<Match[]> =>
      (await Promise.all(refs.map((ref) => this.#match(ref, path)))).flatMap((match) => match ?? []);
    // The source that the path names comes first, so that no other source can claim its requests.
    const named = await readAll(this.#refOf(path));
    if (named.some(({ url }) => url !== undefined)) return named;
    const claiming = (await readAll(this.#parts.watches.paths.keysOf(path).flatMap((key) => this.#refOf(key)))).filter(
      ({ url }) => url !== undefined,
    );
    return claiming.length > 0 ? claiming : named;
  }

  async #match(ref: ObjectReference, path: string): Promise<Match | undefined> {
    const { api, namespace, watches, releaseIndex, isInScope } = this.#parts;
    if (namespace !== undefined && ref.namespace !== namespace) return undefined;
    const key = sourceKey(ref);
    const candidates = [key, keyOf(ref)].flatMap((topic) => releaseIndex.consumersOf(topic));
    const usesSource = (release: HelmRelease): boolean =>
      sourceKeyOf(release) === key || (release.unsupported?.possibleSources.includes(keyOf(ref)) ?? false);
    const [source, releases] = await Promise.all([
      api.source(ref),
      Promise.all(candidates.map((release) => api.release(release))),
    ]);
    if (!source) return undefined;
    const store = watches.sources.get(ref.kind);
    store?.offer(source);
    return {
      ref,
      source,
      url: [source.status?.artifact?.url, store?.get(keyOf(ref))?.previousUrl].find(
        (url) => requestPathOf(url) === path,
      ),
      consumers: releases.flatMap((release) => (release && isInScope(release) && usesSource(release) ? [release] : [])),
    };
  }
}
