// Tells from the text of a chart what Helm could render of it, so that Helm runs only where the text leaves that open.
// The objects that `diff` follows are custom resources, claims, Namespaces and Flux's own objects.
import { CRD_KIND } from '../../chart/collect.ts';
import type { Chart } from '../../chart/load.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import { mayReadCrdFiles } from '../../chart/render/file-reads.ts';
import { chartsOf, mentions } from '../../chart/render/rendered.ts';
import { digestOf, type Json, type JsonObject } from '../../json.ts';
import { FLUX_GROUPS, isCustomGroup } from '../../repo/objects.ts';
import type { RepoRelease } from '../../repo/releases/releases.ts';
import type { ConfiguredChart } from './sides.ts';

/** An annotation of Flux starts with its API group too, so a search is for the group and `/v`. */
export const FLUX_API_VERSIONS = [...new Set(Object.values(FLUX_GROUPS))].map((group) => `${group}/v`);

/** Captures `v1`, the API group before it and any kind after it. The lookbehind comes late, which keeps the search linear. */
const API = /\/v\d(?<=([a-z\d.-]{1,253})\/(v\d))([a-z\d]*)(?:\/(\w+))?/g;
/** An upgrade deletes the claims of a StatefulSet only under `whenDeleted`. */
const BUILT_IN_KIND = /kind"?: *["']?(PersistentVolumeClaim|Namespace)\b|whenDeleted/;

const customApisIn = (text: string): ApiKind[] =>
  [...text.matchAll(API)].flatMap(([, group = '', major = '', stage = '', kind = '']) =>
    isCustomGroup(group) ? { apiVersion: `${group}/${major}${stage}`, kind } : [],
  );

const namesFollowedKind = (text: string): boolean => BUILT_IN_KIND.test(text) || customApisIn(text).length > 0;

const templatesOf = (root: Chart): { name: string; text: string }[] =>
  [...chartsOf(root)].flatMap(({ templates }) => templates).map(({ name, data }) => ({ name, text: data.toString() }));

/** A routine bump changes the tag or the digest of an image, which does not decide what objects there are. */
const withoutImages = (values: JsonObject): string =>
  JSON.stringify(values, (key, value: Json) =>
    /^(image|tag|digest)$/.test(key) && typeof value === 'string' ? '' : value,
  );

/** Returns a digest of all that decides which followed objects a chart renders, or undefined if it names none. */
export function digestOfInputs({ chart, values, release: { spec } }: ConfiguredChart): string | undefined {
  const charts = [...chartsOf(chart)];
  const templates = templatesOf(chart);
  const allValues = [values, ...charts.map((each) => each.values)].map(withoutImages);
  const naming = templates.filter(({ text }) => namesFollowedKind(text));
  const isInValues = allValues.some(namesFollowedKind);
  if (naming.length === 0 && !isInValues) return undefined;
  // Any template may render what a partial or the values hold.
  const partials = templates.filter(({ name }) => name.includes('/_'));
  const deciding =
    isInValues || partials.some((partial) => naming.includes(partial)) ? templates : [...naming, ...partials];
  const dependencies = charts.map(({ metadata }) => metadata.dependencies?.map((entry) => ({ ...entry, version: '' })));
  return digestOf([deciding, allValues, dependencies, spec.postRenderers]);
}

export const mayRenderFollowedObjects = (chart: ConfiguredChart): boolean =>
  mentions(chart, ['volumeClaimTemplates']) || digestOfInputs(chart) !== undefined;

/** Lists the custom APIs that the templates may look for in `.Capabilities`. The kind is empty where they name none. */
export function askedApisOf({ chart, values }: ConfiguredChart): ApiKind[] {
  const asking = templatesOf(chart).flatMap(({ text }) => (/apiVersions/i.test(text) ? text : []));
  if (asking.length === 0) return [];
  // A template may take the name of the API from the values.
  const allValues = JSON.stringify([values, [...chartsOf(chart)].map((each) => each.values)]);
  return [...asking, allValues].flatMap(customApisIn);
}

/** The files of a chart in the repo are at hand, whereas any other chart would have to be pulled. */
export function hasFluxObjectsInRepo({ inputs }: RepoRelease): boolean {
  const content = 'chart' in inputs && 'local' in inputs.chart && inputs.chart.local.content;
  if (!(content instanceof Map)) return false;
  return content.entries().some(([path, { read }]) => {
    const text = path.includes('templates/') ? read().toString() : '';
    return FLUX_API_VERSIONS.some((start) => text.includes(start));
  });
}

/** Stands for the groups of CRDs that only a render would show. */
export const ANY_GROUP = '*';
const GROUP_FIELD = /\bgroup\\?["']?:\s*\\?["']?([\w-]+\.[\w.-]+)/g;

/** Lists the API groups of a text that mentions CRDs. The list may be too long, since a schema can have a `group` too. */
export function crdGroupsIn(text: Buffer | string): string[] {
  if (!text.includes(CRD_KIND)) return [];
  const groups = [...text.toString().matchAll(GROUP_FIELD)].map(([, group = '']) => group);
  return groups.length === 0 || /\bgroup: *["']?[\w.-]*\{\{/.test(text.toString()) ? [ANY_GROUP] : groups;
}

/** Lists the API groups of the CRDs that a chart could ship with any values. */
export function crdGroupsOf(chart: Chart): string[] {
  const charts = [...chartsOf(chart)];
  const values = JSON.stringify(charts.map((part) => part.values));
  const files = charts.flatMap(({ crdFiles, templates }) => [...crdFiles, ...templates]);
  const groups = [...files.map(({ data }) => data), values].flatMap(crdGroupsIn);
  return mayReadCrdFiles(charts, values) ? [ANY_GROUP, ...new Set(groups)] : [...new Set(groups)];
}
