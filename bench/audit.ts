// `flux-crds audit` over a fleet, as an administrator and with the shipped role alone.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { loadAll } from 'js-yaml';
import PQueue from 'p-queue';
import { bulk, chart, hasRealCharts, realChart, text, yaml } from '../testing/charts.ts';
import { startCluster } from '../testing/cluster.ts';
import { cli, must, ROOT } from '../testing/process.ts';
import { createWorld, rule } from '../testing/world.ts';
import { median, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const RELEASES = 200;
const CRD_BYTES = 30_000;

/** Gives the release the status and the Secret that helm-controller and Helm would. */
async function deploy(world, source, templated = []) {
  const { name, version, files = {} } = source;
  await world.release(name, await world.source(name, source, { kind: 'HelmChart' }), { policy: null });
  await world.succeed(name, name, version);
  const stored = Object.entries(files).map(([path, data]) => ({ name: path, data: btoa(data) }));
  const record = { chart: { files: stored }, manifest: templated.map(yaml).join('---\n') };
  await world.secret(`sh.helm.release.v1.${name}.v1`, { release: gzipSync(JSON.stringify(record)).toString('base64') });
}

/** Each has a chart of its own. Of ten, two have a sound CRD, one an outdated one, and one a templated one in use. */
async function deployApp(world, i) {
  const [kind, role] = [`Kind${i}x`, i % 10];
  const live = role < 4 ? [world.crd(kind, bulk(CRD_BYTES))] : [];
  const shipped = role === 2 ? [world.crd(kind, { ...bulk(CRD_BYTES), color: text })] : live;
  const [crds, templates] = role === 3 ? [[], shipped] : [shipped, []];
  for (const crd of live) await world.kube.apply(crd);
  if (role === 3) await world.store(kind, 'mine', {});
  await deploy(world, chart(`app${i}`, '1.0.0', { crds, templates }), templates);
}

/** The chart was upgraded, and its ten CRDs were not. */
async function deployPrometheus(world) {
  const [old, current] = ['75.7.0', '88.5.3'].map((version) => realChart('kube-prometheus-stack', version));
  const crds = await must('helm', ['template', old.path, '--include-crds', '--kube-version=1.34.0']);
  await world.kube.kubectl(['create', '-f', '-'], crds);
  await deploy(world, current);
}

async function measure(work, kubeconfig) {
  const times = [];
  let result;
  for (let i = 0; i < ROUNDS; i++)
    times.push(await milliseconds(async () => (result = await cli(['audit', `--kubeconfig=${kubeconfig}`, '-ojson']))));
  const { releases } = JSON.parse(result.stdout);
  const kinds = releases.flatMap(({ findings }) => [...new Set(findings.map(({ kind }) => kind))]);
  const expected = [
    ...Array(RELEASES / 10 + Number(hasRealCharts)).fill('outdated'),
    ...Array(RELEASES / 10).fill('unprotected'),
  ];
  assert.deepEqual([releases.length, kinds.sort()], [RELEASES, expected]);
  row(work, seconds(median(times)), '15 s', median(times) <= 15_000);
}

export async function audit() {
  const cluster = await startCluster();
  const world = await createWorld(cluster.kube, { sidecar: false });
  try {
    const apps = Array.from({ length: RELEASES - Number(hasRealCharts) }, (_, i) => () => deployApp(world, i));
    await new PQueue({ concurrency: 4 }).addAll(apps);
    if (hasRealCharts) await deployPrometheus(world);
    const [{ rules }] = loadAll(readFileSync(`${ROOT}/config/rbac/audit.yaml`, 'utf8'));
    await world.grant('reader', [...rules, rule(world.group, ['*'], ['list'])]);

    const stack = hasRealCharts ? ', and kube-prometheus-stack' : '';
    console.log(`  ${RELEASES} releases: ${RELEASES * 0.3} with a CRD, ${RELEASES * 0.1} with a templated one${stack}`);
    await measure('audit', world.kubeconfig());
    await measure("audit without Helm's Secrets", world.kubeconfig({ token: await world.token('reader') }));
  } finally {
    await world.stop();
    await cluster.stop();
  }
}
