// Turns the validation keywords of one schema node, such as `maxLength` and `enum`, into checks of a value.
import { RE2JSSyntaxException } from 're2js';
import { spend } from './budget.ts';
import { asArray, isExactInteger, isObject, own, toNumber, type Json } from '../json.ts';
import { matches, PatternTooLarge } from './regex.ts';
import { formatNamed } from './formats.ts';
import { hasSchemaType, LIST_MAP_KEYS, LIST_TYPE, typeOf } from '../crd/schema.ts';
import type { Schema } from '../crd/types.ts';
import { stringsIn } from '../crd/compare-keywords.ts';

/** One thing that a schema node asks of its value. */
export interface Check {
  /** Describes the check in words from the schema alone, as in `maxLength 5`. */
  readonly rule: string;
  /** Returns undefined if the check cannot be evaluated here. */
  readonly passes: (value: Json) => boolean | undefined;
  /** The field to blame for a failure, if that is not the value as a whole. */
  readonly field?: string;
  /** The check is one that server-side apply makes, and validation does not. */
  readonly forApply?: boolean;
  /** The text of a CEL rule. */
  readonly expression?: string;
  /** Only Kubernetes 1.36 and later make this check. */
  readonly isNumberRange?: boolean;
}

/** Identifies a check among those of one node. A CEL rule keeps its identity when only its message changes. */
export const checkId = ({ rule, expression }: Check): string => expression ?? rule;

const MAX_LINE_LENGTH = 200;

