// Many releases: the gate's cost, a restart, and memory at rest.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { bulk, chart } from '../testing/charts.ts';
import { startCluster } from '../testing/cluster.ts';
import { until } from '../testing/process.ts';
import { condition } from '../testing/stand-in.ts';
import { createWorld } from '../testing/world.ts';
import {
  containerEnv,
  crdWrites,
  median,
  memoryOf,
  metric,
  milliseconds,
  percentile,
  row,
  seconds,
} from './measure.ts';

const CRD_BYTES = 30_000;
const REST_MS = 45_000;

/** Three releases in ten own a CRD. One in ten more ships a copy of another's with a field of its own, and so shares it. */
function chartFor(world, i) {
  const kind = `Kind${i % 10 === 3 ? i - 1 : i}x`;
  const crds = i % 10 <= 3 ? [world.crd(kind, { ...bulk(CRD_BYTES), [`own${i}`]: { type: 'string' } })] : [];
  return chart(`app${i}`, '1.0.0', { crds });
}

/** Takes a release through the gate, and gives it the status that helm-controller would. */
async function deploy(world, i) {
  const name = `app${i}`;
  await world.release(name, await world.source(name, chartFor(world, i), { kind: 'HelmChart' }));
  await until('the gate', async () => (await world.ask(name)).status === 307);
  const [now, configDigest] = [new Date().toISOString(), 'sha256:0'];
  const { namespace } = world;
  const snapshot = { name, namespace, version: 1, status: 'deployed', chartName: name, chartVersion: '1.0.0' };
  const status = {
    observedGeneration: 1,
    lastAttemptedGeneration: 1,
    lastAttemptedRevision: '1.0.0',
    lastAttemptedConfigDigest: configDigest,
    conditions: [condition('True', 'Succeeded')],
    history: [{ ...snapshot, configDigest, digest: configDigest, firstDeployed: now, lastDeployed: now }],
  };
  await world.kube.patch(`${world.releasePath(name)}/status`, { status });
}

async function latencies(world, count, nameOf) {
  const times = [];
  for (let i = 0; i < count; i++)
    times.push(await milliseconds(async () => assert.equal((await world.ask(nameOf(i))).status, 307)));
  return times;
}

/** From the API server's own count, without watches and without what it asks of itself. */
async function apiRequests({ kube }) {
  const { text } = await kube.raw('GET', '/metrics');
  const ours =
    /^apiserver_request_total\{.*(toolkit.fluxcd.io|customresourcedefinitions).*verb="(GET|LIST)".* (\d+)$/gm;
  return [...text.matchAll(ours)].reduce((sum, match) => sum + Number(match[3]), 0);
}

async function restart(world, size) {
  await world.sidecar.stop('SIGTERM');
  const start = performance.now();
  const starting = world.startSidecar();
  await until('the gate', async () => (await world.ask(`app${size - 10}`)).status === 307, { intervalMs: 10 });
  const answering = performance.now() - start;
  const sidecar = await starting;
  const compared = async () => (await metric(sidecar, /^flux_crds_release_state.*"(current|outdated)"/)) === size;
  await until('every release', compared, { intervalMs: 500, timeoutMs: 300_000 });
  return { answering, comparing: performance.now() - start, writes: await crdWrites(sidecar) };
}

async function measure(world, size) {
  console.log(`  ${size} annotated releases, ${size * 0.3} CRDs`);
  const events = (await world.events()).length;
  const restarts = [];
  for (let i = 0; i < 3; i++) restarts.push(await restart(world, size));
  const [answering, comparing] = ['answering', 'comparing'].map((key) => median(restarts.map((run) => run[key])));
  await sleep(REST_MS);
  const [writes, repeated] = [Math.max(...restarts.map((run) => run.writes)), (await world.events()).length - events];
  row(
    'Restart, until the gate answers',
    `${seconds(answering)}; ${writes} writes, ${repeated} events`,
    '3 s, 0, 0',
    answering <= 3000 && writes + repeated === 0,
  );
  row('Restart, until all are compared', seconds(comparing));
  const rest = memoryOf(world.sidecar).now;
  row('Memory at rest', `${rest} MiB`, '96 MiB', rest <= 96);

  for (const [work, nameOf] of [
    ['unchanged', (i) => `app${i % size}`],
    ['unannotated', () => 'plain'],
  ]) {
    const [requests, downloads] = [await apiRequests(world), world.files.downloads.length];
    const times = await latencies(world, 1000, nameOf);
    const [p50, p99] = [median(times), percentile(times, 0.99)];
    const [each, fetched] = [((await apiRequests(world)) - requests) / 1000, world.files.downloads.length - downloads];
    const figure = `p50 ${p50.toFixed(1)} ms, p99 ${p99.toFixed(1)} ms; ${each.toFixed(1)} requests, ${fetched} downloads`;
    row(`Gate, ${work} release`, figure, '5 ms, 25 ms', p50 <= 5 && p99 <= 25 && fetched === 0);
  }
}

/** Memory climbs until a full collection, which comes less often than every 10,000 requests. A leak raises the peaks. */
async function underLoad(world) {
  const samples = [];
  for (let i = 0; i < 20; i++) {
    await latencies(world, 2000, (n) => `app${n % 1000}`);
    samples.push(memoryOf(world.sidecar).now);
  }
  row('Memory over 10,000 gate requests', `${samples.slice(0, 5).join(', ')} MiB`);
  const [first, second] = [samples.slice(0, 10), samples.slice(10)].map((half) => Math.max(...half));
  row('Its peak over 20,000, and the next 20,000', `${first}, ${second} MiB`, 'flat', second <= first * 1.02);
}

export async function fleet() {
  const cluster = await startCluster();
  const world = await createWorld(cluster.kube, { gate: true, env: containerEnv });
  try {
    await world.release('plain', chart('plain', '1.0.0'), { policy: null });
    for (const [from, size] of [
      [0, 100],
      [100, 1000],
    ]) {
      const tens = Array.from({ length: (size - from) / 10 }, (_, n) => from + 10 * n);
      await new PQueue({ concurrency: 4 }).addAll(
        tens.map((first) => async () => {
          for (let i = first; i < first + 10; i++) await deploy(world, i);
        }),
      );
      await measure(world, size);
    }
    await underLoad(world);
  } finally {
    await world.stop();
    await cluster.stop();
  }
}
