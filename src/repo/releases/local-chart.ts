import { posix } from 'node:path';
import { constants, gunzipSync } from 'node:zlib';
import { SizeBudget } from '../../chart/files.ts';
import { parseHelmignore } from '../../chart/helmignore.ts';
import { MAX_SUBCHART_DEPTH } from '../../chart/limits.ts';
import { parseYamlMap } from '../../chart/yaml.ts';
import { InputError } from '../../errors.ts';
import { asVersion } from '../../flux/references.ts';
import { asArray, asObject, asString, digestOf, sha256, type JsonObject } from '../../json.ts';
import { withGlobTimeout } from '../limits.ts';
import { dependingOn, fromFolder, GapError, type Tree, type TreeFile } from '../sources/tree.ts';

// Gathers the files of a chart that lies in the checkout or in another source with files, with its dependencies.

/** A dependency that is not in the chart's charts/ folder, and must be pulled. */
export interface RemoteDependency {
  /** The charts/ folder that the dependency belongs in, as a path from the top chart's root. */
  readonly folder: string;
  readonly name: string;
  readonly version: string;
  readonly repository: string;
}

/** A chart in the checkout, as source-controller would package it. */
export interface LocalChart {
  readonly path: string;
  /** An archive, or the files by their paths from the chart's root. */
  readonly content: TreeFile | Map<string, TreeFile>;
  readonly remoteDependencies: readonly RemoteDependency[];
  /** The files that replace the chart's values.yaml. */
  readonly valuesFiles: readonly TreeFile[];
  readonly digest: string;
}

/** Lists a chart's files, without those that its .helmignore names. */
function chartFiles(tree: Tree, folder: string): Map<string, TreeFile> {
  const gaps = tree.gapsTouching(folder);
  if (gaps.length > 0) throw new GapError(gaps);
  const chartYaml = posix.join(folder, 'Chart.yaml');
  if (!tree.files.has(chartYaml)) throw tree.missing(chartYaml);
  const files = tree.below(folder);
  const ignoreFile = files.get('.helmignore');
  if (!ignoreFile) return files;
  return withGlobTimeout(ignoreFile.file, () => {
    const ignores = parseHelmignore(ignoreFile.read().toString());
    const isIgnored = (path: string, isFolder: boolean): boolean =>
      path !== '.' && (ignores(path, isFolder) || isIgnored(posix.dirname(path), true));
    return new Map([...files].filter(([path]) => !isIgnored(path, false)));
  });
}

/** Helm goes by the name inside an archive, whatever the file is called. `helm package` gives the first folder that name. */
function namesOfArchive(fileName: string, { read }: TreeFile): string[] {
  const ofFile = fileName.replace(/(-v?\d+\.\d.*)?\.tgz$/, '');
  try {
    const start = gunzipSync(read().subarray(0, 1024), { finishFlush: constants.Z_SYNC_FLUSH });
    return [ofFile, start.toString('utf8', 0, 100).replace(/\/.*/s, '')];
  } catch {
    // Loading the chart reports an archive that is broken.
    return [ofFile];
  }
}

/** Lists the dependencies that charts/ lacks. If the chart has a lock file, the versions come from there. */
function dependenciesToAdd(files: ReadonlyMap<string, TreeFile>): JsonObject[] {
  const read = (name: string): JsonObject => {
    const found = files.get(name);
    return found ? parseYamlMap({ file: found.file, data: found.read(), line: 0 }) : {};
  };
  const lists = ['Chart.lock', 'requirements.lock', 'requirements.yaml', 'Chart.yaml'].map(
    (name) => read(name).dependencies,
  );
  const present = [...files].flatMap(([path, file]) => {
    if (/^charts\/[^/]+\/Chart\.yaml$/.test(path)) return asString(read(path).name);
    return /^charts\/[^/]+\.tgz$/.test(path) ? namesOfArchive(posix.basename(path), file) : [];
  });
  const listed = asArray(lists.find(Boolean)).map(asObject);
  // Several aliases of one dependency share one copy.
  const distinct = new Map(listed.map((dependency) => [digestOf([dependency.name, dependency.version]), dependency]));
  return [...distinct.values()].filter(({ name }) => !present.includes(asString(name)));
}

function gatherChart(tree: Tree, path: string, valuesPaths: readonly string[]): LocalChart {
  const budget = new SizeBudget();
  const files = new Map<string, TreeFile>();
  const digests: string[][] = [];
  const remoteDependencies: RemoteDependency[] = [];

  function addChart(folder: string, prefix: string, depth: number): void {
    if (depth > MAX_SUBCHART_DEPTH)
      throw new InputError(`${path}: subcharts nest deeper than ${MAX_SUBCHART_DEPTH} levels`);
    budget.subcharts(1, folder);
    const ownFiles = chartFiles(tree, folder);
    for (const [name, file] of ownFiles) {
      const data = file.read();
      budget.spend(file.file, data.length);
      files.set(prefix + name, file);
      digests.push([prefix + name, sha256(data)]);
    }
    for (const [i, dependency] of dependenciesToAdd(ownFiles).entries()) {
      const name = asString(dependency.name);
      const repository = asString(dependency.repository);
      if (repository === '' || repository.startsWith('file://')) {
        const subchart = fromFolder(folder, repository.slice('file://'.length) || `charts/${name}`);
        addChart(subchart, `${prefix}charts/local-${i}/`, depth + 1);
      } else {
        remoteDependencies.push({
          folder: `${prefix}charts`,
          name,
          version: asVersion(dependency.version),
          repository,
        });
      }
    }
  }

  const archive = tree.files.get(path);
  if (!archive) addChart(path, '', 0);
  const valuesFiles = valuesPaths.map((name) => tree.get(name));
  const otherDigests = [...(archive ? [archive] : []), ...valuesFiles].map(({ read }) => sha256(read()));
  return {
    path,
    content: archive ?? files,
    remoteDependencies,
    valuesFiles,
    digest: digestOf([digests, otherDigests]),
  };
}

/** A chart in the checkout cannot be packaged. The digest of its files still tells whether a commit changes it. */
export class BrokenChartError extends InputError {
  filesDigest?: string;
}

export function readLocalChart(tree: Tree, path: string, valuesPaths: readonly string[]): LocalChart {
  try {
    return gatherChart(tree, path, valuesPaths);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const digests = [path, ...valuesPaths].map((other) => [other, tree.digestAt(other)]);
    if (!(error instanceof GapError))
      throw Object.assign(new BrokenChartError(error.message), { filesDigest: digestOf(digests) });
    // A change to the files that are at hand is a reason to fetch the others.
    throw new GapError(error.gaps.map((gap) => dependingOn(gap, digests)));
  }
}
