// Renders one chart into the objects that `diff` follows, as helm-controller would hand them to the cluster.
import { CRD_KIND } from '../../chart/files.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import { hookEventsIn, isInstallOrUpgrade } from '../../chart/render/hooks.ts';
import type { Renderer } from '../../chart/render/render.ts';
import { rendersNothing, templateOf } from '../../chart/render/rendered.ts';
import { parseYamlMap, type YamlDocument } from '../../chart/yaml.ts';
import { mayPatch, postRenderersOf } from '../../flux/post-renderers.ts';
import { labelOf } from '../../flux/references.ts';
import { helmNamesOf } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { isObject } from '../../json.ts';
import { assumedCapabilities } from '../../observe/collector.ts';
import { holdsData, isNamespace, type OwnedObject } from '../../repo/changes/pruning.ts';
import { withCommonMetadata } from '../../repo/kustomize/after-build.ts';
import { isFluxObject, metadataOf, repoObject, type RepoObject } from '../../repo/objects.ts';
import { clusterOf } from './cluster.ts';
import type { ConfiguredChart, SideLoader } from './sides.ts';

const IS_CRD = new RegExp(`^kind: *["']?${CRD_KIND}`, 'm');

/** Leaves out the CRDs, which are large and have been parsed already. */
function objectsIn(documents: readonly YamlDocument[]): RepoObject[] {
  return documents
    .filter(({ data }) => !IS_CRD.test(data.toString()))
    .flatMap((document) => {
      const body = parseYamlMap(document);
      const bodies = Array.isArray(body.items) ? body.items.filter(isObject) : [body];
      return bodies.map((item) => repoObject(item, templateOf(document), []));
    });
}

/** A hook that only tests the release, or only runs when it is deleted, is not in the cluster otherwise. */
function isFollowed(object: RepoObject): boolean {
  const events = hookEventsIn(metadataOf(object).annotations);
  const isDeployed = events.length === 0 || events.some(isInstallOrUpgrade);
  return isDeployed && (holdsData(object) || isFluxObject(object) || isNamespace(object));
}

async function postRender(rendered: RepoObject[], release: HelmRelease, renderer: Renderer): Promise<RepoObject[]> {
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

/** `apis` are those of the CRDs that others ship. Each object names the HelmRelease as its owner. */
export async function objectsOfChart(
  configured: ConfiguredChart,
  apis: readonly ApiKind[],
  loader: SideLoader,
): Promise<OwnedObject[]> {
  const { release, chart, values, preserved } = configured;
  if (rendersNothing(chart)) return [];
  const inCrds = await loader.inCrds(chart, values);
  const ownApis = inCrds.flatMap(({ enabled, manifest }) => (enabled ? manifest.serves : []));
  const capabilities = assumedCapabilities(loader.options, [...apis, ...ownApis]);
  // On an upgrade, many charts fail unless they can look their passwords up in the cluster.
  const { documents } = await loader.render(configured, { isUpgrade: false, capabilities, ...preserved });
  return (await postRender(objectsIn(documents).filter(isFollowed), release, loader.renderer)).map((object) => ({
    ...object,
    body: withCommonMetadata(object.body, release.spec.commonMetadata),
    namespace: object.namespace || helmNamesOf(release).helmNamespace,
    appliedThrough: [labelOf({ ...release.metadata, kind: 'HelmRelease' })],
    cluster: clusterOf(release.metadata.namespace, release.spec.kubeConfig),
    lacksValues: Boolean(configured.unknownValues?.length),
  }));
}
