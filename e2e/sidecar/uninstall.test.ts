import { expect, test } from 'vitest';
import { chart, NOTE, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';

const keep = [{ op: 'add', path: '/metadata/annotations', value: { 'helm.sh/resource-policy': 'keep' } }];
const KEEP = {
  postRenderers: [{ kustomize: { patches: [{ target: { kind: 'CustomResourceDefinition' }, patch: yaml(keep) }] } }],
};

async function installed(options?, setting = {}) {
  const world = await setUp({ flux: true, ...setting });
  const app = chart('app', '1.0.0', { templates: [NOTE, world.crd('Widget')] });
  await world.release('app', app, options);
  await world.ready('app');
  await world.settle();
  expect(await world.events('app')).toEqual([]);
  return { world, app, stored: await world.store('Widget', 'first', { size: 1 }) };
}

test('a rename is held until the CRD is protected, in that order', async () => {
  const { world, app, stored } = await installed();
  for (const more of [{}, KEEP]) {
    await world.release('app', app, { releaseName: 'renamed', ...more });
    await world.event(
      'app',
      'CRDChangeRefused',
      /spec.releaseName.*Revert the change; then add the component kustomize\/keep-crds/,
    );
    await world.notReady('app', /409.*uninstall the release first/);
  }
  await world.release('app', app, KEEP);
  await world.ready('app');
  await world.release('app', app, { releaseName: 'renamed', ...KEEP });
  await world.ready('app');
  expect((await world.getRelease('app')).status.history[0].name).toBe('renamed');
  expect(await world.stored('Widget', 'first')).toEqual(stored);
});

test('crds.force lifts that hold', async () => {
  const { world, app } = await installed();
  await world.release('app', app, { releaseName: 'renamed', annotations: { 'crds.force': '1.0.0' } });
  await until('the uninstall', async () => !(await world.stored('Widget', 'first')));
  expect(await world.events('app', 'CRDChangeRefused')).toEqual([]);
});

test('an unprotected CRD with objects is warned of once', async () => {
  const { world } = await installed({}, { guard: false });
  for (const name of ['second', 'a-third']) {
    await world.reconcile('app');
    await world.store('Widget', name, { size: 1 });
  }
  await world.reconcile('app');
  await world.settle();
  expect(await world.events('app')).toMatchObject([
    { reason: 'CRDUnprotected', message: expect.stringMatching(/widgets.*first.*keep-crds/) },
  ]);
});

test('a protected one is not, and outlives the HelmRelease', async () => {
  const { world, stored } = await installed(KEEP, { guard: false });
  await world.reconcile('app');
  await world.kube.delete(world.releasePath('app'));
  await until(
    'the uninstall',
    async () => !(await world.kube.get(`/api/v1/namespaces/${world.namespace}/configmaps/note`)),
  );
  expect([await world.stored('Widget', 'first'), await world.events('app')]).toEqual([stored, []]);
});
