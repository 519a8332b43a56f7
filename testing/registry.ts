import { archiveOf } from './charts.ts';
import { digestOf } from './servers.ts';

export const CHART_LAYER = 'application/vnd.cncf.helm.chart.content.v1.tar+gzip';
export const FLUX_LAYER = 'application/vnd.cncf.flux.content.v1.tar+gzip';
const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';

/** Puts an artifact on the file server where an OCI client looks for it. Each layer is a media type and its data. */
export function pushArtifact(
  files,
  repository,
  tag,
  layers,
  config = ['application/vnd.cncf.flux.config.v1+json', '{}'],
) {
  const blob = ([mediaType, data]) => {
    files.put(`/v2/${repository}/blobs/${digestOf(data)}`, data);
    return { mediaType, digest: digestOf(data), size: Buffer.byteLength(data) };
  };
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType: MANIFEST,
    config: blob(config),
    layers: layers.map(blob),
  });
  const headers = {
    'Content-Type': MANIFEST,
    'Content-Length': Buffer.byteLength(manifest),
    'Docker-Content-Digest': digestOf(manifest),
  };
  for (const name of [tag, digestOf(manifest)]) files.put(`/v2/${repository}/manifests/${name}`, manifest, headers);
  const list = `/v2/${repository}/tags/list`;
  const { tags = [] } = JSON.parse(files.get(list) ?? '{}');
  files.put(list, JSON.stringify({ name: repository, tags: [...new Set([...tags, tag])] }));
  files.put('/v2/', '{}');
  return { url: `oci://${new URL(files.url).host}/${repository}`, ref: { tag } };
}

/** Does what `helm push` would. Returns an OCIRepository's `url` and `ref`. */
export async function pushChart(files, repository, chart) {
  const config = JSON.stringify({ name: chart.name, version: chart.version });
  // A tag may not have a plus sign.
  const tag = chart.version.replaceAll('+', '_');
  const layers = [[CHART_LAYER, await archiveOf(chart)]];
  return pushArtifact(files, repository, tag, layers, ['application/vnd.cncf.helm.config.v1+json', config]);
}

/** The chart that an OCIRepository's spec names, and the digest of its manifest. */
export function pullChart(files, { url, ref }) {
  const repository = `/v2${new URL(url).pathname}`;
  const manifest = files.get(`${repository}/manifests/${ref.tag}`);
  const [layer] = JSON.parse(manifest).layers;
  return { archive: files.get(`${repository}/blobs/${layer.digest}`), digest: digestOf(manifest) };
}
