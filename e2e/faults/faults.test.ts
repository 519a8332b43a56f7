import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { startReceiver } from '../../testing/servers.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { EVERYTHING } from '../../testing/world.ts';

const KINDS = ['Widget', 'Gadget', 'Gizmo', 'Sprocket', 'Cog'];
const app = (world, number, fields?) => chart('app', number, { crds: KINDS.map((kind) => world.crd(kind, fields)) });

/** Installs a chart and stores an object. `upgrade` starts an upgrade, and `converged` checks its end. */
async function installed(world) {
  await world.release('app', app(world, '1.0.0'));
  if (world.gatePort) expect((await world.ask('app')).status).toBe(307);
  await world.event('app', 'CRDsApplied');
  // Two replicas may share the writes, so the first event may come before every CRD exists.
  for (const kind of KINDS) await until(`the CRD of ${kind}`, () => world.live(kind));
  const stored = await world.store('Widget', 'first', { size: 1 });
  return {
    upgrade: () => world.source('app', app(world, '2.0.0', { size: integer, color: text })),
    converged: async () => {
      for (const kind of KINDS)
        await until(`the upgrade of ${kind}`, async () => fieldsOf(await world.live(kind)).includes('color'));
      await world.state('app', 'current');
      expect(await world.stored('Widget', 'first')).toEqual(stored);
    },
  };
}

/** Runs `act` when the third CRD is about to be written. */
function midApply(world, act) {
  let writes = 0;
  return new Promise((resolve) => {
    world.proxy.intercept = async (request) => {
      if (request.writes && request.path.startsWith(CRDS) && ++writes === 3) resolve({ result: await act() });
    };
  });
}

test('SIGKILL in the middle of an apply', async () => {
  const world = await setUp({ proxied: true });
  const { upgrade, converged } = await installed(world);
  await Promise.all([midApply(world, () => world.sidecar.stop('SIGKILL')), upgrade()]);
  expect((await Promise.all(KINDS.map(world.live))).filter((crd) => !fieldsOf(crd).includes('color'))).not.toEqual([]);
  await world.startSidecar();
  await converged();
});

test('SIGTERM finishes the request in flight', FULL, async () => {
  const world = await setUp({ proxied: true, gate: true });
  const { upgrade } = await installed(world);
  await upgrade();
  const stopping = midApply(world, () => void world.sidecar.stop('SIGTERM'));
  expect((await world.ask('app')).status).toBe(307);
  await stopping;
  expect((await world.sidecar.exited).code).toBe(0);
  for (const kind of KINDS) expect(fieldsOf(await world.live(kind))).toContain('color');
  expect(await world.events('app', 'CRDsApplied')).toHaveLength(2);
});

test('an API server restart, during which the probes pass and the gate says "not yet"', FULL, async () => {
  const cluster = await startCluster();
  const world = await setUp({ gate: true }, cluster.kube);
  world.own(cluster);
  const { upgrade, converged } = await installed(world);
  const survivor = world.sidecar;
  await cluster.killServer();
  expect((await world.ask('app')).status).toBe(404);
  const newcomer = await world.startSidecar({ gatePort: undefined });
  for (const sidecar of [survivor, newcomer])
    for (const path of ['/healthz', '/readyz']) expect((await sidecar.http(path)).status).toBe(200);
  await newcomer.stop();
  world.sidecar = survivor;

  await cluster.startServer();
  await upgrade();
  await until('the gate', async () => (await world.ask('app')).status === 307);
  await converged();
  await world.kube.delete(world.crdPath('Cog'));
  await world.event('app', 'CRDDriftCorrected');
});

test('a watch that has expired, and missed a change', async () => {
  const world = await setUp({ proxied: true });
  const { upgrade, converged } = await installed(world);
  await world.settle();
  world.proxy.stall('ocirepositories');
  await upgrade();
  world.proxy.expire('ocirepositories');
  await converged();
});

