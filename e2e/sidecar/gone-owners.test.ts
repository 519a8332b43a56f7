// The marks of an owner stay on a CRD after that owner is gone.
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { chart, crd, fieldsOf, integer, text } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { cli, must, until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { crdRule, rule } from '../../testing/world.ts';

const OLD = { size: integer };
const NEW = { size: integer, color: text };
const KEPT = { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } };
const shipping = (world, fields) => chart('app', '1.0.0', { crds: [world.crd('Widget', fields)] });
const labelsOf = (group, namespace) => ({ [`${group}/name`]: 'crds', [`${group}/namespace`]: namespace });
const fields = async (world) => fieldsOf(await world.live('Widget'));

/** Waits for the adoption, and returns the keys of the labels and annotations that name a former owner. */
async function adoption(world) {
  const { labels, annotations } = await until('the adoption', async () => {
    const { metadata } = await world.live('Widget');
    return metadata.labels?.['helm.toolkit.fluxcd.io/name'] === 'app' && metadata;
  });
  return Object.keys({ ...labels, ...annotations }).filter((key) => /^kustomize\.|^meta\.helm\.sh/.test(key));
}

/** Each installer applies the CRD, and returns a function that deletes the owner and leaves the CRD. */
async function byKustomization(world, definition) {
  const kustomizations = kustomizationsOf(world);
  await kustomizations.apply('crds', [definition], { prune: false });
  return () => kustomizations.delete('crds');
}

const byHelm =
  (driver, ...uninstallFlags) =>
  async (world, definition) => {
    const env = { KUBECONFIG: world.kube.kubeconfig, HELM_DRIVER: driver, HOME: world.folder };
    const helm = (...args) => must('helm', [...args, `--namespace=${world.namespace}`], { env });
    await helm('install', 'crds', world.folderOf(chart('crds', '1.0.0', { templates: [definition] })));
    return () => helm('uninstall', 'crds', ...uninstallFlags);
  };

testVariants([
  ['Kustomization', 'is deleted', byKustomization],
  ['Helm release', 'is uninstalled', byHelm('secret')],
  ['Helm release', 'in ConfigMaps is uninstalled with its history kept', byHelm('configmap', '--keep-history')],
])('a CRD is left alone until its %s %s, and is then adopted', async ([kind, , install]) => {
  const world = await setUp({ flux: true });
  const removeOwner = await install(world, world.crd('Widget', OLD, KEPT));
  await world.store('Widget', 'first', { size: 1 });
  await world.release('app', shipping(world, NEW));
  await world.ready('app');
  await world.event('app', 'CRDOwnedElsewhere', new RegExp(`managed by ${kind} ${world.namespace}/crds`));
  expect(await fields(world)).toEqual(['size']);

  await removeOwner();
  expect(await adoption(world)).toEqual([]);
  await world.state('app', 'current');
  expect([await fields(world), (await world.stored('Widget', 'first')).spec]).toEqual([['color', 'size'], { size: 1 }]);
});

test('the sidecar and status agree that a release owns the CRD that a Kustomization has dropped', async () => {
  const world = await setUp({ flux: true });
  const kustomizations = kustomizationsOf(world);
  const [widget, gadget] = [world.crd('Widget', OLD), world.crd('Gadget', OLD)];
  await kustomizations.apply('crds', [widget, gadget], { prune: false });
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', NEW), world.crd('Gadget', NEW)] }));
  await world.ready('app');
  await world.event('app', 'CRDOwnedElsewhere', /managed by Kustomization/);

  await kustomizations.apply('crds', [gadget], { prune: false });
  expect(await adoption(world)).toEqual([]);
  expect([await fields(world), fieldsOf(await world.live('Gadget'))]).toEqual([['color', 'size'], ['size']]);
  const { stdout } = await cli([
    'status',
    '-o',
    'json',
    '-n',
    world.namespace,
    `--kubeconfig=${world.kube.kubeconfig}`,
  ]);
  expect(Object.fromEntries(JSON.parse(stdout).crds.map(({ name, owner }) => [name, owner.kind]))).toEqual({
    [world.crdName('Widget')]: 'HelmRelease',
    [world.crdName('Gadget')]: 'Kustomization',
  });
});

test("a deleted Kustomization's CRD that is newer than the chart's is adopted as it is", FULL, async () => {
  const world = await setUp({ gate: true });
  const removeOwner = await byKustomization(world, world.crd('Widget', NEW));
  await removeOwner();
  await world.release('app', shipping(world, OLD));
  expect((await world.ask('app')).status).toBe(307);
  expect([await adoption(world), await fields(world)]).toEqual([[], ['color', 'size']]);
});

test('the CRD of a deleted ResourceSet is adopted once the cluster has that kind', FULL, async () => {
  // The kind would change what the other tests find, so this one has a cluster of its own.
  const cluster = await startCluster();
  onTestFinished(() => cluster.stop());
  const world = await setUp({ gate: true }, cluster.kube);
  const labels = labelsOf('resourceset.fluxcd.controlplane.io', world.namespace);
  await world.kube.apply(world.crd('Widget', OLD, { metadata: { labels } }));
  await world.release('app', shipping(world, NEW));
  await world.ask('app');
  await world.event('app', 'CRDOwnedElsewhere', /managed by ResourceSet/);
  await world.kube.apply(crd('ResourceSet', 'fluxcd.controlplane.io'));
  await adoption(world);
  expect(await fields(world)).toEqual(['color', 'size']);
});

test.for([
  [
    'Kustomization',
    { labels: labelsOf('kustomize.toolkit.fluxcd.io', 'elsewhere') },
    rule('kustomize.toolkit.fluxcd.io', ['kustomizations'], ['get']),
  ],
  [
    'Helm release',
    { annotations: { 'meta.helm.sh/release-name': 'crds', 'meta.helm.sh/release-namespace': 'elsewhere' } },
    rule('', ['secrets', 'configmaps'], ['list']),
  ],
])('a %s stays the owner for as long as the tenant may not look it up', FULL, async ([kind, metadata, lookup]) => {
  const world = await setUp({ gate: true });
  await world.kube.apply(world.crd('Widget', OLD, { metadata }));
  await world.grant('tenant', [crdRule('*')]);
  await world.release('app', shipping(world, NEW), { serviceAccountName: 'tenant' });
  await until('the gate', async () => (await world.ask('app')).status === 307);
  await world.event('app', 'CRDOwnedElsewhere', new RegExp(`managed by ${kind}`));
  expect(await fields(world)).toEqual(['size']);

  await world.grant('tenant', [crdRule('*'), lookup]);
  expect(await adoption(world)).toEqual([]);
});

test('a Kustomization stays the owner of a CRD that the release reaches through a kubeconfig', FULL, async () => {
  const world = await setUp({ gate: true });
  const labels = labelsOf('kustomize.toolkit.fluxcd.io', world.namespace);
  await world.kube.apply(world.crd('Widget', OLD, { metadata: { labels } }));
  await world.secret('remote', { value: readFileSync(world.kube.kubeconfig, 'utf8') });
  await world.release('app', shipping(world, NEW), { kubeConfig: { secretRef: { name: 'remote' } } });
  expect((await world.ask('app')).status).toBe(307);
  await world.event('app', 'CRDOwnedElsewhere', /managed by Kustomization/);
  expect(await fields(world)).toEqual(['size']);
});
