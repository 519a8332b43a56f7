// Decides what the guard makes of an update to a CRD that would prune stored values: the writer's spec, with the fields
// that are in use put back in.
import type { Comparison } from '../../crd/compare.ts';
import { formatChangePath, mayLoseData } from '../../crd/diff.ts';
import type { Loss } from '../../crd/losses.ts';
import { KEEP_EVERYTHING, withoutVersion } from '../../crd/schema.ts';
import type { CrdSpec, CrdVersion, LiveCrd } from '../../crd/types.ts';
import { withUntypedFields } from '../../crd/untype.ts';
import { isStorageUnrecorded, storageOf, versionOf } from '../../crd/versions.ts';
import { widenSchema } from '../../crd/widen-schema.ts';
import { keepAll, keepUsed, widen } from '../../crd/widen.ts';
import { sameJson } from '../../json.ts';
import type { ObjectLosses } from '../facts.ts';

const SHAREABLE = ['schema', 'subresources', 'additionalPrinterColumns', 'selectableFields'] as const;

/** The losses that nothing excuses. Undefined if the objects could not be read. */
export const lossesIn = (objects: ObjectLosses | undefined): Loss[] | undefined =>
  objects && 'losses' in objects ? objects.losses.filter(({ exemption }) => !exemption) : undefined;

/** Names the fields that are kept, without their API versions. Without `losses`, that is all which the update drops. */
export function fieldsToKeep({ changes }: Comparison, losses: readonly Loss[] | undefined): string[] {
  const paths = losses?.map(({ path }) => path) ?? changes.filter(mayLoseData).map(formatChangePath);
  return [...new Set(paths.map((path) => withoutVersion(path).replaceAll(' ', '_')))].sort();
}

const withSchemas = (spec: CrdSpec, schemaOf: (version: CrdVersion) => CrdVersion['schema']): CrdSpec => ({
  ...spec,
  versions: spec.versions.map((version) => ({ ...version, schema: schemaOf(version) })),
});

/** Returns a schema with the fields of all these versions. Where they differ in a field, the storage version wins. */
function mergedSchema(versions: readonly CrdVersion[]): CrdVersion['schema'] {
  const storageFirst = versions.toSorted((a, b) => Number(b.storage) - Number(a.storage));
  const [first, ...others] = storageFirst
    .map(({ schema }) => schema?.openAPIV3Schema)
    .filter((root) => root !== undefined);
  return first && { openAPIV3Schema: others.reduce((all, other) => widenSchema(all, other, keepAll), first) };
}

/**
 * The API server stores a setting that all versions share only once, and does so before it calls a webhook. It then rejects
 * a patch that makes the versions differ in that setting, so whatever the writer's versions share stays shared.
 */
function withSharedSettings(form: CrdSpec, desired: CrdSpec): CrdSpec {
  const [first] = desired.versions;
  const isShared = (key: (typeof SHAREABLE)[number]): boolean =>
    first?.[key] !== undefined && desired.versions.every((version) => sameJson(version[key], first[key]));
  const shared = SHAREABLE.filter(isShared).map((key) => [
    key,
    key === 'schema' ? mergedSchema(form.versions) : first?.[key],
  ]);
  const settings = Object.fromEntries(shared) as Partial<CrdVersion>;
  return { ...form, versions: form.versions.map((version) => ({ ...version, ...settings })) };
}

/**
 * Lists the specs that keep the values in use, from the closest to the writer's down to the crudest. The API server may
 * reject a form, as when a kept field makes a CEL rule too costly, so the caller takes the first that it accepts. The list
 * is empty if the update prunes nothing. Without `losses`, every field counts as in use.
 */
export function formsThatKeep(desired: CrdSpec, live: LiveCrd, losses: readonly Loss[] | undefined): CrdSpec[] {
  const dropped = losses?.filter(({ cause }) => cause !== 'retyped');
  const keep = dropped ? keepUsed(dropped.map(({ path }) => path)) : keepAll;
  const retyped = losses?.filter(({ cause }) => cause === 'retyped').map(({ path }) => withoutVersion(path));
  const untyped = withUntypedFields(desired, live.spec, retyped);
  // The API server refuses to drop any other version that objects are stored in.
  const versions = isStorageUnrecorded(live) ? [{ name: storageOf(live.spec), served: false }] : [];
  const widenFrom = (spec: CrdSpec): CrdSpec =>
    widen(untyped, { ...live, spec }, { keep, versions, holdStorage: false });

  // The second form declares no field, and has the objects around the kept ones preserve unknown fields instead.
  const preserving = widenFrom(withSchemas(live.spec, () => ({ openAPIV3Schema: KEEP_EVERYTHING })));
  const declaring = live.spec.preserveUnknownFields ? preserving : widenFrom(live.spec);
  if (declaring === desired) return [];
  const liveSchemas = withSchemas(declaring, ({ name, schema }) => versionOf(live.spec, name)?.schema ?? schema);
  return [declaring, preserving, liveSchemas].map((form) => withSharedSettings(form, desired));
}
