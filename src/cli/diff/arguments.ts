// Tells what the arguments of `flux-crds diff` are: two charts, or two folders that can be read as checkouts.
import { existsSync, statSync } from 'node:fs';
import { copyFile, mkdtemp } from 'node:fs/promises';
import { join, parse } from 'node:path';
import { InputError } from '../../errors.ts';
import { checkOutMergeBase } from '../../repo/changes/merge-base.ts';
import { withoutCredentials } from '../../urls.ts';
import type { ChartFlags } from '../chart-flags.ts';

export interface DiffFlags extends ChartFlags {
  readonly base?: string;
  readonly strict?: boolean;
  readonly offline?: boolean;
  readonly path?: string;
  readonly source?: readonly string[];
  readonly substitute?: readonly (readonly [string, string])[];
  readonly kubeVersion?: string;
  readonly apiVersions?: readonly string[];
  readonly kustomizeBinary: string;
  readonly output: 'table' | 'markdown' | 'json';
}

export type PathPair = readonly [before: string, after: string];

interface Arguments {
  readonly kind: 'charts' | 'checkouts';
  readonly pair: PathPair;
}

const isManifestFile = (path: string): boolean =>
  /\.(ya?ml|json)$/i.test(path) && existsSync(path) && statSync(path).isFile();

/** With --path every folder is a checkout, even if a pull request adds a Chart.yaml at the root. */
function isCheckout(path: string, flags: DiffFlags): boolean {
  if (isManifestFile(path)) return true;
  const isFolder = existsSync(path) && statSync(path).isDirectory();
  return isFolder && (flags.path !== undefined || !existsSync(join(path, 'Chart.yaml')));
}

/** A file of manifests is read as a checkout that holds nothing else. */
async function asFolder(path: string, scratch: string): Promise<string> {
  if (!isManifestFile(path)) return path;
  const folder = await mkdtemp(join(scratch, 'file-'));
  await copyFile(path, join(folder, `${parse(path).name}.yaml`));
  return folder;
}

function refuseFlagsOfOtherKind(kind: Arguments['kind'], flags: DiffFlags): void {
  const ofOtherKind =
    kind === 'checkouts'
      ? (['values', 'set', 'exclude', 'plainHttp'] as const)
      : (['path', 'source', 'substitute'] as const);
  const misplaced = ofOtherKind.find((flag) => flags[flag] !== undefined)?.replace('Http', '-http');
  if (misplaced) throw new InputError(`--${misplaced} is for two ${kind === 'checkouts' ? 'charts' : 'checkouts'}`);
}

/** Under --base, the one argument that may be given is a folder of the working tree. */
export async function readArguments(
  before: string | undefined,
  after: string | undefined,
  flags: DiffFlags,
  scratch: string,
): Promise<Arguments> {
  if (flags.base !== undefined) {
    if (after !== undefined) throw new InputError('give either --base, or OLD and NEW');
    refuseFlagsOfOtherKind('checkouts', flags);
    return { kind: 'checkouts', pair: await checkOutMergeBase(before ?? '.', flags.base, scratch) };
  }
  if (before === undefined || after === undefined) throw new InputError('give OLD and NEW, or --base');

  const pair = [before, after] as const;
  const absent = pair.find((argument) => !argument.includes('://') && !existsSync(argument));
  if (absent !== undefined) throw new InputError(`${absent} does not exist`);
  const kind = isCheckout(before, flags) ? 'checkouts' : 'charts';
  if (isCheckout(before, flags) !== isCheckout(after, flags)) {
    const [checkout = '', chart = ''] = (kind === 'checkouts' ? pair : pair.toReversed()).map(withoutCredentials);
    throw new InputError(`${chart} is a chart, and ${checkout} has no Chart.yaml; give two charts or two checkouts`);
  }
  refuseFlagsOfOtherKind(kind, flags);
  return { kind, pair: [await asFolder(before, scratch), await asFolder(after, scratch)] };
}
