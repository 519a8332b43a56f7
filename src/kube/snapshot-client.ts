import { LRUCache } from 'lru-cache';
import { KubeClient, type Request } from './client.ts';

/** A client for one read of a whole cluster. It acts as the caller, cannot write, and caches all but paged lists. */
export class SnapshotClient extends KubeClient {
  readonly #answers = new LRUCache<string, Promise<unknown>>({ max: 500 });

  /** A user who may only read has no right to impersonate, so every release is read as the caller. */
  override as(): KubeClient {
    return this;
  }

  override request<T>(path: string, request: Request = {}): Promise<T> {
    if (request.method && request.method !== 'GET') throw new Error(`refusing to ${request.method} ${path}`);
    // Helm's records are large, and each belongs to one release, so caching them would gain nothing.
    if (path.includes('/secrets/')) return super.request(path, request);
    const key = JSON.stringify([path, request.query, request.accept]);
    const answer = this.#answers.get(key) ?? super.request(path, request);
    this.#answers.set(key, answer);
    return answer as Promise<T>;
  }
}
