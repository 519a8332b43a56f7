import { sameJson } from '../json.ts';
import {
  KEEP_EVERYTHING,
  typeIncludes,
  formatPath,
  isResource,
  ITEMS,
  itemsOf,
  otherKeysOf,
  propertiesOf,
  propertyOf,
  RESOURCE_FIELDS,
  typeOf,
  VALUES,
  type Path,
} from './schema.ts';
import type { Schema } from './types.ts';
import { compareEnums, compareValidation, stringsIn, validatesWholeValue } from './compare-keywords.ts';

// Lists the changes between two schemas of one API version.

export type ChangeKind =
  /** A field that used to be pruned is now kept. With an empty path, a version is newly served. */
  | 'added'
  /** A field that was kept as an unknown one, or as a map's value, gets a schema of its own. */
  | 'declared'
  /** A field that used to be kept is now pruned. With an empty path, a version leaves the CRD. */
  | 'removed'
  /** Unknown fields are no longer kept. */
  | 'pruned'
  | 'retyped'
  | 'not-nullable'
  | 'unserved'
  | 'tightened'
  | 'required'
  | 'default'
  | 'default-removed'
  | 'relaxed';

export interface Change {
  readonly kind: ChangeKind;
  readonly version: string;
  readonly path: Path;
  readonly detail?: string;
  /** How the values of an enum change. */
  readonly values?: ReturnType<typeof compareEnums>;
  /** The added field has a default, which a rule above it will see in every object. */
  readonly isSeenByRule?: boolean;
}

const MAY_LOSE_DATA: ReadonlySet<ChangeKind> = new Set(['declared', 'removed', 'pruned', 'retyped', 'not-nullable']);

/** Tells whether the change can lose data. Only the stored objects can show whether it does. */
export const mayLoseData = (change: Change): boolean => MAY_LOSE_DATA.has(change.kind);

const KEEPS_OBJECTS_VALID: ReadonlySet<ChangeKind> = new Set(['added', 'unserved', 'relaxed']);

function mayInvalidateObjects({ kind, path, isSeenByRule }: Change): boolean {
  const isNewVersion = kind === 'added' && path.length === 0;
  return !KEEPS_OBJECTS_VALID.has(kind) || isSeenByRule === true || isNewVersion;
}

/** Returns false only if no stored object can newly fail validation, so that no object needs to be listed. */
export const mayInvalidate = (changes: readonly Change[]): boolean => changes.some(mayInvalidateObjects);

export const formatChangePath = ({ version, path }: Change): string => formatPath(version, path);

/** The only fields of `metadata` that a CRD may restrict. */
const NAME_FIELDS = ['name', 'generateName'];
const nameSchema = (resource: Schema, key: string): Schema => ({
  ...propertyOf(propertyOf(resource, 'metadata') ?? {}, key),
  type: 'string',
});

/** Descriptions are ignored. A subtree that is added or removed counts as one change, at its root. */
export function diffSchemas(version: string, from: Schema, to: Schema): Change[] {
  const changes: Change[] = [];
  const record = (kind: ChangeKind, path: Path, detail?: string): void =>
    void changes.push({ kind, version, path, detail });
  /** Counts the nodes above the current one that validate their value as a whole. */
  let wholeValueAncestors = 0;

  function compareNode(before: Schema, after: Schema, path: Path): void {
    // Most subtrees of a large CRD are equal, and telling that is much cheaper than comparing them keyword by keyword.
    if (sameJson(before, after)) return;
    if (after === KEEP_EVERYTHING) return record('relaxed', path);
    const oldType = typeOf(before);
    const newType = typeOf(after);
    if (oldType !== newType)
      record(typeIncludes(newType, oldType) ? 'relaxed' : 'retyped', path, `${oldType} to ${newType}`);
    if (!before.nullable !== !after.nullable) record(after.nullable ? 'relaxed' : 'not-nullable', path);
    if (!sameJson(before.default ?? null, after.default ?? null))
      record((after.default ?? null) === null ? 'default-removed' : 'default', path);
    for (const { keyword, tighter } of compareValidation(before, after)) {
      const values = keyword === 'enum' ? compareEnums(before, after) : undefined;
      changes.push({ kind: tighter ? 'tightened' : 'relaxed', version, path, detail: keyword, values });
    }

    const bothAllow = (type: string): boolean => typeIncludes(oldType, type) && typeIncludes(newType, type);
    const ownCount = Number(validatesWholeValue(after));
    wholeValueAncestors += ownCount;
    if (bothAllow('array')) compareNode(itemsOf(before), itemsOf(after), [...path, ITEMS]);
    if (bothAllow('object')) {
      compareRequired(before, after, path);
      compareProperties(before, after, path);
      compareOtherKeys(before, after, path);
    }
    wholeValueAncestors -= ownCount;
  }

  function compareRequired(before: Schema, after: Schema, path: Path): void {
    const oldKeys = stringsIn(before.required);
    const newKeys = stringsIn(after.required);
    for (const key of newKeys) if (!oldKeys.includes(key)) record('required', [...path, key]);
    if (oldKeys.some((key) => !newKeys.includes(key))) record('relaxed', path, 'required');
  }

  function compareProperties(before: Schema, after: Schema, path: Path): void {
    if (isResource(before) !== isResource(after))
      record(isResource(after) ? 'declared' : 'pruned', [...path, 'metadata']);
    else if (isResource(after))
      for (const key of NAME_FIELDS)
        compareNode(nameSchema(before, key), nameSchema(after, key), [...path, 'metadata', key]);
    for (const key of new Set([...Object.keys(propertiesOf(before)), ...Object.keys(propertiesOf(after))])) {
      if ((isResource(before) || isResource(after)) && RESOURCE_FIELDS.has(key)) continue;
      const old = propertyOf(before, key);
      const next = propertyOf(after, key) ?? otherKeysOf(after);
      if (!old && otherKeysOf(before)) record('declared', [...path, key]);
      else if (!old && wholeValueAncestors > 0 && next?.default != null)
        changes.push({ kind: 'added', version, path: [...path, key], isSeenByRule: true });
      else if (!old) record('added', [...path, key]);
      else if (!next) record('removed', [...path, key]);
      else compareNode(old, next, [...path, key]);
    }
  }

  function compareOtherKeys(before: Schema, after: Schema, path: Path): void {
    const old = otherKeysOf(before);
    const next = otherKeysOf(after);
    if (old === next) return;
    if (!old) record('added', [...path, VALUES]);
    else if (old === KEEP_EVERYTHING) record('pruned', [...path, VALUES]);
    else if (!next) record('removed', [...path, VALUES]);
    else compareNode(old, next, [...path, VALUES]);
  }

  compareNode(from, to, []);
  return changes;
}

/** Tells whether an object that fits one schema may lose data when the other prunes it. */
export const mayPrune = (from: Schema, to: Schema): boolean => diffSchemas('', from, to).some(mayLoseData);
