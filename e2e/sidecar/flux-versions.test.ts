// What depends on helm-controller's version and on how it applies.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { testVariants } from '../../testing/variants.ts';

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

const native = { install: { crds: 'CreateReplace' }, upgrade: { crds: 'CreateReplace' } };
const { FLUX_BIN_DIR } = process.env;
const NO_OVERWRITE = `${NO_REAL_FLUX}, and the stand-in never upgrades crds/`;
const COLORED = { size: integer, color: text };
const reasonsOf = async (world, name) => (await world.events(name)).map(({ reason }) => reason);
const warningsOf = async (world, name) => (await reasonsOf(world, name)).filter((reason) => reason !== 'CRDsApplied');

/** Writes the Widget `painted` again, which is when a pruned value would go, and returns its spec. */
async function paintedAfterWrite(world) {
  await world.kube.patch(pathOf(world.resource('Widget', 'painted')), { metadata: { labels: { written: 'again' } } });
  return (await world.stored('Widget', 'painted')).spec;
}

test('with the annotation alone, an excluded CRD holds the release only if Flux would change it', async () => {
  const world = await setUp({ flux: true });
  const excluding = { ...native, annotations: { 'crds.exclude': 'widgets.*' } };
  await world.kube.apply(world.crd('Widget'));
  await world.release('app', widgets(world, '1.0.0'), excluding);
  await world.ready('app');
  await world.settle();
  expect(await reasonsOf(world, 'app')).toEqual([]);
  await world.release('app', widgets(world, '2.0.0', COLORED), excluding);
  await world.notReady('app', /to Skip.*\(widgets/);
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);
});

testVariants([
  ['upgraded by hand', (world) => world.kube.apply(world.crd('Widget', COLORED))],
  [
    'shared',
    async (world) => {
      await world.release('owner', chart('owner', '1.0.0', { crds: [world.crd('Widget', COLORED)] }), native);
      await world.ready('owner');
    },
  ],
])(
  'with the annotation alone, a CRD that is %s holds nothing, and the guard keeps its field',
  async ([, arrange], { skip }) => {
    skip(!FLUX_BIN_DIR, NO_OVERWRITE);
    const world = await setUp({ flux: true });
    await arrange(world);
    await world.store('Widget', 'painted', { color: 'red' });
    await world.release('app', widgets(world, '1.0.0'), native);
    await world.ready('app');
    await world.event('app', 'CRDKept');
    await world.settle();
    expect(await paintedAfterWrite(world)).toEqual({ color: 'red' });
    expect((await warningsOf(world, 'app')).sort()).toEqual(['CRDConfigInvalid', 'CRDKept']);
    expect(await world.event('app', 'CRDConfigInvalid')).toMatch(/to Skip.*copy of widgets/);
  },
);

test.for([{ 'crds.guard': 'false' }, { 'crds.force': '1.0.0' }])(
  'with the annotation alone, the gate does not count on a guard that the owner of a shared CRD lifts with %o',
  async (annotations) => {
    const world = await setUp({ flux: true });
    await world.release('owner', chart('owner', '1.0.0', { crds: [world.crd('Widget', COLORED)] }), native);
    await world.ready('owner');
    await world.annotate('owner', annotations);
    await world.store('Widget', 'painted', { color: 'red' });
    await world.release('app', widgets(world, '1.0.0'), native);
    await world.notReady('app', /spec.color/);
    expect(await paintedAfterWrite(world)).toEqual({ color: 'red' });
  },
);

test('with the annotation alone, the guard keeps a field that Git sets, and the upgrade goes on', async ({ skip }) => {
  skip(!FLUX_BIN_DIR, NO_OVERWRITE);
  // `diff` does not count on the guard, so it refuses this commit, whose object does not fit the new CRD.
  const world = await setUp({ flux: true, tapped: false });
  const defaults = { install: { crds: undefined }, upgrade: { crds: undefined } };
  await world.release('app', widgets(world, '1.0.0', COLORED), defaults);
  await world.ready('app');
  const painted = world.resource('Widget', 'painted', { color: 'red' });
  await world.kube.apply(painted, 'kustomize-controller');
  await world.release('app', widgets(world, '2.0.0'), defaults);
  await world.ready('app', '2.0.0');
  await world.event('app', 'CRDKept');
  await world.settle();
  expect(await paintedAfterWrite(world)).toEqual({ color: 'red' });
  expect(await warningsOf(world, 'app')).toEqual(['CRDKept']);

  await world.release('app', widgets(world, '2.0.0'), { ...defaults, values: { again: true } });
  await until('the next upgrade', async () => (await world.getRelease('app')).status.history[0].version === 3);
  await world.ready('app');
  await world.settle();
  expect(await paintedAfterWrite(world)).toEqual({ color: 'red' });
  expect(await warningsOf(world, 'app')).toEqual(['CRDKept']);
});

