import { asString, isObject, type JsonObject } from '../../json.ts';
import { CRD_KIND } from '../collect.ts';
import { HOOK_ANNOTATION, isHookThatMentionsCrds } from './hooks.ts';
import type { Chart } from '../load.ts';
import { parseYamlMap, type YamlDocument } from '../yaml.ts';

// What a chart's templates may render, and what they have rendered, apart from the CRDs themselves.

const kindIs = (kinds: string): RegExp => new RegExp(`(^|[{,] *)["']?kind["']?: *["']?(${kinds})\\b`, 'm');
const ACTS = kindIs('Job|Pod|ClusterRole');
const HOLDS_TEXT = kindIs('Secret|ConfigMap');
const GROUPED = /apiVersion["']?:\s*["']?[\w-]+\.[\w.-]+\//;

export function* chartsOf(chart: Chart): Generator<Chart> {
  yield chart;
  for (const subchart of chart.subcharts) yield* chartsOf(subchart);
}

/** A template can also take a CRD from the chart's files, or from values. */
export function mayTemplateCrds(root: Chart, values: JsonObject): boolean {
  const charts = [...chartsOf(root)];
  const templates = charts.flatMap((chart) => chart.templates);
  if (templates.some(({ data }) => data.includes(CRD_KIND) || data.includes('.Files'))) return true;
  const mentions = (given: JsonObject): boolean => JSON.stringify(given).includes(CRD_KIND);
  return templates.length > 0 && (mentions(values) || charts.some((chart) => mentions(chart.values)));
}

/** As with a chart that only ships CRDs. Helm makes no object of partials and notes. */
export const rendersNothing = (root: Chart): boolean =>
  [...chartsOf(root)].every(({ templates }) => templates.every(({ name }) => /\/(_[^/]*|NOTES\.txt)$/.test(name)));

export const mayHaveHooks = (root: Chart): boolean =>
  [...chartsOf(root)].some(({ templates }) => templates.some(({ data }) => data.includes(HOOK_ANNOTATION)));

/** Whether a rendered document is worth keeping. Secrets are not. */
export function bearsOnCrds(document: YamlDocument): boolean {
  const text = document.data.toString();
  const mayBeCustomResource = GROUPED.test(text) && !HOLDS_TEXT.test(text);
  return text.includes(CRD_KIND) || mayBeCustomResource || (ACTS.test(text) && isHookThatMentionsCrds(text));
}

export function objectsOfKind(documents: readonly YamlDocument[], group: string, kind: string): JsonObject[] {
  return documents
    .filter(({ data }) => data.includes(`${group}/`))
    .map((document) => parseYamlMap(document))
    .flatMap((object) => (Array.isArray(object.items) ? object.items.filter(isObject) : [object]))
    .filter((object) => object.kind === kind && asString(object.apiVersion).startsWith(`${group}/`));
}
