import http from 'node:http';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry, { AbortError } from 'p-retry';
import {
  ApiError,
  hasStatus,
  isConversionFailure,
  isTransient,
  messageOf,
  TimeoutError,
  TooLargeError,
  TransientError,
} from '../errors.ts';
import { escapeForYaml, isObject, parseJson } from '../json.ts';
import type { Connection } from './connection.ts';
import type { KubeList } from './objects.ts';
import { afterFailure, afterSuccess, FIRST_PAGE, maxPageBytes, type PageSize } from './page-size.ts';

export type Query = Readonly<Record<string, string | number | undefined>>;

export interface Request {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly query?: Query;
  readonly body?: string;
  readonly contentType?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal;
  /** How long the server may stay silent. */
  readonly timeoutMs?: number;
}

export interface ListRequest extends Pick<Request, 'query' | 'accept' | 'signal' | 'timeoutMs'> {
  /** If the list outlasts etcd's history, it goes on with the objects as they are by then, instead of failing. */
  readonly continuesIfExpired?: boolean;
}

export const METADATA = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
export const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

const RETRIES = 3;
const MAX_RETRY_AFTER_SECONDS = 5;
/** A tenant chooses the API server of a remote cluster, which may send anything. */
const MAX_RESPONSE_BYTES = 64 * 1024 * 1024;

/** Counts the lists of every client, because they all take their memory from one process. */
let listsInProgress = 0;

/** The API server converts a page object by object, so a webhook that fails now and then fails most large pages. */
const mayPassIfSmaller = (error: unknown): boolean =>
  error instanceof TooLargeError ||
  error instanceof TimeoutError ||
  hasStatus(error, 504) ||
  isConversionFailure(error);

export async function readBody(response: http.IncomingMessage, maxBytes = MAX_RESPONSE_BYTES): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > maxBytes) break;
      chunks.push(chunk);
    }
  } catch (error) {
    if (error instanceof TimeoutError) throw error;
    throw new TransientError(`the API server's answer was cut off: ${messageOf(error)}`, { cause: error });
  }
  if (bytes > maxBytes) throw new TooLargeError(`the API server's answer is larger than ${maxBytes} bytes`);
  return Buffer.concat(chunks).toString();
}

/** Reads an answer that is not a success into an error with the API server's own message. */
export async function failureOf(response: http.IncomingMessage): Promise<ApiError> {
  const status = response.statusCode ?? 0;
  const text = await readBody(response);
  const body = response.headers['content-type']?.includes('json') && text !== '' ? parseJson(text) : undefined;
  const message =
    isObject(body) && body.kind === 'Status' && typeof body.message === 'string'
      ? body.message
      : `the API server answered ${status}`;
  const error = new ApiError(status, message, Number(response.headers['retry-after']) || 0);
  const token = isObject(body) && isObject(body.metadata) ? body.metadata.continue : undefined;
  if (typeof token === 'string') error.continuation = token;
  return error;
}

/** A client that sends plain JSON. The client library's typed one drops `default`, `enum` and `x-kubernetes-*`. */
export class KubeClient {
  readonly #connection: Connection;
  /** The user that every call impersonates, if any. */
  readonly user: string | undefined;

  constructor(connection: Connection, user?: string) {
    this.#connection = connection;
    this.user = user;
  }

