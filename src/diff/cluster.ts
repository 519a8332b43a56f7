// Compares the inventories that OLD and NEW have of one cluster.
import type { ChartObject } from '../chart/collect.ts';
import type { ApiKind } from '../chart/manifests.ts';
import { mapConcurrently } from '../concurrency.ts';
import { worstResult } from '../plan/result.ts';
import type { ChangedRelease, Changes } from '../repo/changes/changes.ts';
import { readProblemOf, type ReadProblem } from '../repo/checkout.ts';
import { isCrd, isSkippedByFlux } from '../repo/objects.ts';
import type { ReleaseInputs } from '../repo/releases/releases.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { ObjectChecker } from './checker.ts';
import type { Compared, Inventories } from './comparison.ts';
import { type EditFindings, checkEdits } from './edits.ts';
import { copyOfManifest, Inventory } from './inventory.ts';
import { compareKustomization } from './kustomizations.ts';
import { isOldUninstalled, mixedPairsOf, type ReleaseChange } from './release-change.ts';
import { compareRelease } from './release.ts';
import { ObjectRenderer, type ReleaseToRender } from './rendered-objects.ts';
import { crdsOf, withTemplates, type RenderOptions, type Side, type SideLoader } from './sides.ts';
import type { DiffView, KustomizationView, ObjectView, ReleaseView, ShipperView } from './types.ts';

/** The part of the changes that is deployed to one cluster. */
export type ClusterChanges = Omit<Changes, 'problems'>;

export interface ClusterContext {
  readonly loader: SideLoader;
  readonly options: RenderOptions;
  /** Returns the function to call as the work on each of `total` releases begins. */
  readonly startProgress: (total: number) => (key: string) => void;
}

interface ComparedShippers {
  readonly releases: readonly Compared<ReleaseView>[];
  readonly kustomizations: readonly Compared<KustomizationView>[];
}

interface LoadedRelease extends ReleaseChange {
  readonly key: string;
  /** The inputs of `after`. */
  readonly inputs?: ReleaseInputs;
  /** Why a side could not be loaded. Neither side is then set. */
  readonly problem?: ReadProblem;
}

const NO_CHANGE: Omit<Compared<ReleaseView>, 'release'> = {
  from: null,
  to: null,
  compared: true,
  result: 'unchanged',
  crds: [],
  checks: [],
  deleted: [],
  notes: [],
  held: null,
  unknown: [],
};

/** What cannot be known may change CRDs, so the result is never `unchanged`. */
const notCompared = (key: string, { message, isError }: ReadProblem): Compared<ReleaseView> => ({
  release: key,
  ...NO_CHANGE,
  compared: false,
  result: isError ? 'error' : 'changes',
  notes: [restoreVariables(message)],
});

const nameOfApplier = (label: string): string => restoreVariables(label.replace(/^Kustomization /, ''));

const isReadProblem = (side: object | undefined): side is ReadProblem => side !== undefined && 'subject' in side;
const inOld = (problem: ReadProblem): ReadProblem => ({ ...problem, message: `in OLD: ${problem.message}` });
const apisOf = (crds: readonly ChartObject[]): ApiKind[] => crds.flatMap(({ manifest }) => manifest.serves);

/** The CRDs that Kustomizations apply in OLD and in NEW. */
function appliedCrds({ objectIndex, kustomizations }: ClusterChanges): Record<'before' | 'after', ChartObject[]> {
  const changed = kustomizations.flatMap(({ crds }) => crds);
  const changedNames = new Set(changed.map(({ name }) => name));
  const after = objectIndex.all().filter((object) => isCrd(object) && !isSkippedByFlux(object));
  const before = [
    ...after.filter(({ name }) => !changedNames.has(name)),
    ...changed.flatMap((crd) => crd.before ?? []),
  ];
  return { before: before.map(copyOfManifest), after: after.map(copyOfManifest) };
}

