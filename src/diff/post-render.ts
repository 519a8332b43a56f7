// Reads the objects that a chart has rendered, and runs the HelmRelease's post-renderers over some of them.
import { CRD_KIND } from '../chart/files.ts';
import type { Renderer } from '../chart/render/render.ts';
import { templateOf } from '../chart/render/rendered.ts';
import { type YamlDocument, parseYamlMap } from '../chart/yaml.ts';
import { mayPatch, postRenderersOf } from '../flux/post-renderers.ts';
import type { HelmRelease } from '../flux/types.ts';
import { isObject } from '../json.ts';
import { repoObject, type RepoObject } from '../repo/objects.ts';

const IS_CRD = new RegExp(`^kind: *["']?${CRD_KIND}`, 'm');

/** Leaves out the CRDs, which are large and have been parsed already. */
export function objectsIn(documents: readonly YamlDocument[]): RepoObject[] {
  return documents
    .filter(({ data }) => !IS_CRD.test(data.toString()))
    .flatMap((document) => {
      const body = parseYamlMap(document);
      const bodies = Array.isArray(body.items) ? body.items.filter(isObject) : [body];
      return bodies.map((item) => repoObject(item, templateOf(document), []));
    });
}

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
