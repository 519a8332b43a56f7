import { isObject, own, toNumber, type Json, type JsonObject } from '../json.ts';
import type { CrdSpec, CrdVersion, Schema } from './types.ts';

// What a schema lets the API server keep (apiextensions-apiserver: pkg/apiserver/schema/pruning/algorithm.go).

export const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
export const EMBEDDED = 'x-kubernetes-embedded-resource';
export const LIST_TYPE = 'x-kubernetes-list-type';
export const LIST_MAP_KEYS = 'x-kubernetes-list-map-keys';
export const CEL_RULES = 'x-kubernetes-validations';

/** Keeps everything. */
export const ANYTHING: Schema = { [PRESERVE]: true, nullable: true };
/** Stands where the server has no schema: it keeps scalars and empties maps. */
const UNSPECIFIED: Schema = { nullable: true };

/** The server keeps these in a resource, whatever the schema says. */
export const RESOURCE_FIELDS: ReadonlySet<string> = new Set(['apiVersion', 'kind', 'metadata']);

export const ITEMS = Symbol('each item of a list');
export const VALUES = Symbol('each value of a map');
export type Path = readonly (string | typeof ITEMS | typeof VALUES)[];

/** As in `v1alpha1.status.cells[].templateHash` and `v1.spec.limits.*`. */
export function formatPath(version: string, path: Path): string {
  return version + path.map((step) => (step === ITEMS ? '[]' : step === VALUES ? '.*' : `.${step}`)).join('');
}

const STATUS_SUBRESOURCE = Symbol('status is written apart from the object');

export function rootSchema(spec: CrdSpec, version: CrdVersion): Schema {
  const schema = spec.preserveUnknownFields ? ANYTHING : version.schema?.openAPIV3Schema;
  const hasStatus = isObject(version.subresources) && isObject(version.subresources.status);
  return {
    ...(isObject(schema) ? schema : ANYTHING),
    [EMBEDDED]: true,
    ...(hasStatus && { [STATUS_SUBRESOURCE]: true }),
  };
}

export const hasStatusSubresource = (root: Schema): boolean => STATUS_SUBRESOURCE in root;

export const preserves = (schema: Schema): boolean => schema[PRESERVE] === true;
export const isResource = (schema: Schema): boolean => schema[EMBEDDED] === true;
export const propertiesOf = (schema: Schema): JsonObject => (isObject(schema.properties) ? schema.properties : {});

export function propertyOf(schema: Schema, key: string): Schema | undefined {
  const property = own(propertiesOf(schema), key);
  return property === undefined || isObject(property) ? property : {};
}

/** The schema for keys that have no property. Undefined if they are pruned. */
export function otherKeysOf(schema: Schema): Schema | undefined {
  const { additionalProperties } = schema;
  if (isObject(additionalProperties)) return additionalProperties;
  if (typeof additionalProperties === 'boolean') return UNSPECIFIED;
  return preserves(schema) ? ANYTHING : undefined;
}

export const childOf = (schema: Schema, key: string): Schema | undefined =>
  propertyOf(schema, key) ?? otherKeysOf(schema);

/** A list that preserves unknown fields does so for its items. */
export function itemsOf(schema: Schema): Schema {
  const { items } = schema;
  if (!isObject(items)) return preserves(schema) ? ANYTHING : UNSPECIFIED;
  return preserves(schema) ? { ...items, [PRESERVE]: true } : items;
}

export function typeOf(schema: Schema): string {
  if (schema['x-kubernetes-int-or-string'] === true) return 'int-or-string';
  return typeof schema.type === 'string' && schema.type !== '' ? schema.type : 'any';
}

/** Whether every value of type `narrow` is also of type `wide`. */
export function covers(wide: string, narrow: string): boolean {
  if (wide === narrow || wide === 'any') return true;
  return wide === 'number'
    ? narrow === 'integer'
    : wide === 'int-or-string' && (narrow === 'integer' || narrow === 'string');
}

export function fits(value: Json, schema: Schema): boolean {
  const number = toNumber(value);
  const actual = Array.isArray(value)
    ? 'array'
    : number === undefined
      ? typeof value
      : Number.isInteger(number)
        ? 'integer'
        : 'number';
  return covers(typeOf(schema), actual);
}
