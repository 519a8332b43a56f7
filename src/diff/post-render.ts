// Runs a HelmRelease's post-renderers over some of the objects that its chart has rendered.
import type { Renderer } from '../chart/render/render.ts';
import { mayPatch, postRenderersOf } from '../flux/post-renderers.ts';
import type { HelmRelease } from '../flux/types.ts';
import { repoObject, type RepoObject } from '../repo/objects.ts';

export async function postRender(
  rendered: readonly RepoObject[],
  release: HelmRelease,
  renderer: Renderer,
): Promise<readonly RepoObject[]> {
  let objects = rendered;
  for (const allPatches of postRenderersOf(release)) {
    const patches = allPatches.filter((patch) => objects.some((object) => patch.target ?? mayPatch(patch, object)));
    if (patches.length === 0) continue;
    const bodies = objects.map(({ body }) => body);
    objects = (await renderer.patchObjects(bodies, patches)).map((body) => {
      const patched = repoObject(body, 'spec.postRenderers', []);
      const original = rendered.find(({ kind, name }) => kind === patched.kind && name === patched.name);
      return { ...patched, file: (original ?? patched).file };
    });
  }
  return objects;
}
