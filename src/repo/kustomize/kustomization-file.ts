import { posix } from 'node:path';
import { parseYamlMap } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import type { Json, JsonObject } from '../../json.ts';
import type { Tree } from '../sources/tree.ts';

// Finds and parses a kustomization.yaml as kustomize does.

export const KUSTOMIZATION_FILES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
/** Matches a resource that kustomize would fetch over the network. */
export const REMOTE = /^(git::|[a-z][a-z\d+.-]*:\/\/|[a-z][a-z\d-]*@|github\.com[/:])/i;

const words = (text: string): string[] => text.split(/\s+/);
/** These fields name no file. */
export const PLAIN_FIELDS =
  words(`apiVersion kind namespace namePrefix nameSuffix commonLabels labels commonAnnotations images
  imageTags replicas vars sortOptions generatorOptions`);
/** These fields hold objects, in which one of the `PATH_KEYS` may name a file. */
export const FIELDS_WITH_PATHS = words(
  'patches patchesJson6902 replacements configMapGenerator secretGenerator openapi',
);
export const PLUGIN_FIELDS = words('generators transformers validators');
const PATH_KEYS = words('path paths targetFilePath files env envs replacements items');
const OTHER_FIELDS = words('resources bases components crds configurations patchesStrategicMerge helmCharts');
const SPELLINGS = new Map(
  [...PLAIN_FIELDS, ...FIELDS_WITH_PATHS, ...PLUGIN_FIELDS, ...PATH_KEYS, ...OTHER_FIELDS].map((key) => [
    key.toLowerCase(),
    key,
  ]),
);

/** Gives known keys their usual spelling. Go matches a struct's fields in any letter case, and takes `ſ` for `s`. */
export const withUsualSpelling = (map: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(map).map(([key, value]) => [SPELLINGS.get(key.toUpperCase().toLowerCase()) ?? key, value]),
  );

export function listIn(fields: JsonObject, key: string): Json[] {
  const value = fields[key] ?? [];
  if (!Array.isArray(value)) throw new InputError(`${key} must be a list`);
  return value;
}

export const findKustomizationFile = (tree: Tree, folder: string): string | undefined =>
  KUSTOMIZATION_FILES.map((name) => posix.join(folder, name)).find((path) => tree.files.has(path));

export const readKustomization = (tree: Tree, path: string): JsonObject =>
  withUsualSpelling(parseYamlMap({ file: tree.get(path).file, data: tree.get(path).read(), line: 0 }));
