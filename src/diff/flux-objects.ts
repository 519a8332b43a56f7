// A chart may render HelmReleases, Kustomizations and their sources, which can bring or delete CRDs in turn. `diff` does
// not follow those, so a release in which they change is not compared in full.
import { mentions, objectsOfKind } from '../chart/render/rendered.ts';
import { labelOf } from '../flux/references.ts';
import { sameJson } from '../json.ts';
import { FLUX_GROUPS, repoObject } from '../repo/objects.ts';
import { listOf } from '../report/wording.ts';
import { isOldUninstalled, type ReleaseChange } from './release-change.ts';
import type { Side } from './sides.ts';

/** The Flux objects of one side, by label, each with what decides its effect. Undefined if the render has failed. */
type FluxObjects = ReadonlyMap<string, unknown> | undefined;

/** An annotation of Flux starts with its API group too, so the search is for the group and `/v`. */
const API_VERSION_STARTS = [...new Set(Object.values(FLUX_GROUPS))].map((group) => `${group}/v`);

async function fluxObjectsOf(side: Side | undefined): Promise<FluxObjects> {
  if (!side || !mentions(side, API_VERSION_STARTS)) return new Map();
  const rendered = await side.render();
  if (!rendered) return undefined;
  const { metadata, spec } = side.release;
  const objects = Object.entries(FLUX_GROUPS)
    .flatMap(([kind, group]) => objectsOfKind(rendered.documents, group, kind))
    .map((body) => repoObject(body, '', []));
  return new Map(
    objects.map((object) => [
      labelOf({ ...object, namespace: object.namespace || spec.targetNamespace || metadata.namespace }),
      [object.spec, spec.postRenderers],
    ]),
  );
}

/** Returns a note if the change affects Flux objects that the release's chart renders. */
export async function unfollowedFluxObjects(change: ReleaseChange): Promise<string[]> {
  const [before, after] = await Promise.all([fluxObjectsOf(change.before), fluxObjectsOf(change.after)]);
  if (!before || !after) return ['Its chart may render Flux objects, and cannot be rendered without a cluster'];
  const isDeleted = (label: string): boolean => before.has(label) && isOldUninstalled(change);
  const changed = [...new Set([...before.keys(), ...after.keys()])]
    .filter((label) => isDeleted(label) || !sameJson(before.get(label), after.get(label)))
    .sort();
  if (changed.length === 0) return [];
  return [`The change affects ${listOf(changed, 3)} in its chart. Flux objects that a chart renders are not followed`];
}
