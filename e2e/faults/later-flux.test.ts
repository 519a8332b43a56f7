// A later Flux will have fields, kinds and shapes that we do not know. Flux's CRDs in this cluster take any of them.
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { audit, auditedWorld } from '../../testing/audits.ts';
import { chart, fieldsOf, integer, NOTE, text, writeFolder, yaml } from '../../testing/charts.ts';
import { ANY_SHAPE, startCluster } from '../../testing/cluster.ts';
import { pathOf } from '../../testing/kube.ts';
import { cli, must, until } from '../../testing/process.ts';
import { CHART_LAYER, pushChart } from '../../testing/registry.ts';
import { flux, kustomization, writeRepo } from '../../testing/repos.ts';
import { condition, setArtifact } from '../../testing/stand-in.ts';

const SEED = Number(process.env.SEED ?? 20_260_101);
const RUNS = Number(process.env.RUNS ?? 60);

let cluster;
beforeAll(async () => (cluster = await startCluster({ loosened: true })));
afterAll(() => cluster.stop());

/** Serves a kind that `flux install` lacks. */
async function serveKind(kind, group) {
  const plural = `${kind.toLowerCase()}s`;
  const versions = [{ name: 'v1', served: true, storage: true, schema: ANY_SHAPE, subresources: { status: {} } }];
  await cluster.kube.apply({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, names: { kind, plural }, scope: 'Namespaced', versions },
  });
  await until(`${kind} to be served`, async () =>
    (await cluster.kube.get(`/apis/${group}/v1`)).resources.some(({ name }) => name === plural),
  );
}

const worldWith = (options = {}) => auditedWorld(cluster.kube, { gate: true, sidecar: true, ...options });
const widgets = (world, number = '1.0.0', fields?) =>
  chart('widgets', number, { crds: [world.crd('Widget', fields)], templates: [NOTE] });
const run = (command, ...args) => cli([command, `--kubeconfig=${cluster.kube.kubeconfig}`, ...args]);
const WIDE = { size: integer, color: text };

test('spec.chart.kind: OCIRepository works in the sidecar and in every command', async () => {
  const world = await worldWith({ flux: 'later' });
  await world.startFlux({ standIn: true });
  const manifestOf = async (name, source, annotations?) => {
    const layerSelector = { mediaType: CHART_LAYER, operation: 'copy' };
    const spec = { ...(await pushChart(world.files, source.name, source)), layerSelector, insecure: true };
    const skip = { crds: 'Skip' };
    const release = flux('HelmRelease', name, { chart: { kind: 'OCIRepository', spec }, install: skip, upgrade: skip });
    return { ...release, metadata: world.meta(name, { annotations }) };
  };
  const policy = { 'crds.policy': 'CreateReplace' };
  const wide = await manifestOf('app', widgets(world, '1.0.0', WIDE), policy);
  const narrow = await manifestOf('app', widgets(world, '2.0.0'), policy);
  await world.kube.apply(await manifestOf('plain', chart('plain', '1.0.0')));
  await world.kube.apply(wide);
  await world.ready('plain', '1.0.0');
  await world.ready('app', '1.0.0');
  await world.store('Widget', 'painted', { color: 'red' });

  expect((await audit(world.kube.kubeconfig)).found).toEqual({ app: [], plain: [] });
  expect((await run('status', 'widgets')).stdout).toMatch(/\/app[^]*1\.0\.0/);
  expect((await run('migrate', world.crdName('Widget'))).code).toBe(0);
  const key = `${world.namespace}/app`;
  const file = join(writeFolder(join(world.folder, 'edit'), { 'app.yaml': yaml(narrow) }), 'app.yaml');
  expect((await cli(['list', world.folderOf(widgets(world)), '-f', file])).stdout).toContain(world.crdName('Widget'));
  expect((await world.plan('--release', key)).code).toBe(0);
  const refusal = { code: 3, stdout: expect.stringContaining('color') };
  expect(await world.plan('--release', key, '--chart-version', '2.0.0')).toMatchObject(refusal);
  expect(await world.plan('-f', file)).toMatchObject(refusal);
  const checkouts = [wide, narrow].map((release, index) =>
    writeRepo(join(world.folder, `checkout-${index}`), {
      'clusters/prod/apps.yaml': kustomization('apps', './apps'),
      'apps/all.yaml': [release, world.resource('Widget', 'painted', { color: 'red' })],
    }),
  );
  expect(await cli(['diff', ...checkouts])).toMatchObject(refusal);

  await world.kube.apply(narrow);
  await world.notReady('app', /409 flux-crds.*color/);
  await world.kube.delete(pathOf(world.resource('Widget', 'painted')));
  await world.ready('app', '2.0.0');
  await until('the narrowing', async () => !fieldsOf(await world.live('Widget')).includes('color'));
});

