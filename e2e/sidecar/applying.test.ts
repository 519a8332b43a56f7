import { expect, test } from 'vitest';
import { bulk, chart, fieldsOf, integer, object, text, version, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { must, until } from '../../testing/process.ts';
import { condition } from '../../testing/stand-in.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { crdRule } from '../../testing/world.ts';

const widgets = (world, number, fields?, more?) =>
  chart('widgets', number, { crds: [world.crd('Widget', fields, more)] });

test('nothing is written or said again after a restart or a new version with the same CRDs', async () => {
  // Outside a pod the guard gets a new port at each start, and must register that.
  const world = await setUp({ proxied: true, guard: false });
  const noisy = {
    ...world.crd('Widget', { size: { ...integer, nullable: false, description: '', requiredd: true } }),
    status: { storedVersions: [] },
  };
  const app = (number) =>
    chart('app', number, {
      crds: [noisy, world.crd('Gadget')],
      files: { 'crds/extra.yaml': 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}' },
    });
  await world.release('app', app('1.0.0'));
  await world.event('app', 'CRDChangeRisky', /not CRDs, and they are not applied: ConfigMap\/extra/);
  await world.state('app', 'current');
  const before = await Promise.all([world.live('Widget'), world.live('Gadget'), world.events('app')]);

  await world.sidecar.stop('SIGTERM');
  world.proxy.requests.length = 0;
  await world.startSidecar();
  await world.state('app', 'current');
  await world.source('app', app('1.1.0'));
  await until('the download', () => world.files.downloads.length === 3);
  await world.settle();
  expect(world.proxy.requests.filter(({ writes, path }) => writes && !/marker|events/.test(path))).toEqual([]);
  expect(await Promise.all([world.live('Widget'), world.live('Gadget'), world.events('app')])).toEqual(before);
  expect(await world.kube.get(`/api/v1/namespaces/${world.namespace}/configmaps/extra`)).toBeUndefined();
});

test('a CRD shipped twice is applied once, and differing copies are reported', async () => {
  const world = await setUp({ proxied: true });
  const copy = (name, fields) => chart(name, '1.0.0', { crds: [world.crd('Widget', fields)] });
  await world.release(
    'app',
    chart('app', '1.0.0', { crds: [world.crd('Widget')], subcharts: [copy('same'), copy('other', { color: text })] }),
  );
  const message = await world.event('app', 'CRDChangeRisky');
  expect(message).toMatch(/app\/other\/crds\/widgets.yaml differs from the copy in app\/crds\/widgets.yaml/);
  expect(message).not.toContain('app/same');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);
  expect(world.proxy.crdWrites()).toHaveLength(1);
});

test('a large set of new CRDs needs no dry run, unless a write fails', FULL, async () => {
  const world = await setUp({ gate: true, proxied: true });
  const large = (kind, more = {}) => world.crd(kind, { ...bulk(600_000), ...more });
  const dryRuns = () =>
    world.proxy.requests.filter(({ query, path }) => query.has('dryRun') && path.endsWith(world.group));
  const ask = async (name, ...crds) => {
    await world.release(name, chart(name, '1.0.0', { crds }));
    return until('an answer', async () => [await world.ask(name)].find(({ status }) => status !== 404));
  };
  expect([(await ask('sound', large('Widget'))).status, dryRuns()]).toEqual([307, []]);

  expect((await ask('odd', large('Gadget', { size: { ...integer, units: 'cm' } }))).status).toBe(307);
  expect(fieldsOf(await world.live('Gadget'))).toContain('size');
  const invalid = { size: { type: 'nonsense' } };
  expect(await ask('invalid', large('Cog', invalid))).toMatchObject({
    status: 409,
    phrase: expect.stringContaining('the API server rejects it'),
  });
});

/** Releases a large Widget with these fields beside a small Cog, and returns the gate's answer. */
async function askForLargeSet(world, chartVersion, widgetFields, cogFields) {
  const crds = [world.crd('Widget', { ...bulk(600_000), ...widgetFields }), world.crd('Cog', cogFields)];
  await world.release('app', chart('app', chartVersion, { crds }));
  const { status } = await until('an answer', async () =>
    [await world.ask('app')].find((answer) => answer.status !== 404),
  );
  if (status === 307) await world.succeed('app', 'app', chartVersion);
  return status;
}

