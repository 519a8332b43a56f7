// `flux-crds audit` over a fleet, as an administrator and with the shipped role alone.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { loadAll } from 'js-yaml';
import { bulk, chart, hasRealCharts, realChart, text } from '../testing/charts.ts';
import { must, ROOT } from '../testing/process.ts';
import { rule } from '../testing/world.ts';
import { deploy, inParallel, measureCommand } from './deployed.ts';
import { inWorld, row, seconds } from './measure.ts';

const RELEASES = 200;
const OBJECTS = 20_000;
const CRD_BYTES = 30_000;
const RELEASES_WITH_CRD = RELEASES * 0.4;
/** About a kilobyte, and as much again in managedFields. */
const SPEC = { group0: Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`field${i}`, 'a value '.repeat(5)])) };

/** Each has a chart of its own. Of ten, two have a sound CRD, one an outdated one, and one a templated one. */
async function deployApp(world, i) {
  const kind = `Kind${i}x`;
  const role = i % 10;
  const live = role < 4 ? [world.crd(kind, bulk(CRD_BYTES))] : [];
  const shipped = role === 2 ? [world.crd(kind, { ...bulk(CRD_BYTES), color: text })] : live;
  const [crds, templates] = role === 3 ? [[], shipped] : [shipped, []];
  for (const crd of live) {
    await world.kube.apply(crd);
    for (let n = 0; n < OBJECTS / RELEASES_WITH_CRD; n++) await world.store(kind, `object-${n}`, SPEC);
  }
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
  const { output, wallMs, cpuMs, peak } = await measureCommand('audit', kubeconfig);
  const kinds = output.releases.flatMap(({ findings }) => [...new Set(findings.map(({ kind }) => kind))]);
  const expected = [
    ...Array(RELEASES / 10 + Number(hasRealCharts)).fill('outdated'),
    ...Array(RELEASES / 10).fill('unprotected'),
  ];
  assert.deepEqual([output.releases.length, kinds.sort(), output.findings], [RELEASES, expected, []]);
  const figure = `${seconds(wallMs)}, ${seconds(cpuMs)} of CPU, ${peak} MiB`;
  row(work, figure, '15 s, 256 MiB', wallMs <= 15_000 && peak <= 256);
}

export const audit = () =>
  inWorld({ sidecar: false }, async (world) => {
    await inParallel(RELEASES - Number(hasRealCharts), (i) => deployApp(world, i));
    if (hasRealCharts) await deployPrometheus(world);
    const [{ rules }] = loadAll(readFileSync(`${ROOT}/config/rbac/audit.yaml`, 'utf8'));
    const mayList = [world.group, 'monitoring.coreos.com'].map((group) => rule(group, ['*'], ['list']));
    await world.grant('reader', [...rules, ...mayList]);

    const stack = hasRealCharts ? ', and kube-prometheus-stack' : '';
    console.log(`  ${RELEASES} releases and ${OBJECTS} objects: ${RELEASES_WITH_CRD} releases with a CRD${stack}`);
    await measure('audit', world.kubeconfig());
    await measure("audit without Helm's Secrets", world.kubeconfig({ token: await world.token('reader') }));
  });