  /** Returns a client that impersonates this user. */
  as(user: string | undefined): KubeClient {
    return new KubeClient(this.#connection, user);
  }

  /** Sends the request once, and resolves when the headers of a success have arrived. */
  async open(
    path: string,
    { method = 'GET', query = {}, body, contentType, accept, signal, timeoutMs = 35_000 }: Request,
  ): Promise<http.IncomingMessage> {
    const { server, agent } = this.#connection;
    const credentials = await this.#connection.credentials();
    const search = new URLSearchParams();
    for (const [key, value] of Object.entries(query)) if (value !== undefined) search.set(key, String(value));
    const headers = {
      ...credentials.headers,
      Accept: accept ?? 'application/json',
      'User-Agent': 'flux-crds',
      // Node gives a DELETE no length by itself, and the API server would take its body for the next request.
      ...(body !== undefined && {
        'Content-Type': contentType ?? 'application/json',
        'Content-Length': Buffer.byteLength(body),
      }),
      ...(this.user !== undefined && { 'Impersonate-User': this.user }),
    };
    const target = server.pathname.replace(/\/$/, '') + path + (search.size > 0 ? `?${search.toString()}` : '');
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const options = { ...credentials, path: target, method, headers, agent, signal, timeout: timeoutMs };
      let answer: http.IncomingMessage | undefined;
      const request = (server.protocol === 'https:' ? https : http).request(server, options, (incoming) => {
        answer = incoming;
        resolve(incoming);
      });
      const unreachable = `cannot reach the API server at ${server.host}`;
      request.on('timeout', () =>
        (answer ?? request).destroy(new TimeoutError(`${unreachable}: no answer for ${timeoutMs / 1000} s`)),
      );
      request.on('error', (error) =>
        reject(
          error instanceof TimeoutError
            ? error
            : new TransientError(`${unreachable}: ${error.message}`, { cause: error }),
        ),
      );
      request.end(body);
    });
    if (response.statusCode === 401) this.#connection.forgetCredentials();
    if ((response.statusCode ?? 0) >= 300) throw await failureOf(response);
    return response;
  }

  async request<T>(path: string, request: Request = {}): Promise<T> {
    return parseJson(await this.#withRetries(path, request, readBody)) as T;
  }

  /** Reads the API server's clock, in milliseconds. NaN if a proxy has dropped the Date header. */
  serverTime(): Promise<number> {
    return this.#withRetries('/version', {}, (response) => Date.parse(response.resume().headers.date ?? ''));
  }

  /**
   * Retries transient faults. That is safe for writes too: each of ours is idempotent or tied to a resourceVersion.
   * `isHandled` picks the errors that are not retried, because the caller answers them with a different request.
   */
  #withRetries<T>(
    path: string,
    request: Request,
    read: (response: http.IncomingMessage) => T | Promise<T>,
    isHandled?: (error: unknown) => boolean,
  ): Promise<T> {
    let mayHaveLanded = false;
    const attempt = async (): Promise<T> => {
      try {
        return await read(await this.open(path, request));
      } catch (error) {
        if (mayHaveLanded && request.method === 'PATCH' && hasStatus(error, 409))
          throw new AbortError(
            new TransientError(`the answer to a write was lost, and it may have landed: ${error.message}`),
          );
        mayHaveLanded ||= !hasStatus(error, 401, 429);
        throw error;
      }
    };
    return pRetry(attempt, {
      retries: RETRIES,
      minTimeout: 100,
      randomize: true,
      signal: request.signal,
      shouldRetry: async ({ error, attemptNumber }) => {
        if (isHandled?.(error)) return false;
        if (error instanceof ApiError && isTransient(error))
          await sleep(Math.min(error.retryAfterSeconds, MAX_RETRY_AFTER_SECONDS) * 1000);
        // A conversion webhook may fail only now and then, and a read is cheap to repeat.
        if (isConversionFailure(error) && (request.method ?? 'GET') === 'GET') return true;
        // Only a second try tells a transient 500 from one that is the request's fault.
        return isTransient(error) || (hasStatus(error, 500) && attemptNumber === 1);
      },
    });
  }

  /** Returns undefined if there is no such object. */
  async find<T>(path: string, request?: Request): Promise<T | undefined> {
    try {
      return await this.request<T>(path, request);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  /** Reads a list that is known to be short, in one request. */
  async list<T>(path: string, request?: Request): Promise<readonly T[]> {
    return (await this.request<KubeList<T>>(path, request)).items ?? [];
  }

  /** Returns the present resourceVersion of a list. An object that is written from now on gets a later one. */
  async resourceVersionOf(path: string, signal?: AbortSignal): Promise<string> {
    const request = { accept: METADATA_LIST, query: { limit: 1 }, signal };
    return (await this.request<KubeList<unknown>>(path, request)).metadata.resourceVersion;
  }

  create<T>(path: string, object: object): Promise<T> {
    return this.request(path, { method: 'POST', body: JSON.stringify(object) });
  }

  /** Returns the patched object's metadata, unless `accept` asks for more. */
  mergePatch<T>(path: string, patch: object, query: Query, accept = METADATA): Promise<T> {
    const contentType = 'application/merge-patch+json';
    return this.request(path, { method: 'PATCH', contentType, accept, body: JSON.stringify(patch), query });
  }

  /** Sends a forced server-side apply, and returns the object's metadata. */
  apply<T>(path: string, json: string, query: Query): Promise<T> {
    return this.request(path, {
      method: 'PATCH',
      contentType: 'application/apply-patch+yaml',
      accept: METADATA,
      body: escapeForYaml(json),
      // With any other validation the API server parses the body twice. An unknown key fails all the same.
      query: { ...query, force: 'true', fieldValidation: 'Ignore' },
    });
  }

  /** Lists page by page. Pages are bounded in bytes, whatever the size and the order of the objects. */
  async *pages<T>(path: string, request: ListRequest = {}): AsyncGenerator<KubeList<T>> {
    let size = FIRST_PAGE;
    let token: string | undefined;
    listsInProgress++;
    try {
      do {
        const { page, nextSize } = await this.#page<T>(path, request, token, size).catch((error: unknown) => {
          if (!request.continuesIfExpired || !hasStatus(error, 410) || !error.continuation) throw error;
          return this.#page<T>(path, request, error.continuation, size);
        });
        size = nextSize;
        token = page.metadata.continue || undefined;
        yield page;
      } while (token);
    } finally {
      listsInProgress--;
    }
  }

  /** Halves a page until it arrives. A page of one object cannot shrink, so it is retried like any other request. */
  async #page<T>(
    path: string,
    request: ListRequest,
    token: string | undefined,
    size: PageSize,
  ): Promise<{ page: KubeList<T>; nextSize: PageSize }> {
    const canShrink = size.limit > 1;
    const isHandled = (error: unknown): boolean => canShrink && mayPassIfSmaller(error);
    const maxBytes = maxPageBytes(listsInProgress);
    const query = { ...request.query, limit: size.limit, continue: token };
    const start = performance.now();
    try {
      const read = (response: http.IncomingMessage): Promise<string> =>
        readBody(response, canShrink ? maxBytes : undefined);
      const text = await this.#withRetries(path, { ...request, query }, read, isHandled);
      const page = parseJson(text) as KubeList<T>;
      const cost = { objects: page.items?.length ?? 0, bytes: text.length, tookMs: performance.now() - start };
      return { page, nextSize: afterSuccess(size, cost, maxBytes) };
    } catch (error) {
      if (!isHandled(error)) throw error;
      return this.#page(path, request, token, afterFailure(size));
    }
  }
}
