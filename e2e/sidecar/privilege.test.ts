import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chart, integer, text } from '../../testing/charts.ts';
import { kubeconfigText, startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { crdRule, EVERYTHING } from '../../testing/world.ts';

const single = (world, kind, number = '1.0.0', fields?) =>
  chart(kind.toLowerCase(), number, { crds: [world.crd(kind, fields)] });

function pod(world, name, args) {
  const env = [
    { name: 'RUNTIME_NAMESPACE', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } },
    { name: 'ACCOUNT', value: 'tenant' },
  ];
  const containers = [
    { name: 'manager', image: 'helm-controller', env, args: ['--watch-all-namespaces=false', ...args] },
  ];
  return world.kube.apply({ apiVersion: 'v1', kind: 'Pod', metadata: world.meta(name), spec: { containers } });
}

test("every call about a release's CRDs and objects uses its identity, and no cache is shared", async () => {
  const world = await setUp({ gate: true, proxied: true, guard: false, args: ['--default-service-account=nobody'] });
  await world.grant('tenant', [EVERYTHING]);
  const next = single(world, 'Widget', '2.0.0', { shape: text });
  await world.release('app', single(world, 'Widget', '1.0.0', { size: integer }), { serviceAccountName: 'tenant' });
  expect((await world.ask('app')).status).toBe(307);
  await world.source('app', next);
  expect((await world.ask('app')).status).toBe(307);
  const isTrigger = ({ query, accept }) =>
    accept.includes('PartialObjectMetadata') && (query.has('watch') || query.has('limit'));
  const calls = world.proxy.requests.filter(
    (request) => /customresourcedefinitions|widgets$|openapi/.test(request.path) && !isTrigger(request),
  );
  expect(new Set(calls.map(({ user }) => user))).toEqual(new Set([`system:serviceaccount:${world.namespace}:tenant`]));

  await world.release('other', next);
  expect((await world.ask('other')).phrase).toMatch(/nobody may not list CRDs/);
  expect((await world.ask('app')).status).toBe(307);
  await world.grant('tenant', []);
  await until('the refusal', async () => (await world.ask('app')).status === 409);
});

test("in a pod the manager's flags apply, with variables expanded", async () => {
  const world = await setUp({ sidecar: false, env: { POD_NAME: 'pod' } });
  await pod(world, 'pod', ['--default-service-account', '$(ACCOUNT)', '--watch-label-selector=shard in (a, b)']);
  await world.startSidecar({ args: ['--default-service-account=ignored'] });
  await world.release('mine', single(world, 'Mine'), { labels: { shard: 'a' } });
  await world.release('theirs', single(world, 'Their'), { labels: { shard: 'c' } });
  await world.release(
    'external',
    await world.source('external', single(world, 'External'), { kind: 'ExternalArtifact' }),
    { labels: { shard: 'a' } },
  );
  await world.event('mine', 'CRDNotCompared', /:tenant may not list/);
  await world.grant('tenant', [crdRule('*')]);
  await world.state('mine', 'current');
  await world.state('external', 'waiting');
  expect([await world.live('Their'), await world.live('External'), await world.events('theirs')]).toEqual([
    undefined,
    undefined,
    [],
  ]);
});

test('--no-cross-namespace-refs and --watch-all-namespaces=false are honoured', async () => {
  const other = await setUp({ sidecar: false });
  const labels = { world: other.namespace };
  const world = await setUp({ sidecar: false, args: [`--watch-label-selector=world=${other.namespace}`] });
  await world.release(
    'crossing',
    await world.source('far', single(world, 'Crossing'), { namespace: other.namespace }),
    { labels },
  );
  await other.release('outside', single(world, 'Outside'), { labels });

  await world.startSidecar();
  await world.state('crossing', 'waiting');
  expect(await world.live('Outside')).toBeUndefined();
  await world.sidecar.stop();
  await world.startSidecar({ args: ['--watch-all-namespaces', '--no-cross-namespace-refs'] });
  await world.state('outside', 'current');
  await world.state('crossing', 'waiting');
  expect(await world.live('Crossing')).toBeUndefined();
  await world.sidecar.stop();
  await world.startSidecar({ args: ['--watch-all-namespaces=true', '--no-cross-namespace-refs=false'] });
  await world.state('crossing', 'current');
});

