import { LRUCache } from 'lru-cache';
import { InputError } from '../errors.ts';
import {
  asArray,
  asObject,
  asString,
  digestOf,
  isObject,
  parseJson,
  sha256,
  type Json,
  type JsonObject,
} from '../json.ts';
import { MAX_CRD_BYTES, MAX_CRD_METADATA, MAX_YAML_NODES, mebibytes, meter, type Meter } from './limits.ts';
import { Turns } from './turns.ts';
import { parseYaml, YamlTally, type YamlDocument } from './yaml.ts';

// Parses the YAML documents of a chart into manifests, and keeps the memory that they take within limits.

/** Even an empty document costs time, and a small object or node costs far more memory than its text. */
const OVERHEAD_BYTES = 2048;
const NODE_BYTES = 12;

const OVER_LIMIT = "takes the chart's CRDs over the limit of";
export const crdMeter = (): Meter => meter(MAX_CRD_BYTES, `${OVER_LIMIT} ${mebibytes(MAX_CRD_BYTES)}`);

const [NEWLINE, SPACE, COMMA, BRACKET, DASH] = Buffer.from('\n ,[-');

/**
 * Estimates, without parsing, what a file will count for against MAX_CRD_BYTES. For real CRDs the estimate is within
 * 5% of their size as JSON.
 */
export function estimateBytes(data: Buffer): number {
  let text = 0;
  let nodes = 0;
  for (let i = 0; i < data.length; i++, text++) {
    const byte = data[i];
    if (byte === NEWLINE) {
      if (data[i + 1] === DASH && data[i + 2] === DASH) text += OVERHEAD_BYTES;
      // JSON has no indentation, and has quotes.
      while (data[i + 1] === SPACE) i++;
      text += 3;
    } else if (byte === COMMA || byte === BRACKET) nodes++;
  }
  return OVERHEAD_BYTES + Math.max(text, nodes * NODE_BYTES, data.length / 4);
}

export interface ApiKind {
  readonly apiVersion: string;
  readonly kind: string;
}

/** Returns the API group, which is empty for the core API. */
export const groupOf = ({ apiVersion }: ApiKind): string => apiVersion.replace(/\/?[^/]*$/, '');

/** Lists the APIs that a CRD with this spec adds to a cluster. */
export function apisServedBy({ group, names, versions }: JsonObject): ApiKind[] {
  return asArray(versions)
    .map(asObject)
    .filter(({ served }) => served === true)
    .map(({ name }) => ({ apiVersion: `${asString(group)}/${asString(name)}`, kind: asString(asObject(names).kind) }));
}

interface ManifestSummary extends ApiKind {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  /** The APIs that the object adds to a cluster, if it is a CRD. */
  readonly serves: readonly ApiKind[];
  /** A digest of the labels, the annotations and the spec, whatever their formatting. */
  readonly digest: string;
  /** The size of the object as JSON. */
  readonly bytes: number;
}

/** One object of a YAML file. The spec can take megabytes, so it is built only when asked for. */
export interface Manifest extends ManifestSummary {
  readSpec(): JsonObject;
}

/** What the cache keeps of a document, with what the document counts for against each limit. */
interface CachedDocument {
  readonly summaries: readonly ManifestSummary[];
  readonly bytes: number;
  readonly aliasedNodes: number;
}

function objectsOf(document: YamlDocument, tally?: YamlTally): JsonObject[] {
  const objects: JsonObject[] = [];
  const add = (node: Json): void => {
    if (!isObject(node) || typeof node.kind !== 'string')
      throw new InputError(
        `${document.file}: the document at line ${document.line + 1} is not a Kubernetes object: it has no kind`,
      );
    if (Array.isArray(node.items)) node.items.forEach(add);
    else objects.push(node);
  };
  const root = parseYaml(document, tally);
  if (root !== null) add(root);
  return objects;
}

function summarize(object: JsonObject, specBytes: number, file: string): ManifestSummary {
  const metadata = asObject(object.metadata);
  const name = asString(metadata.name);
  const stringMap = (field: string): Record<string, string> =>
    Object.fromEntries(
      Object.entries(asObject(metadata[field])).map(([key, value]) => {
        if (value === null || typeof value === 'string') return [key, value ?? ''];
        throw new InputError(`${file}: ${key} in the ${field} of ${name} must be text; put it in quotes`);
      }),
    );
  const labels = stringMap('labels');
  const annotations = stringMap('annotations');
  return {
    apiVersion: asString(object.apiVersion),
    kind: asString(object.kind),
    name,
    labels,
    annotations,
    serves: apisServedBy(asObject(object.spec)),
    digest: digestOf([labels, annotations, object.spec]),
    bytes: specBytes + JSON.stringify(metadata).length,
  };
}

/** Specs are kept as JSON outside the heap, since those of several large charts would not fit on it. */
const specAsJson = ({ spec }: JsonObject): Buffer => Buffer.from(JSON.stringify(asObject(spec)));

/** Parses manifests, and caches a summary of each document, so that CRDs that did not change are not parsed again. */
export class ManifestReader {
  // The cache holds JSON, because a string cut from a document would keep the whole document in memory.
  readonly #summaries = new LRUCache<string, string>({
    maxSize: 4_000_000,
    sizeCalculation: (json) => json.length + 100,
  });

  async readAll(documents: readonly YamlDocument[]): Promise<Manifest[]> {
    const read = this.forChart();
    const manifests: Manifest[] = [];
    for (const document of documents) manifests.push(...(await read(document)));
    return manifests;
  }

  /** Returns a function that reads the documents of one chart, and throws as soon as they are too much to hold. */
  forChart(): (document: YamlDocument) => Promise<Manifest[]> {
    const turns = new Turns();
    const countBytes = crdMeter();
    const countMetadata = meter(MAX_CRD_METADATA, `${OVER_LIMIT} ${mebibytes(MAX_CRD_METADATA)} of metadata`);
    const countAliases = meter(MAX_YAML_NODES, `${OVER_LIMIT} ${MAX_YAML_NODES} nodes from YAML aliases`);
    return async (document) => {
      const { file } = document;
      const key = sha256(document.data);
      let json = this.#summaries.get(key);
      let specs: Buffer[] | undefined;
      json ??= await turns.take(() => {
        const tally = new YamlTally();
        const objects = objectsOf(document, tally);
        const overhead = (objects.length + 1) * OVERHEAD_BYTES;
        crdMeter()(overhead, file); // A list with too many objects is refused before they are summarized.
        specs = objects.map(specAsJson);
        const summaries = objects.map((object, i) => summarize(object, specs?.[i]?.length ?? 0, file));
        const kept = summaries.reduce((sum, { bytes }) => sum + bytes, 0);
        const bytes = overhead + Math.max(kept, tally.text, Math.max(tally.nodes, tally.steps / 2) * NODE_BYTES);
        return JSON.stringify({ summaries, bytes, aliasedNodes: Math.max(tally.nodes - tally.steps, 0) });
      });
      this.#summaries.set(key, json);
      const { summaries, bytes, aliasedNodes } = JSON.parse(json) as CachedDocument;
      countBytes(bytes, file);
      countAliases(aliasedNodes, file);
      countMetadata(json.length, file);
      const readSpec = (index: number): JsonObject => {
        specs ??= objectsOf(document).map(specAsJson);
        return parseJson(specs[index]?.toString() ?? '{}') as JsonObject;
      };
      return summaries.map((summary, i) => ({ ...summary, readSpec: () => readSpec(i) }));
    };
  }
}
