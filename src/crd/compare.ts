import { isObject, own, sameJson } from '../json.ts';
import { diffSchemas, mayLoseData, mayPrune, mayInvalidate, type Change, type ChangeKind } from './diff.ts';
import { convertsByWebhook, retirementOf, type Retirement } from './retirement.ts';
import { rootSchema } from './schema.ts';
import type { CrdSpec, CrdVersion, LiveCrd, Schema } from './types.ts';
import { hasWebhook, nearestServed, servedVersions, storageOf, storedVersionsOf, versionOf } from './versions.ts';
import { isOmittedByGo } from './compare-keywords.ts';

// Compares a live CRD with the spec that is to replace it: what changes, and which checks of stored objects that takes.

/** A check of the stored objects, for the values that they lose between two schemas. */
export interface Inspection {
  readonly version: string;
  /** A served version that shows all that `version` holds, to read the objects through. Undefined if there is none. */
  readonly via: string | undefined;
  readonly before: Schema;
  readonly after: Schema;
  /** A value that an enum no longer allows counts as lost too. */
  readonly enums?: boolean;
}

/** A check of the stored objects, for those that are valid under one schema and not under the next. */
export interface Validation extends Pick<Inspection, 'version' | 'before' | 'after'> {
  /** The served version through which the objects are read. */
  readonly via: string;
}

export interface Comparison {
  /** False may also stand for a difference that the API server would drop, which only its dry run can tell. */
  readonly same: boolean;
  readonly changes: readonly Change[];
  /** The desired copy lacks paths, versions or enum values that the live one has, and adds none. */
  readonly older: boolean;
  /** Objects that were written for the desired copy may fail against the live one. */
  readonly needed: boolean;
  /** The desired copy takes something away: a path, a served version or an allowed value. */
  readonly narrows: boolean;
  /** The desired copy changes a type, or ends `preserveUnknownFields`. Widening the CRD cannot make up for either. */
  readonly retypes: boolean;
  /** The desired storage version, if it differs from the live one and needs a conversion webhook. */
  readonly newStorage?: string;
  readonly storedVersionsRemoved: readonly string[];
  readonly leavesNoneServed: boolean;
  readonly retirement?: Retirement;
  readonly inspections: readonly Inspection[];
  readonly validations: readonly Validation[];
}

export const SAME: Comparison = {
  same: true,
  changes: [],
  older: false,
  needed: false,
  narrows: false,
  retypes: false,
  storedVersionsRemoved: [],
  leavesNoneServed: false,
  inspections: [],
  validations: [],
};

/** Fills in the defaults that the API server would. */
function withDefaults(spec: CrdSpec): CrdSpec {
  const { kind, singular, listKind } = spec.names;
  const conversion = structuredClone(hasWebhook(spec) ? spec.conversion : { strategy: 'None' });
  const service = conversion?.webhook?.clientConfig?.service;
  if (service) service.port ??= 443;
  return {
    ...spec,
    conversion,
    names: { ...spec.names, singular: singular || kind.toLowerCase(), listKind: listKind || `${kind}List` },
  };
}

/** Compares two values, and ignores the empty ones that the API server does not store. */
function equivalent(a: unknown, b: unknown, key = ''): boolean {
  if (a === b) return true;
  if (key === 'default' || key === 'example' || key === 'enum') return sameJson(a ?? null, b ?? null);
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, i) => equivalent(item, b[i]));
  if (isObject(a) && isObject(b)) {
    return (
      Object.keys(a).every((k) => equivalent(a[k], own(b, k), k)) &&
      Object.keys(b).every((k) => Object.hasOwn(a, k) || equivalent(undefined, b[k], k))
    );
  }
  const unset = (value: unknown): boolean =>
    isOmittedByGo(value) || (key === 'priority' && value === 0) || (key === 'properties' && sameJson(value, {}));
  return (unset(a) && unset(b)) || sameJson(a, b);
}

/** A CRD with `preserveUnknownFields` has schemas to compare too, although it prunes by none of them. */
const declaredSchema = (spec: CrdSpec, version: CrdVersion): Schema =>
  rootSchema({ ...spec, preserveUnknownFields: false }, version);

function diffVersions(live: CrdSpec, desired: CrdSpec): Change[] {
  const changes: Change[] = [];
  const record = (kind: ChangeKind, { name }: CrdVersion): void => void changes.push({ kind, version: name, path: [] });
  for (const next of desired.versions) if (next.served && !versionOf(live, next.name)?.served) record('added', next);
  for (const old of live.versions) {
    const next = versionOf(desired, old.name);
    if (old.served && !next?.served) record('unserved', old);
    if (!next) record('removed', old);
    else if (live.preserveUnknownFields && !desired.preserveUnknownFields) record('pruned', old);
    for (const change of next ? diffSchemas(old.name, declaredSchema(live, old), declaredSchema(desired, next)) : [])
      changes.push(change);
  }
  return changes;
}

const losesValues = ({ values }: Change): boolean => values === 'fewer' || values === 'other';