test("while the manager's flags cannot be read, no CRD is written and only unannotated releases pass", async () => {
  const world = await setUp({ gate: true, env: { POD_NAME: 'pod' }, tapped: false });
  await world.release('app', single(world, 'Widget'));
  await world.release('plain', single(world, 'Gadget'), { policy: null });
  expect(await world.ask('app')).toMatchObject({
    status: 409,
    phrase: expect.stringMatching(/flags cannot be read.*"pod" not found/),
  });
  expect((await world.ask('plain')).status).toBe(307);
  expect(await world.live('Widget')).toBeUndefined();
  await pod(world, 'pod', []);
  await until('the wake-up', () => world.requestedAt('app'));
  expect((await world.ask('app')).status).toBe(307);
});

test("of two replicas only the one that holds helm-controller's Lease acts", async () => {
  const world = await setUp({ sidecar: false });
  const replicas = {};
  const hold = (name) =>
    world.kube.apply({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: world.meta('helm-controller-leader-election'),
      spec: { holderIdentity: `${name}_4f2a` },
    });
  for (const name of ['old', 'new']) {
    await pod(world, name, ['--enable-leader-election']);
    replicas[name] = await world.startSidecar({ env: { POD_NAME: name } });
  }
  await world.release('app', single(world, 'Widget'), { annotations: { 'crds.unknown': 'x' } });
  await hold('old');
  await world.event('app', 'CRDConfigInvalid');
  await hold('new');
  await world.state('app', 'current');
  await world.kube.delete(world.crdPath('Widget'));
  await world.event('app', 'CRDDriftCorrected');
  await world.settle();
  const writes = async (name) => (await replicas[name].metrics()).match(/^flux_crds_crd_writes_total.*/gm);
  expect([await writes('old'), await writes('new')]).toEqual([
    ['flux_crds_crd_writes_total{action="create"} 1'],
    ['flux_crds_crd_writes_total{action="restore"} 1'],
  ]);
  expect((await world.events('app')).map(({ reason }) => reason).sort()).toEqual([
    'CRDConfigInvalid',
    'CRDDriftCorrected',
    'CRDsApplied',
  ]);
});

test('kubeConfig.secretRef puts CRDs on the remote cluster, as the service account, and none on the local one', async () => {
  const world = await setUp();
  const remote = world.own(await startCluster({ flux: false })).kube;
  await world.secret('remote', { 'value.yaml': readFileSync(remote.kubeconfig, 'utf8') });
  await world.release('app', single(world, 'Widget'), {
    kubeConfig: { secretRef: { name: 'remote' } },
    serviceAccountName: 'tenant',
  });
  await world.event('app', 'CRDNotCompared', /:tenant may not list/);
  await world.grant('tenant', [crdRule('*')], remote);
  await world.event('app', 'CRDsApplied');
  await remote.delete(world.crdPath('Widget'));
  await world.event('app', 'CRDDriftCorrected');
  expect(await remote.crd(world.crdName('Widget'))).toBeDefined();
  expect(await world.live('Widget')).toBeUndefined();
});

test("what a tenant's kubeconfig may not do is refused by name, and never sent to the local cluster", async () => {
  const world = await setUp({ gate: true });
  const { server, ca, kubeconfig } = world.kube;
  const trace = join(world.folder, 'command-ran');
  const configs = {
    exec: kubeconfigText(server, ca, {
      exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'touch', args: [trace] },
    }),
    'auth-provider': kubeconfigText(server, ca, {
      'auth-provider': { name: 'gcp', config: { 'cmd-path': 'touch', 'cmd-args': trace } },
    }),
    tokenFile: kubeconfigText(server, ca, { tokenFile: kubeconfig }),
    'token-file': kubeconfigText(server, ca, { 'token-file': kubeconfig }),
    'client-key': kubeconfigText(server, ca, { 'client-key': kubeconfig }),
    'insecure-skip-tls-verify': kubeconfigText(server, undefined, { token: 'x' }),
    'not a kubeconfig': 'kind: Config',
  };
  for (const [cause, value] of Object.entries(configs)) {
    await world.secret('remote', { custom: value });
    await world.release('app', single(world, 'Widget'), {
      kubeConfig: { secretRef: { name: 'remote', key: 'custom' } },
    });
    expect(await world.ask('app')).toMatchObject({ status: 409, phrase: expect.stringContaining(`/remote: ${cause}`) });
  }
  await world.release('app', single(world, 'Widget'), { kubeConfig: { configMapRef: { name: 'remote' } } });
  expect((await world.ask('app')).phrase).toContain('configMapRef is not supported');
  expect([existsSync(trace), await world.live('Widget')]).toEqual([false, undefined]);
});
