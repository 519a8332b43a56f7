import { posix } from 'node:path';
import { mebibytes } from '../../chart/limits.ts';
import { parseYamlMap, splitDocuments } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import { asObject, asString, escapeForYaml, isObject, sha256, type Json, type JsonObject } from '../../json.ts';
import { MAX_BUILD_BYTES, MAX_NESTING } from '../limits.ts';
import type { Remotes } from '../remote/remotes.ts';
import { locateRemoteFile, locateRemoteResource, type Location } from '../remote/resources.ts';
import { fromFolder, type Gap, type TreeFile } from '../sources/tree.ts';
import { UnknowableError } from '../unknown.ts';
import {
  FIELDS_WITH_PATHS,
  PLAIN_FIELDS,
  PLUGIN_FIELDS,
  findKustomizationFile,
  listIn,
  readKustomization,
  REMOTE,
  withUsualSpelling,
} from './kustomization-file.ts';

// Copies the files that one kustomization.yaml names, and replaces each path with the name of its copy. kustomize then
// meets no path that could lead out of the checkout, and no URL.

/** Each file counts for this many extra bytes, so that the limit on bytes also bounds the number of files. */
export const FILE_OVERHEAD = 2048;

/** Names a staged file (`f`) or kustomization folder (`k`) by a digest of its path in the checkout and its content. */
export const stagedName = (prefix: 'f' | 'k', origin: string, data: Buffer): string =>
  prefix + sha256(`${origin}\0${sha256(data)}`).slice(0, 32);

export const asYaml = (value: Json): Buffer => Buffer.from(escapeForYaml(JSON.stringify(value)));

