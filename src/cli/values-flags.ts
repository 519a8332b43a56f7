// Reads -f and --set as Helm does. A file may also be a HelmRelease, whose values then take that file's place.
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { setValues } from '../chart/strvals.ts';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { parseYaml, splitDocuments, YamlTally } from '../chart/yaml.ts';
import { InputError, messageOf } from '../errors.ts';
import type { HelmRelease } from '../flux/types.ts';
import { composeValues, type FindData, type ValuesSettings } from '../flux/values.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { FileObject, ReleaseSelector } from './release-file.ts';
import { warn } from './terminal.ts';

export interface ValuesFlags {
  readonly values?: readonly string[];
  readonly set?: readonly string[];
}

export interface MergeOptions {
  /** The values that the files are merged over. */
  readonly base?: JsonObject;
  /** Looks up an object of `valuesFrom` that the files lack. */
  readonly find?: FindData;
  /** The HelmRelease's namespace, which its file may not state. */
  readonly namespace?: string;
  readonly settings?: ValuesSettings;
  /** The chart comes from the release's source, so its `valuesFiles` are merged into it already. */
  readonly hasValuesFiles?: boolean;
}

/** What the user has passed with `-f` and `--set`. */
export interface UserValues {
  /** The HelmRelease, if one of the files has one. */
  readonly release?: HelmRelease;
  /** The Kubernetes objects in the files that bear on a release: HelmReleases, their sources and their values. */
  readonly objects: readonly FileObject[];
  /** Merges each file in order, and then `--set`. */
  values(options?: MergeOptions): Promise<JsonObject>;
}

interface ValuesFile {
  readonly file: string;
  readonly data: Buffer;
  /** The Kubernetes objects in the file. A plain values file has none. */
  readonly objects: readonly FileObject[];
}

const KINDS = ['HelmRelease', 'ConfigMap', 'Secret', 'OCIRepository', 'HelmChart', 'HelmRepository', 'GitRepository'];
const HELM_GROUP = 'helm.toolkit.fluxcd.io/';

/** Parses a file's HelmReleases and the objects that they may refer to. The rest of a `kustomize build` is skipped. */
function objectsIn(data: Buffer, file: string): FileObject[] {
  const tally = new YamlTally();
  const objects = splitDocuments(data, file)
    .filter((document) => [...KINDS, HELM_GROUP].some((word) => document.data.includes(word)))
    .map((document) => parseYaml(document, tally))
    .flatMap((object) => (isObject(object) && Array.isArray(object.items) && object.apiVersion ? object.items : object))
    .filter(isObject);
  const hasWrongKind = ({ apiVersion, kind }: JsonObject): boolean =>
    typeof apiVersion === 'string' && apiVersion.startsWith(HELM_GROUP) && kind !== 'HelmRelease';
  if (objects.some(hasWrongKind))
    throw new InputError(`${file}: an object with this apiVersion must have kind: HelmRelease`);
  return objects
    .filter(({ kind, apiVersion, spec }) => KINDS.includes(kind as string) && (apiVersion ?? spec) !== undefined)
    .map((object) => ({ file, object }));
}

const mergeFiles = (base: JsonObject, files: readonly ValuesFile[]): JsonObject =>
  files.map(({ file, data }) => parseValuesFile(data, file)).reduce(mergeValues, base);

function applySetFlags(values: JsonObject, expressions: readonly string[]): JsonObject {
  for (const expression of expressions) {
    try {
      setValues(values, expression, 'typed');
    } catch (error) {
      throw new InputError(`--set ${expression.split('=')[0] ?? ''}: ${messageOf(error)}`);
    }
  }
  return values;
}

/** Without a cluster, an object that the files lack may still exist. So even an optional one gets a warning. */
const findWithoutCluster =
  ({ spec }: HelmRelease): FindData =>
  (kind, name) => {
    const message = `valuesFrom: ${kind} ${name} is not among the files, or is encrypted; pass it with another -f`;
    if (spec.valuesFrom?.some((reference) => reference.kind === kind && reference.name === name && !reference.optional))
      throw new InputError(message);
    warn(`${message}. It is optional, and left out`);
    return Promise.resolve(undefined);
  };

/** `live` is the HelmRelease in the cluster. It stands in if the files have only its source, ConfigMaps or Secrets. */
export async function readValuesFlags(
  { values: paths = [], set = [] }: ValuesFlags,
  selector: ReleaseSelector,
  live?: HelmRelease,
): Promise<UserValues> {
  const files: ValuesFile[] = [];
  for (const file of paths) {
    const data = file === '-' ? await buffer(process.stdin) : await readFile(file);
    files.push({ file, data, objects: objectsIn(data, file) });
  }
  const releaseIndex = files.findIndex(({ objects }) => objects.some(({ object }) => object.kind === 'HelmRelease'));
  const objects = files.flatMap((file) => file.objects);
  const standIn = releaseIndex < 0 && objects.length > 0 ? live : undefined;
  if (releaseIndex < 0 && !standIn)
    return { objects, values: ({ base = {} } = {}) => Promise.resolve(applySetFlags(mergeFiles(base, files), set)) };

  const { findInFiles, incompleteValuesWarnings, selectRelease } = await import('./release-file.ts');
  const release = standIn ?? selectRelease(objects, selector);
  const isPlain = (file: ValuesFile): boolean => file.objects.length === 0;
  const position = standIn ? 0 : releaseIndex;
  const filesBefore = files.slice(0, position).filter(isPlain);
  const filesAfter = files.slice(position).filter(isPlain);
  return {
    release: standIn ? undefined : release,
    objects,
    async values({
      base = {},
      find = findWithoutCluster(release),
      namespace = release.metadata.namespace,
      settings,
      hasValuesFiles = false,
    } = {}) {
      const namespaced = { ...release, metadata: { ...release.metadata, namespace } };
      const releaseValues = await composeValues(namespaced, findInFiles(objects, namespaced, find), settings);
      const merged = mergeValues(mergeFiles(base, filesBefore), releaseValues);
      const values = applySetFlags(mergeFiles(merged, filesAfter), set);
      incompleteValuesWarnings(release, values, hasValuesFiles).forEach(warn);
      return values;
    },
  };
}
