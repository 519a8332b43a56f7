import { posix } from 'node:path';
import { InputError } from '../errors.ts';
import { asArray, asObject, asString, parseJson, type Json, type JsonObject } from '../json.ts';
import { asYaml, FileCopies, stagedName, isInline } from './copies.ts';
import {
  findKustomizationFile,
  listIn,
  PLAIN_FIELDS,
  PLUGIN_FIELDS,
  readKustomization,
  REMOTE,
  withUsualSpelling,
  FIELDS_WITH_PATHS,
} from './kustomization-file.ts';
import { MAX_NESTING } from './limits.ts';
import { fromFolder, type Tree } from './tree.ts';

// Stages a folder of the checkout for kustomize. kustomize would read any path and fetch any URL that a file names, so
// it never sees the checkout itself, only copies in which every such name points to another copy. The copies are named
// by digests, so a folder that is the same in two checkouts is built once.

/** A folder for kustomize to build. On disk, the folder lies beside its bases. */
export interface StagedFolder {
  readonly name: string;
  /** The path in the checkout of the folder's kustomization file, or of the folder if it has no such file. */
  readonly origin: string;
  readonly files: ReadonlyMap<string, { readonly origin: string; readonly data: Buffer }>;
  readonly bases: readonly StagedFolder[];
  /** The remote bases that are left out of this folder and of its bases. */
  readonly remoteBases: readonly string[];
  readonly bytes: number;
  /** The kustomization has an OpenAPI schema of its own, or may copy a value from one object to another. */
  readonly needsSchema: boolean;
}

/** Lists the resources that kustomize-controller takes from a folder without a kustomization file. */
function scanResources(tree: Tree, folder: string): string[] {
  return tree.list(folder).flatMap((path) => {
    if (!tree.isFolder(path)) return /\.ya?ml$/.test(path) ? [path] : [];
    return findKustomizationFile(tree, path) ? [path] : scanResources(tree, path);
  });
}

/** Lays a Flux Kustomization over its folder's kustomization (fluxcd/pkg: kustomize/kustomize_generator.go). */
function withSpec(fields: JsonObject, spec: JsonObject, exists: (path: string) => boolean): JsonObject {
  const appended = (key: string, items: Json[]): JsonObject => ({ [key]: [...listIn(fields, key), ...items] });
  const inlinePatch = ({ patch, target }: JsonObject): Json => ({
    patch: typeof patch === 'string' ? patch : JSON.stringify(patch ?? null),
    target: target ?? null,
  });
  const components = asArray(spec.components).filter((path) => !spec.ignoreMissingComponents || exists(asString(path)));
  const merges = asArray(spec.patchesStrategicMerge).map((patch) => JSON.stringify(patch));
  const { targetNamespace: namespace, namePrefix, nameSuffix } = spec;
  return {
    ...fields,
    ...Object.fromEntries(Object.entries({ namespace, namePrefix, nameSuffix }).filter(([, value]) => value)),
    ...appended('patches', asArray(spec.patches).map(asObject).map(inlinePatch)),
    ...appended('patchesJson6902', asArray(spec.patchesJson6902).map(asObject).map(inlinePatch)),
    ...appended('patchesStrategicMerge', merges),
    ...appended('components', components),
    ...appended('images', asArray(spec.images)),
  } as JsonObject;
}

/**
 * For one strategic-merge patch, kustomize spends nine tenths of its time on loading the schemas of built-in kinds.
 * The schemas only decide how lists merge in a Deployment and the like, which has no bearing on CRDs.
 */
export function withoutSchema(staged: StagedFolder): StagedFolder {
  const { origin, files } = staged;
  const fields = parseJson(files.get('kustomization.yaml')?.data.toString() ?? '') as JsonObject;
  const data = asYaml({ ...fields, openapi: { path: 'schema.json' } });
  const schema = { origin, data: Buffer.from('{"definitions":{}}') };
  const changed = new Map(files).set('kustomization.yaml', { origin, data }).set('schema.json', schema);
  return { ...staged, name: stagedName('k', origin, data), files: changed };
}

/** The errors whose message already names a kustomization file. Only the innermost file is named. */
const errorsWithPath = new WeakSet<Error>();

const isSet = (value: Json | undefined): boolean => value != null && !(Array.isArray(value) && value.length === 0);

/** Replaces each item of the lists under `keys`, and returns the new lists with their keys. */
const mapLists = (fields: JsonObject, keys: string[], replace: (entry: Json) => string | string[]): [string, Json][] =>
  keys.map((key) => [key, listIn(fields, key).flatMap(replace)]);

