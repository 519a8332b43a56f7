// The gate's answers, asked for by the test itself. holds.test.ts has helm-controller ask.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';

const widgets = (world, number = '1.0.0', fields?) => chart('widgets', number, { crds: [world.crd('Widget', fields)] });

test('the watch does not move CRDs ahead of helm-controller, and the gate does', async () => {
  const world = await setUp({ gate: true });
  await world.release('app', widgets(world));
  await world.state('app', 'waiting');
  expect(await world.live('Widget')).toBeUndefined();
  expect(await world.ask('app')).toMatchObject({ status: 307, location: world.urlOf('app') });
  expect(await world.live('Widget')).toBeDefined();

  await world.source('app', widgets(world, '1.1.0', { size: integer, color: text }));
  await world.settle();
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);
  expect((await world.ask('app')).status).toBe(307);
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'size']);
  expect(await world.requestedAt('app')).toBeUndefined();
});

test("the gate redirects only to a URL from a source's status", async () => {
  const world = await setUp({ gate: true });
  await world.release('plain', widgets(world), { policy: null });
  await world.release('app', widgets(world));
  await world.source('unused', widgets(world));
  const [plain, app] = [world.urlOf('plain'), world.urlOf('app')];
  expect(await world.ask(plain)).toMatchObject({ status: 307, location: plain });
  expect(await world.ask('unused')).toMatchObject({ status: 307, location: world.urlOf('unused') });
  for (const path of [
    '/',
    '/.//example.com/x',
    `${plain}?x=1`,
    `${plain}/../other.tgz`,
    '/helmchart/a%2Fb/c/d',
    '/%ff%0d%0a',
  ]) {
    expect(await world.ask(path), path).toMatchObject({ status: 404, location: undefined });
  }

  // helm-controller's cache may still hold the artifact before this one.
  await world.source('plain', widgets(world, '1.1.0'));
  await world.source('app', widgets(world, '1.1.0'));
  expect(await world.ask(plain)).toMatchObject({ status: 307, location: plain });
  expect((await world.ask(app)).status).toBe(404);
  expect(await world.live('Widget')).toBeUndefined();
});

test('an ExternalArtifact is found by any URL, and two different ones under one path are refused', async () => {
  const world = await setUp({ gate: true });
  const options = { kind: 'ExternalArtifact', path: '/files/a+b.tgz?sig=1' };
  await world.release('app', await world.source('app', widgets(world), options));
  expect(await world.ask('app')).toMatchObject({ status: 307, location: world.urlOf('app') });
  expect(await world.live('Widget')).toBeDefined();
  await world.release('other', await world.source('other', widgets(world, '2.0.0'), options));
  await until('the refusal', async () =>
    /different artifacts under one URL path/.test((await world.ask('app')).phrase),
  );
});

test('an unchanged release costs no download, no write, and no more requests among more releases', async () => {
  const world = await setUp({ gate: true, proxied: true, tapped: false });
  const { proxy, files } = world;
  const cost = async (name) => {
    await world.settle();
    await world.ask(name);
    const before = [proxy.requests.length, files.downloads.length];
    expect((await world.ask(name)).status).toBe(307);
    expect(files.downloads).toHaveLength(before[1]);
    return proxy.requests
      .slice(before[0])
      .filter(({ query }) => !query.has('watch') && query.get('limit') !== '20')
      .map(({ method, path }) => `${method} ${path}`)
      .filter((line) => line !== 'GET /apis')
      .sort();
  };
  await world.release('app', widgets(world));
  await world.release('plain', widgets(world), { policy: null });
  await world.ask('app');
  const few = [await cost('app'), await cost('plain')];
  await Promise.all(
    Array.from({ length: 40 }, (_, i) => world.release(`other-${i}`, widgets(world), { policy: null })),
  );
  expect([await cost('app'), await cost('plain')]).toEqual(few);
  expect(few.map(({ length }) => length)).toEqual([4, 3]);
  expect(await world.sidecar.metrics()).toMatch(/flux_crds_gate_duration_seconds_count\{code="307"\} 9/);
});

test('while the watch lags, a new release on a shared source and a new annotation are still seen', async () => {
  const world = await setUp({ gate: true, proxied: true });
  const ref = await world.source('shared', widgets(world));
  await world.release('plain', ref, { policy: null });
  await world.release('later', chart('gadgets', '1.0.0', { crds: [world.crd('Gadget')] }), { policy: null });
  await world.settle();
  world.proxy.stall('helmreleases');
  await world.annotate('later', { 'crds.policy': 'Create' });
  expect((await world.ask('later')).status).toBe(307);
  expect(await world.live('Gadget')).toBeDefined();
  await world.release('app', ref);
  expect((await world.ask('shared')).status).toBe(307);
  expect(await world.live('Widget')).toBeDefined();
});

