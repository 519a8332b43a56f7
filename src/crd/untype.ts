// If a field that holds a map or a list gets another type, the API server prunes all that lies inside the stored value.
// No typed schema fits both the old values and the new ones, so such a field is kept by giving it no type at all.
import {
  CEL_RULES,
  formatPath,
  mapSubschemas,
  PRESERVE,
  propertiesOf,
  schemaAt,
  typeIncludes,
  typeOf,
  VALUES,
  without,
  type Path,
} from './schema.ts';
import type { CrdSpec, Schema } from './types.ts';
import { mapSchema, mapVersions, storageOf, versionOf } from './versions.ts';

type IsRetyped = (path: Path, liveType: string) => boolean;

/** Returns `schema` itself if no field below it loses its type. */
function untype(schema: Schema, live: Schema | undefined, path: Path, isRetyped: IsRetyped): Schema {
  if (!live) return schema;
  if (!typeIncludes(typeOf(schema), typeOf(live)) && isRetyped(path, typeOf(live)))
    return { [PRESERVE]: true, nullable: true };
  const untyped = mapSubschemas(schema, (child, step) => {
    // The values of a map also take the place of the fields that the live schema names.
    const liveSteps: Path = step === VALUES ? [VALUES, ...Object.keys(propertiesOf(live))] : [step];
    return liveSteps.reduce((next, each) => untype(next, schemaAt(live, each), [...path, each], isRetyped), child);
  });
  // CEL cannot see a field without a type, and the API server rejects a rule that names one.
  return untyped === schema ? schema : without(untyped, CEL_RULES);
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
  return mapVersions(desired, (version) => {
    const before = (versionOf(live, version.name) ?? versionOf(live, storageOf(live)))?.schema?.openAPIV3Schema;
    return mapSchema(version, (schema) => untype(schema, before, [], isRetyped));
  });
}
