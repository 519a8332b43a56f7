// Compares the releases that differ between two checkouts.
import { mapConcurrently } from '../concurrency.ts';
import { readConfig } from '../flux/annotations.ts';
import { plainIdentity } from '../flux/release.ts';
import type { ChangedRelease, Changes } from '../repo/changes.ts';
import { readProblemOf, type ReadProblem } from '../repo/checkout.ts';
import { ChartFetcher } from '../repo/fetch.ts';
import { ObjectIndex } from '../repo/objects.ts';
import type { ReleaseInputs } from '../repo/releases.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { compareRelease } from './release.ts';
import { crdsOf, sideCollector, type RenderOptions, type Side } from './sides.ts';
import type { ReleaseView } from './types.ts';

interface LoadedRelease extends Pick<ChangedRelease, 'key' | 'targetsOtherCluster' | 'isUninstalled'> {
  readonly before?: Side;
  readonly after?: Side;
  /** Why a side could not be loaded. Neither side is then set. */
  readonly problem?: ReadProblem;
}

type LoadSide = (inputs: ReleaseInputs, deployed?: Promise<Side>) => Promise<Side>;

/** What cannot be known may change CRDs, so the result is never `unchanged`. */
const notCompared = (key: string, { message, isError }: ReadProblem): ReleaseView => ({
  release: restoreVariables(key),
  from: null,
  to: null,
  compared: false,
  result: isError ? 'error' : 'changes',
  crds: [],
  objects: [],
  checked: {},
  deleted: [],
  notes: [restoreVariables(message)],
  held: null,
  unknown: [],
});

const isReadProblem = (side: object | undefined): side is ReadProblem => side !== undefined && 'subject' in side;
const inOld = (problem: ReadProblem): ReadProblem => ({ ...problem, message: `in OLD: ${problem.message}` });

async function loadRelease({ before, after, ...release }: ChangedRelease, load: LoadSide): Promise<LoadedRelease> {
  if (isReadProblem(after)) return { ...release, problem: after };
  // A pull request may well repair what OLD has broken.
  if (isReadProblem(before)) return { ...release, problem: { ...inOld(before), isError: false } };
  const problemOf = (error: unknown): ReadProblem => readProblemOf(release.key, error);
  const deployed = before && load(before);
  const [earlier, later] = await Promise.all([
    deployed?.catch((error: unknown) => ({ ...inOld(problemOf(error)), isError: true })),
    after && load(after, deployed).catch(problemOf),
  ]);
  if (isReadProblem(later)) return { ...release, problem: later };
  return isReadProblem(earlier) ? { ...release, problem: earlier } : { ...release, before: earlier, after: later };
}

/** `onRelease` is called as the charts of each release begin to be fetched. */
export async function compareCheckouts(
  { releases, objectIndex }: Changes,
  options: RenderOptions,
  onRelease: (key: string) => void,
): Promise<ReleaseView[]> {
  const fetcher = new ChartFetcher(options.helmBinary);
  const collect = sideCollector(options);
  const load: LoadSide = async ({ chart: source, ...inputs }, deployed) => {
    const { origin, chart } = await fetcher.fetch(source);
    const identity = plainIdentity(chart.metadata);
    return collect({ ...inputs, origin, chart, identity, config: readConfig(inputs.release) }, deployed);
  };
  const loaded = await mapConcurrently(releases, (release) => {
    onRelease(release.key);
    return loadRelease(release, load);
  });
  // A CRD may move from one release to another, and a release may be renamed.
  const local = loaded.filter(({ targetsOtherCluster }) => !targetsOtherCluster);
  const earlier = new Map(local.flatMap(({ before }) => [...crdsOf(before)]));
  const later = new Set(loaded.flatMap(({ after }) => [...crdsOf(after).keys()]));
  return mapConcurrently(loaded, async ({ key, before, after, problem, targetsOtherCluster, isUninstalled }) => {
    if (problem) return notCompared(key, problem);
    const cluster = targetsOtherCluster
      ? { earlier: new Map(), objectIndex: new ObjectIndex() }
      : { earlier, objectIndex };
    return compareRelease({ key: restoreVariables(key), before, after, isUninstalled, later, ...cluster }).catch(
      (error: unknown) => notCompared(key, readProblemOf(key, error)),
    );
  });
}
