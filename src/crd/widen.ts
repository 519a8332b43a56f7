import { isObject } from '../json.ts';
import {
  hasWebhook,
  mapSchema,
  mapVersions,
  servedVersions,
  storageOf,
  storedVersionsOf,
  versionOf,
} from './versions.ts';
import { diffSchemas, mayLoseData } from './diff.ts';
import { formatPath, hasPath, rootSchema, VALUES, type Path } from './schema.ts';
import { fitToLive } from './target-spec.ts';
import type { CrdSpec, CrdVersion, LiveCrd } from './types.ts';
import { widenSchema, type KeepsPath } from './widen-schema.ts';
import { storingIn } from './storage-move.ts';

// A "wide" CRD is the chart's copy plus the fields and versions that only the live CRD has, which the running release
// or a rollback may still need. This file builds that spec, and narrows it again to what stored objects use.

/** A live version that stays listed, and served if `served` is set. The chart may serve it in any case. */
export interface StayingVersion {
  readonly name: string;
  readonly served: boolean;
}

export const allVersionsStaying = ({ versions }: CrdSpec): StayingVersion[] =>
  versions.map(({ name, served }) => ({ name, served: Boolean(served) }));

export interface Widening {
  readonly keep: KeepsPath;
  /** Until its upgrade has succeeded, Helm needs the versions that the chart retires, to upgrade and to roll back. */
  readonly versions: readonly StayingVersion[];
  /** The live storage version stays the storage version. */
  readonly holdStorage: boolean;
}

/** Tells whether these versions have the fields of the storage version, so that no webhook needs to convert them. */
function haveOneShape(spec: CrdSpec, names: readonly string[]): boolean {
  const [first, ...others] = spec.versions
    .filter(({ name, storage }) => storage || names.includes(name))
    .map((version) => rootSchema(spec, version));
  const changes = others.flatMap((other) => diffSchemas('', first ?? other, other));
  return !changes.some((change) => change.kind === 'added' || mayLoseData(change));
}

/**
 * Adds the staying versions to the chart's spec. If they need a webhook that the chart drops, that webhook stays too.
 * But the old webhook cannot know a version that is new in the chart, and then they are no longer served.
 */
function withStayingVersions(chart: CrdSpec, live: LiveCrd, staying: readonly StayingVersion[]): CrdSpec {
  const wanted = staying
    .filter(({ name, served }) => served && !versionOf(chart, name)?.served)
    .map(({ name }) => name);
  const needsWebhook =
    wanted.length > 0 && fitToLive(chart, live, false).dropsWebhook && !haveOneShape(live.spec, wanted);
  const retiring = needsWebhook && chart.versions.some(({ name }) => !versionOf(live.spec, name)) ? [] : wanted;
  const dropped = live.spec.versions.filter(
    ({ name }) => !versionOf(chart, name) && staying.some((version) => version.name === name),
  );
  if (retiring.length + dropped.length === 0) return chart;

  const versions = [
    ...chart.versions.map((version) => (retiring.includes(version.name) ? { ...version, served: true } : version)),
    ...dropped.map((version) => ({ ...version, served: retiring.includes(version.name), storage: false })),
  ];
  return { ...chart, ...(needsWebhook && retiring.length > 0 && { conversion: live.spec.conversion }), versions };
}

function widenVersion(version: CrdVersion, sources: readonly (CrdVersion | undefined)[], keep: KeepsPath): CrdVersion {
  const liveSchemas = sources.map((source) => source?.schema?.openAPIV3Schema).filter(isObject);
  return mapSchema(version, (shipped) => liveSchemas.reduce((wide, old) => widenSchema(wide, old, keep), shipped));
}

export const keepAll: KeepsPath = () => true;

/**
 * Without a webhook, a write through any served version prunes the object by that version's schema. So a version that
 * only the wide form serves gets every field of the storage version, and a version that is new in the chart gets those
 * that the wide form keeps.
 */
function withFieldsOfStorage(wide: CrdSpec, chart: CrdSpec, live: CrdSpec, isKept: KeepsPath): CrdSpec {
  const storage = versionOf(wide, storageOf(wide));
  return mapVersions(wide, (version) => {
    if (version === storage || !version.served) return version;
    if (!versionOf(chart, version.name)?.served) return widenVersion(version, [storage], keepAll);
    return versionOf(live, version.name)?.served ? version : widenVersion(version, [storage], isKept);
  });
}

