// A stranger's pull request chooses what `diff` fetches, and can do no harm with that.
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { deflateSync } from 'node:zlib';
import { afterAll, expect, test } from 'vitest';
import { writeFolder, yaml } from '../../testing/charts.ts';
import { startGitServer, submodule, symlink } from '../../testing/git-server.ts';
import { scratch, startCli } from '../../testing/process.ts';
import {
  clusterWith,
  COLOURED_CRD,
  differIn,
  fromSource,
  PLAIN_CRD,
  withKustomizationFile,
} from '../../testing/remote-repos.ts';
import { core, flux, GIT_ENV, kustomization, writeRepo } from '../../testing/repos.ts';
import { serve, startFileServer } from '../../testing/servers.ts';
import { FULL } from '../../testing/variants.ts';

const home = scratch();
const diff = differIn(home);
const git = await startGitServer();
const files = await startFileServer();
afterAll(() => {
  git.stop();
  files.stop();
  rmSync(home, { recursive: true });
});

git.commit('operator', ['refs/tags/v1'], { 'crds/widgets.yaml': COLOURED_CRD });
git.commit('operator', ['refs/tags/v2', 'refs/heads/master'], { 'crds/widgets.yaml': PLAIN_CRD });
const url = `${git.url}/operator`;
const onDisk = join(git.root, 'operator');

const bump = (address, options?) =>
  diff(...['v1', 'v2'].map((tag) => clusterWith(fromSource({ url: address, ref: { tag } }))), options);

/** Writes a shell script that leaves a mark when it runs. */
function script(name = 'script', body = '') {
  const folder = mkdtempSync(join(home, 'script-'));
  const mark = join(folder, 'ran');
  writeFolder(folder, { [name]: `#!/bin/sh\necho "$@" >> ${mark}\n${body}\n` });
  chmodSync(join(folder, name), 0o755);
  return { folder, path: join(folder, name), hasRun: () => existsSync(mark), calls: () => readFileSync(mark, 'utf8') };
}

const withConfig = (config) => ({
  GIT_CONFIG_GLOBAL: join(writeFolder(mkdtempSync(join(home, 'user-')), { config }), 'config'),
});

/** Adds a GitRepository with a Kustomization for each spec, and returns what `diff` says of each. */
async function addSources(specs, options?) {
  const objects = Object.entries(specs).flatMap(([name, spec]) => [
    flux('GitRepository', name, spec),
    kustomization(name, 'crds', { sourceRef: { kind: 'GitRepository', name } }),
  ]);
  const { code, notFollowed } = await diff(clusterWith([]), clusterWith(objects), options);
  return { code, ...Object.fromEntries(notFollowed.map(({ subject, message }) => [subject.split('/')[1], message])) };
}

test('only HTTP(S) and SSH are used, and no value becomes an option, whatever the user allows', async () => {
  const program = script();
  const redirector = await serve((req, res) =>
    res.writeHead(302, { Location: `ftp://${new URL(files.url).host}${req.url}` }).end(),
  );
  const env = withConfig(`[protocol]\nallow=always\n[protocol "ext"]\nallow=always\n[protocol "ftp"]\nallow=always
    [url "file://${git.root}"]\ninsteadOf=${git.url}/mirror`);
  const said = await addSources(
    {
      file: { url: `file://${onDisk}` },
      path: { url: onDisk },
      ext: { url: `ext::${program.path}` },
      option: { url: `--upload-pack=${program.path}` },
      proxy: { url: `ssh://-oProxyCommand=${program.path}/repo` },
      rewritten: { url: `${git.url}/mirror/operator` },
      redirected: { url: `${redirector.url}/operator` },
      tag: { url, ref: { tag: `--upload-pack=${program.path}` } },
      name: { url, ref: { name: `--upload-pack=${program.path}` } },
      commit: { url, ref: { commit: `--upload-pack=${program.path}` } },
    },
    { env },
  ).finally(redirector.stop);
  const refused = expect.stringContaining('it is not an HTTP, HTTPS or SSH address');
  expect(said).toEqual({
    ...{ code: 2, file: refused, path: refused, ext: refused, option: refused, proxy: refused },
    rewritten: expect.stringContaining("transport 'file' not allowed"),
    redirected: expect.stringMatching(/Protocol "?ftp"? (not supported|is disabled|disabled)/),
    tag: expect.stringContaining('it has no refs/tags/--upload-pack'),
    name: expect.stringContaining('it has no --upload-pack'),
    commit: expect.stringContaining('is not the full hash of a commit'),
  });
  expect([program.hasRun(), files.downloads]).toEqual([false, []]);
});

