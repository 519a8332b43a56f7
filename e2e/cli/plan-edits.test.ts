// "What would this version do?" and "What would this value do?", asked of a HelmRelease that Flux has deployed.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { chart, integer, NOTE, text, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { cli, ROOT, until } from '../../testing/process.ts';
import { pushChart } from '../../testing/registry.ts';
import { startFileServer } from '../../testing/servers.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { rule } from '../../testing/world.ts';

const SOURCE = 'source.toolkit.fluxcd.io/v1';
const COLORED = { size: integer, color: text };
const onlyIf = (value, crd) => `{{- if .Values.${value} }}\n${yaml(crd)}{{- end }}\n`;

/** Runs `plan -o json` with these objects as its file, and returns the exit code with each CRD's action. */
async function plan(world, args, ...objects) {
  const all = ['plan', `--kubeconfig=${world.kubeconfig()}`, '-ojson', '-n', world.namespace, ...args];
  const input = objects.map(yaml).join('---\n');
  const env = { XDG_CACHE_HOME: world.folder };
  const { code, stdout, stderr } = await cli(input ? [...all, '-f', '-'] : all, { input, env });
  const output = stdout ? JSON.parse(stdout) : { crds: [] };
  const actions = output.crds.map(({ name, action }) => `${name.split('.')[0]} ${action}`);
  return { ...output, code, stderr, actions, version: output.chart?.version };
}

/** The HelmRelease as Git has it, after an edit of its spec. */
const edited = ({ apiVersion, kind, metadata: { name, annotations }, spec }, change) => ({
  apiVersion,
  kind,
  metadata: { name, annotations },
  spec: { ...spec, ...change },
});

/** Version 2 adds a field, and version 3 drops the color. Only extra.yaml among the chart's files enables Gadgets. */
const versionsOf = (world) =>
  Object.entries({ '1.0.0': COLORED, '2.0.0': { ...COLORED, shape: text }, '3.0.0': undefined }).map(
    ([number, fields]) =>
      chart('app', number, {
        crds: [world.crd('Widget', fields)],
        templates: [NOTE, onlyIf('gadgets', world.crd('Gadget'))],
        files: { 'extra.yaml': 'gadgets: true\n' },
      }),
  );

/** Each publishes the charts, and returns what `world.release` takes for the first of them. */
const SOURCES = {
  'a HelmRepository': async (world, charts) => (await world.publish(...charts), charts[0]),
  'a HelmChart': async (world, charts) => (await world.publish(...charts), world.source('app', charts[0])),
  'an OCIRepository': async (world, charts) => {
    for (const made of charts) await pushChart(world.files, 'app', made);
    return world.source('app', charts[0], { kind: 'OCIRepository' });
  },
};

async function deployed(source = 'a HelmRepository') {
  const world = await setUp({ flux: true });
  const live = await world.release('app', await SOURCES[source](world, versionsOf(world)));
  await world.ready('app');
  await world.store('Widget', 'first', { color: 'red' });
  return { world, live };
}

testVariants(Object.keys(SOURCES))('--chart-version pulls that version from %s', async (source) => {
  const { world } = await deployed(source);
  const planVersion = (version) => plan(world, ['--release=app', `--chart-version=${version}`]);
  const before = await world.live('Widget');
  expect(await planVersion('2.x')).toMatchObject({ code: 1, version: '2.0.0', actions: ['widgets upgrade'] });
  expect(await planVersion('3.0.0')).toMatchObject({
    code: 3,
    held: expect.stringMatching(/v1.spec.color would be dropped.*\/first/),
  });
  expect(await planVersion('4.0.0')).toMatchObject({ code: 2, actions: [], stderr: expect.stringContaining('4.0.0') });
  expect(await world.live('Widget')).toEqual(before);
});

