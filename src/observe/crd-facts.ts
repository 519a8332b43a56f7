// The first facts on one CRD: how the chart's copy compares with the live one.
import type { ChartObject } from '../chart/collect.ts';
import { compareVersions } from '../chart/versions.ts';
import { SAME, type Comparison } from '../crd/compare.ts';
import { expectationFor } from '../crd/expectation.ts';
import { stampOf } from '../crd/marks.ts';
import { hasPlaceholderBundle } from '../crd/target-spec.ts';
import { readSpec, type CrdSpec, type LiveCrd } from '../crd/types.ts';
import { lastDeployed } from '../flux/release.ts';
import { differenceOf, pairOf, type CrdPair } from '../plan/crd-pair.ts';
import type { CrdFacts, LiveFacts } from '../plan/facts.ts';
import type { ObserveContext } from './context.ts';

const USUAL_DELETION_MS = 10_000;

/** A CRD's facts, with the parsed copies that further facts are read from. */
export interface ObservedCrd {
  readonly facts: CrdFacts;
  /** Absent if the live CRD is known to match. `earlier` is its spec before someone else removed fields from it. */
  readonly parsed?: CrdPair & { readonly earlier?: CrdSpec };
}

function unservedOf({ metadata, spec, status }: LiveCrd): LiveFacts['unserved'] {
  const established = status?.conditions?.find(({ type }) => type === 'Established');
  if (established?.status === 'True') return undefined;
  return { expectation: expectationFor(metadata.name, spec, []), lacksBundle: hasPlaceholderBundle(spec) };
}

const isBefore = (version = '', other = ''): boolean => (compareVersions(version, other) ?? 0) < 0;

function applierOf({ status }: ChartObject): CrdFacts['appliedBy'] {
  if (status === 'included') return undefined;
  return status === 'hook' ? 'hook' : 'helm';
}

function factsOf(
  object: ChartObject,
  live: Omit<LiveFacts, 'diffToChart'> | undefined,
  diffToChart: Comparison,
  { source, chart, intent }: ObserveContext,
): CrdFacts {
  const { manifest, templated, lookedUp, postRendered, status } = object;
  const { name, labels, annotations, digest } = manifest;
  const writtenBy = live && stampOf(live.metadata)?.version;
  const appliedBy = applierOf(object);
  return {
    name,
    // Helm applies a further copy as it does a templated one.
    templated: templated || appliedBy !== undefined,
    appliedBy,
    excluded: status === 'excluded',
    copy: { labels, annotations, digest },
    lookedUp,
    postRendered,
    ...source.memory?.history(name, digest, live !== undefined),
    live: live && {
      ...live,
      stuck: Date.now() - Date.parse(live.metadata.deletionTimestamp ?? '') > USUAL_DELETION_MS,
      fromLaterChart: isBefore(intent.chart.version, writtenBy),
      awaitsSuccess: isBefore(lastDeployed(chart.release)?.chartVersion, writtenBy),
      diffToChart: differenceOf(diffToChart),
    },
  };
}

export async function readWholeCrd(object: ChartObject, context: ObserveContext): Promise<ObservedCrd> {
  const { manifest, templated, file, status } = object;
  const { name, digest } = manifest;
  const { source, intent } = context;
  const live = await source.liveCrd(name);
  const { earlier, narrowed } = (live && status === 'included' && source.memory?.noteLive(live, intent)) || {};
  // Once its fields are put back, a templated CRD is to become what Helm last applied, less the fields that are in use.
  const fieldsPutBack = templated && intent.templatesLeftToHelm && narrowed !== undefined;
  const spec = fieldsPutBack ? narrowed : readSpec(manifest.readSpec(), `${file}: CRD ${name}`);
  const pair = pairOf({ name, spec, digest, templated }, live, intent);
  const unserved = live && unservedOf(live);
  const isSettled = pair.diffToChart.same && !unserved && !earlier && !fieldsPutBack;
  if (live && isSettled) source.memory?.noteMatch(digest, live.metadata);
  const liveFacts = live && {
    metadata: live.metadata,
    unserved,
    narrowedByOthers: earlier !== undefined,
    fieldsPutBack,
  };
  const facts = {
    ...factsOf(object, liveFacts, pair.diffToChart, context),
    placeholderBundle: hasPlaceholderBundle(spec),
  };
  return { facts, parsed: { ...pair, earlier } };
}

/** A CRD that is known to match is neither parsed nor fetched whole. */
export async function readCrd(object: ChartObject, context: ObserveContext): Promise<ObservedCrd> {
  const metadata = await context.source.memory?.knownMatch(object.manifest.name, object.manifest.digest);
  return metadata ? { facts: factsOf(object, { metadata }, SAME, context) } : readWholeCrd(object, context);
}