test('a large upgrade that only widens has no dry run, and a rejection names what was written', FULL, async () => {
  const world = await setUp({ gate: true, proxied: true, tapped: false });
  const dryRuns = () =>
    world.proxy.requests.filter(({ query, path }) => query.has('dryRun') && path.endsWith(world.group));
  const cog = { size: integer, teeth: integer };
  await askForLargeSet(world, '1.0.0', {}, { size: integer });
  expect([await askForLargeSet(world, '2.0.0', { colour: text }, cog), dryRuns()]).toEqual([307, []]);

  expect(await askForLargeSet(world, '3.0.0', { shape: text }, { ...cog, axle: { type: 'nonsense' } })).toBe(409);
  const written = `Already written, with no field removed: ${world.crdName('Widget')}.`;
  expect(await world.event('app', 'CRDChangeRefused')).toContain(written);
  expect(fieldsOf(await world.live('Widget'))).toEqual(expect.arrayContaining(['colour', 'shape']));
  expect(fieldsOf(await world.live('Cog'))).toEqual(['size', 'teeth']);
});

test('nothing of a large set is written if an object stands in the way of one CRD', FULL, async () => {
  const world = await setUp({ gate: true });
  await askForLargeSet(world, '1.0.0', {}, { size: integer, teeth: integer });
  await world.store('Cog', 'first', { teeth: 12 });
  expect(await askForLargeSet(world, '2.0.0', { shape: text }, { size: integer })).toBe(409);
  expect(await world.event('app', 'CRDChangeRefused')).toContain('No CRD was changed.');
  expect(fieldsOf(await world.live('Widget'))).not.toContain('shape');
});

test('a 64-bit default reaches the server exactly', async () => {
  const world = await setUp();
  const definition = yaml(world.crd('Widget', { size: { ...integer, format: 'int64', default: 'BIG' } })).replace(
    'BIG',
    '9223372036854775807',
  );
  await world.release('app', chart('app', '1.0.0', { crds: [definition] }));
  await world.event('app', 'CRDsApplied');
  expect((await world.kube.raw('GET', world.crdPath('Widget'))).text).toContain('"default":9223372036854775807');
});

const installers = {
  'kubectl apply': (world, old) => world.kube.kubectl(['apply', '-f', '-'], yaml(old)),
  'kubectl apply --server-side': (world, old) => world.kube.kubectl(['apply', '--server-side', '-f', '-'], yaml(old)),
  'helm install': (world, old) =>
    must('helm', ['install', 'old', world.folderOf(chart('old', '1.0.0', { crds: [old] })), '-n', world.namespace], {
      env: { KUBECONFIG: world.kube.kubeconfig, HOME: world.folder },
    }),
  'helm-controller': (world, old) => world.kube.create(old, '?fieldManager=helm-controller'),
};

testVariants(Object.keys(installers))(
  'a CRD made by %s is adopted in place, and leaves no stale field',
  async (installer) => {
    const world = await setUp();
    const names = { kind: 'Widget', plural: 'widgets', shortNames: ['wd'] };
    await installers[installer](
      world,
      world.crd('Widget', undefined, { names, metadata: { labels: { stale: 'yes' } } }),
    );
    const stored = await world.store('Widget', 'first', { size: 1 });
    const before = await world.kube.patch(world.crdPath('Widget'), { metadata: { labels: { team: 'blue' } } });

    await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }));
    await world.event('app', 'CRDsApplied', /upgraded/);
    const { metadata, spec } = await world.live('Widget');
    expect(metadata.uid).toBe(before.metadata.uid);
    expect(metadata.labels).toEqual({
      team: 'blue',
      'helm.toolkit.fluxcd.io/name': 'app',
      'helm.toolkit.fluxcd.io/namespace': world.namespace,
    });
    expect(Object.keys(metadata.annotations).sort()).toEqual([
      'flux-crds/chart',
      'flux-crds/digest',
      'helm.sh/resource-policy',
    ]);
    expect(spec.names.shortNames).toBeUndefined();
    expect(await world.stored('Widget', 'first')).toEqual(stored);
  },
);