test('a first install shares a CRD although its later upgrades would overwrite it', async () => {
  const world = await setUp({ flux: true });
  await world.release('owner', chart('owner', '1.0.0', { crds: [world.crd('Widget')] }));
  await world.ready('owner');
  const templates = [world.resource('Widget', 'painted', { color: 'red' })];
  const app = chart('app', '1.0.0', { crds: [world.crd('Widget', COLORED)], templates });
  await world.release('app', app, { upgrade: { crds: 'CreateReplace' } });
  await world.ready('app');
  expect(await paintedAfterWrite(world)).toEqual({ color: 'red' });
});

test.for([
  ['switches the guard off', { 'crds.guard': 'false' }, 409],
  ['does not', {}, 307],
  ['is gone', undefined, 307],
])(
  "a remediation is left to the guard unless the CRD's Kustomization forbids that: it %s",
  async ([, annotations, status]) => {
    const world = await setUp({ gate: true, tapped: false });
    const spec = { interval: '1h', prune: true, sourceRef: { kind: 'GitRepository', name: 'none' } };
    const metadata = world.meta('crds', { annotations });
    if (annotations)
      await world.kube.apply({ apiVersion: 'kustomize.toolkit.fluxcd.io/v1', kind: 'Kustomization', metadata, spec });
    const labels = {
      'kustomize.toolkit.fluxcd.io/name': 'crds',
      'kustomize.toolkit.fluxcd.io/namespace': world.namespace,
    };
    await world.kube.apply(world.crd('Widget', COLORED, { metadata: { labels } }));
    await world.store('Widget', 'painted', { color: 'red' });
    const app = chart('app', '1.0.0', { templates: [world.crd('Widget', COLORED)] });
    await world.release('app', app, { install: { remediation: { retries: 1 } } });
    expect((await world.ask('app')).status).toBe(status);
  },
);

test('with the annotation alone and no guard, a revert asks for native Skip only if a field must stay', async () => {
  const world = await setUp({ flux: true, guard: false });
  const [first, second] = [widgets(world, '1.0.0'), widgets(world, '2.0.0', { size: integer, color: text })];
  for (const source of [first, second, first]) {
    await world.release('app', source, native);
    await world.ready('app', source.version);
  }
  // The sidecar leaves the older copy to helm-controller.
  expect(fieldsOf(await world.live('Widget'))).toEqual(FLUX_BIN_DIR ? ['size'] : ['color', 'size']);
  expect(await warningsOf(world, 'app')).toEqual([]);

  await world.release('app', second, native);
  await world.ready('app', '2.0.0');
  await world.store('Widget', 'painted', { color: 'red' });
  await world.release('app', first, native);
  await world.notReady('app', /widgets.*v1.spec.color would be dropped.*Ways out: set .* to Skip/);
  expect(await warningsOf(world, 'app')).toEqual(['CRDChangeRefused']);
  await world.release('app', first);
  await world.ready('app', '1.0.0');
  expect((await world.stored('Widget', 'painted')).spec).toEqual({ color: 'red' });
});

test("Flux's own Create is no reason to hold when it applies client-side", async () => {
  const world = await setUp({ flux: true });
  const creating = {
    policy: 'Create',
    install: { crds: undefined, serverSideApply: false },
    upgrade: { crds: 'Create' },
  };
  await world.release('app', widgets(world, '1.0.0'), creating);
  await world.ready('app');
  const next = widgets(world, '1.1.0', COLORED);
  await world.release('app', next, creating);
  await world.ready('app', '1.1.0');
  await world.event('app', 'CRDOutdated');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);

  await world.release('app', next, { ...creating, upgrade: { crds: 'Create', serverSideApply: 'enabled' } });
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
