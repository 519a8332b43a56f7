import { mebibytes } from '../../chart/limits.ts';
import { DigestMismatch, InputError } from '../../errors.ts';
import type { SourceLocation } from '../../flux/chart-address.ts';
import { asArray, asObject, asString, sha256, type Json, type JsonObject } from '../../json.ts';
import { isLoopback } from '../../proxy.ts';
import { withoutCredentials } from '../../urls.ts';
import { cachedBlob, hasDigest, isDigest } from './cache.ts';
import { bodyOf, request, type Answer } from './download.ts';
import { registryLogin, type RegistryLogin } from './logins.ts';

// Reads one repository of an OCI registry, by the OCI distribution specification and with the user's own login.

const MAX_TAG_PAGES = 1000;
const MAX_TAGS = 500_000;
const MAX_JSON_BYTES = 4 * 1024 * 1024;
const PROBE_TIMEOUT_SECONDS = 10;
const REPOSITORY_URL = /^oci:\/\/([\w.-]+(?::\d+)?|\[[\da-f:]+\](?::\d+)?)((?:\/\w[\w.-]*)+)\/*$/i;
const MANIFEST_TYPES = [
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
].join(', ');

function parseObject(data: Buffer, name: string): JsonObject {
  try {
    return asObject(JSON.parse(data.toString()) as Json);
  } catch {
    throw new InputError(`${name} cannot be read: the answer is not JSON`);
  }
}

/** Like source-controller, this prefers TLS, and does without it only on loopback or for an `insecure` registry. */
async function originOf(host: string, insecure: boolean): Promise<string> {
  const secure = `https://${host}`;
  if (!insecure && !isLoopback(host.replace(/:\d+$/, ''))) return secure;
  const probe = { maxBytes: MAX_JSON_BYTES, tls: { skipVerify: true }, timeoutSeconds: PROBE_TIMEOUT_SECONDS };
  return request(`${secure}/v2/`, probe).then(
    () => secure,
    () => `http://${host}`,
  );
}

export class RegistryClient {
  readonly url: string;
  readonly #host: string;
  readonly #path: string;
  readonly #insecure: boolean;
  #origin?: Promise<string>;
  #authorization?: string;

  /** `url` is `oci://HOST/REPOSITORY`, and `insecure` allows plain HTTP and certificates that cannot be verified. */
  constructor({ url, insecure = false }: SourceLocation) {
    const [, host, path] = REPOSITORY_URL.exec(url) ?? [];
    if (host === undefined || path === undefined) {
      const shown = /\s/.test(url) ? 'a URL with a space' : withoutCredentials(url) || 'an empty URL';
      throw new InputError(`${shown} is not of the form oci://HOST/REPOSITORY, without a login or a tag`);
    }
    const isDockerHub = /^(index\.|registry-1\.)?docker\.io$/i.test(host);
    this.url = `oci://${host}${path}`;
    this.#host = isDockerHub ? 'registry-1.docker.io' : host.toLowerCase();
    this.#path = isDockerHub && path.lastIndexOf('/') === 0 ? `library${path}` : path.slice(1);
    this.#insecure = insecure;
  }

  async tags(): Promise<string[]> {
    const name = `the tag list of ${this.url}`;
    const tags: string[] = [];
    let query: string | undefined = '?n=1000';
    for (let page = 0; query !== undefined; page++) {
      if (page === MAX_TAG_PAGES || tags.length > MAX_TAGS)
        throw new InputError(`${name} is over the limit of ${MAX_TAG_PAGES} pages or ${MAX_TAGS} tags`);
      const answer: Answer = await this.#get(`tags/list${query}`, MAX_JSON_BYTES);
      for (const tag of asArray(parseObject(bodyOf(answer, name), name).tags)) tags.push(asString(tag));
      query = /(\?[^>]*)>; *rel="?next/.exec(answer.headers.get('link') ?? '')?.[1];
    }
    return tags;
  }

  /** A tag can move, so the registry is always asked. The manifest that it sends is cached for `layersOf`. */
  async digestOfTag(tag: string): Promise<string> {
    if (!/^\w[\w.-]{0,127}$/.test(tag)) throw new InputError(`${JSON.stringify(tag)} is no valid tag of ${this.url}`);
    const answer = await this.#get(`manifests/${tag}`, MAX_JSON_BYTES);
    const manifest = bodyOf(answer, `${this.url}:${tag}`);
    const digest = `sha256:${sha256(manifest)}`;
    await cachedBlob(digest, () => Promise.resolve(manifest));
    return digest;
  }

