// What the guard costs: writes that it has no work with, a removal among many objects, and memory at rest.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { load } from 'js-yaml';
import PQueue from 'p-queue';
import { entriesOf, fieldsOf, realChart, text } from '../testing/charts.ts';
import { ownedByKustomization, removeWebhook } from '../testing/guard.ts';
import { pathOf } from '../testing/kube.ts';
import { inWorld, median, memoryOf, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const OBJECTS = 10_000;
const REST_MS = 45_000;

/** How often the API server has called the guard, by its own count. */
async function calls({ kube }) {
  const { text: metrics } = await kube.raw('GET', '/metrics');
  const counts = metrics.matchAll(/^apiserver_admission_webhook_request_total\{.*guard\.flux-crds\.io.* (\d+)$/gm);
  return [...counts].reduce((sum, match) => sum + Number(match[1]), 0);
}

async function prometheusCrd(metadata) {
  const entries = await entriesOf(realChart('kube-prometheus-stack', '88.5.3').archive);
  const crd = load(
    entries
      .find(([path]) => path.endsWith('crd-prometheuses.yaml'))[1]
      .toString()
      .replace('- =\n', '- "="\n'),
  );
  return { ...crd, metadata: { name: crd.metadata.name, ...metadata } };
}

/** Applies the Prometheus CRD in turns with and without the guard. Each write adds a field, and removes none. */
async function writes(world, metadata) {
  const crd = await prometheusCrd(metadata);
  const { properties } = crd.spec.versions[0].schema.openAPIV3Schema.properties.spec;
  await world.kube.apply(crd);
  await world.kube.established(crd.metadata.name);
  const before = await calls(world);
  for (let i = 0; i < 5; i++) await world.kube.apply(crd);
  const reached = (await calls(world)) - before;
  row('Unchanged applies that reach the guard', `${reached} of 5`, '0', reached === 0);

  let added = 0;
  async function timeWrites() {
    const times = [];
    for (let i = 0; i < 4; i++) {
      properties[`added${added++}`] = text;
      // The API server works on the last write for a while after it has answered.
      await sleep(1500);
      times.push(await milliseconds(() => world.kube.apply(crd)));
    }
    return median(times.slice(1));
  }
  const pairs = [];
  for (let round = 0; round < ROUNDS; round++) {
    const guarded = await timeWrites();
    await world.sidecar.stop('SIGTERM');
    await removeWebhook(world);
    pairs.push({ guarded, alone: await timeWrites() });
    await world.startSidecar();
  }
  const ratio = median(pairs.map(({ guarded, alone }) => guarded / alone));
  const [guarded, alone] = ['guarded', 'alone'].map((key) => Math.round(median(pairs.map((pair) => pair[key]))));
  row('A write to the Prometheus CRD', `${guarded} ms, ${alone} ms without: ${ratio.toFixed(2)}`, '1.10', ratio < 1.1);
}

async function removal(world, metadata) {
  const crd = (fields) => world.crd('Widget', fields, { metadata });
  await world.kube.apply(crd({ size: text, colour: text }));
  await world.store('Widget', 'zz-last', { colour: 'red' });
  const objects = Array.from({ length: OBJECTS - 1 }, (_, i) =>
    world.resource('Widget', `w${i}`, { size: 'x'.repeat(500) }),
  );
  await new PQueue({ concurrency: 8 }).addAll(objects.map((object) => () => world.kube.create(object)));
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    // Each round has a spec of its own, so that none finds the result of an earlier check.
    const narrowed = crd({ size: text, [`round${round}`]: text });
    const path = `${pathOf(narrowed)}?fieldManager=test&dryRun=All`;
    const apply = async () =>
      assert.ok(
        fieldsOf(await world.kube.call('PATCH', path, narrowed, 'application/apply-patch+yaml')).includes('colour'),
      );
    times.push(await milliseconds(apply));
  }
  row('A removal among 10,000 objects', seconds(median(times)), '3 s', median(times) <= 3000);
}

const memoryAtRest = (guard) =>
  inWorld({ gate: true, guard }, async ({ sidecar }) => (await sleep(REST_MS), memoryOf(sidecar).now));

export async function guard() {
  await inWorld({}, async (world) => {
    const metadata = await ownedByKustomization(world);
    await writes(world, metadata);
    await removal(world, metadata);
  });
  const [on, off] = await Promise.all([memoryAtRest(true), memoryAtRest(false)]);
  row('Memory at rest, after making the certificate', `${on} MiB, ${off} MiB without`, '5 MiB more', on - off < 5);
}