test('slow work goes on behind a 404, delays no other source, and ends in a wake-up', async () => {
  const world = await setUp({ gate: true, tapped: false });
  const slow = Promise.withResolvers();
  world.files.fault = () => slow.promise;
  await world.release('app', widgets(world));
  await world.release('plain', widgets(world), { policy: null });
  const first = world.ask('app');
  expect((await world.ask('plain')).status).toBe(307);
  expect((await first).status).toBe(404);
  expect((await world.ask('app')).status).toBe(404);
  expect(await world.requestedAt('app')).toBeUndefined();

  slow.resolve(false);
  await until('the wake-up', () => world.requestedAt('app'));
  expect(await world.live('Widget')).toBeDefined();
  expect((await world.ask('app')).status).toBe(307);
});

test('a request that arrives during a check of the objects does not repeat it', async () => {
  const world = await setUp({ gate: true, proxied: true });
  await world.kube.apply(world.crd('Widget', { color: text }));
  await world.store('Widget', 'first', { color: 'red' });
  await world.release('app', widgets(world));
  await world.state('app', 'waiting');
  const seen = (end) => world.proxy.requests.filter(({ path }) => path.endsWith(end)).length;
  const listing = Promise.withResolvers();
  world.proxy.intercept = ({ path }) => path.endsWith('/widgets') && listing.promise;

  const first = world.ask('app');
  await until('the check', () => seen('/widgets') === 1);
  const reads = seen('/helmreleases/app');
  const second = world.ask('app');
  await until('the second request', () => seen('/helmreleases/app') > reads);
  listing.resolve(false);
  expect([(await first).status, (await second).status, seen('/widgets')]).toEqual([409, 409, 1]);
});

test('inputs that change during the work are not acted on', async () => {
  const world = await setUp({ gate: true, proxied: true });
  await world.release('app', widgets(world));
  world.proxy.intercept = async ({ query }) => {
    if (query.has('dryRun')) await world.kube.patch(world.releasePath('app'), { spec: { suspend: true } });
  };
  expect((await world.ask('app')).status).toBe(404);
  expect((await world.ask('app')).status).toBe(404);
  expect(await world.live('Widget')).toBeUndefined();
});

test("a refusal's phrase is one plain line, whatever the annotation holds", async () => {
  const world = await setUp({ gate: true });
  await world.release('app', widgets(world), { policy: '100%s\r\nLocation: é' });
  const { status, phrase, location } = await world.ask('app');
  expect([status, location]).toEqual([409, undefined]);
  expect(phrase).toMatch(/^flux-crds: \w+\/app: crds.policy is "100\?s[ -$&-~]+$/);
});

test('a hold outlives a restart, and still ends in a wake-up', async () => {
  const world = await setUp({ gate: true });
  await world.release('app', widgets(world), { policy: 'Wrong' });
  expect((await world.ask('app')).status).toBe(409);
  await world.event('app', 'CRDConfigInvalid');
  await world.sidecar.stop();
  await world.annotate('app', { 'crds.policy': null });
  await world.startSidecar();
  await until('the wake-up', () => world.requestedAt('app'));
  expect(Object.keys((await world.getRelease('app')).metadata.annotations)).toEqual([
    'reconcile.fluxcd.io/requestedAt',
  ]);
  expect(await world.events('app')).toHaveLength(1);
});

test('the first request after a hold on an uninstall is turned away, since it may be for the spec that was held', async () => {
  const world = await setUp({ gate: true, guard: false });
  await world.kube.apply(world.crd('Widget'));
  await world.store('Widget', 'first', { size: 1 });
  const templated = chart('widgets', '1.0.0', { templates: [world.crd('Widget')] });
  await world.release('app', templated, { install: { remediation: { retries: 1 } } });
  expect(await world.ask('app')).toMatchObject({ status: 409, phrase: expect.stringMatching(/uninstalls/) });

  await world.kube.patch(world.releasePath('app'), { spec: { install: { remediation: null } } });
  expect(await world.ask('app')).toMatchObject({ status: 404, phrase: expect.stringMatching(/read it again/) });
  await until('the wake-up', () => world.requestedAt('app'));
  expect((await world.ask('app')).status).toBe(307);
});
