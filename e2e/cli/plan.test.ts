import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import {
  chart,
  fieldsOf,
  hasRealCharts,
  integer,
  NO_REAL_CHARTS,
  prometheusObjects,
  realChart,
  text,
  yaml,
} from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { startKubelet } from '../../testing/kubelet.ts';
import { freePort } from '../../testing/ports.ts';
import { cli, ROOT, until } from '../../testing/process.ts';
import { pushChart } from '../../testing/registry.ts';
import { FULL } from '../../testing/variants.ts';
import { rule } from '../../testing/world.ts';

const COLORED = { size: integer, color: text };

test('plan shows each verdict, exits by the gravest, and writes nothing', async () => {
  const world = await setUp({ sidecar: false, proxied: true });
  const { group, namespace } = world;
  for (const kind of ['Same', 'Grown', 'Shrunk']) await world.kube.apply(world.crd(kind, COLORED));
  await world.store('Shrunk', 'first', { color: 'red' });
  // Its chart has the same name, and nothing else to do with these CRDs.
  await world.release('namesake', chart('app', '9.0.0'));
  await world.succeed('namesake', 'app', '9.0.0');
  const crds = [
    world.crd('Same', COLORED),
    world.crd('Grown', { ...COLORED, shape: text }),
    world.crd('Fresh'),
    world.crd('Shrunk'),
  ];
  const folder = world.folderOf(chart('app', '1.0.0', { crds }));
  const plan = (...args) => cli(['plan', folder, `--kubeconfig=${world.kubeconfig()}`, ...args]);

  const { code, stdout } = await plan('--exclude=freshs.*');
  expect(code).toBe(3);
  expect(
    stdout
      .replaceAll(group, 'g')
      .replaceAll(namespace, 'ns')
      .replace(/\n {4}/g, ' ')
      .replace(/ +/g, ' ')
      .replace(/ Ways out.*/, ''),
  ).toBe(`\
NAME ACTION REASON
freshs.g skipped excluded by freshs.*
growns.g upgrade not while another change is refused
sames.g unchanged
shrunks.g refused see below

growns.g
 + v1.spec.shape

shrunks.g
 - v1.spec.color
 ! v1.spec.color is in use by 1: ns/first

The release would be held: shrunks.g: v1.spec.color would be dropped and 1 object holds data there (ns/first), set by field manager "test". \
This comes with chart app 1.0.0. No CRD was changed.
Plan: 1 refused, 1 skipped, 1 unchanged, 1 upgrade.
`);
  const view = JSON.parse((await plan('-o', 'json')).stdout);
  expect(Object.keys(view)).toEqual(['result', 'release', 'chart', 'held', 'waiting', 'crds', 'reports', 'unknown']);
  expect(view.crds.map(({ action }) => action)).toEqual(['create', 'upgrade', 'unchanged', 'refused']);
  expect(view.crds[3]).toEqual({
    name: `shrunks.${group}`,
    action: 'refused',
    reason: expect.stringContaining('would be dropped'),
    templated: false,
    added: [],
    removed: ['v1.spec.color'],
    risks: [],
    stricter: [],
    atRisk: [{ path: 'v1.spec.color', count: 1, objects: [`${namespace}/first`], exemption: null }],
    invalid: [],
  });
  expect((await plan('--exclude=shrunks.*')).code).toBe(1);
  expect((await plan('--exclude=shrunks.*,growns.*,freshs.*')).code).toBe(0);
  expect(await plan('-f', 'absent.yaml')).toMatchObject({ code: 2, stderr: expect.stringContaining('absent.yaml') });
  expect(world.proxy.requests.filter(({ writes }) => writes)).toEqual([]);
});