  /** Of an index, source-controller takes the first manifest that is for linux/amd64 or for no platform. */
  async layersOf(digest: string): Promise<JsonObject[]> {
    const manifest = await this.#manifest(digest);
    const child = asArray(manifest.manifests)
      .map(asObject)
      .find(({ platform }) => {
        const { os = 'linux', architecture = 'amd64' } = asObject(platform);
        return os === 'linux' && architecture === 'amd64';
      });
    return asArray((child ? await this.#manifest(asString(child.digest)) : manifest).layers).map(asObject);
  }

  async pullLayer({ digest, size }: JsonObject, maxBytes: number): Promise<Buffer> {
    if (Number(size) > maxBytes)
      throw new InputError(`the layer of ${this.url} is over the limit of ${mebibytes(maxBytes)}`);
    return this.#content('blobs', asString(digest), maxBytes);
  }

  async #manifest(digest: string): Promise<JsonObject> {
    return parseObject(await this.#content('manifests', digest, MAX_JSON_BYTES), `${this.url}@${digest}`);
  }

  async #content(endpoint: 'manifests' | 'blobs', digest: string, maxBytes: number): Promise<Buffer> {
    if (!isDigest(digest)) throw new InputError(`${JSON.stringify(digest)} is no valid digest of ${this.url}`);
    const name = `${this.url}@${digest}`;
    const data = await cachedBlob(digest, async () => bodyOf(await this.#get(`${endpoint}/${digest}`, maxBytes), name));
    if (!hasDigest(data, digest)) throw new DigestMismatch(`${name} does not match its digest`);
    if (data.length > maxBytes) throw new InputError(`${name} is over the limit of ${mebibytes(maxBytes)}`);
    return data;
  }

  /** Gets a path below the repository. If the registry challenges the request, it is repeated with a login or a token. */
  async #get(path: string, maxBytes: number): Promise<Answer> {
    const origin = await (this.#origin ??= originOf(this.#host, this.#insecure));
    const send = (): Promise<Answer> =>
      request(`${origin}/v2/${this.#path}/${path}`, {
        maxBytes,
        raw: true,
        tls: { skipVerify: this.#insecure },
        headers: {
          Accept: `${MANIFEST_TYPES}, */*`,
          ...(this.#authorization && { Authorization: this.#authorization }),
        },
      });
    const answer = await send();
    if (answer.status !== 401) return answer;
    const challenge = answer.headers.get('www-authenticate') ?? '';
    const login = await registryLogin(this.#host);
    if (/^bearer /i.test(challenge)) this.#authorization = `Bearer ${await this.#token(challenge, origin, login)}`;
    else if (login && 'authorization' in login) this.#authorization = login.authorization;
    else return answer;
    return send();
  }

  async #token(challenge: string, origin: string, login: RegistryLogin | undefined): Promise<string> {
    const field = (key: string): string => new RegExp(`\\b${key}="([^"]*)"`, 'i').exec(challenge)?.[1] ?? '';
    const realm = URL.parse(field('realm'));
    if (!realm || (origin.startsWith('https:') && realm.protocol !== 'https:' && !this.#insecure))
      throw new InputError(`${this.url} cannot be read: its token service has no HTTPS address`);
    const access = { service: field('service'), scope: `repository:${this.#path}:pull` };
    const options = { maxBytes: MAX_JSON_BYTES, tls: { skipVerify: this.#insecure } };
    let answer: Answer;
    if (login && 'identityToken' in login) {
      const grant = { grant_type: 'refresh_token', refresh_token: login.identityToken, client_id: 'flux-crds' };
      answer = await request(realm.href, { ...options, form: new URLSearchParams({ ...access, ...grant }) });
    } else {
      for (const [key, value] of Object.entries(access)) realm.searchParams.set(key, value);
      answer = await request(realm.href, { ...options, headers: login && { Authorization: login.authorization } });
    }
    const { token, access_token } = parseObject(bodyOf(answer, this.url), this.url);
    return asString(token) || asString(access_token);
  }
}
