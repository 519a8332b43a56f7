import { isObject, own, toNumber, type Json, type JsonObject } from '../json.ts';
import type { CrdSpec, CrdVersion, Schema } from './types.ts';

// Reads a CRD's schema as the API server does when it decides which fields to keep
// (apiextensions-apiserver: pkg/apiserver/schema/pruning/algorithm.go).

export const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
export const EMBEDDED = 'x-kubernetes-embedded-resource';
export const LIST_TYPE = 'x-kubernetes-list-type';
export const LIST_MAP_KEYS = 'x-kubernetes-list-map-keys';
export const CEL_RULES = 'x-kubernetes-validations';

/** The schema that keeps every value. */
export const KEEP_EVERYTHING: Schema = { [PRESERVE]: true, nullable: true };
/** Stands in where the API server has no schema. The server then keeps scalars, and empties maps. */
const UNSPECIFIED: Schema = { nullable: true };

/** The API server keeps these fields of a resource, whatever the schema says. */
export const RESOURCE_FIELDS: ReadonlySet<string> = new Set(['apiVersion', 'kind', 'metadata']);

export const ITEMS = Symbol('each item of a list');
export const VALUES = Symbol('each value of a map');
export type Path = readonly (string | typeof ITEMS | typeof VALUES)[];

function formatStep(step: Path[number]): string {
  if (step === ITEMS) return '[]';
  return step === VALUES ? '.*' : `.${step}`;
}

/** Writes a path for people, as in `v1alpha1.status.cells[].templateHash` and `v1.spec.limits.*`. */
export function formatPath(version: string, path: Path): string {
  return version + path.map(formatStep).join('');
}

/** Turns `v1.spec.color` into `spec.color`. */
export const withoutVersion = (path: string): string => path.replace(/^[^.]*\./, '');

const STATUS_SUBRESOURCE = Symbol('status is written apart from the object');

/** Returns the schema of a whole object in one version, marked as a resource and with its status subresource noted. */
export function rootSchema(spec: CrdSpec, version: CrdVersion): Schema {
  const schema = spec.preserveUnknownFields ? KEEP_EVERYTHING : version.schema?.openAPIV3Schema;
  const hasStatus = isObject(version.subresources) && isObject(version.subresources.status);
  return {
    ...(isObject(schema) ? schema : KEEP_EVERYTHING),
    [EMBEDDED]: true,
    ...(hasStatus && { [STATUS_SUBRESOURCE]: true }),
  };
}

export const hasStatusSubresource = (root: Schema): boolean => STATUS_SUBRESOURCE in root;

export const preservesUnknownFields = (schema: Schema): boolean => schema[PRESERVE] === true;
export const isResource = (schema: Schema): boolean => schema[EMBEDDED] === true;
export const propertiesOf = (schema: Schema): JsonObject => (isObject(schema.properties) ? schema.properties : {});

export function propertyOf(schema: Schema, key: string): Schema | undefined {
  const property = own(propertiesOf(schema), key);
  return property === undefined || isObject(property) ? property : {};
}

/** Returns the schema for the keys that `properties` does not name, or undefined if such keys are pruned. */
export function otherKeysOf(schema: Schema): Schema | undefined {
  const { additionalProperties } = schema;
  if (isObject(additionalProperties)) return additionalProperties;
  if (typeof additionalProperties === 'boolean') return UNSPECIFIED;
  return preservesUnknownFields(schema) ? KEEP_EVERYTHING : undefined;
}

export const childOf = (schema: Schema, key: string): Schema | undefined =>
  propertyOf(schema, key) ?? otherKeysOf(schema);

/** Returns the schema of a list's items. A list that preserves unknown fields does so for its items too. */
export function itemsOf(schema: Schema): Schema {
  const { items } = schema;
  if (!isObject(items)) return preservesUnknownFields(schema) ? KEEP_EVERYTHING : UNSPECIFIED;
  return preservesUnknownFields(schema) ? { ...items, [PRESERVE]: true } : items;
}

/** Returns the schema one step down a path, or undefined if values are pruned there. */
export function schemaAt(schema: Schema, step: Path[number]): Schema | undefined {
  if (step === ITEMS) return itemsOf(schema);
  return step === VALUES ? otherKeysOf(schema) : childOf(schema, step);
}

/** Tells whether an object of this schema keeps a value at the path. */
export function hasPath(schema: Schema, [step, ...rest]: Path): boolean {
  if (step === undefined || (typeof step === 'string' && isResource(schema) && RESOURCE_FIELDS.has(step))) return true;
  const child = schemaAt(schema, step);
  return child !== undefined && hasPath(child, rest);
}

export const without = (schema: Schema, ...keywords: string[]): Schema =>
  Object.fromEntries(Object.entries(schema).filter(([keyword]) => !keywords.includes(keyword)));

/** Replaces the schemas of a node's fields, items and map values. Returns `schema` itself if none of them changes. */
export function mapSubschemas(schema: Schema, replace: (child: Schema, step: Path[number]) => Schema): Schema {
  const changedAmong = (parent: JsonObject, steps: (readonly [string, Path[number]])[]): [string, Schema][] =>
    steps.flatMap(([key, step]) => {
      const child = parent[key];
      const next = isObject(child) && replace(child, step);
      return next && next !== child ? [[key, next]] : [];
    });
  const properties = propertiesOf(schema);
  const fields = changedAmong(
    properties,
    Object.keys(properties).map((key) => [key, key]),
  );
  const changed = changedAmong(schema, [
    ['items', ITEMS],
    ['additionalProperties', VALUES],
  ]);
  if (fields.length > 0) changed.push(['properties', { ...properties, ...Object.fromEntries(fields) }]);
  return changed.length > 0 ? { ...schema, ...Object.fromEntries(changed) } : schema;
}

export function typeOf(schema: Schema): string {
  if (schema['x-kubernetes-int-or-string'] === true) return 'int-or-string';
  return typeof schema.type === 'string' && schema.type !== '' ? schema.type : 'any';
}

/** Tells whether every value of type `narrow` is also of type `wide`. */
export function typeIncludes(wide: string, narrow: string): boolean {
  if (wide === narrow || wide === 'any') return true;
  if (wide === 'number') return narrow === 'integer';
  return wide === 'int-or-string' && (narrow === 'integer' || narrow === 'string');
}

function typeOfValue(value: Json): string {
  if (Array.isArray(value)) return 'array';
  const number = toNumber(value);
  if (number === undefined) return typeof value;
  return Number.isInteger(number) ? 'integer' : 'number';
}

/** Tells whether a value has the type that the schema asks for. No other keyword is checked. */
export function hasSchemaType(value: Json, schema: Schema): boolean {
  return typeIncludes(typeOf(schema), typeOfValue(value));
}
