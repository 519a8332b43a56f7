import { STATUS_CODES, type Agent } from 'node:http';
import { unescape } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext, getCACertificates, type SecureContext } from 'node:tls';
import fetch, { FetchError, isRedirect, type Headers } from 'node-fetch';
import { mebibytes } from '../../chart/limits.ts';
import { InputError } from '../../errors.ts';
import { agentFor } from '../../proxy.ts';
import { withoutCredentials } from '../../urls.ts';
import { UnknowableError } from '../unknown.ts';

// Makes the HTTP(S) requests for a checkout's sources, within limits and through the user's proxy.

const TIMEOUT_SECONDS = 120;
const RETRIES = 3;
const MAX_REDIRECTS = 10;
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 30_000;
const RETRIED_STATUSES = new Set([408, 429, 500, 502, 503, 504]);
const RETRIED_CODES = new Set(['ECONNRESET', 'EPIPE', 'EAI_AGAIN', 'ERR_STREAM_PREMATURE_CLOSE']);

/** The server has not answered at all, not even to ask for a login. */
export class UnreachableError extends UnknowableError {}

export interface TlsSettings {
  readonly ca?: Buffer;
  readonly cert?: Buffer;
  readonly key?: Buffer;
  readonly skipVerify?: boolean;
}

export interface RequestOptions {
  readonly maxBytes: number;
  readonly headers?: Readonly<Record<string, string>>;
  /** A form turns the GET into a POST. */
  readonly form?: URLSearchParams;
  /** Keeps the body as it was sent. Some servers label a .tgz with `Content-Encoding: gzip`. */
  readonly raw?: boolean;
  readonly tls?: TlsSettings;
  /** The time for all attempts together. */
  readonly timeoutSeconds?: number;
}

export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  readonly body: Buffer;
}

export const basicAuthorization = (username: string, password: string): string =>
  `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;

let defaultContext: SecureContext | undefined;

/** Helm and git trust the system's certificate authorities, which Node alone would not. Reading them is slow. */
function secureContextOf({ ca, cert, key }: TlsSettings): SecureContext {
  const trusted = (): string[] => [...getCACertificates('default'), ...getCACertificates('system')];
  if (ca ?? cert) return createSecureContext({ ca: ca ?? trusted(), cert, key });
  return (defaultContext ??= createSecureContext({ ca: trusted() }));
}

function agentWith(url: URL, tls: TlsSettings): Agent {
  if (url.protocol === 'http:') return agentFor(url, { keepAlive: false });
  const { skipVerify, cert, key } = tls;
  const trust = skipVerify ? { rejectUnauthorized: false, cert, key } : { secureContext: secureContextOf(tls) };
  return agentFor(url, { keepAlive: false, ...trust });
}

/** Follows redirects itself, because node-fetch would take a login along to another port or to a subdomain. */
async function attempt(address: string, options: RequestOptions, signal: AbortSignal, redirects = 0): Promise<Answer> {
  const { maxBytes, form, raw, tls = {} } = options;
  const url = new URL(address);
  const headers: Record<string, string> = { 'User-Agent': 'flux-crds', ...options.headers };
  if (url.username || url.password)
    headers.Authorization = basicAuthorization(unescape(url.username), unescape(url.password));
  url.username = url.password = '';
  const response = await fetch(url, {
    method: form ? 'POST' : 'GET',
    body: form,
    headers,
    compress: !raw,
    size: maxBytes,
    signal,
    agent: agentWith(url, tls),
    redirect: 'manual',
  });
  const answer = {
    status: response.status,
    headers: response.headers,
    body: Buffer.from(await response.arrayBuffer()),
  };
  const location = isRedirect(answer.status) ? answer.headers.get('location') : null;
  if (location === null) return answer;

  const target = new URL(location, url);
  if (!/^https?:$/.test(target.protocol) || redirects === MAX_REDIRECTS)
    throw new FetchError('the redirect cannot be followed', 'invalid-redirect');
  const isSameOrigin = target.origin === url.origin;
  if (!isSameOrigin) delete headers.Authorization;
  // Only 307 and 308 repeat a POST. The form holds a token too.
  const repeatedForm = isSameOrigin && answer.status >= 307 ? form : undefined;
  return attempt(target.href, { ...options, headers, form: repeatedForm }, signal, redirects + 1);
}

/** Returns the server's answer, whatever its status. Throws an UnreachableError if there is none. */
export async function request(url: string, options: RequestOptions): Promise<Answer> {
  // A piece of a URL that cannot be parsed may be a password, so the message quotes none.
  if (!/^https?:\/\/\S+$/i.test(url) || !URL.canParse(url)) throw new InputError('an address is no valid HTTP(S) URL');
  const { maxBytes, timeoutSeconds = TIMEOUT_SECONDS } = options;
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  for (let retries = 0; ; retries++) {
    let pauseMs = FIRST_PAUSE_MS * 2 ** retries;
    try {
      const answer = await attempt(url, options, signal);
      if (retries === RETRIES || !RETRIED_STATUSES.has(answer.status)) return answer;
      pauseMs = Math.max(pauseMs, 1000 * (Number(answer.headers.get('retry-after')) || 0));
      if (pauseMs > MAX_PAUSE_MS) return answer;
    } catch (error) {
      const name = withoutCredentials(url);
      if (signal.aborted) throw new UnreachableError(`${name} takes longer than ${timeoutSeconds} s`);
      if (error instanceof FetchError && error.type === 'max-size')
        throw new InputError(`${name} is over the limit of ${mebibytes(maxBytes)}`);
      // The error's own message may quote the proxy's URL, with its password.
      const { code, type } = error as Partial<FetchError>;
      if (retries === RETRIES || !RETRIED_CODES.has(code ?? ''))
        throw new UnreachableError(`${name} cannot be reached (${code ?? type ?? 'no answer'})`, { cause: error });
    }
    await sleep(pauseMs);
  }
}

/** Returns the body of a successful answer. `name` says in an error what was asked for. */
export function bodyOf(answer: Answer, name: string): Buffer {
  if (answer.status === 200) return answer.body;
  const status = `${answer.status} ${STATUS_CODES[answer.status] ?? ''}`.trim();
  if (answer.status === 401 || answer.status === 403)
    throw new UnknowableError(`${name} cannot be read without a login (${status})`);
  throw new InputError(`${name} cannot be read: the server answers ${status}`);
}

/**
 * Gets a URL. Throws an UnknowableError if the server cannot be reached or wants a login, and an InputError if it answers
 * with any other error or with more than `maxBytes`.
 */
export async function download(url: string, options: RequestOptions): Promise<Buffer> {
  return bodyOf(await request(url, options), withoutCredentials(url));
}
