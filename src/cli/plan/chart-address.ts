// Follows a HelmRelease's references to the source of its chart, and turns what it finds into something to pull.
import { isFullVersion, parseVersion } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { asArray, asObject, asString, type JsonObject } from '../../json.ts';
import { asVersion, readChartTemplate, type ChartSource } from '../../repo/releases/chart-source.ts';
import { labelOf, readReference, type ObjectReference } from '../../repo/objects.ts';
import { tagOfChartVersion } from '../../repo/pull/tags.ts';

/** Returns the spec of one of Flux's sources, or undefined if the source cannot be found. */
export type FindSource = (reference: ObjectReference) => Promise<JsonObject | undefined>;

/** All that decides which chart a release gets. Two releases with equal addresses get the same chart. */
export interface ChartAddress {
  readonly source: ObjectReference;
  /** Undefined if the source cannot be found. */
  readonly location?: {
    readonly url: string;
    readonly insecure: boolean;
    readonly ref: JsonObject;
    readonly layerSelector: JsonObject;
  };
  /** From `spec.chart` or a HelmChart. An OCIRepository and an ExternalArtifact are the chart themselves. */
  readonly chart?: {
    readonly name: string;
    readonly version: string;
    readonly valuesFiles: readonly string[];
    readonly ignoreMissing: boolean;
  };
}

function locationIn(spec: JsonObject | undefined): ChartAddress['location'] {
  if (!spec) return undefined;
  const { url, insecure, ref, layerSelector } = spec;
  return {
    url: asString(url),
    insecure: insecure === true,
    ref: asObject(ref),
    layerSelector: asObject(layerSelector),
  };
}

async function followChartSpec(referrer: ObjectReference, spec: JsonObject, find: FindSource): Promise<ChartAddress> {
  const source = readReference(referrer, spec.sourceRef);
  if (!source.kind || !source.name)
    throw new InputError(`the sourceRef of ${labelOf(referrer)} needs a kind and a name`);
  const chart = {
    name: asString(spec.chart),
    // source-controller ignores the version for a GitRepository and a Bucket.
    version: (source.kind === 'HelmRepository' && asVersion(spec.version)) || '*',
    valuesFiles: [spec.valuesFile, ...asArray(spec.valuesFiles)].map(asString).filter(Boolean),
    ignoreMissing: spec.ignoreMissingValuesFiles === true,
  };
  return { source, location: locationIn(await find(source)), chart };
}

export async function readChartAddress({ metadata, spec }: HelmRelease, find: FindSource): Promise<ChartAddress> {
  const release = { kind: 'HelmRelease', namespace: metadata.namespace, name: metadata.name };
  const { chart, chartRef } = spec as JsonObject;
  if (!chart === !chartRef) throw new InputError(`${labelOf(release)} must have either spec.chart or spec.chartRef`);
  if (chart) {
    const { kind, spec: template } = readChartTemplate(chart);
    if (kind === 'HelmChart') return followChartSpec(release, template, find);
    return {
      source: { ...release, kind, name: `${release.namespace}-${release.name}` },
      location: locationIn(template),
    };
  }
  const source = readReference(release, chartRef);
  const helmChart = source.kind === 'HelmChart' ? await find(source) : undefined;
  return helmChart ? followChartSpec(source, helmChart, find) : { source, location: locationIn(await find(source)) };
}

/**
 * Returns the OCIRepository's `ref` for a --chart-version. A version is taken as a range, so 1.2.3 finds the tag
 * v1.2.3.
 */
function ociRefFor(version: string, { semverFilter = '' }: JsonObject): JsonObject {
  if (version.startsWith('sha256:')) return { digest: version };
  if (version.includes('+')) return { tag: tagOfChartVersion(version) };
  if (isFullVersion(version.replace(/^v/, ''))) return { semver: version };
  const isRange = parseVersion(version) !== undefined || /[\s*^~<>=|,]|^v?\d+(\.\d+)?\.x/i.test(version);
  return isRange ? { semver: version, semverFilter } : { tag: version };
}

function pullableSource({ source, location, chart }: ChartAddress, version: string | undefined): ChartSource {
  const label = labelOf(source);
  const hasVersions = chart ? source.kind === 'HelmRepository' : ['OCIRepository', 'HelmChart'].includes(source.kind);
  if (!hasVersions) {
    const problem = version === undefined ? 'from which plan cannot pull' : 'which has no versions to choose from';
    throw new InputError(`the chart comes from ${label}, ${problem}; pass the chart as a folder or an archive`);
  }
  if (!location)
    throw new InputError(`${label} is not in the cluster, or may not be read; add its file with -f, or pass the chart`);
  if (!chart) return { ociRepository: { ...location, ref: version ? ociRefFor(version, location.ref) : location.ref } };
  const { name, valuesFiles, ignoreMissing } = chart;
  const pull = { ref: name, repo: location.url, version: version ?? chart.version, plainHttp: location.insecure };
  return { pull, valuesFiles, ignoreMissing };
}

/** Returns what to pull for an address. `version` replaces the version, tag or range that the address has. */
export function chartSourceAt(address: ChartAddress, version: string | undefined): ChartSource {
  const source = pullableSource(address, version);
  const [variable] = /\$\{\w+/.exec(JSON.stringify(source)) ?? [];
  if (variable)
    throw new InputError(
      `the chart depends on the variable ${variable}}; substitute it with flux envsubst, or pass the chart`,
    );
  return source;
}
