import { isObject } from '../json.ts';
import { hasWebhook, servedVersions, storageOf, versionOf } from './versions.ts';
import { diffSchemas, mayLoseData } from './diff.ts';
import { formatPath, rootSchema, VALUES, type Path } from './schema.ts';
import { fitToLive } from './target-spec.ts';
import type { CrdSpec, CrdVersion, LiveCrd } from './types.ts';
import { widenSchema, type Keep } from './widen-schema.ts';

/** A live version that stays as this says, unless the chart has more of it. */
export interface Staying {
  readonly name: string;
  readonly served: boolean;
}

export const asTheyAre = ({ versions }: CrdSpec): Staying[] =>
  versions.map(({ name, served }) => ({ name, served: Boolean(served) }));

export interface Widening {
  readonly keep: Keep;
  /** Until it has succeeded, Helm needs the versions that the chart retires, to upgrade and to roll back. */
  readonly versions: readonly Staying[];
  /** The live storage version stays so. */
  readonly holdStorage: boolean;
}

/** Whether these versions have the fields of the storage version, so that no webhook is needed to convert them. */
function haveOneShape(spec: CrdSpec, names: readonly string[]): boolean {
  const [first, ...others] = spec.versions
    .filter(({ name, storage }) => storage || names.includes(name))
    .map((version) => rootSchema(spec, version));
  const changes = others.flatMap((other) => diffSchemas('', first ?? other, other));
  return !changes.some((change) => change.kind === 'added' || mayLoseData(change));
}

/** Retired versions are not served on if they need a dropped webhook, which cannot know the chart's new versions. */
function withStaying(chart: CrdSpec, live: LiveCrd, staying: readonly Staying[]): CrdSpec {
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

function widenVersion(version: CrdVersion, sources: readonly (CrdVersion | undefined)[], keep: Keep): CrdVersion {
  const own = version.schema?.openAPIV3Schema;
  if (!isObject(own)) return version;
  const olds = sources.map((source) => source?.schema?.openAPIV3Schema).filter(isObject);
  const wide = olds.reduce((schema, old) => (schema === old ? schema : widenSchema(schema, old, keep)), own);
  return wide === own ? version : { ...version, schema: { openAPIV3Schema: wide } };
}

/** The chart's spec, with what is wanted of the live one. It is the very same object if that is nothing. */
export function widen(chart: CrdSpec, live: LiveCrd, { keep, versions: staying, holdStorage }: Widening): CrdSpec {
  const spec = withStaying(chart, live, staying);
  const held = holdStorage ? versionOf(spec, storageOf(live.spec))?.name : undefined;
  const storage = held ?? storageOf(spec);
  // With no webhook, the storage version prunes what was stored under any other.
  const repacks = hasWebhook(live.spec) || storage !== storageOf(live.spec);
  const stored = (live.status?.storedVersions ?? []).filter(
    (name) => !hasWebhook(spec) && (repacks || !versionOf(chart, name)),
  );

  const versions = spec.versions.map((version) => {
    const isStorage = version.name === storage;
    const sources = [...new Set([version.name, ...(isStorage ? stored : [])])].map((name) =>
      versionOf(live.spec, name),
    );
    const wide = widenVersion(version, sources, keep);
    return Boolean(wide.storage) === isStorage ? wide : { ...wide, storage: isStorage };
  });
  return versions.every((version, i) => version === spec.versions[i]) ? spec : { ...spec, versions };
}

export const keepAll: Keep = () => true;

/**
 * The live versions with `to` as the storage version, which `added` defines if they do not serve it. Without a webhook,
 * `wide` gives it the paths of every stored version, so that writing an object prunes nothing.
 */
export function withStorage(live: LiveCrd, to: string, added: CrdVersion | undefined, wide: boolean): CrdVersion[] {
  const stored = wide && !hasWebhook(live.spec) ? (live.status?.storedVersions ?? []) : [];
  const sources = stored.map((name) => versionOf(live.spec, name));
  const others = live.spec.versions.filter(({ name }) => name !== added?.name);
  return [...others, ...(added ? [{ ...added, served: true }] : [])].map((version) =>
    version.name === to
      ? { ...widenVersion(version, sources, keepAll), storage: true }
      : { ...version, storage: false },
  );
}

export interface Narrowing extends Pick<Widening, 'versions' | 'holdStorage'> {
  readonly used: readonly string[];
  /** A version that goes is first only no longer served. */
  readonly unserveFirst: boolean;
}

/** `used` are paths such as `v1.spec.color`. A field that is used in one version stays in all. */
function usageOf(used: readonly string[]): (path: Path) => boolean {
  const fields = used.map((path) => path.slice(path.indexOf('.')));
  if (used.some((path) => !path.includes('.'))) return () => true;
  return (path) => {
    // Unknown keys are named by the objects that have them.
    const text = formatPath('', path.at(-1) === VALUES ? path.slice(0, -1) : path);
    const pattern = new RegExp(`^${RegExp.escape(text).replaceAll(RegExp.escape('.*'), '\\..+')}($|[.[])`);
    return fields.some((field) => pattern.test(field));
  };
}

/**
 * The next step from a wide CRD to the chart's, given the paths that stored objects use. A client that writes through a
 * version leaves its name in the object's managedFields, and every apply of the object fails once that version is gone.
 * So a served version takes two steps, and `onlyUnserves` marks the first.
 */
export function narrow(
  chart: CrdSpec,
  live: LiveCrd,
  { used, unserveFirst, versions, holdStorage }: Narrowing,
): { spec: CrdSpec; onlyUnserves: boolean } {
  const staysServed = (name: string): boolean => versions.some((version) => version.name === name && version.served);
  const closing = servedVersions(live.spec).filter((name) => !versionOf(chart, name) && !staysServed(name));
  if (!unserveFirst || closing.length === 0)
    return { spec: widen(chart, live, { keep: usageOf(used), versions, holdStorage }), onlyUnserves: false };
  const closed = asTheyAre(live.spec).map(({ name, served }) => ({ name, served: served && !closing.includes(name) }));
  return { spec: widen(chart, live, { keep: keepAll, versions: closed, holdStorage: true }), onlyUnserves: true };
}