test('the role in config/rbac is enough for a pull-request check, and a check that it forbids does not pass', async () => {
  const world = await setUp({ sidecar: false });
  const { rules } = load(readFileSync(join(ROOT, 'config/rbac/plan.yaml'), 'utf8'));
  await world.kube.apply(world.crd('Widget', COLORED));
  await world.grant('ci', rules);
  const folder = world.folderOf(chart('app', '1.0.0', { templates: [world.crd('Widget')] }));
  const kubeconfig = world.kubeconfig({ token: await world.token('ci') });
  const plan = () => cli(['plan', folder, '--templates', '--skip-dry-run', `--kubeconfig=${kubeconfig}`]);
  await until('the refusal', async () =>
    /check cannot run.*the verb list on widgets/.test((await plan()).stdout.replaceAll('\n    ', ' ')),
  );
  await world.grant('ci', [...rules, rule(world.group, ['*'], ['list'])]);
  await until('the pass', async () => (await plan()).code === 1);
});

test('plan --release says why a release is held, and tries another chart for it', async () => {
  const world = await setUp({ flux: true });
  const app = (number, fields?) => chart('app', number, { crds: [world.crd('Widget', fields)] });
  const plan = (...args) => world.plan(`--release=${world.namespace}/app`, ...args);
  await world.release('app', app('1.0.0', COLORED));
  await world.ready('app');
  await world.store('Widget', 'first', { color: 'red' });
  expect((await plan()).code).toBe(0);
  expect((await plan(world.folderOf(app('2.0.0')))).code).toBe(3);

  await world.release('app', app('2.0.0'));
  const said = await world.event('app', 'CRDChangeRefused');
  expect(await plan()).toMatchObject({ code: 3, stdout: expect.stringContaining(`/app is held: ${said}\n`) });
  await world.annotate('app', { 'crds.policy': 'Wrong' });
  expect(await plan()).toMatchObject({ code: 3, stdout: expect.stringContaining('valid policies') });
  expect(await world.plan(`--release=${world.namespace}/absent`)).toMatchObject({ code: 2, stdout: '' });
});

test('plan --release takes an artifact that is out of reach from --source-addr', async () => {
  const world = await setUp({ sidecar: false });
  const [path, app] = ['/app.tgz', chart('app', '1.0.0', { crds: [world.crd('Widget')] })];
  const url = `http://127.0.0.1:${await freePort()}${path}`;
  await world.release('app', await world.source('app', app, { path, url }));
  const plan = (...args) => world.plan(`--release=${world.namespace}/app`, ...args);
  expect(await plan()).toMatchObject({ code: 2, stderr: expect.stringContaining('--source-addr') });
  expect(await plan(`--source-addr=${new URL(world.files.url).host}`)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('1 create'),
  });
});

test('kube-prometheus-stack 75.7.0 to 88.5.3 goes through with objects stored', FULL, async ({ skip }) => {
  skip(!hasRealCharts, NO_REAL_CHARTS);
  // A cluster of its own, because the group is not.
  const cluster = await startCluster();
  const world = await setUp({ gate: true }, cluster.kube);
  world.own(cluster);
  const [old, next] = ['75.7.0', '88.5.3'].map((number) => realChart('kube-prometheus-stack', number));
  const opened = () => until('the gate', async () => (await world.ask('stack')).status === 307);
  await world.release('stack', old);
  await opened();

  const stored = await Promise.all(prometheusObjects(world.namespace).map((object) => world.kube.apply(object)));
  expect((await world.plan(next.path)).code).toBe(1);
  await world.source('stack', next);
  await opened();
  await world.event('stack', 'CRDsApplied', /88.5.3: upgraded/);
  for (const object of stored) expect((await world.kube.get(pathOf(object))).spec).toMatchObject(object.spec);
  expect((await world.plan(next.path)).code).toBe(0);
});

test('plan takes templated CRDs without being asked, and only warns where helm is missing', async () => {
  const world = await setUp({ sidecar: false });
  const folder = world.folderOf(chart('app', '1.0.0', { templates: [world.crd('Widget')] }));
  expect(await world.plan(folder)).toMatchObject({ code: 1, stdout: expect.stringMatching(/widgets\S+ +create/) });
  expect(await world.plan(folder, '--helm-binary=/nonexistent')).toMatchObject({
    code: 0,
    stdout: expect.not.stringContaining('has no CRDs'),
    stderr: expect.stringContaining('needs the helm program'),
  });
});

