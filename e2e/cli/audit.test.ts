import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { audit, AUDIT_ROLES as ROLES, auditedWorld, deployWithFluxAlone } from '../../testing/audits.ts';
import { chart, integer, INVALID_SERVICE, text, version } from '../../testing/charts.ts';
import { installFluxCrds, kubeconfigText, startCluster } from '../../testing/cluster.ts';
import { startKubelet } from '../../testing/kubelet.ts';
import { CLI, cli, run } from '../../testing/process.ts';
import { startProxy } from '../../testing/proxy.ts';
import { EVERYTHING, rule } from '../../testing/world.ts';

// An audit reads every release of a cluster, which other tests' servers would notice.
let cluster, withoutFlux;
beforeAll(async () => {
  cluster = await startCluster({ flux: false });
  withoutFlux = await cli(['audit', `--kubeconfig=${cluster.kube.kubeconfig}`]);
  await installFluxCrds(cluster.kube);
});
afterAll(() => cluster.stop());

const WIDE = { size: integer, color: text };
const ownWorld = (options) => auditedWorld(cluster.kube, options);

test('a cluster without Flux is an error, and one without releases is sound', async () => {
  expect(withoutFlux).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('is Flux installed?') });
  const args = ['audit', `--kubeconfig=${cluster.kube.kubeconfig}`];
  expect(await cli(args)).toEqual({ code: 0, stdout: 'No findings in 0 HelmReleases.\n', stderr: '' });
  expect((await cli([...args, '-n', 'typo'])).stderr).toContain('there is no HelmRelease in namespace typo');
  expect(await cli([...args, '--context=other'])).toMatchObject({ code: 2, stderr: expect.stringContaining('other') });
});

test('what Flux alone has left behind is found, with and without access to Secrets', async () => {
  const world = await ownWorld({ flux: true, proxied: true });
  const { kube, namespace } = world;
  const deploy = (name, source, spec) => deployWithFluxAlone(world, name, source, spec);
  const optional = (name, kind) => ({
    dependencies: [{ name, version: '1.0.0', condition: `${name}.enabled` }],
    values: { [name]: { enabled: false } },
    subcharts: [chart(name, '1.0.0', { crds: [world.crd(kind)] })],
  });
  const keep = { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } };
  const versions = (...names) => ({ versions: names.map((name, i) => version(name, WIDE, { storage: i === 0 })) });
  const charts = {
    sound: chart('sound', '1.0.0', { crds: [world.crd('Sound')], ...optional('off', 'Off') }),
    stale: chart('stale', '1.0.0', { crds: [world.crd('Widget')] }),
    staleNext: chart('stale', '1.1.0', {
      crds: [world.crd('Widget', WIDE), world.crd('Gadget'), world.crd('Excluded')],
      ...optional('on', 'Secretly'),
    }),
    twin: chart('twin', '1.0.0', { crds: [world.crd('Widget'), world.crd('Sound')] }),
    templated: chart('templated', '1.0.0', {
      templates: [world.crd('Alpha'), world.crd('Beta', WIDE), world.crd('Unused'), world.crd('Kept', WIDE, keep)],
    }),
    failed: chart('failed', '1.0.0', { crds: [world.crd('Old', {}, versions('v1', 'v1beta1'))] }),
    failedNext: chart('failed', '2.0.0', {
      crds: [world.crd('Old', {}, versions('v2', 'v1'))],
      templates: [INVALID_SERVICE],
      subcharts: [chart('sub', '1.0.0', { crds: [world.crd('Sub')] })],
    }),
  };
  await world.publish(...Object.values(charts));
  await world.grant('tenant', [EVERYTHING]);
  await world.secret('values', { 'values.yaml': 'password: hunter2' });
  await kube.apply(world.crd('Old', {}, versions('v1beta1')));
  await kube.apply(world.crd('Old', {}, versions('v1', 'v1beta1')));
  await Promise.all([
    deploy('sound', charts.sound, { serviceAccountName: 'tenant' }),
    deploy('stale', charts.stale),
    deploy('templated', charts.templated),
    deploy('failed', charts.failed, { install: { crds: 'Skip' } }),
  ]);
  const staleSpec = { annotations: { 'crds.exclude': 'excludeds.*' }, values: { on: { enabled: true } } };
  await Promise.all([
    deploy('stale', charts.staleNext, staleSpec),
    deploy('twin', charts.twin, { install: { crds: 'Skip' }, annotations: { 'crds.exclude': 'sounds.*' } }),
    world.release('failed', charts.failedNext, { policy: null }).then(() => world.notReady('failed', /Upgrade/)),
    ...['Alpha', 'Beta', 'Kept'].map((kind) => world.store(kind, 'mine', { size: 1 })),
  ]);
  await kube.patch(world.crdPath('Kept'), { spec: { versions: world.crd('Kept').spec.versions } });
  await kube.patch(world.releasePath('stale'), { spec: { suspend: true } });
  await kube.patch(world.releasePath('twin'), {
    spec: { suspend: true, valuesFrom: [{ kind: 'Secret', name: 'values' }] },
  });

  const expected = {
    failed: ['old-version olds', 'not-compared'],
    sound: [],
    stale: ['missing gadgets', 'missing secretlys', 'outdated widgets', 'shared widgets'],
    templated: ['unprotected alphas', 'unprotected betas', 'outdated kepts'],
    twin: ['shared widgets'],
  };
  const admin = await audit(world.kubeconfig(), '--helm-binary=/nonexistent');
  expect(admin).toMatchObject({ code: 1, stderr: '' });
  expect([admin.found, admin.others]).toEqual([expected, []]);
  expect(admin.said.stale).toMatch(/chart stale 1.1.0, and lacks v1.spec.color\. .*crds.policy: CreateReplace/);
  expect(admin.said.twin).toContain(`also shipped by HelmRelease ${namespace}/stale`);
  expect(admin.said.templated).toMatch(new RegExp(`such as ${namespace}/mine.*kustomize/keep-crds`));
  expect(admin.said.failed).toContain(`flux-crds migrate ${world.crdName('Old')}`);
  expect(admin.said.failed).toContain(
    "failed 1.0.0 is deployed and the source now has failed 2.0.0, so its subcharts'",
  );

  const allButBetas = ['alphas', 'unuseds', 'kepts', 'olds', 'sounds', 'widgets'];
  await world.grant('reader', [...ROLES[0].rules, rule(world.group, allButBetas, ['list'])]);
  const reader = await audit(world.kubeconfig({ token: await world.token('reader') }));
  expect(reader.found).toEqual({
    ...expected,
    templated: ['unprotected alphas', 'outdated kepts', 'not-compared betas'],
    twin: ['shared widgets', 'not-compared'],
  });
  expect(reader.said.twin).toContain('you may not read its valuesFrom');
  expect(reader.said.templated).toContain('you may not list its objects');

  const { code, stdout } = await cli(['audit', `--kubeconfig=${world.kubeconfig()}`]);
  expect([code, stdout.split('\n').at(-2)]).toEqual([1, 'Findings in 4 of 5 HelmReleases.']);
  expect(stdout).not.toContain('sound');
  expect(world.proxy.requests.filter(({ method, user }) => method !== 'GET' || user)).toEqual([]);
});