test('429s on every other request, watches too', FULL, async () => {
  const world = await setUp({ proxied: true });
  const { upgrade, converged } = await installed(world);
  let count = 0;
  world.proxy.intercept = (_request, response) =>
    count++ % 2 === 0 && response.writeHead(429, { 'Retry-After': count < 4 ? '1' : '0' }).end();
  world.proxy.expire('');
  await upgrade();
  await converged();
});

testVariants([
  ['down', (world) => (world.files.stop(), () => world.files.restart())],
  ['failing', (world) => void (world.files.fault = (response) => response.writeHead(503).end())],
  [
    'cut off mid-body',
    (world) =>
      void (world.files.fault = (response, data) => (
        response
          .writeHead(200, { 'Content-Length': data.length })
          .write(data.subarray(0, 50), () => response.destroy()),
        true
      )),
  ],
])('an artifact server that is %s', async ([, disturb]) => {
  const world = await setUp({ gate: true });
  const { upgrade, converged } = await installed(world);
  const repair = disturb(world) ?? (() => (world.files.fault = undefined));
  await upgrade();
  expect((await world.ask('app')).status).toBe(404);
  await world.event('app', 'CRDApplyFailed', /cannot download/);
  await repair();
  await until('the wake-up', () => world.requestedAt('app'));
  expect((await world.ask('app')).status).toBe(307);
  await converged();
  expect(await world.events('app', 'CRDApplyFailed')).toHaveLength(1);
});

test('an artifact server that stalls mid-body', FULL, async () => {
  const world = await setUp();
  const { upgrade, converged } = await installed(world);
  world.files.fault = (response, data) => {
    world.files.fault = undefined;
    response.writeHead(200).write(data.subarray(0, 50));
    return true;
  };
  await upgrade();
  await converged();
  expect(world.sidecar.output.stdout).toContain('the server is too slow');
});

test('notification-controller is down, and gets the events when it is back', FULL, async () => {
  const receiver = await startReceiver();
  receiver.stop();
  const world = await setUp({ args: [`--events-addr=${receiver.url}`] });
  world.own(receiver);
  const { upgrade, converged } = await installed(world);
  await upgrade();
  await converged();
  receiver.status = 429; // It has seen them, so they must not come again.
  await receiver.restart();
  await until('both events', () => receiver.posts.length >= 2);
  await world.settle();
  expect(receiver.posts.filter(({ reason }) => reason === 'CRDsApplied')).toHaveLength(2);
});

test('a rotated service account token', async () => {
  const world = await setUp({ sidecar: false, proxied: true });
  await world.grant('sidecar', [EVERYTHING]);
  const first = await world.token('sidecar');
  const kubeconfig = world.kubeconfig({ token: first });
  await world.startSidecar({ kubeconfig });
  const { upgrade, converged } = await installed(world);

  // The API server remembers a good token for some seconds, so the proxy ends the old one.
  world.kubeconfig({ token: await world.token('sidecar') }, kubeconfig);
  world.proxy.intercept = (_request, response) =>
    response.req.headers.authorization.endsWith(first) && response.writeHead(401).end();
  world.proxy.expire('');
  await upgrade();
  await converged();
});

test('two replicas without a Lease neither fight nor say anything twice', FULL, async () => {
  const world = await setUp({ proxied: true });
  await world.startSidecar();
  const { upgrade, converged } = await installed(world);
  await upgrade();
  await world.annotate('app', { 'crds.unknown': 'x' });
  await converged();
  await world.settle();
  expect((await Promise.all(KINDS.map(world.live))).map(({ metadata }) => metadata.generation)).toEqual(
    KINDS.map(() => 2),
  );
  expect(await world.events('app', 'CRDConfigInvalid')).toHaveLength(1);
  const named = async () =>
    (await world.events('app', 'CRDsApplied')).flatMap(({ message }) => message.match(/\w+(?=\.\w+\.example\.com)/g));
  await until('the events of both replicas', async () => (await named()).length >= 2 * KINDS.length);
  expect(await named()).toHaveLength(2 * KINDS.length);
});
