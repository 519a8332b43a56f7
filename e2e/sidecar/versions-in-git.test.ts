// A chart stops serving an API version that Kustomizations or other clients still use.
import { readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { chart, crd } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { cli, until } from '../../testing/process.ts';
import { helmRelease } from '../../testing/repos.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { app, MIGRATE, served, stored, unserved, untilVersions, versionsOf, warnings } from '../../testing/versions.ts';
import { crdRule, rule } from '../../testing/world.ts';

const BOTH = [served('v1beta1'), stored('v1')];
const ONLY_V1 = [unserved('v1beta1'), stored('v1')];
const widget = (world, version, name = 'ours') => world.resource('Widget', name, { size: 1 }, version);
const said = async (world, pattern) => (await warnings(world)).filter((message) => pattern.test(message));

/** Deploys the chart, and a Kustomization `apps` that applies a v1beta1 Widget. */
async function deploy(world, versions, options = {}, spec = {}) {
  const kustomizations = kustomizationsOf(world);
  await world.release('app', app(world, '1.0.0', versions, options), spec);
  await world.ready('app');
  await kustomizations.apply('apps', [widget(world, 'v1beta1')]);
  return kustomizations;
}

test('one list of the Kustomizations serves all API groups of a chart', async () => {
  const world = await setUp({ proxied: true, sidecar: false });
  const kinds = ['Widget', 'Gadget', 'Gizmo'];
  const groupOf = (kind) => `${kind.toLowerCase()}.${world.group}`;
  const crdsWith = (versions) => kinds.map((kind) => crd(kind, groupOf(kind), {}, { versions }));
  const objects = kinds.map((kind) => ({ ...widget(world, 'v1beta1'), kind, apiVersion: `${groupOf(kind)}/v1beta1` }));
  for (const definition of crdsWith(BOTH)) await world.kube.apply(definition);
  await kustomizationsOf(world).apply('apps', objects);

  const next = world.folderOf(chart('app', '2.0.0', { templates: crdsWith(ONLY_V1) }));
  const { stdout } = await cli(['plan', next, '-o', 'json', `--kubeconfig=${world.kubeconfig()}`]);
  const { crds, reports } = JSON.parse(stdout);
  expect(crds.map(({ action }) => action)).toEqual(['refused', 'refused', 'refused']);
  expect(reports[0].message).toContain(`still used by the objects of Kustomization ${world.namespace}/apps`);
  const isFirstPage = ({ path, query }) => path.endsWith('/kustomizations') && !query.has('continue');
  expect(world.proxy.requests.filter(isFirstPage)).toHaveLength(1);
});

testVariants([false, true])('a version is served until Git has left it (templated: %s)', async (templated) => {
  const world = await setUp({ flux: true });
  const kustomizations = await deploy(world, BOTH, { templated });
  await world.release('app', app(world, '2.0.0', ONLY_V1, { templated }));
  const message = await world.event('app', 'CRDChangeRefused');
  expect(message).toContain(`version v1beta1 is still used by the objects of Kustomization ${world.namespace}/apps.`);
  expect(message.length, message).toBeLessThan(400);
  await (templated ? world.notReady('app', /Kustomization \w+\/apps/) : world.ready('app', '2.0.0'));
  expect(await versionsOf(world)).toBe('v1beta1 v1*');

  const [, to] = /change their apiVersion to (\w+) in Git/.exec(message);
  await kustomizations.apply('apps', [widget(world, to)]);
  await untilVersions(world, '(v1beta1) v1*');
  await world.ready('app', '2.0.0');
  expect([(await world.stored('Widget', 'ours')).spec, await said(world, /Kustomization|clients/)]).toEqual([
    { size: 1 },
    [message],
  ]);
});

test.for([false, true])(
  'a version that the chart removes is migrated once Git has left it (templated: %s)',
  FULL,
  async (templated) => {
    const world = await setUp({ flux: true });
    const kustomizations = await deploy(world, [stored('v1beta1'), served('v1')], { templated });
    await kustomizations.apply('more', [widget(world, 'v1beta1', 'more')]);
    await world.release('app', app(world, '2.0.0', [stored('v1')], { templated }), MIGRATE);
    await world.event('app', 'CRDChangeRefused', /Kustomization \w+\/apps, \w+\/more/);
    await kustomizations.apply('apps', [widget(world, 'v1')]);
    await world.settle();
    expect(await world.stored('Widget', 'more', 'v1beta1')).toBeDefined();

    await kustomizations.delete('more');
    await world.event('app', 'CRDMigrated', /no longer lists v1beta1/);
    await world.ready('app', '2.0.0');
    expect([await versionsOf(world), (await said(world, /Kustomization/)).length]).toEqual(['v1*', 1]);
    await kustomizations.apply('apps', [world.resource('Widget', 'ours', { size: 2 })]);
  },
);

test('managedFields that Git has left behind hold nothing', FULL, async () => {
  const world = await setUp({ flux: true });
  const kustomizations = await deploy(world, BOTH, { templated: true });
  await kustomizations.apply('apps', [widget(world, 'v1')]);
  const [entry] = (await world.stored('Widget', 'ours')).metadata.managedFields;
  const managedFields = [{ ...entry, apiVersion: `${world.group}/v1beta1` }];
  await world.kube.patch(pathOf(widget(world, 'v1')), { metadata: { managedFields } });
  await world.release('app', app(world, '2.0.0', ONLY_V1, { templated: true }));
  await world.ready('app', '2.0.0');
  expect(await said(world, /v1beta1/)).toEqual([]);
});

test('a Kustomization that dependsOn blocks holds the release only until its source has moved', async () => {
  const world = await setUp({ flux: true });
  const kustomizations = await deploy(world, BOTH, { templated: true });
  await kustomizations.block('apps', [widget(world, 'v1'), widget(world, 'v1beta1', 'forgotten')]);
  await world.release('app', app(world, '2.0.0', ONLY_V1, { templated: true }));
  await world.notReady('app', /Kustomization \w+\/apps/);

  await kustomizations.block('apps', [widget(world, 'v1')]);
  await world.ready('app', '2.0.0');
  await kustomizations.apply('apps', [widget(world, 'v1')]);
  expect([await versionsOf(world), (await world.stored('Widget', 'ours')).spec]).toEqual([
    '(v1beta1) v1*',
    { size: 1 },
  ]);
});

test('the apps move, although they depend on the Kustomization that waits for the release', FULL, async ({ skip }) => {
  skip(!process.env.FLUX_BIN_DIR, `${NO_REAL_FLUX}, and the stand-in has no health checks`);
  const world = await setUp({ flux: true });
  const kustomizations = kustomizationsOf(world);
  const charts = [app(world, '1.0.0', BOTH, { templated: true }), app(world, '2.0.0', ONLY_V1, { templated: true })];
  await world.publish(...charts);
  const releaseOf = ({ name, version }) => ({
    ...helmRelease(
      'app',
      name,
      version,
      { interval: '1h', install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } },
      {
        sourceRef: { kind: 'HelmRepository', name: 'charts' },
      },
    ),
    metadata: world.meta('app', { annotations: { 'crds.policy': 'CreateReplace' } }),
  });
  const dependent = { dependsOn: [{ name: 'infra' }] };
  await kustomizations.apply('infra', [releaseOf(charts[0])], { wait: true });
  await kustomizations.apply('apps', [widget(world, 'v1beta1')], dependent);

  const infra = kustomizations.apply('infra', [releaseOf(charts[1])], { wait: true });
  await world.notReady('app', /Kustomization \w+\/apps/);
  await Promise.all([infra, kustomizations.apply('apps', [widget(world, 'v1')], dependent)]);
  expect([await versionsOf(world), (await world.stored('Widget', 'ours')).spec]).toEqual([
    '(v1beta1) v1*',
    { size: 1 },
  ]);
});

