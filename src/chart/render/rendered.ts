import { InputError } from '../../errors.ts';
import { asString, isObject, type JsonObject } from '../../json.ts';
import { CRD_KIND } from '../collect.ts';
import { mayReadCrdFiles } from './file-reads.ts';
import { HOOK_ANNOTATION, isHookThatMentionsCrds } from './hooks.ts';
import type { Chart } from '../load.ts';
import { parseYamlMap, splitDocuments, type YamlDocument } from '../yaml.ts';

// Quick tests on a chart's templates and on Helm's output, which tell what is worth rendering, keeping or parsing.

const kindIs = (kinds: string): RegExp => new RegExp(`(^|[{,] *)["']?kind["']?: *["']?(${kinds})\\b`, 'm');
const KIND_THAT_ACTS = kindIs('Job|Pod|ClusterRole');
const SECRET_OR_CONFIG_MAP = kindIs('Secret|ConfigMap');
const CLAIM_OR_NAMESPACE = kindIs('PersistentVolumeClaim|StatefulSet|Namespace');
const API_VERSION_WITH_DOMAIN = /apiVersion["']?:\s*["']?[\w-]+\.[\w.-]+\//;

/** Splits a manifest that Helm has stored. */
export const splitManifest = (manifest: string): YamlDocument[] =>
  splitDocuments(Buffer.from(manifest), "Helm's manifest");

export function* chartsOf(chart: Chart): Generator<Chart> {
  yield chart;
  for (const subchart of chart.subcharts) yield* chartsOf(subchart);
}

/** Tells whether the templates may render a CRD. A template can also take one from the chart's files or values. */
export function mayTemplateCrds(root: Chart, values: JsonObject): boolean {
  const charts = [...chartsOf(root)];
  const templates = charts.flatMap((chart) => chart.templates);
  if (templates.length === 0) return false;
  if (templates.some(({ data }) => data.includes(CRD_KIND))) return true;
  const allValues = [JSON.stringify(values), ...charts.map((chart) => JSON.stringify(chart.values))].join('\n');
  return allValues.includes(CRD_KIND) || mayReadCrdFiles(charts, allValues);
}

/** Tells whether there are no templates but partials and notes, as in a chart that only ships CRDs. */
export const rendersNothing = (root: Chart): boolean =>
  [...chartsOf(root)].every(({ templates }) => templates.every(({ name }) => /\/(_[^/]*|NOTES\.txt)$/.test(name)));

export const mayHaveHooks = (root: Chart): boolean =>
  [...chartsOf(root)].some(({ templates }) => templates.some(({ data }) => data.includes(HOOK_ANNOTATION)));

/** A custom resource may refer to a Secret by its kind, so only the parsed document tells the two apart. */
function isSecretOrConfigMap(document: YamlDocument, text: string): boolean {
  if (!SECRET_OR_CONFIG_MAP.test(text)) return false;
  try {
    return parseYamlMap(document).apiVersion === 'v1';
  } catch (error) {
    if (error instanceof InputError) return true;
    throw error;
  }
}

/** Tells whether a rendered document is worth keeping. A Secret is not. */
export function bearsOnCrds(document: YamlDocument): boolean {
  if (document.data.includes(CRD_KIND)) return true;
  const text = document.data.toString();
  const mayHoldData =
    (API_VERSION_WITH_DOMAIN.test(text) || CLAIM_OR_NAMESPACE.test(text)) && !isSecretOrConfigMap(document, text);
  return mayHoldData || (KIND_THAT_ACTS.test(text) && isHookThatMentionsCrds(document));
}

/** Names the template that a document was rendered from, as in `app/subchart/templates/widget.yaml`. */
export function templateOf({ data }: YamlDocument): string {
  const source = /^# Source: (.+)$/m.exec(data.toString('utf8', 0, 1024))?.[1] ?? 'rendered templates';
  return source.replaceAll('/charts/', '/');
}

/** Tells whether one of the words is in the release's values, or in the templates or defaults of its chart or a subchart. */
export const mentions = (release: { chart: Chart; values?: JsonObject }, words: readonly string[]): boolean =>
  [...chartsOf(release.chart)]
    .flatMap(({ templates, values }) => [...templates.map(({ data }) => data), JSON.stringify(values)])
    .concat(JSON.stringify(release.values ?? {}))
    .some((text) => words.some((word) => text.includes(word)));

export function objectsOfKind(documents: readonly YamlDocument[], group: string, kind: string): JsonObject[] {
  return documents
    .filter(({ data }) => data.includes(`${group}/`))
    .map((document) => parseYamlMap(document))
    .flatMap((object) => (Array.isArray(object.items) ? object.items.filter(isObject) : [object]))
    .filter((object) => object.kind === kind && asString(object.apiVersion).startsWith(`${group}/`));
}
