// @module-tag full
// Follows the recipes of docs/troubleshooting.md. installers.test.ts runs its emergency command.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { audit, auditedWorld, runAsPrinted } from '../../testing/audits.ts';
import { chart, integer, text } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { shipped } from '../../testing/installs.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';

let cluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster.stop());

const KEEP = { postRenderers: [load(shipped('kustomize/keep-crds/post-renderer.yaml')).spec] };
const worldWithGate = () => auditedWorld(cluster.kube, { flux: true, gate: true, sidecar: true, guard: false });
const findings = async () => (await audit(cluster.kube.kubeconfig)).all.map(({ kind }) => kind);

async function remove(world, name) {
  await world.kube.delete(world.releasePath(name));
  await until(`${name} to be gone`, async () => !(await world.getRelease(name)));
}

/** Installs an operator with a templated Widget and a Gadget in crds/, and protects it as the page says. */
async function protectedOperator() {
  const world = await worldWithGate();
  const operator = chart('operator', '1.0.0', { templates: [world.crd('Widget')], crds: [world.crd('Gadget')] });
  await world.release('old', operator);
  await world.ready('old');
  for (const kind of ['Widget', 'Gadget']) await world.store(kind, 'mine', { size: 1 });
  const status = async () =>
    (await runAsPrinted(world, `flux-crds status ${world.crdName('Widget')}`)).replace(/\s+/g, ' ');
  expect([await status(), await findings()]).toEqual([expect.stringContaining('Removing it deletes'), ['unprotected']]);

  await world.release('old', operator, KEEP);
  await world.ready('old');
  expect([await status(), await findings()]).toEqual([expect.stringContaining('Removing it keeps'), []]);
  return { world, operator };
}

const specsOf = (world) =>
  Promise.all(['Widget', 'Gadget'].map(async (kind) => (await world.stored(kind, 'mine')).spec));

test.for(['crds', 'templates'])(
  'a revert brings back a field that a CRD in %s has lost, until the object is written',
  async (folder) => {
    const world = await worldWithGate();
    const app = (version, fields) => chart('app', version, { [folder]: [world.crd('Widget', fields)] });
    const first = app('1.0.0', { size: integer, color: text });
    await world.release('app', first);
    await world.ready('app');
    for (const name of ['idle', 'written']) await world.store('Widget', name, { size: 1, color: 'red' });
    const [save] = /^kubectl get widgets.*/m.exec(shipped('docs/troubleshooting.md'));
    await runAsPrinted(world, save.replace('example.com', world.group));
    const colorOf = async (name) => (await world.stored('Widget', name)).spec.color;

    await world.release('app', app('2.0.0', { size: integer }), { annotations: { 'crds.force': '2.0.0' } });
    await world.ready('app', '2.0.0');
    await until('the field to go', async () => (await colorOf('idle')) === undefined);
    await world.kube.patch(pathOf(world.resource('Widget', 'written')), { metadata: { labels: { a: 'b' } } });

    await world.release('app', first);
    await until('the field to come back', async () => (await colorOf('idle')) === 'red');
    expect(await colorOf('written')).toBeUndefined();
    const { items } = load(readFileSync(join(world.folder, 'widgets.yaml'), 'utf8'));
    expect(items.map(({ spec }) => spec.color)).toEqual(['red', 'red']);
  },
);

test('an operator that is protected first leaves its objects, and audit lists its CRDs as orphans', async () => {
  const { world } = await protectedOperator();
  await remove(world, 'old');
  expect(await specsOf(world)).toEqual([{ size: 1 }, { size: 1 }]);
  expect(await findings()).toEqual(['orphaned', 'orphaned']);
});

test('a HelmRelease that is protected first can be renamed, and the new one adopts the CRDs', async () => {
  const { world, operator } = await protectedOperator();
  // kustomize-controller applies the new object, and then prunes the old one without waiting.
  await world.release('new', operator, KEEP);
  await remove(world, 'old');
  await world.ready('new');
  for (const kind of ['Widget', 'Gadget'])
    await until(
      `${kind} to be adopted`,
      async () => (await world.live(kind)).metadata.labels['helm.toolkit.fluxcd.io/name'] === 'new',
    );
  expect(await specsOf(world)).toEqual([{ size: 1 }, { size: 1 }]);
  expect(await findings()).toEqual([]);
});
