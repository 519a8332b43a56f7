import { asArray, isObject, sameJson, toNumber, type Json } from '../json.ts';
import { CEL_RULES, LIST_MAP_KEYS, LIST_TYPE } from './schema.ts';
import type { Schema } from './types.ts';

// Compares the validation keywords of two schema nodes, to tell whether the new one can reject what was valid.

type Tightens = (before: Json | undefined, after: Json) => boolean;

export const stringsIn = (value: Json | undefined): string[] =>
  asArray(value).filter((name) => typeof name === 'string');
/** Tells whether `items` has an item that `others` lacks. */
const hasExtra = (items: Json[], others: Json[]): boolean => items.some((a) => !others.some((b) => sameJson(a, b)));
/** Reduces CEL rules to the parts that decide whether a value passes. */
const celRules = (value: Json | undefined): Json[] =>
  asArray(value).map((entry) => (isObject(entry) ? [entry.rule ?? null, entry.optionalOldSelf === true] : null));

const lowered: Tightens = (before, after) => (toNumber(after) ?? Infinity) < (toNumber(before) ?? Infinity);
const raised: Tightens = (before, after) => (toNumber(after) ?? -Infinity) > (toNumber(before) ?? -Infinity);
const countRaised: Tightens = (before, after) => raised(before ?? 0, after);
const always: Tightens = () => true;

/** Tells for each keyword whether its new value can reject what was valid. */
const KEYWORDS: Readonly<Record<string, Tightens>> = {
  maximum: lowered,
  maxLength: lowered,
  maxItems: lowered,
  maxProperties: lowered,
  minimum: raised,
  minLength: countRaised,
  minItems: countRaised,
  minProperties: countRaised,
  exclusiveMaximum: always,
  exclusiveMinimum: always,
  multipleOf: always,
  uniqueItems: always,
  pattern: always,
  format: always,
  allOf: always,
  anyOf: always,
  oneOf: always,
  not: always,
  enum: (before, after) => before === undefined || hasExtra(asArray(before), asArray(after)),
  [CEL_RULES]: (before, after) => hasExtra(celRules(after), celRules(before)),
  [LIST_TYPE]: (_before, after) => after !== 'atomic',
  [LIST_MAP_KEYS]: (before, after) => hasExtra(asArray(before), asArray(after)),
  'x-kubernetes-map-type': () => false,
};

/** Tells whether Go leaves this value out when it stores a CRD. */
export function isOmittedByGo(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return value == null || value === false || value === '';
}

function keywordValue(schema: Schema, name: string): Json | undefined {
  // On an int-or-string, anyOf only spells that type out.
  const implied = name === 'anyOf' && schema['x-kubernetes-int-or-string'] === true;
  return implied || isOmittedByGo(schema[name]) ? undefined : schema[name];
}

const WHOLE_VALUE_KEYWORDS = ['allOf', 'anyOf', 'oneOf', 'not', 'enum', 'maxProperties', CEL_RULES];

/** Tells whether the node validates its value as a whole, so that a new field anywhere below can make it invalid. */
export const validatesWholeValue = (schema: Schema): boolean =>
  schema[LIST_TYPE] === 'set' || WHOLE_VALUE_KEYWORDS.some((name) => keywordValue(schema, name) !== undefined);

/** Lists the validation keywords that differ between two schema nodes. */
export function compareValidation(before: Schema, after: Schema): { keyword: string; tighter: boolean }[] {
  const changed: { keyword: string; tighter: boolean }[] = [];
  for (const name in KEYWORDS) {
    if (before[name] === after[name]) continue;
    const old = keywordValue(before, name);
    const next = keywordValue(after, name);
    if (!sameJson(old, next))
      changed.push({ keyword: name, tighter: next !== undefined && KEYWORDS[name]?.(old, next) === true });
  }
  return changed;
}

/** Lists the values that one enum has and the other lacks. The list is empty unless both schemas have an enum. */
export function valuesOnlyIn(schema: Schema, other: Schema): Json[] {
  const others = asArray(other.enum);
  return others.length > 0 ? asArray(schema.enum).filter((value) => hasExtra([value], others)) : [];
}

/** Tells how the values of two enums differ. `other` means that some values go and others come. */
export function compareEnums(before: Schema, after: Schema): 'fewer' | 'more' | 'other' | undefined {
  const gainsValues = valuesOnlyIn(after, before).length > 0;
  if (valuesOnlyIn(before, after).length > 0) return gainsValues ? 'other' : 'fewer';
  return gainsValues ? 'more' : undefined;
}
