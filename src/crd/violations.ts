import { RE2JS } from 're2js';
import { isObject, sameJson, toNumber, type Json, type JsonObject } from '../json.ts';
import { decode } from './decode.ts';
import { distinct, type Violation } from './findings.ts';
import { childOf, fits, formatPath, ITEMS, itemsOf, propertyOf, typeOf, VALUES, type Path } from './schema.ts';
import type { Schema } from './types.ts';
import { list } from './validation.ts';

function* broken(value: Json, schema: Schema): Generator<string> {
  if (value === null ? !schema.nullable : !fits(value, schema)) yield `type ${typeOf(schema)}`;
  if (list(schema.enum).length > 0 && !list(schema.enum).some((allowed) => sameJson(allowed, value))) yield 'enum';
  const sizes = {
    imum: toNumber(value),
    Length: typeof value === 'string' ? Array.from(value).length : undefined,
    Items: Array.isArray(value) ? value.length : undefined,
    Properties: isObject(value) ? Object.keys(value).length : undefined,
  };
  for (const [name, size] of Object.entries(sizes)) {
    const [min = -Infinity, max = Infinity] = [toNumber(schema[`min${name}`]), toNumber(schema[`max${name}`])];
    if (size !== undefined && size < min) yield `min${name} ${min}`;
    if (size !== undefined && size > max) yield `max${name} ${max}`;
  }
  const { pattern } = schema;
  if (typeof value === 'string' && typeof pattern === 'string' && !RE2JS.compile(pattern).matcher(value).find())
    yield `pattern ${pattern}`;
  const isSet = schema['x-kubernetes-list-type'] === 'set' && Array.isArray(value);
  if (isSet && new Set(value.map((item) => JSON.stringify(item))).size < value.length)
    yield 'x-kubernetes-list-type set';
}

function* failures(value: Json, schema: Schema, path: Path, place: string): Generator<[Path, string, string]> {
  for (const rule of broken(value, schema)) yield [path, place, rule];
  if (Array.isArray(value)) {
    for (const [i, item] of value.entries()) yield* failures(item, itemsOf(schema), [...path, ITEMS], `${place}/${i}`);
  } else if (isObject(value)) {
    for (const key of list(schema.required))
      if (typeof key === 'string' && !Object.hasOwn(value, key)) yield [[...path, key], `${place}/${key}`, 'required'];
    for (const [key, item] of Object.entries(value)) {
      const child = childOf(schema, key);
      if (child) yield* failures(item, child, [...path, propertyOf(schema, key) ? key : VALUES], `${place}/${key}`);
    }
  }
}

/** Made once for a change of `rootSchema`, and run for each object. Without `before`, every violation counts. */
export function newViolations(
  version: string,
  before: Schema | undefined,
  after: Schema,
): (object: JsonObject) => Violation[] {
  return (object) => {
    const under = (schema: Schema): [Path, string, string][] => [...failures(decode(object, schema), schema, [], '')];
    const old = new Set(before && under(before).map(([, place]) => place));
    const fresh = under(after).filter(([, place]) => !old.has(place));
    return distinct(fresh.map(([path, , rule]) => ({ path: formatPath(version, path), rule, kind: 'invalid' })));
  };
}
