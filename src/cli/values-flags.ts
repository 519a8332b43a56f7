import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { setValues } from '../chart/strvals.ts';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { parseYaml, splitDocuments, YamlTally } from '../chart/yaml.ts';
import { InputError, messageOf } from '../errors.ts';
import type { HelmRelease } from '../flux/types.ts';
import { composeValues, type FindData, type ValuesSettings } from '../flux/values.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { FileObject, Wanted } from './release-file.ts';
import { warn } from './terminal.ts';

export interface ValuesFlags {
  readonly values?: readonly string[];
  readonly set?: readonly string[];
}

interface Surroundings {
  /** What the files are laid over. */
  readonly base?: JsonObject;
  /** Where `valuesFrom` is looked up, after the files. */
  readonly find?: FindData;
  /** The HelmRelease's, which its file may not state. */
  readonly namespace?: string;
  readonly settings?: ValuesSettings;
}

/** What `-f` and `--set` give. */
export interface Given {
  /** The HelmRelease in one of the files. */
  readonly release?: HelmRelease;
  /** Lays each file and then `--set` over the base, as Helm does. The HelmRelease stands for its values. */
  values(surroundings?: Surroundings): Promise<JsonObject>;
}

const KINDS = ['HelmRelease', 'ConfigMap', 'Secret', 'OCIRepository', 'HelmChart'];
const GROUP = 'helm.toolkit.fluxcd.io/';

/** The documents that a HelmRelease is, or may refer to. The others of a whole `kustomize build` are not parsed. */
function objectsIn(data: Buffer, file: string): FileObject[] {
  const tally = new YamlTally();
  const objects = splitDocuments(data, file)
    .filter((document) => [...KINDS, GROUP].some((word) => document.data.includes(word)))
    .map((document) => parseYaml(document, tally))
    .flatMap((object) => (isObject(object) && Array.isArray(object.items) && object.apiVersion ? object.items : object))
    .filter(isObject);
  if (
    objects.some(
      ({ apiVersion, kind }) =>
        typeof apiVersion === 'string' && apiVersion.startsWith(GROUP) && kind !== 'HelmRelease',
    )
  )
    throw new InputError(`${file}: an object with this apiVersion must have kind: HelmRelease`);
  return objects
    .filter(({ kind, apiVersion, spec }) => KINDS.includes(kind as string) && (apiVersion ?? spec) !== undefined)
    .map((object) => ({ file, object }));
}

function laySet(values: JsonObject, expressions: readonly string[]): JsonObject {
  for (const expression of expressions) {
    try {
      setValues(values, expression, 'typed');
    } catch (error) {
      throw new InputError(`--set ${expression.split('=')[0] ?? ''}: ${messageOf(error)}`);
    }
  }
  return values;
}

/** Without a cluster, what the files lack is unknown, not absent. */
const findNowhere =
  ({ spec }: HelmRelease): FindData =>
  (kind, name) => {
    const lack = `valuesFrom: ${kind} ${name} is not among the files, or is encrypted; pass it with another -f`;
    if (spec.valuesFrom?.some((entry) => entry.kind === kind && entry.name === name && !entry.optional))
      throw new InputError(lack);
    warn(`${lack}. It is optional, and left out`);
    return Promise.resolve(undefined);
  };

export async function readValuesFlags({ values: paths = [], set = [] }: ValuesFlags, wanted: Wanted): Promise<Given> {
  const files: { file: string; data: Buffer; objects: FileObject[] }[] = [];
  for (const file of paths) {
    const data = file === '-' ? await buffer(process.stdin) : await readFile(file);
    files.push({ file, data, objects: objectsIn(data, file) });
  }
  const lay = (base: JsonObject, layers: typeof files): JsonObject =>
    layers.map(({ file, data }) => parseValuesFile(data, file)).reduce(mergeValues, base);
  const place = files.findIndex(({ objects }) => objects.some(({ object }) => object.kind === 'HelmRelease'));
  if (place < 0) return { values: ({ base = {} } = {}) => Promise.resolve(laySet(lay(base, files), set)) };

  const { findAmong, gapsIn, releaseAmong } = await import('./release-file.ts');
  const objects = files.flatMap((file) => file.objects);
  const release = releaseAmong(objects, wanted);
  const plain = (layers: typeof files): typeof files => layers.filter((file) => file.objects.length === 0);
  return {
    release,
    async values({ base = {}, find = findNowhere(release), namespace = release.metadata.namespace, settings } = {}) {
      const placed = { ...release, metadata: { ...release.metadata, namespace } };
      const own = await composeValues(placed, findAmong(objects, placed, find), settings);
      const below = mergeValues(lay(base, plain(files.slice(0, place))), own);
      const values = laySet(lay(below, plain(files.slice(place))), set);
      gapsIn(release, values).forEach(warn);
      return values;
    },
  };
}
