// The guard needs no install step, and fails open: it registers itself, mends what is removed, and withdraws if the API
// server cannot reach it.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { connect, createServer } from 'node:net';
import { loadAll } from 'js-yaml';
import { generate } from 'selfsigned';
import { expect, onTestFinished, test } from 'vitest';
import { chart } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { CONFIGURATION, liveFields, ownedByKustomization, removeWebhook, webhookOf } from '../../testing/guard.ts';
import { pathOf } from '../../testing/kube.ts';
import { freePort } from '../../testing/ports.ts';
import { listen, until } from '../../testing/process.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { crdRule, rule } from '../../testing/world.ts';

const secretPath = ({ namespace }) => `/api/v1/namespaces/${namespace}/secrets/flux-crds`;

/** Stores a Widget with a colour, and returns a function that tells whether a write without that field keeps it. */
async function protection(world) {
  const metadata = await ownedByKustomization(world);
  await world.kube.apply(world.crd('Widget', COLOURED, { metadata }));
  await world.store('Widget', 'painted', { colour: 'red' });
  const path = `${world.crdPath('Widget')}?dryRun=All&fieldManager=test`;
  const narrow = () =>
    world.kube.call('PATCH', path, world.crd('Widget', PLAIN, { metadata }), 'application/apply-patch+yaml');
  return async () => JSON.stringify((await narrow()).spec).includes('colour');
}

