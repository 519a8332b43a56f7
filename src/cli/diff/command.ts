// `flux-crds diff` tells whether its arguments are two charts or two checkouts, has src/diff compare them, and prints
// the result.
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withoutCredentials } from '../../chart/pull.ts';
import { compareCheckouts } from '../../diff/checkouts.ts';
import { compareRelease } from '../../diff/release.ts';
import { crdsOf, sideCollector, type Side } from '../../diff/sides.ts';
import type { DiffView } from '../../diff/types.ts';
import { InputError } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { KustomizeBuilder } from '../../repo/build.ts';
import { changesBetween, isCheckout } from '../../repo/changes.ts';
import { endProcessAfter, MAX_DIFF_SECONDS } from '../../repo/limits.ts';
import { ObjectIndex } from '../../repo/objects.ts';
import { restoreVariables } from '../../repo/unknown.ts';
import { chartFromArgument, exclusionFromFlags, valuesFromFlags, type ChartFlags } from '../chart-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { Progress } from '../progress.ts';
import { print } from '../terminal.ts';
import { diffMarkdown } from './markdown.ts';
import { diffText } from './text.ts';
import { diffView } from './view.ts';

export interface DiffFlags extends ChartFlags {
  readonly path?: string;
  readonly source?: readonly string[];
  readonly substitute?: readonly (readonly [string, string])[];
  readonly kubeVersion?: string;
  readonly kustomizeBinary: string;
  readonly output: 'table' | 'markdown' | 'json';
}

type PathPair = readonly [before: string, after: string];

async function diffCharts(pair: PathPair, flags: DiffFlags): Promise<DiffView> {
  const release = parseHelmRelease({ metadata: { name: 'release-name', namespace: 'default' } });
  const config = { ...readConfig(release), exclusion: exclusionFromFlags(flags) };
  const values = await valuesFromFlags(flags);
  const collect = sideCollector(flags);
  const load = async (argument: string, deployed?: Promise<Side>): Promise<Side> =>
    collect({ ...(await chartFromArgument(argument, flags)), release, config, values }, deployed);
  const deployed = load(pair[0]);
  const upgraded = load(pair[1], deployed);
  // Both must end before an error is thrown, or a helm process would outlive the command.
  await Promise.allSettled([deployed, upgraded]);
  const before = await deployed;
  const after = await upgraded;
  const later = new Set(crdsOf(after).keys());
  const view = await compareRelease({ before, after, earlier: new Map(), later, objectIndex: new ObjectIndex() });
  return diffView({ releases: [view], unchanged: null, notFollowed: [] });
}

async function diffCheckouts(pair: PathPair, flags: DiffFlags): Promise<DiffView> {
  endProcessAfter(MAX_DIFF_SECONDS);
  const scratch = await mkdtemp(join(tmpdir(), 'flux-crds-'));
  // Helm's plugins are switched off. Flux has none, and a repository's index could name a protocol that runs one.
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
    const progress = new Progress();
    let begun = 0;
    const onRelease = (key: string): void => progress.show(key, begun++, changes.releases.length);
    const releases = await compareCheckouts(changes, flags, onRelease).finally(() => progress.clear());
    return diffView({ releases, unchanged: changes.unchanged, notFollowed });
  } finally {
    await rm(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}

/**
 * Tells whether the arguments are checkouts. With --path they are, even if a pull request adds a Chart.yaml at the
 * root.
 */
function areCheckouts(pair: PathPair, flags: DiffFlags): boolean {
  const absent = pair.find((argument) => !argument.includes('://') && !existsSync(argument));
  if (absent !== undefined) throw new InputError(`${absent} does not exist`);
  const [before, after] = pair.map((argument) => isCheckout(argument, flags.path !== undefined));
  if (before !== after) {
    const [checkout = '', chart = ''] = (before ? pair : pair.toReversed()).map(withoutCredentials);
    throw new InputError(`${chart} is a chart, and ${checkout} has no Chart.yaml; give two charts or two checkouts`);
  }
  const flagsOfOtherMode = before
    ? (['values', 'set', 'exclude', 'plainHttp'] as const)
    : (['path', 'source', 'substitute'] as const);
  const misplaced = flagsOfOtherMode.find((flag) => flags[flag] !== undefined)?.replace('Http', '-http');
  if (misplaced) throw new InputError(`--${misplaced} is for two ${before ? 'charts' : 'checkouts'}`);
  return before === true;
}

export async function diff(pair: PathPair, flags: DiffFlags): Promise<void> {
  const view = await (areCheckouts(pair, flags) ? diffCheckouts(pair, flags) : diffCharts(pair, flags));
  const formats = { table: diffText, markdown: diffMarkdown, json: () => JSON.stringify(view, null, 2).split('\n') };
  print(formats[flags.output](view));
  process.exitCode = EXIT[view.result];
}
