// `flux-crds diff` on a pull request that changes one release or object among many, and on one that bumps thousands at once.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { bulk, chart, crd, hasRealCharts, NOTE, realChart, text, yaml } from '../testing/charts.ts';
import { must, scratch, startCli } from '../testing/process.ts';
import { flux, GIT_ENV, helmRelease, helmRepository, kustomization, widget, writeBump } from '../testing/repos.ts';
import { startFileServer } from '../testing/servers.ts';
import { median, memoryOf, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const namesUpTo = (count) => Array.from({ length: count }, (_, i) => `app${i}`);

const operator = (version, fields) =>
  chart('operator', version, { crds: [crd('Widget', 'shop.example.com', fields)], templates: [NOTE] });
const FIELDS = { ...bulk(30_000), color: text };
const DEPLOYED = operator('1.0.0', FIELDS);
const HARMLESS = [DEPLOYED, operator('1.1.0', { ...FIELDS, shape: text })];
const TIGHTER = [DEPLOYED, operator('2.0.0', { ...FIELDS, color: { ...text, maxLength: 10 } })];

/** Each of the other releases has a chart of its own, which renders a Widget if the cluster has that kind. */
const userChart = (name) =>
  chart(name, '1.0.0', {
    values: { color: 'red' },
    templates: [
      NOTE,
      `{{ if .Capabilities.APIVersions.Has "shop.example.com/v1" }}\n${yaml(widget(`of-${name}`, { color: '{{ .Values.color }}' }))}{{ end }}`,
    ],
  });

/** A folder for each release. The first has the chart that is bumped. */
const apps = (names, bumped) =>
  names.flatMap((name, i) => [
    [`apps/${name}/kustomization.yaml`, { resources: ['release.yaml', 'widget.yaml'] }],
    [
      `apps/${name}/release.yaml`,
      i === 0 ? helmRelease(name, bumped.name, bumped.version) : helmRelease(name, name, '1.0.0'),
    ],
    [`apps/${name}/widget.yaml`, widget(name, { color: 'red' })],
  ]);

const defaults = { kind: 'HelmRelease', metadata: { name: 'any' }, spec: { upgrade: { cleanupOnFail: true } } };
const settings = {
  patches: [{ target: { kind: 'HelmRelease' }, patch: yaml(defaults) }],
  postBuild: { substitute: { A: 'b' } },
};
const oneKustomization = () => [kustomization('apps', './apps', settings)];
const kustomizationEach = (names) =>
  names.map((name) => kustomization(name, `./apps/${name}`, { ...settings, targetNamespace: name }));

/** Runs the command, and returns its result with the time and with its own peak of memory in MiB, without Helm's. */
async function timed(args, cache) {
  let result;
  let peak = 0;
  const ms = await milliseconds(async () => {
    const child = startCli(['diff', ...args], { env: { XDG_CACHE_HOME: cache } });
    const timer = setInterval(() => (peak = memoryOf(child).peak || peak), 20);
    result = await child.exited.finally(() => clearInterval(timer));
  });
  return { ...result, ms, peak };
}

async function withBump(repoAt, work) {
  const folder = scratch();
  try {
    const pair = writeBump(folder, (at) => repoAt(at === '1.0.0' ? 0 : 1));
    return await work((output) => timed([...pair, '-o', output], folder));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Measures one bump among `count` releases with a warm cache. `objectsChecked` proves which charts were rendered. */
function measure(files, { charts, layout, count, objectsChecked, rounds = ROUNDS }) {
  const names = namesUpTo(count);
  const repoAt = (side) => ({
    'clusters/prod/all.yaml': [helmRepository(files.url), ...layout(names)],
    ...Object.fromEntries(apps(names, charts[side])),
  });
  return withBump(repoAt, async (run) => {
    const { code, stdout } = await run('json');
    const view = JSON.parse(stdout);
    assert.deepEqual(
      [code, view.complete, view.unchanged, view.objectsChecked, view.notFollowed],
      [1, true, count - 1, objectsChecked, []],
    );
    const runs = [];
    for (let i = 0; i < rounds; i++) runs.push(await run('json'));
    return { ms: median(runs.map(({ ms }) => ms)), peak: median(runs.map(({ peak }) => peak)) };
  });
}

const figureOf = ({ ms, peak }) => `${seconds(ms)}, ${peak} MiB`;

async function oneBump(files, work, bump, limitMs) {
  const { charts, checkedOf } = bump;
  for (const made of charts) await files.publish(made);
  const at = (layout, count, rounds?) =>
    measure(files, { charts, layout, count, objectsChecked: checkedOf(count), rounds });
  const target = `${limitMs / 1000} s`;
  const hundred = await at(oneKustomization, 100);
  row(`${work}, one Kustomization`, figureOf(hundred), target, hundred.ms <= limitMs);
  const each = await at(kustomizationEach, 100);
  row(`${work}, 100 Kustomizations`, figureOf(each), target, each.ms <= limitMs);
  if (!bump.grows) return;
  const thousand = await at(oneKustomization, 1000, 1);
  const growth = [thousand.ms / hundred.ms, thousand.peak / hundred.peak];
  const factors = growth.map((factor) => `${factor.toFixed(1)}x`).join(' and ');
  const isInStep = growth.every((factor) => factor <= 12);
  row(`${work}, 1,000 releases`, `${figureOf(thousand)}: ${factors} of 100`, '12x', isInStep);
  if (charts !== HARMLESS) return;
  // kustomize takes quadratic time in the objects of one build. With a build for each release, that cost is left out.
  const spread = await at(kustomizationEach, 1000, 1);
  const factor = spread.ms / each.ms;
  row(`${work}, 1,000 Kustomizations`, `${figureOf(spread)}: ${factor.toFixed(1)}x of 100`, '12x', factor <= 12);
}

/** All releases ship the same CRD, and the bump removes a field that each of as many objects has. */
async function sharedCrd(files, count) {
  const charts = [operator('3.0.0', { color: text }), operator('4.0.0', { shape: text })];
  for (const made of charts) await files.publish(made);
  const names = namesUpTo(count);
  // kustomize takes quadratic time in the number of objects in one build, which is not what is measured here.
  const folders = Map.groupBy(names, (_, i) => `part${Math.floor(i / 100)}`);
  const objectsOf = (name, side) => [
    helmRelease(name, 'operator', charts[side].version),
    widget(name, { color: 'red' }),
  ];
  const repoAt = (side) => ({
    'clusters/prod/all.yaml': [helmRepository(files.url), ...folders.keys().map((part) => kustomization(part, part))],
    ...Object.fromEntries(
      folders.entries().map(([part, inPart]) => [`${part}/all.yaml`, inPart.flatMap((name) => objectsOf(name, side))]),
    ),
  });
  await withBump(repoAt, async (run) => {
    for (const output of ['table', 'markdown', 'json']) {
      const result = await run(output);
      assert.equal(result.code, 3, result.stderr);
      const size = `${Math.ceil(result.stdout.length / 1024)} KiB of output`;
      row(`${count.toLocaleString('en')} bumps of one CRD, as ${output}`, `${figureOf(result)}, ${size}`);
    }
  });
}

const WITHOUT_SHAPE = operator('1.2.0', FIELDS);

/** Returns the time of `flux-local diff helmrelease`, with `home` as its empty home. */
function timeOfFluxLocal(pair, home) {
  const [before, after] = pair.map((checkout) => join(checkout, 'clusters/prod'));
  const args = ['diff', 'helmrelease', '--all-namespaces', '--no-skip-crds', '--path', after, '--path-orig', before];
  const env = { HOME: home, XDG_CACHE_HOME: home, KUBECONFIG: '/dev/null' };
  return milliseconds(() => must(process.env.FLUX_LOCAL, args, { env, cwd: pair[1] }));
}

/** Measures one pull request among 100 releases with a Kustomization each, with a cold cache as in CI. */
async function pullRequest(files, work, { charts, color = 'red', code, objectsChecked, ratio, warmMs = Infinity }) {
  const names = namesUpTo(100);
  // The Widgets' shipper comes last, and only the name of its chart suggests that it has CRDs.
  const repoAt = (side) => ({
    'clusters/prod/all.yaml': [
      flux('GitRepository', 'flux-system', { url: `${files.url}/fleet` }),
      kustomization('flux-system', './clusters/prod'),
      helmRepository(files.url),
      ...kustomizationEach(names),
    ],
    ...Object.fromEntries(apps(names.toReversed(), charts[side])),
    'apps/app50/widget.yaml': widget('app50', { color: side === 0 ? 'red' : color }),
  });
  const folder = scratch();
  const emptyFolder = () => mkdtempSync(join(folder, 'cache-'));
  try {
    const pair = writeBump(folder, (at) => repoAt(at === '1.0.0' ? 0 : 1));
    for (const checkout of pair) await must('git', ['init', '--quiet', checkout], { env: GIT_ENV });
    const times = { cold: [], warm: [], theirs: [] };
    for (let i = 0; i < ROUNDS; i++) {
      const cache = emptyFolder();
      for (const runs of [times.cold, times.warm]) {
        const result = await timed([...pair, '-o', 'json'], cache);
        const view = JSON.parse(result.stdout);
        assert.deepEqual([result.code, view.complete, view.objectsChecked], [code, true, objectsChecked]);
        runs.push(result.ms);
      }
      if (process.env.FLUX_LOCAL) times.theirs.push(await timeOfFluxLocal(pair, emptyFolder()));
    }
    const [cold, warm, theirs] = Object.values(times).map(median);
    const beside = theirs ? `: ${(cold / theirs).toFixed(2)} of flux-local's ${seconds(theirs)}` : '';
    row(`${work}, cold cache`, seconds(cold) + beside, `${ratio}`, theirs && cold / theirs <= ratio);
    if (warmMs < Infinity) row(`${work}, warm cache`, seconds(warm), seconds(warmMs), warm <= warmMs);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** `FLUX_LOCAL` names the program flux-local. Without it, no ratio is measured. */
export async function pullRequests() {
  const files = await startFileServer();
  try {
    for (const made of [...namesUpTo(100).map(userChart), ...HARMLESS, WITHOUT_SHAPE]) await files.publish(made);
    await pullRequest(files, 'A routine bump', { charts: HARMLESS, code: 1, objectsChecked: 100, ratio: 0.1 });
    const dropping = [HARMLESS[1], WITHOUT_SHAPE];
    await pullRequest(files, 'A dropped field', { charts: dropping, code: 1, objectsChecked: 199, ratio: 0.25 });
    const edit = { charts: [DEPLOYED, DEPLOYED], color: 'blue', code: 0, objectsChecked: 1 };
    await pullRequest(files, 'An edit of one object', { ...edit, ratio: 0.25, warmMs: 1500 });
  } finally {
    files.stop();
  }
}

export async function diff() {
  const files = await startFileServer();
  try {
    for (const name of namesUpTo(1000)) await files.publish(userChart(name));
    await oneBump(files, 'Harmless', { charts: HARMLESS, checkedOf: (count) => count, grows: true }, 2000);
    await oneBump(files, 'Renders all', { charts: TIGHTER, checkedOf: (count) => 2 * count - 1, grows: true }, 15_000);
    if (hasRealCharts) {
      const charts = ['75.7.0', '88.5.3'].map((at) => realChart('kube-prometheus-stack', at));
      await oneBump(files, 'kube-prometheus-stack', { charts, checkedOf: () => 0 }, 15_000);
    }
    await sharedCrd(files, 2000);
  } finally {
    files.stop();
  }
}
