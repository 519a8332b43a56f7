import { messageOf } from '../errors.ts';
import { METADATA_LIST, type ListRequest } from './client.ts';
import { isNewer, keyOf, type KubeObject } from './objects.ts';
import { Watch, type WatchTarget } from './watch.ts';

export interface StoreOptions<T, Summary> {
  /** Returns what to keep of an object. Whole objects are never held. */
  readonly summarize: (object: T, before: Summary | undefined) => Summary;
  readonly onChange: (key: string, before: Summary | undefined, after: Summary | undefined) => void;
}

type ObjectName = Pick<KubeObject['metadata'], 'namespace' | 'name'>;

/** If more objects than this have changed, `refresh` lists them all instead of fetching each. */
const MAX_SINGLE_FETCHES = 20;

/** A summary of every object of a kind, kept up to date by a watch. */
export class Store<T extends KubeObject, Summary> {
  readonly watch: Watch<T>;
  readonly #target: WatchTarget;
  readonly #options: StoreOptions<T, Summary>;
  readonly #entries = new Map<string, { version: string; summary: Summary | undefined }>();
  /** The watch has delivered every change up to this resourceVersion. */
  #watchedUpTo = '0';

  constructor(target: WatchTarget, options: StoreOptions<T, Summary>) {
    this.#target = target;
    this.#options = options;
    this.watch = new Watch<T>(target, {
      sync: (path) => this.#list(path),
      event: (object, deleted) => {
        this.#watchedUpTo = object.metadata.resourceVersion;
        this.#update(object, deleted);
      },
    });
  }

  get size(): number {
    return this.#entries.size;
  }

  get(key: string): Summary | undefined {
    return this.#entries.get(key)?.summary;
  }

  /** Tells whether the watch has seen a later state of the object. */
  isAheadOf({ metadata }: T): boolean {
    return isNewer(this.#entries.get(keyOf(metadata))?.version ?? '0', metadata.resourceVersion);
  }

  keys(): string[] {
    return [...this.#entries.keys()];
  }

  /**
   * Takes an object from a live read. A state that the watch has already passed is ignored, because the object may have
   * been deleted while the read was on its way, and no later event would remove it again.
   */
  offer(object: T): void {
    if (isNewer(object.metadata.resourceVersion, this.#watchedUpTo)) this.#update(object, false);
  }

  /** Catches up without the watch: lists metadata, and fetches only what differs. */
  async refresh(path: string, fetch: (name: ObjectName) => Promise<T | undefined>): Promise<void> {
    const stale: ObjectName[] = [];
    await this.#compareWithList(path, { accept: METADATA_LIST }, ({ metadata: { namespace, name } }) => {
      stale.push({ namespace, name });
    });
    if (stale.length > MAX_SINGLE_FETCHES) {
      for await (const page of this.#target.client.pages<T>(path)) page.items?.forEach((object) => this.offer(object));
    } else {
      for (const object of await Promise.all(stale.map(fetch))) if (object) this.offer(object);
    }
  }

  /** Lists the objects for the watch to go on from. The list therefore replaces even an entry that looks newer. */
  async #list(path: string): Promise<string> {
    const { query, metadataOnly, signal } = this.#target;
    const request = { query, signal, accept: metadataOnly ? METADATA_LIST : undefined };
    const replace = (object: T): void => this.#set(keyOf(object.metadata), object);
    this.#watchedUpTo = await this.#compareWithList(path, request, replace, new Set(this.#entries.keys()));
    return this.#watchedUpTo;
  }

  /**
   * Passes on each listed object that differs from its entry, removes the entries that are not listed, and returns the
   * list's resourceVersion. An entry that is newer than the list was created after the list began, so that entry stays
   * unless it is `outdated`.
   */
  async #compareWithList(
    path: string,
    request: ListRequest,
    onDifferent: (object: T) => void,
    outdated = new Set<string>(),
  ): Promise<string> {
    const listed = new Set<string>();
    let listVersion = '0';
    for await (const page of this.#target.client.pages<T>(path, request)) {
      listVersion = page.metadata.resourceVersion;
      for (const object of page.items ?? []) {
        const key = keyOf(object.metadata);
        listed.add(key);
        if (this.#entries.get(key)?.version !== object.metadata.resourceVersion) onDifferent(object);
      }
    }
    for (const [key, { version }] of this.#entries)
      if (!listed.has(key) && (outdated.has(key) || !isNewer(version, listVersion))) this.#set(key, undefined);
    return listVersion;
  }

  #update(object: T, deleted: boolean): void {
    const key = keyOf(object.metadata);
    const known = this.#entries.get(key)?.version;
    if (known === undefined || isNewer(object.metadata.resourceVersion, known))
      this.#set(key, deleted ? undefined : object);
  }

  /** One odd object must not stop the watch on all the others. */
  #summarize(object: T, before: Summary | undefined): Summary | undefined {
    try {
      return this.#options.summarize(object, before);
    } catch (error) {
      const { log, name: watch } = this.#target;
      log.error({ watch, object: keyOf(object.metadata), error: messageOf(error) }, 'object is ignored');
      return undefined;
    }
  }

  #set(key: string, object: T | undefined): void {
    const before = this.get(key);
    if (object)
      this.#entries.set(key, { version: object.metadata.resourceVersion, summary: this.#summarize(object, before) });
    else if (!this.#entries.delete(key)) return;
    this.#options.onChange(key, before, this.get(key));
  }
}
