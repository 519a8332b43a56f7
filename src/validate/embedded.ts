// Checks the `apiVersion`, `kind` and `metadata` of an embedded resource as the API server does
// (apiextensions-apiserver: pkg/apiserver/schema/objectmeta).
import { spend } from './budget.ts';
import { asArray, asString, isObject, toNumber, type Json, type JsonObject } from '../json.ts';
import { OBJECT_META } from '../crd/losses.ts';
import { childOf, EMBEDDED, hasSchemaType, itemsOf } from '../crd/schema.ts';
import type { Schema } from '../crd/types.ts';
import { stringsIn } from '../crd/compare-keywords.ts';
import { isDns1035Label, isLabelValue, isQualifiedName, isDns1123Label } from './formats.ts';
import { fieldCheck, type Check } from './keywords.ts';

function hasTypesOf(schema: Schema | undefined, value: Json): boolean {
  spend(1);
  if (!schema || value === null) return true;
  if (!hasSchemaType(value, schema)) return false;
  if (Array.isArray(value)) return value.every((item) => hasTypesOf(itemsOf(schema), item));
  return !isObject(value) || Object.entries(value).every(([key, child]) => hasTypesOf(childOf(schema, key), child));
}

const entriesOf = (value: Json | undefined): [string, Json][] => (isObject(value) ? Object.entries(value) : []);
const isValidOwnerReference = (owner: Json): boolean =>
  isObject(owner) && [owner.apiVersion, owner.kind, owner.name, owner.uid].every(asString);

function hasValidNames({ name, generateName, namespace }: JsonObject): boolean {
  if (/^\.\.?$|[/%]/.test(asString(name)) || /[/%]/.test(asString(generateName))) return false;
  return !namespace || isDns1123Label(asString(namespace));
}

function hasValidKeys({ labels, annotations, finalizers }: JsonObject): boolean {
  return (
    entriesOf(labels).every(([key, value]) => isQualifiedName(key) && isLabelValue(asString(value))) &&
    entriesOf(annotations).every(([key]) => isQualifiedName(key.toLowerCase())) &&
    stringsIn(finalizers).every(isQualifiedName)
  );
}

function isValidMetadata(metadata: JsonObject): boolean {
  if ((toNumber(metadata.generation) ?? 0) < 0) return false;
  return (
    hasValidNames(metadata) && hasValidKeys(metadata) && asArray(metadata.ownerReferences).every(isValidOwnerReference)
  );
}

export const EMBEDDED_CHECKS: readonly Check[] = [
  fieldCheck('apiVersion', EMBEDDED, (value) => /^(?=.)[^/]*(\/[^/]*)?$/s.test(asString(value))),
  fieldCheck('kind', EMBEDDED, (value) => isDns1035Label(asString(value).toLowerCase())),
  fieldCheck(
    'metadata',
    EMBEDDED,
    (value = null) => hasTypesOf(OBJECT_META, value) && (!isObject(value) || isValidMetadata(value)),
  ),
];
