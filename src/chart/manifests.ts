import { setImmediate as breathe } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { InputError } from '../errors.ts';
import { digestOf, isObject, parseJson, sha256, type Json, type JsonObject } from '../json.ts';
import { MAX_CRD_BYTES, mebibytes } from './limits.ts';
import { parseYaml, type YamlDocument } from './yaml.ts';

const OVERHEAD_BYTES = 2048;

interface Summary {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  /** Covers labels, annotations and spec, whatever their formatting. */
  readonly digest: string;
  /** The size of the object as JSON. */
  readonly bytes: number;
}

/** One object of a YAML file. Its spec, which can take megabytes, is built only when asked for. */
export interface Manifest extends Summary {
  readSpec(): JsonObject;
}

function objectsOf(document: YamlDocument): JsonObject[] {
  const flatten = (node: Json): JsonObject[] => {
    if (isObject(node) && typeof node.kind === 'string')
      return Array.isArray(node.items) ? node.items.flatMap(flatten) : [node];
    throw new InputError(
      `${document.file}: the document at line ${document.line + 1} is not a Kubernetes object: it has no kind`,
    );
  };
  const root = parseYaml(document);
  return root === null ? [] : flatten(root);
}

function summarize(object: JsonObject, spec: string, file: string): Summary {
  const text = (value: Json | undefined): string => (typeof value === 'string' ? value : '');
  const metadata = isObject(object.metadata) ? object.metadata : {};
  const strings = (field: string): Record<string, string> =>
    Object.fromEntries(
      Object.entries(isObject(metadata[field]) ? metadata[field] : {}).map(([key, value]) => {
        if (value === null || typeof value === 'string') return [key, value ?? ''];
        throw new InputError(
          `${file}: ${key} in the ${field} of ${text(metadata.name)} must be text; put it in quotes`,
        );
      }),
    );
  const [labels, annotations] = [strings('labels'), strings('annotations')];
  const digest = digestOf([labels, annotations, object.spec]);
  const bytes = spec.length + JSON.stringify(metadata).length;
  return {
    apiVersion: text(object.apiVersion),
    kind: text(object.kind),
    name: text(metadata.name),
    labels,
    annotations,
    digest,
    bytes,
  };
}

const specOf = (object: JsonObject | undefined): JsonObject => (isObject(object?.spec) ? object.spec : {});

/** Parses manifests, and remembers a summary of each document, so that CRDs that did not change are not parsed again. */
export class ManifestReader {
  // Held as JSON, because a string cut from a document would keep the whole document in memory.
  readonly #summaries = new LRUCache<string, string>({
    maxSize: 4_000_000,
    sizeCalculation: (json) => json.length + 100,
  });

  /** Reads the documents of one chart, and stops as soon as they are too much to hold. */
  forChart(): (document: YamlDocument) => Promise<Manifest[]> {
    let total = 0;
    return async (document) => {
      const manifests = total > MAX_CRD_BYTES ? [] : await this.#read(document);
      // Even an empty document costs time, and a small object costs far more memory than its text.
      total += manifests.reduce((sum, { bytes }) => sum + bytes + OVERHEAD_BYTES, OVERHEAD_BYTES);
      if (total > MAX_CRD_BYTES)
        throw new InputError(`${document.file}: takes the chart's CRDs over the limit of ${mebibytes(MAX_CRD_BYTES)}`);
      return manifests;
    };
  }

  async #read(document: YamlDocument): Promise<Manifest[]> {
    const key = sha256(document.data);
    let json = this.#summaries.get(key);
    let specs: string[] | undefined;
    const parse = (objects = objectsOf(document)): string[] => objects.map((object) => JSON.stringify(specOf(object)));
    if (json === undefined) {
      await breathe(); // Probes and the gate are answered between documents.
      const objects = objectsOf(document);
      specs = parse(objects);
      json = JSON.stringify(objects.map((object, i) => summarize(object, specs?.[i] ?? '', document.file)));
      this.#summaries.set(key, json);
    }
    return (JSON.parse(json) as Summary[]).map((summary, i) => ({
      ...summary,
      readSpec: () => parseJson((specs ??= parse())[i] ?? '{}') as JsonObject,
    }));
  }
}