test('a Kustomization that depends on the held release moves while the chart is reverted', FULL, async () => {
  const world = await setUp({ flux: true });
  const kustomizations = await deploy(world, BOTH, { templated: true });
  const dependent = { dependsOn: [{ name: 'infra' }] };
  await kustomizations.apply('infra', [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: world.meta('infra') }]);
  await kustomizations.apply('apps', [widget(world, 'v1beta1')], dependent);
  const bump = () => world.release('app', app(world, '2.0.0', ONLY_V1, { templated: true }));
  await bump();
  const message = await world.event('app', 'CRDChangeRefused', /Ways out: revert the chart/);
  expect(message.length, message).toBeLessThan(400);

  await world.release('app', app(world, '1.0.0', BOTH, { templated: true }));
  await world.ready('app', '1.0.0');
  await kustomizations.apply('apps', [widget(world, 'v1')], dependent);
  await bump();
  await world.ready('app', '2.0.0');
});

test.for([
  ['the chart only starts to serve it', [served('v1beta1'), { ...stored('v1'), served: false }], ONLY_V1, {}],
  ['a migration brings it', [stored('v1beta1')], [stored('v1')], MIGRATE],
])(
  'users that have no version to move to are warned of and not waited for, if %s',
  FULL,
  async ([, before, after, spec]) => {
    const world = await setUp({ flux: true });
    const kustomizations = await deploy(world, before, { templated: true });
    await world.release('app', app(world, '2.0.0', after, { templated: true }), spec);
    await world.ready('app', '2.0.0');
    const message = await world.event(
      'app',
      'CRDChangeRisky',
      /Kustomization \w+\/apps.*cannot move before the upgrade/,
    );
    expect(await world.events('app', 'CRDChangeRefused')).toEqual([]);

    const [, to] = /Change the apiVersion of those objects to (\w+)\./.exec(message);
    await kustomizations.apply('apps', [world.resource('Widget', 'ours', { size: 2 }, to)]);
    expect([(await world.stored('Widget', 'ours')).spec, await said(world, /Kustomization/)]).toEqual([
      { size: 2 },
      [message],
    ]);
  },
);

