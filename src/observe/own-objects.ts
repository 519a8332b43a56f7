// Some custom resources belong to the release that is being upgraded, and the upgrade will change them. This file
// compares Helm's deployed manifest with the new render, to tell which of their values will last.
import { objectsOfKind } from '../chart/render/rendered.ts';
import type { YamlDocument } from '../chart/yaml.ts';
import { belongsTo, pathsLost, type OwnCheck, type StoredObject } from '../crd/losses.ts';
import type { CrdSpec } from '../crd/types.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { CrdPair } from '../plan/form/crd-pair.ts';
import type { OwnObjects } from '../plan/facts.ts';
import { helmWillAct } from '../plan/intent.ts';
import type { ObserveContext } from './context.ts';
import type { OwnCopies } from './fact-source.ts';

type Manifests = Record<'before' | 'after', JsonObject[] | undefined>;

/**
 * Reads the objects of this kind that Helm has deployed and is about to deploy. A list that cannot be read is
 * undefined.
 */
async function readManifests({ group, names }: CrdSpec, { source, render }: ObserveContext): Promise<Manifests> {
  const ofKind = (documents: readonly YamlDocument[] | undefined): JsonObject[] | undefined =>
    documents && objectsOfKind(documents, group, names.kind);
  return { before: ofKind(await source.deployedObjects()), after: ofKind((await render())?.documents) };
}

const copiesIn = (objects: JsonObject[], { metadata: { name } }: StoredObject): JsonObject[] =>
  objects.filter(({ metadata }) => isObject(metadata) && metadata.name === name);

/** Lists the chart's objects of this kind that Helm has not deployed yet. */
export async function objectsToBeCreated(spec: CrdSpec, context: ObserveContext): Promise<JsonObject[]> {
  const { before = [], after = [] } = await readManifests(spec, context);
  return after.filter((object) => copiesIn(before, object as unknown as StoredObject).length === 0);
}

/** Returns the check that exempts a value from counting as lost, because the release's own upgrade deals with it. */
export async function ownCheckFor(
  own: OwnObjects,
  { copy, diffToChart }: CrdPair,
  context: ObserveContext,
): Promise<OwnCheck> {
  const { release } = context.intent;
  if (own !== 'exempt-if-dropped') return (object) => own === 'exempt' && belongsTo(release, object);
  const { before, after } = await readManifests(copy.spec, context);
  const setsPath = (objects: JsonObject[], object: StoredObject, path: string): boolean =>
    copiesIn(objects, object).some((manifest) => pathsLost(manifest, diffToChart.inspections).includes(path));
  return (object, path) => {
    if (!belongsTo(release, object) || !after) return false;
    // An upgrade removes only the values that Helm itself has set.
    return !setsPath(after, object, path) && (!before || setsPath(before, object, path));
  };
}

export function ownCopiesFor(spec: CrdSpec, context: ObserveContext): OwnCopies {
  let manifests: Promise<Manifests | undefined> | undefined;
  return async (object) => {
    if (!helmWillAct(context.intent) || !belongsTo(context.intent.release, object)) return undefined;
    // The manifests can only suppress a warning, so an error in reading them must not stop the release.
    const { before, after } = (await (manifests ??= readManifests(spec, context).catch(() => undefined))) ?? {};
    return before && after && { before: copiesIn(before, object), after: copiesIn(after, object) };
  };
}
