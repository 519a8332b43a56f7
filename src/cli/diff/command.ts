// `flux-crds diff` has src/diff compare two charts or two checkouts, and prints the result.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { compareCharts } from '../../diff/charts.ts';
import { compareCheckouts } from '../../diff/checkouts.ts';
import { diffView, strictly } from '../../diff/result.ts';
import type { ConfiguredChart } from '../../diff/sides.ts';
import type { DiffView } from '../../diff/types.ts';
import { readConfig } from '../../flux/annotations.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { changesBetween } from '../../repo/changes/changes.ts';
import { endProcessAfter, MAX_DIFF_SECONDS } from '../../repo/limits.ts';
import { chartFromArgument, exclusionFromFlags, valuesFromFlags } from '../chart-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { Progress } from '../progress.ts';
import { indented, print } from '../terminal.ts';
import { readArguments, type DiffFlags, type PathPair } from './arguments.ts';
import { diffMarkdown } from './markdown.ts';
import { sectionsOf } from './sections.ts';
import { verdictOf } from './verdict.ts';
import { ignoredPathsOf } from '../../repo/changes/merge-base.ts';

const diffText = (view: DiffView): string[] => [
  verdictOf(view),
  ...sectionsOf(view).flatMap(({ title, lines }) => ['', title, ...indented(lines)]),
];

async function diffCharts(pair: PathPair, flags: DiffFlags): Promise<DiffView> {
  const release = parseHelmRelease({ metadata: { name: 'release-name', namespace: 'default' } });
  const config = { ...readConfig(release), exclusion: exclusionFromFlags(flags) };
  const values = await valuesFromFlags(flags);
  const load = async (argument: string): Promise<ConfiguredChart> => ({
    ...(await chartFromArgument(argument, flags)),
    release,
    config,
    values,
  });
  const releases = await compareCharts(load(pair[0]), load(pair[1]), flags);
  return diffView({ releases, kustomizations: [], unchanged: null, notRendered: [], notRead: [], notFollowed: [] });
}

async function diffCheckouts(pair: PathPair, flags: DiffFlags, scratch: string): Promise<DiffView> {
  endProcessAfter(MAX_DIFF_SECONDS);
  const changes = await changesBetween(pair, {
    ...flags,
    sources: flags.source ?? [],
    variables: new Map(flags.substitute),
    ignored: flags.base === undefined ? undefined : await ignoredPathsOf(pair[1]),
    scratch,
  });
  const progress = new Progress();
  const startProgress = (total: number): ((key: string) => void) => {
    let begun = 0;
    return (key) => progress.show(key, begun++, total);
  };
  return compareCheckouts(changes, flags, startProgress).finally(() => progress.clear());
}

export async function diff(before: string | undefined, after: string | undefined, flags: DiffFlags): Promise<void> {
  const scratch = await mkdtemp(join(tmpdir(), 'flux-crds-'));
  try {
    const { kind, pair } = await readArguments(before, after, flags, scratch);
    const found = await (kind === 'checkouts' ? diffCheckouts(pair, flags, scratch) : diffCharts(pair, flags));
    const view = flags.strict ? strictly(found) : found;
    const formats = { table: diffText, markdown: diffMarkdown, json: () => JSON.stringify(view, null, 2).split('\n') };
    print(formats[flags.output](view));
    process.exitCode = EXIT[view.result];
  } finally {
    await rm(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}
