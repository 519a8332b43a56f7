// Answers where a HelmRelease's chart comes from, by following its references through a cluster or a checkout.
import { isFullVersion, parseVersion } from '../chart/versions.ts';
import { InputError } from '../errors.ts';
import { asObject, asString, type Json, type JsonObject } from '../json.ts';
import { asVersion, labelOf, readReference, type ObjectReference } from './references.ts';

/** Returns the spec of one of Flux's sources, or undefined if the source cannot be found. */
export type FindSource = (reference: ObjectReference) => Promise<JsonObject | undefined>;

/** The fields of a source's spec that decide what it pulls. */
export interface SourceLocation {
  readonly url: string;
  readonly insecure?: boolean;
  readonly ref?: Json;
  readonly layerSelector?: Json;
}

/** The fields of a HelmChart's spec that select a chart in its source. */
export interface ChartSelector {
  /** The chart's name, or its path in a GitRepository or a Bucket. */
  readonly name: string;
  /** A version or a range. */
  readonly version: string;
  /** The files that replace the chart's values.yaml. */
  readonly valuesFiles: readonly string[];
  readonly ignoreMissing: boolean;
}

/** All that decides which chart a release gets. Two releases with equal addresses get the same chart. */
export interface ChartAddress {
  readonly source: ObjectReference;
  /** Undefined if the source cannot be found. */
  readonly location?: SourceLocation;
  /** From `spec.chart` or a HelmChart. An OCIRepository and an ExternalArtifact are the chart themselves. */
  readonly chart?: ChartSelector;
}

export const locationIn = ({ url, insecure, ref, layerSelector }: JsonObject): SourceLocation => ({
  url: asString(url),
  insecure: insecure === true,
  ref: ref ?? {},
  layerSelector: layerSelector ?? {},
});

/** Tells whether the chart is pulled by its version, from a HelmRepository or an OCIRepository. */
export const hasVersions = ({ source, chart }: ChartAddress): boolean =>
  chart ? source.kind === 'HelmRepository' : ['OCIRepository', 'HelmChart'].includes(source.kind);

/** `spec` is that of a HelmChart, or a HelmRelease's `spec.chart.spec`. `referrer` is the object that has it. */
async function followChartSpec(referrer: ObjectReference, spec: JsonObject, find: FindSource): Promise<ChartAddress> {
  const source = readReference(referrer, spec.sourceRef);
  if (!source.kind || !source.name)
    throw new InputError(`the sourceRef of ${labelOf(referrer)} needs a kind and a name`);
  const chart = {
    name: asString(spec.chart),
    // source-controller ignores the version for a GitRepository and a Bucket.
    version: (source.kind === 'HelmRepository' && asVersion(spec.version)) || '*',
    valuesFiles: [spec.valuesFile, spec.valuesFiles].flat().map(asString).filter(Boolean),
    ignoreMissing: spec.ignoreMissingValuesFiles === true,
  };
  const found = await find(source);
  return { source, location: found && locationIn(found), chart };
}

export async function readChartAddress(
  { namespace, name }: Omit<ObjectReference, 'kind'>,
  { chart, chartRef }: JsonObject,
  find: FindSource,
): Promise<ChartAddress> {
  const release = { kind: 'HelmRelease', namespace, name };
  if (!chart === !chartRef) throw new InputError(`${labelOf(release)} must have either spec.chart or spec.chartRef`);
  if (chartRef) {
    const source = readReference(release, chartRef);
    const found = await find(source);
    if (found && source.kind === 'HelmChart') return followChartSpec(source, found, find);
    return { source, location: found && locationIn(found) };
  }
  // `spec.chart` is the template of a source that helm-controller makes.
  const kind = asString(asObject(chart).kind) || 'HelmChart';
  const template = asObject(asObject(chart).spec);
  if (kind === 'HelmChart') return followChartSpec(release, template, find);
  if (kind !== 'OCIRepository') throw new InputError('spec.chart.kind must be HelmChart or OCIRepository');
  return { source: { kind, namespace, name: `${namespace}-${name}` }, location: locationIn(template) };
}

/** A tag cannot hold a plus sign, so Helm writes an underscore in its place. */
export const tagOfChartVersion = (version: string): string => version.replaceAll('+', '_');

/** Returns an OCIRepository's `ref` for a version. A version is taken as a range, so 1.2.3 finds the tag v1.2.3. */
function ociRefFor(version: string, { semverFilter = '' }: JsonObject): JsonObject {
  if (version.startsWith('sha256:')) return { digest: version };
  if (version.includes('+')) return { tag: tagOfChartVersion(version) };
  if (isFullVersion(version.replace(/^v/, ''))) return { semver: version };
  const isRange = parseVersion(version) !== undefined || /[\s*^~<>=|,]|^v?\d+(\.\d+)?\.x/i.test(version);
  return isRange ? { semver: version, semverFilter } : { tag: version };
}

/** A chart to pull: the one that `chart` selects in a HelmRepository, or else the artifact of an OCIRepository. */
export interface RemoteChart {
  readonly location: SourceLocation;
  readonly chart?: ChartSelector;
}

/** Replaces the chart's version, tag or range. */
export function withVersion({ location, chart }: RemoteChart, version: string): RemoteChart {
  if (chart) return { location, chart: { ...chart, version } };
  return { location: { ...location, ref: ociRefFor(version, asObject(location.ref)) } };
}