test('a release that cannot be read, or hangs, stops no other', async () => {
  const world = await ownWorld();
  const { kube } = world;
  const app = (name, more = {}) => chart(name, '1.0.0', { crds: [world.crd('Widget')], ...more });
  const plain = (name, more) => app(name, { crds: [], ...more });
  await kube.apply(world.crd('Widget'));
  const silent = world.own(await startProxy(kube));
  silent.intercept = () => true;
  const user = load(readFileSync(kube.kubeconfig, 'utf8')).users[0].user;
  await world.secret('same', { value: kubeconfigText(kube.server, kube.ca, user) });
  await world.secret('silent', { value: kubeconfigText(silent.url, kube.ca, {}) });
  await Promise.all([
    world.release('waiting', app('waiting'), { dependsOn: [{ name: 'absent' }], policy: 'nonsense' }),
    world.release('remote', app('remote', { crds: [world.crd('Widget', WIDE)] }), {
      kubeConfig: { secretRef: { name: 'same' } },
    }),
    world.release('silent', app('silent'), { kubeConfig: { secretRef: { name: 'silent' } } }),
    world.release('sourceless', { kind: 'OCIRepository', name: 'absent' }),
    world.release('garbage', { ...plain('garbage'), archive: Buffer.from('not a chart') }),
    world.release('gone', await world.source('gone', plain('gone'), { url: `${world.files.url}/gone` })),
    world.release('unrendered', plain('unrendered', { templates: ['{{ fail "CustomResourceDefinition" }}'] })),
    world.release('ignored', plain('ignored', { templates: [world.crd('Gadget')] }), {
      annotations: { 'crds.templates': 'false' },
    }),
    kube.apply({ apiVersion: 'helm.toolkit.fluxcd.io/v2', kind: 'HelmRelease', metadata: world.meta('specless') }),
  ]);
  const { code, found, said } = await audit(kube.kubeconfig, '--timeout=8');
  const causes = {
    silent: 'not read within 8 s',
    sourceless: 'absent has no artifact',
    garbage: 'garbage',
    gone: 'the server answered 404',
    unrendered: 'helm template failed',
    specless: 'names no chart',
  };
  expect([code, found]).toEqual([
    1,
    {
      ...Object.fromEntries(Object.keys(causes).map((name) => [name, ['not-compared']])),
      waiting: ['shared widgets'],
      remote: ['outdated widgets', 'shared widgets'],
      ignored: [],
    },
  ]);
  for (const [name, cause] of Object.entries(causes)) expect(said[name]).toContain(cause);
});

