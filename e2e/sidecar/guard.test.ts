// Routes on which a value is lost past the gate. The guard stands where they all end: at an update or a deletion of a CRD.
import { expect, test } from 'vitest';
import { bulk, chart, fieldsOf, NOTE, object, text, version, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { liveFields, ownedByKustomization, paintedAfterWrite } from '../../testing/guard.ts';
import { kubeClient, pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { cli, until } from '../../testing/process.ts';
import { FLUX_BIN_DIR } from '../../testing/real-flux.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { FULL, testVariants } from '../../testing/variants.ts';
import { conversionWebhook } from '../../testing/webhook.ts';
import { crdRule, EVERYTHING } from '../../testing/world.ts';

const RED = { colour: 'red' };
const PRUNE = 'kustomize.toolkit.fluxcd.io/prune';
const UNANNOTATED = { policy: null, uninstall: { timeout: '3s' } };
const templated = (world, number, fields, ...more) =>
  chart('app', number, { templates: [NOTE, ...(fields ? [world.crd('Widget', fields)] : []), ...more] });
const painted = (world, spec = RED) => world.resource('Widget', 'painted', spec);
const annotationsOf = async (world) => (await world.live('Widget')).metadata.annotations ?? {};
const messagesOf = async (world, owner) =>
  (await world.settle(), await world.events(owner)).map(({ message }) => message);

async function deploy(world, next, options = UNANNOTATED) {
  await world.release('app', next, options);
  await world.ready('app', next.version);
}

/** A world in which a Kustomization has applied the CRD, and someone else has stored `painted`. */
async function kustomized() {
  const world = await setUp({ newSidecar: true });
  const kustomizations = kustomizationsOf(world);
  const note = { ...NOTE, metadata: world.meta('note') };
  const apply = (fields, name = 'crds') =>
    kustomizations.apply(name, [...(fields ? [world.crd('Widget', fields)] : []), note]);
  await apply(COLOURED);
  await world.store('Widget', 'painted', RED);
  return { world, kustomizations, apply };
}

/** Like `kustomized`, but the test writes the CRD itself. */
async function owned(fields = COLOURED, spec = RED, options = {}) {
  const world = await setUp({ ...options });
  const metadata = await ownedByKustomization(world);
  const crd = (next, more = {}) => world.crd('Widget', next, { ...more, metadata: { ...metadata, ...more.metadata } });
  await world.kube.apply(crd(fields));
  await world.store('Widget', 'painted', spec);
  return { world, crd };
}

async function clientOf(world, account, rules) {
  await world.grant(account, rules);
  return kubeClient(world.kubeconfig({ token: await world.token(account) }));
}

async function statusOf(world) {
  const args = [`--kubeconfig=${world.kube.kubeconfig}`, `--namespace=${world.namespace}`, '--output=json'];
  const { crds } = JSON.parse((await cli(['status', ...args])).stdout);
  return crds.find(({ name }) => name === world.crdName('Widget'));
}

test('status calls a CRD unprotected only where the guard does not cover it', async () => {
  const world = await setUp({ flux: true, newSidecar: true });
  await deploy(world, templated(world, '1.0.0', COLOURED));
  await world.store('Widget', 'painted', RED);
  expect(await statusOf(world)).toMatchObject({ state: 'ok' });
  await world.annotate('app', { 'crds.guard': 'false' });
  expect(await statusOf(world)).toMatchObject({ state: 'unprotected' });
  await world.annotate('app', { 'crds.guard': null });
  await world.sidecar.stop();
  expect(await statusOf(world)).toMatchObject({ state: 'unprotected' });
});

test('a Kustomization narrows its CRD only once nothing uses the field, and is told once', async () => {
  const { world, apply } = await kustomized();
  await apply({ ...PLAIN, shape: text });
  expect([await liveFields(world), await paintedAfterWrite(world)]).toEqual([['colour', 'shape', 'size'], RED]);
  const { resourceVersion } = (await world.live('Widget')).metadata;
  await apply({ shape: text, ...PLAIN });
  expect((await world.live('Widget')).metadata.resourceVersion).toBe(resourceVersion);
  expect(await messagesOf(world, 'crds')).toEqual([
    expect.stringMatching(/keeps spec.colour for 1 object \(\w+\/painted\).*crds.guard: "false" on this Kustomization/),
  ]);
  expect((await world.events('crds'))[0]).toMatchObject({
    reason: 'CRDKept',
    type: 'Warning',
    involvedObject: { kind: 'Kustomization' },
  });
  expect(await world.sidecar.metrics()).toContain('flux_crds_guard_kept_total{what="field"} 1');
  expect(await statusOf(world)).toMatchObject({ state: 'narrowing', message: expect.stringContaining('spec.colour') });

  await world.store('Widget', 'painted', { size: 'big' });
  await apply({ ...PLAIN, shape: text });
  expect([await liveFields(world), await annotationsOf(world)]).toEqual([['shape', 'size'], {}]);
});

test('a commit that drops a field together with its values gets no warning', async () => {
  const world = await setUp();
  const kustomizations = kustomizationsOf(world);
  await kustomizations.apply('crds', [world.crd('Widget', COLOURED), painted(world)]);
  await kustomizations.apply('crds', [world.crd('Widget', PLAIN), painted(world, { size: 'big' })]);
  expect(await messagesOf(world, 'crds')).toEqual([]);
});

const decoded = (world, number, fields) =>
  chart('app', number, {
    templates: [`{{ "${Buffer.from(yaml(world.crd('Widget', fields))).toString('base64')}" | b64dec }}`],
  });

testVariants([
  ['a templated CRD', templated, {}],
  ['one that is applied client-side', templated, { install: { serverSideApply: false } }],
  ['one under drift detection', templated, { driftDetection: { mode: 'enabled' } }],
  ['one that a template decodes, in a release with a policy', decoded, { policy: 'CreateReplace' }],
  [
    "one from crds/ under helm-controller's own CreateReplace",
    (world, number, fields) => chart('app', number, { crds: [world.crd('Widget', fields)] }),
    { install: { crds: 'CreateReplace' }, upgrade: { crds: 'CreateReplace' } },
  ],
])('the bump of %s keeps the value', async ([, make, options], { skip }) => {
  skip(Boolean(options.upgrade) && !FLUX_BIN_DIR, `${NO_REAL_FLUX}, and the stand-in never upgrades crds/`);
  const world = await setUp({ flux: true });
  await deploy(world, make(world, '1.0.0', COLOURED), { ...UNANNOTATED, ...options });
  await world.store('Widget', 'painted', RED);
  await deploy(world, make(world, '2.0.0', PLAIN), { ...UNANNOTATED, ...options });
  await world.event('app', 'CRDKept', /spec.colour/);
  const { generation } = (await world.live('Widget')).metadata;
  await world.reconcile('app');
  expect([await paintedAfterWrite(world), (await world.live('Widget')).metadata.generation]).toEqual([RED, generation]);
  expect(await world.events('app', 'CRDKept')).toHaveLength(1);
});

test('an operator that replaces the CRD by an older copy in a loop loses nothing, and is not fought', async () => {
  const { world } = await owned();
  const replace = async () => {
    const { resourceVersion } = (await world.live('Widget')).metadata;
    const older = world.crd('Widget', PLAIN, { metadata: { resourceVersion } });
    return (await world.kube.call('PUT', `${world.crdPath('Widget')}?fieldManager=operator`, older)).metadata
      .resourceVersion;
  };
  const first = await replace();
  expect([await replace(), await replace(), await paintedAfterWrite(world)]).toEqual([first, first, RED]);
});

test("a dry run under Helm's name reaches the guard only once a field has been kept", async () => {
  const { world, crd } = await owned();
  const narrow = async (query) => {
    const path = `${world.crdPath('Widget')}?fieldManager=helm-controller&force=true${query}`;
    return fieldsOf(await world.kube.call('PATCH', path, crd(PLAIN), 'application/apply-patch+yaml'));
  };
  expect(await narrow('&dryRun=All')).toEqual(['size']);
  expect(await narrow('')).toEqual(['colour', 'size']);
  expect(await narrow('&dryRun=All')).toEqual(['colour', 'size']);
});

test('a dry run shows what would be kept, and leaves no trace', async () => {
  const { world, crd } = await owned();
  const path = `${world.crdPath('Widget')}?dryRun=All`;
  const answer = await world.kube.call(
    'PATCH',
    `${path}&fieldManager=test`,
    crd(PLAIN),
    'application/apply-patch+yaml',
  );
  expect(answer.spec.versions).toEqual(crd(COLOURED).spec.versions);
  expect((await world.kube.raw('DELETE', path)).status).toBe(403);
  expect([await messagesOf(world, 'crds'), await annotationsOf(world)]).toEqual([[], {}]);
});

test("an event names no object outside its owner's namespace", async () => {
  const { world, crd } = await owned(COLOURED, { size: 'big' });
  const elsewhere = { ...painted(world), metadata: { namespace: 'default', name: `${world.namespace}-secret` } };
  await world.kube.apply(elsewhere);
  await world.kube.apply(crd(PLAIN));
  expect(await world.event('crds', 'CRDKept')).toContain('keeps spec.colour for 1 object.');
});

testVariants([
  [
    'the CRD has crds.guard: "false"',
    ({ crd }) => crd(PLAIN, { metadata: { annotations: { 'crds.guard': ' False ' } } }),
  ],
  [
    'its owner has',
    async ({ world, crd }) => {
      await world.kube.patch(kustomizationsOf(world).path('crds'), {
        metadata: { annotations: { 'crds.guard': 'false' } },
      });
      return crd(PLAIN);
    },
  ],
  [
    'its owner is gone',
    async ({ world, crd }) => (await world.kube.delete(kustomizationsOf(world).path('crds')), crd(PLAIN)),
  ],
])('the guard leaves a CRD alone if %s', async ([, arrange]) => {
  const scene = await owned();
  await scene.world.kube.apply(await arrange(scene));
  expect(await liveFields(scene.world)).toEqual(['size']);
  await scene.world.kube.delete(scene.world.crdPath('Widget'));
});

test('crds.force switches the guard off for its chart version, and the loss leaves a record', async () => {
  const world = await setUp({ flux: true });
  const forced = { ...UNANNOTATED, annotations: { 'crds.force': '3.0.0' } };
  await deploy(world, templated(world, '1.0.0', COLOURED), forced);
  await world.store('Widget', 'painted', RED);
  await deploy(world, templated(world, '2.0.0', PLAIN), forced);
  expect(await liveFields(world)).toEqual(['colour', 'size']);
  await deploy(world, templated(world, '3.0.0', { ...PLAIN, shape: text }), forced);
  expect(await liveFields(world)).toEqual(['shape', 'size']);
  await world.event('app', 'CRDChangeRisky', /loses spec.colour for 1 object.*crds.force/);
});

test('a CRD that would be too large with the kept fields preserves them as unknown ones', FULL, async () => {
  const large = (name) => ({ [name]: object(bulk(1_000_000)) });
  const spec = { before: { group0: { field0: 'kept' } } };
  const { world, crd } = await owned(large('before'), spec);
  await world.kube.apply(crd(large('after')));
  await world.settle();
  expect([await liveFields(world), await paintedAfterWrite(world)]).toEqual([['after'], spec]);
});

test('objects that cannot be read in time keep every field, and the next request has the answer', FULL, async () => {
  const { world, crd } = await owned();
  let delayMs = 0;
  const hook = await conversionWebhook(world, (spec) => new Promise((resolve) => setTimeout(resolve, delayMs, spec)));
  await hook.start();
  const converted = (fields) =>
    crd(
      {},
      { conversion: hook.conversion, versions: [version('v1', fields), version('v2', fields, { storage: false })] },
    );
  await world.kube.apply(converted({ ...COLOURED, unused: text, late: text }));
  await until('the webhook', () => world.stored('Widget', 'painted', 'v2'));
  delayMs = 7000;
  await world.kube.apply(converted({ ...PLAIN, late: text }));
  expect(await liveFields(world)).toEqual(['colour', 'late', 'size', 'unused']);
  await world.event('crds', 'CRDKept', /keeps spec.colour for 1 object/);
  await world.kube.apply(converted({ ...PLAIN, late: text }));
  expect(await liveFields(world)).toEqual(['colour', 'late', 'size']);

  // A value that is set after a slow check overtakes its result.
  await world.kube.call(
    'PATCH',
    `${world.crdPath('Widget')}?dryRun=All&fieldManager=test`,
    converted(PLAIN),
    'application/apply-patch+yaml',
  );
  await new Promise((resolve) => setTimeout(resolve, 2 * delayMs));
  delayMs = 0;
  await world.store('Widget', 'painted', { ...RED, late: 'set' });
  await world.kube.apply(converted(PLAIN));
  expect(await paintedAfterWrite(world)).toEqual({ ...RED, late: 'set' });
});

test('a CRD that leaves Git stays for its objects, and Flux may prune it again once it is back', async () => {
  const { world, apply } = await kustomized();
  await apply(undefined);
  expect(await paintedAfterWrite(world)).toEqual(RED);
  expect(await messagesOf(world, 'crds')).toEqual([
    expect.stringMatching(/was not deleted, because 1 object \(\w+\/painted\)/),
  ]);
  expect(await annotationsOf(world)).toMatchObject({ [PRUNE]: 'disabled' });
  expect(await statusOf(world)).toMatchObject({ state: 'orphaned' });

  await apply(COLOURED);
  expect(await annotationsOf(world)).toEqual({});
  await world.kube.delete(pathOf(painted(world)));
  await apply(undefined);
  await until('the CRD to go', async () => !(await world.live('Widget')));
});

test('a Kustomization that is renamed goes, and its successor has the CRD with its objects', async () => {
  const { world, kustomizations, apply } = await kustomized();
  await kustomizations.delete('crds');
  await apply(COLOURED, 'renamed');
  expect([await paintedAfterWrite(world), await annotationsOf(world)]).toEqual([RED, {}]);
});

test('a CRD goes if its objects leave in the same commit', async () => {
  const world = await setUp();
  const kustomizations = kustomizationsOf(world);
  const note = { ...NOTE, metadata: world.meta('note') };
  await kustomizations.apply('crds', [world.crd('Widget', COLOURED), painted(world), note]);
  await kustomizations.apply('crds', [note]);
  await until('the CRD to go', async () => !(await world.live('Widget')));
  expect(await messagesOf(world, 'crds')).toEqual([]);
});

test("under force, a CRD that drops a stored version stays, and the Kustomization shows the API server's error", async ({
  skip,
}) => {
  skip(!FLUX_BIN_DIR, `${NO_REAL_FLUX}, and the stand-in forces nothing`);
  const { world, kustomizations } = await kustomized();
  await kustomizations.push('crds', [world.crd('Widget', {}, { versions: [version('v2', COLOURED)] })], {
    force: true,
  });
  await until('the error', async () =>
    JSON.stringify((await world.kube.get(kustomizations.path('crds'))).status.conditions).includes(
      'status.storedVersions',
    ),
  );
  expect(await paintedAfterWrite(world)).toEqual(RED);
});

const helmRecords = (world) =>
  world.kube.list(`/api/v1/namespaces/${world.namespace}/secrets?labelSelector=owner=helm`);
async function remove(world) {
  await world.kube.delete(world.releasePath('app'));
  await until('the release to go', async () => !(await world.getRelease('app')));
  expect([await helmRecords(world), await world.kube.get(pathOf({ ...NOTE, metadata: world.meta('note') }))]).toEqual([
    [],
    undefined,
  ]);
}

testVariants([
  ['is deleted', remove],
  ['switches its CRDs off', (world) => deploy(world, templated(world, '2.0.0', undefined))],
])('a templated CRD outlives a release that %s, and can then be deleted by hand', async ([, change]) => {
  const world = await setUp({ flux: true });
  await deploy(world, templated(world, '1.0.0', COLOURED));
  await world.store('Widget', 'painted', RED);
  await change(world);
  await world.event('app', 'CRDKept', /was not deleted/);
  expect(await paintedAfterWrite(world)).toEqual(RED);
  await world.kube.delete(world.crdPath('Widget'));
  await until('the CRD to go', async () => !(await world.live('Widget')));
});

test("an uninstall does not wait for a CRD whose only object is the chart's own", async () => {
  const world = await setUp({ flux: true });
  await deploy(world, templated(world, '1.0.0', COLOURED), { policy: null });
  await deploy(world, templated(world, '2.0.0', COLOURED, painted(world)), { policy: null });
  await remove(world);
  expect([await world.live('Widget'), await world.events('app')]).toEqual([undefined, []]);
});

test('only the identity that Helm runs with gets a 404, and anyone else a 403 with the way out', async () => {
  const world = await setUp({ flux: true });
  const [tenant, admin] = [
    await clientOf(world, 'tenant', [EVERYTHING]),
    await clientOf(world, 'admin', [crdRule('*')]),
  ];
  await deploy(world, templated(world, '1.0.0', COLOURED), { ...UNANNOTATED, serviceAccountName: 'tenant' });
  await world.store('Widget', 'painted', RED);
  const path = world.crdPath('Widget');
  expect((await tenant.raw('DELETE', path)).status).toBe(404);
  const refusal = await admin.raw('DELETE', path);
  expect([refusal.status, refusal.text.includes('painted')]).toEqual([403, false]);
  const [, wayOut] = /lose them with: kubectl ([^"]+)/.exec(refusal.text);
  await admin.kubectl(wayOut.split(' '));
  await admin.delete(path);
});
