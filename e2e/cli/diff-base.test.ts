import { chmodSync, existsSync, globSync, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { crd } from '../../testing/charts.ts';
import { cli, must, scratch } from '../../testing/process.ts';
import { GIT_ENV, kustomization, widget, writeRepo } from '../../testing/repos.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';

const home = scratch();
const repo = join(home, 'fleet');
const git = (...args) => must('git', ['-C', repo, ...args], { env: GIT_ENV });
const crdFile = (kind, fields) => ({ [`apps/${kind}.yaml`]: crd(kind, 'shop.example.com', fields) });
const diff = (args, cwd = repo, env = {}) => cli(['diff', ...args], { cwd, env: { ...GIT_ENV, ...env } });

async function commit(files) {
  writeRepo(repo, files);
  await git('add', '--all');
  await git('commit', '--message=Change');
}

// The branch `topic` leaves main, and main then gains a CRD.
beforeAll(async () => {
  await must('git', ['init', '--initial-branch=main', repo], { env: GIT_ENV });
  await commit({
    'clusters/prod/apps.yaml': kustomization('apps', 'apps', { prune: true }),
    'apps/painted.yaml': widget('painted', { colour: 'red' }),
    ...crdFile('Widget', COLOURED),
    '.gitattributes': 'apps/Widget.yaml export-ignore\n',
  });
  await git('branch', 'topic');
  await commit(crdFile('Gadget', PLAIN));
  await git('switch', 'topic');
  await commit({ 'README.md': 'A fleet' });
});
afterAll(() => rmSync(home, { recursive: true }));

test('a branch is not blamed for later commits on its base', async () => {
  expect(await diff(['--base=main'])).toMatchObject({ code: 0, stdout: expect.stringContaining('No CRD changes') });
});

test('a file that Git ignores is no part of the change, and another untracked file is', async () => {
  const gadget = crd('Gadget', 'shop.example.com', PLAIN);
  writeRepo(repo, { '.git/info/exclude': '*.local.yaml\ntmp/\n', 'apps/new/a.local.yaml': gadget });
  writeRepo(repo, { 'apps/tmp/a.yaml': gadget, 'apps/new/README.md': 'Untracked' });
  expect((await diff(['--base=main'])).code).toBe(0);
  writeRepo(repo, { 'apps/new/a.yaml': gadget });
  expect((await diff(['--base=main'])).stdout).toContain('1 CRD would be created');
  rmSync(join(repo, 'apps/new'), { recursive: true });
});

test('an edit that is not committed counts, from any folder, and nothing is left behind or run', async () => {
  const ran = join(home, 'ran');
  const hook = join(repo, '.git/hooks/post-index-change');
  writeFileSync(hook, `#!/bin/sh\ntouch ${ran}\n`);
  chmodSync(hook, 0o755);
  writeRepo(repo, crdFile('Widget', PLAIN));
  const TMPDIR = mkdtempSync(join(home, 'tmp-'));
  const files = () =>
    globSync(['**', '.git/**'], { cwd: repo }).map((path) => [path, statSync(join(repo, path)).mtimeMs]);
  const before = files();

  for (const [args, cwd] of [
    [[], repo],
    [[], join(repo, 'apps')],
    [[repo], home],
  ]) {
    const { code, stdout } = await diff(['--base=main', '--path=clusters/prod', ...args], cwd, { TMPDIR });
    expect([code, stdout]).toEqual([3, expect.stringContaining('apps/painted.yaml: Widget shop/painted')]);
  }
  expect([files(), existsSync(ran), globSync('flux-crds-*', { cwd: TMPDIR })]).toEqual([before, false, []]);
});

test.for([
  [['--base=absent'], /absent is no commit of this repository/],
  [['--base=--all'], /--all is no commit of this repository/],
  [['--base=main', '.', '.'], /give either --base, or OLD and NEW/],
  [['--base=main', '--set=a=b'], /--set is for two charts/],
  [['.'], /give OLD and NEW, or --base/],
])('%j is refused', async ([args, message]) => {
  expect(await diff(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
});

test('a shallow clone that lacks the merge base is named', async () => {
  const clone = join(home, 'shallow');
  await git('clone', '--depth=1', '--no-single-branch', `file://${repo}`, clone);
  expect(await diff(['--base=origin/main'], clone)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/--unshallow/),
  });
});
