import { RE2JSSyntaxException } from 're2js';
import { spend } from '../../budget.ts';
import { isExactInteger, isObject, own, toNumber, type Json } from '../../json.ts';
import { matches, PatternTooLarge } from '../../regex.ts';
import { formatNamed } from './formats.ts';
import { fits, LIST_MAP_KEYS, LIST_TYPE, typeOf } from '../schema.ts';
import type { Schema } from '../types.ts';
import { list, names } from '../validation.ts';

/** One thing that a schema node asks of its value. */
export interface Check {
  readonly rule: string;
  /** Undefined if that cannot be told. */
  readonly passes: (value: Json) => boolean | undefined;
  /** The field of the value that is at fault. */
  readonly field?: string;
  /** It is server-side apply that asks, and not validation. */
  readonly forApply?: boolean;
  /** The text of a CEL rule. */
  readonly expression?: string;
}

const MAX_WORDS = 200;

/** A schema's text, fit for a finding. */
export function oneLine(text: string): string {
  const line = text.trim().replace(/\s+/g, ' ');
  return line.length > MAX_WORDS ? `${line.slice(0, MAX_WORDS).toWellFormed()}…` : line;
}

const ofStrings = (rule: string, test: (text: string) => boolean | undefined): Check => ({
  rule,
  passes: (value) => typeof value !== 'string' || (spend(value.length / 4), test(value)),
});
const ofLists = (rule: string, test: (items: Json[]) => boolean): Check => ({
  rule,
  passes: (value) => !Array.isArray(value) || (spend(value.length), test(value)),
});
/** JavaScript compares a BigInt with a double exactly. */
const ofNumbers = (rule: string, test: (number: number | bigint) => boolean): Check => ({
  rule,
  passes: (value) => (isExactInteger(value) ? test(BigInt(value.rawJSON)) : typeof value !== 'number' || test(value)),
});
export const ofField = (field: string, rule: string, test: (value: Json | undefined) => boolean): Check => ({
  rule,
  field,
  passes: (value) => !isObject(value) || test(own(value, field)),
});

/** The same text for equal values. */
function identityOf(value: Json | undefined): string {
  spend(1);
  if (Array.isArray(value)) return `[${value.map(identityOf).join()}]`;
  if (typeof value === 'string') spend(value.length / 10);
  if (!isObject(value)) return value === undefined ? '' : JSON.stringify(value);
  return `{${Object.keys(value)
    .sort()
    .map((key) => JSON.stringify(key) + identityOf(value[key]))
    .join()}}`;
}

function typeChecks(schema: Schema): Check[] {
  const type = typeOf(schema);
  if (type === 'any') return [];
  const passes = (value: Json): boolean => (value === null ? schema.nullable === true : fits(value, schema));
  // Server-side apply takes null for anything, knows one kind of number, and does not look into an int-or-string.
  const loose = { type: type === 'integer' ? 'number' : type === 'int-or-string' ? 'any' : type };
  return [
    { rule: `type ${type}`, passes },
    { rule: `type ${type}`, forApply: true, passes: (value) => value === null || fits(value, loose) },
  ];
}

function enumChecks(schema: Schema): Check[] {
  const allowed = new Set(list(schema.enum).map(identityOf));
  // The server finds null in no enum.
  return allowed.size > 0
    ? [{ rule: 'enum', passes: (value) => value !== null && allowed.has(identityOf(value)) }]
    : [];
}

const paid = (size: number, perStep = 0.5): number => (spend(size / perStep), size);

const SIZES: Readonly<Record<string, (value: Json) => number | undefined>> = {
  Length: (value) => (typeof value === 'string' ? paid(Array.from(value).length, 10) : undefined),
  Items: (value) => (Array.isArray(value) ? value.length : undefined),
  Properties: (value) => (isObject(value) ? paid(Object.keys(value).length) : undefined),
};

function* sizeChecks(schema: Schema): Generator<Check> {
  for (const [name, sizeOf] of Object.entries(SIZES)) {
    const [min, max] = [toNumber(schema[`min${name}`]), toNumber(schema[`max${name}`])];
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
  const [min, max, factor] = [schema.minimum, schema.maximum, schema.multipleOf].map(toNumber);
  // For a whole number, the server cuts the fraction off a bound.
  const seen = (bound: number, n: number | bigint): number => (Number.isInteger(Number(n)) ? Math.trunc(bound) : bound);
  if (min !== undefined) {
    yield schema.exclusiveMinimum
      ? ofNumbers(`exclusiveMinimum ${min}`, (n) => n > seen(min, n))
      : ofNumbers(`minimum ${min}`, (n) => n >= seen(min, n));
  }
  if (max !== undefined) {
    yield schema.exclusiveMaximum
      ? ofNumbers(`exclusiveMaximum ${max}`, (n) => n < seen(max, n))
      : ofNumbers(`maximum ${max}`, (n) => n <= seen(max, n));
  }
  if (factor !== undefined) yield ofNumbers(`multipleOf ${factor}`, (n) => isMultiple(n, factor));
}

function patternCheck(pattern: string): Check {
  let isUsable = true;
  return ofStrings(`pattern ${oneLine(pattern)}`, (text) => {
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
  const test = typeof format === 'string' && (!type || type === 'string') && formatNamed(format);
  if (test) yield ofStrings(`format ${format}`, test);
}

function* listChecks(schema: Schema): Generator<Check> {
  const [type, keys] = [schema[LIST_TYPE], names(schema[LIST_MAP_KEYS])];
  if (type !== 'set' && type !== 'map') return;
  const rule = `${LIST_TYPE} ${type}`;
  const keyOf = (item: Json): string =>
    type === 'set'
      ? identityOf(item)
      : keys.map((key) => identityOf(isObject(item) ? own(item, key) : undefined)).join();
  yield ofLists(rule, (items) => new Set(items.map(keyOf)).size === items.length);
  const isNameable = (item: Json): boolean =>
    type === 'set'
      ? item !== null && !Array.isArray(item) && !isObject(item)
      : isObject(item) && keys.some((key) => Object.hasOwn(item, key));
  yield { ...ofLists(rule, (items) => items.every(isNameable)), forApply: true };
}

function* objectChecks(schema: Schema): Generator<Check> {
  for (const key of names(schema.required)) yield ofField(key, 'required', (value) => value !== undefined);
}

/** What a node asks of its own value, but for CEL and for the keywords that hold other schemas. */
export const checksOf = (schema: Schema): Check[] =>
  [typeChecks, enumChecks, sizeChecks, numberChecks, stringChecks, listChecks, objectChecks].flatMap((make) => [
    ...make(schema),
  ]);