async function loadRelease(
  { before, after, prunedWith, ...release }: ChangedRelease,
  apis: Record<'before' | 'after', readonly ApiKind[]>,
  loader: SideLoader,
): Promise<LoadedRelease> {
  const key = restoreVariables(release.key);
  if (isReadProblem(after)) {
    const isOldFault = isReadProblem(before) && before.message === after.message && !after.isOfRemote;
    return { key, problem: isOldFault ? { ...after, isError: false } : after };
  }
  // A pull request may well repair what OLD has broken.
  if (isReadProblem(before)) return { key, problem: { ...inOld(before), isError: false } };
  const problemOf = (error: unknown): ReadProblem => readProblemOf(key, error);
  const loadOld = async (inputs: ReleaseInputs): Promise<Side> => {
    const chart = await loader.fetch(inputs);
    return loader.collect(prunedWith ? withTemplates(chart) : chart, apis.before);
  };
  const deployed = before && loadOld(before);
  const loadNew = async (inputs: ReleaseInputs): Promise<Side> =>
    loader.collect(await loader.fetch(inputs), apis.after, deployed);
  const [earlier, later] = await Promise.all([
    deployed?.catch((error: unknown) => ({ ...inOld(problemOf(error)), isError: true })),
    after && loadNew(after).catch(problemOf),
  ]);
  if (isReadProblem(later)) return { key, problem: later };
  if (isReadProblem(earlier)) return { key, problem: earlier };
  const middleStates = await mapConcurrently(mixedPairsOf(earlier, later), (pair) =>
    loader.collect(pair, apis.after, deployed),
  );
  return { key, prunedWith, before: earlier, after: later, middleStates, inputs: after };
}

async function compareShippers(
  loaded: readonly LoadedRelease[],
  changes: ClusterChanges,
  cluster: Inventories,
): Promise<ComparedShippers> {
  const releases = await mapConcurrently(loaded, async (release) => {
    const { key, problem } = release;
    if (problem) return notCompared(key, problem);
    return compareRelease(release, cluster).catch((error: unknown) => notCompared(key, readProblemOf(key, error)));
  });
  return { releases, kustomizations: changes.kustomizations.map((changed) => compareKustomization(changed, cluster)) };
}

/**
 * Flux does not render an unchanged release again, so its objects are those that it made for the CRDs of OLD. A changed
 * release meets the CRDs of NEW, and also those that NEW drops, which go after it at the earliest.
 */
function releasesToRender(
  loaded: readonly LoadedRelease[],
  { unchanged }: ClusterChanges,
  { earlier, later }: Pick<Inventories, 'earlier' | 'later'>,
): ReleaseToRender[] {
  const oldApis = earlier.apis();
  const newApis = earlier.apis(later);
  const changed = loaded.flatMap((release) => {
    const { key, inputs, before, after } = release;
    if (!inputs) return [];
    const isInstalledAnew = !before || isOldUninstalled(release);
    return [{ key, inputs, apis: newApis, preserved: after?.preserved, isInstalledAnew, isInInventory: true }];
  });
  const others = [...unchanged]
    .filter(([, { object }]) => !isSkippedByFlux(object))
    .map(([key, { inputs }]) => ({ key, inputs, apis: oldApis }));
  return [...changed, ...others];
}

type Unchecked = Pick<DiffView, 'notRendered' | 'notRead'>;
export type ComparedCluster = ComparedShippers & Unchecked & Pick<DiffView, 'notChecked' | 'objectsChecked'>;

