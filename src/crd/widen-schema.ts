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
  CEL_RULES,
  LIST_MAP_KEYS,
  without,
} from './schema.ts';
import type { Schema } from './types.ts';
import { valuesOnlyIn } from './compare-keywords.ts';

// Adds to a chart's schema the fields, nulls and enum values that only the live schema allows, so that none is lost.

/** Decides whether a path that only the live schema has stays in the CRD. */
export type KeepsPath = (path: Path) => boolean;

const ruleOf = (entry: Json): Json | undefined => asObject(entry).rule;

const CROSS_FIELD_KEYWORDS = ['allOf', 'anyOf', 'oneOf', 'not', 'minProperties', 'maxProperties'];

/** An object written for one schema may break the other's rules across fields, so only the shared rules are kept. */
function withSharedRules(chart: Schema, live: Schema, listKeys: readonly Json[]): Schema {
  const required = asArray(chart.required).filter((key) => [...asArray(live.required), ...listKeys].includes(key));
  const known = asArray(live[CEL_RULES]).map(ruleOf);
  const rules = asArray(chart[CEL_RULES]).filter((entry) => known.includes(ruleOf(entry)));
  const differing = CROSS_FIELD_KEYWORDS.filter((key) => !sameJson(chart[key], live[key]));
  return {
    ...without(chart, 'required', CEL_RULES, ...differing),
    ...(required.length > 0 && { required }),
    ...(rules.length > 0 && { [CEL_RULES]: rules }),
  };
}

/** Returns the chart's schema with the live paths that `keep` chooses, or `root` itself if there are none. */
export function widenSchema(root: Schema, liveRoot: Schema, keep: KeepsPath): Schema {
  let pathsKept = 0;
  function keepIfWanted(path: Path, field?: Schema): Schema | undefined {
    if (!keep(path)) return undefined;
    pathsKept++;
    return field ?? KEEP_EVERYTHING;
  }

  /** Returns the keywords to lay over an object's schema, so that it keeps the live fields. */
  function widenFields(chart: Schema, live: Schema, path: Path): JsonObject {
    const changed: [string, Schema][] = [];
    let values = otherKeysOf(chart);
    for (const key of new Set([...Object.keys(propertiesOf(chart)), ...Object.keys(propertiesOf(live))])) {
      const shipped = propertyOf(chart, key);
      const old = propertyOf(live, key) ?? otherKeysOf(live);
      const isAlwaysKept = RESOURCE_FIELDS.has(key) && (path.length === 0 || isResource(chart));
      if (!old || isAlwaysKept) continue;
      if (!shipped && values) {
        values = widenNode(values, old, [...path, key]);
        continue;
      }
      const wide = shipped ? widenNode(shipped, old, [...path, key]) : keepIfWanted([...path, key], old);
      if (wide && wide !== shipped) changed.push([key, wide]);
    }
    const patch: JsonObject =
      changed.length > 0 ? { properties: { ...propertiesOf(chart), ...Object.fromEntries(changed) } } : {};

    const others = otherKeysOf(live);
    if (others && values) values = widenNode(values, others, [...path, VALUES]);
    if (values && values !== otherKeysOf(chart)) patch.additionalProperties = values;
    // A schema cannot have both named fields and the values of a map.
    if (others && !values && keepIfWanted([...path, VALUES])) patch[PRESERVE] = true;
    if (path.length > 0 && isResource(chart) !== isResource(live) && keepIfWanted([...path, 'metadata']))
      patch[EMBEDDED] = isResource(live);
    return patch;
  }

  function widenNode(chart: Schema, live: Schema, path: Path, listKeys: readonly Json[] = []): Schema {
    if (chart === KEEP_EVERYTHING || sameJson(chart, live)) return chart;
    const keptBefore = pathsKept;
    const bothHold = (type: string): boolean => typeIncludes(typeOf(chart), type) && typeIncludes(typeOf(live), type);
    const patch = bothHold('object') ? widenFields(chart, live, path) : {};
    if (bothHold('array') && isObject(chart.items) && !preservesUnknownFields(chart)) {
      const items = widenNode(chart.items, itemsOf(live), [...path, ITEMS], asArray(chart[LIST_MAP_KEYS]));
      if (items !== chart.items) patch.items = items;
    }
    const losesNull = live.nullable && !chart.nullable && live !== KEEP_EVERYTHING;
    if (losesNull && keep(path)) patch.nullable = true;
    const droppedValues = typeOf(chart) === typeOf(live) ? valuesOnlyIn(live, chart) : [];
    if (droppedValues.length > 0 && keep(path)) patch.enum = [...asArray(chart.enum), ...droppedValues];
    if (Object.keys(patch).length === 0) return chart;
    return { ...(pathsKept > keptBefore ? withSharedRules(chart, live, listKeys) : chart), ...patch };
  }

  return widenNode(root, liveRoot, []);
}
