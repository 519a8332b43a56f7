import { posix } from 'node:path';
import { mebibytes } from '../chart/limits.ts';
import { parseYamlMap, splitDocuments } from '../chart/yaml.ts';
import { InputError } from '../errors.ts';
import { escapeForYaml, isObject, parseJson, sha256, type Json, type JsonObject } from '../json.ts';
import { MAX_BUILD_BYTES, MAX_NESTING } from './limits.ts';
import { itemsIn, mapOf, textOf } from './objects.ts';
import { fromFolder, type Tree } from './tree.ts';
import { Unknowable } from './unknown.ts';

// kustomize would read any path and fetch any URL that a file names, so it never sees the checkout. It gets copies,
// in which each such name is one of ours. The names are digests, so what two checkouts share is built once.

/** A folder for kustomize, beside those that it refers to. */
export interface Staged {
  readonly name: string;
  /** Its kustomization file in the checkout, or its folder if there is none. */
  readonly origin: string;
  readonly files: ReadonlyMap<string, { readonly origin: string; readonly data: Buffer }>;
  readonly bases: readonly Staged[];
  /** The remote bases that are left out, here and below. */
  readonly remote: readonly string[];
  readonly bytes: number;
  /** It has a schema of its own, or may copy a value from one object to another. */
  readonly needsSchema: boolean;
}

const FILE_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
/** So that the limit also bounds the number of files. */
const FILE_OVERHEAD = 2048;
const REMOTE = /^(git::|[a-z][a-z\d+.-]*:\/\/|[a-z][a-z\d-]*@|github\.com[/:])/i;

const words = (text: string): string[] => text.split(/\s+/);
const PLAIN_FIELDS = words(`apiVersion kind namespace namePrefix nameSuffix commonLabels labels commonAnnotations images
  imageTags replicas vars sortOptions generatorOptions`);
const WITH_PATHS = words('patches patchesJson6902 replacements configMapGenerator secretGenerator openapi');
const PLUGINS = words('generators transformers validators');
const PATH_KEYS = words('path paths targetFilePath files env envs replacements items');
const OTHER_FIELDS = words('resources bases components crds configurations patchesStrategicMerge helmCharts');
const SPELLINGS = new Map(
  [...PLAIN_FIELDS, ...WITH_PATHS, ...PLUGINS, ...PATH_KEYS, ...OTHER_FIELDS].map((key) => [key.toLowerCase(), key]),
);

/** Go matches a struct's fields in any letter case, and takes a long s for an s. */
const spelled = (map: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(map).map(([key, value]) => [SPELLINGS.get(key.toUpperCase().toLowerCase()) ?? key, value]),
  );

const digestName = (letter: string, origin: string, data: Buffer): string =>
  letter + sha256(`${origin}\0${sha256(data)}`).slice(0, 32);
