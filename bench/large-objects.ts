// The sidecar's peak memory while it checks stored objects of up to 1 MB, in the order that is worst for paging.
import PQueue from 'p-queue';
import { chart, integer, object, text } from '../testing/charts.ts';
import { until } from '../testing/process.ts';
import { inWorld, memoryOf, milliseconds, row, seconds } from './measure.ts';

const LIMIT_MIB = 256;
const FIELDS = { size: integer, note: text, rules: { type: 'array', items: object({ name: text, port: integer }) } };

const withText = (bytes) => ({ note: 'x'.repeat(bytes) });
/** Many small values take several times their size in JSON once they are parsed. */
const withList = (bytes) => ({
  rules: Array.from({ length: bytes / 34 }, (_, i) => ({ name: `rule-${10_000 + i}`, port: 8080 })),
});

const CASES = [
  { title: '460 of 150 kB', releases: 1, crds: 1, count: 460, spec: withText(150_000) },
  { title: '300 of 1 MB', releases: 1, crds: 1, count: 300, spec: withText(1_000_000) },
  { title: '24 kinds at once, each 12 of 1 MB', releases: 8, crds: 3, count: 12, spec: withText(1_000_000) },
  { title: '12 kinds at once, each 8 dense of 1 MB', releases: 4, crds: 3, count: 8, spec: withList(1_000_000) },
];

/** The API server lists by name, so the small objects come first, and the one that uses `color` last. */
async function storeObjects(world, kind, count, spec) {
  const queue = new PQueue({ concurrency: 4 });
  const create = (name, itsSpec) => queue.add(() => world.kube.create(world.resource(kind, name, itsSpec)));
  await world.store(kind, 'z', { color: 'red' });
  await Promise.all([
    ...Array.from({ length: 20 }, (_, i) => world.store(kind, `a${i}`, { size: i })),
    ...Array.from({ length: count }, (_, i) => create(`b${i}`, spec).then(() => undefined)),
  ]);
}

async function measure(world, { title, releases, crds, count, spec }) {
  const names = Array.from({ length: releases }, (_, i) => `app${i}`);
  const kindsOf = (name) => Array.from({ length: crds }, (_, i) => `Widget${i}${name}`);
  const app = (name, number, fields) =>
    chart(name, number, { crds: kindsOf(name).map((kind) => world.crd(kind, fields)) });
  const answered = (name, status) =>
    until('the gate', async () => (await world.ask(name)).status === status, { timeoutMs: 600_000 });

  for (const name of names) {
    await world.release(name, app(name, '1.0.0', { ...FIELDS, color: text }));
    await answered(name, 307);
  }
  await world.sidecar.stop();
  for (const name of names) {
    for (const kind of kindsOf(name)) await storeObjects(world, kind, count, spec);
    await world.source(name, app(name, '2.0.0', FIELDS));
  }
  await world.startSidecar();
  const took = await milliseconds(() => Promise.all(names.map((name) => answered(name, 409))));
  // A hold for a list that failed would have been cheaper.
  for (const name of names) await world.event(name, 'CRDChangeRefused', /color would be dropped/);
  const { peak } = memoryOf(world.sidecar);
  row(title, `${seconds(took)}; peak ${peak} MiB`, `${LIMIT_MIB} MiB`, peak < LIMIT_MIB);
}

export async function largeObjects() {
  for (const scenario of CASES) await inWorld({ gate: true }, (world) => measure(world, scenario));
}
