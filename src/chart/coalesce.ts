import { InputError } from '../errors.ts';
import { isObject, own, setOwn, type JsonObject } from '../json.ts';
import { MAX_MERGED_VALUES, meter } from './limits.ts';
import type { Chart } from './load.ts';

// Mirrors Helm 4's CoalesceValues (pkg/chart/common/util/coalesce.go), down to which maps are shared and which nulls
// survive, because both can decide a subchart's condition.

/** Counts values that are about to be merged, and throws once they are too many. */
type CountValues = (values: number) => void;

function copyMaps(map: JsonObject): JsonObject {
  const result: JsonObject = {};
  for (const key of Object.keys(map)) {
    const value = map[key] ?? null;
    // Lists are never written to, so they can stay shared.
    setOwn(result, key, isObject(value) ? copyMaps(value) : value);
  }
  return result;
}

function removeNulls(map: JsonObject): JsonObject {
  for (const [key, value] of Object.entries(map)) {
    if (value === null) Reflect.deleteProperty(map, key);
    else if (isObject(value)) removeNulls(value);
  }
  return map;
}

/** Fills what `values` lacks from `defaults`. Unless nulls are kept, a null removes the default and itself. */
function fillDefaults(values: JsonObject, defaults: JsonObject, keepNulls: boolean, count: CountValues): void {
  const keys = Object.keys(values);
  count(Math.max(keys.length, Object.keys(defaults).length));
  const cancelled = new Set(keys.filter((key) => values[key] === null));
  for (const key of cancelled) {
    if (!keepNulls && (own(defaults, key) ?? null) !== null) Reflect.deleteProperty(values, key);
    setOwn(defaults, key, null);
  }
  for (const [key, fallback] of Object.entries(defaults)) {
    const value = own(values, key);
    if (isObject(value) && isObject(fallback)) fillDefaults(value, fallback, keepNulls, count);
    else if (value === undefined && !cancelled.has(key)) setOwn(values, key, fallback);
  }
}

/** Returns how many values `passGlobals` copies. Maps below the second level stay shared. */
function countGlobals({ global }: JsonObject): number {
  const values = isObject(global) ? Object.values(global) : [];
  return values.reduce((sum: number, value) => sum + 1 + (isObject(value) ? Object.keys(value).length : 0), 0);
}

/** Lays the parent's `global` values over those of a subchart. */
function passGlobals(parent: JsonObject, child: JsonObject, count: CountValues): void {
  const { global: from = {} } = parent;
  const { global: to = {} } = child;
  if (!isObject(from) || !isObject(to)) return;
  for (const [key, value] of Object.entries(from)) {
    const existing = own(to, key);
    if (!isObject(value)) {
      if (!isObject(existing)) setOwn(to, key, value);
    } else if (existing === undefined || isObject(existing)) {
      const merged = { ...value };
      if (existing) fillDefaults(merged, existing, true, count);
      setOwn(to, key, merged);
    }
  }
  child.global = to;
}

/** Merges chart defaults under values. One instance serves one chart, and bounds the work that its aliases multiply. */
export class Coalescer {
  readonly #meter = meter(
    MAX_MERGED_VALUES,
    `the values of the subcharts are too many to merge: over the limit of ${MAX_MERGED_VALUES} values`,
  );
  readonly #count: CountValues = (values) => this.#meter(values, 'values.yaml');

  coalesce(chart: Chart, values: JsonObject): JsonObject {
    // Counting takes a fraction of the time of copying, and no memory.
    this.#countMap(values);
    this.#countDefaults(chart);
    return this.#mergeDefaults(chart, copyMaps(values));
  }

  #countMap(map: JsonObject): void {
    const keys = Object.keys(map);
    this.#count(keys.length + 1);
    for (const key of keys) if (isObject(map[key])) this.#countMap(map[key]);
  }

  #countDefaults({ values, subcharts }: Chart): void {
    this.#countMap(values);
    for (const subchart of subcharts) this.#countDefaults(subchart);
  }

  #mergeDefaults(chart: Chart, values: JsonObject): JsonObject {
    const names = new Set(chart.subcharts.map(({ metadata }) => metadata.name));
    for (const [key, fallback] of Object.entries(copyMaps(chart.values))) {
      const value = own(values, key);
      if (value === null) Reflect.deleteProperty(values, key);
      else if (value === undefined && fallback !== null)
        setOwn(values, key, isObject(fallback) ? removeNulls(fallback) : fallback);
      else if (isObject(value) && isObject(fallback))
        fillDefaults(value, names.has(key) ? fallback : removeNulls(fallback), names.has(key), this.#count);
    }
    if (names.size > 0) this.#count(chart.subcharts.length * countGlobals(values));
    for (const subchart of chart.subcharts) {
      const { name } = subchart.metadata;
      const section = Object.hasOwn(values, name) ? values[name] : {};
      if (!isObject(section)) throw new InputError(`the values key ${name} must be a map, because it names a subchart`);
      passGlobals(values, section, this.#count);
      setOwn(values, name, this.#mergeDefaults(subchart, section));
    }
    return values;
  }
}

/** Mirrors reuseValues in helm: pkg/action/upgrade.go. The earlier values also replace the chart's defaults. */
export function reuseValues(
  given: JsonObject,
  earlier: JsonObject,
  earlierDefaults: JsonObject,
): { values: JsonObject; defaults: JsonObject } {
  const values = copyMaps(given);
  const defaults = copyMaps(earlier);
  fillDefaults(values, copyMaps(earlier), false, () => undefined);
  fillDefaults(defaults, removeNulls(copyMaps(earlierDefaults)), false, () => undefined);
  return { values, defaults };
}
