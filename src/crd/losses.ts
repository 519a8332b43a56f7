import { isObject, sameJson, type Json, type JsonObject } from '../json.ts';
import type { Inspection } from './compare.ts';
import { helmReleaseOf } from './marks.ts';
import { ObjectTally, type ObjectCount } from './object-tally.ts';
import {
  KEEP_EVERYTHING,
  childOf,
  hasSchemaType,
  formatPath,
  isResource,
  ITEMS,
  itemsOf,
  propertiesOf,
  propertyOf,
  RESOURCE_FIELDS,
  VALUES,
  type Path,
} from './schema.ts';
import type { FieldOwner, Marks, ReleaseId, Schema } from './types.ts';
import { writersOf, type Writers } from './value-writers.ts';

// Finds the values that stored objects would lose when their CRD's schema changes.

export interface StoredObject {
  readonly metadata: Marks & {
    readonly name: string;
    readonly namespace?: string;
    readonly resourceVersion: string;
    readonly deletionTimestamp?: string;
    readonly managedFields?: readonly FieldOwner[];
    readonly ownerReferences?: readonly { readonly controller?: boolean }[];
  };
}

/** Why a lost value is no reason to refuse: it is in `status`, equals its default, or is the release's own. */
export type Exemption = 'status' | 'default' | 'own-objects';

interface LossAtPath extends Writers {
  readonly path: string;
  readonly cause: 'removed' | 'retyped' | 'disallowed';
  readonly exemption: Exemption | undefined;
}
export type Loss = LossAtPath & ObjectCount;

/** The paths of unknown keys come from the objects and not from the schema, so nothing else limits their number. */
const MAX_PATHS = 100;
const MAX_WRITERS = 3;

const TEXT: Schema = { type: 'string', nullable: true };
const sameSchemaFor = (fields: string, schema: Schema): JsonObject =>
  Object.fromEntries(fields.split(' ').map((field) => [field, schema]));

/** The API server drops whatever it cannot read into an ObjectMeta. */
export const OBJECT_META: Schema = {
  type: 'object',
  nullable: true,
  properties: {
    ...sameSchemaFor(
      'name generateName namespace selfLink uid resourceVersion creationTimestamp deletionTimestamp',
      TEXT,
    ),
    ...sameSchemaFor('generation deletionGracePeriodSeconds', { type: 'integer', nullable: true }),
    ...sameSchemaFor('labels annotations', { type: 'object', nullable: true, additionalProperties: TEXT }),
    ...sameSchemaFor('ownerReferences managedFields', { type: 'array', nullable: true, items: KEEP_EVERYTHING }),
    finalizers: { type: 'array', nullable: true, items: TEXT },
  },
};

/** Returns a default as the API server stores it, with the defaults below it filled in. */
export function withNestedDefaults(value: Json, schema: Schema): Json {
  if (Array.isArray(value)) return value.map((item) => withNestedDefaults(item, itemsOf(schema)));
  if (!isObject(value)) return value;
  const keys = new Set([...Object.keys(value), ...Object.keys(propertiesOf(schema))]);
  return Object.fromEntries(
    [...keys].flatMap((key) => {
      const child = childOf(schema, key) ?? KEEP_EVERYTHING;
      const filled = Object.hasOwn(value, key) ? value[key] : (child.default ?? undefined);
      return filled === undefined ? [] : [[key, withNestedDefaults(filled, child)]];
    }),
  );
}

function holdsDefault(value: Json, schema: Schema): boolean {
  return schema.default !== undefined && sameJson(value, withNestedDefaults(schema.default, schema));
}

const enumAllows = ({ enum: values }: Schema, value: Json): boolean =>
  typeof value !== 'object' && Array.isArray(values) && values.some((allowed) => sameJson(allowed, value));

type OnLoss = (cause: Loss['cause'], path: Path, isDefault: boolean) => void;

/** Reports each value that `before` keeps and `after` would prune, or that no longer has a type that `after` allows. */
function findLosses(
  value: Json,
  [before, after]: [Schema, Schema | undefined],
  path: Path,
  inDefault: boolean,
  onLoss: OnLoss,
): void {
  if (after === KEEP_EVERYTHING) return;
  const isDefault = inDefault || holdsDefault(value, before);
  if (!after) return onLoss('removed', path, isDefault);
  if (value === null) {
    if (before.nullable && !after.nullable) onLoss('removed', path, isDefault);
  } else if (!hasSchemaType(value, after) && hasSchemaType(value, before)) {
    onLoss('retyped', path, isDefault);
  } else if (enumAllows(before, value) && Array.isArray(after.enum) && !enumAllows(after, value)) {
    onLoss('disallowed', path, isDefault);
  } else if (Array.isArray(value)) {
    for (const item of value) findLosses(item, [itemsOf(before), itemsOf(after)], [...path, ITEMS], isDefault, onLoss);
  } else if (isObject(value)) {
    for (const [key, child] of Object.entries(value)) {
      const old = schemaOfKey(before, key);
      const next = schemaOfKey(after, key);
      const isNamed = Boolean(propertyOf(before, key) ?? propertyOf(after, key)) || RESOURCE_FIELDS.has(key);
      const isMapKey = next && !isNamed;
      if (old !== next)
        findLosses(child, [old ?? KEEP_EVERYTHING, next], [...path, isMapKey ? VALUES : key], isDefault, onLoss);
    }
  }
}