/** Each CRD's action, as in `gadgets skipped`. */
const actionsIn = ({ stdout }) => JSON.parse(stdout).crds.map(({ name, action }) => `${name.split('.')[0]} ${action}`);

test('plan --release forwards a port to a Service, and takes --context and -n as kubectl does', async () => {
  const world = await setUp({ sidecar: false });
  const { namespace } = world;
  const kubelet = world.own(await startKubelet(world));
  await kubelet.addService('source');
  await kubelet.addPod('source', 'source', { leadsTo: world.files.url });
  const [path, app] = ['/app.tgz', chart('app', '1.0.0', { crds: [world.crd('Widget')] })];
  await world.release('app', await world.source('app', app, { path, url: `http://source.${namespace}.svc${path}` }));

  const kubeconfig = world.kubeconfig();
  const config = load(readFileSync(kubeconfig, 'utf8'));
  config.clusters.push({ name: 'down', cluster: { server: `https://127.0.0.1:${await freePort()}` } });
  config.contexts.push(
    { name: 'down', context: { cluster: 'down', user: 'test' } },
    { name: 'team', context: { cluster: 'test', user: 'test', namespace } },
  );
  writeFileSync(kubeconfig, yaml({ ...config, 'current-context': 'down' }));
  const plan = (...args) => cli(['plan', '-o', 'json', ...args], { env: { KUBECONFIG: kubeconfig } });

  for (const args of [
    ['--context=team', '--release=app'],
    ['--context=test', '--release=app', '-n', namespace],
  ])
    expect(JSON.parse((await plan(...args)).stdout)).toMatchObject({ result: 'changes', release: `${namespace}/app` });
  expect(kubelet.connections).toContain('source:9090');
  for (const [message, ...args] of [
    ['cannot reach the API server'],
    ['no context "absent"', '--context=absent'],
    ['HelmRelease default/app does not exist', '--context=test'],
    ['HelmRelease other/app does not exist', '--context=team', '-n', 'other'],
    ['--namespace is other, and --release names a', '--context=team', '-n', 'other', '--release=a/app'],
  ])
    expect(await plan('--release=app', ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });

  await world.startSidecar({ kubeconfig, args: ['--context=test'] });
});

test.for(['crds', 'templates'])('plan CHART agrees with the sidecar on who owns a CRD in %s/', FULL, async (folder) => {
  const world = await setUp({ flux: true });
  const annotations = { 'crds.templates': 'true' };
  // The release's name is in its copy of the CRD, so a render under another name differs.
  const own = (fields) => {
    const description = folder === 'crds' ? 'app' : '{{ .Release.Name }}';
    return world.crd('Widget', { ...fields, name: { ...text, description } });
  };
  const app = (number, gadget, widget) =>
    chart('shop', number, {
      crds: [world.crd('Gadget', gadget), ...(folder === 'crds' ? [own(widget)] : [])],
      templates: folder === 'crds' ? [] : [own(widget)],
    });
  await world.release('base', chart('base', '1.0.0', { templates: [world.crd('Gadget', { shape: text })] }));
  await world.ready('base');
  await world.release('app', app('1.0.0'), { annotations });
  await world.ready('app');
  const plan = (made, ...args) => world.plan(world.folderOf(made), '--templates', '-o', 'json', ...args);

  expect(actionsIn(await plan(app('1.0.1')))).toEqual(['gadgets skipped', 'widgets unchanged']);
  const next = app('2.0.0', COLORED, COLORED);
  const planned = await plan(next);
  expect(actionsIn(planned)).toEqual(['gadgets skipped', 'widgets upgrade']);
  expect(planned.stderr).toContain(`the plan for release ${world.namespace}/app`);
  expect(await plan(next, '--release-name=app')).toEqual({ ...planned, stderr: '' });
  expect(await plan(next, '-n', world.namespace)).toEqual(planned);
  // A release adds its fields to a CRD from another release's crds/, and not to one from its templates.
  const ofSecond = folder === 'crds' ? 'widgets upgrade' : 'widgets skipped';
  expect(actionsIn(await plan(next, '--release-name=second'))).toEqual(['gadgets skipped', ofSecond]);
  const stranger = await plan(chart('stranger', '1.0.0', { crds: [world.crd('Gadget', COLORED)] }));
  expect([actionsIn(stranger), stranger.stderr]).toEqual([['gadgets skipped'], expect.stringContaining('new release')]);

  await world.release('app', next, { annotations });
  await world.ready('app', '2.0.0');
  expect(JSON.parse(planned.stdout).reports).toEqual([
    { reason: 'CRDOwnedElsewhere', message: await world.event('app', 'CRDOwnedElsewhere') },
  ]);
  expect(fieldsOf(await world.live('Gadget'))).toEqual(['shape']);
  expect(fieldsOf(await world.live('Widget'))).toContain('color');
});