test('-n reports on one namespace, and sees what it shares with the others', async () => {
  const world = await ownWorld();
  const other = await ownWorld();
  const { kube, namespace } = world;
  const labels = { 'helm.toolkit.fluxcd.io/name': 'theirs', 'helm.toolkit.fluxcd.io/namespace': other.namespace };
  await Promise.all([
    kube.apply(world.crd('Widget', undefined, { metadata: { labels } })),
    kube.apply(world.crd('Gadget')),
  ]);
  const app = chart('app', '1.0.0', { crds: [world.crd('Widget'), world.crd('Gadget')] });
  await Promise.all([world.release('ours', app), other.release('theirs', app)]);
  const admin = await audit(kube.kubeconfig, '-n', namespace);
  expect([admin.found, admin.stderr]).toEqual([{ ours: ['shared gadgets', 'shared widgets'] }, '']);

  expect(Object.keys((await audit(kube.kubeconfig, '-n', namespace, '-A')).found).sort()).toEqual(['ours', 'theirs']);

  const [crds, releases, sources] = ROLES[0].rules;
  await world.grant('tenant', [crds, sources, rule(world.group, ['*'], ['list'])]);
  await kube.apply({ apiVersion: ROLES[0].apiVersion, kind: 'Role', metadata: world.meta('own'), rules: [releases] });
  await kube.kubectl([
    'create',
    'rolebinding',
    'own',
    '-n',
    namespace,
    '--role=own',
    `--serviceaccount=${namespace}:tenant`,
  ]);
  const kubeconfig = world.kubeconfig({ token: await world.token('tenant') });
  const tenant = await audit(kubeconfig, '-n', namespace);
  expect([tenant.found, tenant.stderr]).toEqual([
    { ours: ['shared widgets'] },
    expect.stringContaining('may go unseen'),
  ]);
  expect(await cli(['audit', `--kubeconfig=${kubeconfig}`])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('with -n'),
  });
});

test('the shipped role grants what an audit asks for, and no more', async () => {
  const world = await ownWorld({ proxied: true });
  const labels = { 'helm.toolkit.fluxcd.io/name': 'helmchart', 'helm.toolkit.fluxcd.io/namespace': world.namespace };
  await world.kube.apply(world.crd('Widget', undefined, { metadata: { labels } }));
  await world.configMap('values', { 'values.yaml': 'a: 1' });
  const app = chart('app', '1.0.0', { crds: [world.crd('Widget')] });
  for (const kind of ['HelmChart', 'OCIRepository', 'ExternalArtifact']) {
    const source = await world.source(kind.toLowerCase(), app, { kind });
    await world.release(source.name, source, { valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] });
  }
  await world.annotate('helmchart', { 'flux-crds/state': '{"held":true}' });
  await world.grant('reader', ROLES[0].rules);
  const { found, others } = await audit(world.kubeconfig({ token: await world.token('reader') }));
  const ofWidgets = ['shared widgets', 'not-compared widgets'];
  expect([found, others]).toEqual([
    { helmchart: ['held', ...ofWidgets], ocirepository: ofWidgets, externalartifact: ofWidgets },
    [],
  ]);

  const asked = world.proxy.requests.flatMap(({ path }) => {
    const [, resource, name] = /\/v\d\w*\/(?:namespaces\/[^/]+\/)?(\w+)(\/.+)?$/.exec(path) ?? [];
    if (name) return [`get ${resource}`];
    return resource ? [/(?<!helm)\.toolkit\.fluxcd\.io/.test(path) ? 'list *' : `list ${resource}`] : [];
  });
  const granted = ROLES[0].rules.flatMap(({ verbs, resources }) =>
    verbs.flatMap((verb) => resources.map((resource) => `${verb} ${resource}`)),
  );
  // helm-controller's flags and the objects of other CRDs are read where that is allowed.
  const optional = ['get deployments', 'list widgets'];
  // The first two show nothing that the list does not, and the third is asked only for a guard behind a Service.
  const implied = ['get customresourcedefinitions', 'get helmreleases', 'list endpointslices'];
  expect(new Set([...asked, ...implied])).toEqual(new Set([...granted, ...optional]));
});

test('the shipped roles are enough to forward a port, and a terminal shows progress', async () => {
  const world = await ownWorld();
  const kubelet = world.own(await startKubelet(world));
  await kubelet.addService('source');
  await kubelet.addPod('leader', 'source', { leadsTo: world.files.url });
  const path = '/app.tgz';
  const app = chart('app', '1.0.0', { crds: [world.crd('Widget')] });
  const url = `http://source.${world.namespace}.svc.cluster.local.${path}`;
  await world.release('app', await world.source('app', app, { path, url }));
  await world.grant(
    'reader',
    ROLES.flatMap(({ rules }) => rules),
  );
  const kubeconfig = world.kubeconfig({ token: await world.token('reader') });

  const terminal = '--import=data:text/javascript,process.stderr.isTTY=true';
  // Should forwarding fail, no name is looked up.
  const env = { http_proxy: world.files.url, no_proxy: '127.0.0.1' };
  const { code, stdout, stderr } = await run(process.execPath, [terminal, CLI, 'audit', `--kubeconfig=${kubeconfig}`], {
    env,
  });
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^missing: .*\n.*app\n +widgets\./)]);
  expect(stderr).toContain('1/1 HelmReleases\r');
});
