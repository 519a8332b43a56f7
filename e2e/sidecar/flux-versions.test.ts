// What depends on helm-controller's version and on how it applies.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';

const widgets = (world, number, fields?) =>
  chart('widgets', number, { crds: [world.crd('Widget', fields)], templates: [NOTE] });

test('the annotation alone installs and upgrades without a warning, and a hold has only its own', async () => {
  const world = await setUp({ flux: true });
  const defaults = { install: { crds: undefined }, upgrade: { crds: undefined } };
  const wide = { size: integer, color: text };
  for (const [number, fields] of [
    ['1.0.0', { ...wide, unused: text }],
    ['2.0.0', { ...wide, shape: text }],
  ]) {
    await world.release('app', widgets(world, number, fields), defaults);
    await world.ready('app', number);
  }
  await world.store('Widget', 'painted', { color: 'red' });
  await world.release('app', widgets(world, '3.0.0'), defaults);
  await world.notReady('app', /v1.spec.color would be dropped/);
  await world.settle();
  const reasons = (await world.events('app')).map(({ reason }) => reason);
  expect(reasons).toEqual(['CRDsApplied', 'CRDsApplied', 'CRDChangeRefused']);
});

test('with the annotation alone, a revert asks for native Skip only if a field must stay', async () => {
  const world = await setUp({ flux: true });
  const native = { install: { crds: 'CreateReplace' }, upgrade: { crds: 'CreateReplace' } };
  const [first, second] = [widgets(world, '1.0.0'), widgets(world, '2.0.0', { size: integer, color: text })];
  for (const source of [first, second, first]) {
    await world.release('app', source, native);
    await world.ready('app', source.version);
  }
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);
  expect(await world.events('app', 'CRDConfigInvalid')).toEqual([]);

  await world.release('app', second, native);
  await world.ready('app', '2.0.0');
  await world.store('Widget', 'painted', { color: 'red' });
  await world.release('app', first, native);
  await world.notReady('app', /to Skip.*\(widgets/);
  await world.release('app', first);
  await world.ready('app', '1.0.0');
  expect((await world.stored('Widget', 'painted')).spec).toEqual({ color: 'red' });
});

test("Flux's own Create is no reason to hold when it applies client-side", async () => {
  const world = await setUp({ flux: true });
  const native = {
    policy: 'Create',
    install: { crds: undefined, serverSideApply: false },
    upgrade: { crds: 'Create' },
  };
  await world.release('app', widgets(world, '1.0.0'), native);
  await world.ready('app');
  const next = widgets(world, '1.1.0', { size: integer, color: text });
  await world.release('app', next, native);
  await world.ready('app', '1.1.0');
  await world.event('app', 'CRDOutdated');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);

  await world.release('app', next, { ...native, upgrade: { crds: 'Create', serverSideApply: 'enabled' } });
  await world.notReady('app', /would overwrite what flux-crds withholds/);
});

test('the image of Flux 2.3 lets spec.values beat a targetPath, and its Create never overwrites', async () => {
  // `plan` would read the image from a Deployment, and there is only a Pod.
  const world = await setUp({ gate: true, sidecar: false, env: { POD_NAME: 'pod' }, tapped: false });
  const env = [{ name: 'RUNTIME_NAMESPACE', value: world.namespace }];
  const containers = [
    { name: 'manager', image: 'helm-controller:v1.0.1', env, args: ['--watch-all-namespaces=false'] },
  ];
  await world.kube.apply({ apiVersion: 'v1', kind: 'Pod', metadata: world.meta('pod'), spec: { containers } });
  await world.startSidecar();
  await world.configMap('switch', { 'values.yaml': 'false' });
  const app = chart('app', '1.0.0', {
    crds: [world.crd('Gadget')],
    dependencies: ['widgets', 'off'].map((name) => ({ name, version: '1.0.0', condition: `${name}.enabled` })),
    subcharts: [widgets(world, '1.0.0'), chart('off', '1.0.0', { crds: [world.crd('Lamp')] })],
  });
  await world.release('app', app, {
    annotations: { 'crds.exclude': 'gadgets.*' },
    install: { crds: 'Create' },
    values: { widgets: { enabled: true }, off: { enabled: false } },
    valuesFrom: [{ kind: 'ConfigMap', name: 'switch', targetPath: 'widgets.enabled' }],
  });
  expect((await world.ask('app')).status).toBe(307);
  expect(await world.live('Widget')).toBeDefined();
  // That Flux creates the excluded CRD all the same, and the one of the disabled subchart.
  const warning = await world.event('app', 'CRDConfigInvalid');
  expect(warning.match(/\w+(?=\.\w+\.example\.com)/g).sort()).toEqual(['gadgets', 'lamps']);
});
