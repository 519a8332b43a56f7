import { sameJson } from '../json.ts';
import {
  ANYTHING,
  covers,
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
import { compareEnums, compareValidation, names, spansFields } from './validation.ts';

export type ChangeKind =
  /** A field that was pruned is kept. With an empty path, a version is newly served. */
  | 'added'
  /** A field that was kept as an unknown one, or as a map's value, gets a schema of its own. */
  | 'declared'
  /** A field is pruned. With an empty path, a version leaves the CRD. */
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

const SUSPECT: ReadonlySet<ChangeKind> = new Set(['declared', 'removed', 'pruned', 'retyped', 'not-nullable']);

/** Whether the change can cost data. Only the stored objects can tell if it does. */
export const isSuspect = (change: Change): boolean => SUSPECT.has(change.kind);

const HARMLESS: ReadonlySet<ChangeKind> = new Set(['added', 'unserved', 'relaxed']);

/** False only if no stored object can newly fail validation, so that none need be listed. */
export const mayInvalidate = (changes: readonly Change[]): boolean =>
  changes.some(
    ({ kind, path, isSeenByRule }) =>
      !HARMLESS.has(kind) || isSeenByRule === true || (kind === 'added' && path.length === 0),
  );

export const pathOf = ({ version, path }: Change): string => formatPath(version, path);

/** The only fields of `metadata` that a CRD may restrict. */
const NAME_FIELDS = ['name', 'generateName'];
const nameSchema = (resource: Schema, key: string): Schema => ({
  ...propertyOf(propertyOf(resource, 'metadata') ?? {}, key),
  type: 'string',
});

/** What changes from one schema to the next, descriptions aside. A subtree that comes or goes is named by its root. */
export function diffSchemas(version: string, from: Schema, to: Schema): Change[] {
  const changes: Change[] = [];
  const note = (kind: ChangeKind, path: Path, detail?: string): void =>
    void changes.push({ kind, version, path, detail });
  /** How many of the nodes on the way here have a rule that spans fields. */
  let spanning = 0;

  function compareNode(before: Schema, after: Schema, path: Path): void {
    const [oldType, newType] = [typeOf(before), typeOf(after)];
    if (before === after) return;
    if (after === ANYTHING) return note('relaxed', path);
    if (oldType !== newType) note(covers(newType, oldType) ? 'relaxed' : 'retyped', path, `${oldType} to ${newType}`);
    if (!before.nullable !== !after.nullable) note(after.nullable ? 'relaxed' : 'not-nullable', path);
    if (!sameJson(before.default ?? null, after.default ?? null))
      note((after.default ?? null) === null ? 'default-removed' : 'default', path);
    for (const { keyword, tighter } of compareValidation(before, after)) {
      const values = keyword === 'enum' ? compareEnums(before, after) : undefined;
      changes.push({ kind: tighter ? 'tightened' : 'relaxed', version, path, detail: keyword, values });
    }

    const bothHold = (type: string): boolean => covers(oldType, type) && covers(newType, type);
    const spans = Number(spansFields(after));
    spanning += spans;
    if (bothHold('array')) compareNode(itemsOf(before), itemsOf(after), [...path, ITEMS]);
    if (bothHold('object')) {
      compareRequired(before, after, path);
      compareProperties(before, after, path);
      compareOtherKeys(before, after, path);
    }
    spanning -= spans;
  }

  function compareRequired(before: Schema, after: Schema, path: Path): void {
    const [was, is] = [names(before.required), names(after.required)];
    for (const key of is) if (!was.includes(key)) note('required', [...path, key]);
    if (was.some((key) => !is.includes(key))) note('relaxed', path, 'required');
  }

  function compareProperties(before: Schema, after: Schema, path: Path): void {
    if (isResource(before) !== isResource(after))
      note(isResource(after) ? 'declared' : 'pruned', [...path, 'metadata']);
    else if (isResource(after))
      for (const key of NAME_FIELDS)
        compareNode(nameSchema(before, key), nameSchema(after, key), [...path, 'metadata', key]);
    for (const key of new Set([...Object.keys(propertiesOf(before)), ...Object.keys(propertiesOf(after))])) {
      if ((isResource(before) || isResource(after)) && RESOURCE_FIELDS.has(key)) continue;
      const old = propertyOf(before, key);
      const next = propertyOf(after, key) ?? otherKeysOf(after);
      if (!old && otherKeysOf(before)) note('declared', [...path, key]);
      else if (!old && spanning > 0 && next?.default != null)
        changes.push({ kind: 'added', version, path: [...path, key], isSeenByRule: true });
      else if (!old) note('added', [...path, key]);
      else if (!next) note('removed', [...path, key]);
      else compareNode(old, next, [...path, key]);
    }
  }

  function compareOtherKeys(before: Schema, after: Schema, path: Path): void {
    const [old, next] = [otherKeysOf(before), otherKeysOf(after)];
    if (old === next) return;
    if (!old) note('added', [...path, VALUES]);
    else if (old === ANYTHING) note('pruned', [...path, VALUES]);
    else if (!next) note('removed', [...path, VALUES]);
    else compareNode(old, next, [...path, VALUES]);
  }

  compareNode(from, to, []);
  return changes;
}
