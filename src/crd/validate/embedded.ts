import { spend } from '../../budget.ts';
import { isObject, toNumber, type Json, type JsonObject } from '../../json.ts';
import { OBJECT_META } from '../losses.ts';
import { childOf, EMBEDDED, fits, itemsOf } from '../schema.ts';
import type { Schema } from '../types.ts';
import { list, names } from '../validation.ts';
import { isDns1035Label, isLabelValue, isQualifiedName, isShortName } from './formats.ts';
import { ofField, type Check } from './keywords.ts';

// What the server asks of an embedded resource (apiextensions-apiserver: pkg/apiserver/schema/objectmeta).

function hasTypesOf(schema: Schema | undefined, value: Json): boolean {
  spend(1);
  if (!schema || value === null) return true;
  if (!fits(value, schema)) return false;
  if (Array.isArray(value)) return value.every((item) => hasTypesOf(itemsOf(schema), item));
  return !isObject(value) || Object.entries(value).every(([key, child]) => hasTypesOf(childOf(schema, key), child));
}

const textOf = (value: Json | undefined): string => (typeof value === 'string' ? value : '');
const entriesOf = (value: Json | undefined): [string, Json][] => (isObject(value) ? Object.entries(value) : []);
const isOwner = (owner: Json): boolean =>
  isObject(owner) && [owner.apiVersion, owner.kind, owner.name, owner.uid].every(textOf);

function isMetadata(metadata: JsonObject): boolean {
  const { name, generateName, namespace, generation, labels, annotations, finalizers, ownerReferences } = metadata;
  return (
    !/^\.\.?$|[/%]/.test(textOf(name)) &&
    !/[/%]/.test(textOf(generateName)) &&
    (!namespace || isShortName(textOf(namespace))) &&
    (toNumber(generation) ?? 0) >= 0 &&
    entriesOf(labels).every(([key, value]) => isQualifiedName(key) && isLabelValue(textOf(value))) &&
    entriesOf(annotations).every(([key]) => isQualifiedName(key.toLowerCase())) &&
    names(finalizers).every(isQualifiedName) &&
    list(ownerReferences).every(isOwner)
  );
}

export const EMBEDDED_CHECKS: readonly Check[] = [
  ofField('apiVersion', EMBEDDED, (value) => /^(?=.)[^/]*(\/[^/]*)?$/s.test(textOf(value))),
  ofField('kind', EMBEDDED, (value) => isDns1035Label(textOf(value).toLowerCase())),
  ofField(
    'metadata',
    EMBEDDED,
    (value = null) => hasTypesOf(OBJECT_META, value) && (!isObject(value) || isMetadata(value)),
  ),
];
