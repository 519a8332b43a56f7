// Holds what has been fetched from outside the checkout. Reading a checkout never waits for the network: it gets a gap
// in place of a remote that is not at hand, and is repeated once the remotes that matter have been fetched.
import { access, constants, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { mebibytes } from '../../chart/limits.ts';
import { messageOf } from '../../errors.ts';
import { digestOf } from '../../json.ts';
import { withoutCredentials } from '../../urls.ts';
import {
  MAX_FETCH_SECONDS,
  MAX_FETCHED_BYTES,
  MAX_FETCHES,
  MAX_FETCHING_SECONDS,
  MAX_MANIFEST_BYTES,
} from '../limits.ts';
import { cacheFolder } from '../pull/cache.ts';
import { download } from '../pull/download.ts';
import { Tree, treeOfGaps, type Gap } from '../sources/tree.ts';
import { UnknowableError, unknownVariablesIn } from '../unknown.ts';
import { shownUrl, type Remote } from './addresses.ts';
import { fetchGitRepository } from './git.ts';
import { fetchOciRepository } from './oci.ts';
import { treeOfSnapshot, type Snapshot } from './snapshots.ts';

/** The path under which the tree of a downloaded file has that file. */
export const DOWNLOADED_FILE = 'download';

const FETCHES_AT_ONCE = 4;

/** kustomize follows a symlink within a remote base, whereas a snapshot does not have the link's target. */
function gapsIn({ submodules, symlinks, dataFile }: Snapshot, remote: Remote): Gap[] {
  if (remote.kind !== 'git') return [];
  const gap = (folder: string, digest: string, reason: string): Gap => ({
    folder,
    digest,
    reason: `${shownUrl(remote.url)}//${folder} ${reason}`,
    isError: false,
  });
  return [
    ...(remote.hasSubmodules ? submodules : []).map(([path, commit]) =>
      gap(path, commit, 'is a submodule, and is not fetched'),
    ),
    ...(remote.isRemoteBase ? symlinks : []).map((path) =>
      gap(path, digestOf([dataFile, path]), 'is a symlink, and is not followed'),
    ),
  ];
}

/** Names the URL, unless the error does so already. */
function describeFailure(url: string, { message }: Error): string {
  const cause = withoutCredentials(message);
  return cause.includes(url) ? cause : `cannot fetch ${url}: ${cause}`;
}

/** If the cache cannot be written, snapshots go to `scratch` and last only for this run. */
async function snapshotFolder(scratch: string): Promise<string> {
  const folder = join(cacheFolder(), 'sources');
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await access(folder, constants.W_OK);
    return folder;
  } catch {
    return scratch;
  }
}

export class Remotes {
  readonly #scratch: string;
  /** The files of each remote that has been tried, or the error from fetching it, by the remote's digest. */
  readonly #results = new Map<string, Tree | Error>();
  readonly #queue = new PQueue({ concurrency: FETCHES_AT_ONCE });
  readonly #deadline = Date.now() + MAX_FETCHING_SECONDS * 1000;
  #fetches = 0;
  #bytes = 0;

  /** `scratch` is a folder that the caller deletes after the run. */
  constructor(scratch: string) {
    this.#scratch = scratch;
  }

  hasTried(remote: Remote): boolean {
    return this.#results.has(digestOf(remote));
  }

  /** Returns a remote's files, or a tree that is one gap. `source` is the label of the Flux source that names it. */
  treeOf(remote: Remote, source?: string): Tree {
    const digest = digestOf(remote);
    const result = this.#results.get(digest);
    if (result instanceof Tree) return result;
    const url = shownUrl(remote.url);
    const notFetched = source ? `${source} is a remote source (${url})` : `${url} is remote, and is not fetched`;
    const reason = result ? `${source ? `${source}: ` : ''}${describeFailure(url, result)}` : notFetched;
    const isError = result !== undefined && !(result instanceof UnknowableError);
    return treeOfGaps([{ folder: '', digest, reason, isError, remote }]);
  }

  /** Fetches the remotes that have not been tried yet, and tells whether there were any. */
  async fetch(remotes: readonly Remote[]): Promise<boolean> {
    const untried = new Map(remotes.flatMap((remote) => (this.hasTried(remote) ? [] : [[digestOf(remote), remote]])));
    await this.#queue.addAll(
      [...untried].map(([digest, remote]) => async () => {
        const asError = (error: unknown): Error => (error instanceof Error ? error : new Error(messageOf(error)));
        this.#results.set(digest, await this.#fetchOne(remote).catch(asError));
      }),
    );
    return untried.size > 0;
  }

  #checkLimits(): void {
    if (++this.#fetches > MAX_FETCHES) throw new UnknowableError(`one run fetches at most ${MAX_FETCHES} remotes`);
    if (this.#bytes > MAX_FETCHED_BYTES)
      throw new UnknowableError(`one run stops fetching after ${mebibytes(MAX_FETCHED_BYTES)}`);
    if (Date.now() > this.#deadline)
      throw new UnknowableError(`one run stops fetching after ${MAX_FETCHING_SECONDS} s`);
  }

  async #fetchOne(remote: Remote): Promise<Tree> {
    const unknown = unknownVariablesIn(remote);
    if (unknown.length > 0) throw new UnknowableError(`it depends on ${unknown.join(', ')}, which is not known`);
    this.#checkLimits();
    const url = shownUrl(remote.url);
    if (remote.kind === 'file') {
      const data = await download(remote.url, { maxBytes: MAX_MANIFEST_BYTES, timeoutSeconds: MAX_FETCH_SECONDS });
      this.#bytes += data.length;
      return new Tree(new Map([[DOWNLOADED_FILE, { file: url, read: () => data }]]));
    }
    const folder = await snapshotFolder(this.#scratch);
    const snapshot = await (remote.kind === 'git'
      ? fetchGitRepository(remote.url, remote.ref, folder)
      : fetchOciRepository(remote, folder));
    this.#bytes += snapshot.bytes;
    return treeOfSnapshot(snapshot, url, gapsIn(snapshot, remote));
  }
}
