import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';

/** A many-to-many map from keys to the topics that they follow, which can be read in both directions. */
export class Topics {
  readonly #byKey = new Map<string, readonly string[]>();
  readonly #byTopic = new Map<string, Set<string>>();

  set(key: string, topics: readonly string[]): void {
    for (const topic of this.#byKey.get(key) ?? []) {
      const keys = this.#byTopic.get(topic);
      if (keys?.delete(key) && keys.size === 0) this.#byTopic.delete(topic);
    }
    for (const topic of topics) this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set<string>()).add(key));
    if (topics.length > 0) this.#byKey.set(key, topics);
    else this.#byKey.delete(key);
  }

  topicsOf(key: string): readonly string[] {
    return this.#byKey.get(key) ?? [];
  }

  keysOf(topic: string): string[] {
    return [...(this.#byTopic.get(topic) ?? [])];
  }
}

/** Finds the releases that are affected when a source, a CRD or another object changes. */
export class ReleaseIndex {
  /**
   * Every release that this helm-controller reconciles, annotated or not, by the key of its source. A release whose
   * source is not known is listed under each `namespace/name` that the source may have.
   */
  readonly sources = new Topics();
  /** Annotated releases by the ConfigMaps, Secrets and HelmReleases that their spec names. */
  readonly references = new Topics();
  readonly #crds = new Topics();
  /** Releases by the other HelmReleases that own one of their CRDs. */
  readonly #owners = new Topics();
  readonly #remotes = new Topics();
  readonly #remoteWatches = new Map<string, AbortController>();
  readonly #watchRemote: (target: Target, signal: AbortSignal) => void;

  /** A remote cluster's CRDs are watched for as long as a release deploys there with that identity. */
  constructor(watchRemote: (target: Target, signal: AbortSignal) => void) {
    this.#watchRemote = watchRemote;
  }

  consumersOf(source: string): string[] {
    return this.sources.keysOf(source);
  }

  shippersOf(cluster: string, crd: string): string[] {
    return this.#crds.keysOf(`${cluster} ${crd}`);
  }

  waitingForOwner(owner: string): string[] {
    return this.#owners.keysOf(owner);
  }

  setCrds(key: string, target: Target, names: readonly string[]): void {
    this.#crds.set(
      key,
      names.map((name) => `${target.cluster} ${name}`),
    );
    this.#owners.set(key, []);
    this.#setRemote(key, target.cluster === LOCAL_CLUSTER ? undefined : target);
  }

  addOwner(key: string, owner: string): void {
    this.#owners.set(key, [...this.#owners.topicsOf(key), owner]);
  }

  clearCrds(key: string): void {
    this.#crds.set(key, []);
    this.#owners.set(key, []);
    this.#setRemote(key, undefined);
  }

  #setRemote(key: string, target: Target | undefined): void {
    const [before] = this.#remotes.topicsOf(key);
    this.#remotes.set(key, target ? [target.key] : []);
    if (before !== undefined && this.#remotes.keysOf(before).length === 0) {
      this.#remoteWatches.get(before)?.abort();
      this.#remoteWatches.delete(before);
    }
    if (target && !this.#remoteWatches.has(target.key)) {
      const controller = new AbortController();
      this.#remoteWatches.set(target.key, controller);
      this.#watchRemote(target, controller.signal);
    }
  }
}
