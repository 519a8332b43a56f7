import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Artifacts } from '../../src/flux/artifacts.ts';
import { connect } from '../../src/kube/connection.ts';
import { setUp } from '../../testing/fixture.ts';
import { startKubelet } from '../../testing/kubelet.ts';
import { digestOf, serve } from '../../testing/servers.ts';
import { rule } from '../../testing/world.ts';

const DATA = randomBytes(3_000_000);

/** Whatever is fetched directly goes to a proxy of the test's, so that no name is looked up. */
async function setUpSource() {
  const world = await setUp({ sidecar: false });
  const direct = { urls: [], status: 502 };
  const proxy = world.own(
    await serve(({ url }, res) => (direct.urls.push(url), res.writeHead(direct.status).end(DATA))),
  );
  for (const [name, value] of Object.entries({ http_proxy: proxy.url, https_proxy: proxy.url, no_proxy: 'localhost' }))
    vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());

  const kubelet = world.own(await startKubelet(world));
  await kubelet.addService('source');
  await kubelet.addPod('follower', 'source', { ready: false });
  await kubelet.addPod('leader', 'source', { leadsTo: world.files.url });
  const as = (kubeconfig = world.kubeconfig(), address?) => {
    const artifacts = Artifacts.fromOutside(connect({ kubeconfig }), address);
    return async (host, path = '/chart.tgz') => {
      world.files.put(path, DATA);
      const url = `http://${host.replace('NS', world.namespace)}${path}`;
      return (await artifacts.get({ url, digest: digestOf(DATA), revision: '1' })).equals(DATA);
    };
  };
  return { world, kubelet, direct, as };
}

test('a URL that names a Service is fetched from its ready pod, through the API server', async () => {
  const { world, kubelet, direct, as } = await setUpSource();
  const get = as();
  for (const path of ['/a', '/b', '/c']) expect(await get('source.NS.svc.cluster.local.', path)).toBe(true);
  // One tries the way, and the other serves all three.
  expect(kubelet.connections).toEqual(['leader:9090', 'leader:9090']);

  await kubelet.addService('shard', { port: 8080, targetPort: 9090 });
  await kubelet.addPod('shard', 'shard', { leadsTo: world.files.url });
  const hosts = ['source.NS.svc', 'source.NS', 'source.NS.svc.example.com', 'shard.NS.svc:8080'];
  expect(await Promise.all(hosts.map((host) => get(host)))).toEqual(hosts.map(() => true));
  expect(kubelet.connections).toContain('shard:9090');
  expect(direct.urls).toEqual([]);

  const forwarded = kubelet.connections.length;
  direct.status = 200;
  for (const host of ['example.com', 'charts.example.com', 'a.b.svc.example.com']) expect(await get(host)).toBe(true);
  expect(await as(undefined, new URL(world.files.url).host)('source.NS.svc')).toBe(true);
  expect([direct.urls.length, kubelet.connections.length]).toEqual([3, forwarded]);
});

test('what keeps a port from being forwarded is named', async () => {
  const { world, kubelet, direct, as } = await setUpSource();
  await Promise.all(['empty', 'deaf'].map((app) => kubelet.addService(app)));
  await kubelet.addPod('deaf', 'deaf');
  await expect(as()('absent.NS.svc')).rejects.toThrow(/Service \w+\/absent: services "absent" not found/);
  await expect(as()('empty.NS.svc')).rejects.toThrow('none of its pods is ready');
  await expect(as()('deaf.NS.svc')).rejects.toThrow('error forwarding port 9090: connection refused');
  world.files.fault = (res) => res.writeHead(200, { 'content-length': 10 }).write('half', () => res.destroy()) || true;
  await expect(as()('source.NS.svc')).rejects.toThrow('cannot download');

  await world.grant('reader', [rule('', ['services', 'pods'], ['get', 'list'])]);
  const get = as(world.kubeconfig({ token: await world.token('reader') }));
  await expect(get('source.NS.svc')).rejects.toThrow(`get and create on pods/portforward in ${world.namespace}`);
  // From a pod, the name leads there by itself.
  direct.status = 200;
  expect(await get('source.NS.svc')).toBe(true);
});
