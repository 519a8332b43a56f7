import { isObject, sameJson, toNumber, type Json } from '../json.ts';
import { CEL_RULES, LIST_MAP_KEYS, LIST_TYPE } from './schema.ts';
import type { Schema } from './types.ts';

type Tightens = (before: Json | undefined, after: Json) => boolean;

export const list = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);
export const names = (value: Json | undefined): string[] => list(value).filter((name) => typeof name === 'string');
const lacks = (from: Json[], within: Json[]): boolean => from.some((a) => !within.some((b) => sameJson(a, b)));
const rules = (value: Json | undefined): Json[] =>
  list(value).map((entry) => (isObject(entry) ? [entry.rule ?? null, entry.optionalOldSelf === true] : null));

const lowered: Tightens = (before, after) => (toNumber(after) ?? Infinity) < (toNumber(before) ?? Infinity);
const raised: Tightens = (before, after) => (toNumber(after) ?? -Infinity) > (toNumber(before) ?? -Infinity);
const countRaised: Tightens = (before, after) => raised(before ?? 0, after);
const always: Tightens = () => true;

/** For each keyword, whether giving it a new value can reject what was valid. */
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
  enum: (before, after) => before === undefined || lacks(list(before), list(after)),
  [CEL_RULES]: (before, after) => lacks(rules(after), rules(before)),
  [LIST_TYPE]: (_before, after) => after !== 'atomic',
  [LIST_MAP_KEYS]: (before, after) => lacks(list(before), list(after)),
  'x-kubernetes-map-type': () => false,
};

/** What Go leaves out when it stores a CRD. */
export function isBlank(value: unknown): boolean {
  return (
    value === undefined ||
    value === null ||
    value === false ||
    value === '' ||
    (Array.isArray(value) && value.length === 0)
  );
}

function keyword(schema: Schema, name: string): Json | undefined {
  // On an int-or-string, anyOf only spells that type out.
  const implied = name === 'anyOf' && schema['x-kubernetes-int-or-string'] === true;
  return implied || isBlank(schema[name]) ? undefined : schema[name];
}

const SPANNING = ['allOf', 'anyOf', 'oneOf', 'not', 'enum', 'maxProperties', CEL_RULES];

/** Whether a field that appears somewhere below this node can make it invalid. */
export const spansFields = (schema: Schema): boolean =>
  schema[LIST_TYPE] === 'set' || SPANNING.some((name) => keyword(schema, name) !== undefined);

/** The validation keywords that differ between two schema nodes. */
export function compareValidation(before: Schema, after: Schema): { keyword: string; tighter: boolean }[] {
  const changed: { keyword: string; tighter: boolean }[] = [];
  for (const name in KEYWORDS) {
    if (before[name] === after[name]) continue;
    const [old, next] = [keyword(before, name), keyword(after, name)];
    if (!sameJson(old, next))
      changed.push({ keyword: name, tighter: next !== undefined && KEYWORDS[name]?.(old, next) === true });
  }
  return changed;
}

/** How the values of two enums differ, if both nodes have one. */
export function compareEnums(before: Schema, after: Schema): 'fewer' | 'more' | 'other' | undefined {
  const [was, is] = [list(before.enum), list(after.enum)];
  if (was.length === 0 || is.length === 0) return undefined;
  return lacks(was, is) ? (lacks(is, was) ? 'other' : 'fewer') : lacks(is, was) ? 'more' : undefined;
}