/** A patch may be meant for an object of a remote base, which is left out. With a target, that patch does not fail. */
function withTargetedPatches(fields: JsonObject, copies: FileCopies): JsonObject {
  const merges = listIn(fields, 'patchesStrategicMerge').map((entry) => ({
    [isInline(asString(entry)) ? 'patch' : 'path']: entry,
  }));
  const patches = [...merges, ...listIn(fields, 'patches').map(asObject).map(withUsualSpelling)];
  return { ...fields, patches: patches.flatMap((patch) => copies.withTarget(patch)), patchesStrategicMerge: [] };
}

/** Prepares the folders of one source for kustomize. */
export class Stager {
  readonly #tree: Tree;
  readonly #bases = new Map<string, StagedFolder>();

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  /** Stages what kustomize-controller would build for a Kustomization with this `spec`. */
  stage(folder: string, spec: JsonObject): StagedFolder {
    const tree = this.#tree;
    if (!tree.isFolder(folder))
      throw tree.files.has(folder) ? new InputError(`${folder} is not a folder`) : tree.missing(folder);
    const file = findKustomizationFile(tree, folder);
    const fields = file
      ? readKustomization(tree, file)
      : { resources: scanResources(tree, folder).map((path) => `./${posix.relative(`/${folder}`, `/${path}`)}`) };
    const exists = (path: string): boolean => tree.isFolder(fromFolder(folder, path));
    return this.#stage(folder, file, withSpec(fields, spec, exists), [folder]);
  }

  #base(folder: string, ancestors: readonly string[]): StagedFolder {
    if (ancestors.includes(folder)) throw new InputError(`${folder || '.'} includes itself`);
    if (ancestors.length > MAX_NESTING) throw new InputError(`its bases nest deeper than ${MAX_NESTING} levels`);
    const file = findKustomizationFile(this.#tree, folder);
    if (!file) throw this.#tree.missing(posix.join(folder, 'kustomization.yaml'));
    const staged =
      this.#bases.get(folder) ?? this.#stage(folder, file, readKustomization(this.#tree, file), [...ancestors, folder]);
    this.#bases.set(folder, staged);
    return staged;
  }

  #stage(folder: string, file: string | undefined, fields: JsonObject, ancestors: readonly string[]): StagedFolder {
    const origin = file ? this.#tree.get(file).file : folder || '.';
    try {
      return this.#rewrite(folder, origin, fields, ancestors);
    } catch (error) {
      if (error instanceof InputError && !errorsWithPath.has(error)) {
        errorsWithPath.add(error);
        error.message = `${origin}: ${error.message}`;
      }
      throw error;
    }
  }

  /** Writes a new kustomization from the known fields of the `given` one, with staged names in place of its paths. */
  #rewrite(folder: string, origin: string, given: JsonObject, ancestors: readonly string[]): StagedFolder {
    if (listIn(given, 'helmCharts').length > 0)
      throw new InputError('helmCharts would run a program, which Flux does not allow');
    const copies = new FileCopies(this.#tree, folder);
    const bases: StagedFolder[] = [];
    const remoteBases = new Set<string>();
    const stageResource = (entry: Json): string[] => {
      if (REMOTE.test(asString(entry))) {
        remoteBases.add(`${origin}: ${asString(entry)}`);
        return [];
      }
      const path = copies.resolvePath(entry);
      if (!this.#tree.isFolder(path)) return [copies.copy(entry)];
      const base = this.#base(path, ancestors);
      copies.countBytes(base.bytes);
      bases.push(base);
      for (const url of base.remoteBases) remoteBases.add(url);
      return [`../${base.name}`];
    };
    const resources = mapLists(given, ['resources', 'bases', 'components'], stageResource);
    const fields = remoteBases.size > 0 ? withTargetedPatches(given, copies) : given;
    const entries: [string, Json | undefined][] = [
      ...PLAIN_FIELDS.map((key): [string, Json | undefined] => [key, fields[key]]),
      ...FIELDS_WITH_PATHS.map((key): [string, Json] => [key, copies.copyNamedFiles(fields[key] ?? null)]),
      ...resources,
      ...mapLists(fields, ['crds', 'configurations'], (entry) => copies.copy(entry)),
      ...mapLists(fields, ['patchesStrategicMerge'], (entry) => copies.copyOrInline(entry)),
      ...mapLists(fields, PLUGIN_FIELDS, (entry) => copies.copyPluginConfigs(entry)),
      ['buildMetadata', ['originAnnotations']],
    ];
    const data = asYaml(Object.fromEntries(entries.filter(([, value]) => isSet(value))) as JsonObject);
    copies.countBytes(data.length);
    return {
      name: stagedName('k', origin, data),
      origin,
      files: copies.files.set('kustomization.yaml', { origin, data }),
      bases,
      remoteBases: [...remoteBases],
      bytes: copies.bytes,
      needsSchema:
        ['openapi', 'replacements', 'vars', 'transformers'].some((key) => isSet(fields[key])) ||
        bases.some((base) => base.needsSchema),
    };
  }
}
