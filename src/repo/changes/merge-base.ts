// Writes out the commit at which a working tree has left its base branch, so that `diff --base` can take it for OLD.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError } from '../../errors.ts';
import { runProcess } from '../../process.ts';

/** With these settings git runs no hook, and writes nothing into the repository beside an index of our own. */
const SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.fsmonitor=false',
  'core.splitIndex=false',
  'core.sparseCheckout=false',
].flatMap((setting) => ['-c', setting]);

/** `failure` is the message for a git that fails without a word. */
async function git(folder: string, args: readonly string[], failure = 'git failed', env = {}): Promise<string> {
  const options = { env: { ...process.env, ...env } };
  const exit = await runProcess('git', [...SETTINGS, '-C', folder, ...args], options).catch(() => undefined);
  if (!exit) throw new InputError('--base: the git program is not on the PATH');
  if (exit.status !== 0) throw new InputError(`--base: ${exit.stderr.trim() || failure}`);
  return exit.stdout.toString().replace(/\n$/, '');
}

/** Lists the untracked files and folders that Git ignores in a working tree. No commit will have them. */
export async function ignoredPathsOf(workingTree: string): Promise<Set<string>> {
  const listing = await git(workingTree, [
    'ls-files',
    '-z',
    '--others',
    '--ignored',
    '--exclude-standard',
    '--directory',
  ]);
  return new Set(listing.split('\0').map((path) => path.replace(/\/$/, '')));
}

/**
 * Returns the merge base of `ref` and HEAD as a folder in `scratch`, and the top of the working tree that `folder` is in.
 * Later commits on `ref` are no part of the change.
 */
export async function checkOutMergeBase(folder: string, ref: string, scratch: string): Promise<[string, string]> {
  const workingTree = await git(folder, ['rev-parse', '--show-toplevel']);
  const tip = await git(
    workingTree,
    ['rev-parse', '--verify', '--quiet', '--end-of-options', `${ref}^{commit}`],
    `${ref} is no commit of this repository; fetch it first`,
  );
  const mergeBase = await git(
    workingTree,
    ['merge-base', tip, 'HEAD'],
    `${ref} and HEAD have no commit in common; a shallow clone needs git fetch --unshallow`,
  );
  const target = join(scratch, 'merge-base');
  await mkdir(target);
  const env = { GIT_INDEX_FILE: join(scratch, 'merge-base-index') };
  await git(workingTree, ['read-tree', mergeBase], undefined, env);
  await git(workingTree, ['checkout-index', '--all', `--prefix=${target}/`], undefined, env);
  return [target, workingTree];
}