/** Returns the schema by which the value of a key is kept, or undefined if the key is pruned. */
function schemaOfKey(schema: Schema, key: string): Schema | undefined {
  if (!isResource(schema) || !RESOURCE_FIELDS.has(key)) return childOf(schema, key);
  return key === 'metadata' ? OBJECT_META : KEEP_EVERYTHING;
}

/** Tells whether Helm applied the object. Operators copy annotations, so an object with a controller does not count. */
export function belongsTo(release: Pick<ReleaseId, 'helmName' | 'helmNamespace'>, { metadata }: StoredObject): boolean {
  const helm = helmReleaseOf(metadata);
  const controlled = metadata.ownerReferences?.some(({ controller }) => controller) ?? false;
  return helm?.name === release.helmName && helm.namespace === release.helmNamespace && !controlled;
}

/** Tells whether an object's value at a path is the release's own, which the release's upgrade is going to remove. */
export type OwnCheck = (object: StoredObject, path: string) => boolean;

/** Lists the paths at which an object would lose a value. */
export function pathsLost(object: JsonObject, inspections: readonly Inspection[]): string[] {
  const paths: string[] = [];
  for (const { version, before, after } of inspections)
    findLosses(object, [before, after], [], false, (_cause, path) => paths.push(formatPath(version, path)));
  return paths;
}

export const lossKeyOf = ({ path, cause, exemption, appliedByFlux }: LossAtPath): string =>
  [path, cause, exemption, appliedByFlux].join(' ');

/** Adds up what stored objects would lose, in constant memory. */
export class LossTally {
  readonly #isOwn: OwnCheck;
  readonly #tally = new ObjectTally(lossKeyOf);

  constructor(isOwn: OwnCheck) {
    this.#isOwn = isOwn;
  }

  get losses(): Loss[] {
    return this.#tally.groups.sort((a, b) => a.path.localeCompare(b.path));
  }

  /** Returns whether the object is the first to lose something at a path, with no exemption. */
  add(object: StoredObject, inspections: readonly Inspection[]): boolean {
    const counted = new Map<string, Loss>();
    for (const exact of this.#lossesOf(object, inspections)) {
      const hasRoom = this.#tally.size < MAX_PATHS || this.#tally.has(exact);
      const loss = { ...exact, path: hasRoom ? exact.path : 'other fields', writers: [] };
      if (counted.has(lossKeyOf(loss))) continue;
      const group = this.#tally.add(loss, object.metadata);
      counted.set(lossKeyOf(loss), group);
      for (const writer of exact.writers)
        if (group.writers.length < MAX_WRITERS && !group.writers.includes(writer)) group.writers.push(writer);
    }
    return counted.values().some(({ exemption, count }) => !exemption && count === 1);
  }

  /** Lists the losses of one object. All items of a list count as one path. */
  #lossesOf(object: StoredObject, inspections: readonly Inspection[]): LossAtPath[] {
    const losses = new Map<string, LossAtPath>();
    for (const { version, before, after, enums } of inspections) {
      findLosses(object as unknown as JsonObject, [before, after], [], false, (cause, path, isDefault) => {
        const field = formatPath(version, path);
        const key = [field, cause, isDefault].join(' ');
        if (losses.has(key) || (cause === 'disallowed' && !enums)) return;
        // A value of the wrong type stays in the object and fails every server-side apply of it, so none is exempt.
        const exemption = cause === 'retyped' ? undefined : this.#exemption(object, version, path, isDefault);
        const { appliedByFlux, writers } = writersOf(object.metadata, path);
        losses.set(key, { path: field, cause, exemption, appliedByFlux: appliedByFlux && !exemption, writers });
      });
    }
    return [...losses.values()];
  }

  #exemption(object: StoredObject, version: string, path: Path, isDefault: boolean): Exemption | undefined {
    if (path[0] === 'status') return 'status';
    if (isDefault) return 'default';
    return this.#isOwn(object, formatPath(version, path)) ? 'own-objects' : undefined;
  }
}