/** Returns the chart's spec with what is to stay of the live one, or `chart` itself if nothing is. */
export function widen(chart: CrdSpec, live: LiveCrd, { keep, versions: staying, holdStorage }: Widening): CrdSpec {
  const spec = withStayingVersions(chart, live, staying);
  const held = holdStorage ? versionOf(spec, storageOf(live.spec))?.name : undefined;
  const storage = held ?? storageOf(spec);
  // With no webhook, the storage version prunes what was stored under any other.
  const prunesAnew = hasWebhook(live.spec) || storage !== storageOf(live.spec);
  const stored = storedVersionsOf(live).filter((name) => !hasWebhook(spec) && (prunesAnew || !versionOf(chart, name)));
  const keptInStorage = new Set<string>();
  const keepInStorage: KeepsPath = (path) => keep(path) && Boolean(keptInStorage.add(formatPath('', path)));
  const wide = mapVersions(spec, (version) => {
    const isStorage = version.name === storage;
    const names = new Set([version.name, ...(isStorage ? stored : [])]);
    const sources = [...names].map((name) => versionOf(live.spec, name));
    const widened = widenVersion(version, sources, isStorage ? keepInStorage : keep);
    return Boolean(widened.storage) === isStorage ? widened : { ...widened, storage: isStorage };
  });
  if (wide === chart || hasWebhook(wide)) return wide;
  return withFieldsOfStorage(wide, chart, live.spec, (path) => keptInStorage.has(formatPath('', path)));
}

/**
 * Objects that are still stored in a version are read through its schema, even once it is no longer served. Such a
 * version keeps those of its live fields that the chart's storage version has.
 */
export function withStoredFields(chart: CrdSpec, live: LiveCrd): CrdSpec {
  const storage = versionOf(chart, storageOf(chart));
  if (!storage || hasWebhook(chart)) return chart;
  const storageSchema = rootSchema(chart, storage);
  return mapVersions(chart, (version) => {
    const onlyHoldsObjects = version !== storage && !version.served && storedVersionsOf(live).includes(version.name);
    if (!onlyHoldsObjects) return version;
    return widenVersion(version, [versionOf(live.spec, version.name)], (path) => hasPath(storageSchema, path));
  });
}

/**
 * Returns the live versions with `to` as the storage version. `added` defines `to` if the live CRD does not serve it.
 * With `wide` and no webhook, `to` gets the paths of every stored version, so that writing an object prunes nothing.
 */
export function withStorage(live: LiveCrd, to: string, added: CrdVersion | undefined, wide: boolean): CrdVersion[] {
  const stored = wide && !hasWebhook(live.spec) ? storedVersionsOf(live) : [];
  const sources = stored.map((name) => versionOf(live.spec, name));
  const others = live.spec.versions.filter(({ name }) => name !== added?.name);
  const versions = [...others, ...(added ? [{ ...added, served: true }] : [])];
  const widened = versions.map((version) => (version.name === to ? widenVersion(version, sources, keepAll) : version));
  return storingIn(widened, to);
}

export interface Narrowing extends Pick<Widening, 'versions' | 'holdStorage'> {
  /** The paths that stored objects use, such as `v1.spec.color`. */
  readonly used: readonly string[];
  /** A version that is to be removed first stops being served, in a write of its own. */
  readonly unserveFirst: boolean;
}

/** Keeps the paths that are used. A field that is used in one version stays in all. */
export function keepUsed(used: readonly string[]): (path: Path) => boolean {
  const fields = used.map((path) => path.slice(path.indexOf('.')));
  if (used.some((path) => !path.includes('.'))) return () => true;
  return (path) => {
    // A used path spells out the unknown key that an object has, so it is matched against the map that holds the key.
    const text = formatPath('', path.at(-1) === VALUES ? path.slice(0, -1) : path);
    const pattern = new RegExp(`^${RegExp.escape(text).replaceAll(RegExp.escape('.*'), '\\..+')}($|[.[])`);
    return fields.some((field) => pattern.test(field));
  };
}

/**
 * Returns the next step from a wide CRD to the chart's. A client that writes through a version leaves that version
 * in the object's managedFields, and every apply of the object fails once that version is gone. So removing a served
 * version takes two steps, and `onlyUnserves` marks the first.
 */
export function narrow(
  chart: CrdSpec,
  live: LiveCrd,
  { used, unserveFirst, versions, holdStorage }: Narrowing,
): { spec: CrdSpec; onlyUnserves: boolean } {
  const staysServed = (name: string): boolean => versions.some((version) => version.name === name && version.served);
  const toUnserve = servedVersions(live.spec).filter((name) => !versionOf(chart, name) && !staysServed(name));
  if (!unserveFirst || toUnserve.length === 0)
    return { spec: widen(chart, live, { keep: keepUsed(used), versions, holdStorage }), onlyUnserves: false };
  const staying = allVersionsStaying(live.spec).map((old) =>
    toUnserve.includes(old.name) ? { ...old, served: false } : old,
  );
  return { spec: widen(chart, live, { keep: keepAll, versions: staying, holdStorage: true }), onlyUnserves: true };
}
