import { posix } from 'node:path';
import { InputError } from '../errors.ts';
import { parseJson, type Json, type JsonObject } from '../json.ts';
import { asYaml, Copies, digestName, isInline } from './copies.ts';
import {
  kustomizationIn,
  listIn,
  PLAIN_FIELDS,
  PLUGINS,
  readKustomization,
  REMOTE,
  spelled,
  WITH_PATHS,
} from './kustomization-file.ts';
import { MAX_NESTING } from './limits.ts';
import { itemsIn, mapOf, textOf } from './objects.ts';
import { fromFolder, type Tree } from './tree.ts';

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
