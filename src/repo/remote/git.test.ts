import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { startGitServer } from '../../../testing/git-server.ts';
import { scratch } from '../../../testing/process.ts';
import { serve } from '../../../testing/servers.ts';
import { UnknowableError } from '../unknown.ts';
import { gitFailure, runGit } from './git-process.ts';
import { refOfGitRepository, refOfRemoteBase, resolveRef } from './git-refs.ts';
import { fetchGitRepository } from './git.ts';
import { treeOfSnapshot } from './snapshots.ts';

const home = scratch();
const git = await startGitServer();
afterAll(() => {
  git.stop();
  rmSync(home, { recursive: true });
});

const COMMIT = 'a'.repeat(40);
const NAMES = `HEAD refs/heads/master refs/heads/both refs/tags/both refs/pull/7/head refs/tags/v1.2.0 refs/tags/1.10.0
  refs/tags/2.0.0-rc.1 refs/tags/v3 refs/tags/4281937 refs/tags/chart/5.0.0`.split(/\s+/);
const resolve = (ref) => resolveRef(ref, async () => new Map(NAMES.map((name) => [name, name])));

test.for([
  [undefined, 'refs/heads/master'],
  [{ branch: 'both' }, 'refs/heads/both'],
  [{ branch: 'both', semver: '>=1.0.0' }, 'refs/tags/1.10.0'],
  [{ semver: '>=1.0.0-0' }, 'refs/tags/2.0.0-rc.1'],
  [{ semver: '*', tag: 'both' }, 'refs/tags/both'],
  [{ tag: 4281937 }, 'refs/tags/4281937'],
  [{ tag: 'both', name: 'refs/pull/7/head' }, 'refs/pull/7/head'],
  [{ name: 'refs/tags/v3^{}' }, 'refs/tags/v3'],
  [{ name: 'refs/pull/7/head', commit: COMMIT }, COMMIT],
])("a GitRepository's ref %j is %s", async ([ref, expected]) => {
  expect(await resolve(refOfGitRepository(ref))).toEqual([expected]);
});

test.for([
  ['HEAD', 'HEAD'],
  ['both', 'refs/tags/both'],
  ['master', 'refs/heads/master'],
  ['chart/5.0.0', 'refs/tags/chart/5.0.0'],
  ['pull/7/head', 'refs/pull/7/head'],
  [COMMIT, COMMIT],
])("a remote base's ref %s is %s", async ([ref, expected]) => {
  expect(await resolve(refOfRemoteBase(ref))).toEqual([expected]);
});

test.for([
  ["fatal: unable to access 'https://a/': Could not resolve host: a", false],
  ["fatal: unable to access 'https://a/': SSL certificate problem: self-signed certificate", false],
  ["fatal: unable to access 'https://a/': CONNECT tunnel failed, response 403", false],
  ["fatal: unable to access 'https://a/': The requested URL returned error: 403", false],
  ['ssh: connect to host a port 22: Connection refused\r\nfatal: Could not read from remote repository.', false],
  ['git@a: Permission denied (publickey).\r\nfatal: Could not read from remote repository.', false],
  ['error: cannot run ssh: No such file or directory\nfatal: unable to fork', true],
  ["fatal: unable to access 'https://a/': The requested URL returned error: 503", true],
  ["remote: Permission denied\nfatal: repository 'https://a/' not found", true],
  ['ERROR: Repository not found.\nfatal: Could not read from remote repository.', true],
])('%j is an error: %s', ([stderr, isError]) => {
  expect(gitFailure(stderr) instanceof UnknowableError).toBe(!isError);
});

const fetched = async (name, ref) => treeOfSnapshot(await fetchGitRepository(`${git.url}/${name}`, ref, home), name);

test('files keep their names and bytes, and a tag that has moved is fetched anew', async () => {
  const files = { 'a b/ü\t.yaml': 'same\r\n', 'A B/copy': 'same\r\n', empty: '', last: 'no line break' };
  for (const version of [{ old: 'old' }, files]) {
    git.commit('moving', ['refs/tags/latest'], version);
    const tree = await fetched('moving', { names: ['refs/tags/latest'] });
    expect(Object.fromEntries([...tree.files].map(([path, { read }]) => [path, read().toString()]))).toEqual(version);
  }
});

test('of tags that differ only in their build metadata, the newest commit is taken', async () => {
  for (const build of ['a', 'c', 'b']) git.commit('builds', [`refs/tags/1.0.0+${build}`], { [build]: '' });
  expect((await fetched('builds', { semver: '1.x' })).list('')).toEqual(['b']);
});

test('git is ended, with the programs that it has started, when its time is up', async () => {
  const timeUp = new AbortController();
  let hungUp;
  const silent = await serve((req) => {
    hungUp = once(req.socket, 'close');
    timeUp.abort();
  });
  const listing = runGit({ gitDir: home, args: ['ls-remote', silent.url], signal: timeUp.signal });
  await expect(listing).rejects.toThrow(new UnknowableError('it took longer than 60 s'));
  await hungUp;
  silent.stop();
});
