import { readFile, stat } from 'node:fs/promises';
import { InputError } from '../errors.ts';
import { parseJson, type JsonObject } from '../json.ts';
import { readArchive } from './archive.ts';
import { CRD_KIND, SizeBudget, type ChartFile } from './files.ts';
import { readFolder } from './folder.ts';
import { MAX_CHART_BYTES, MAX_SUBCHART_DEPTH, mebibytes } from './limits.ts';
import { readMetadata, type Metadata } from './metadata.ts';
import { parseValuesFile } from './values.ts';
import { parseYamlMap } from './yaml.ts';

// Loads a chart and its subcharts from an archive or a folder, as Helm's loader does.

const PARSED_BYTES_PER_MS = 5000;

/** The parts of a chart that decide its CRDs. */
export interface Chart {
  readonly metadata: Metadata;
  /** Each read of this property returns a new copy. */
  readonly values: JsonObject;
  readonly crdFiles: readonly ChartFile[];
  readonly templates: readonly ChartFile[];
  /** The names of the files that mention a CRD, among those that a template can read through `.Files`. */
  readonly filesWithCrds: readonly string[];
  readonly subcharts: readonly Chart[];
}

/** Groups the files below `folder`, a charts/ folder, by subchart. */
function subchartFiles(files: readonly ChartFile[], folder: string): [string, ChartFile[]][] {
  const groups = Map.groupBy(
    files.filter(({ name }) => name.startsWith(folder) && !name.endsWith('.prov')),
    ({ name }) => name.slice(folder.length).split('/', 1)[0] ?? '',
  );
  return [...groups].filter(([entry]) => /^[^_.]/.test(entry)).sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Parsed values can take a thousand times the room of their file, so they are kept as JSON outside the heap. */
function withValues(chart: Omit<Chart, 'values'>, json: Buffer): Chart {
  return {
    ...chart,
    get values(): JsonObject {
      return parseJson(json.toString()) as JsonObject;
    },
  };
}

/**
 * Mirrors LoadFiles in helm: pkg/chart/v2/loader/load.go. The names of `files` start with `base`, and errors name a
 * file with `prefix` instead.
 */
async function loadFiles(
  files: readonly ChartFile[],
  base: string,
  prefix: string,
  depth: number,
  budget: SizeBudget,
): Promise<Chart> {
  if (depth > MAX_SUBCHART_DEPTH)
    throw new InputError(`${prefix}: subcharts nest deeper than ${MAX_SUBCHART_DEPTH} levels`);
  const filesBelow = (folder: string): ChartFile[] =>
    files
      .filter(({ name }) => name.startsWith(base + folder))
      .map(({ name, data }) => ({ name: name.slice(base.length), data }));
  const find = (wanted: string): Buffer | undefined => files.findLast(({ name }) => name === base + wanted)?.data;
  const parseMap = (name: string): JsonObject =>
    parseYamlMap({ file: prefix + name, data: find(name) ?? Buffer.alloc(0), line: 0 }, budget.yaml);
  if (!find('Chart.yaml')) throw new InputError(`${prefix}Chart.yaml is missing`);

  // A string that is cut from a file keeps the whole file on the heap, and a copy does not.
  const metadata = await budget.turns.take(() =>
    structuredClone(readMetadata(parseMap('Chart.yaml'), parseMap('requirements.yaml'), `${prefix}Chart.yaml`)),
  );
  const text = find('values.yaml') ?? Buffer.alloc(0);
  const values = await budget.turns.take(
    () => Buffer.from(JSON.stringify(parseValuesFile(text, `${prefix}values.yaml`, budget.yaml))),
    text.length / PARSED_BYTES_PER_MS,
  );
  const subcharts: Chart[] = [];
  const groups = subchartFiles(files, `${base}charts/`);
  budget.subcharts(groups.length, `${prefix}charts`);
  for (const [entry, group] of groups) {
    const path = `${prefix}charts/${entry}`;
    const packed = entry.endsWith('.tgz') ? group[0]?.data : undefined;
    const subchart = packed
      ? await loadFiles(await readArchive(packed, path, budget), '', `${path}/`, depth + 1, budget)
      : await loadFiles(group, `${base}charts/${entry}/`, `${path}/`, depth + 1, budget);
    subcharts.push(subchart);
  }
  const crdFiles = filesBelow('crds/').filter(({ name }) => /\.(ya?ml|json)$/i.test(name));
  const filesWithCrds = filesBelow('')
    .filter(({ name, data }) => !/^(templates|charts)\/|^(Chart|values)\.yaml$/.test(name) && data.includes(CRD_KIND))
    .map(({ name }) => name);
  return withValues({ metadata, crdFiles, templates: filesBelow('templates/'), filesWithCrds, subcharts }, values);
}

export async function loadArchive(archive: Buffer, label: string): Promise<Chart> {
  const budget = new SizeBudget();
  return loadFiles(await readArchive(archive, label, budget), '', '', 0, budget);
}

/** Loads an archive or a folder from disk. */
export async function loadPath(path: string): Promise<Chart> {
  const info = await stat(path);
  if (info.size > MAX_CHART_BYTES) throw new InputError(`${path}: over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
  if (!info.isDirectory()) return loadArchive(await readFile(path), path);
  const budget = new SizeBudget();
  return loadFiles(await readFolder(path, budget), '', '', 0, budget);
}
