// The guard must answer within seconds, and reading a CRD's objects may take longer. Such a check goes on after the
// answer, and the next request for the same change uses its result if the objects have not overtaken it.
import { LRUCache } from 'lru-cache';
import type { StoredObject } from '../../crd/losses.ts';
import type { CrdSpec } from '../../crd/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { customResourcePath } from '../../kube/objects.ts';
import { watchEvents } from '../../kube/watch.ts';
import { blockingObject, EXISTS, type BlockingObject } from '../../observe/cluster/blocking-object.ts';
import { describeUnchecked } from '../../observe/warning-checks.ts';

export interface Finding<T> {
  /** If the objects could not be read, the next request tries again. */
  readonly result: T | { readonly failure: string };
  /** For each thing that is in use, one object that uses it. */
  readonly blockingObjects: readonly BlockingObject[];
}

export interface Check<T> {
  /** Requests for the same change to the same CRD have the same key. */
  readonly key: string;
  readonly spec: CrdSpec;
  /** The served versions through which the objects are read. */
  readonly versions: readonly string[];
  readonly read: () => Promise<Finding<T>>;
  /** Whether an object that has been written since the check needs something that the result lets go. */
  readonly overtakes: (object: StoredObject, version: string, result: T) => boolean;
}

interface Finished<T> extends Finding<T> {
  readonly result: T;
  /** The objects' resourceVersion when the check began. */
  readonly since: string;
}

/** A watch replays the writes since a check within this time. A check that is quicker than that is simply made again. */
const REPLAY_SECONDS = 1;

export class Checks<T extends object> {
  readonly #client: KubeClient;
  readonly #running = new Map<string, Promise<Finding<T>>>();
  readonly #finished = new LRUCache<string, Finished<T>>({ max: 20, ttl: 3_600_000, ttlAutopurge: true });

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** A check that is under way may have passed an object that was written since, so its result is confirmed too. */
  async run(check: Check<T>): Promise<Finding<T>> {
    await this.#running.get(check.key);
    const earlier = this.#finished.get(check.key);
    if (earlier && (await this.#stillStands(earlier, check).catch(() => false))) return earlier;
    const work = this.#running.get(check.key) ?? this.#read(check).finally(() => this.#running.delete(check.key));
    this.#running.set(check.key, work);
    return work;
  }

  async #read({ key, spec, versions: [version], read }: Check<T>): Promise<Finding<T>> {
    const start = Date.now();
    const since =
      version && (await this.#client.resourceVersionOf(customResourcePath(spec, version)).catch(() => undefined));
    const { result, blockingObjects } = await read().catch((error: unknown): Finding<T> => ({
      result: { failure: describeUnchecked(error) },
      blockingObjects: [],
    }));
    const wasSlow = Date.now() - start > REPLAY_SECONDS * 1000;
    if (since && wasSlow && !('failure' in result)) this.#finished.set(key, { result, blockingObjects, since });
    else this.#finished.delete(key);
    return { result, blockingObjects };
  }

  async #stillStands(
    { result, blockingObjects, since }: Finished<T>,
    { spec, versions, overtakes }: Check<T>,
  ): Promise<boolean> {
    const isUntouched = async (version: string): Promise<boolean> => {
      const query = { watch: 'true', resourceVersion: since, timeoutSeconds: REPLAY_SECONDS };
      const events = watchEvents<StoredObject>(await this.#client.open(customResourcePath(spec, version), { query }));
      for await (const { type, object } of events) {
        const { path } = blockingObject(spec, version, object, EXISTS);
        const blocked = blockingObjects.filter((blocking) => blocking.path === path);
        const hasLetGo = blocked.some(({ obstruction }) => type === 'DELETED' || !obstruction.appliesTo(object));
        if (hasLetGo || (type !== 'DELETED' && overtakes(object, version, result))) return false;
      }
      return true;
    };
    return (await Promise.all(versions.map(isUntouched))).every(Boolean);
  }
}