/** Some lists of a kustomization take either a path or the YAML itself. */
export const isInline = (entry: string): boolean => /\n|^\s*\{/.test(entry);

/** The copies of the files that the kustomization in one folder names. */
export class FileCopies {
  /** The copies by their staged names. `origin` is the path in the checkout. */
  readonly files = new Map<string, { origin: string; data: Buffer }>();
  /** The gaps that named files lie in. The kustomization cannot be built without those files. */
  readonly gaps: Gap[] = [];
  readonly #folder: Location;
  readonly #remotes: Remotes;
  bytes = FILE_OVERHEAD;

  constructor(folder: Location, remotes: Remotes) {
    this.#folder = folder;
    this.#remotes = remotes;
  }

  countBytes(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > MAX_BUILD_BYTES)
      throw new InputError(`it reads more than ${mebibytes(MAX_BUILD_BYTES)}, counting each use of a folder`);
  }

  /** Returns the staged name of the new file. */
  #add(origin: string, data: Buffer): string {
    const name = `${stagedName('f', origin, data)}.yaml`;
    this.countBytes(data.length + FILE_OVERHEAD);
    this.files.set(name, { origin, data });
    return name;
  }

  /** Finds what a path in a kustomization names. `locateUrl` does so for a URL, which is a file's by default. */
  locate(entry: Json, locateUrl = locateRemoteFile, folder = this.#folder): Location {
    if (typeof entry !== 'string' || entry === '') throw new InputError('a path must be text, and not empty');
    if (REMOTE.test(entry)) return locateUrl(entry, this.#remotes);
    return { tree: folder.tree, path: fromFolder(folder.path, entry) };
  }

  /** A file that lies in a gap is read as empty, so that staging goes on and finds all that the build depends on. */
  #open({ tree, path }: Location): TreeFile {
    const gaps = tree.gapsAt(path);
    this.gaps.push(...gaps);
    return gaps.length > 0 ? { file: path, read: () => Buffer.alloc(0) } : tree.get(path);
  }

  /** Copies the file that `entry` names, and returns the staged name. */
  copy(entry: Json, location = this.locate(entry)): string {
    const { file, read } = this.#open(location);
    return this.#add(file, read());
  }

  /** Returns the known fields of a kustomization, other than its resources, with staged names in place of paths. */
  copyFields(fields: JsonObject): [key: string, value: Json][] {
    const mapLists = (keys: string[], replace: (entry: Json) => string | string[]): [string, Json][] =>
      keys.map((key) => [key, listIn(fields, key).flatMap(replace)]);
    return [
      ...PLAIN_FIELDS.map((key): [string, Json] => [key, fields[key] ?? null]),
      ...FIELDS_WITH_PATHS.map((key): [string, Json] => [key, this.#copyNamedFiles(fields[key] ?? null)]),
      ...mapLists(['crds', 'configurations'], (entry) => this.copy(entry)),
      ...mapLists(['patchesStrategicMerge'], (entry) => this.#copyOrInline(entry)),
      ...mapLists(PLUGIN_FIELDS, (entry) => this.#copyPluginConfigs(entry)),
    ];
  }

  /** Gives a patch a target. Where the patched object is missing, kustomize fails on a patch that has none. */
  withTarget(entry: JsonObject): Json[] {
    if (entry.target) return [entry];
    const text = entry.path ? this.#open(this.locate(entry.path)).read() : Buffer.from(asString(entry.patch));
    this.countBytes(text.length);
    return splitDocuments(text, asString(entry.path) || 'a patch').flatMap((document) => {
      const { kind, metadata } = parseYamlMap(document);
      const { name = '', namespace = '' } = asObject(metadata);
      return kind ? [{ patch: document.data.toString(), target: { kind, name, namespace } }] : [];
    });
  }

  /** Copies the files that a patch, a generator or the like names, and returns the entry with the staged names. */
  #copyNamedFiles(entry: Json): Json {
    if (Array.isArray(entry)) return entry.map((item) => this.#copyNamedFiles(item));
    if (!isObject(entry)) return entry;
    const fields = withUsualSpelling(entry);
    for (const key of ['path', 'targetFilePath', 'env']) if (fields[key]) fields[key] = this.copy(fields[key]);
    for (const key of ['paths', 'envs'])
      if (fields[key]) fields[key] = listIn(fields, key).map((path) => this.#copyOrInline(path));
    if (fields.replacements) fields.replacements = this.#copyNamedFiles(fields.replacements);
    if (fields.files)
      fields.files = listIn(fields, 'files').map((source) => {
        const [, key, path = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(asString(source)) ?? [];
        return `${key ?? posix.basename(path)}=${this.copy(path)}`;
      });
    return fields;
  }

  #copyOrInline(entry: Json): string {
    const text = asString(entry);
    return isInline(text) ? this.#add(this.#folder.path, Buffer.from(text)) : this.copy(entry);
  }

  /** Copies the configurations of kustomize's built-in generators and transformers. Flux runs no other plugins. */
  #copyPluginConfigs(entry: Json, folder = this.#folder, depth = 0): string[] {
    if (isInline(asString(entry))) return this.#copyConfigsIn(folder.path, Buffer.from(asString(entry)));
    const location = this.locate(entry, locateRemoteResource, folder);
    const { tree, path } = location;
    if (!tree.isFolder(path)) {
      const { file, read } = this.#open(location);
      return this.#copyConfigsIn(file, read());
    }
    const file = findKustomizationFile(tree, path) ?? posix.join(path, 'kustomization.yaml');
    const fields = readKustomization(tree, file);
    this.countBytes(FILE_OVERHEAD);
    const isPlainList = Object.keys(fields).every((key) => /^(apiVersion|kind|metadata|resources)$/.test(key));
    if (depth > MAX_NESTING || !isPlainList)
      throw new UnknowableError(`${file} builds its plugins' settings, and only a plain list of them is followed`);
    return listIn(fields, 'resources').flatMap((inner) => this.#copyPluginConfigs(inner, location, depth + 1));
  }

  #copyConfigsIn(file: string, data: Buffer): string[] {
    this.countBytes(data.length + FILE_OVERHEAD);
    const configs = splitDocuments(data, file).map((document) => withUsualSpelling(parseYamlMap(document)));
    return configs
      .filter((config) => Object.keys(config).length > 0)
      .map((config) => {
        const runsProgram = config.apiVersion !== 'builtin' || 'items' in config || /helm/i.test(asString(config.kind));
        if (runsProgram)
          throw new InputError(`the plugin ${asString(config.kind)} would run a program, which Flux does not allow`);
        const { name = null, namespace = '' } = asObject(config.metadata);
        return this.#add(file, asYaml(this.#copyNamedFiles({ ...config, metadata: { name, namespace } })));
      });
  }
}