test('a URL in a kustomization.yaml leads to no file of this machine', FULL, async () => {
  const secret = writeFolder(mkdtempSync(join(home, 'secret-')), { 'crd.yaml': yaml(COLOURED_CRD) });
  const redirector = await serve((_, res) => res.writeHead(302, { Location: `file://${secret}/crd.yaml` }).end());
  const entries = [`file://${onDisk}//crds`, `${url}.git//../../crds`, `${redirector.url}/crd.yaml`];
  const before = withKustomizationFile({ resources: [] });
  const results = await Promise.all(
    entries.map((entry) => diff(before, withKustomizationFile({ resources: [entry] }))),
  );
  redirector.stop();
  const unread = { complete: false, kustomizations: [{ crds: [] }] };
  expect(results).toMatchObject([unread, unread, unread]);
});

test('no hook, filter or submodule runs, and no symlink is followed', async () => {
  const hook = script('hooks/reference-transaction');
  const filter = script();
  const outside = writeFolder(mkdtempSync(join(home, 'outside-')), { 'crd.yaml': yaml(PLAIN_CRD) });
  const commit = git.commit('inner', ['refs/heads/master'], { 'crd.yaml': PLAIN_CRD });
  git.commit('tricky', ['refs/tags/v1'], { 'crds/widgets.yaml': COLOURED_CRD });
  git.commit('tricky', ['refs/tags/v2'], {
    '.gitattributes': '* filter=user export-ignore working-tree-encoding=UTF-16\n',
    '.gitmodules': `[submodule "inner"]\npath = crds/inner\nurl = ${git.url}/inner\n`,
    'crds/inner': submodule(commit),
    'crds/link.yaml': symlink(join(outside, 'crd.yaml')),
    'crds/linked': symlink(outside),
    'crds/widgets.yaml': COLOURED_CRD,
  });
  const env = withConfig(`[core]\nhooksPath=${hook.folder}/hooks\n[init]\ntemplateDir=${hook.folder}
    [filter "user"]\nsmudge=${filter.path}\nrequired=true\n[submodule]\nrecurse=true\n[fetch]\nrecurseSubmodules=true`);
  expect(await bump(`${git.url}/tricky`, { env })).toMatchObject({ code: 0, complete: true, notFollowed: [] });
  expect([hook.hasRun(), filter.hasRun(), git.requestsTo('inner')]).toEqual([false, false, []]);
});

test("the user's logins apply, nothing asks for one, and no message shows one", FULL, async () => {
  const server = await startGitServer();
  server.commit('private', ['refs/tags/v1'], { 'crds/widgets.yaml': COLOURED_CRD });
  server.commit('private', ['refs/tags/v2'], { 'crds/widgets.yaml': PLAIN_CRD });
  server.fault = (req, res) =>
    req.headers.authorization !== `Basic ${btoa('me:hunter2')}` &&
    res.writeHead(401, { 'WWW-Authenticate': 'Basic realm="git"' }).end();
  const address = `${server.url}/private`;
  const askpass = script();
  const helper = script('helper', 'echo username=me; echo password=hunter2');
  const results = await Promise.all([
    bump(address, { env: { GIT_ASKPASS: askpass.path, SSH_ASKPASS: askpass.path, GIT_TERMINAL_PROMPT: '1' } }),
    bump(address, { env: withConfig(`[credential]\nhelper=${helper.path}`) }),
    bump(address.replace('//', '//me:hunter2@')),
    bump(address.replace('//', '//me:hunter2@') + '-misspelt'),
    bump(address.replace('//', '//me:hunter3@')),
    bump(address.replace('//', '//me:hunter 2@')),
    bump(`${address}?token=hunter2`),
  ]).finally(server.stop);
  expect(results.map(({ code }) => code)).toEqual([1, 3, 3, 2, 1, 2, 1]);
  expect(results[0].said).toContain('it needs a login that git does not have');
  expect(askpass.hasRun()).toBe(false);
  for (const { stdout, said } of results) expect(stdout + said).not.toContain('hunter');
});

