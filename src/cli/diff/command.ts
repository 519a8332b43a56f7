import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ManifestReader } from '../../chart/manifests.ts';
import { withoutCredentials } from '../../chart/pull.ts';
import { mapConcurrently } from '../../concurrency.ts';
import { InputError } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { apiVersionsOf, Collector, type CollectedCrds } from '../../observe/collector.ts';
import { KustomizeBuilder } from '../../repo/build.ts';
import { changesBetween, isCheckout, type ChangedRelease, type Changes } from '../../repo/changes.ts';
import { readProblemOf, type ReadProblem } from '../../repo/checkout.ts';
import { ChartFetcher } from '../../repo/fetch.ts';
import { endProcessAfter, MAX_DIFF_SECONDS } from '../../repo/limits.ts';
import { ObjectIndex } from '../../repo/objects.ts';
import type { ReleaseInputs } from '../../repo/releases.ts';
import { restoreVariables } from '../../repo/unknown.ts';
import { chartFromArgument, exclusionFromFlags, valuesFromFlags, type ChartFlags } from '../chart-flags.ts';
import { diffMarkdown } from './markdown.ts';
import { compareRelease, crdsOf, type Side } from '../../diff/release.ts';
import { diffText } from './text.ts';
import { diffView, type DiffView, type ReleaseView } from './view.ts';
import { EXIT } from '../exit-codes.ts';
import { Progress } from '../progress.ts';
import { print } from '../terminal.ts';

export interface DiffFlags extends ChartFlags {
  readonly path?: string;
  readonly source?: readonly string[];
  readonly substitute?: readonly (readonly [string, string])[];
  readonly kubeVersion?: string;
  readonly kustomizeBinary: string;
  readonly output: 'table' | 'markdown' | 'json';
}

type Pair = readonly [before: string, after: string];
type Collect = (job: Omit<Side, keyof CollectedCrds>, isUpgrade: boolean) => Promise<Side>;

function collecting(flags: DiffFlags): Collect {
  const collector = new Collector(flags, new ManifestReader());
  return async (job, isUpgrade) => {
    const collected = await collector.collect(job, (coming) =>
      Promise.resolve({
        isUpgrade,
        capabilities: { kubeVersion: flags.kubeVersion, apiVersions: apiVersionsOf(coming) },
      }),
    );

    return { ...job, ...collected };
  };
}

async function diffCharts(pair: Pair, flags: DiffFlags): Promise<DiffView> {
  const metadata = { name: 'release-name', namespace: 'default', uid: '', resourceVersion: '' };
  const release: HelmRelease = { apiVersion: '', metadata, spec: {} };
  const config = { ...readConfig(release), exclusion: exclusionFromFlags(flags) };
  const [values, collect] = [await valuesFromFlags(flags), collecting(flags)];
  const [before, after] = await mapConcurrently([...pair.entries()], async ([i, argument]) =>
    collect({ ...(await chartFromArgument(argument, flags)), release, config, values }, i === 1),
  );
  const later = new Set(crdsOf(after).keys());
  const view = await compareRelease({ before, after, earlier: new Map(), later, objectIndex: new ObjectIndex() });
  return diffView({ releases: [view], unchanged: null, notFollowed: [] });
}

/** What cannot be known may change CRDs, so it is never `unchanged`. */
const notCompared = (key: string, { message, isError }: ReadProblem): ReleaseView => ({
  release: key,
  from: null,
  to: null,
  compared: false,
  result: isError ? 'error' : 'changes',
  crds: [],
  objects: [],
  deleted: [],
  notes: [restoreVariables(message)],
});

const isReadProblem = (side: object | undefined): side is ReadProblem => side !== undefined && 'subject' in side;

