// `flux-crds status` in a cluster with many CRDs.
import assert from 'node:assert/strict';
import { bulk, chart, NOTE, text } from '../testing/charts.ts';
import { deploy, inParallel, measureCommand } from './deployed.ts';
import { inWorld, row, seconds } from './measure.ts';

const RELEASES = 200;
const OPERATORS = 50;
const CRDS_PER_OPERATOR = 10;
const CRD_BYTES = 30_000;
const OBJECTS_PER_CRD = 5;

/** Every other operator templates its CRDs. Half of each one's CRDs have objects, and every tenth chart is ahead of one CRD. */
async function deployOperator(world, i) {
  const name = `operator${i}`;
  const kinds = Array.from({ length: CRDS_PER_OPERATOR }, (_, n) => `Kind${i}x${n}x`);
  const labels = { 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': world.namespace };
  const metadata = { labels, annotations: { 'helm.sh/resource-policy': 'keep' } };
  const crdOf = (kind, fields = {}) => world.crd(kind, { ...bulk(CRD_BYTES), ...fields }, { metadata });
  for (const kind of kinds) await world.kube.apply(crdOf(kind), 'helm-controller');
  for (const kind of kinds.slice(CRDS_PER_OPERATOR / 2))
    for (let n = 0; n < OBJECTS_PER_CRD; n++) await world.store(kind, `object-${n}`, { group0: { field0: 'a' } });
  const shipped = kinds.map((kind, n) => crdOf(kind, i % 10 === 0 && n === 0 ? { color: text } : {}));
  const [crds, templates] = i % 2 === 0 ? [shipped, []] : [[], shipped];
  await deploy(world, chart(name, '1.0.0', { crds, templates }), templates);
}

const deployApp = (world, i) => deploy(world, chart(`app${i}`, '1.0.0', { templates: [NOTE] }), [NOTE]);

export const status = () =>
  inWorld({ sidecar: false }, async (world) => {
    await inParallel(RELEASES, (i) => (i < OPERATORS ? deployOperator(world, i) : deployApp(world, i)));
    const { output, wallMs, cpuMs, peak } = await measureCommand('status', world.kubeconfig());
    const ours = output.crds.filter(({ name }) => name.endsWith(world.group));
    const states = ours.map(({ state }) => state).filter((state) => state !== 'ok');
    assert.deepEqual([ours.length, states], [OPERATORS * CRDS_PER_OPERATOR, Array(OPERATORS / 10).fill('outdated')]);
    const figure = `${seconds(wallMs)}, ${seconds(cpuMs)} of CPU, ${peak} MiB`;
    row(`status of ${ours.length} CRDs and ${RELEASES} releases`, figure, '3 s, 150 MiB', wallMs <= 3000 && peak < 150);
  });
