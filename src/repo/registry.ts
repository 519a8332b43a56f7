import { usesPlainHttp, type ChartReference } from '../chart/pull.ts';
import { asArray, asObject, asString, parseJson, sha256, type Json, type JsonObject } from '../json.ts';

// Lists the tags of an OCI repository, and finds the digest of a tag. Helm has no command for either. The requests are
// anonymous.

const TIMEOUT_MS = 30_000;
const MAX_PAGES = 100;
const MAX_ANSWER_BYTES = 4 * 1024 * 1024;

async function readBody(response: Response): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk as Uint8Array);
    size += (chunk as Uint8Array).length;
    if (size > MAX_ANSWER_BYTES) throw new Error('the answer is too large');
  }
  if (!response.ok) throw new Error(`the registry answers ${response.status}`);
  return Buffer.concat(chunks);
}

const readJson = async (response: Response): Promise<JsonObject> =>
  asObject(parseJson((await readBody(response)).toString()) as Json);

/** Returns a function that gets a path below the repository's URL, and fetches a token if the registry asks for one. */
async function anonymousClient(repository: ChartReference): Promise<(path: string) => Promise<Response>> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const { host, pathname } = new URL(repository.ref);
  const scheme = (await usesPlainHttp(repository)) ? 'http' : 'https';
  const base = `${scheme}://${host === 'docker.io' ? 'registry-1.docker.io' : host}/v2${pathname}`;
  const headers = new Headers({ Accept: 'application/vnd.oci.image.manifest.v1+json, application/json' });
  const get = (path: string): Promise<Response> => fetch(`${base}/${path}`, { headers, signal });
  return async (path) => {
    const response = await get(path);
    if (response.status !== 401) return response;
    await response.body?.cancel();
    const challenge = response.headers.get('www-authenticate') ?? '';
    const field = (name: string): string => new RegExp(`${name}="([^"]*)"`).exec(challenge)?.[1] ?? '';
    const query = new URLSearchParams({ service: field('service'), scope: `repository:${pathname.slice(1)}:pull` });
    const grant = await readJson(await fetch(`${field('realm')}?${query.toString()}`, { signal }));
    headers.set('Authorization', `Bearer ${asString(grant.token ?? grant.access_token)}`);
    return get(path);
  };
}

export async function listTags(repository: ChartReference): Promise<string[]> {
  const get = await anonymousClient(repository);
  const tags: string[] = [];
  let query: string | undefined = '';
  for (let page = 0; query !== undefined; page++) {
    if (page === MAX_PAGES) throw new Error('the list has no end');
    const response: Response = await get(`tags/list${query}`);
    for (const tag of asArray((await readJson(response)).tags)) tags.push(asString(tag));
    query = /(\?[^>]*)>; *rel="next"/.exec(response.headers.get('link') ?? '')?.[1];
  }
  return tags;
}

export async function digestOfTag(repository: ChartReference, tag: string): Promise<string> {
  const get = await anonymousClient(repository);
  const response = await get(`manifests/${encodeURIComponent(tag)}`);
  return `sha256:${sha256(await readBody(response))}`;
}
