// An earlier release of flux-crds ("format 2" in docs/architecture.md) closed a field to writes before it removed the
// field, with a `not` that no new value could pass. Such a fence stays in a CRD whose narrowing was interrupted. This
// file finds fences and takes them out.
import { isObject, sameJson, type JsonObject } from '../json.ts';
import { FIELD_MANAGER } from './field-owners.ts';
import { withNestedDefaults } from './losses.ts';
import { helmReleaseOf, hasKeepPolicy, stampOf } from './marks.ts';
import { formatPath, ITEMS, propertiesOf, VALUES, type Path } from './schema.ts';
import type { CrdMetadata, CrdSpec, CrdVersion, Schema } from './types.ts';
import { versionsOwner } from './versions-owner.ts';

/** A templated CRD was fenced only after it had been created, narrowed by someone else, and widened again by us. */
const FIRST_TEMPLATED_FENCE_GENERATION = 4;

/** Tells from the metadata alone whether the CRD is worth reading whole. */
export function mayBeFenced(metadata: CrdMetadata): boolean {
  const stamp = stampOf(metadata);
  if (stamp?.digest.includes('+')) return true;
  if (helmReleaseOf(metadata))
    return hasKeepPolicy(metadata) && (metadata.generation ?? 0) >= FIRST_TEMPLATED_FENCE_GENERATION;
  // A release that adopts a CRD with an older copy removes the stamp, and leaves the spec as we wrote it.
  return !stamp && versionsOwner(metadata)?.manager === FIELD_MANAGER;
}

/** A fence let only the field's default through, since the API server sets that by itself. */
function looksFenced(field: Schema): boolean {
  const fence = field.default === undefined ? {} : { not: { enum: [withNestedDefaults(field.default, field)] } };
  return sameJson(field.not, fence);
}

/** Calls `shouldOpen` for each field that looks fenced, and returns the schema without the fences that it chose. */
function openSchema(schema: Schema, path: Path, shouldOpen: (path: Path) => boolean): Schema {
  const opened: JsonObject = { ...schema };
  if (typeof path.at(-1) === 'string' && looksFenced(schema) && shouldOpen(path)) delete opened.not;
  const { properties, items, additionalProperties } = schema;
  if (isObject(properties)) {
    const fields = Object.entries(propertiesOf(schema)).map(([key, field]) => {
      const mayHoldFences = isObject(field) && !(path.length === 0 && key === 'status');
      return [key, mayHoldFences ? openSchema(field, [...path, key], shouldOpen) : field] as const;
    });
    opened.properties = Object.fromEntries(fields);
  }
  if (isObject(items)) opened.items = openSchema(items, [...path, ITEMS], shouldOpen);
  if (isObject(additionalProperties))
    opened.additionalProperties = openSchema(additionalProperties, [...path, VALUES], shouldOpen);
  return opened;
}

export interface UnfencedVersions {
  readonly versions: CrdVersion[];
  /** The fields that were fenced, as in `v1.spec.color`. */
  readonly paths: string[];
}

/** Returns the spec's versions without their fences. A `not` that one of the chart's `copies` has too is no fence. */
export function withoutFences(spec: CrdSpec, copies: readonly CrdSpec[] = []): UnfencedVersions {
  const shipped = new Set(copies.flatMap((copy) => withoutFences(copy).paths));
  const paths: string[] = [];
  const versions = spec.versions.map((version) => {
    const schema = version.schema?.openAPIV3Schema;
    if (!isObject(schema)) return version;
    const openAPIV3Schema = openSchema(schema, [], (path) => {
      const field = formatPath(version.name, path);
      if (!shipped.has(field)) paths.push(field);
      return !shipped.has(field);
    });
    return { ...version, schema: { openAPIV3Schema } };
  });
  return { versions, paths };
}
