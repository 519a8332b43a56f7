import { createHash } from 'node:crypto';
import type { Agent } from 'node:http';
import { LRUCache } from 'lru-cache';
import fetch from 'node-fetch';
import { MAX_CHART_BYTES, mebibytes } from '../chart/limits.ts';
import { once } from '../concurrency.ts';
import { DigestMismatch, InputError, messageOf, TransientError } from '../errors.ts';
import type { Connection } from '../kube/connection.ts';
import { serviceNamed } from '../kube/services.ts';
import { agentFor } from '../proxy.ts';
import type { Artifact } from './types.ts';

const ARTIFACT_CACHE_BYTES = 8 * 1024 * 1024;
const SILENCE_MS = 15_000;
const TOTAL_MS = 120_000;

async function hash(algorithm: string, data: Buffer): Promise<string> {
  if (algorithm !== 'blake3') return createHash(algorithm).update(data).digest('hex');
  const { blake3 } = await import('@noble/hashes/blake3.js');
  return Buffer.from(blake3(data)).toString('hex');
}

/** Leaves out the credentials or the signature that a third-party URL may hold. */
export function displayUrl(url: string): string {
  const parsed = URL.parse(url);
  return parsed ? `${parsed.protocol}//${parsed.host}${parsed.pathname}` : 'an invalid URL';
}

/** Returns the port-forwarding agent for a URL, or undefined if the URL is fetched directly. */
type Forward = (url: URL) => Promise<Agent | undefined>;

/** Downloads and verifies artifacts. Recent ones are cached by digest, since one URL can serve changing content. */
export class Artifacts {
  readonly #address: string | undefined;
  readonly #forward: Forward | undefined;
  readonly #agents = new LRUCache<string, Agent>({ max: 16 });
  readonly #cache = new LRUCache<string, Buffer, Artifact>({
    maxSize: ARTIFACT_CACHE_BYTES,
    sizeCalculation: (archive) => archive.length + 1024,
    ignoreFetchAbort: true,
    fetchMethod: (_digest, _stale, { context }) => this.#downloadVerified(context),
  });
  /** A URL is answered from the cache only once it has served that digest, so knowing a digest gives no access. */
  readonly #verifiedUrls = new LRUCache<string, true>({ max: 5000 });

  /** `address` replaces the host and port of every URL. */
  constructor(address?: string, forward?: Forward) {
    this.#address = address;
    this.#forward = forward;
  }

  /** Forwards a port for each URL that names a Service, unless `sourceAddr` stands in for every host. */
  static fromOutside(connection: Connection, sourceAddr?: string): Artifacts {
    if (sourceAddr) return new Artifacts(sourceAddr);
    const agents = new Map<string, Promise<Agent | undefined>>();
    const forward: Forward = async (url) => {
      const service = serviceNamed(url.hostname);
      if (!service) return undefined;
      const { forwardTo } = await import('../kube/port-forward.ts');
      return once(agents, url.origin, () => forwardTo(connection, service, url));
    };
    return new Artifacts(undefined, forward);
  }

  async get(artifact: Artifact): Promise<Buffer> {
    const { digest = '', url } = artifact;
    if (this.#verifiedUrls.get(`${digest} ${url}`)) return this.#cache.forceFetch(digest, { context: artifact });
    const archive = await this.#downloadVerified(artifact);
    this.#verifiedUrls.set(`${digest} ${url}`, true);
    this.#cache.set(digest, archive);
    return archive;
  }

  async #downloadVerified({ url, digest = '' }: Artifact): Promise<Buffer> {
    const [, algorithm, expected] = /^(sha1|sha256|sha384|sha512|blake3):([\da-f]+)$/.exec(digest) ?? [];
    if (!algorithm) throw new InputError(`the artifact ${displayUrl(url)} has no digest that can be verified`);
    const archive = await this.#download(url);
    const actual = await hash(algorithm, archive);
    if (actual !== expected)
      throw new DigestMismatch(`the artifact ${displayUrl(url)} does not match its digest ${digest}`);
    return archive;
  }

  async #download(address: string): Promise<Buffer> {
    const url = URL.parse(address);
    if (!url || !/^https?:$/.test(url.protocol))
      throw new InputError(`the artifact's URL, ${displayUrl(address)}, is not http or https`);
    if (this.#address) url.host = this.#address;
    let forwarded: Agent | undefined;
    try {
      forwarded = await this.#forward?.(url);
    } catch (refusal) {
      // A pod of the cluster, or a machine on its network, needs no forwarding.
      return this.#receive(url).catch((error: unknown) => {
        throw error instanceof TransientError ? refusal : error;
      });
    }
    return this.#receive(url, forwarded);
  }

  async #receive(url: URL, forwarded?: Agent): Promise<Buffer> {
    const agent = (to: URL): Agent => (forwarded && to.origin === url.origin ? forwarded : this.#agent(to));
    const tooLarge = new InputError(
      `the artifact ${displayUrl(url.href)} is over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`,
    );

    const controller = new AbortController();
    const silenceTimer = setTimeout(() => controller.abort(), SILENCE_MS);
    const totalTimer = setTimeout(() => controller.abort(), TOTAL_MS);
    try {
      const response = await fetch(url, { signal: controller.signal, compress: false, agent });
      if (response.status !== 200) throw new Error(`the server answered ${response.status}`);
      if (Number(response.headers.get('content-length')) > MAX_CHART_BYTES) throw tooLarge;
      const chunks: Buffer[] = [];
      let bytes = 0;
      for await (const chunk of response.body as AsyncIterable<Buffer>) {
        silenceTimer.refresh();
        if ((bytes += chunk.length) > MAX_CHART_BYTES) throw tooLarge;
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    } catch (error) {
      const cause = controller.signal.aborted
        ? 'the server is too slow'
        : messageOf(error).replaceAll(url.href, displayUrl(url.href));
      controller.abort();
      throw error === tooLarge
        ? tooLarge
        : new TransientError(`cannot download ${displayUrl(url.href)}: ${cause}`, { cause: error });
    } finally {
      clearTimeout(silenceTimer);
      clearTimeout(totalTimer);
    }
  }

  #agent(url: URL): Agent {
    const agent = this.#agents.get(url.origin) ?? agentFor(url);
    this.#agents.set(url.origin, agent);
    return agent;
  }
}
