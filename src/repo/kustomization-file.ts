import { posix } from 'node:path';
import { parseYamlMap } from '../chart/yaml.ts';
import { InputError } from '../errors.ts';
import type { Json, JsonObject } from '../json.ts';
import type { Tree } from './tree.ts';

// A kustomization.yaml as kustomize reads it.

const FILE_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
export const REMOTE = /^(git::|[a-z][a-z\d+.-]*:\/\/|[a-z][a-z\d-]*@|github\.com[/:])/i;

const words = (text: string): string[] => text.split(/\s+/);
export const PLAIN_FIELDS =
  words(`apiVersion kind namespace namePrefix nameSuffix commonLabels labels commonAnnotations images
  imageTags replicas vars sortOptions generatorOptions`);
export const WITH_PATHS = words('patches patchesJson6902 replacements configMapGenerator secretGenerator openapi');
export const PLUGINS = words('generators transformers validators');
const PATH_KEYS = words('path paths targetFilePath files env envs replacements items');
const OTHER_FIELDS = words('resources bases components crds configurations patchesStrategicMerge helmCharts');
const SPELLINGS = new Map(
  [...PLAIN_FIELDS, ...WITH_PATHS, ...PLUGINS, ...PATH_KEYS, ...OTHER_FIELDS].map((key) => [key.toLowerCase(), key]),
);

/** Go matches a struct's fields in any letter case, and takes a long s for an s. */
export const spelled = (map: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(map).map(([key, value]) => [SPELLINGS.get(key.toUpperCase().toLowerCase()) ?? key, value]),
  );

export function listIn(fields: JsonObject, key: string): Json[] {
  const value = fields[key] ?? [];
  if (!Array.isArray(value)) throw new InputError(`${key} must be a list`);
  return value;
}

export const kustomizationIn = (tree: Tree, folder: string): string | undefined =>
  FILE_NAMES.map((name) => posix.join(folder, name)).find((path) => tree.files.has(path));

export const readKustomization = (tree: Tree, path: string): JsonObject =>
  spelled(parseYamlMap({ file: tree.get(path).file, data: tree.get(path).read(), line: 0 }));
