// @module-tag full
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { load } from 'js-yaml';
import { expect, onTestFinished, test } from 'vitest';
import { chart, crd, text } from '../../testing/charts.ts';
import { must, ROOT, run, scratch } from '../../testing/process.ts';
import { chartAt, CHECKOUT, GIT_ENV, helmRelease, kustomization, widget, writeBump } from '../../testing/repos.ts';
import { serve } from '../../testing/servers.ts';

const action = load(readFileSync(join(ROOT, 'action.yml'), 'utf8'));
const [BOT, PERSON] = [
  { id: 1, type: 'Bot' },
  { id: 2, type: 'User' },
];

const NEEDS_TOOLS = '{{ if not (.Capabilities.APIVersions.Has "tools.example.com/v1") }}{{ fail "no" }}{{ end }}';

/** The part of GitHub's API that the Action uses. */
async function startGitHub() {
  const state = { comments: [], writes: [], refusal: undefined };
  const server = await serve(async (req, res) => {
    const { pathname, searchParams } = new URL(req.url, 'http://127.0.0.1');
    const answer = (status, body = {}) => void res.writeHead(status).end(JSON.stringify(body));
    const user = { 'Bearer workflow': BOT, 'Bearer personal': PERSON }[req.headers.authorization];
    if (!user) return answer(401);
    if (pathname === '/user') return answer(user === BOT ? 403 : 200, user);
    const [, id] = /^\/repos\/acme\/fleet\/issues\/comments\/(\d+)$/.exec(pathname) ?? [];
    if (!id && pathname !== '/repos/acme/fleet/issues/7/comments') return answer(404);
    const [size, page] = ['per_page', 'page'].map((name) => Number(searchParams.get(name)));
    if (req.method === 'GET') return answer(200, state.comments.slice(size * (page - 1), size * page));
    if (state.refusal) return answer(state.refusal);
    const { body } = await json(req);
    state.writes.push(req.method);
    if (id) state.comments[id].body = body;
    else state.comments.push({ id: state.comments.length, user, body });
    answer(id ? 200 : 201);
  });
  return Object.assign(state, server);
}

