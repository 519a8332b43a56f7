// The release's own objects change with its upgrade, so what they hold now may not last.
import { objectsOfKind } from '../chart/render/rendered.ts';
import type { YamlDocument } from '../chart/yaml.ts';
import { belongsTo, pathsLost, type OwnCheck, type StoredObject } from '../crd/losses.ts';
import type { CrdSpec } from '../crd/types.ts';
import { isObject, type JsonObject } from '../json.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import type { OwnObjects } from '../plan/facts.ts';
import { helmWillAct } from '../plan/intent.ts';
import type { ObserveContext } from './context.ts';
import type { OwnCopies } from './fact-source.ts';

type Manifests = Record<'before' | 'after', JsonObject[] | undefined>;

/** The objects of this kind that Helm has deployed, and that it is about to. Each is undefined if it cannot be read. */
async function manifests({ group, names }: CrdSpec, { source, render }: ObserveContext): Promise<Manifests> {
  const ofKind = (documents: readonly YamlDocument[] | undefined): JsonObject[] | undefined =>
    documents && objectsOfKind(documents, group, names.kind);
  return { before: ofKind(await source.deployedObjects()), after: ofKind((await render())?.documents) };
}

const copiesIn = (objects: JsonObject[], { metadata: { name } }: StoredObject): JsonObject[] =>
  objects.filter(({ metadata }) => isObject(metadata) && metadata.name === name);

export async function ownCheck(
  own: OwnObjects,
  { copy, diffToChart }: CrdPair,
  context: ObserveContext,
): Promise<OwnCheck> {
  const { release } = context.intent;
  if (own !== 'exempt-if-dropped') return (object) => own === 'exempt' && belongsTo(release, object);
  const { before, after } = await manifests(copy.spec, context);
  const sets = (objects: JsonObject[], object: StoredObject, path: string): boolean =>
    copiesIn(objects, object).some((its) => pathsLost(its, diffToChart.inspections).includes(path));
  // Helm removes only what it has set itself.
  return (object, path) =>
    belongsTo(release, object) && !!after && !sets(after, object, path) && (!before || sets(before, object, path));
}

export function ownCopies(spec: CrdSpec, context: ObserveContext): OwnCopies {
  let reading: Promise<Manifests | undefined> | undefined;
  return async (object) => {
    if (!helmWillAct(context.intent) || !belongsTo(context.intent.release, object)) return undefined;
    // This only spares a warning, so no fault of it may stop the release.
    const { before, after } = (await (reading ??= manifests(spec, context).catch(() => undefined))) ?? {};
    return before && after && { before: copiesIn(before, object), after: copiesIn(after, object) };
  };
}
