// How the client lists objects that are large, or that pass through a conversion webhook.
import { expect, test } from 'vitest';
import { KubeClient, METADATA_LIST } from '../../src/kube/client.ts';
import { connect } from '../../src/kube/connection.ts';
import { integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { served, stored } from '../../testing/versions.ts';
import { webhook } from '../../testing/webhook.ts';

const MIB = 1024 * 1024;
const namesOf = (prefix, count) => Array.from({ length: count }, (_, i) => `${prefix}${String(i).padStart(3, '0')}`);

async function readPages(world, version, request = {}) {
  const client = new KubeClient(connect({ kubeconfig: world.kubeconfig() }));
  return Array.fromAsync(client.pages(`/apis/${world.group}/${version}/widgets`, request));
}

const namesIn = (pages) => pages.flatMap(({ items }) => items.map(({ metadata }) => metadata.name));
const limitsOf = (world) => world.proxy.requests.map(({ query }) => Number(query.get('limit')));

/** Stores Widgets as v1. To read one as v2 takes a webhook, which succeeds if `converts(name)` is true. */
async function withWebhook(names, converts) {
  const world = await setUp({ sidecar: false, proxied: true });
  let wasCalled = false;
  const hook = await webhook(world, async ({ objects, desiredAPIVersion: apiVersion }) => {
    wasCalled = true;
    const verdicts = await Promise.all(objects.map(({ metadata }) => converts(metadata.name)));
    return {
      result: { status: verdicts.every(Boolean) ? 'Success' : 'Failure' },
      convertedObjects: objects.map((object) => ({ ...object, apiVersion })),
    };
  });
  await hook.start();
  const versions = [stored('v1'), served('v2')];
  await world.kube.apply(world.crd('Widget', {}, { versions }));
  await Promise.all(names.map((name) => world.store('Widget', name, { size: 1 })));
  const settings = { conversionReviewVersions: ['v1'], clientConfig: hook.clientConfig };
  await world.kube.patch(world.crdPath('Widget'), { spec: { conversion: { strategy: 'Webhook', webhook: settings } } });
  await until('the webhook to be called', async () => {
    await world.kube.raw('GET', `/apis/${world.group}/v2/widgets?limit=1`);
    return wasCalled;
  });
  return { world, hook };
}

test.for([
  ['specs of 1 MB', 12, { spec: { note: 'x'.repeat(1_000_000) } }, undefined],
  ['annotations of 250 kB, as metadata', 30, { annotations: { note: 'x'.repeat(250_000) } }, METADATA_LIST],
])(
  'no page is over 4 MiB when small objects are followed by %s',
  FULL,
  async ([, count, { spec, annotations }, accept]) => {
    const world = await setUp({ sidecar: false, proxied: true });
    await world.kube.apply(world.crd('Widget', { size: integer, note: text }));
    const small = namesOf('a', 20);
    const large = namesOf('b', count);
    await Promise.all(small.map((name) => world.store('Widget', name, { size: 1 })));
    for (const name of large)
      await world.kube.apply({ ...world.resource('Widget', name, spec), metadata: world.meta(name, { annotations }) });

    const pages = await readPages(world, 'v1', { accept });
    expect(namesIn(pages)).toEqual([...small, ...large]);
    expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThan(4 * MIB);
    expect(limitsOf(world).slice(0, 3)).toEqual([20, 40, 20]);
  },
);

testVariants([
  ['stays silent', () => true],
  ['stalls in the middle', (response) => response.writeHead(200).write('{"items":[')],
  ['ends in a 504', (response) => response.writeHead(504).end()],
])('a page that %s is halved', async ([, disturb]) => {
  const world = await setUp({ sidecar: false, proxied: true });
  const names = namesOf('w', 8);
  await world.kube.apply(world.crd('Widget'));
  await Promise.all(names.map((name) => world.store('Widget', name, { size: 1 })));
  world.proxy.intercept = ({ query }, response) => query.get('limit') === '20' && (disturb(response), true);
  expect(namesIn(await readPages(world, 'v1', { timeoutMs: 2000 }))).toEqual(names);
  expect(limitsOf(world).slice(0, 2)).toEqual([20, 10]);
});

test('a webhook that fails one request in fifty lets every object through once', FULL, async () => {
  const names = namesOf('w', 400);
  let calls = 0;
  const { world } = await withWebhook(names, () => ++calls % 50 !== 0);
  expect(namesIn(await readPages(world, 'v2', { accept: METADATA_LIST }))).toEqual(names);
  expect(world.proxy.requests.length).toBeLessThan(names.length / 3);
});

test('a webhook that always fails on one object ends the list after a few requests', async () => {
  const { world } = await withWebhook(namesOf('w', 60), (name) => name !== 'w037');
  await expect(readPages(world, 'v2')).rejects.toThrow(/conversion webhook/);
  expect(limitsOf(world).slice(-4)).toEqual([1, 1, 1, 1]);
  expect(world.proxy.requests.length).toBeLessThan(25);
});

test('a webhook that is down ends the list after a few requests', async () => {
  // A webhook that ever worked could fill the API server's cache, which would then answer the list.
  const { world, hook } = await withWebhook(namesOf('w', 30), () => false);
  hook.stop();
  await expect(readPages(world, 'v2')).rejects.toThrow(/conversion webhook/);
  expect(limitsOf(world)).toEqual([20, 10, 5, 2, 1, 1, 1, 1]);
});