test('an edited, replaced or deleted CRD is restored under CreateReplace', async () => {
  const world = await setUp();
  const restored = (count) =>
    until(`restore ${count}`, async () => (await world.events('app', 'CRDDriftCorrected')).length === count);
  await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }));
  await world.state('app', 'current');
  const { spec } = await world.live('Widget');

  await world.kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', { size: integer })] } });
  await restored(1);
  await world.kube.kubectl(
    ['replace', '-f', '-'],
    yaml(world.crd('Widget', { size: { ...integer, maximum: 3 }, color: text })),
  );
  await restored(2);
  expect((await world.live('Widget')).spec).toEqual(spec);
  await world.kube.delete(world.crdPath('Widget'));
  await restored(3);
  expect((await world.live('Widget')).spec).toEqual(spec);
  expect((await world.events('app')).map(({ reason }) => reason)).toEqual([
    'CRDsApplied',
    ...Array(3).fill('CRDDriftCorrected'),
  ]);
});

test('a controller that keeps undoing the repair gets a warning, not a write loop', FULL, async () => {
  const world = await setUp({ proxied: true });
  await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }));
  await world.state('app', 'current');
  const undo = () =>
    world.kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', { size: integer })] } });
  await until('the warning', async () => (await undo()) && (await world.events('app', 'CRDApplyFailed')).length > 0);
  await undo();
  const writes = world.proxy.crdWrites().length;
  await world.settle();
  expect(world.proxy.crdWrites()).toHaveLength(writes);
  expect(await world.events('app', 'CRDDriftCorrected')).toHaveLength(5);
  expect(await world.events('app', 'CRDApplyFailed')).toMatchObject([
    { message: expect.stringContaining('keeps changing') },
  ]);
});

testVariants(['changed', 'created'])(
  'a CRD that is %s between the check and the write is checked again',
  async (what) => {
    const world = await setUp({ proxied: true });
    if (what === 'changed') await world.kube.apply(world.crd('Widget'));
    world.proxy.intercept = async ({ writes, path }) => {
      if (!writes || !path.startsWith(CRDS)) return;
      world.proxy.intercept = undefined;
      await world.kube.apply(world.crd('Widget', { size: integer, late: text }));
      await world.store('Widget', 'first', { late: 'precious' });
    };
    await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }));
    await world.event('app', 'CRDChangeRefused', /v1.spec.late/);
    expect((await world.stored('Widget', 'first')).spec).toEqual({ late: 'precious' });
  },
);

testVariants(['overwritten', 'deleted'])('a CRD that is %s before it is served is written again', async (what) => {
  const world = await setUp({ proxied: true });
  const { kube, group, namespace } = world;
  const widgetsPath = `/apis/${group}/v1/namespaces/${namespace}/widgets`;
  const strictly = async () => {
    const path = `${widgetsPath}?dryRun=All&fieldValidation=Strict`;
    return (await kube.raw('POST', path, world.resource('Widget', 'first', { color: 'red' }))).status;
  };
  await kube.apply(world.crd('Widget', { size: integer }));
  world.proxy.intercept = async ({ path }) => {
    if (path !== '/apis' || world.proxy.crdWrites().length === 0) return;
    world.proxy.intercept = undefined;
    await until('our schema', async () => (await strictly()) === 201);
    if (what === 'deleted') await kube.call('DELETE', world.crdPath('Widget'));
    else await kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', { size: integer })] } });
    await until('the other', async () => (await strictly()) === (what === 'deleted' ? 404 : 400));
  };
  await world.release('app', widgets(world, '1.0.0', { size: integer, color: text }));
  await world.event('app', 'CRDDriftCorrected');
  expect(await strictly()).toBe(201);
  expect(world.sidecar.logs().filter(({ level }) => level === 'error')).toEqual([]);
});

