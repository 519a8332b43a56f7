// Reads what an earlier release of flux-crds ("format 2" in docs/architecture.md) left in CRDs. Nothing else needs to know
// of that format. Before it removed a field, it closed the field to writes with a "fence": a `not` that no new value
// could pass. A fence stays in a CRD whose narrowing was interrupted.
import { isObject, own, sameJson, type Json, type JsonObject } from '../json.ts';
import { FIELD_MANAGER, HELM_FIELD_MANAGER, MARKS_FIELD_MANAGER, owns } from './field-owners.ts';
import { withNestedDefaults } from './losses.ts';
import { helmReleaseOf, hasKeepPolicy, stampOf } from './marks.ts';
import { formatPath, mapSubschemas, without, type Path } from './schema.ts';
import { type StorageMove, digestOfVersions } from './storage-move.ts';
import type { CrdMetadata, CrdSpec, CrdVersion, FieldOwner, LiveCrd, Schema } from './types.ts';
import { mapSchema, storageOf } from './versions.ts';

/** A templated CRD was fenced only after it had been created, narrowed by someone else, and widened again by us. */
const FIRST_TEMPLATED_FENCE_GENERATION = 4;

/**
 * Returns the managedFields entry under which format 2 may have written a fence, or undefined if it cannot have. The list
 * `spec.versions` is owned as a whole, so anyone else who adds a `not` takes the list from that entry.
 */
export function fenceWriter(metadata: CrdMetadata): FieldOwner | undefined {
  const appliedBy = (manager: string): FieldOwner | undefined =>
    metadata.managedFields?.find(
      (owner) => owner.manager === manager && owner.operation === 'Apply' && owns(owner, 'spec', 'versions'),
    );
  if (helmReleaseOf(metadata)) {
    const hasChangedOften = (metadata.generation ?? 0) >= FIRST_TEMPLATED_FENCE_GENERATION;
    return hasKeepPolicy(metadata) && hasChangedOften ? appliedBy(HELM_FIELD_MANAGER) : undefined;
  }
  // A release that adopts a CRD with an older copy removes the stamp, and leaves the spec as we wrote it.
  const isNarrowed = stampOf(metadata)?.digest.includes('+') === false;
  return isNarrowed ? undefined : appliedBy(FIELD_MANAGER);
}

/** Whether one of our own field managers has written to the CRD, which shows that its release once had a policy. */
export const isMarkedByUs = ({ managedFields = [] }: CrdMetadata): boolean =>
  managedFields.some(({ manager }) => manager === FIELD_MANAGER || manager === MARKS_FIELD_MANAGER);

/** A fence let only the field's default through, since the API server sets that by itself. */
function looksFenced(field: Schema): boolean {
  const fence = field.default === undefined ? {} : { not: { enum: [withNestedDefaults(field.default, field)] } };
  return sameJson(field.not, fence);
}

/** Calls `shouldOpen` for each field that looks fenced, and returns the schema without the fences that it chose. */
function openSchema(schema: Schema, path: Path, shouldOpen: (path: Path) => boolean): Schema {
  if (path[0] === 'status') return schema;
  const isFence = typeof path.at(-1) === 'string' && looksFenced(schema) && shouldOpen(path);
  const opened = isFence ? without(schema, 'not') : schema;
  return mapSubschemas(opened, (child, step) => openSchema(child, [...path, step], shouldOpen));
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
    const isOurs = (path: Path): boolean => {
      const field = formatPath(version.name, path);
      if (!shipped.has(field)) paths.push(field);
      return !shipped.has(field);
    };
    return mapSchema(version, (schema) => openSchema(schema, [], isOurs));
  });
  return { versions, paths };
}

/** Returns the part of an object that a `fieldsV1` set names. */
function ownedPart(object: JsonObject, fieldsV1: JsonObject): JsonObject {
  const fields = Object.entries(fieldsV1).flatMap(([name, children]): [string, Json][] => {
    const key = name.slice('f:'.length);
    const value = name.startsWith('f:') ? own(object, key) : undefined;
    if (value === undefined) return [];
    return [[key, isObject(value) && isObject(children) ? ownedPart(value, children) : value]];
  });
  return Object.fromEntries(fields);
}

/**
 * Returns what `writer` must apply to replace the CRD's versions, and neither gain nor give up a field. The apply fails
 * with a 409 if the CRD has changed.
 */
export function manifestWithVersions(live: LiveCrd, writer: FieldOwner, versions: CrdVersion[]): object {
  const { name, uid, resourceVersion } = live.metadata;
  const changed: unknown = { ...live, spec: { ...live.spec, versions } };
  const { metadata, spec } = ownedPart(changed as JsonObject, writer.fieldsV1 ?? {});
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { ...(metadata as JsonObject | undefined), name, uid, resourceVersion },
    spec,
  };
}

/**
 * Format 2 noted no move of the storage version. Such a move shows in managedFields, as a patch by `manager` that owns the
 * versions and did not install the CRD.
 */
export function unnotedMove({ metadata, spec, status }: LiveCrd, manager: string): Omit<StorageMove, 'by'> | undefined {
  const to = storageOf(spec);
  const storedVersions = status?.storedVersions?.filter((name) => name !== to) ?? [];
  const from = storedVersions.at(-1);
  const ownsOnlyVersions = (owner: FieldOwner): boolean =>
    owns(owner, 'spec', 'versions') && !owns(owner, 'spec', 'group');
  const isPatched = metadata.managedFields?.some(
    (owner) => owner.manager === manager && owner.operation === 'Update' && ownsOnlyVersions(owner),
  );
  if (from === undefined || !isPatched) return undefined;
  return { from, to, storedVersions, since: '0', restore: {}, writesObjects: true, digest: digestOfVersions(spec) };
}