test("SSH goes through the user's own command", FULL, async () => {
  // The stand-in for ssh runs the server's command on this machine, and speaks only the old protocol.
  const ssh = script('ssh', 'unset GIT_PROTOCOL; for last; do :; done; exec sh -c "git ${last#git-}"');
  const env = { GIT_SSH_COMMAND: ssh.path };
  expect(await bump(`ssh://git@127.0.0.1${onDisk}`, { env })).toMatchObject({ code: 3 });
  expect(ssh.calls()).toContain('git@127.0.0.1');

  const first = git.commit('history', [], { 'crds/widgets.yaml': COLOURED_CRD });
  const second = git.commit('history', ['refs/heads/master'], { 'crds/widgets.yaml': PLAIN_CRD }, first);
  const at = (commit) => clusterWith(fromSource({ url: `ssh://127.0.0.1${git.root}/history`, ref: { commit } }));
  expect(await diff(at(first), at(second), { env })).toMatchObject({ code: 3 });
});

test('a repository that is too large is refused', FULL, async () => {
  // Ten folders of ten folders, and so on, make a billion files from a few hundred bytes.
  git.commit('many', [], {});
  let entry = `100644 blob ${git.git('many', ['hash-object', '-w', '--stdin'], '')}`;
  for (let depth = 0; depth < 9; depth++) {
    const entries = Array.from({ length: 10 }, (_, i) => `${entry}\t${'x'.repeat(100)}${i}\n`);
    entry = `040000 tree ${git.git('many', ['mktree'], entries.join(''))}`;
  }
  const commit = git.git('many', ['commit-tree', '-m', 'many', entry.split(' ')[2]]);
  git.git('many', ['update-ref', 'refs/heads/master', commit]);

  const packet = (data) =>
    Buffer.concat([Buffer.from((data.length + 4).toString(16).padStart(4, '0')), Buffer.from(data)]);
  function* endlessPack() {
    yield Buffer.concat([packet('shallow-info\n'), Buffer.from('0001'), packet('packfile\n')]);
    yield packet(Buffer.from('\x01PACK\0\0\0\x02\0\x01\0\0', 'latin1'));
    // After the byte for the channel, three bytes announce a blob of 32 KiB.
    const blob = packet(
      Buffer.concat([Buffer.from([1, 0xb0, 0x80, 0x10]), deflateSync(Buffer.alloc(32768), { level: 0 })]),
    );
    for (;;) yield blob;
  }
  git.commit('endless', [], {});
  git.fault = (req, res) =>
    req.url === '/endless/git-upload-pack' &&
    Readable.from(endlessPack()).pipe(res.writeHead(200, { 'Content-Type': 'application/x-git-upload-pack-result' }));

  expect(
    await addSources({ many: { url: `${git.url}/many` }, endless: { url: `${git.url}/endless`, ref: { commit } } }),
  ).toEqual({
    code: 2,
    many: expect.stringContaining('the list of its refs or files is over the limit of 64 MiB'),
    endless: expect.stringContaining('it is over the limit of 256 MiB'),
  });
});

test('git ends when the command is interrupted', FULL, async () => {
  const asked = Promise.withResolvers();
  const silent = await serve((req) => asked.resolve({ hungUp: once(req.socket, 'close') }));
  const repos = [[], fromSource({ url: `${silent.url}/operator` })].map((objects) => clusterWith(objects));
  const pair = repos.map((repo) => writeRepo(mkdtempSync(join(home, 'case-')), repo));
  const command = startCli(['diff', ...pair], { env: GIT_ENV });
  const { hungUp } = await asked.promise;
  expect(await command.stop('SIGINT')).toMatchObject({ code: null, stdout: '' });
  await hungUp;
  silent.stop();
});

test('one run fetches at most 200 remotes', FULL, async () => {
  const resources = Array.from({ length: 210 }, (_, i) =>
    files.put(`/many/${i}.yaml`, yaml(core('ConfigMap', `c${i}`, {}))),
  );
  const { code, said } = await diff(withKustomizationFile({ resources: [] }), withKustomizationFile({ resources }));
  expect([code, said]).toEqual([1, expect.stringContaining('one run fetches at most 200 remotes')]);
  expect(files.downloads.filter(({ path }) => path.startsWith('/many/'))).toHaveLength(200);
});

test('remote bases that name each other are refused', FULL, async () => {
  const base = `${git.url}/loop.git`;
  git.commit('loop', ['refs/heads/main'], { 'kustomization.yaml': { resources: [base] } });
  const { code, said } = await diff(
    withKustomizationFile({ resources: [] }),
    withKustomizationFile({ resources: [base] }),
  );
  expect([code, said]).toEqual([2, expect.stringContaining('includes itself')]);
});