const asYaml = (value: Json): Buffer => Buffer.from(escapeForYaml(JSON.stringify(value)));
const isInline = (entry: string): boolean => /\n|^\s*\{/.test(entry);

function listIn(fields: JsonObject, key: string): Json[] {
  const value = fields[key] ?? [];
  if (!Array.isArray(value)) throw new InputError(`${key} must be a list`);
  return value;
}

const kustomizationIn = (tree: Tree, folder: string): string | undefined =>
  FILE_NAMES.map((name) => posix.join(folder, name)).find((path) => tree.files.has(path));

const readKustomization = (tree: Tree, path: string): JsonObject =>
  spelled(parseYamlMap({ file: tree.get(path).file, data: tree.get(path).read(), line: 0 }));

/** What kustomize-controller lists for a folder without a kustomization file. */
function scan(tree: Tree, folder: string): string[] {
  return tree.list(folder).flatMap((path) => {
    if (!tree.isFolder(path)) return /\.ya?ml$/.test(path) ? [path] : [];
    return kustomizationIn(tree, path) ? [path] : scan(tree, path);
  });
}

/** Lays a Flux Kustomization over its folder's kustomization (fluxcd/pkg: kustomize/kustomize_generator.go). */
function withSpec(fields: JsonObject, spec: JsonObject, exists: (path: string) => boolean): JsonObject {
  const more = (key: string, items: Json[]): JsonObject => ({ [key]: [...listIn(fields, key), ...items] });
  const inline = ({ patch, target }: JsonObject): Json => ({
    patch: typeof patch === 'string' ? patch : JSON.stringify(patch ?? null),
    target: target ?? null,
  });
  const components = itemsIn(spec.components).filter((path) => !spec.ignoreMissingComponents || exists(textOf(path)));
  const merges = itemsIn(spec.patchesStrategicMerge).map((patch) => JSON.stringify(patch));
  const { targetNamespace: namespace, namePrefix, nameSuffix } = spec;
  return {
    ...fields,
    ...Object.fromEntries(Object.entries({ namespace, namePrefix, nameSuffix }).filter(([, value]) => value)),
    ...more('patches', itemsIn(spec.patches).map(mapOf).map(inline)),
    ...more('patchesJson6902', itemsIn(spec.patchesJson6902).map(mapOf).map(inline)),
    ...more('patchesStrategicMerge', merges),
    ...more('components', components),
    ...more('images', itemsIn(spec.images)),
  } as JsonObject;
}

/** The files that one kustomization names. */
class Copies {
  readonly files = new Map<string, { origin: string; data: Buffer }>();
  readonly #tree: Tree;
  readonly #folder: string;
  bytes = FILE_OVERHEAD;

  constructor(tree: Tree, folder: string) {
    this.#tree = tree;
    this.#folder = folder;
  }

  spend(bytes: number): void {
    if ((this.bytes += bytes) > MAX_BUILD_BYTES)
      throw new InputError(`it reads more than ${mebibytes(MAX_BUILD_BYTES)}, counting each use of a folder`);
  }

  add(origin: string, data: Buffer): string {
    const name = `${digestName('f', origin, data)}.yaml`;
    this.spend(data.length + FILE_OVERHEAD);
    this.files.set(name, { origin, data });
    return name;
  }

  locate(entry: Json, folder = this.#folder): string {
    if (typeof entry !== 'string' || entry === '') throw new InputError('a path must be text, and not empty');
    if (REMOTE.test(entry)) throw new Unknowable(`${entry} is remote, and is not fetched`);
    return fromFolder(folder, entry);
  }

  copy(entry: Json): string {
    const { file, read } = this.#tree.get(this.locate(entry));
    return this.add(file, read());
  }

  /** A patch without a target fails where its object is missing, and one with a target does not. */
  targeted(entry: JsonObject): Json[] {
    if (entry.target) return [entry];
    const text = entry.path ? this.#tree.get(this.locate(entry.path)).read() : Buffer.from(textOf(entry.patch));
    this.spend(text.length);
    return splitDocuments(text, textOf(entry.path) || 'a patch').flatMap((document) => {
      const { kind, metadata } = parseYamlMap(document);
      const { name = '', namespace = '' } = mapOf(metadata);
      return kind ? [{ patch: document.data.toString(), target: { kind, name, namespace } }] : [];
    });
  }

  /** A patch, a generator or the like, with our names for its files. */
  rewrite(entry: Json): Json {
    if (Array.isArray(entry)) return entry.map((item) => this.rewrite(item));
    if (!isObject(entry)) return entry;
    const fields = spelled(entry);
    for (const key of ['path', 'targetFilePath', 'env']) if (fields[key]) fields[key] = this.copy(fields[key]);
    for (const key of ['paths', 'envs'])
      if (fields[key]) fields[key] = listIn(fields, key).map((path) => this.copyOrInline(path));
    if (fields.replacements) fields.replacements = this.rewrite(fields.replacements);
    if (fields.files)
      fields.files = listIn(fields, 'files').map((source) => {
        const [, key, path = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(textOf(source)) ?? [];
        return `${key ?? posix.basename(path)}=${this.copy(path)}`;
      });
    return fields;
  }

  copyOrInline(entry: Json): string {
    return isInline(textOf(entry)) ? this.add(this.#folder, Buffer.from(textOf(entry))) : this.copy(entry);
  }

  /** The configurations of kustomize's own generators and transformers. Flux runs no others. */
  plugins(entry: Json, folder = this.#folder, depth = 0): string[] {
    const path = isInline(textOf(entry)) ? undefined : this.locate(entry, folder);
    if (path !== undefined && this.#tree.isFolder(path)) {
      const file = kustomizationIn(this.#tree, path) ?? posix.join(path, 'kustomization.yaml');
      const fields = readKustomization(this.#tree, file);
      this.spend(FILE_OVERHEAD);
      if (depth > MAX_NESTING || Object.keys(fields).some((key) => !/^(apiVersion|kind|metadata|resources)$/.test(key)))
        throw new Unknowable(`${file} builds its plugins' settings, and only a plain list of them is followed`);
      return listIn(fields, 'resources').flatMap((inner) => this.plugins(inner, path, depth + 1));
    }
    const source = path === undefined ? { file: folder, read: () => Buffer.from(textOf(entry)) } : this.#tree.get(path);
    const data = source.read();
    this.spend(data.length + FILE_OVERHEAD);
    const configs = splitDocuments(data, source.file).map((document) => spelled(parseYamlMap(document)));
    return configs
      .filter((config) => Object.keys(config).length > 0)
      .map((config) => {
        if (config.apiVersion !== 'builtin' || 'items' in config || /helm/i.test(textOf(config.kind)))
          throw new InputError(`the plugin ${textOf(config.kind)} would run a program, which Flux does not allow`);
        const { name = null, namespace = '' } = mapOf(config.metadata);
        return this.add(source.file, asYaml(this.rewrite({ ...config, metadata: { name, namespace } })));
      });
  }
}

/**
 * For one strategic-merge patch, kustomize spends nine tenths of its time on loading the schemas of built-in kinds.
 * They only decide how lists merge in a Deployment and the like, which is of no interest here.
 */
export function withoutSchema(staged: Staged): Staged {
  const { origin, files } = staged;
  const fields = parseJson(files.get('kustomization.yaml')?.data.toString() ?? '') as JsonObject;
  const data = asYaml({ ...fields, openapi: { path: 'schema.json' } });
  const schema = { origin, data: Buffer.from('{"definitions":{}}') };
  const changed = new Map(files).set('kustomization.yaml', { origin, data }).set('schema.json', schema);
  return { ...staged, name: digestName('k', origin, data), files: changed };
}

/** The errors that already name the kustomization file with the fault. */
const placed = new WeakSet<Error>();

/** Prepares the folders of one source for kustomize. */
export class Stager {
  readonly #tree: Tree;
  readonly #bases = new Map<string, Staged>();

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  /** What kustomize-controller would build for a Kustomization with this `spec`. */
  stage(folder: string, spec: JsonObject): Staged {
    const tree = this.#tree;
    if (!tree.isFolder(folder))
      throw tree.files.has(folder) ? new InputError(`${folder} is not a folder`) : tree.missing(folder);
    const file = kustomizationIn(tree, folder);
    const fields = file
      ? readKustomization(tree, file)
      : { resources: scan(tree, folder).map((path) => `./${posix.relative(`/${folder}`, `/${path}`)}`) };
    const exists = (path: string): boolean => tree.isFolder(fromFolder(folder, path));
    return this.#stage(folder, file, withSpec(fields, spec, exists), [folder]);
  }

  #base(folder: string, above: readonly string[]): Staged {
    if (above.includes(folder)) throw new InputError(`${folder || '.'} includes itself`);
    if (above.length > MAX_NESTING) throw new InputError(`its bases nest deeper than ${MAX_NESTING} levels`);
    const file = kustomizationIn(this.#tree, folder);
    if (!file) throw this.#tree.missing(posix.join(folder, 'kustomization.yaml'));
    const staged =
      this.#bases.get(folder) ?? this.#stage(folder, file, readKustomization(this.#tree, file), [...above, folder]);
    this.#bases.set(folder, staged);
    return staged;
  }

  #stage(folder: string, file: string | undefined, fields: JsonObject, above: readonly string[]): Staged {
    const origin = file ? this.#tree.get(file).file : folder || '.';
    try {
      return this.#rewrite(folder, origin, fields, above);
    } catch (error) {
      if (error instanceof InputError && !placed.has(error)) {
        placed.add(error);
        error.message = `${origin}: ${error.message}`;
      }
      throw error;
    }
  }

  #rewrite(folder: string, origin: string, given: JsonObject, above: readonly string[]): Staged {
    const fields = { ...given };
    if (listIn(fields, 'helmCharts').length > 0)
      throw new InputError('helmCharts would run a program, which Flux does not allow');
    const copies = new Copies(this.#tree, folder);
    const bases: Staged[] = [];
    const remote = new Set<string>();
    const include = (entry: Json): string[] => {
      if (REMOTE.test(textOf(entry))) {
        remote.add(`${origin}: ${textOf(entry)}`);
        return [];
      }
      const path = copies.locate(entry);
      if (!this.#tree.isFolder(path)) return [copies.copy(entry)];
      const base = this.#base(path, above);
      copies.spend(base.bytes);
      bases.push(base);
      for (const url of base.remote) remote.add(url);
      return [`../${base.name}`];
    };
    const each = (keys: string[], change: (entry: Json) => string | string[]): [string, Json][] =>
      keys.map((key) => [key, listIn(fields, key).flatMap(change)]);
    const included = each(['resources', 'bases', 'components'], include);
    if (remote.size > 0) {
      const merges = listIn(fields, 'patchesStrategicMerge').map((entry) => ({
        [isInline(textOf(entry)) ? 'patch' : 'path']: entry,
      }));
      const patches = [...merges, ...listIn(fields, 'patches').map(mapOf).map(spelled)];
      fields.patches = patches.flatMap((patch) => copies.targeted(patch));
      fields.patchesStrategicMerge = [];
    }
    const entries: [string, Json | undefined][] = [
      ...PLAIN_FIELDS.map((key): [string, Json | undefined] => [key, fields[key]]),
      ...WITH_PATHS.map((key): [string, Json] => [key, copies.rewrite(fields[key] ?? null)]),
      ...included,
      ...each(['crds', 'configurations'], (entry) => copies.copy(entry)),
      ...each(['patchesStrategicMerge'], (entry) => copies.copyOrInline(entry)),
      ...each(PLUGINS, (entry) => copies.plugins(entry)),
      ['buildMetadata', ['originAnnotations']],
    ];
    const isSet = (value: Json | undefined): boolean => value != null && !(Array.isArray(value) && value.length === 0);
    const data = asYaml(Object.fromEntries(entries.filter(([, value]) => isSet(value))) as JsonObject);
    copies.spend(data.length);
    return {
      name: digestName('k', origin, data),
      origin,
      files: copies.files.set('kustomization.yaml', { origin, data }),
      bases,
      remote: [...remote],
      bytes: copies.bytes,
      needsSchema:
        ['openapi', 'replacements', 'vars', 'transformers'].some((key) => isSet(fields[key])) ||
        bases.some((base) => base.needsSchema),
    };
  }
}
