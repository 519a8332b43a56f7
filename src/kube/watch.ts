import type { IncomingMessage } from 'node:http';
import type { Logger } from 'pino';
import { pause } from '../concurrency.ts';
import { ApiError, hasStatus, messageOf } from '../errors.ts';
import { METADATA, type KubeClient, type Query } from './client.ts';
import type { KubeObject } from './objects.ts';

export interface WatchTarget {
  /** Names the watch in logs and metrics. */
  readonly name: string;
  readonly client: KubeClient;
  /** Returns undefined while the cluster does not serve the kind. */
  readonly path: () => Promise<string | undefined> | string;
  readonly query?: Query;
  readonly metadataOnly?: boolean;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

export interface WatchHandler<T> {
  /** Catches up with the cluster, and returns the resourceVersion to watch from. */
  sync(path: string): Promise<string>;
  event(object: T, deleted: boolean): void;
}

interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

/** The server ends each watch after this long, so silence for much longer means a dead connection. */
const WATCH_SECONDS = 60;
const MAX_BACKOFF_MS = 4000;
const UNSERVED_RETRY_MS = 30_000;
const MAX_EVENT_CHARS = 16 * 1024 * 1024;

/** Yields the events of one watch request. The API server reports a failure as an event, which is thrown here. */
export async function* watchEvents<T>(response: IncomingMessage): AsyncGenerator<WatchEvent<T>> {
  let partialLine = '';
  for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
    const lines = chunk.split('\n');
    lines[0] = partialLine + (lines[0] ?? '');
    partialLine = lines.pop() ?? '';
    if (partialLine.length > MAX_EVENT_CHARS) throw new Error('a watch event is too large');
    for (const line of lines) {
      const event = JSON.parse(line) as WatchEvent<T> | { type: 'ERROR'; object: { code: number; message: string } };
      if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
      yield event;
    }
  }
}

/** Lists and watches until its signal aborts. The client library's informer stops for good on a 429 or a crash. */
export class Watch<T extends KubeObject> {
  readonly name: string;
  /** Events may be missed unless the watch is `up`. `unserved` means that the cluster does not have the kind. */
  state: 'up' | 'down' | 'unserved' = 'down';
  /** Settles when the first attempt to connect has succeeded or failed. */
  readonly attempted: Promise<void>;
  readonly #target: WatchTarget;
  readonly #handler: WatchHandler<T>;
  readonly #firstAttempt = Promise.withResolvers<undefined>();
  #version: string | undefined;
  #lastFailure: string | undefined;

  constructor(target: WatchTarget, handler: WatchHandler<T>) {
    this.name = target.name;
    this.attempted = this.#firstAttempt.promise;
    this.#target = target;
    this.#handler = handler;
    void this.#run();
  }

  async #run(): Promise<void> {
    const { signal } = this.#target;
    for (let failures = 0; !signal.aborted;) {
      let pauseMs = 50;
      try {
        const path = await this.#target.path();
        if (path === undefined) {
          this.state = 'unserved';
          this.#firstAttempt.resolve(undefined);
          pauseMs = Math.min(100 * 2 ** failures++, UNSERVED_RETRY_MS);
        } else {
          await this.#follow(path);
          failures = 0;
        }
      } catch (error) {
        if (this.state === 'up') failures = 0;
        this.#failed(error);
        pauseMs = Math.min(100 * 2 ** failures++, MAX_BACKOFF_MS);
      }
      await pause(pauseMs, signal);
    }
  }

  /** The resourceVersion up to which the watch has delivered events. */
  get resourceVersion(): string | undefined {
    return this.#version;
  }

  #connected(): void {
    if (this.#lastFailure !== undefined) this.#target.log.info({ watch: this.name }, 'watch recovered');
    this.#lastFailure = undefined;
    this.state = 'up';
    this.#firstAttempt.resolve(undefined);
  }

  #failed(error: unknown): void {
    const { log, signal } = this.#target;
    this.state = 'down';
    this.#firstAttempt.resolve(undefined);
    // A server that has restarted or was restored may not know our resourceVersion, and would stay silent.
    if (!hasStatus(error, 429)) this.#version = undefined;
    if (signal.aborted || hasStatus(error, 410) || this.#lastFailure === messageOf(error)) return;
    this.#lastFailure = messageOf(error);
    log.error({ watch: this.name, error: this.#lastFailure }, 'watch failed, retrying');
  }

  async #follow(path: string): Promise<void> {
    const { client, query, metadataOnly, signal } = this.#target;
    this.#version ??= await this.#handler.sync(path);
    const response = await client.open(path, {
      query: {
        ...query,
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: this.#version,
        timeoutSeconds: WATCH_SECONDS,
      },
      accept: metadataOnly ? METADATA : undefined,
      timeoutMs: (WATCH_SECONDS + 15) * 1000,
      signal,
    });
    this.#connected();
    for await (const { type, object } of watchEvents<T>(response)) {
      if (type !== 'BOOKMARK') this.#handler.event(object, type === 'DELETED');
      this.#version = object.metadata.resourceVersion;
    }
  }
}
