import { LRUCache } from 'lru-cache';
import { KubeClient, type Request } from './client.ts';

/** For one look at a whole cluster: it reads as the caller, reads all but pages once, and cannot write. */
export class SnapshotClient extends KubeClient {
  readonly #answers = new LRUCache<string, Promise<unknown>>({ max: 500 });

  /** Whoever may only read may not impersonate. */
  override as(): KubeClient {
    return this;
  }

  override request<T>(path: string, request: Request = {}): Promise<T> {
    if (request.method && request.method !== 'GET') throw new Error(`refusing to ${request.method} ${path}`);
    // Helm's records are large, and each is one release's.
    if (path.includes('/secrets/')) return super.request(path, request);
    const key = JSON.stringify([path, request.query, request.accept]);
    const answer = this.#answers.get(key) ?? super.request(path, request);
    this.#answers.set(key, answer);
    return answer as Promise<T>;
  }
}