/** Lists each object that an edit has made unfit under what applies it, unless the change of a CRD names it already. */
function withEdits(compared: ComparedShippers & Unchecked, edits: EditFindings): ComparedCluster {
  const idOf = ({ kind, object, release }: ObjectView): string => JSON.stringify([kind, object, release]);
  const checks = new Set([...compared.releases, ...compared.kustomizations].flatMap((shipper) => shipper.checks));
  const alreadyNamed = new Set([...checks].flatMap(({ objects }) => objects.map(idOf)));
  const named = edits.named.filter(({ view }) => !alreadyNamed.has(idOf(view)));
  const byShipper = Map.groupBy(named, ({ applier, view }) => view.release ?? `applied by ${nameOfApplier(applier)}`);
  const withNamed = <View extends Compared<ShipperView>>(shipper: View, name: string): View => {
    const objects = byShipper.get(name)?.map(({ view }) => view);
    if (!objects) return shipper;
    const result = worstResult([shipper.result, objects.every(({ withoutCrd }) => withoutCrd) ? 'changes' : 'refused']);
    return { ...shipper, result, checks: [...shipper.checks, { crd: '', checked: 0, objects }] };
  };
  const appliers = new Set(named.flatMap(({ applier, view }) => (view.release ? [] : nameOfApplier(applier))));
  const unlisted = appliers.difference(new Set(compared.kustomizations.map(({ kustomization }) => kustomization)));
  const kustomizations = [
    ...compared.kustomizations,
    ...[...unlisted].map((kustomization) => ({ kustomization, ...NO_CHANGE })),
  ];
  const countedCrds = new Set([...checks].map(({ crd }) => crd));
  const notRendered = [...compared.notRendered, ...edits.notRendered];
  return {
    releases: compared.releases.map((view) => withNamed(view, view.release ?? '')),
    kustomizations: kustomizations.map((view) => withNamed(view, `applied by ${view.kustomization}`)),
    objectsChecked: edits.checked.filter((crd) => !countedCrds.has(crd)).length,
    notChecked: edits.notChecked,
    notRendered: [...new Map(notRendered.map((failure) => [failure.release, failure])).values()],
    notRead: [...new Set([...compared.notRead, ...edits.notRead])],
  };
}

/** Returns undefined if objects are at risk while unchanged sources, which may have some, have yet to be read. */
async function compareCrds(
  loaded: readonly LoadedRelease[],
  changes: ClusterChanges,
  { earlier, later }: Pick<Inventories, 'earlier' | 'later'>,
  { loader, options, startProgress }: ClusterContext,
): Promise<(ComparedShippers & Unchecked) | undefined> {
  const checker = new ObjectChecker(later, options.kubeVersion);
  const compared = await compareShippers(loaded, changes, { earlier, later, checker });
  const kindsAtRisk = checker.kindsAtRisk();
  if (kindsAtRisk.length === 0) return { ...compared, notRendered: [], notRead: [] };
  if (changes.withUnchangedSources) return undefined;

  // Only the comparison shows whether the objects of charts are worth the time. If there are some, it is made again.
  const releases = releasesToRender(loaded, changes, { earlier, later });
  const renderer = new ObjectRenderer(loader, options, kindsAtRisk);
  const { objects, notRendered } = await renderer.renderAll(releases, startProgress(releases.length));
  const unchecked = { notRendered, notRead: changes.unread.map(restoreVariables) };
  if (objects.length === 0) return { ...compared, ...unchecked };
  later.addRenderedObjects(objects);
  const withRendered = { earlier, later, checker: new ObjectChecker(later, options.kubeVersion) };
  return { ...(await compareShippers(loaded, changes, withRendered)), ...unchecked };
}

/** Returns undefined if the verdict needs the unchanged sources, which `changes.withUnchangedSources` reads. */
export async function compareCluster(
  changes: ClusterChanges,
  context: ClusterContext,
): Promise<ComparedCluster | undefined> {
  const { loader, startProgress } = context;
  const applied = appliedCrds(changes);
  const apis = { before: apisOf(applied.before), after: apisOf(applied.after) };
  const onRelease = startProgress(changes.releases.length);
  const loaded = await mapConcurrently(changes.releases, (release) => {
    onRelease(release.key);
    return loadRelease(release, apis, loader);
  });
  const earlier = new Inventory();
  const later = new Inventory(changes.objectIndex);
  for (const { key, before, after } of loaded) {
    earlier.addCrds(crdsOf(before).values(), key);
    later.addCrds(crdsOf(after).values(), key);
  }
  earlier.addCrds(applied.before);
  later.addCrds(applied.after);

  const compared = await compareCrds(loaded, changes, { earlier, later }, context);
  if (!compared) return undefined;
  const edits = await checkEdits(loaded, changes, { earlier, later }, context);
  return edits.needsOtherSources && changes.withUnchangedSources ? undefined : withEdits(compared, edits);
}
