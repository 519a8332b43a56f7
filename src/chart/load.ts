import { readFile, stat } from 'node:fs/promises';
import { setImmediate as breathe } from 'node:timers/promises';
import { InputError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { readArchive } from './archive.ts';
import { SizeBudget, type ChartFile } from './files.ts';
import { readFolder } from './folder.ts';
import { MAX_CHART_BYTES, MAX_SUBCHART_DEPTH, mebibytes } from './limits.ts';
import { readMetadata, type Metadata } from './metadata.ts';
import { parseValuesFile } from './values.ts';
import { parseYamlMap } from './yaml.ts';

/** The parts of a chart that decide its CRDs. */
export interface Chart {
  readonly metadata: Metadata;
  readonly values: JsonObject;
  readonly crdFiles: readonly ChartFile[];
  readonly templates: readonly ChartFile[];
  readonly subcharts: readonly Chart[];
}

/** Groups the files below charts/ by subchart, and names them from there. */
function subchartFiles(files: readonly ChartFile[]): [string, ChartFile[]][] {
  const groups = Map.groupBy(
    files.filter(({ name }) => /^charts\/[^_.]/.test(name) && !name.endsWith('.prov')),
    ({ name }) => name.split('/')[1] ?? '',
  );
  return [...groups]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([entry, group]) => [
      entry,
      group.map(({ name, data }) => ({ name: name.split('/').slice(2).join('/'), data })),
    ]);
}

/** Mirrors LoadFiles in helm: pkg/chart/v2/loader/load.go. `prefix` places the files in errors. */
async function build(files: readonly ChartFile[], prefix: string, depth: number, budget: SizeBudget): Promise<Chart> {
  if (depth > MAX_SUBCHART_DEPTH)
    throw new InputError(`${prefix}: subcharts nest deeper than ${MAX_SUBCHART_DEPTH} levels`);
  await breathe();
  const find = (wanted: string): Buffer | undefined => files.findLast(({ name }) => name === wanted)?.data;
  const map = (name: string): JsonObject =>
    parseYamlMap({ file: prefix + name, data: find(name) ?? Buffer.alloc(0), line: 0 }, budget.yaml);
  if (!find('Chart.yaml')) throw new InputError(`${prefix}Chart.yaml is missing`);

  const metadata = readMetadata(map('Chart.yaml'), map('requirements.yaml'), `${prefix}Chart.yaml`);
  const values = parseValuesFile(find('values.yaml') ?? Buffer.alloc(0), `${prefix}values.yaml`, budget.yaml);
  const subcharts: Chart[] = [];
  for (const [entry, group] of subchartFiles(files)) {
    const path = `${prefix}charts/${entry}`;
    const packed = entry.endsWith('.tgz') ? group[0]?.data : undefined;
    subcharts.push(
      await build(packed ? await readArchive(packed, path, budget) : group, `${path}/`, depth + 1, budget),
    );
  }
  const crdFiles = files.filter(({ name }) => name.startsWith('crds/') && /\.(ya?ml|json)$/i.test(name));
  const templates = files.filter(({ name }) => name.startsWith('templates/'));
  return { metadata, values, crdFiles, templates, subcharts };
}

export async function loadArchive(archive: Buffer, label: string): Promise<Chart> {
  const budget = new SizeBudget();
  return build(await readArchive(archive, label, budget), '', 0, budget);
}

/** Loads an archive or a folder from disk. */
export async function loadPath(path: string): Promise<Chart> {
  const info = await stat(path);
  if (info.size > MAX_CHART_BYTES) throw new InputError(`${path}: over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
  if (!info.isDirectory()) return loadArchive(await readFile(path), path);
  const budget = new SizeBudget();
  return build(await readFolder(path, budget), '', 0, budget);
}
