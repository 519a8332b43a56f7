import { gzipSync } from 'node:zlib';
import { blake3 } from '@noble/hashes/blake3.js';
import { expect, test } from 'vitest';
import { archiveOf, chart, tarball, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { digestOf, startReceiver } from '../../testing/servers.ts';
import { condition, setArtifact } from '../../testing/stand-in.ts';
import { FULL } from '../../testing/variants.ts';

const single = (world, kind) => chart(kind.toLowerCase(), '1.0.0', { crds: [world.crd(kind)] });
const appears = (world, kind) => until(`the CRD of ${kind}`, () => world.live(kind));

function optional(world, ...kinds) {
  const subcharts = kinds.map((kind) => single(world, kind));
  const dependencies = subcharts.map(({ name }) => ({ name, version: '1.0.0', condition: `${name}.enabled` }));
  return chart('app', '1.0.0', {
    subcharts,
    dependencies,
    values: Object.fromEntries(subcharts.map(({ name }) => [name, { enabled: false }])),
  });
}

test('a chartRef may name each kind of source, with each digest algorithm', async () => {
  const world = await setUp();
  const blake = `blake3:${Buffer.from(blake3(await archiveOf(single(world, 'Third')))).toString('hex')}`;
  await world.release('oci', await world.source('oci', single(world, 'First')));
  await world.release(
    'chart',
    await world.source('chart', single(world, 'Second'), {
      kind: 'HelmChart',
      digest: digestOf(await archiveOf(single(world, 'Second')), 'sha512'),
    }),
  );
  await world.release(
    'external',
    await world.source('external', single(world, 'Third'), {
      kind: 'ExternalArtifact',
      digest: blake,
      revision: 'main',
    }),
  );
  for (const kind of ['First', 'Second', 'Third']) await appears(world, kind);
});

test('spec.chart waits until its HelmChart has caught up with the template', async () => {
  const world = await setUp();
  const template = {
    chart: { spec: { chart: 'widget', version: '2.0.0', sourceRef: { kind: 'HelmRepository', name: 'charts' } } },
  };
  const ref = await world.source(`${world.namespace}-app`, single(world, 'Widget'), { kind: 'HelmChart' });
  await world.release('app', ref, { ...template, chartRef: undefined });
  await world.state('app', 'waiting');
  expect(await world.live('Widget')).toBeUndefined();
  await world.source(ref.name, chart('widget', '2.0.0', { crds: [world.crd('Widget')] }), { kind: 'HelmChart' });
  await appears(world, 'Widget');
});

test('a changed ConfigMap, Secret, spec, annotation or artifact is picked up', async () => {
  const world = await setUp();
  const app = optional(world, 'One', 'Two', 'Three', 'Four');
  const valuesFrom = [
    { kind: 'ConfigMap', name: 'values', valuesKey: 'custom.yaml', optional: true },
    { kind: 'Secret', name: 'switch', valuesKey: 'two', targetPath: 'two.enabled' },
  ];
  await world.secret('switch', { two: 'false' });
  await world.release('app', app, { valuesFrom });
  await world.state('app', 'current');
  expect(await world.live('One')).toBeUndefined();

  await world.configMap('values', { 'custom.yaml': '\uFEFFone:\r\n  enabled: yes\r\n' });
  await appears(world, 'One');
  await world.secret('switch', { two: 'true' });
  await appears(world, 'Two');
  const values = { three: { enabled: true }, four: { enabled: true } };
  await world.release('app', app, {
    valuesFrom,
    values,
    annotations: { 'crds.exclude': 'other.example.com,\n FOURS.*' },
  });
  await world.event('app', 'CRDsApplied', /created threes.*skipped fours\S+ \(excluded by fours\.\*\)/);
  expect(await world.live('Four')).toBeUndefined();
  await world.annotate('app', { 'crds.exclude': null });
  await appears(world, 'Four');
  expect(world.files.downloads).toHaveLength(1);
  await world.source('app', chart('app', '1.1.0', { crds: [world.crd('Five')] }));
  await appears(world, 'Five');
});

test('releases that helm-controller would not act on are not touched until it would', async () => {
  const world = await setUp();
  const { kube } = world;
  const setStatus = (name, status) => kube.patch(`${world.releasePath(name)}/status`, { status });
  const kinds = ['Plain', 'Suspended', 'Deleting', 'Stale', 'Dependent', 'Expressed'];
  await world.release('plain', single(world, 'Plain'), { policy: null });
  await world.release('suspended', single(world, 'Suspended'), { suspend: true });
  await world.release('deleting', single(world, 'Deleting'), { policy: null });
  await kube.patch(world.releasePath('deleting'), { metadata: { finalizers: ['example.com/wait'] } });
  await kube.delete(world.releasePath('deleting'));
  await world.annotate('deleting', { 'crds.policy': 'Create' });
  const ref = await world.source('stale', single(world, 'Stale'));
  const stale = await kube.patch(
    pathOf({ apiVersion: 'source.toolkit.fluxcd.io/v1', kind: ref.kind, metadata: world.meta('stale') }),
    { spec: { interval: '2h' } },
  );
  await world.release('stale', ref);
  await world.release('dependent', single(world, 'Dependent'), { dependsOn: [{ name: 'plain' }] });
  await world.release('expressed', single(world, 'Expressed'), {
    dependsOn: [{ name: 'plain', readyExpr: "dep.metadata.labels.tier == 'up' && dep.metadata.generation == 1" }],
  });
  const plain = await world.getRelease('plain');
  await world.settle();
  expect(await Promise.all(kinds.map(world.live))).toEqual(kinds.map(() => undefined));
  expect(await world.getRelease('plain')).toEqual(plain);

  await kube.patch(world.releasePath('suspended'), { spec: { suspend: false } });
  await setArtifact(kube, stale, stale.status.artifact);
  await setStatus('plain', { observedGeneration: 1, conditions: [condition('True', 'Succeeded')] });
  for (const kind of ['Suspended', 'Stale', 'Dependent']) await appears(world, kind);
  expect(await world.live('Expressed')).toBeUndefined();
  await kube.patch(world.releasePath('plain'), { metadata: { labels: { tier: 'up' } } });
  await appears(world, 'Expressed');
  expect([await world.live('Plain'), await world.live('Deleting')]).toEqual([undefined, undefined]);
});

test('bad input gets one message that names it, writes nothing, and stops no other release', FULL, async () => {
  const world = await setUp();
  const good = single(world, 'Victim');
  const withFiles = (files) => ({ ...good, files: { ...good.files, ...files } });
  const entries = Object.entries(good.files).map(([path, data]) => [`victim/${path}`, data]);
  let nested = chart('leaf', '1.0.0');
  for (let i = 0; i < 25; i++) nested = chart('n', '1.0.0', { files: { 'charts/n.tgz': await archiveOf(nested) } });
  const laughs = Array.from({ length: 12 }, (_, i) => `a${i}: &a${i} [${Array(9).fill(i ? `*a${i - 1}` : 'x')}]`).join(
    '\n',
  );
  const many = Object.fromEntries(Array.from({ length: 21 }, (_, i) => [`files/${i}`, Buffer.alloc(5_000_000)]));
  const legacy = { ...world.crd('Old'), apiVersion: 'apiextensions.k8s.io/v1beta1' };
  await world.secret('values', { 'values.yaml': 'password: *hunter2', path: 'hunter2,hunter3' });
  const secret = (more) => ({ valuesFrom: [{ kind: 'Secret', name: 'values', ...more }] });

  const cases = {
    digest: [good, /\.tar\.gz does not match its digest sha256:0+/, { source: { digest: `sha256:${'0'.repeat(64)}` } }],
    tag: [
      good,
      /revision 9.9.9 does not match the chart's version 1.0.0/,
      { source: { revision: `9.9.9@${digestOf('')}` } },
    ],
    truncated: [{ ...good, archive: (await archiveOf(good)).subarray(0, -30) }, /\.tar\.gz: truncated/],
    garbage: [{ ...good, archive: gzipSync('not a tar '.repeat(100)) }, /not a gzipped tar/],
    escaping: [
      { ...good, archive: await tarball([...entries, ['victim/../../etc/passwd', 'x']]) },
      /"victim\/..\/..\/etc\/passwd" lies outside/,
    ],
    file: [withFiles({ 'big.txt': Buffer.alloc(6_000_000) }), /victim\/big.txt: over Helm's limit of 5 MiB/],
    total: [withFiles(many), /files\/20: takes the chart over Helm's limit of 100 MiB/],
    nesting: [withFiles({ 'charts/n.tgz': await archiveOf(nested) }), /charts\/n.tgz.*nest deeper than 20/],
    aliases: [withFiles({ 'values.yaml': laughs }), /values.yaml: too much YAML/],
    broken: [withFiles({ 'crds/z.yaml': 'kind: [\n' }), /victim\/crds\/z.yaml: invalid YAML at line 2/],
    shapeless: [
      withFiles({ 'crds/z.yaml': yaml({ ...world.crd('Odd'), spec: { group: 'x' } }) }),
      /z.yaml: CRD odds\S+: spec.scope is missing/,
    ],
    legacy: [
      withFiles({ 'crds/z.yaml': yaml(legacy) }),
      /z.yaml: CRD olds\S+ cannot be applied: .*v1beta1, which Kubernetes removed/,
    ],
    key: [good, /Secret \w+\/values has no key absent.yaml/, secret({ valuesKey: 'absent.yaml' })],
    secret: [good, /key values.yaml of Secret \w+\/values: invalid YAML at line 1/, secret()],
    path: [
      good,
      /key path of Secret \w+\/values cannot be set at a.b/,
      secret({ valuesKey: 'path', targetPath: 'a.b' }),
    ],
    name: [good, /"..\/x" is not a valid Kubernetes name/, secret({ name: '../x' })],
  };
  for (const [name, [bad, , { source, ...options } = {}]] of Object.entries(cases))
    await world.release(name, await world.source(name, bad, source), options);
  await world.release('bystander', single(world, 'Bystander'));

  for (const [name, [, message]] of Object.entries(cases)) await world.event(name, 'CRDApplyFailed', message);
  await appears(world, 'Bystander');
  await world.settle();
  for (const name of Object.keys(cases)) expect(await world.events(name), name).toHaveLength(1);
  expect(await world.live('Victim')).toBeUndefined();
  expect(world.sidecar.output.stdout).not.toMatch(/hunter/);
});

test('annotations are read as people type them, and mistakes are named', async () => {
  const world = await setUp();
  await world.release('loose', single(world, 'Loose'), {
    policy: ' createreplace\r\n',
    annotations: { 'crds.exlude': 'x', 'crds.templates': 'maybe' },
  });
  await world.release('unknown', single(world, 'Unknown'), { policy: 'Replace' });
  await world.release('typo', single(world, 'Typo'), { policy: null, annotations: { 'crds.polcy': 'Create' } });
  await world.event('loose', 'CRDConfigInvalid', /crds.exlude is not a known annotation.*crds.templates is "maybe"/);
  await world.event(
    'unknown',
    'CRDConfigInvalid',
    /"Replace"; the valid policies are CreateReplace, Create, Skip.*in Git/,
  );
  await world.event('typo', 'CRDConfigInvalid', /crds.polcy/);
  await appears(world, 'Loose');
  expect([await world.live('Unknown'), await world.live('Typo')]).toEqual([undefined, undefined]);
});

test('an event reaches the log, the HelmRelease and notification-controller', async () => {
  const receiver = await startReceiver();
  const world = await setUp({ args: [`--events-addr=${receiver.url}`] });
  world.own(receiver);
  const annotations = { 'event.toolkit.fluxcd.io/team': 'blue' };
  const { metadata } = await world.release('app', single(world, 'Widget'), { policy: 'Skip', annotations });
  const message = await world.event('app', 'CRDOutdated', /widgets\S+ is missing/);

  const involvedObject = {
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    ...world.meta('app'),
    uid: metadata.uid,
  };
  expect(await world.events()).toMatchObject([{ type: 'Warning', involvedObject }]);
  await until('the notification', () => receiver.posts.length > 0);
  const sent = { involvedObject, severity: 'error', reason: 'CRDOutdated', message, reportingController: 'flux-crds' };
  expect(receiver.posts).toMatchObject([
    { ...sent, metadata: { ...annotations, 'helm.toolkit.fluxcd.io/revision': expect.stringMatching(/^1.0.0@/) } },
  ]);
  const logged = {
    level: 'error',
    ts: expect.stringMatching(/^\d{4}-.*Z$/),
    controllerKind: 'HelmRelease',
    HelmRelease: world.meta('app'),
    ...world.meta('app'),
  };
  expect(world.sidecar.logs().find(({ msg }) => msg === message)).toMatchObject(logged);
  expect(await world.live('Widget')).toBeUndefined();
});

test('good news names no commit to notification-controller, which would mark it as a success', async () => {
  const receiver = await startReceiver();
  const world = await setUp({ args: [`--events-addr=${receiver.url}`] });
  world.own(receiver);
  const keys = ['team', 'commit', 'originRevision', 'revision'];
  const annotations = Object.fromEntries(keys.map((key) => [`event.toolkit.fluxcd.io/${key}`, 'given']));
  await world.release('app', single(world, 'Widget'), { annotations });
  const [{ reason, severity, metadata }] = await until('the post', () => receiver.posts.length > 0 && receiver.posts);
  expect([reason, severity, metadata]).toEqual([
    'CRDsApplied',
    'info',
    { 'event.toolkit.fluxcd.io/team': 'given', 'helm.toolkit.fluxcd.io/token': expect.stringMatching(/^1.0.0@/) },
  ]);
});

test("a release's series go away with it", async () => {
  const world = await setUp({ newSidecar: true });
  await world.release('app', single(world, 'Widget'));
  await world.state('app', 'current');
  expect(await world.sidecar.metrics()).toContain('flux_crds_crd_writes_total{action="create"} 1');
  await world.kube.delete(world.releasePath('app'));
  await until('the series to go', async () => !(await world.sidecar.metrics()).includes('name="app"'));
  expect(await world.live('Widget')).toBeDefined();
});
