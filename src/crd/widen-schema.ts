import { asArray, asObject, isObject, sameJson, type Json, type JsonObject } from '../json.ts';
import {
  KEEP_EVERYTHING,
  typeIncludes,
  EMBEDDED,
  isResource,
  ITEMS,
  itemsOf,
  otherKeysOf,
  PRESERVE,
  preservesUnknownFields,
  propertiesOf,
  propertyOf,
  RESOURCE_FIELDS,
  typeOf,
  VALUES,
  type Path,
} from './schema.ts';
import type { Schema } from './types.ts';
import { compareEnums } from './compare-keywords.ts';

/** Decides whether a path that only the live schema has stays in the CRD. */
export type Keep = (path: Path) => boolean;

const without = (schema: Schema, ...keys: string[]): Schema =>
  Object.fromEntries(Object.entries(schema).filter(([key]) => !keys.includes(key)));
const ruleOf = (entry: Json): Json | undefined => asObject(entry).rule;

const SPANNING = ['allOf', 'anyOf', 'oneOf', 'not', 'minProperties', 'maxProperties'];

/** What was written for one schema may break the other's rules across fields, so only the shared ones apply. */
function withSharedRules(chart: Schema, live: Schema, listKeys: readonly Json[]): Schema {
  const required = asArray(chart.required).filter((key) => [...asArray(live.required), ...listKeys].includes(key));
  const known = asArray(live['x-kubernetes-validations']).map(ruleOf);
  const rules = asArray(chart['x-kubernetes-validations']).filter((entry) => known.includes(ruleOf(entry)));
  return {
    ...without(
      chart,
      'required',
      'x-kubernetes-validations',
      ...SPANNING.filter((key) => !sameJson(chart[key], live[key])),
    ),
    ...(required.length > 0 && { required }),
    ...(rules.length > 0 && { 'x-kubernetes-validations': rules }),
  };
}

/** The chart's schema, with what `keep` wants of the live one. It is the very same object if that is nothing. */
export function widenSchema(root: Schema, liveRoot: Schema, keep: Keep): Schema {
  /** How many paths have been kept so far. */
  let kept = 0;
  function wanted(path: Path, field?: Schema): Schema | undefined {
    if (!keep(path)) return undefined;
    kept++;
    return field ?? KEEP_EVERYTHING;
  }

  function fields(chart: Schema, live: Schema, path: Path): JsonObject {
    const changed: [string, Schema][] = [];
    let values = otherKeysOf(chart);
    for (const key of new Set([...Object.keys(propertiesOf(chart)), ...Object.keys(propertiesOf(live))])) {
      const [own, old] = [propertyOf(chart, key), propertyOf(live, key) ?? otherKeysOf(live)];
      if (!old || (RESOURCE_FIELDS.has(key) && (path.length === 0 || isResource(chart)))) continue;
      if (!own && values) values = node(values, old, [...path, key]);
      const wide = own ? node(own, old, [...path, key]) : values ? undefined : wanted([...path, key], old);
      if (wide && wide !== own) changed.push([key, wide]);
    }
    const patch: JsonObject =
      changed.length > 0 ? { properties: { ...propertiesOf(chart), ...Object.fromEntries(changed) } } : {};

    const others = otherKeysOf(live);
    if (others && values) values = node(values, others, [...path, VALUES]);
    if (values && values !== otherKeysOf(chart)) patch.additionalProperties = values;
    // A schema cannot have both named fields and the values of a map.
    if (others && !values && wanted([...path, VALUES])) patch[PRESERVE] = true;
    if (path.length > 0 && isResource(chart) !== isResource(live) && wanted([...path, 'metadata']))
      patch[EMBEDDED] = isResource(live);
    return patch;
  }

  function node(chart: Schema, live: Schema, path: Path, listKeys: readonly Json[] = []): Schema {
    if (chart === KEEP_EVERYTHING) return chart;
    const before = kept;
    const bothHold = (type: string): boolean => typeIncludes(typeOf(chart), type) && typeIncludes(typeOf(live), type);
    const patch = bothHold('object') ? fields(chart, live, path) : {};
    if (bothHold('array') && isObject(chart.items) && !preservesUnknownFields(chart)) {
      const items = node(chart.items, itemsOf(live), [...path, ITEMS], asArray(chart['x-kubernetes-list-map-keys']));
      if (items !== chart.items) patch.items = items;
    }
    if (live.nullable && !chart.nullable && live !== KEEP_EVERYTHING && keep(path)) patch.nullable = true;
    const lostValues = /fewer|other/.test(compareEnums(live, chart) ?? '') && typeOf(chart) === typeOf(live);
    if (lostValues && keep(path)) {
      const values = asArray(chart.enum);
      patch.enum = [...values, ...asArray(live.enum).filter((old) => !values.some((value) => sameJson(value, old)))];
    }
    if (Object.keys(patch).length === 0) return chart;
    return { ...(kept > before ? withSharedRules(chart, live, listKeys) : chart), ...patch };
  }

  return node(root, liveRoot, []);
}