test('plan and list take an oci:// reference, and plan a HelmRelease file with its valuesFrom', FULL, async () => {
  const world = await setUp({ sidecar: false });
  const app = chart('app', '1.0.0', {
    crds: [world.crd('Widget'), world.crd('Gizmo')],
    dependencies: [{ name: 'extra', version: '1.0.0', condition: 'extra.enabled' }],
    subcharts: [chart('extra', '1.0.0', { crds: [world.crd('Gadget')] })],
    values: { extra: { enabled: false } },
  });
  const oci = `${(await pushChart(world.files, 'app', app)).url}:1.0.0`;
  expect((await cli(['list', oci, '-o', 'name', '--exclude=g*'])).stdout).toBe(`${world.crdName('Widget')}\n`);

  await world.configMap('settings', { 'values.yaml': 'extra: {enabled: true}' });
  const live = await world.release('app', app, { values: { extra: { enabled: false } } });
  const file = (metadata = {}, spec = {}) => ({
    ...live,
    metadata: { name: 'app', annotations: { 'crds.exclude': 'gizmos.*' }, ...metadata },
    spec: { chartRef: live.spec.chartRef, valuesFrom: [{ kind: 'ConfigMap', name: 'settings' }], ...spec },
  });
  const plan = (release, ...args) =>
    cli(['plan', `--kubeconfig=${world.kubeconfig()}`, '-f', '-', '-o', 'json', ...args], { input: yaml(release) });
  const key = `--release=${world.namespace}/app`;
  for (const args of [
    [file(world.meta('app')), oci],
    [file({ name: 'new' }), oci, '-n', world.namespace],
    [file(), key],
  ])
    expect(actionsIn(await plan(...args))).toEqual(['gadgets create', 'gizmos skipped', 'widgets create']);

  for (const [message, ...args] of [
    ['--namespace is other', file(world.meta('app')), oci, '-n', 'other'],
    ['ConfigMap default/settings does not exist', file({ name: 'new' }), oci],
    ['the file has HelmRelease new', file({ name: 'new' }), key],
    ['pass the chart', file({}, { chartRef: { kind: 'OCIRepository', name: 'next' } }), key],
  ])
    expect(await plan(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test('plan CHART finds a loss in the CRDs of a release without annotations, beside those of another', async () => {
  const world = await setUp({ sidecar: false });
  for (const [name, kind] of [
    ['base', 'Gadget'],
    ['app', 'Widget'],
  ]) {
    await world.release(name, chart(name, '1.0.0', { crds: [world.crd(kind, COLORED)] }), { policy: null });
    await world.succeed(name, name, '1.0.0');
    const labels = { 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': world.namespace };
    await world.kube.apply(world.crd(kind, COLORED, { metadata: { labels } }));
    await world.store(kind, 'first', { color: 'red' });
  }
  const next = chart('app', '2.0.0', { crds: [world.crd('Gadget'), world.crd('Widget')] });
  expect(actionsIn(await world.plan(world.folderOf(next), '-o', 'json'))).toEqual([
    'gadgets skipped',
    'widgets refused',
  ]);
});
