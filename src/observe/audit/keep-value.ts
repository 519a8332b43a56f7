// Finds the value that makes a chart keep its templated CRDs on an uninstall. Charts have no convention for that, so the
// likely values are picked by their names and their use, and one counts only if Helm renders the CRDs as kept with it.
import { Coalescer } from '../../chart/coalesce.ts';
import { CRD_KIND } from '../../chart/collect.ts';
import type { ChartFile } from '../../chart/files.ts';
import type { Chart } from '../../chart/load.ts';
import type { RenderedChart } from '../../chart/render/render.ts';
import { RESOURCE_POLICY } from '../../crd/marks.ts';
import { isObject, mergeDeep, valueAt, type Json, type JsonObject } from '../../json.ts';
import { deletedByUninstall } from '../../plan/deletion/uninstall.ts';

interface Candidate {
  readonly path: readonly string[];
  readonly value: Json;
}

/** Each candidate costs one run of Helm. */
const MOST_CANDIDATES = 6;
const VALUES_REFERENCE = /\.Values((?:\.\w+)+)/g;

function pathsIn(values: JsonObject): string[][] {
  return Object.entries(values).flatMap(([key, value]) => [
    [key],
    ...(isObject(value) ? pathsIn(value).map((path) => [key, ...path]) : []),
  ]);
}

/** Lists the values that the templates read in the passages that `passagesOf` picks. A subchart's paths get its key. */
function pathsInTemplates(chart: Chart, passagesOf: (template: ChartFile) => string[]): string[][] {
  const references = chart.templates.flatMap(passagesOf).flatMap((text) => [...text.matchAll(VALUES_REFERENCE)]);
  const ofSubcharts = chart.subcharts.flatMap((subchart) => {
    const { name } = subchart.metadata;
    const key = chart.metadata.dependencies?.find((dependency) => dependency.name === name)?.alias || name;
    return pathsInTemplates(subchart, passagesOf).map((path) => [key, ...path]);
  });
  return [...references.map(([, path = '']) => path.slice(1).split('.')), ...ofSubcharts];
}

/** Returns the last condition before each resource policy in the template of a CRD, or in a file of named templates. */
function conditionsOfPolicy({ name, data }: ChartFile): string[] {
  if (!data.includes(RESOURCE_POLICY) || !(data.includes(CRD_KIND) || name.endsWith('.tpl'))) return [];
  const beforePolicies = data.toString().split(RESOURCE_POLICY).slice(0, -1);
  return beforePolicies.flatMap((text) => text.match(/\{\{-?\s*if\b.*?\}\}/g)?.at(-1) ?? []);
}

/** Returns what a value of this name would have to be to keep CRDs, or undefined if the name suggests no such thing. */
function keepingValueFor(key: string, current: Json | undefined): Json | undefined {
  if (/annotations$/i.test(key)) return { [RESOURCE_POLICY]: 'keep' };
  if (/policy$/i.test(key)) return /resource|keep|retention|delet/i.test(key) ? 'keep' : undefined;
  if (/keep|retain|preserve/i.test(key)) return isObject(current) ? undefined : true;
  return /delete|remove|prune|uninstall/i.test(key) && current === true ? false : undefined;
}

/** A value that is not about CRDs might keep every object of the release, so only a switch at the top level is tried. */
function isWorthTrying({ path, value }: Candidate, chart: Chart): boolean {
  const isAboutCrds = /crd|customresource/i.test([chart.metadata.name, ...path].join('.'));
  return isAboutCrds || (path.length === 1 && typeof value === 'boolean');
}

/** Lists the values to try: those that guard a resource policy, then switches with a likely name, then annotations. */
export function candidatesFor(chart: Chart, values: JsonObject): Candidate[] {
  const merged = new Coalescer().coalesce(chart, values);
  const guards = pathsInTemplates(chart, conditionsOfPolicy).flatMap((path) => {
    const current = valueAt(merged, path) ?? false;
    return typeof current === 'boolean'
      ? [{ path, value: keepingValueFor(path.at(-1) ?? '', current) ?? !current }]
      : [];
  });
  // A template may read a value that values.yaml only has in a comment.
  const paths = [...pathsIn(merged), ...pathsInTemplates(chart, ({ data }) => [data.toString()])];
  const rankOf = ({ path, value }: Candidate): number => Number(isObject(value)) * 100 + path.length;
  const named = paths
    .flatMap((path) => {
      const value = keepingValueFor(path.at(-1) ?? '', valueAt(merged, path));
      return value === undefined ? [] : [{ path, value }];
    })
    .filter((candidate) => isWorthTrying(candidate, chart))
    .sort((a, b) => rankOf(a) - rankOf(b));
  const distinct = new Map([...guards, ...named].map((candidate) => [candidate.path.join('.'), candidate]));
  return [...distinct.values()].slice(0, MOST_CANDIDATES);
}

const asValues = ({ path, value }: Candidate): JsonObject =>
  path.reduceRight<Json>((inner, key) => ({ [key]: inner }), value) as JsonObject;

const describeCandidate = ({ path, value }: Candidate): string =>
  `${path.join('.')}: ${isObject(value) ? `{${RESOURCE_POLICY}: keep}` : JSON.stringify(value)}`;

/** Returns the value as in `crds.keep: true`, or undefined if the chart has none that keeps all of these CRDs. */
export async function findKeepValue(
  chart: Chart,
  values: JsonObject,
  crds: readonly string[],
  render: (values: JsonObject) => Promise<RenderedChart>,
): Promise<string | undefined> {
  async function keepsAll(tried: JsonObject): Promise<boolean> {
    const rendered = await render(tried).catch(() => undefined);
    const manifests = (rendered?.crds ?? []).map(({ manifest }) => manifest).filter(({ name }) => crds.includes(name));
    // A value that takes a CRD out of the chart does not keep it: Helm would delete the CRD in that very upgrade.
    const rendersAll = crds.every((name) => manifests.some((manifest) => manifest.name === name));
    return rendersAll && deletedByUninstall(manifests).length === 0;
  }

  for (const candidate of candidatesFor(chart, values)) {
    if (!(await keepsAll(mergeDeep(values, asValues(candidate))))) continue;
    // The source may have a later chart that keeps its CRDs anyway, and then the value has nothing to do with it.
    return (await keepsAll(values)) ? undefined : describeCandidate(candidate);
  }
  return undefined;
}