test('a release with an unknown kind of source is installed, unless it has asked for checks', async () => {
  const world = await worldWith({ flux: true });
  const source = widgets(world);
  const spec = { chart: 'widgets', version: '1.0.0', sourceRef: { kind: 'HelmRepository', name: 'charts' } };
  const template = { chart: { kind: 'Novelty', spec: { ...spec, interval: '1h' } } };
  await world.release('app', source, template);
  await world.notReady('app', /409 flux-crds.*cannot check this HelmRelease \(the kind of source in spec.chart/);
  await world.event('app', 'CRDApplyFailed', /remove crds.policy/);
  expect(await world.plan('--release', `${world.namespace}/app`)).toMatchObject({
    stdout: expect.stringContaining('spec.chart'),
  });

  await world.annotate('app', { 'crds.policy': null });
  await world.ready('app', '1.0.0');
  expect(await world.live('Widget')).toBeUndefined();
});

test('a source of an unknown kind passes, and so does one with no known release', async () => {
  const world = await worldWith();
  await serveKind('Novelty', 'source.toolkit.fluxcd.io');
  const novelty = async (name) => {
    const source = await world.kube.apply(flux('Novelty', name, {}, world.namespace));
    const url = `${world.files.url}/novelty/${world.namespace}/${name}/chart.tgz`;
    await setArtifact(world.kube, source, { url, digest: 'sha256:0', revision: '1.0.0' });
    return url;
  };
  const [plain, guarded, unused] = [await novelty('plain'), await novelty('guarded'), await novelty('unused')];
  await world.release('plain', { kind: 'Novelty', name: 'plain' }, { policy: 'Skip' });
  expect(await world.ask(unused)).toMatchObject({ status: 307, location: unused });
  await world.release('guarded', { kind: 'Novelty', name: 'guarded' });
  expect(await world.ask(plain)).toMatchObject({ status: 307, location: plain });
  expect((await world.ask(guarded)).status).toBe(409);
  expect(await world.ask(unused)).toMatchObject({ status: 404, phrase: expect.stringMatching(/guarded may be/) });
});

test('a source with no known release does not pass while a guarded release may be asking for it', async () => {
  const world = await worldWith();
  await world.release('app', await world.source('old', widgets(world)));
  const reconcile = (observedGeneration) => {
    const conditions = [{ ...condition('True', 'Progressing', '', 'Reconciling'), observedGeneration }];
    return world.kube.patch(`${world.releasePath('app')}/status`, { status: { conditions } });
  };
  await reconcile(1);
  await world.release('app', await world.source('new', widgets(world)));
  expect((await world.ask('old')).status).toBe(404);
  await reconcile(2);
  expect((await world.ask('old')).status).toBe(307);

  // A later Flux may look for the source elsewhere than we do.
  await world.release('app', { kind: 'HelmChart', name: 'old' });
  await reconcile(3);
  expect((await world.ask('old')).status).toBe(404);
});

test('from helm-controller v1.6.5, Create is no reason to hold, and audit advises no forced upgrade', async () => {
  const world = await worldWith({ sidecar: false, env: { POD_NAME: 'pod' } });
  const source = widgets(world, '1.0.0', WIDE);
  const create = { install: { crds: 'Create' }, upgrade: { crds: 'Create', serverSideApply: 'enabled' } };
  await world.kube.apply(world.crd('Widget'));
  await world.release('app', source, { policy: 'Create', ...create });
  await world.release('plain', source, { policy: null, ...create });
  await world.succeed('plain', 'widgets', '1.0.0');

  for (const [tag, status, advice] of [
    ['v1.6.4', 409, /--force/],
    ['v1.6.5', 307, /set the annotation crds.policy: CreateReplace/],
  ]) {
    const env = [{ name: 'RUNTIME_NAMESPACE', value: world.namespace }];
    const args = ['--watch-all-namespaces=false'];
    const spec = { containers: [{ name: 'manager', image: `helm-controller:${tag}`, env, args }] };
    const labels = { app: 'helm-controller' };
    await world.kube.apply({ apiVersion: 'v1', kind: 'Pod', metadata: world.meta('pod'), spec });
    await world.kube.apply({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: world.meta('helm-controller'),
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    await world.startSidecar();
    expect((await world.ask('app')).status).toBe(status);
    await world.sidecar.stop();
    expect((await audit(world.kube.kubeconfig, `--flux-namespace=${world.namespace}`)).said.plain).toMatch(advice);
  }
});

test('a template that needs a later Helm is reported with the version of ours, and without its error', async () => {
  const world = await worldWith();
  const template = `# CustomResourceDefinition\n{{ laterFunction "hunter2" }}`;
  await world.release('app', chart('app', '1.0.0', { templates: [template] }));
  await world.ask('app');
  const message = await world.event('app', 'CRDNotCompared');
  const [version] = /v[\d.]+/.exec(await must('helm', ['version', '--short']));
  expect(message).toContain(`with Helm ${version}.`);
  expect(message).not.toMatch(/laterFunction|hunter2/);
});

/** Lists the path of every field and item in `node`. */
const pathsIn = (node) =>
  Object.entries(typeof node === 'object' ? node : {}).flatMap(([key, child]) => [
    [key],
    ...pathsIn(child).map((path) => [key, ...path]),
  ]);

const ODD_VALUES = [undefined, null, 'Novelty', '', 7, true, [], ['x'], [null], [{}], {}, { novelty: { a: [1] } }];
const mutations = fc.array(
  fc.record({ place: fc.noBias(fc.nat()), value: fc.noBias(fc.constantFrom(...ODD_VALUES)) }),
  {
    minLength: 1,
    maxLength: 3,
  },
);

/** Replaces or removes fields of `spec` and `status`, and gives a map a new field now and then. */
function mutate({ spec, status, ...identity }, changes, isKept?) {
  const parts = structuredClone({ spec, status });
  for (const { place, value } of changes) {
    const paths = pathsIn(JSON.parse(JSON.stringify(parts, (_key, child) => child ?? 0)));
    const open = paths.filter((path) => !isKept?.(path.join('.')));
    const path = open[place % open.length];
    const parent = path.slice(0, -1).reduce((node, key) => node[key], parts);
    parent[place % 7 === 0 ? 'novelty' : path.at(-1)] = structuredClone(value);
  }
  return { ...identity, spec: parts.spec, status: parts.status };
}

/** Stores an object with its status. A write is repeated if the sidecar has annotated the object meanwhile. */
const put = (kube, { status, ...object }) =>
  until('the write', async () => {
    const stored = (await kube.get(pathOf(object))) ?? (await kube.apply({ ...object, spec: undefined }));
    const updated = await kube.call('PUT', pathOf(object), { ...stored, spec: object.spec });
    return kube.call('PUT', `${pathOf(object)}/status`, { ...updated, status });
  });

const READY = [{ ...condition('True', 'Succeeded'), observedGeneration: 1 }];
const INVENTORY = { entries: [{ id: 'shop_red_example.com_Widget', v: 'v1' }] };
const APPLIER = {
  spec: { prune: true, sourceRef: { kind: 'GitRepository', name: 'repo' }, dependsOn: [{ name: 'infra' }] },
  status: { conditions: READY, inventory: INVENTORY },
};

/** A sound release that has most of the fields that flux-crds reads. */
const releaseOf = (world, name, source, annotations) => ({
  ...flux('HelmRelease', name, {
    ...source,
    install: { crds: 'Skip', remediation: { retries: 1 } },
    upgrade: { crds: 'Skip', strategy: { name: 'RetryOnFailure' } },
    values: { replicas: 1 },
    valuesFrom: [{ kind: 'ConfigMap', name: 'values', optional: true }],
    dependsOn: [{ name: 'sound' }],
    driftDetection: { mode: 'enabled', ignore: [{ paths: ['/spec'], target: { kind: 'Pod' } }] },
    postRenderers: [{ kustomize: { patches: [{ patch: '[]', target: { kind: 'Pod' } }] } }],
  }),
  metadata: world.meta(name, { annotations }),
  status: {
    conditions: READY,
    history: [
      { name, namespace: world.namespace, version: 1, status: 'deployed', chartName: 'widgets', chartVersion: '1.0.0' },
    ],
    inventory: INVENTORY,
  },
});

test(`no mutated object stops an unguarded release, lets a guarded one outrun its CRD, or fails a command (seed ${SEED})`, async () => {
  const world = await worldWith();
  const { kube, namespace } = world;
  await serveKind('ResourceSet', 'fluxcd.controlplane.io');
  const guardedAnswers = new Set();
  const draws = await fc.sample(fc.tuple(mutations, mutations, mutations), { seed: SEED, numRuns: RUNS });

  for (const [index, [ofRelease, ofSource, ofApplier]] of draws.entries()) {
    const name = `app-${index}`;
    const sourceName = `${namespace}-${name}`;
    const kind = `Kind${index}x`;
    const chartRef = await world.source(sourceName, chart('widgets', '2.0.0', { crds: [world.crd(kind)] }));
    const source = await kube.get(pathOf(flux('OCIRepository', sourceName, {}, namespace)));
    const isArtifactUrl = (path) => 'status.artifact.url'.startsWith(path);
    await put(kube, mutate(source, ofSource, isArtifactUrl));
    await put(
      kube,
      mutate({ ...flux(index % 2 ? 'Kustomization' : 'ResourceSet', name, {}, namespace), ...APPLIER }, ofApplier),
    );

    const form = index % 2 ? { chartRef } : { chart: { kind: 'OCIRepository', spec: source.spec } };
    const annotations = [undefined, { 'crds.policy': 'Skip' }][index % 3 ? 0 : 1];
    const release = mutate(releaseOf(world, name, form, annotations), ofRelease);
    const history = JSON.stringify({ release, ofSource });
    await put(kube, release);
    expect((await world.ask(sourceName)).status, history).toBe(307);

    // helm-controller could not ask for the chart of a release that has lost every mention of its source.
    const mentions = JSON.stringify([release.spec?.chartRef?.name, release.spec?.chart ? sourceName : '']);
    if (!mentions.includes(sourceName)) continue;
    await world.annotate(name, { 'crds.policy': 'CreateReplace' });
    const { status } = await world.ask(sourceName);
    if (status === 307) expect(await world.live(kind), history).toBeDefined();
    guardedAnswers.add(status);
    await world.annotate(name, { 'crds.policy': annotations ? 'Skip' : null });
  }
  expect(guardedAnswers).toEqual(new Set([307, 404, 409]));

  await put(kube, flux('Kustomization', 'bare', undefined, namespace));
  await world.release('sound', chart('gadgets', '1.0.0', { crds: [world.crd('Gadget')] }));
  await world.state('sound', 'waiting');
  expect((await world.ask('sound')).status).toBe(307);
  expect(await world.live('Gadget')).toBeDefined();

  const [audited, status] = [await audit(kube.kubeconfig), await run('status')];
  expect([audited.code, status.code, Object.keys(audited.found).length]).toEqual([1, 0, RUNS + 1]);
  expect(status.stdout).toContain('gadgets.');
  for (const output of [audited.stdout, status.stderr.replace(/\s+/g, ' ')]) {
    expect(output).toContain(`Kustomization ${namespace}/bare cannot be read: spec must be a map`);
    expect(output).toMatch(/HelmRelease \S+ cannot be read/);
  }
  const programError = /.*(Cannot read prop|is not a function|is not iterable|object is ignored|watch failed).*/;
  for (const output of [audited.stdout, status.stdout, world.sidecar.output.stdout])
    expect(programError.exec(output)?.[0]).toBeUndefined();
});
