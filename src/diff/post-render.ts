// Runs a HelmRelease's post-renderers over some of the objects that its chart has rendered.
import type { Renderer } from '../chart/render/render.ts';
import { parseYaml, splitDocuments } from '../chart/yaml.ts';
import { postRenderersOf } from '../flux/post-renderers.ts';
import type { HelmRelease, KustomizePatch } from '../flux/types.ts';
import { asObject } from '../json.ts';
import { repoObject, type RepoObject } from '../repo/objects.ts';

/** A patch without a target names its object, and kustomize fails if that object is not among those that it is given. */
function patchesFor(objects: readonly RepoObject[], given: KustomizePatch): KustomizePatch[] {
  if (given.target) return [given];
  return splitDocuments(Buffer.from(given.patch ?? ''), 'spec.postRenderers').flatMap((document) => {
    const { kind, name } = repoObject(asObject(parseYaml(document)), '', []);
    const isForOurs = objects.some((object) => object.kind === kind && object.name === name);
    return isForOurs ? [{ patch: document.data.toString() }] : [];
  });
}

export async function postRender(
  rendered: readonly RepoObject[],
  release: HelmRelease,
  renderer: Renderer,
): Promise<readonly RepoObject[]> {
  let objects = rendered;
  for (const allPatches of postRenderersOf(release)) {
    const patches = allPatches.flatMap((patch) => patchesFor(objects, patch));
    if (objects.length === 0 || patches.length === 0) continue;
    const bodies = objects.map(({ body }) => body);
    objects = (await renderer.patchObjects(bodies, patches)).map((body) => {
      const patched = repoObject(body, 'spec.postRenderers', []);
      const original = rendered.find(({ kind, name }) => kind === patched.kind && name === patched.name);
      return { ...patched, file: (original ?? patched).file };
    });
  }
  return objects;
}