/** Shortens a pattern, a rule or a message of a schema to one line for a report. */
export function oneLine(text: string): string {
  const line = text.trim().replace(/\s+/g, ' ');
  return line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH).toWellFormed()}…` : line;
}

// Each of the next four functions makes a check for one type of value. A value of any other type passes.

const stringCheck = (rule: string, test: (text: string) => boolean | undefined): Check => ({
  rule,
  passes: (value) => {
    if (typeof value !== 'string') return true;
    spend(value.length / 4);
    return test(value);
  },
});

const listCheck = (rule: string, test: (items: Json[]) => boolean): Check => ({
  rule,
  passes: (value) => {
    if (!Array.isArray(value)) return true;
    spend(value.length);
    return test(value);
  },
});

/** A 64-bit integer is tested as a BigInt, which JavaScript compares with a double exactly. */
export const numberCheck = (rule: string, test: (number: number | bigint) => boolean): Check => ({
  rule,
  passes: (value) => (isExactInteger(value) ? test(BigInt(value.rawJSON)) : typeof value !== 'number' || test(value)),
});

export const fieldCheck = (field: string, rule: string, test: (value: Json | undefined) => boolean): Check => ({
  rule,
  field,
  passes: (value) => !isObject(value) || test(own(value, field)),
});

/** Returns a text that is the same for equal values, whatever the order of their keys. */
function canonicalText(value: Json | undefined): string {
  spend(1);
  if (Array.isArray(value)) return `[${value.map(canonicalText).join()}]`;
  if (typeof value === 'string') spend(value.length / 10);
  if (!isObject(value)) return value === undefined ? '' : JSON.stringify(value);
  return `{${Object.keys(value)
    .sort()
    .map((key) => JSON.stringify(key) + canonicalText(value[key]))
    .join()}}`;
}

/** Server-side apply knows only one kind of number, and does not look into an int-or-string. */
function typeForApply(type: string): string {
  if (type === 'integer') return 'number';
  return type === 'int-or-string' ? 'any' : type;
}

function typeChecks(schema: Schema): Check[] {
  const type = typeOf(schema);
  if (type === 'any') return [];
  const passes = (value: Json): boolean => (value === null ? schema.nullable === true : hasSchemaType(value, schema));
  const applySchema = { type: typeForApply(type) };
  return [
    { rule: `type ${type}`, passes },
    // Server-side apply accepts null for every type.
    { rule: `type ${type}`, forApply: true, passes: (value) => value === null || hasSchemaType(value, applySchema) },
  ];
}

function enumChecks(schema: Schema): Check[] {
  const allowed = new Set(asArray(schema.enum).map(canonicalText));
  // The API server rejects null even if the enum lists it.
  return allowed.size > 0
    ? [{ rule: 'enum', passes: (value) => value !== null && allowed.has(canonicalText(value)) }]
    : [];
}

/** Charges the budget for measuring a value, and passes the size on. */
function chargedSize(size: number, unitsPerStep: number): number {
  spend(size / unitsPerStep);
  return size;
}

/** Measures a value for `minLength`, `maxItems` and the like. A value of another type has no size. */
const SIZES: Readonly<Record<string, (value: Json) => number | undefined>> = {
  Length: (value) => (typeof value === 'string' ? chargedSize(Array.from(value).length, 10) : undefined),
  Items: (value) => (Array.isArray(value) ? value.length : undefined),
  Properties: (value) => (isObject(value) ? chargedSize(Object.keys(value).length, 0.5) : undefined),
};

function* sizeChecks(schema: Schema): Generator<Check> {
  for (const [name, sizeOf] of Object.entries(SIZES)) {
    const min = toNumber(schema[`min${name}`]);
    const max = toNumber(schema[`max${name}`]);
    if (min) yield { rule: `min${name} ${min}`, passes: (value) => (sizeOf(value) ?? min) >= min };
    if (max !== undefined) yield { rule: `max${name} ${max}`, passes: (value) => (sizeOf(value) ?? max) <= max };
  }
}

function isMultiple(number: number | bigint, factor: number): boolean {
  const quotient = Number(number) / factor;
  const isWhole = typeof number === 'bigint' || Number.isInteger(number);
  if (!isWhole) return Math.abs(quotient - Math.round(quotient)) <= 1e-9 * Math.abs(quotient);
  return factor >= 1 && BigInt(number) % BigInt(Math.trunc(factor)) === 0n;
}

function* numberChecks(schema: Schema): Generator<Check> {
  const min = toNumber(schema.minimum);
  const max = toNumber(schema.maximum);
  const factor = toNumber(schema.multipleOf);
  // When the value is a whole number, the API server cuts the fraction off the bound.
  const effectiveBound = (bound: number, n: number | bigint): number =>
    Number.isInteger(Number(n)) ? Math.trunc(bound) : bound;
  if (min !== undefined) {
    yield schema.exclusiveMinimum
      ? numberCheck(`exclusiveMinimum ${min}`, (n) => n > effectiveBound(min, n))
      : numberCheck(`minimum ${min}`, (n) => n >= effectiveBound(min, n));
  }
  if (max !== undefined) {
    yield schema.exclusiveMaximum
      ? numberCheck(`exclusiveMaximum ${max}`, (n) => n < effectiveBound(max, n))
      : numberCheck(`maximum ${max}`, (n) => n <= effectiveBound(max, n));
  }
  if (factor !== undefined) yield numberCheck(`multipleOf ${factor}`, (n) => isMultiple(n, factor));
}

function patternCheck(pattern: string): Check {
  let isUsable = true;
  return stringCheck(`pattern ${oneLine(pattern)}`, (text) => {
    try {
      return isUsable ? matches(text, pattern) : undefined;
    } catch (error) {
      if (!(error instanceof RE2JSSyntaxException || error instanceof PatternTooLarge)) throw error;
      isUsable = false;
      return undefined;
    }
  });
}

function* stringChecks({ pattern, format, type }: Schema): Generator<Check> {
  if (typeof pattern === 'string' && pattern !== '') yield patternCheck(pattern);
  if (typeof format !== 'string' || (type && type !== 'string')) return;
  const test = formatNamed(format);
  if (test) yield stringCheck(`format ${format}`, test);
}

function* listChecks(schema: Schema): Generator<Check> {
  const type = schema[LIST_TYPE];
  const keys = stringsIn(schema[LIST_MAP_KEYS]);
  if (type !== 'set' && type !== 'map') return;
  const rule = `${LIST_TYPE} ${type}`;
  const keyOf = (item: Json): string =>
    type === 'set'
      ? canonicalText(item)
      : keys.map((key) => canonicalText(isObject(item) ? own(item, key) : undefined)).join();
  yield listCheck(rule, (items) => new Set(items.map(keyOf)).size === items.length);
  // Server-side apply tracks each item by a key: its scalar value in a set, and its key fields in a map.
  const hasKey = (item: Json): boolean =>
    type === 'set'
      ? item !== null && !Array.isArray(item) && !isObject(item)
      : isObject(item) && keys.some((key) => Object.hasOwn(item, key));
  yield { ...listCheck(rule, (items) => items.every(hasKey)), forApply: true };
}

function* objectChecks(schema: Schema): Generator<Check> {
  for (const key of stringsIn(schema.required)) yield fieldCheck(key, 'required', (value) => value !== undefined);
}

/** Returns the checks of a node's own value. CEL rules and the keywords that hold other schemas are not among them. */
export const keywordChecks = (schema: Schema): Check[] =>
  [typeChecks, enumChecks, sizeChecks, numberChecks, stringChecks, listChecks, objectChecks].flatMap((make) => [
    ...make(schema),
  ]);
