import { posix } from 'node:path';
import { mebibytes } from '../chart/limits.ts';
import { parseYamlMap, splitDocuments } from '../chart/yaml.ts';
import { InputError } from '../errors.ts';
import { escapeForYaml, isObject, sha256, type Json, type JsonObject } from '../json.ts';
import { kustomizationIn, listIn, readKustomization, REMOTE, spelled } from './kustomization-file.ts';
import { MAX_BUILD_BYTES, MAX_NESTING } from './limits.ts';
import { mapOf, textOf } from './objects.ts';
import { fromFolder, type Tree } from './tree.ts';
import { Unknowable } from './unknown.ts';

/** So that the limit also bounds the number of files. */
const FILE_OVERHEAD = 2048;

export const digestName = (letter: string, origin: string, data: Buffer): string =>
  letter + sha256(`${origin}\0${sha256(data)}`).slice(0, 32);
export const asYaml = (value: Json): Buffer => Buffer.from(escapeForYaml(JSON.stringify(value)));
export const isInline = (entry: string): boolean => /\n|^\s*\{/.test(entry);

/** The files that one kustomization names. */
export class Copies {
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
