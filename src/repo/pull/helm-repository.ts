import { FAILSAFE_SCHEMA, load } from 'js-yaml';
import { MAX_CHART_BYTES } from '../../chart/limits.ts';
import { highestInRange } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, own, type Json, type JsonObject } from '../../json.ts';
import { isOci, withoutCredentials } from '../../urls.ts';
import { readCached, writeCached } from './cache.ts';
import { download, type RequestOptions } from './download.ts';
import { repositoryLogin, type RepositoryLogin } from './logins.ts';

// Pulls charts from a Helm repository that is served over HTTP(S), as source-controller does.

/** This is the default of source-controller's --helm-index-max-size. */
const MAX_INDEX_BYTES = 50 * 1024 * 1024;

/** One version of a chart in an index.yaml. */
interface IndexEntry {
  readonly version: string;
  readonly created: string;
  readonly digest: string;
  readonly url: string;
}

function readEntry(entry: Json): IndexEntry {
  const { version, created, digest, urls } = asObject(entry);
  return {
    version: asString(version),
    created: asString(created),
    digest: `sha256:${asString(digest).replace(/^sha256:/, '')}`,
    url: asString(asArray(urls)[0]),
  };
}

/**
 * Mirrors getChartVersion in source-controller's chart_repository.go. An exact match wins. Of versions that differ only
 * in their build metadata, the one that was created last wins.
 */
export function entryFor(entries: readonly IndexEntry[], version: string): IndexEntry | undefined {
  const timeOf = ({ created }: IndexEntry): number => Date.parse(created) || 0;
  const newestFirst = entries.toSorted((a, b) => timeOf(b) - timeOf(a));
  return (
    entries.find((entry) => entry.version === version) ?? highestInRange(version, newestFirst, (entry) => entry.version)
  );
}

/** Mirrors ResolveReferenceURL in helm: pkg/repo. A relative reference keeps the query of the repository's URL. */
function resolveUrl(repository: string, reference: string): string {
  if (URL.canParse(reference)) return reference;
  const base = new URL(repository);
  base.pathname = base.pathname.replace(/\/*$/, '/');
  const url = new URL(reference, base);
  url.search = base.search;
  return url.href;
}

/** Reads every scalar as a string, so that the version 1.10 keeps its zero. */
function parseIndex(data: Buffer, name: string): JsonObject {
  try {
    const index = asObject(load(data.toString(), { schema: FAILSAFE_SCHEMA, json: true }) as Json);
    if (index.apiVersion) return asObject(index.entries);
  } catch {
    // The error below covers invalid YAML too.
  }
  throw new InputError(`${name} is not the index of a Helm repository`);
}

/**
 * Parses only one chart's part of an index that is laid out as Helm writes it, because a large index takes seconds.
 * Returns undefined if the chart is not found in that way.
 */
function cutFromIndex(data: Buffer, chart: string): Json[] | undefined {
  const start = data.lastIndexOf(`\n  ${chart}:\n`) + 1;
  if (start === 0 || data.toString('utf8', 0, 11) !== 'apiVersion:') return undefined;
  const text = data.toString('utf8', start);
  const end = text.search(/\n {0,2}[^\s#-]/);
  try {
    const part = load(end < 0 ? text : text.slice(0, end), { schema: FAILSAFE_SCHEMA, json: true }) as Json;
    const entries = own(asObject(part), chart);
    return Array.isArray(entries) ? entries : undefined;
  } catch {
    // The part may refer to an anchor outside it.
    return undefined;
  }
}

/** Reads the index once, however many charts are pulled. */
export class HelmRepository {
  readonly #url: string;
  #login?: Promise<RepositoryLogin>;
  #index?: Promise<Buffer>;
  #allEntries?: JsonObject;

  constructor(url: string) {
    // A piece of a URL that cannot be parsed may be a password, so the message quotes none.
    if (/\s/.test(url) || !URL.canParse(url)) throw new InputError("the chart's address is not a valid URL");
    this.#url = url;
  }

  /** `version` may be a range. */
  async pull(chart: string, version: string): Promise<Buffer> {
    const { url, digest } = await this.#find(chart, version);
    const cached = await readCached(digest);
    if (cached) return cached;
    const archive = await this.#download(resolveUrl(this.#url, url), { maxBytes: MAX_CHART_BYTES, raw: true });
    // source-controller does not verify the index's digest. So an archive that differs from it is used, but not cached.
    await writeCached(digest, archive);
    return archive;
  }

  async #find(chart: string, version: string): Promise<IndexEntry> {
    const name = withoutCredentials(this.#url);
    const entries = (await this.#entriesOf(chart)).map(readEntry);
    if (entries.length === 0) throw new InputError(`${name} has no such chart`);
    const entry = entryFor(entries, version);
    if (!entry?.url) throw new InputError(`the version ${version} is not found in ${name}`);
    if (isOci(entry.url))
      throw new InputError(
        `${name} has moved it to ${withoutCredentials(entry.url)}, for which Flux needs an OCI source`,
      );
    return entry;
  }

  async #entriesOf(chart: string): Promise<Json[]> {
    const url = resolveUrl(this.#url, 'index.yaml');
    const index = await (this.#index ??= this.#download(url, { maxBytes: MAX_INDEX_BYTES }));
    const parseAll = (): JsonObject => (this.#allEntries ??= parseIndex(index, withoutCredentials(url)));
    return cutFromIndex(index, chart) ?? asArray(own(parseAll(), chart));
  }

  async #download(url: string, options: RequestOptions): Promise<Buffer> {
    const { authorization, passCredentials, tls } = await (this.#login ??= repositoryLogin(this.#url));
    const mayHaveLogin = passCredentials || URL.parse(url)?.origin === new URL(this.#url).origin;
    const headers = authorization && mayHaveLogin ? { Authorization: authorization } : undefined;
    return download(url, { ...options, headers, tls });
  }
}