test('the Action keeps one comment for each path up to date', async () => {
  const [folder, github] = [scratch(), await startGitHub()];
  onTestFinished(() => (github.stop(), rmSync(folder, { recursive: true })));
  const release = helmRelease('app', 'chart', undefined, {}, { sourceRef: CHECKOUT });
  writeBump(folder, (at) => ({
    ...chartAt(
      'chart',
      chart('app', at, { crds: [crd('Widget', 'shop.example.com', at === '1.0.0' ? { color: text } : {})] }),
    ),
    'prod/all.yaml': [release, widget('red', { color: 'red' })],
    'broken/all.yaml': [
      release,
      widget('red', { color: 'red' }),
      ...(at === '1.0.0' ? [] : [kustomization('a', 'absent')]),
    ],
    'test $(x)/all.yaml': release,
    ...chartAt(
      'needy-chart',
      chart('needy', at, { templates: [NEEDS_TOOLS, crd('Gadget', 'shop.example.com', { [`in${at[0]}`]: text })] }),
    ),
    'needy/all.yaml': kustomization('apps', 'apps', {
      sourceRef: { kind: 'GitRepository', name: 'fleet' },
      postBuild: { substituteFrom: [{ kind: 'Secret', name: 'absent' }] },
    }),
    'apps/all.yaml': helmRelease('needy', '${CHART}', undefined, { values: { at } }, { sourceRef: CHECKOUT }),
    'remote/all.yaml': kustomization('theirs', at, { sourceRef: { kind: 'GitRepository', name: 'theirs' } }),
  }));
  writeFileSync(join(folder, 'event'), JSON.stringify({ pull_request: { number: 7 } }));

  /** Runs the last step of action.yml, as the runner would. */
  async function step(given, runnerEnv = {}) {
    const inputs = { old: 'old', new: 'new', path: 'prod', token: 'workflow', ...given };
    const { run: script, env } = action.runs.steps.at(-1);
    const valueOf = (expression, name = /inputs\.([\w-]+)/.exec(expression)[1]) =>
      inputs[name] ?? action.inputs[name].default;
    const [summary, output] = ['summary', 'output'].map(
      (name) => (writeFileSync(join(folder, name), ''), join(folder, name)),
    );
    const { code, stdout } = await run('bash', ['-c', script], {
      cwd: folder,
      env: {
        ...Object.fromEntries(Object.entries(env).map(([name, expression]) => [name, valueOf(expression)])),
        GITHUB_ACTION_PATH: ROOT,
        GITHUB_API_URL: github.url,
        GITHUB_REPOSITORY: 'acme/fleet',
        GITHUB_EVENT_PATH: join(folder, 'event'),
        GITHUB_STEP_SUMMARY: summary,
        GITHUB_OUTPUT: output,
        GITHUB_BASE_REF: '',
        ...runnerEnv,
      },
    });
    return {
      code,
      stdout,
      summary: readFileSync(summary, 'utf8'),
      output: readFileSync(output, 'utf8'),
      writes: github.writes.splice(0),
    };
  }

  expect(await step({ new: 'old' })).toMatchObject({ code: 0, output: 'result=unchanged\n', writes: [] });
  expect(await step()).toMatchObject({ code: 3, output: 'result=refused\n', writes: ['POST'] });
  const [ours] = github.comments;
  expect(ours.body).toMatch(/^<!--.*-->\n### Refused: 1 object[^]*prod\/all\.yaml/);

  const labelled = join(folder, 'labelled');
  writeFileSync(labelled, JSON.stringify({ pull_request: { number: 7, labels: [{ name: 'flux-crds/accept' }] } }));
  expect(await step({}, { GITHUB_EVENT_PATH: labelled })).toMatchObject({ code: 0, output: 'result=refused\n' });
  expect(ours.body).toMatch(/### Refused: [^]*lets this refusal pass/);
  expect(await step({ new: 'absent' }, { GITHUB_EVENT_PATH: labelled })).toMatchObject({ code: 2 });
  const besideError = await step({ path: 'broken', token: '' }, { GITHUB_EVENT_PATH: labelled });
  expect(besideError).toMatchObject({ code: 2, output: 'result=refused\n' });
  expect(await step()).toMatchObject({ code: 3 });

  // A person's copy of the comment, and a page of others before it.
  const copies = Array.from({ length: 100 }, (_, id) => ({ id, user: PERSON, body: ours.body }));
  github.comments = [...copies, Object.assign(ours, { id: 100 })];
  expect(await step({ 'fail-on': 'error' })).toMatchObject({ code: 0, writes: [] });
  expect(await step({ new: 'absent' })).toMatchObject({ code: 2, writes: ['PATCH'] });
  expect(ours.body).toContain('absent does not exist');
  expect(await step({ new: 'old' })).toMatchObject({ code: 0, writes: ['PATCH'] });
  expect([ours.body, copies[0].body]).toEqual([
    expect.stringContaining('No CRD changes'),
    expect.stringContaining('Refused'),
  ]);

  const other = { path: 'test $(x)', token: 'personal', args: '--kube-version=1.34.0\n' };
  expect(await step(other)).toMatchObject({ code: 0, output: 'result=changes\n', writes: ['POST'] });
  expect(await step({ ...other, new: 'old' })).toMatchObject({ writes: ['PATCH'] });
  expect(github.comments).toHaveLength(102);

  const remote = { path: 'remote', token: '' };
  expect(await step(remote)).toMatchObject({ code: 0, output: 'result=changes\n' });
  expect(await step({ ...remote, 'fail-on': 'refused incomplete' })).toMatchObject({ code: 1 });
  expect(await step({ ...other, token: '', 'fail-on': 'incomplete' })).toMatchObject({ code: 0 });

  const git = (...args) => must('git', ['-C', join(folder, 'new'), ...args], { env: GIT_ENV });
  await git('init', '--initial-branch=main');
  await git('commit', '--allow-empty', '--message=Start');
  expect(await step({ base: 'main', old: '', token: '' })).toMatchObject({ code: 3, output: 'result=refused\n' });
  expect(await step({ base: 'main', token: '' })).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/input base/),
  });

  await git('update-ref', 'refs/remotes/origin/main', 'main');
  const onPullRequest = { GITHUB_BASE_REF: 'main' };
  expect(await step({ old: '', token: '' }, onPullRequest)).toMatchObject({ code: 3, output: 'result=refused\n' });
  expect(await step({ new: 'old', token: '' }, onPullRequest)).toMatchObject({ code: 0 });

  const needy = { path: 'needy', token: '', 'fail-on': 'refused incomplete' };
  const told = { source: 'a\nfleet\n', substitute: 'CHART=needy-chart', 'api-versions': 'tools.example.com/v1\n' };
  expect(await step({ ...needy, ...told, offline: 'True' })).toMatchObject({ code: 0, output: 'result=changes\n' });
  expect((await step({ ...needy, ...told, source: '' })).summary).toContain('flux-system/fleet is not in the checkout');
  for (const name of ['substitute', 'api-versions'])
    expect((await step({ ...needy, ...told, [name]: '' })).summary).toMatch(/^###.*not compared/);
  expect((await step({ ...needy, 'kube-version': 'latest' })).summary).toContain('--kube-version');
  expect(await step({ ...needy, offline: 'yes' })).toMatchObject({ code: 2, stdout: expect.stringMatching(/offline/) });

  github.refusal = 403;
  const fork = await step(other);
  expect(fork).toMatchObject({ code: 0, stdout: expect.stringMatching(/::warning::.*pull-requests: write/) });
  expect(fork.summary).toContain('- v1.spec.color');
  github.refusal = 500;
  expect(await step(other)).toMatchObject({ code: 2, stdout: expect.stringMatching(/::error::.*gave 500/) });
});