test(
  "a HelmRelease that had no version to move to is upgraded once Helm's record names the new one",
  FULL,
  async () => {
    const world = await setUp({ flux: true });
    const user = (number, version) => chart('user', number, { templates: [widget(world, version)] });
    await world.release('app', app(world, '1.0.0', [stored('v1beta1')], { templated: true }));
    await world.ready('app');
    await world.release('user', user('1.0.0', 'v1beta1'), { policy: null });
    await world.ready('user');
    await world.release('app', app(world, '2.0.0', [stored('v1')], { templated: true }), MIGRATE);
    await world.ready('app', '2.0.0');
    const message = await world.event('app', 'CRDChangeRisky', /HelmRelease \w+\/user/);
    expect(message.length, message).toBeLessThan(400);

    const [, to] = /to (\w+), also in Helm's record/.exec(message);
    const path = `/api/v1/namespaces/${world.namespace}/secrets/sh.helm.release.v1.user.v1`;
    const record = gunzipSync(Buffer.from(atob((await world.kube.get(path)).data.release), 'base64')).toString();
    const mapped = gzipSync(record.replaceAll(`${world.group}/v1beta1`, `${world.group}/${to}`));
    await world.kube.patch(path, { data: { release: btoa(mapped.toString('base64')) } });
    await world.release('user', user('2.0.0', to), { policy: null });
    await world.ready('user', '2.0.0');
  },
);

test('any other client is named with its objects while the version is still served', async () => {
  const world = await setUp({ gate: true });
  await world.release('app', app(world, '1.0.0', BOTH));
  await world.ask('app');
  await world.kube.apply(widget(world, 'v1beta1', 'old'), 'pipeline');
  await world.kube.apply(widget(world, 'v1', 'new'), 'modern');
  await world.source('app', app(world, '2.0.0', ONLY_V1));
  expect((await world.ask('app')).status).toBe(307);
  const message = await world.event('app', 'CRDChangeRisky');
  expect(message).toContain(`: "pipeline" applies 1 object (${world.namespace}/old) as v1beta1. Have them use v1.`);
  expect(await versionsOf(world)).toBe('v1beta1 v1*');

  await world.succeed('app', 'app', '2.0.0');
  await untilVersions(world, '(v1beta1) v1*');
  await world.kube.apply(widget(world, /Have them use (\w+)/.exec(message)[1], 'old'), 'pipeline');
  await world.settle();
  expect(await said(world, /clients/)).toEqual([message]);
});