function isOlder(changes: readonly Change[]): boolean {
  const has = (...kinds: ChangeKind[]): boolean =>
    changes.some(({ kind, path }) => kinds.includes(kind) && (kind !== 'pruned' || path.length > 0));
  const enums = changes.filter(({ values }) => values);
  const fewerValues = enums.length > 0 && enums.every(({ values }) => values === 'fewer');
  const lacksFields = (has('pruned') || fewerValues) && !has('declared');
  return !has('added') && (has('removed', 'unserved') || lacksFields);
}

function isNeeded(live: CrdSpec, desired: CrdSpec, changes: readonly Change[]): boolean {
  const differs = (read: (spec: CrdSpec) => unknown): boolean => !equivalent(read(live), read(desired));
  return (
    changes.some(
      ({ kind, values }) => ['added', 'default', 'relaxed', 'retyped'].includes(kind) || values === 'other',
    ) ||
    differs((spec) => [spec.scope, spec.names.kind, hasWebhook(spec)]) ||
    servedVersions(desired).some((name) => differs((spec) => versionOf(spec, name)?.subresources))
  );
}

function findInspections(
  { spec: live, status }: LiveCrd,
  desired: CrdSpec,
  { changes, retirement }: Pick<Comparison, 'changes' | 'retirement'>,
  enums: boolean,
): Inspection[] {
  const stored = storedVersionsOf({ spec: live, status });
  const storage = desired.versions.find((version) => version.storage);
  // With no webhook, the next write of an object is pruned by the storage version, whichever version it came from.
  const prunesAnew = storage && !hasWebhook(desired) && (hasWebhook(live) || !versionOf(live, storage.name)?.storage);
  const losesData = (change: Change): boolean => mayLoseData(change) || (enums && losesValues(change));
  const isConvertedByWebhook = hasWebhook(desired) || (retirement !== undefined && convertsByWebhook(retirement.route));

  return live.versions.flatMap((old) => {
    const before = rootSchema(live, old);
    const next = versionOf(desired, old.name);
    const isStored = stored.includes(old.name);
    const targets: Schema[] = [];
    const mayHoldObjects = isStored || (old.served && next?.served);
    if (next && mayHoldObjects && changes.some((change) => change.version === old.name && losesData(change)))
      targets.push(rootSchema(desired, next));
    // Objects that are stored in a removed version are rewritten. If a webhook converts them, the schemas tell nothing.
    const isRewritten = isStored && (next ? prunesAnew : !isConvertedByWebhook);
    const newStorage = storage && storage.name !== old.name ? rootSchema(desired, storage) : undefined;
    if (isRewritten && newStorage && mayPrune(before, newStorage)) targets.push(newStorage);
    const showsAll = (other: CrdVersion): boolean =>
      other.served === true && !hasWebhook(live) && !mayPrune(before, rootSchema(live, other));
    if (targets.length === 0) return [];
    const via = (old.served ? old : live.versions.find(showsAll))?.name;
    return targets.map((after) => ({ version: old.name, via, before, after, enums }));
  });
}

/** Objects are validated in each version that stays served. For any other version, its successor is used. */
function findValidations(live: CrdSpec, desired: CrdSpec, changes: readonly Change[]): Validation[] {
  const successor =
    hasWebhook(live) || hasWebhook(desired) ? undefined : versionOf(desired, nearestServed(desired) ?? '');
  return live.versions.flatMap((old) => {
    const next = versionOf(desired, old.name);
    const validatedIn = next?.served ? next : successor;
    if (!old.served || !validatedIn) return [];
    const before = rootSchema(live, old);
    const after = rootSchema(desired, validatedIn);
    const schemaChanges =
      validatedIn === next ? changes.filter(({ version }) => version === old.name) : diffSchemas('', before, after);
    return mayInvalidate(schemaChanges) ? [{ version: validatedIn.name, via: old.name, before, after }] : [];
  });
}

/** `desired` is the spec as it will stand after the write. With `enums`, a value that an enum drops counts as lost. */
export function compare(live: LiveCrd, desired: CrdSpec, enums = false): Comparison {
  if (equivalent(withDefaults(live.spec), withDefaults(desired))) return SAME;
  const changes = diffVersions(live.spec, desired);
  const retirement = retirementOf(live.spec, desired);
  const inspections = findInspections(live, desired, { changes, retirement }, enums);
  const storage = storageOf(desired);
  const narrows =
    inspections.length > 0 ||
    changes.some((change) => change.kind === 'unserved' || mayLoseData(change) || losesValues(change));
  return {
    same: false,
    changes,
    older: isOlder(changes),
    needed: isNeeded(live.spec, desired, changes),
    storedVersionsRemoved: storedVersionsOf(live).filter((name) => !versionOf(desired, name)),
    leavesNoneServed: servedVersions(live.spec).length > 0 && servedVersions(desired).length === 0,
    narrows,
    retypes: changes.some(({ kind, path }) => kind === 'retyped' || (kind === 'pruned' && path.length === 0)),
    newStorage: hasWebhook(desired) && storage !== storageOf(live.spec) ? storage : undefined,
    retirement,
    inspections,
    validations: findValidations(live.spec, desired, changes),
  };
}
