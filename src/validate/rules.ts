// Turns the CEL rules of a schema node (`x-kubernetes-validations`) into checks, and converts values for those rules.
import { Optional } from '@marcbachmann/cel-js';
import { spend } from './budget.ts';
import { durationOf, parseTimestamp } from './cel/time.ts';
import { toCel, unorderedLists } from './cel/values.ts';
import { Cel } from './cel/cel.ts';
import { asArray, isObject, toNumber, type Json, type JsonObject } from '../json.ts';
import { MEASURES } from './cel/measures.ts';
import { NETWORK } from './cel/network.ts';
import { TEXT } from './cel/text.ts';
import { parseLaxDuration } from './formats.ts';
import { oneLine, type Check } from './keywords.ts';
import {
  KEEP_EVERYTHING,
  CEL_RULES,
  childOf,
  isResource,
  itemsOf,
  LIST_MAP_KEYS,
  LIST_TYPE,
  propertyOf,
} from '../crd/schema.ts';
import type { Schema } from '../crd/types.ts';
import { stringsIn } from '../crd/compare-keywords.ts';

const cel = new Cel(['self', 'oldSelf'], NETWORK, MEASURES, TEXT);

const RESERVED =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
const ESCAPES: Readonly<Record<string, string>> = { __: 'underscores', '.': 'dot', '-': 'dash', '/': 'slash' };

/** Returns a property's name as a rule must spell it, as in `max__dash__size` for `max-size`. */
const escapeProperty = (key: string): string =>
  RESERVED.test(key) ? `__${key}__` : key.replace(/__|[./-]/g, (part) => `__${ESCAPES[part] ?? ''}__`);

function typedString(text: string, format: Json | undefined): unknown {
  if (format === 'byte') return Uint8Array.from(Buffer.from(text, 'base64'));
  if (format === 'date' || format === 'date-time')
    return parseTimestamp(format === 'date' ? `${text}T00:00:00Z` : text);
  const nanos = format === 'duration' ? parseLaxDuration(text) : undefined;
  return nanos === undefined ? undefined : durationOf(nanos);
}

function typedList(items: Json[], schema: Schema): unknown[] {
  const itemSchema = itemsOf(schema);
  const keys = stringsIn(schema[LIST_MAP_KEYS]);
  const result = items.map((item) => typedValue(item, itemSchema));
  if (schema[LIST_TYPE] === 'set') unorderedLists.set(result, (item) => item);
  if (schema[LIST_TYPE] === 'map')
    unorderedLists.set(result, (item) => keys.map((key): unknown => item instanceof Map && item.get(key)));
  return result;
}

function typedObject(object: JsonObject, schema: Schema): Map<string, unknown> {
  const result = new Map<string, unknown>();
  for (const [key, value] of Object.entries(object)) {
    // Of a resource's metadata, a rule sees only the name.
    if (key === 'metadata' && isResource(schema) && isObject(value)) {
      result.set(key, new Map(Object.entries(value).filter(([name]) => name === 'name' || name === 'generateName')));
      continue;
    }
    const property = propertyOf(schema, key);
    // To a rule, a property that is null is absent.
    if (property && value === null) continue;
    result.set(key, typedValue(value, property ?? childOf(schema, key) ?? KEEP_EVERYTHING));
    if (property) result.set(escapeProperty(key), result.get(key));
  }
  return result;
}

/** Each object is converted once, however many rules see it. That is safe because `decode` shares no object. */
const converted = new WeakMap<object, unknown>();

/** Converts a value to the CEL types that its schema gives it (apiserver: pkg/cel/common). */
function typedValue(value: Json, schema: Schema): unknown {
  spend(1);
  if (typeof value === 'string' && schema.format) spend(value.length / 4);
  if (typeof value === 'string') return typedString(value, schema.format) ?? value;
  if (!Array.isArray(value) && !isObject(value))
    return (schema.type === 'number' ? toNumber(value) : undefined) ?? toCel(value);
  if (!converted.has(value))
    converted.set(value, Array.isArray(value) ? typedList(value, schema) : typedObject(value, schema));
  return converted.get(value);
}

/** Matches CEL's strings and comments. An unclosed string runs to the end, so that no text is scanned twice. */
const NOT_CODE = /\b[bB]?[rR]('{3}|"{3}|'|").*?(?:\1|$)|('{3}|"{3}|'|")(?:\\.?|[^\\])*?(?:\2|$)|\/\/[^\n]*/gs;
/** A transition rule is one that uses `oldSelf`. */
const isTransitionRule = (rule: string): boolean =>
  rule.includes('oldSelf') && /(?<![\w.])oldSelf\b/.test(rule.slice(0, 20_000).replace(NOT_CODE, ''));

/** Returns the node's CEL rules that apply to a new object. A transition rule applies only with `optionalOldSelf`. */
export function celChecks(schema: Schema): Check[] {
  return asArray(schema[CEL_RULES]).flatMap((entry): Check[] => {
    const { rule, message, optionalOldSelf } = isObject(entry) ? entry : {};
    if (typeof rule !== 'string' || rule.trim() === '') return [];
    if (optionalOldSelf !== true && isTransitionRule(rule)) return [];
    const condition = cel.compile(rule);
    const passes = (value: Json): boolean | undefined =>
      value === null || condition({ self: typedValue(value, schema), oldSelf: Optional.none() });
    const explanation = typeof message === 'string' && message.trim() ? ` (${oneLine(message)})` : '';
    return [{ rule: `rule ${oneLine(rule)}${explanation}`, expression: rule, passes }];
  });
}
