import { InputError } from '../errors.ts';
import { isObject, own, setOwn, type Json, type JsonObject } from '../json.ts';
import { MAX_MERGED_VALUES } from './limits.ts';
import type { Chart } from './load.ts';

// Helm 4's CoalesceValues (pkg/chart/common/util/coalesce.go), down to which maps are shared and which nulls survive,
// because both can decide a condition.

function withoutNulls(map: JsonObject): JsonObject {
  for (const [key, value] of Object.entries(map)) {
    if (value === null) Reflect.deleteProperty(map, key);
    else if (isObject(value)) withoutNulls(value);
  }
  return map;
}

/** Fills what `values` lacks from `defaults`. Unless nulls are kept, a null removes the default and itself. */
function fill(values: JsonObject, defaults: JsonObject, keepNulls: boolean): void {
  const cancelled = Object.keys(values).filter((key) => values[key] === null);
  for (const key of cancelled) {
    if (!keepNulls && (own(defaults, key) ?? null) !== null) Reflect.deleteProperty(values, key);
    setOwn(defaults, key, null);
  }
  for (const [key, fallback] of Object.entries(defaults)) {
    const value = own(values, key);
    if (isObject(value) && isObject(fallback)) fill(value, fallback, keepNulls);
    else if (value === undefined && !cancelled.includes(key)) setOwn(values, key, fallback);
  }
}

function passGlobals(parent: JsonObject, child: JsonObject): void {
  const { global: from = {} } = parent;
  const { global: to = {} } = child;
  if (!isObject(from) || !isObject(to)) return;
  for (const [key, value] of Object.entries(from)) {
    const existing = own(to, key);
    if (!isObject(value)) {
      if (!isObject(existing)) setOwn(to, key, value);
    } else if (existing === undefined || isObject(existing)) {
      const merged = { ...value };
      if (existing) fill(merged, existing, true);
      setOwn(to, key, merged);
    }
  }
  child.global = to;
}

/** Merges chart defaults under values. One instance serves one chart, and bounds the work that its aliases multiply. */
export class Coalescer {
  #copied = 0;

  coalesce(chart: Chart, values: JsonObject): JsonObject {
    return this.#into(chart, this.#copy(values));
  }

  #copy(map: JsonObject): JsonObject {
    // Lists are never written to, so they can stay shared.
    const entries = Object.entries(map).map(([key, value]): [string, Json] => [
      key,
      isObject(value) ? this.#copy(value) : value,
    ]);
    this.#copied += entries.length + 1;
    if (this.#copied > MAX_MERGED_VALUES)
      throw new InputError('values.yaml: the values of the subcharts are too many to merge');
    return Object.fromEntries(entries);
  }

  #into(chart: Chart, values: JsonObject): JsonObject {
    const names = new Set(chart.subcharts.map(({ metadata }) => metadata.name));
    for (const [key, fallback] of Object.entries(this.#copy(chart.values))) {
      const value = own(values, key);
      if (value === null) Reflect.deleteProperty(values, key);
      else if (value === undefined && fallback !== null)
        setOwn(values, key, isObject(fallback) ? withoutNulls(fallback) : fallback);
      else if (isObject(value) && isObject(fallback))
        fill(value, names.has(key) ? fallback : withoutNulls(fallback), names.has(key));
    }
    for (const subchart of chart.subcharts) {
      const { name } = subchart.metadata;
      const section = Object.hasOwn(values, name) ? values[name] : {};
      if (!isObject(section)) throw new InputError(`the values key ${name} must be a map, because it names a subchart`);
      passGlobals(values, section);
      setOwn(values, name, this.#into(subchart, section));
    }
    return values;
  }
}
