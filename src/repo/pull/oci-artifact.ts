import { MAX_CHART_BYTES, mebibytes } from '../../chart/limits.ts';
import { isFullVersion } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, type Json, type JsonObject } from '../../json.ts';
import { RegistryClient } from './registry.ts';
import { CHART_LAYER, chartTagInRange, tagBySemver, tagOfChartVersion } from './tags.ts';

// Pulls from an OCI registry what source-controller would pull. Each function throws an UnknowableError if the registry
// cannot be reached or wants a login that the user lacks, and an InputError if it answers with any other error.

const LEGACY_CHART_LAYER = 'application/tar+gzip';

/** A tag or a range that was typed without quotes is a number. */
const asText = (value: Json | undefined): string =>
  typeof value === 'number' ? String(value) : asString(value).trim();

const clientOf = (spec: JsonObject): RegistryClient => new RegistryClient(asString(spec.url), spec.insecure === true);
const mediaTypeOf = (spec: JsonObject): string => asString(asObject(spec.layerSelector).mediaType);

/**
 * Returns the digest of the manifest that an OCIRepository's `spec` selects. `ref.digest` wins over `ref.semver`, which
 * wins over `ref.tag`, whose default is `latest`.
 */
export async function resolveOciDigest(spec: JsonObject, client = clientOf(spec)): Promise<string> {
  const ref = asObject(spec.ref);
  if (ref.digest) return asString(ref.digest);
  const semver = asText(ref.semver);
  if (semver) {
    const tag = tagBySemver(await client.tags(), semver, asString(ref.semverFilter), mediaTypeOf(spec));
    if (tag === undefined) throw new InputError(`${asString(spec.url)} has no tag in the range ${semver}`);
    return client.digestOfTag(tag);
  }
  // Renovate pins a tag as `TAG@DIGEST`.
  const [tag, pinned] = asText(ref.tag).split('@');
  return pinned ?? client.digestOfTag(tag || 'latest');
}

/** Of an index, source-controller takes the first manifest that is for linux/amd64 or for no platform. */
async function layersOf(client: RegistryClient, digest: string): Promise<JsonObject[]> {
  const manifest = await client.manifest(digest);
  const child = asArray(manifest.manifests)
    .map(asObject)
    .find(({ platform }) => {
      const { os = 'linux', architecture = 'amd64' } = asObject(platform);
      return os === 'linux' && architecture === 'amd64';
    });
  return asArray((child ? await client.manifest(asString(child.digest)) : manifest).layers).map(asObject);
}

async function pullLayer(client: RegistryClient, layer: JsonObject, url: string, maxBytes: number): Promise<Buffer> {
  if (Number(layer.size) > maxBytes)
    throw new InputError(`the layer of ${url} is over the limit of ${mebibytes(maxBytes)}`);
  return client.blob(asString(layer.digest), maxBytes);
}

/**
 * Returns the bytes of the layer that an OCIRepository's `spec` selects in the manifest with that digest: the first with
 * the media type of `layerSelector`, or else the very first. The layer is verified, and cached on disk.
 */
export async function pullOciLayer(
  spec: JsonObject,
  digest: string,
  maxBytes = MAX_CHART_BYTES,
  client = clientOf(spec),
): Promise<Buffer> {
  const url = asString(spec.url);
  const wanted = mediaTypeOf(spec);
  const layer = (await layersOf(client, digest)).find(({ mediaType }) => !wanted || mediaType === wanted);
  if (!layer) throw new InputError(`${url}@${digest} has no layer${wanted && ` of the media type ${wanted}`}`);
  return pullLayer(client, layer, url, maxBytes);
}

/** Resolves an OCIRepository's `spec` and pulls its layer, with one token for both. */
export async function pullOciRepository(spec: JsonObject): Promise<Buffer> {
  const client = clientOf(spec);
  return pullOciLayer(spec, await resolveOciDigest(spec, client), MAX_CHART_BYTES, client);
}

/** Pulls a chart of a HelmRepository of type `oci` (source-controller: oci_chart_repository.go). */
export async function pullOciChart(url: string, version: string, insecure: boolean): Promise<Buffer> {
  const client = new RegistryClient(url, insecure);
  const tag = isFullVersion(version) ? tagOfChartVersion(version) : chartTagInRange(await client.tags(), version);
  if (tag === undefined) throw new InputError(`${url} has no tag in the range ${version}`);
  const layers = await layersOf(client, await client.digestOfTag(tag));
  const layer = layers.findLast(({ mediaType }) => mediaType === CHART_LAYER || mediaType === LEGACY_CHART_LAYER);
  if (!layer) throw new InputError(`${url}:${tag} has no layer of the media type ${CHART_LAYER}`);
  return pullLayer(client, layer, url, MAX_CHART_BYTES);
}
