import { valueAt, type JsonObject } from '../json.ts';
import { Coalescer } from './coalesce.ts';
import { MAX_DEPENDENCY_TEXT, mebibytes, meter, subchartMeter } from './limits.ts';
import type { Chart } from './load.ts';
import type { Dependency } from './metadata.ts';
import { inRange } from './versions.ts';

/** A chart in its place in the tree. */
export interface PlacedChart {
  /** Names and aliases from the root, as in `parent/subchart`. */
  readonly path: string;
  readonly chart: Chart;
  readonly enabled: boolean;
  readonly reason: string;
}

interface Verdict {
  readonly enabled: boolean;
  readonly reason: string;
}

/**
 * Helm prunes in place, and two aliases of a chart share part of its subtree, so what happens under the first can
 * show under the second. These nodes are copied exactly where Helm copies (pkg/chart/v2/util/dependencies.go).
 */
interface Node extends Chart {
  subcharts: Node[];
  disabled: { node: Node; reason: string }[];
  reason: string;
}

/** Counts the text that is about to be worked on. */
type Spend = (characters: number) => void;

/** What even the shortest text costs. */
const ITEM = 10;

export const sizeOf = ({ subcharts }: Chart): number => subcharts.reduce((sum, child) => sum + sizeOf(child), 1);

function toNode(chart: Chart): Node {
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
function judge({ condition, tags }: Dependency, values: JsonObject, prefix: string, spend: Spend): Verdict | undefined {
  const conditions = condition.trim().split(',').filter(Boolean);
  spend(
    tags.reduce((sum, tag) => sum + tag.length + ITEM, condition.length + conditions.length * (prefix.length + ITEM)),
  );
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

/** Replaces listed subcharts by one copy for each entry that names them. The others stay as they are. */
function resolveAliases(node: Node, dependencies: readonly Dependency[], spend: Spend): Node[] {
  const satisfies = ({ metadata }: Chart, { name, version }: Dependency): boolean => {
    if (metadata.name !== name) return false;
    spend(version.length + metadata.version.length + ITEM);
    return inRange(version, metadata.version);
  };
  const copies = subchartMeter();
  const resolved = node.subcharts.filter(
    (subchart) => !dependencies.some((dependency) => satisfies(subchart, dependency)),
  );
  for (const dependency of dependencies) {
    const found = node.subcharts.find((subchart) => satisfies(subchart, dependency));
    dependency.name = dependency.alias || dependency.name;
    if (!found) continue;
    copies(sizeOf(found), 'Chart.yaml');
    spend((found.metadata.dependencies?.length ?? 0) * ITEM);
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
  const [listed, present] = [subchartMeter(), subchartMeter()];
  const text = meter(
    MAX_DEPENDENCY_TEXT,
    `takes the subcharts over the limit of ${mebibytes(MAX_DEPENDENCY_TEXT)} of names, versions, conditions and tags`,
  );
  const spend: Spend = (characters) => {
    text(characters, 'Chart.yaml');
  };

  function prune(node: Node, given: JsonObject, prefix: string): void {
    const { dependencies } = node.metadata;
    if (!dependencies) return;
    listed(dependencies.length, 'Chart.yaml');
    node.subcharts = resolveAliases(node, dependencies, spend);
    const merged = coalescer.coalesce(node, given);
    // A shared subtree can have had two dependencies renamed alike. Either of them disables both.
    const verdicts = new Map<string, Verdict | undefined>();
    for (const dependency of dependencies) {
      const verdict = judge(dependency, merged, prefix, spend);
      if (verdicts.get(dependency.name)?.enabled !== false) verdicts.set(dependency.name, verdict);
    }
    const off = (name: string): Verdict | undefined =>
      verdicts.get(name)?.enabled === false ? verdicts.get(name) : undefined;

    node.disabled = node.subcharts.flatMap((child) => {
      const verdict = off(child.metadata.name);
      return verdict ? [{ node: child, reason: verdict.reason }] : [];
    });
    node.subcharts = node.subcharts.filter((child) => !off(child.metadata.name));
    for (const child of node.subcharts) {
      child.reason = verdicts.get(child.metadata.name)?.reason ?? node.reason;
      prune(child, merged, `${prefix}${child.metadata.name}.`);
    }
    const kept = dependencies.filter(({ name }) => !off(name));
    node.metadata.dependencies = kept.length > 0 ? kept : undefined;
  }

  function place(node: Node, parent: string, skipped?: string): void {
    const path = parent + node.metadata.name;
    spend(path.length);
    present(node.subcharts.length + node.disabled.length, 'Chart.yaml');
    placed.push({ path, chart: node, enabled: skipped === undefined, reason: skipped ?? node.reason });
    for (const child of node.subcharts) place(child, `${path}/`, skipped);
    for (const { node: child, reason } of node.disabled) place(child, `${path}/`, skipped ?? reason);
  }

  const tree = toNode(root);
  prune(tree, values, '');
  place(tree, '');
  return placed;
}

/** The dependencies that `helm dependency build` has yet to fetch. The Helm CLI refuses such a chart. */
export function missingDependencies({ metadata, subcharts }: Chart): string[] {
  const present = new Set(subcharts.map((subchart) => subchart.metadata.name));
  return (metadata.dependencies ?? []).map(({ name }) => name).filter((name) => !present.has(name));
}