async function expireCertificate(world) {
  const { cert, private: key } = await generate(undefined, {
    keyType: 'ec',
    notBeforeDate: new Date(0),
    notAfterDate: new Date(1000),
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  await world.kube.patch(secretPath(world), { stringData: { 'tls.crt': cert, 'tls.key': key } });
}

testVariants([
  ['its webhook is removed', removeWebhook],
  ['its Secret is deleted', (world) => world.kube.delete(secretPath(world))],
  ['its certificate has expired', expireCertificate],
  [
    'its Secret is garbled',
    (world) => world.kube.patch(secretPath(world), { stringData: { 'tls.key': 'x', token: '' } }),
  ],
])('the guard comes back after %s', async ([, damage]) => {
  const world = await setUp({ newSidecar: true });
  const isKept = await protection(world);
  await damage(world);
  await until('the repair', async () => {
    const { caBundle } = (await webhookOf(world)).clientConfig;
    const { data } = await world.kube.get(secretPath(world));
    const isValid = new X509Certificate(Buffer.from(caBundle, 'base64')).validToDate > new Date();
    return isValid && caBundle === data['tls.crt'] && data.token && (await isKept());
  });
  expect(await world.sidecar.metrics()).toContain('\nflux_crds_guard_up 1');
});

test('while the sidecar is dead every write goes through, and a restart takes the same certificate', async () => {
  const world = await setUp({ newSidecar: true });
  const isKept = await protection(world);
  const { data } = await world.kube.get(secretPath(world));
  await world.sidecar.stop();
  expect(await isKept()).toBe(false);
  expect((await world.kube.raw('DELETE', `${world.crdPath('Widget')}?dryRun=All`)).status).toBe(200);
  await world.startSidecar();
  expect([await isKept(), (await world.kube.get(secretPath(world))).data]).toEqual([true, data]);
});

test('two sidecars that start at once share one Secret, and do not take the webhook in turns', FULL, async () => {
  const world = await setUp({ sidecar: false });
  const sidecars = await Promise.all([world.startSidecar(), world.startSidecar()]);
  const isKept = await protection(world);
  await until('both guards', async () =>
    (await Promise.all(sidecars.map((each) => each.guardStarted()))).every(Boolean),
  );
  await world.settle();
  const { url } = (await webhookOf(world)).clientConfig;
  const isRegistered = (sidecar) => sidecar.logs().some(({ guardPort }) => url.includes(`:${guardPort}/`));
  expect(await isKept()).toBe(true);
  expect((await webhookOf(world)).clientConfig.url).toBe(url);
  await sidecars.find(isRegistered).stop();
  await until('the other to take over', isKept);
});

test('a request without the secret, a malformed one and a huge one are refused, and read nothing', async () => {
  const world = await setUp({ proxied: true });
  const metadata = await ownedByKustomization(world);
  const live = await world.kube.apply(world.crd('Widget', COLOURED, { metadata }));
  const { url, caBundle } = (await webhookOf(world)).clientConfig;
  const post = (target, body, headers = {}) =>
    new Promise((resolve, reject) => {
      const options = { method: 'POST', ca: Buffer.from(caBundle, 'base64'), agent: false, headers };
      request(target, options, (response) => resolve(response.resume().statusCode))
        .on('error', reject)
        .end(body);
    });
  const review = (oldObject) => JSON.stringify({ request: { uid: 'x', userInfo: {}, dryRun: true, oldObject } });
  const lists = () => world.proxy.requests.filter(({ path }) => path.includes(`/apis/${world.group}/`)).length;

  expect(await post(new URL('/admit', url), review(live))).toBe(404);
  expect(await post(url.replace(/[\da-f]{8}\/admit/, 'x/admit'), review(live))).toBe(404);
  for (const body of ['', '{', 'null', review(undefined), review({ ...live, spec: 'x' })])
    expect(await post(url, body)).toBe(400);
  expect(await post(url, undefined, { 'Content-Length': 9 * 1024 * 1024 })).toBe(413);
  expect(lists()).toBe(0);
  expect([await post(url, review(live)), lists() > 0]).toEqual([200, true]);
});

test('without its grants the guard stays off and says so, and the gate works as before', async () => {
  const world = await setUp({ gate: true, sidecar: false, tapped: false });
  const flux = ['helm.toolkit.fluxcd.io', 'source.toolkit.fluxcd.io'].map((group) => rule(group, ['*'], ['*']));
  await world.grant('sidecar', [crdRule('*'), ...flux, rule('', ['secrets', 'configmaps', 'events'], ['*'])]);
  const sidecar = await world.startSidecar({ kubeconfig: world.kubeconfig({ token: await world.token('sidecar') }) });
  expect(sidecar.logs().filter(({ level }) => level === 'error')).toMatchObject([
    { msg: 'the guard is off', error: expect.stringContaining('config/rbac/sidecar.yaml') },
  ]);
  expect([await webhookOf(world), await sidecar.metrics()]).toEqual([
    undefined,
    expect.stringContaining('\nflux_crds_guard_up 0'),
  ]);
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', PLAIN)] }));
  expect([(await world.ask('app')).status, await liveFields(world)]).toEqual([307, ['size']]);
});

test(
  'in a pod the guard is reached through its Service, with the shipped grants, and withdraws while it is not',
  FULL,
  async () => {
    // The Services of this cluster get loopback addresses, on which the test plays kube-proxy.
    const cluster = await startCluster({ serviceRange: '127.96.0.0/24' });
    onTestFinished(cluster.stop);
    const { kube } = cluster;
    const world = await setUp({ name: 'flux-system', sidecar: false }, kube);
    for (const grant of loadAll(readFileSync('config/rbac/sidecar.yaml', 'utf8'))) await kube.apply(grant);
    const flux = ['helm', 'source', 'kustomize'].map((name) => rule(`${name}.toolkit.fluxcd.io`, ['*'], ['*']));
    await world.grant('helm-controller', [
      ...flux,
      rule('', ['secrets', 'configmaps'], ['get', 'list', 'watch']),
      rule('', ['events'], ['create']),
    ]);
    const metadata = world.meta('pod', { labels: { 'flux-crds/sidecar': 'true' } });
    await kube.apply({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata,
      spec: { containers: [{ name: 'manager', image: 'none' }] },
    });
    const policy = (name) => ({
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: world.meta(name),
    });
    await kube.apply({ ...policy('allow-egress'), spec: { podSelector: {}, policyTypes: ['Ingress'] } });

    const port = await freePort();
    const kubeconfig = world.kubeconfig({ token: await world.token('helm-controller') });
    const sidecar = await world.startSidecar({
      kubeconfig,
      env: { POD_NAME: 'pod' },
      args: [`--guard-addr=127.0.0.1:${port}`],
    });
    expect(await sidecar.guardStarted()).toBe(false);
    await until('the withdrawal', async () => !(await kube.get(CONFIGURATION)));
    expect(sidecar.logs().find(({ msg }) => msg === 'the guard is off').error).toContain(`cannot reach port ${port}`);

    const { spec } = await kube.get('/api/v1/namespaces/flux-system/services/flux-crds');
    expect(spec).toMatchObject({ selector: metadata.labels, ports: [{ targetPort: port }] });
    expect((await kube.get(pathOf(policy('flux-crds')))).spec.ingress).toEqual([
      { ports: [{ protocol: 'TCP', port }] },
    ]);
    const relay = createServer((socket) => {
      const pod = connect(spec.ports[0].targetPort, '127.0.0.1');
      for (const [from, to] of [
        [socket, pod],
        [pod, socket],
      ])
        from.on('error', () => to.destroy()).pipe(to);
    });
    await listen(relay, spec.clusterIP, spec.ports[0].port);
    onTestFinished(() => void relay.close());
    await until('the guard', () => sidecar.guardStarted());
    expect(await (await protection(world))()).toBe(true);
    expect((await kube.raw('DELETE', world.crdPath('Widget'))).status).toBe(403);
    await world.event('crds', 'CRDKept');
  },
);
