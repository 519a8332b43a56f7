import { Optional } from '@marcbachmann/cel-js';
import { spend } from '../../budget.ts';
import { durationOf, parseTimestamp } from '../../cel/time.ts';
import { toCel, unordered } from '../../cel/values.ts';
import { Cel } from '../../cel/cel.ts';
import { isObject, toNumber, type Json, type JsonObject } from '../../json.ts';
import { MEASURES } from './cel-measures.ts';
import { NETWORK } from './cel-network.ts';
import { TEXT } from './cel-text.ts';
import { parseLaxDuration } from './formats.ts';
import { oneLine, type Check } from './keywords.ts';
import { ANYTHING, CEL_RULES, childOf, isResource, itemsOf, LIST_MAP_KEYS, LIST_TYPE, propertyOf } from '../schema.ts';
import type { Schema } from '../types.ts';
import { list, names } from '../validation.ts';

const cel = new Cel(['self', 'oldSelf'], NETWORK, MEASURES, TEXT);

const RESERVED =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
const ESCAPES: Readonly<Record<string, string>> = { __: 'underscores', '.': 'dot', '-': 'dash', '/': 'slash' };

/** How a rule spells a property. */
const escape = (key: string): string =>
  RESERVED.test(key) ? `__${key}__` : key.replace(/__|[./-]/g, (part) => `__${ESCAPES[part] ?? ''}__`);

function typedString(text: string, format: Json | undefined): unknown {
  if (format === 'byte') return Uint8Array.from(Buffer.from(text, 'base64'));
  if (format === 'date' || format === 'date-time')
    return parseTimestamp(format === 'date' ? `${text}T00:00:00Z` : text);
  const nanos = format === 'duration' ? parseLaxDuration(text) : undefined;
  return nanos === undefined ? undefined : durationOf(nanos);
}

function typedList(items: Json[], schema: Schema): unknown[] {
  const [itemSchema, keys] = [itemsOf(schema), names(schema[LIST_MAP_KEYS])];
  const result = items.map((item) => typed(item, itemSchema));
  if (schema[LIST_TYPE] === 'set') unordered.set(result, (item) => item);
  if (schema[LIST_TYPE] === 'map')
    unordered.set(result, (item) => keys.map((key): unknown => item instanceof Map && item.get(key)));
  return result;
}

function typedObject(object: JsonObject, schema: Schema): Map<string, unknown> {
  const result = new Map<string, unknown>();
  for (const [key, value] of Object.entries(object)) {
    if (key === 'metadata' && isResource(schema) && isObject(value)) {
      result.set(key, new Map(Object.entries(value).filter(([name]) => name === 'name' || name === 'generateName')));
      continue;
    }
    const property = propertyOf(schema, key);
    // To a rule, a property that is null is absent.
    if (property && value === null) continue;
    result.set(key, typed(value, property ?? childOf(schema, key) ?? ANYTHING));
    if (property) result.set(escape(key), result.get(key));
  }
  return result;
}

/** Each object is converted once, however many rules see it. `decode` gives every place an object of its own. */
const converted = new WeakMap<object, unknown>();

/** The value with the types that the schema gives it (apiserver: pkg/cel/common). */
function typed(value: Json, schema: Schema): unknown {
  spend(1);
  if (typeof value === 'string' && schema.format) spend(value.length / 4);
  if (typeof value === 'string') return typedString(value, schema.format) ?? value;
  if (!Array.isArray(value) && !isObject(value))
    return (schema.type === 'number' ? toNumber(value) : undefined) ?? toCel(value);
  if (!converted.has(value))
    converted.set(value, Array.isArray(value) ? typedList(value, schema) : typedObject(value, schema));
  return converted.get(value);
}

/** Strings and comments. One that is not closed runs to the end, so that no text is read twice. */
const NOT_CODE = /\b[bB]?[rR]('{3}|"{3}|'|").*?(?:\1|$)|('{3}|"{3}|'|")(?:\\.?|[^\\])*?(?:\2|$)|\/\/[^\n]*/gs;
const isTransition = (rule: string): boolean =>
  rule.includes('oldSelf') && /(?<![\w.])oldSelf\b/.test(rule.slice(0, 20_000).replace(NOT_CODE, ''));

/** The CEL rules of a node that apply to a new object. One about `oldSelf` does so only if that is optional. */
export function rulesOf(schema: Schema): Check[] {
  return list(schema[CEL_RULES]).flatMap((entry): Check[] => {
    const { rule, message, optionalOldSelf } = isObject(entry) ? entry : {};
    if (typeof rule !== 'string' || rule.trim() === '' || (optionalOldSelf !== true && isTransition(rule))) return [];
    const condition = cel.compile(rule);
    const passes = (value: Json): boolean | undefined =>
      value === null || condition({ self: typed(value, schema), oldSelf: Optional.none() });
    const words = typeof message === 'string' && message.trim() ? ` (${oneLine(message)})` : '';
    return [{ rule: `rule ${oneLine(rule)}${words}`, expression: rule, passes }];
  });
}