test('a client is named although a migration before Helm clears its managedFields', FULL, async () => {
  const world = await setUp({ flux: true });
  await world.release('app', app(world, '1.0.0', [stored('v1beta1'), served('v1')], { templated: true }));
  await world.ready('app');
  await world.kube.apply(widget(world, 'v1beta1'), 'pipeline');
  await world.release('app', app(world, '2.0.0', [stored('v1')], { templated: true }), MIGRATE);
  await world.event('app', 'CRDMigrated');
  expect(await said(world, /"pipeline" applies 1 object/)).toHaveLength(1);
});

test("a tenant's upgrade waits for a Kustomization that it may not read, and is not told the name", FULL, async () => {
  const [world, foreign] = [await setUp({ gate: true }), await setUp({ sidecar: false })];
  const rules = [crdRule('*'), rule(world.group, ['*'], ['list']), rule('', ['secrets'], ['list'])];
  const tenant = { serviceAccountName: 'tenant' };
  await world.grant('tenant', rules);
  await world.kube.apply(world.crd('Widget', {}, { versions: BOTH }));
  const kustomizations = kustomizationsOf(foreign);
  const inVersion = (version) => [{ ...widget(world, version), metadata: foreign.meta('theirs') }];
  await kustomizations.apply('secret-project', inVersion('v1beta1'));
  await world.release('app', app(world, '2.0.0', ONLY_V1, { templated: true }), tenant);
  const { phrase } = await until('the hold', async () => {
    const answer = await world.ask('app');
    return /still used/.test(answer.phrase) && answer;
  });
  expect(phrase).toContain('1 Kustomization that this release may not read');
  await world.event('app', 'CRDChangeRefused');
  const { stdout } = await world.plan(`--release=${world.namespace}/app`, '--output=json');
  expect(stdout).toContain('may not read');
  expect(JSON.stringify([phrase, stdout, await world.events('app'), await world.getRelease('app')])).not.toMatch(
    new RegExp(`secret-project|${foreign.namespace}`),
  );

  await world.grant('tenant', [...rules, rule('kustomize.toolkit.fluxcd.io', ['kustomizations'], ['get'])]);
  await until('the name', async () =>
    (await world.plan(`--release=${world.namespace}/app`)).stdout.includes(`${foreign.namespace}/secret-project`),
  );
  await kustomizations.apply('secret-project', inVersion('v1'));
  await until('the pass', async () => (await world.ask('app')).status === 307);
});

test('on a remote cluster the Kustomizations are listed there, and a missing grant is named', FULL, async () => {
  const world = await setUp({ gate: true });
  const rules = [crdRule('*'), rule(world.group, ['*'], ['list']), rule('', ['secrets'], ['list'])];
  await world.grant('tenant', rules);
  await world.kube.apply(world.crd('Widget', {}, { versions: BOTH }));
  await kustomizationsOf(world).apply('apps', [widget(world, 'v1beta1')]);
  await world.secret('remote', { value: readFileSync(world.kube.kubeconfig, 'utf8') });
  const spec = { serviceAccountName: 'tenant', kubeConfig: { secretRef: { name: 'remote' } } };
  await world.release('app', app(world, '2.0.0', ONLY_V1, { templated: true }), spec);
  const words = /Grant \S+:tenant the verb (\w+) on (kustomizations)\.([\w.]+) in a ClusterRole/;
  const [, verb, resource, group] = await until('the hold', async () => words.exec((await world.ask('app')).phrase));

  await world.grant('tenant', [...rules, rule(group, [resource], [verb])]);
  await until('the name', async () => /Kustomization \w+\/apps/.test((await world.ask('app')).phrase));
});

test('a Kustomization that applies to another cluster holds nothing here', FULL, async () => {
  const world = await setUp({ gate: true });
  await world.kube.apply(world.crd('Widget', {}, { versions: BOTH }));
  const kustomization = await world.kube.apply({
    apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
    kind: 'Kustomization',
    metadata: world.meta('spoke'),
    spec: {
      interval: '1h',
      prune: false,
      sourceRef: { kind: 'GitRepository', name: 'none' },
      kubeConfig: { secretRef: { name: 'spoke' } },
    },
  });
  const entries = [{ id: `shop_ours_${world.group}_Widget`, v: 'v1beta1' }];
  await world.kube.patch(`${pathOf(kustomization)}/status`, { status: { inventory: { entries } } });
  await world.release('app', app(world, '2.0.0', ONLY_V1, { templated: true }));
  expect((await world.ask('app')).status).toBe(307);
});
