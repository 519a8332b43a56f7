import { posix } from 'node:path';
import { SizeBudget } from '../chart/files.ts';
import { parseHelmignore } from '../chart/helmignore.ts';
import { MAX_SUBCHART_DEPTH } from '../chart/limits.ts';
import { parseYamlMap } from '../chart/yaml.ts';
import { InputError } from '../errors.ts';
import { digestOf, sha256, type JsonObject } from '../json.ts';
import { withGlobs } from './limits.ts';
import { itemsIn, mapOf, textOf } from './objects.ts';
import { fromFolder, type Tree, type TreeFile } from './tree.ts';

export interface RemoteDependency {
  /** The charts/ folder that lacks it, from the top chart's root. */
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
  readonly remote: readonly RemoteDependency[];
  /** These replace its values.yaml. */
  readonly valuesFiles: readonly TreeFile[];
  readonly digest: string;
}

function filesOf(tree: Tree, folder: string): Map<string, TreeFile> {
  tree.get(posix.join(folder, 'Chart.yaml'));
  const files = tree.below(folder);
  const ignoreFile = files.get('.helmignore');
  if (!ignoreFile) return files;
  return withGlobs(ignoreFile.file, () => {
    const ignores = parseHelmignore(ignoreFile.read().toString());
    const isIgnored = (path: string, isFolder: boolean): boolean =>
      path !== '.' && (ignores(path, isFolder) || isIgnored(posix.dirname(path), true));
    return new Map([...files].filter(([path]) => !isIgnored(path, false)));
  });
}

/** Those that charts/ lacks. A lock file's versions win. */
function missingDependencies(files: ReadonlyMap<string, TreeFile>): JsonObject[] {
  const read = (name: string): JsonObject => {
    const found = files.get(name);
    return found ? parseYamlMap({ file: found.file, data: found.read(), line: 0 }) : {};
  };
  const lists = ['Chart.lock', 'requirements.lock', 'requirements.yaml', 'Chart.yaml'].map(
    (name) => read(name).dependencies,
  );
  const present = [...files.keys()].flatMap((path) =>
    /^charts\/[^/]+\/Chart\.yaml$/.test(path)
      ? textOf(read(path).name)
      : (/^charts\/([^/]+?)-v?\d+\.\d[^/]*\.tgz$/.exec(path)?.[1] ?? []),
  );
  const listed = itemsIn(lists.find(Boolean)).map(mapOf);
  // Aliases share one copy.
  const distinct = new Map(listed.map((entry) => [digestOf([entry.name, entry.version]), entry]));
  return [...distinct.values()].filter(({ name }) => !present.includes(textOf(name)));
}

export function readLocalChart(tree: Tree, path: string, valuesPaths: readonly string[]): LocalChart {
  const budget = new SizeBudget();
  const files = new Map<string, TreeFile>();
  const digests: string[][] = [];
  const remote: RemoteDependency[] = [];

  function add(folder: string, prefix: string, depth: number): void {
    if (depth > MAX_SUBCHART_DEPTH)
      throw new InputError(`${path}: subcharts nest deeper than ${MAX_SUBCHART_DEPTH} levels`);
    budget.subcharts(1, folder);
    const own = filesOf(tree, folder);
    for (const [name, file] of own) {
      const data = file.read();
      budget.spend(file.file, data.length);
      files.set(prefix + name, file);
      digests.push([prefix + name, sha256(data)]);
    }
    for (const [i, dependency] of missingDependencies(own).entries()) {
      const [name, repository] = [textOf(dependency.name), textOf(dependency.repository)];
      const version = typeof dependency.version === 'number' ? String(dependency.version) : textOf(dependency.version);
      if (repository !== '' && !repository.startsWith('file://'))
        remote.push({ folder: `${prefix}charts`, name, version, repository });
      else
        add(
          fromFolder(folder, repository.slice('file://'.length) || `charts/${name}`),
          `${prefix}charts/local-${i}/`,
          depth + 1,
        );
    }
  }

  const archive = tree.files.get(path);
  if (!archive) add(path, '', 0);
  const valuesFiles = valuesPaths.map((name) => tree.get(name));
  const others = [...(archive ? [archive] : []), ...valuesFiles].map(({ read }) => sha256(read()));
  return { path, content: archive ?? files, remote, valuesFiles, digest: digestOf([digests, others]) };
}
