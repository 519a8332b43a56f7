// If a field that holds a map or a list gets another type, the API server prunes all that lies inside the stored value.
// No typed schema fits both the old values and the new ones, so such a field is kept by giving it no type at all.
import { isObject, type JsonObject } from '../json.ts';
import {
  childOf,
  formatPath,
  ITEMS,
  itemsOf,
  otherKeysOf,
  PRESERVE,
  propertiesOf,
  typeIncludes,
  typeOf,
  VALUES,
  type Path,
} from './schema.ts';
import type { CrdSpec, Schema } from './types.ts';
import { storageOf, versionOf } from './versions.ts';

type IsRetyped = (path: Path, liveType: string) => boolean;

/** Returns `schema` itself if no field below it loses its type. */
function untype(schema: Schema, live: Schema | undefined, path: Path, isRetyped: IsRetyped): Schema {
  if (!live) return schema;
  if (!typeIncludes(typeOf(schema), typeOf(live)) && isRetyped(path, typeOf(live)))
    return { [PRESERVE]: true, nullable: true };
  const changed: JsonObject = {};
  const fields = Object.entries(propertiesOf(schema)).map(([key, field]) => {
    const next = isObject(field) ? untype(field, childOf(live, key), [...path, key], isRetyped) : field;
    return [key, next, next !== field] as const;
  });
  if (fields.some(([, , isChanged]) => isChanged))
    changed.properties = Object.fromEntries(fields.map(([key, field]) => [key, field]));
  const { items, additionalProperties: values } = schema;
  const nextItems = isObject(items) ? untype(items, itemsOf(live), [...path, ITEMS], isRetyped) : items;
  if (nextItems !== undefined && nextItems !== items) changed.items = nextItems;
  if (isObject(values)) {
    // The values of a map also take the place of the fields that the live schema names.
    const steps = [VALUES, ...Object.keys(propertiesOf(live))] as const;
    const nextValues = steps.reduce<Schema>(
      (next, step) =>
        untype(next, step === VALUES ? otherKeysOf(live) : childOf(live, step), [...path, step], isRetyped),
      values,
    );
    if (nextValues !== values) changed.additionalProperties = nextValues;
  }
  if (Object.keys(changed).length === 0) return schema;
  // CEL cannot see a field without a type, and the API server rejects a rule that names one.
  const withoutRules = Object.entries(schema).filter(([keyword]) => keyword !== 'x-kubernetes-validations');
  return { ...Object.fromEntries(withoutRules), ...changed };
}

/**
 * `retyped` has the fields, such as `spec.ports`, in which objects hold a value of the old type. Without it, every map and
 * list that changes its type counts. Returns `desired` itself if there is none.
 */
export function withUntypedFields(desired: CrdSpec, live: CrdSpec, retyped: readonly string[] | undefined): CrdSpec {
  const isRetyped: IsRetyped = (path, liveType) => {
    const isContainer = liveType === 'object' || liveType === 'array';
    return retyped
      ? (isContainer || liveType === 'any') && retyped.includes(formatPath('', path).slice(1))
      : isContainer;
  };
  const versions = desired.versions.map((version) => {
    const schema = version.schema?.openAPIV3Schema;
    const before = (versionOf(live, version.name) ?? versionOf(live, storageOf(live)))?.schema?.openAPIV3Schema;
    const untyped = schema && untype(schema, before, [], isRetyped);
    return untyped === schema ? version : { ...version, schema: { openAPIV3Schema: untyped } };
  });
  return versions.every((version, i) => version === desired.versions[i]) ? desired : { ...desired, versions };
}