test('an edited file may change the version, the valuesFiles, the source and the chart', FULL, async () => {
  const { world, live } = await deployed();
  const withChart = (change) => edited(live, { chart: { spec: { ...live.spec.chart.spec, ...change } } });
  const next = withChart({ version: '2.0.0', valuesFiles: ['values.yaml', 'extra.yaml'] });
  for (const args of [['--release=app'], []])
    expect(await plan(world, args, next)).toMatchObject({
      code: 1,
      release: `${world.namespace}/app`,
      actions: ['gadgets create', 'widgets upgrade'],
      stderr: '',
    });
  expect(await plan(world, ['--chart-version=3.0.0'], next)).toMatchObject({ code: 3, version: '3.0.0' });

  const mirror = world.own(await startFileServer());
  await pushChart(mirror, 'charts/app', chart('app', '1.0.0', { crds: [world.crd('Widget')] }));
  await pushChart(mirror, 'charts/other', chart('other', '1.0.0', { crds: [world.crd('Cog')] }));
  const sourceRef = { kind: 'HelmRepository', name: 'mirror' };
  const spec = { type: 'oci', url: `oci://${new URL(mirror.url).host}/charts`, insecure: true };
  const repository = { apiVersion: SOURCE, kind: sourceRef.kind, metadata: { name: sourceRef.name }, spec };
  expect(await plan(world, [], withChart({ sourceRef }))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('/mirror is not in the cluster'),
  });
  expect(await plan(world, [], withChart({ sourceRef }), repository)).toMatchObject({
    crds: [{ removed: ['v1.spec.color'] }],
  });
  await world.kube.apply({ ...repository, metadata: world.meta('mirror') });
  const other = withChart({ sourceRef, chart: 'other' });
  expect(await plan(world, [], other)).toMatchObject({ actions: ['cogs create'] });
  expect(await plan(world, [], { ...other, metadata: { name: 'new' } })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('a new release'),
  });
});

test("plan goes by a release's own crds fields, and assumes no Skip", async () => {
  const world = await setUp({ sidecar: false });
  await world.kube.apply(world.crd('Widget', COLORED));
  const app = chart('app', '1.0.0', { crds: [world.crd('Widget')] });
  const live = await world.release('app', app, { annotations: { 'crds.exclude': 'widgets.*' } });
  const native = { install: { crds: 'CreateReplace' }, upgrade: { crds: 'CreateReplace' } };
  const refusal = { code: 3, reports: [{ message: expect.stringContaining('spec.upgrade.crds to Skip') }] };
  expect(await plan(world, [], edited(live, {}))).toMatchObject({ code: 0, stderr: '' });
  expect(await plan(world, [], edited(live, native))).toMatchObject({
    ...refusal,
    held: expect.stringContaining('would overwrite'),
    stderr: expect.stringContaining('the file lacks spec.install.crds: Skip'),
  });

  await world.release('app', app, { policy: null, ...native });
  expect(await plan(world, [world.folderOf(app), '--release-name=app', '--exclude=widgets.*'])).toMatchObject({
    ...refusal,
    held: null,
    stderr: expect.stringContaining('has no crds.policy'),
  });
});

