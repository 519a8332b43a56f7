// `flux-crds diff` has src/diff compare two charts or two checkouts, and prints the result.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { compareCharts } from '../../diff/charts.ts';
import { compareCheckouts } from '../../diff/checkouts.ts';
import { strictly } from '../../diff/result.ts';
import type { DiffView } from '../../diff/types.ts';
import { endProcessAfter, MAX_DIFF_SECONDS } from '../../repo/limits.ts';
import { chartFromArgument, exclusionFromFlags, valuesFromFlags } from '../chart-flags.ts';
import { EXIT } from '../exit-codes.ts';
import { Progress } from '../progress.ts';
import { indented, print } from '../terminal.ts';
import { readArguments, type DiffFlags, type PathPair } from './arguments.ts';
import { diffMarkdown } from './markdown.ts';
import { sectionsOf } from './sections.ts';
import { verdictOf } from './verdict.ts';
import { keepYoungGenerationSmall } from '../../heap.ts';

const diffText = (view: DiffView): string[] => [
  verdictOf(view),
  ...sectionsOf(view).flatMap(({ title, lines }) => ['', title, ...indented(lines)]),
];

async function diffCharts([before, after]: PathPair, flags: DiffFlags): Promise<DiffView> {
  const settings = { exclusion: exclusionFromFlags(flags), values: await valuesFromFlags(flags) };
  return compareCharts([chartFromArgument(before, flags), chartFromArgument(after, flags)], settings, flags);
}

function diffCheckouts(pair: PathPair, flags: DiffFlags, scratch: string): Promise<DiffView> {
  endProcessAfter(MAX_DIFF_SECONDS);
  // Parsing manifests makes V8 grow its young generation by some 150 MiB, which saves no time.
  keepYoungGenerationSmall();
  const progress = new Progress();
  return compareCheckouts(pair, {
    ...flags,
    sources: flags.source ?? [],
    variables: new Map(flags.substitute),
    isWorkingTree: flags.base !== undefined,
    scratch,
    onProgress: (label, done, total) => progress.show(label, done, total),
  }).finally(() => progress.clear());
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
