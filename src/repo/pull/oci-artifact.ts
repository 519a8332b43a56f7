import { MAX_CHART_BYTES } from '../../chart/limits.ts';
import { isFullVersion } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import { tagOfChartVersion, type SourceLocation } from '../../flux/chart-address.ts';
import { asVersion } from '../../flux/references.ts';
import { asObject, asString } from '../../json.ts';
import { RegistryClient } from './registry.ts';
import { CHART_LAYER, chartTagInRange, tagBySemver } from './tags.ts';

// Pulls from an OCI registry what source-controller would pull. Each function throws an UnknowableError if the registry
// cannot be reached or wants a login that the user lacks, and an InputError if it answers with any other error.

const LEGACY_CHART_LAYER = 'application/tar+gzip';

const mediaTypeOf = (spec: SourceLocation): string => asString(asObject(spec.layerSelector).mediaType);

/**
 * Returns the digest of the manifest that an OCIRepository's `spec` selects. `ref.digest` wins over `ref.semver`, which
 * wins over `ref.tag`, whose default is `latest`.
 */
async function resolveDigest(client: RegistryClient, spec: SourceLocation): Promise<string> {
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

/** The manifest that an OCIRepository selects now. */
export interface OciArtifact {
  readonly digest: string;
  /** Pulls the first layer with the media type of `layerSelector`, or else the very first. */
  pullLayer(maxBytes: number): Promise<Buffer>;
}

export async function findOciArtifact(spec: SourceLocation): Promise<OciArtifact> {
  const client = new RegistryClient(spec);
  const digest = await resolveDigest(client, spec);
  const wanted = mediaTypeOf(spec);
  async function pullLayer(maxBytes: number): Promise<Buffer> {
    const layer = (await client.layersOf(digest)).find(({ mediaType }) => !wanted || mediaType === wanted);
    if (!layer) throw new InputError(`${spec.url}@${digest} has no layer${wanted && ` of the media type ${wanted}`}`);
    return client.pullLayer(layer, maxBytes);
  }
  return { digest, pullLayer };
}

async function pullChartLayer(client: RegistryClient, digest: string): Promise<Buffer> {
  const layers = await client.layersOf(digest);
  const layer = layers.findLast(({ mediaType }) => mediaType === CHART_LAYER || mediaType === LEGACY_CHART_LAYER);
  if (!layer) throw new InputError(`${client.url}@${digest} has no layer of the media type ${CHART_LAYER}`);
  return client.pullLayer(layer, MAX_CHART_BYTES);
}

/** Pulls a chart of a HelmRepository of type `oci` (source-controller: oci_chart_repository.go). */
export async function pullOciChart(url: string, version: string, insecure: boolean): Promise<Buffer> {
  const client = new RegistryClient({ url, insecure });
  const tag = isFullVersion(version) ? tagOfChartVersion(version) : chartTagInRange(await client.tags(), version);
  if (tag === undefined) throw new InputError(`${url} has no tag in the range ${version}`);
  return pullChartLayer(client, await client.digestOfTag(tag));
}

/** Pulls what `helm pull` would for `oci://HOST/CHART[:TAG][@DIGEST]`, with its `--version` and `--plain-http`. */
export async function pullOciReference(reference: string, version?: string, insecure = false): Promise<Buffer> {
  const [, url = '', tag, digest] = /^(.*?)(?::([\w.-]+))?(?:@(sha\d+:\w+))?$/s.exec(reference) ?? [];
  const client = new RegistryClient({ url, insecure });
  if (version && tag && tagOfChartVersion(version) !== tag)
    throw new InputError(`--version is ${version}, and the reference has the tag ${tag}`);
  if (digest) return pullChartLayer(client, digest);
  if (tag) return pullChartLayer(client, await client.digestOfTag(tag));
  return pullOciChart(url, version || '*', insecure);
}
