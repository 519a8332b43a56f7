// Fetches one commit of a Git repository into a snapshot. The commit is never checked out: its files are read from
// git's objects, so no filter, attribute, symlink or submodule in it has any effect.
import { mkdtemp, rm, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InputError, messageOf } from '../../errors.ts';
import { MAX_FETCH_SECONDS, MAX_MANIFEST_BYTES } from '../limits.ts';
import { isPlainPath } from '../sources/tree.ts';
import { checkGitUrl } from './addresses.ts';
import { runGit, type GitCall } from './git-process.ts';
import { listingOptions, parseListing, resolveRef, type GitRef } from './git-refs.ts';
import { cachedSnapshot, checkSourceSize, type Snapshot, type SnapshotIndex } from './snapshots.ts';

type Git = (args: readonly string[], options?: Pick<GitCall, 'stdin' | 'outputFile'>) => Promise<string>;

const SYMLINK_MODE = '120000';
const SUBMODULE_MODE = '160000';
const TREE_ENTRY = /^(\d+) \w+ (\w+) +(\S+)\t(.*)$/s;

/** Fetches the objects without their history, and returns the newest of their commits. */
async function fetchCommit(git: Git, url: string, ids: readonly string[]): Promise<string> {
  const fetch = ['fetch', '--quiet', '--no-tags', '--no-recurse-submodules'];
  try {
    await git([...fetch, '--depth=1', '--', url, ...ids]);
  } catch (error) {
    if (!messageOf(error).includes('unadvertised object')) throw error;
    // A server with the old protocol gives out a commit only as part of the history of a ref.
    await git([...fetch, '--', url, 'refs/heads/*:refs/heads/*', 'refs/tags/*:refs/tags/*']);
  }
  const commits = await git(['rev-list', '--no-walk=sorted', '--ignore-missing', ...ids, '--']);
  const [newest] = commits.split('\n');
  if (!newest) throw new InputError(`it has no commit ${ids.join(' or ')}`);
  return newest;
}

async function writeFiles(git: Git, commit: string, data: FileHandle): Promise<SnapshotIndex> {
  const index: SnapshotIndex = { files: [], symlinks: [], submodules: [] };
  const offsets = new Map<string, number>();
  let bytes = 0;
  const entries = (await git(['ls-tree', '-r', '-l', '-z', commit])).split('\0');
  for (const entry of entries) {
    const [, mode, id = '', size = '', path = ''] = TREE_ENTRY.exec(entry) ?? [];
    if (!isPlainPath(path)) continue;
    if (mode === SYMLINK_MODE) index.symlinks.push(path);
    else if (mode === SUBMODULE_MODE) index.submodules.push([path, id]);
    else {
      if (!offsets.has(id) && Number(size) <= MAX_MANIFEST_BYTES) {
        // `git cat-file` writes a line with the ID before each file, and a line break after it.
        const offset = bytes + id.length + 1;
        offsets.set(id, offset);
        bytes = offset + Number(size) + 1;
      }
      index.files.push([path, offsets.get(id) ?? 0, Number(size)]);
    }
  }
  checkSourceSize(entries.length, bytes);
  const stdin = [...offsets.keys()].map((id) => `${id}\n`).join('');
  await git(['cat-file', '--buffer', '--batch=%(objectname)'], { stdin, outputFile: data.fd });
  return index;
}

/** Asks the server what `ref` means now, and fetches that commit unless `cacheFolder` has it. */
export async function fetchGitRepository(url: string, ref: GitRef, cacheFolder: string): Promise<Snapshot> {
  checkGitUrl(url);
  const signal = AbortSignal.timeout(MAX_FETCH_SECONDS * 1000);
  const gitDir = await mkdtemp(join(tmpdir(), 'flux-crds-git-'));
  const git: Git = (args, options) => runGit({ gitDir, args, signal, ...options });
  try {
    const ids = await resolveRef(ref, async () =>
      parseListing(await git(['ls-remote', ...listingOptions(ref), '--', url])),
    );
    // The URL is part of the key, so that a commit's hash alone does not open a private repository in the cache.
    return await cachedSnapshot(cacheFolder, [url, ids], async (data) => {
      const hash = ids.every((id) => id.length === 40) ? 'sha1' : 'sha256';
      await git(['init', '--quiet', '--bare', '--template=', `--object-format=${hash}`]);
      return writeFiles(git, await fetchCommit(git, url, ids), data);
    });
  } finally {
    await rm(gitDir, { recursive: true, force: true, maxRetries: 3 });
  }
}