test("a file may have only the release's OCIRepository, and an unchanged one needs no registry", FULL, async () => {
  const { world } = await deployed('an OCIRepository');
  const source = { apiVersion: SOURCE, kind: 'OCIRepository', metadata: world.meta('app') };
  const { spec } = await world.kube.get(pathOf(source));
  const planWith = (change) => plan(world, ['--release=app'], { ...source, spec: { ...spec, ...change } });
  expect(await planWith({ ref: { tag: '3.0.0' } })).toMatchObject({ code: 3, version: '3.0.0' });
  expect(await planWith({ url: '${REGISTRY}/app', ref: { semver: '<3' } })).toMatchObject({ version: '2.0.0' });

  world.files.fault = (response, _data, { url }) => url.startsWith('/v2/') && response.writeHead(401).end();
  expect(await planWith({})).toMatchObject({ code: 0, version: '1.0.0' });
  expect(await planWith({ ref: { tag: '2.0.0' }, secretRef: { name: 'login' } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('plan uses your own logins'),
  });
});

test('--chart-version is an error for a source without versions, and beside a chart', FULL, async () => {
  const world = await setUp({ sidecar: false });
  const app = chart('app', '1.0.0');
  await world.release('app', await world.source('app', app, { kind: 'ExternalArtifact' }));
  for (const [message, ...args] of [
    ['/app, which has no versions to choose from', '--release=app', '--chart-version=2.0.0'],
    ['either a chart or --chart-version', '--release=app', '--chart-version=2.0.0', world.folderOf(app)],
    ['must be a version or a range', '--release=app', '--chart-version= '],
    ['a HelmRelease with --release', '--chart-version=2.0.0'],
  ])
    expect(await plan(world, args)).toMatchObject({ code: 2, actions: [], stderr: expect.stringContaining(message) });
});

/** A release whose value `installCRDs` renders Widgets, of which one is stored, Gadgets, and Cogs with `keep`. */
/** `plan` says what Helm does, and does not count on the guard to refuse it. */
async function withTemplatedCrds(options) {
  const world = await setUp({ flux: true, guard: false });
  const kept = world.crd('Cog', undefined, { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
  const crds = [world.crd('Widget'), world.crd('Gadget'), kept].map((crd) => onlyIf('installCRDs', crd));
  const app = chart('app', '1.0.0', { templates: [NOTE, ...crds] });
  const settings = options(world);
  const release = (installCRDs) => world.release('app', app, { ...settings, values: { installCRDs } });
  const live = await release(true);
  await world.ready('app');
  await world.store('Widget', 'first', { size: 1 });
  return { world, app, live, release };
}

const DELETED = ['cogs unchanged', 'gadgets delete', 'widgets delete'];

testVariants([
  ['no policy', () => ({ policy: null }), 3, DELETED],
  ['Skip', () => ({ policy: 'Skip' }), 3, DELETED],
  ['CreateReplace', () => ({}), 0, ['cogs unchanged', 'gadgets unchanged', 'widgets unchanged']],
  [
    'CreateReplace, and no look at templates',
    () => ({ annotations: { 'crds.templates': 'false' } }),
    0,
    ['cogs unchanged', 'gadgets unchanged', 'widgets unchanged'],
  ],
  [
    'an exclusion',
    (world) => ({ annotations: { 'crds.exclude': world.crdName('Gadget') } }),
    1,
    ['cogs unchanged', 'gadgets delete', 'widgets unchanged'],
  ],
])(
  'under %s, plan foretells what becomes of the CRDs that a value switches off',
  async ([, options, code, actions]) => {
    const { world, release } = await withTemplatedCrds(options);
    const planned = await plan(world, ['--release=app', '--set=installCRDs=false']);
    expect(planned).toMatchObject({ code, actions, held: null });
    const [cogs, , widgets] = planned.crds;
    expect(cogs.reason).toContain('stays in the cluster');
    expect(widgets.atRisk.flatMap(({ objects }) => objects)).toEqual(code === 3 ? [`${world.namespace}/first`] : []);

    await release(false);
    await world.ready('app');
    const survivors = planned.crds.filter(({ action }) => action !== 'delete').map(({ name }) => name);
    const remaining = async () => {
      const crds = await Promise.all(['Cog', 'Gadget', 'Widget'].map((kind) => world.live(kind)));
      return crds.flatMap((crd) => (crd && !crd.metadata.deletionTimestamp ? crd.metadata.name : []));
    };
    expect(await remaining()).toEqual(survivors);
  },
);

test(
  'a deletion is also found through a file, a chart and a narrow role, until the remedy is followed',
  FULL,
  async () => {
    const { world, app, live, release } = await withTemplatedCrds(() => ({ policy: null }));
    const file = edited(live, { values: { installCRDs: false } });
    const folder = world.folderOf(app);
    expect(await plan(world, ['--release=app'])).toMatchObject({ code: 0 });
    expect(await plan(world, [], file)).toMatchObject({ code: 3, actions: DELETED });
    const guarded = { ...file, metadata: { name: 'app', annotations: { 'crds.policy': 'Create' } } };
    expect(await plan(world, [], guarded)).toMatchObject({ code: 0 });
    expect(await plan(world, ['--helm-binary=/nonexistent'], file)).toMatchObject({
      code: 2,
      unknown: [expect.stringContaining('whether Helm deletes')],
    });

    const { rules } = load(readFileSync(join(ROOT, 'config/rbac/plan.yaml'), 'utf8'));
    await world.grant('ci', [...rules, rule(world.group, ['gadgets'], ['list'])]);
    const asCi = [folder, '--skip-dry-run', `--kubeconfig=${world.kubeconfig({ token: await world.token('ci') })}`];
    const planned = await until('the role', async () => {
      const result = await plan(world, asCi, file);
      return result.code === 3 && result;
    });
    expect(planned.actions).toEqual(DELETED);
    expect(planned.crds[2].reason).toContain('the verb list on widgets');

    await world.kube.patch(world.crdPath('Widget'), {
      metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } },
    });
    expect(await plan(world, [], file)).toMatchObject({ code: 1 });
    await release(false);
    await world.ready('app');
    expect((await world.stored('Widget', 'first')).spec).toEqual({ size: 1 });
  },
);
