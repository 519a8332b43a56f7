// Reads -f and --set as Helm does. A file may also be a HelmRelease, whose values then take that file's place.
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { setValues } from '../chart/strvals.ts';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { parseYaml, splitDocuments, YamlTally } from '../chart/yaml.ts';
import { InputError, messageOf } from '../errors.ts';
import type { HelmRelease } from '../flux/types.ts';
import { composeValues, type FindData, type ValuesSettings } from '../flux/values.ts';
import { asString, isObject, type Json, type JsonObject } from '../json.ts';
import { listOf } from '../report/wording.ts';
import { findInFiles, type FileObject } from './release-file.ts';

export interface ValuesFlags {
  readonly values?: readonly string[];
  readonly set?: readonly string[];
}

interface ValuesFile {
  readonly file: string;
  readonly data: Buffer;
  /** The Kubernetes objects in the file. A plain values file has none. */
  readonly objects: readonly FileObject[];
}

/** What the user has passed with `-f` and `--set`. */
export interface UserFiles {
  readonly files: readonly ValuesFile[];
  readonly set: readonly string[];
  /** The Kubernetes objects in the files that bear on a release: HelmReleases, their sources and their values. */
  readonly objects: readonly FileObject[];
}

const KINDS = ['HelmRelease', 'ConfigMap', 'Secret', 'OCIRepository', 'HelmChart', 'HelmRepository', 'GitRepository'];
const HELM_GROUP = 'helm.toolkit.fluxcd.io/';
export const STDIN = '-';

export const readFileOrStdin = (path: string): Promise<Buffer> =>
  path === STDIN ? buffer(process.stdin) : readFile(path);

/** Parses a file's HelmReleases and the objects that they may refer to. The rest of a `kustomize build` is skipped. */
function objectsIn(data: Buffer, file: string): FileObject[] {
  const tally = new YamlTally();
  const objects = splitDocuments(data, file)
    .filter((document) => [...KINDS, HELM_GROUP].some((word) => document.data.includes(word)))
    .map((document) => parseYaml(document, tally))
    .flatMap((object) => (isObject(object) && Array.isArray(object.items) && object.apiVersion ? object.items : object))
    .filter(isObject);
  if (objects.some(({ apiVersion, kind }) => asString(apiVersion).startsWith(HELM_GROUP) && kind !== 'HelmRelease'))
    throw new InputError(`${file}: an object with this apiVersion must have kind: HelmRelease`);
  return objects
    .filter(({ kind, apiVersion, spec }) => KINDS.includes(kind as string) && (apiVersion ?? spec) !== undefined)
    .map((object) => ({ file, object }));
}

export async function readUserFiles({ values: paths = [], set = [] }: ValuesFlags): Promise<UserFiles> {
  const files: ValuesFile[] = [];
  for (const file of paths) {
    const data = await readFileOrStdin(file);
    files.push({ file, data, objects: objectsIn(data, file) });
  }
  return { files, set, objects: files.flatMap(({ objects }) => objects) };
}

/** Merges each file in order over `base`, and then `--set`. */
export function plainValues({ files, set }: Omit<UserFiles, 'objects'>, base: JsonObject = {}): JsonObject {
  const values = files.map(({ file, data }) => parseValuesFile(data, file)).reduce(mergeValues, base);
  for (const expression of set) {
    try {
      setValues(values, expression, 'typed');
    } catch (error) {
      throw new InputError(`--set ${expression.split('=')[0] ?? ''}: ${messageOf(error)}`);
    }
  }
  return values;
}

/** Lists the paths of the values that are only a `${variable}`. Such a value may switch a subchart or a CRD on or off. */
function variablesIn(node: Json | undefined, path: readonly string[] = []): string[] {
  if (typeof node === 'string') return /^\$\{[^}]+\}$/.test(node) ? [path.join('.')] : [];
  return isObject(node) ? Object.entries(node).flatMap(([key, child]) => variablesIn(child, [...path, key])) : [];
}

interface ReleaseValuesOptions {
  /** Looks up an object of `valuesFrom` that the files lack. */
  readonly find: FindData;
  readonly settings?: ValuesSettings;
  /** The chart comes from the release's source, so its `valuesFiles` are merged into it already. */
  readonly hasValuesFiles?: boolean;
  /** Gets what Flux would add to the values, and the files do not show. */
  readonly warn: (message: string) => void;
}

/** A release's values take the place of its file among the plain files, or come first if no file has the release. */
export async function releaseValues(
  { files, set, objects }: UserFiles,
  release: HelmRelease,
  { find, settings, hasValuesFiles, warn }: ReleaseValuesOptions,
): Promise<JsonObject> {
  const position = files.findIndex((file) => file.objects.some(({ object }) => object.kind === 'HelmRelease'));
  const before = files.filter((file, index) => file.objects.length === 0 && index < position);
  const after = files.filter((file, index) => file.objects.length === 0 && index > position);
  const own = await composeValues(release, findInFiles(objects, release, find), settings);
  const values = plainValues({ files: after, set }, mergeValues(plainValues({ files: before, set: [] }), own));

  const variables = objects.length > 0 ? variablesIn(values) : [];
  if (variables.length > 0)
    warn(`the variable in ${listOf(variables, 3)} is not substituted; give a value that matters with --set`);
  const valuesFiles = release.spec.chart?.spec.valuesFiles ?? [];
  if (valuesFiles.length > 0 && !hasValuesFiles)
    warn(`spec.chart.spec.valuesFiles is not applied; pass ${valuesFiles.join(', ')} with -f, ahead of it`);
  return values;
}

/** Without a cluster, an object of `valuesFrom` that the files lack may still exist, so even an optional one is named. */
export async function valuesWithoutCluster(
  files: UserFiles,
  release: HelmRelease | undefined,
  warn: (message: string) => void,
): Promise<JsonObject> {
  if (!release) return plainValues(files);
  const find: FindData = (kind, name) => {
    const message = `valuesFrom: ${kind} ${name} is not among the files, or is encrypted; pass it with another -f`;
    const references = release.spec.valuesFrom?.filter((other) => other.kind === kind && other.name === name);
    if (references?.some(({ optional }) => !optional)) throw new InputError(message);
    warn(`${message}. It is optional, and left out`);
    return Promise.resolve(undefined);
  };
  return releaseValues(files, release, { find, warn });
}
