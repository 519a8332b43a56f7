// Reads from the cluster what a request at the gate is about, and writes the same as a checkout of a Flux repo.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { pathOf } from '../kube.ts';
import { must } from '../process.ts';
import { CHECKOUT, writeRepo } from '../repos.ts';

const SOURCES = 'source.toolkit.fluxcd.io/v1';

function sourceOf({ metadata, spec }) {
  const ref = spec.chartRef ?? {
    kind: 'HelmChart',
    namespace: spec.chart.spec.sourceRef.namespace,
    name: `${metadata.namespace}-${metadata.name}`,
  };
  return {
    apiVersion: SOURCES,
    kind: ref.kind,
    metadata: { namespace: ref.namespace ?? metadata.namespace, name: ref.name },
  };
}

/** The releases whose source has its artifact at this URL path, each with the artifact's URL. */
async function releasesAt(world, path) {
  const found = [];
  for (const release of (await world.kube.list(world.releasePath(''))).filter(({ spec }) => spec)) {
    // A release may name a source that no object can be.
    const source = await world.kube.get(pathOf(sourceOf(release))).catch(() => undefined);
    const url = source?.status?.artifact?.url;
    if (url && new URL(url).pathname === new URL(path, url).pathname) found.push({ release, url });
  }
  return found;
}

/** An object as its author would keep it in Git: in the version that it was written in, and without the server's fields. */
async function asManifest(kube, object, collectionIn) {
  const apiVersion = object.metadata.managedFields?.[0]?.apiVersion ?? object.apiVersion;
  const { namespace, name, labels, annotations } = object.metadata;
  const written = await kube.raw('GET', `${collectionIn(apiVersion, namespace)}/${name}`);
  const manifest = written.status === 200 ? JSON.parse(written.text) : object;
  return { ...manifest, metadata: { namespace, name, labels, annotations }, status: undefined };
}

/** The stored objects of the world's API group. A kind that cannot be listed, as behind a broken webhook, has none. */
async function storedObjects({ kube, group }) {
  const manifests = new Map();
  for (const { groupVersion } of (await kube.get(`/apis/${group}`))?.versions ?? []) {
    const resources = (await kube.get(`/apis/${groupVersion}`))?.resources ?? [];
    for (const { name: plural } of resources.filter(({ name }) => !name.includes('/'))) {
      const collectionIn = (apiVersion, namespace) =>
        `/apis/${apiVersion}${namespace ? `/namespaces/${namespace}` : ''}/${plural}`;
      for (const object of await kube.list(collectionIn(groupVersion, undefined)).catch(() => []))
        if (!manifests.has(object.metadata.uid))
          manifests.set(object.metadata.uid, await asManifest(kube, object, collectionIn));
    }
  }
  return [...manifests.values()];
}

async function valuesSources(kube, { metadata: { namespace }, spec }) {
  const refs = new Map((spec.valuesFrom ?? []).map((ref) => [`${ref.kind}/${ref.name}`, ref]));
  const sources = [];
  for (const { kind, name } of refs.values()) {
    const identity = { apiVersion: 'v1', kind, metadata: { namespace, name } };
    const source = await kube.get(pathOf(identity));
    if (source) sources.push({ ...identity, data: source.data });
  }
  return sources;
}

/** The HelmRelease as it is in Git, with its chart in the folder `chart` of the checkout. */
function inGit({ apiVersion, kind, metadata: { namespace, name, annotations = {} }, spec }) {
  const ours = Object.entries(annotations).filter(([key]) => key.startsWith('crds.'));
  const chart = { spec: { chart: './chart', sourceRef: { ...CHECKOUT, namespace: 'flux-system' } } };
  const metadata = { namespace, name, annotations: Object.fromEntries(ours) };
  return { apiVersion, kind, metadata, spec: { ...spec, chartRef: undefined, chart } };
}

/** One scene for each release that the request may be for. */
export async function readScenes(world, path) {
  const releases = await releasesAt(world, path);
  const objects = releases.length > 0 ? await storedObjects(world) : [];
  const scenes = [];
  for (const { release, url } of releases) {
    const manifests = [inGit(release), ...(await valuesSources(world.kube, release))];
    // The objects that the release's own chart renders are in no file of a repo.
    const isRendered = ({ metadata }) => metadata.labels?.['helm.toolkit.fluxcd.io/name'] === release.metadata.name;
    const key = `${release.metadata.namespace}/${release.metadata.name}`;
    const policy = release.metadata.annotations?.['crds.policy'];
    scenes.push({ key, policy, release, url, manifests, objects: objects.filter((object) => !isRendered(object)) });
  }
  return scenes;
}

/** Adds the chart's archive, and the text of all its files. */
export async function withChart(scene) {
  const archive = Buffer.from(await (await fetch(scene.url)).arrayBuffer());
  return { ...scene, archive, chartText: gunzipSync(archive).toString() };
}

/** What the user has said in Git. A checkout has changed if this has. */
export const gitStateOf = ({ url, manifests }) => JSON.stringify([url, manifests]);

/** Writes the checkout of a scene, which has an `archive`, or with no scene one that has only the objects. */
export async function writeCheckout(folder, scene, objects) {
  const manifests = JSON.parse(JSON.stringify([...(scene?.manifests ?? []), ...objects]));
  writeRepo(folder, { 'clusters/prod/all.yaml': manifests });
  if (!scene) return folder;
  mkdirSync(join(folder, 'chart'));
  await must('tar', ['-xzf', '-', '--strip-components=1', '-C', join(folder, 'chart')], { input: scene.archive });
  return folder;
}
