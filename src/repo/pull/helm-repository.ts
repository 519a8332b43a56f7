import { FAILSAFE_SCHEMA, load } from 'js-yaml';
import { MAX_CHART_BYTES } from '../../chart/limits.ts';
import { highestInRange } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, own, type Json, type JsonObject } from '../../json.ts';
import { isOci, withoutCredentials } from '../../urls.ts';
import { download, type RequestOptions } from './download.ts';
import { repositoryLogin, type RepositoryLogin } from './logins.ts';
import { cachedBlob } from './cache.ts';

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

/** Reads every scalar as a string, so that the version 1.10 keeps its zero. Invalid YAML is read as empty. */
function parseMap(text: string): JsonObject {
  try {
    return asObject(load(text, { schema: FAILSAFE_SCHEMA, json: true }) as Json);
  } catch {
    return {};
  }
}

/**
 * Parses only one chart's part of an index that is laid out as Helm writes it, because a large index takes seconds.
 * Returns undefined if the chart is not found in that way, or if its part refers to an anchor outside it.
 */
function cutFromIndex(data: Buffer, chart: string): Json[] | undefined {
  const start = data.lastIndexOf(`\n  ${chart}:\n`) + 1;
  if (start === 0 || data.toString('utf8', 0, 11) !== 'apiVersion:') return undefined;
  const text = data.toString('utf8', start);
  const end = text.search(/\n {0,2}[^\s#-]/);
  const entries = own(parseMap(end < 0 ? text : text.slice(0, end)), chart);
  return Array.isArray(entries) ? entries : undefined;
}

/** Reads the index once, however many charts are pulled. */
export class HelmRepository {
  readonly #url: string;
  #login?: Promise<RepositoryLogin>;
  #index?: Promise<Buffer>;
  #parsedIndex?: JsonObject;

  constructor(url: string) {
    // A piece of a URL that cannot be parsed may be a password, so the message quotes none.
    if (/\s/.test(url) || !URL.canParse(url)) throw new InputError("the chart's address is not a valid URL");
    this.#url = url;
  }

  /** `version` may be a range. */
  async pull(chart: string, version: string): Promise<Buffer> {
    const name = withoutCredentials(this.#url);
    const entries = (await this.#entriesOf(chart)).map(readEntry);
    if (entries.length === 0) throw new InputError(`${name} has no such chart`);
    const entry = entryFor(entries, version);
    if (!entry?.url) throw new InputError(`the version ${version} is not found in ${name}`);
    if (isOci(entry.url))
      throw new InputError(
        `${name} has moved it to ${withoutCredentials(entry.url)}, for which Flux needs an OCI source`,
      );
    // source-controller does not verify the index's digest, so an archive that differs from it is used too.
    return cachedBlob(entry.digest, () =>
      this.#download(resolveUrl(this.#url, entry.url), { maxBytes: MAX_CHART_BYTES, raw: true }),
    );
  }

  async #entriesOf(chart: string): Promise<Json[]> {
    const url = resolveUrl(this.#url, 'index.yaml');
    const index = await (this.#index ??= this.#download(url, { maxBytes: MAX_INDEX_BYTES }));
    const entries = cutFromIndex(index, chart);
    if (entries) return entries;
    this.#parsedIndex ??= parseMap(index.toString());
    if (!this.#parsedIndex.apiVersion)
      throw new InputError(`${withoutCredentials(url)} is not the index of a Helm repository`);
    return asArray(own(asObject(this.#parsedIndex.entries), chart));
  }

  async #download(url: string, options: RequestOptions): Promise<Buffer> {
    const { authorization, passCredentials, tls } = await (this.#login ??= repositoryLogin(this.#url));
    const mayHaveLogin = passCredentials || URL.parse(url)?.origin === new URL(this.#url).origin;
    const headers = authorization && mayHaveLogin ? { Authorization: authorization } : undefined;
    return download(url, { ...options, headers, tls });
  }
}
