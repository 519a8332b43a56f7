// Reads YAML as Helm does, within limits. js-yaml stays at version 4, because version 5 rejects text that Helm reads,
// such as a closing bracket that is not indented.
import { loadAll, YAMLException, type LoadOptions } from 'js-yaml';
import { InputError } from '../errors.ts';
import { integer, isObject, setOwn, type Json, type JsonObject } from '../json.ts';
import { MAX_YAML_DEPTH, MAX_YAML_DOCUMENTS, MAX_YAML_NODES, MAX_YAML_TEXT, mebibytes } from './limits.ts';
import { HELM_SCHEMA, MERGE_KEY } from './yaml-schema.ts';

/** One document of a file. `line` is the number of lines before the document. */
export interface YamlDocument {
  readonly file: string;
  readonly data: Buffer;
  readonly line: number;
}

/** Counts what has been read, with aliases expanded. Documents that stay in memory together share one tally. */
export class YamlTally {
  nodes = 0;
  text = 0;
  /** The parser's work. A node with its key takes two steps, even if it is overwritten or never used. */
  steps = 0;
}

/** Starting the parser counts as this many steps. */
const DOCUMENT_STEPS = 20;
const TOO_MUCH = 'too much YAML, with its aliases expanded: the limit is';
const TOO_MANY_NODES = `${TOO_MUCH} ${MAX_YAML_NODES} nodes`;

const NEWLINE = 0x0a;
const DASH = 0x2d;
const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Splits at `---` lines before any parsing, as Helm does (apimachinery: pkg/util/yaml/decoder.go). */
export function splitDocuments(data: Buffer, file: string): YamlDocument[] {
  const documents: YamlDocument[] = [];
  let start = { offset: 0, line: 0 };
  for (let offset = 0, line = 1; offset < data.length; line++) {
    const end = data.indexOf(NEWLINE, offset) + 1 || data.length;
    if (data[offset] === DASH && data[offset + 1] === DASH && data[offset + 2] === DASH) {
      if (!/^\s*(#|$)/.test(data.toString('utf8', offset + 3, end))) {
        throw new InputError(`${file}: line ${line}: only a comment may follow the document separator ---`);
      }
      if (offset > start.offset) documents.push({ file, data: data.subarray(start.offset, offset), line: start.line });
      if (documents.length >= MAX_YAML_DOCUMENTS)
        throw new InputError(`${file}: more than ${MAX_YAML_DOCUMENTS} YAML documents`);
      start = { offset: end, line };
    }
    offset = end;
  }
  return [...documents, { file, data: data.subarray(start.offset), line: start.line }];
}

/** Reads the first YAML document as Helm does. No error quotes the text, which may come from a Secret. */
export function parseYaml({ file, data, line }: YamlDocument, tally = new YamlTally()): Json {
  const fail = (cause: string): never => {
    throw new InputError(`${file}: ${cause}`);
  };
  tally.steps += DOCUMENT_STEPS;
  const options: LoadOptions & { maxDepth: number } = {
    schema: HELM_SCHEMA,
    json: true, // The last of two equal keys wins.
    maxDepth: MAX_YAML_DEPTH,
    listener: (event) => {
      if (event === 'open' && ++tally.steps > 2 * MAX_YAML_NODES) fail(TOO_MANY_NODES);
    },
  };
  try {
    return expand(loadAll(utf8.decode(data), null, options)[0] ?? null, tally, fail);
  } catch (error) {
    if (error instanceof YAMLException) {
      const mark = error.mark as YAMLException['mark'] | undefined;
      const reason = error.reason.replace(/\s*(["!]|: ).*/s, '');
      fail(`invalid YAML at line ${line + (mark?.line ?? 0) + 1}: ${reason}`);
    }
    if (error instanceof TypeError) fail('is not UTF-8 text; save it as UTF-8');
    throw error;
  }
}

/** Copies what aliases share and resolves merge keys, within the limits. */
function expand(root: unknown, tally: YamlTally, fail: (cause: string) => never): Json {
  function visit(node: unknown, depth: number): Json {
    if (typeof node === 'string') tally.text += node.length;
    if (++tally.nodes > MAX_YAML_NODES) fail(TOO_MANY_NODES);
    if (tally.text > MAX_YAML_TEXT) fail(`${TOO_MUCH} ${mebibytes(MAX_YAML_TEXT)} of text`);
    if (depth > MAX_YAML_DEPTH) fail(`YAML aliases nest deeper than ${MAX_YAML_DEPTH} levels`);
    if (Array.isArray(node)) return node.map((item) => visit(item, depth + 1));
    if (isObject(node)) return visitMap(node, depth);
    if (typeof node === 'bigint') return integer(node);
    if (Number.isNaN(node)) fail('.inf and .nan have no JSON form');
    return typeof node === 'string' && node.startsWith(MERGE_KEY) ? '<<' : (node as Json);
  }

  function visitMap(map: JsonObject, depth: number): JsonObject {
    const result: JsonObject = {};
    for (const key of Object.keys(map)) {
      tally.text += key.length;
      if (key === '[object Object]') fail('a map is used as a key; is there a {{ template }} in the file?');
      const value = visit(map[key], depth + 1);
      if (!key.startsWith(MERGE_KEY)) {
        setOwn(result, key, value);
        continue;
      }
      // A merge overrides the keys above it, and the first map of a list wins.
      for (const source of [value].flat().reverse()) {
        if (!isObject(source)) fail('a merge key (<<) needs a map or a list of maps');
        // JavaScript lists numeric keys first, so their position is lost. Such keys usually follow the merge.
        const entries = Object.entries(source).filter(([name]) => !(/^\d+$/.test(name) && Object.hasOwn(map, name)));
        if ((tally.steps += 2 * entries.length) > 2 * MAX_YAML_NODES) fail(TOO_MANY_NODES);
        for (const [name, merged] of entries) setOwn(result, name, merged);
      }
    }
    return result;
  }

  return visit(root, 0);
}

/** Parses a document that must be a map or empty. */
export function parseYamlMap(document: YamlDocument, tally?: YamlTally): JsonObject {
  const value = parseYaml(document, tally) ?? {};
  if (!isObject(value)) throw new InputError(`${document.file}: expected a map of keys and values at the top level`);
  return value;
}