test.for([
  ['kind', { kind: 'Widget', plural: 'others' }, /others.*KindConflict: "Widget" is already in use by widgets/, false],
  [
    'short name',
    { kind: 'Other', plural: 'others', shortNames: ['widget'] },
    /does not serve CRD others.*Conflict/,
    true,
  ],
])('a CRD whose %s is taken holds the release, and plan says so', async ([, names, cause, isCreated]) => {
  const world = await setUp({ gate: true });
  await world.kube.apply(world.crd('Widget'));
  await world.store('Widget', 'first', {});
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Other', undefined, { names })] }));
  for (let i = 0; i < 2; i++)
    expect(await world.ask('app')).toMatchObject({ status: 409, phrase: expect.stringMatching(cause) });
  expect((await world.live('Other')) !== undefined).toBe(isCreated);
  const { code, stdout } = await world.plan(`--release=${world.namespace}/app`, '-ojson');
  expect([code, JSON.parse(stdout).held]).toEqual([3, expect.stringMatching(cause)]);
});

testVariants([
  ['a new field, for an identity that cannot create the objects', { color: text }, { color: 'red' }, { color: 'red' }],
  ['a new default', { size: { ...integer, default: 7 } }, {}, { size: 7 }],
  ['a new value of an enum', { mode: { ...text, enum: ['a', 'b'] } }, { mode: 'b' }, { mode: 'b' }],
])('%s is served when the gate opens', async ([, change, given, expected]) => {
  const world = await setUp({ gate: true, args: ['--served-margin-ms=0', '--default-service-account=tenant'] });
  await world.grant('tenant', [crdRule('*')]);
  const fields = { size: integer, mode: { ...text, enum: ['a'] }, extra: object(bulk(400_000)) };
  await world.release('app', widgets(world, '1.0.0', fields));
  await until('the gate', async () => (await world.ask('app')).status === 307);
  const stored = await world.store('Widget', 'first', {});
  await world.source('app', widgets(world, '1.1.0', { ...fields, ...change }));
  await until('the gate', async () => (await world.ask('app')).status === 307);
  expect((await world.kube.patch(pathOf(stored), { spec: given })).spec).toEqual(expected);
});

test("without permission to read CRDs, the sidecar's own identity gets CRDNotCompared and runs on", async () => {
  const world = await setUp({ sidecar: false });
  const rest = {
    apiGroups: ['', 'helm.toolkit.fluxcd.io', 'source.toolkit.fluxcd.io'],
    resources: ['*'],
    verbs: ['*'],
  };
  await world.grant('sidecar', [rest]);
  await world.startSidecar({ kubeconfig: world.kubeconfig({ token: await world.token('sidecar') }) });
  await world.release('app', widgets(world, '1.0.0'), { policy: 'Create' });
  await world.event('app', 'CRDNotCompared', /Grant it get, list and watch on customresourcedefinitions/);
  await world.state('app', 'not_compared');
  await world.grant('sidecar', [rest, crdRule('*')]);
  await world.state('app', 'current');
  expect(
    (await world.events('app')).map(({ reason }) => reason).filter((reason) => reason === 'CRDNotCompared'),
  ).toHaveLength(1);
});

test('while Helm starts, the CRDs are read again only if someone changes one', FULL, async () => {
  const world = await setUp({ gate: true, proxied: true, tapped: false });
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget')] }));
  expect((await world.ask('app')).status).toBe(307);
  await world.settle();
  const reads = () => world.proxy.requests.filter(({ path }) => path === world.crdPath('Widget')).length;
  const status = { conditions: [condition('True', 'Progressing', '', 'Reconciling')] };
  await world.kube.patch(`${world.releasePath('app')}/status`, { status });

  await world.release('app', chart('app', '2.0.0', { crds: [world.crd('Widget', { size: integer, colour: text })] }));
  expect((await world.ask('app')).status).toBe(307);
  const atPass = reads();
  const attempt = { lastAttemptedGeneration: 1, lastAttemptedRevision: '2.0.0' };
  await world.kube.patch(`${world.releasePath('app')}/status`, { status: attempt });
  await world.settle();
  expect(reads()).toBe(atPass);

  await world.kube.delete(world.crdPath('Widget'));
  await world.event('app', 'CRDDriftCorrected');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['colour', 'size']);
});
