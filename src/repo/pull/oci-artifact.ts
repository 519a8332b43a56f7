import { MAX_CHART_BYTES, mebibytes } from '../../chart/limits.ts';
import { isFullVersion } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import { tagOfChartVersion, type SourceLocation } from '../../flux/chart-address.ts';
import { asVersion } from '../../flux/references.ts';
import { asArray, asObject, asString, type JsonObject } from '../../json.ts';
import { RegistryClient } from './registry.ts';
import { CHART_LAYER, chartTagInRange, tagBySemver } from './tags.ts';

// Pulls from an OCI registry what source-controller would pull. Each function throws an UnknowableError if the registry
// cannot be reached or wants a login that the user lacks, and an InputError if it answers with any other error.

const LEGACY_CHART_LAYER = 'application/tar+gzip';

const clientOf = ({ url, insecure = false }: SourceLocation): RegistryClient => new RegistryClient(url, insecure);
const mediaTypeOf = (spec: SourceLocation): string => asString(asObject(spec.layerSelector).mediaType);

/**
 * Returns the digest of the manifest that an OCIRepository's `spec` selects. `ref.digest` wins over `ref.semver`, which
 * wins over `ref.tag`, whose default is `latest`.
 */
export async function resolveOciDigest(spec: SourceLocation, client = clientOf(spec)): Promise<string> {
  const ref = asObject(spec.ref);
  if (ref.digest) return asString(ref.digest);
  const semver = asVersion(ref.semver);
  if (semver) {
    const tag = tagBySemver(await client.tags(), semver, asString(ref.semverFilter), mediaTypeOf(spec));
    if (tag === undefined) throw new InputError(`${spec.url} has no tag in the range ${semver}`);
    return client.digestOfTag(tag);
  }
  // Renovate pins a tag as `TAG@DIGEST`.
  const [tag, pinned] = asVersion(ref.tag).split('@');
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
  spec: SourceLocation,
  digest: string,
  maxBytes = MAX_CHART_BYTES,
  client = clientOf(spec),
): Promise<Buffer> {
  const url = spec.url;
  const wanted = mediaTypeOf(spec);
  const layer = (await layersOf(client, digest)).find(({ mediaType }) => !wanted || mediaType === wanted);
  if (!layer) throw new InputError(`${url}@${digest} has no layer${wanted && ` of the media type ${wanted}`}`);
  return pullLayer(client, layer, url, maxBytes);
}

/** Resolves an OCIRepository's `spec` and pulls its layer, with one token for both. */
export async function pullOciRepository(spec: SourceLocation): Promise<Buffer> {
  const client = clientOf(spec);
  return pullOciLayer(spec, await resolveOciDigest(spec, client), MAX_CHART_BYTES, client);
}

async function pullChartLayer(client: RegistryClient, url: string, digest: string): Promise<Buffer> {
  const layers = await layersOf(client, digest);
  const layer = layers.findLast(({ mediaType }) => mediaType === CHART_LAYER || mediaType === LEGACY_CHART_LAYER);
  if (!layer) throw new InputError(`${url}@${digest} has no layer of the media type ${CHART_LAYER}`);
  return pullLayer(client, layer, url, MAX_CHART_BYTES);
}

/** Pulls a chart of a HelmRepository of type `oci` (source-controller: oci_chart_repository.go). */
export async function pullOciChart(url: string, version: string, insecure: boolean): Promise<Buffer> {
  const client = new RegistryClient(url, insecure);
  const tag = isFullVersion(version) ? tagOfChartVersion(version) : chartTagInRange(await client.tags(), version);
  if (tag === undefined) throw new InputError(`${url} has no tag in the range ${version}`);
  return pullChartLayer(client, url, await client.digestOfTag(tag));
}

/** Pulls what `helm pull` would for `oci://HOST/CHART[:TAG][@DIGEST]`, with its `--version` and `--plain-http`. */
export async function pullOciReference(reference: string, version?: string, insecure = false): Promise<Buffer> {
  const [, url = '', tag, digest] = /^(.*?)(?::([\w.-]+))?(?:@(sha\d+:\w+))?$/s.exec(reference) ?? [];
  const client = new RegistryClient(url, insecure);
  if (version && tag && tagOfChartVersion(version) !== tag)
    throw new InputError(`--version is ${version}, and the reference has the tag ${tag}`);
  if (digest) return pullChartLayer(client, url, digest);
  if (tag) return pullChartLayer(client, url, await client.digestOfTag(tag));
  return pullOciChart(url, version || '*', insecure);
}