/** Fetches both charts of each changed release. */
function loadSides(
  releases: readonly ChangedRelease[],
  flags: DiffFlags,
): Promise<(ReadProblem | (Side | undefined)[])[]> {
  const [fetcher, collect, progress] = [new ChartFetcher(flags.helmBinary), collecting(flags), new Progress()];
  const load = async ({ chart: source, ...inputs }: ReleaseInputs, isUpgrade: boolean): Promise<Side> => {
    const { origin, chart } = await fetcher.fetch(source);
    const { name, version } = chart.metadata;
    const identity = { name, version, trackedVersion: version, revisionDigest: undefined };
    return collect({ ...inputs, origin, chart, identity, config: readConfig(inputs.release) }, isUpgrade);
  };
  let done = 0;
  return mapConcurrently(releases, async ({ key, before, after }) => {
    progress.show(key, done++, releases.length);
    // A pull request may well repair what OLD has broken.
    const inOld = (problem: ReadProblem): ReadProblem => ({
      ...problem,
      message: `in OLD: ${problem.message}`,
      isError: false,
    });
    if (isReadProblem(after)) return after;
    if (isReadProblem(before)) return inOld(before);
    const sides = await Promise.all([
      before && load(before, false).catch((error: unknown) => ({ ...inOld(readProblemOf(key, error)), isError: true })),
      after && load(after, before !== undefined).catch((error: unknown) => readProblemOf(key, error)),
    ]);
    return sides.findLast(isReadProblem) ?? (sides as (Side | undefined)[]);
  }).finally(() => progress.clear());
}

async function compareChanges({ releases, objectIndex }: Changes, flags: DiffFlags): Promise<ReleaseView[]> {
  const loaded = await loadSides(releases, flags);
  const pairs = loaded.flatMap((sides, i) =>
    Array.isArray(sides) && !releases[i]?.targetsOtherCluster ? [sides] : [],
  );
  // A CRD may move from one release to another, and a release may be renamed.
  const earlier = new Map(pairs.flatMap(([before]) => [...crdsOf(before)]));
  const later = new Set(loaded.flatMap((sides) => (Array.isArray(sides) ? [...crdsOf(sides[1]).keys()] : [])));
  return mapConcurrently([...releases.entries()], async ([i, { key, targetsOtherCluster }]) => {
    const [sides = [], name] = [loaded[i], restoreVariables(key)];
    if (!Array.isArray(sides)) return notCompared(name, sides);
    const [before, after] = sides;
    const cluster = targetsOtherCluster
      ? { earlier: new Map(), objectIndex: new ObjectIndex() }
      : { earlier, objectIndex };
    return compareRelease({ key: name, before, after, later, ...cluster }).catch((error: unknown) =>
      notCompared(name, readProblemOf(key, error)),
    );
  });
}

async function diffCheckouts(pair: Pair, flags: DiffFlags): Promise<DiffView> {
  endProcessAfter(MAX_DIFF_SECONDS);
  const scratch = await mkdtemp(join(tmpdir(), 'flux-crds-'));
  // Flux has no Helm plugins, and a repository's index could name the protocol of one.
  process.env.HELM_PLUGINS = join(scratch, 'no-plugins');
  try {
    const builder = new KustomizeBuilder(flags.kustomizeBinary, scratch);
    const { path, source: sources = [], substitute } = flags;
    const changes = await changesBetween(pair, { path, sources, variables: new Map(substitute), builder });
    const notFollowed = changes.problems.map(({ subject, message, isError }) => ({
      subject: restoreVariables(subject),
      message: restoreVariables(message),
      error: isError,
    }));
    return diffView({ releases: await compareChanges(changes, flags), unchanged: changes.unchanged, notFollowed });
  } finally {
    await rm(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Whether the arguments are checkouts. With --path they are, even if a pull request adds a Chart.yaml at the root. */
function areCheckouts(pair: Pair, flags: DiffFlags): boolean {
  const absent = pair.find((argument) => !argument.includes('://') && !existsSync(argument));
  if (absent !== undefined) throw new InputError(`${absent} does not exist`);
  const [before, after] = pair.map((argument) => isCheckout(argument, flags.path !== undefined));
  if (before !== after) {
    const [checkout = '', chart = ''] = (before ? pair : pair.toReversed()).map(withoutCredentials);
    throw new InputError(`${chart} is a chart, and ${checkout} has no Chart.yaml; give two charts or two checkouts`);
  }
  const others = before
    ? (['values', 'set', 'exclude', 'plainHttp'] as const)
    : (['path', 'source', 'substitute'] as const);
  const misplaced = others.find((flag) => flags[flag] !== undefined)?.replace('Http', '-http');
  if (misplaced) throw new InputError(`--${misplaced} is for two ${before ? 'charts' : 'checkouts'}`);
  return before === true;
}

export async function diff(pair: Pair, flags: DiffFlags): Promise<void> {
  const view = await (areCheckouts(pair, flags) ? diffCheckouts(pair, flags) : diffCharts(pair, flags));
  const formats = { table: diffText, markdown: diffMarkdown, json: () => JSON.stringify(view, null, 2).split('\n') };
  print(formats[flags.output](view));
  process.exitCode = EXIT[view.result];
}
