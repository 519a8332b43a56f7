// A release that Helm could not deploy anyway stops no other that shares its source, and is checked once Helm can.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { chart, integer, NOTE, text } from '../../testing/charts.ts';
import { kubeconfigText } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import { freePort } from '../../testing/ports.ts';
import { until } from '../../testing/process.ts';
import { FLUX_BIN_DIR } from '../../testing/real-flux.ts';
import { serve } from '../../testing/servers.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { crdRule, EVERYTHING, rule } from '../../testing/world.ts';

const REMOTE = { kubeConfig: { secretRef: { name: 'remote' } } };
const TENANT = { serviceAccountName: 'tenant' };
const pointAt = (world, server) => world.secret('remote', { value: kubeconfigText(server, world.kube.ca, {}) });
const giveKubeconfig = (world) => world.secret('remote', { value: readFileSync(world.kube.kubeconfig, 'utf8') });
const untilAnswer = (world, status) =>
  until(`the answer ${status}`, async () => [await world.ask('shared')].find((answer) => answer.status === status));

/** Two releases share a chart that would change the type of a field in use, and only `guarded` has a policy. */
async function share(world, spec) {
  await world.kube.apply(world.crd('Widget', { size: integer, color: text }));
  await world.store('Widget', 'first', { color: 'red' });
  const source = await world.source(
    'shared',
    chart('app', '1.0.0', { crds: [world.crd('Widget', { size: integer, color: integer })], templates: [NOTE] }),
  );
  await world.release('guarded', source, spec);
  await world.release('plain', source, { policy: null });
  return source;
}

testVariants([
  ['its kubeconfig is missing', REMOTE, () => {}, giveKubeconfig],
  ['its service account is missing', TENANT, () => {}, (world) => world.grant('tenant', [EVERYTHING])],
  [
    'its cluster refuses connections',
    REMOTE,
    async (world) => pointAt(world, `http://127.0.0.1:${await freePort()}`),
    giveKubeconfig,
  ],
])('a release stops no other while %s', async ([, spec, prepare, repair]) => {
  const world = await setUp({ gate: true, newSidecar: true, tapped: false });
  await prepare(world);
  await share(world, spec);
  await untilAnswer(world, 307);
  await repair(world);
  // The API server takes a moment to honour a new binding, and until then it turns Helm away too.
  if (spec === TENANT) await untilAnswer(world, 409);
  expect(await world.ask('shared')).toMatchObject({ status: 409, phrase: expect.stringContaining('v1.spec.color') });
});

test('a cluster that has gone silent stops no other release', FULL, async () => {
  const world = await setUp({ gate: true, newSidecar: true, tapped: false });
  let isSilent = false;
  const cluster = world.own(await serve((_request, response) => isSilent || response.writeHead(503).end()));
  await pointAt(world, cluster.url);
  await share(world, REMOTE);
  await until('the failure', async () => (await world.ask('shared')).phrase.includes('503'));
  isSilent = true;
  expect((await world.ask('shared')).status).toBe(307);
  // The sidecar ends only once its requests have.
  await cluster.stop();
});

testVariants([
  [
    'it may not read CRDs, which Helm does not need',
    TENANT,
    (world) => world.grant('tenant', [rule('', ['*'], ['*']), crdRule('create')]),
  ],
  ['only helm-controller can use its kubeconfig', { kubeConfig: { configMapRef: { name: 'remote' } } }, () => {}],
])('a release is still held if %s', async ([, spec, prepare]) => {
  const world = await setUp({ gate: true, tapped: false });
  await prepare(world);
  await share(world, spec);
  await world.settle();
  expect((await world.ask('shared')).status).toBe(409);
});

test.for([
  ['kubeconfig', REMOTE, giveKubeconfig],
  ['service account', TENANT, (world) => world.grant('tenant', [EVERYTHING])],
])('helm-controller installs the other release while the %s is missing', FULL, async ([, spec, repair], { skip }) => {
  skip(!FLUX_BIN_DIR, `${NO_REAL_FLUX}, and the stand-in deploys with no other identity`);
  const world = await setUp({ flux: true, tapped: false });
  await share(world, spec);
  await world.ready('plain');
  await repair(world);
  await world.notReady('guarded', /409 flux-crds: .*v1.spec.color/);
  expect((await world.getRelease('guarded')).status.history).toBeUndefined();
  expect(await world.events('guarded', 'CRDConfigInvalid')).toEqual([]);
});
