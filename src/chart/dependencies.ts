import { valueAt, type JsonObject } from '../json.ts';
import { Coalescer } from './coalesce.ts';
import { MAX_DEPENDENCY_TEXT, mebibytes, meter, subchartMeter } from './limits.ts';
import type { Chart } from './load.ts';
import type { Dependency } from './metadata.ts';
import { inRange } from './versions.ts';

// Works out which subcharts Helm would install, from the aliases, conditions and tags of a chart's dependencies.

/** A chart or subchart in its place in the tree. */
export interface PlacedChart {
  /** The names and aliases from the root down, as in `parent/subchart`. */
  readonly path: string;
  readonly chart: Chart;
  readonly enabled: boolean;
  readonly reason: string;
}

interface Enablement {
  readonly enabled: boolean;
  readonly reason: string;
}

/**
 * Helm prunes in place, and two aliases of a chart share part of its subtree, so what happens under the first can
 * show under the second. These nodes are copied exactly where Helm copies (pkg/chart/v2/util/dependencies.go).
 */
interface ChartNode extends Chart {
  subcharts: ChartNode[];
  disabled: { node: ChartNode; reason: string }[];
  reason: string;
}

/** Counts the characters that are about to be worked on, and throws once they are too many. */
type CountText = (characters: number) => void;

/** Even the shortest text counts as this many characters. */
const ITEM_COST = 10;

/** Counts the chart and its subcharts at every depth. */
export const countCharts = ({ subcharts }: Chart): number =>
  subcharts.reduce((sum, child) => sum + countCharts(child), 1);

function toNode(chart: Chart): ChartNode {
  return {
    ...copyMetadata(chart, chart.metadata.name),
    subcharts: chart.subcharts.map(toNode),
    disabled: [],
    reason: 'always included',
  };
}

function copyMetadata<T extends Chart>(chart: T, name: string): T {
  const dependencies = chart.metadata.dependencies?.map((dependency) => ({ ...dependency }));
  return { ...chart, metadata: { ...chart.metadata, name, dependencies } };
}

/** The first condition that is a boolean decides. Without one, any true tag beats the false ones. */
function enablementOf(
  { condition, tags }: Dependency,
  values: JsonObject,
  prefix: string,
  spend: CountText,
): Enablement | undefined {
  const conditions = condition.trim().split(',').filter(Boolean);
  const conditionsCost = condition.length + conditions.length * (prefix.length + ITEM_COST);
  spend(tags.reduce((sum, tag) => sum + tag.length + ITEM_COST, conditionsCost));
  const paths = [
    ...conditions.map((path) => ({ path: (prefix + path).split('.'), deciding: [true, false] })),
    ...[true, false].flatMap((wanted) => tags.map((tag) => ({ path: ['tags', tag], deciding: [wanted] }))),
  ];
  for (const { path, deciding } of paths) {
    const value = valueAt(values, path);
    if (typeof value === 'boolean' && deciding.includes(value))
      return { enabled: value, reason: `${path.join('.')} is ${String(value)}` };
  }
  return conditions.length > 0
    ? { enabled: true, reason: `${prefix}${condition.trim()} is not true or false` }
    : undefined;
}

/** Replaces each listed subchart by one copy for each dependency that names it. Unlisted subcharts stay as they are. */
function resolveAliases(node: ChartNode, dependencies: readonly Dependency[], spend: CountText): ChartNode[] {
  const satisfies = ({ metadata }: Chart, { name, version }: Dependency): boolean => {
    if (metadata.name !== name) return false;
    spend(version.length + metadata.version.length + ITEM_COST);
    return inRange(version, metadata.version);
  };
  const countCopies = subchartMeter();
  const resolved = node.subcharts.filter(
    (subchart) => !dependencies.some((dependency) => satisfies(subchart, dependency)),
  );
  for (const dependency of dependencies) {
    const found = node.subcharts.find((subchart) => satisfies(subchart, dependency));
    dependency.name = dependency.alias || dependency.name;
    if (!found) continue;
    countCopies(countCharts(found), 'Chart.yaml');
    spend((found.metadata.dependencies?.length ?? 0) * ITEM_COST);
    resolved.push({
      ...copyMetadata(found, dependency.name),
      subcharts: found.subcharts.map((child) => ({ ...child })),
    });
  }
  return resolved;
}

/** Lists the root and every subchart, parents first, each with why Helm would or would not install it. */
export function resolveCharts(root: Chart, values: JsonObject): PlacedChart[] {
  const coalescer = new Coalescer();
  const placed: PlacedChart[] = [];
  const countListed = subchartMeter();
  const countPlaced = subchartMeter();
  const countText = meter(
    MAX_DEPENDENCY_TEXT,
    `takes the subcharts over the limit of ${mebibytes(MAX_DEPENDENCY_TEXT)} of names, versions, conditions and tags`,
  );
  const spend: CountText = (characters) => countText(characters, 'Chart.yaml');

  function prune(node: ChartNode, given: JsonObject, prefix: string): void {
    const { dependencies } = node.metadata;
    if (!dependencies) return;
    countListed(dependencies.length, 'Chart.yaml');
    node.subcharts = resolveAliases(node, dependencies, spend);
    const merged = coalescer.coalesce(node, given);
    // In a shared subtree, two dependencies can have been renamed to the same name. Disabling either disables both.
    const enablements = new Map<string, Enablement | undefined>();
    for (const dependency of dependencies) {
      const enablement = enablementOf(dependency, merged, prefix, spend);
      if (enablements.get(dependency.name)?.enabled !== false) enablements.set(dependency.name, enablement);
    }
    const disablementOf = (name: string): Enablement | undefined =>
      enablements.get(name)?.enabled === false ? enablements.get(name) : undefined;

    node.disabled = node.subcharts.flatMap((child) => {
      const enablement = disablementOf(child.metadata.name);
      return enablement ? [{ node: child, reason: enablement.reason }] : [];
    });
    node.subcharts = node.subcharts.filter((child) => !disablementOf(child.metadata.name));
    for (const child of node.subcharts) {
      child.reason = enablements.get(child.metadata.name)?.reason ?? node.reason;
      prune(child, merged, `${prefix}${child.metadata.name}.`);
    }
    const kept = dependencies.filter(({ name }) => !disablementOf(name));
    node.metadata.dependencies = kept.length > 0 ? kept : undefined;
  }

  function place(node: ChartNode, parent: string, disabledBecause?: string): void {
    const path = parent + node.metadata.name;
    spend(path.length);
    countPlaced(node.subcharts.length + node.disabled.length, 'Chart.yaml');
    placed.push({ path, chart: node, enabled: disabledBecause === undefined, reason: disabledBecause ?? node.reason });
    for (const child of node.subcharts) place(child, `${path}/`, disabledBecause);
    for (const { node: child, reason } of node.disabled) place(child, `${path}/`, disabledBecause ?? reason);
  }

  const tree = toNode(root);
  prune(tree, values, '');
  place(tree, '');
  return placed;
}

/** Lists the dependencies that `helm dependency build` has yet to fetch. The Helm CLI refuses a chart that has any. */
export function missingDependencies({ metadata, subcharts }: Chart): string[] {
  const present = new Set(subcharts.map((subchart) => subchart.metadata.name));
  return (metadata.dependencies ?? []).map(({ name }) => name).filter((name) => !present.has(name));
}
