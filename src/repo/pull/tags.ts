import { RE2JS } from 're2js';
import { highestInRange } from '../../chart/versions.ts';
import { InputError } from '../../errors.ts';

// Picks the tag of an OCI repository that source-controller would take for a range of versions.

export const CHART_LAYER = 'application/vnd.cncf.helm.chart.content.v1.tar+gzip';
const MAX_FILTER_LENGTH = 512;
const STRICT_VERSION = /^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)([-_]|$)/;

/** An underscore in a chart's tag stands for a plus sign in its version. */
const chartVersionOf = (tag: string): string => tag.replaceAll('_', '+');

function compileFilter(filter: string): RE2JS {
  if (filter.length > MAX_FILTER_LENGTH) throw new InputError(`semverFilter has over ${MAX_FILTER_LENGTH} characters`);
  try {
    return RE2JS.compile(filter);
  } catch {
    throw new InputError(`semverFilter ${JSON.stringify(filter)} is no valid regular expression`);
  }
}

/**
 * Mirrors getTagBySemver in source-controller's ocirepository_controller.go. An underscore stands for a plus sign only if
 * the OCIRepository's `layerSelector` has the media type of a chart.
 */
export function tagBySemver(
  tags: readonly string[],
  semver: string,
  semverFilter: string,
  mediaType: string,
): string | undefined {
  const filter = compileFilter(semverFilter);
  const candidates = tags.filter((tag) => filter.test(tag));
  return highestInRange(semver, candidates, mediaType === CHART_LAYER ? chartVersionOf : (tag) => tag);
}

/** For a HelmRepository, source-controller lists tags with Helm's client, which skips tags such as `v1.2.3`. */
export function chartTagInRange(tags: readonly string[], range: string): string | undefined {
  const candidates = tags.filter((tag) => STRICT_VERSION.test(tag));
  return highestInRange(range, candidates, chartVersionOf);
}
