// Reads the facts that every CRD needs: whether it exists, and how the chart's copy compares with the live CRD.
// needs.ts reads the costly facts.
import type { ChartObject } from '../chart/collect.ts';
import { compareVersions } from '../chart/versions.ts';
import { mapConcurrently } from '../concurrency.ts';
import { compare, SAME, type Comparison } from '../crd/compare.ts';
import { isStuckInDeletion } from '../crd/deletion.ts';
import { expectationFor, servingFaultOf } from '../crd/expectation.ts';
import { originOf, stampOf } from '../crd/marks.ts';
import { sharersOf } from '../crd/sharing.ts';
import { hasPlaceholderBundle, leavesInjectedBundle } from '../crd/target-spec.ts';
import { readSpec, type CrdMetadata, type CrdSpec, type LiveCrd } from '../crd/types.ts';
import { storedVersionsOf, isStorageUnrecorded } from '../crd/versions.ts';
import { lastDeployed } from '../flux/release.ts';
import { keyOf } from '../kube/objects.ts';
import { differenceOf, pairOf, type ChartCrd, type CrdPair } from '../plan/form/crd-pair.ts';
import type { CrdFacts, LiveFacts } from '../plan/facts.ts';
import { goalOf } from '../plan/form/goal.ts';
import { releaseKeyOf, helmWillAct } from '../plan/intent.ts';
import type { ObserveContext } from './context.ts';

/** A CRD's facts, with the parsed copies that further facts are read from. */
export interface ObservedCrd {
  readonly facts: CrdFacts;
  /** Absent if the live CRD is known to match the chart's copy. */
  readonly parsed?: CrdPair;
}

function unservedOf(live: LiveCrd): LiveFacts['unserved'] {
  const { metadata, spec, status } = live;
  const established = status?.conditions?.find(({ type }) => type === 'Established');
  if (established?.status === 'True') return undefined;
  return {
    expectation: expectationFor(metadata.name, spec, []),
    lacksBundle: hasPlaceholderBundle(spec),
    fault: servingFaultOf(live),
  };
}

const isOlder = (version = '', other = ''): boolean => (compareVersions(version, other) ?? 0) < 0;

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
  const writtenByVersion = live && stampOf(live.metadata)?.version;
  const appliedBy = applierOf(object);
  return {
    name,
    // A further copy of a CRD counts as templated, because Helm applies both in the same way.
    templated: templated || appliedBy !== undefined,
    appliedBy,
    excluded: status === 'excluded',
    copy: { labels, annotations, digest },
    lookedUp,
    postRendered,
    ...source.memory?.history(name, digest, live !== undefined),
    live: live && {
      ...live,
      stuck: isStuckInDeletion(live.metadata),
      fromLaterChart: isOlder(intent.chart.version, writtenByVersion),
      awaitsSuccess: isOlder(lastDeployed(chart.release)?.chartVersion, writtenByVersion),
      diffToChart: differenceOf(diffToChart),
    },
  };
}

/** The other releases that the live CRD notes as its sharers, and that still are. */
export async function readSharers(live: CrdMetadata, { source, intent }: ObserveContext): Promise<string[]> {
  const others = sharersOf(live).filter((key) => key !== releaseKeyOf(intent));
  return source.stillSharing(others, live.name);
}

/** Reads what goal.ts needs for a CRD from crds/. The sharers' charts are read only by an owner whose copy lacks something. */
async function readGoal(
  shipped: ChartCrd,
  live: LiveCrd,
  context: ObserveContext,
): Promise<{ spec: CrdSpec; sharerIsUnsettled: boolean }> {
  const { source, intent, render } = context;
  const origin = originOf(live.metadata);
  const isOwner = origin !== undefined && keyOf(origin) === releaseKeyOf(intent);
  const mayTakeFromSharers = isOwner && sharersOf(live.metadata).length > 0 && compare(live, shipped.spec).narrows;
  const keys = mayTakeFromSharers ? await readSharers(live.metadata, context) : [];
  const sharers = await mapConcurrently(keys, (key) => source.sharer(key, shipped.name));
  const copies = sharers.flatMap((sharer) => sharer.copy ?? []);
  const goal = goalOf(shipped, live, copies, intent);
  // The chart's own copy must be checked if helm-controller or a hook is about to apply it.
  const mayBeOverwritten = goal !== shipped.spec && helmWillAct(intent);
  const isOverwritten = mayBeOverwritten && (intent.fluxAppliesCrds || (await render(true))?.hookMayWriteCrds);
  return { spec: isOverwritten ? shipped.spec : goal, sharerIsUnsettled: sharers.some((sharer) => !sharer.isSettled) };
}

export async function readWholeCrd(object: ChartObject, context: ObserveContext): Promise<ObservedCrd> {
  const { manifest, templated, file, status } = object;
  const { name, digest } = manifest;
  const { source, intent } = context;
  const live = await source.liveCrd(name);
  const spec = readSpec(manifest.readSpec(), `${file}: CRD ${name}`);
  const shipped = { name, spec, digest, templated };
  const goal = live && !templated && status === 'included' ? await readGoal(shipped, live, context) : undefined;
  const hasOtherGoal = goal !== undefined && goal.spec !== spec;
  const pair = pairOf({ ...shipped, spec: goal?.spec ?? spec }, live, intent);
  const unserved = live && unservedOf(live);
  const isUpToDate = pair.diffToChart.same && !unserved && !hasOtherGoal;
  if (live && isUpToDate) source.memory?.noteMatch(digest, live.metadata);
  const liveFacts = live && {
    metadata: live.metadata,
    unserved,
    hasOtherGoal,
    sharerIsUnsettled: goal?.sharerIsUnsettled,
    storedVersions: storedVersionsOf(live),
    storageUnrecorded: isStorageUnrecorded(live),
    bundleBlocksHelm: templated && leavesInjectedBundle(spec, live),
  };
  // The guard knows a CRD by the labels of its owner, which a hook may lack.
  const isSeenByGuard = templated ? live && originOf(live.metadata) !== undefined : intent.fluxAppliesCrds;
  const needsGuard = live !== undefined && pair.diffToChart.narrows && isSeenByGuard;
  const facts = {
    guarded: needsGuard && (await source.isGuarded([live.metadata, manifest], intent)),
    ...factsOf(object, liveFacts, pair.diffToChart, context),
    placeholderBundle: hasPlaceholderBundle(spec),
  };
  return { facts, parsed: pair };
}

/** Reads only the metadata of a CRD that is known to match the chart's copy, and reads any other CRD whole. */
export async function readCrd(object: ChartObject, context: ObserveContext): Promise<ObservedCrd> {
  const metadata = await context.source.memory?.knownMatch(object.manifest.name, object.manifest.digest);
  return metadata
    ? { facts: factsOf(object, { metadata, storedVersions: [] }, SAME, context) }
    : readWholeCrd(object, context);
}
