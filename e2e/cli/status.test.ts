import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  audit,
  AUDIT_ROLES,
  auditedWorld,
  commandsIn,
  deployWithFluxAlone,
  runAsPrinted,
} from '../../testing/audits.ts';
import { chart, integer, text, version } from '../../testing/charts.ts';
import { installFluxCrds, startCluster } from '../../testing/cluster.ts';
import { pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { CLI, cli, run, startCli, until } from '../../testing/process.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { condition } from '../../testing/stand-in-sources.ts';
import { FULL } from '../../testing/variants.ts';

let cluster, withoutFlux;
beforeAll(async () => {
  cluster = await startCluster({ flux: false });
  withoutFlux = await status();
  await installFluxCrds(cluster.kube);
});
afterAll(() => cluster.stop());

const WIDE = { size: integer, color: text };
const status = (...args) => cli(['status', `--kubeconfig=${cluster.kube.kubeconfig}`, ...args]);

/** Returns the JSON of the world's CRDs, by their plurals. */
async function crdsOf({ group }, ...args) {
  const { code, stdout, stderr } = await status('-o', 'json', ...args);
  expect([code, stderr]).toEqual([0, '']);
  const ours = JSON.parse(stdout).crds.filter(({ name }) => name.endsWith(group));
  return Object.fromEntries(ours.map((crd) => [crd.name.split('.')[0], crd]));
}
const statesOf = async (...args) =>
  Object.fromEntries(Object.entries(await crdsOf(...args)).map(([plural, { state }]) => [plural, state]));

test('a cluster without Flux has no CRDs, and a name that no CRD has is an error', async () => {
  expect(withoutFlux).toEqual({ code: 0, stdout: '', stderr: 'flux-crds: there is no CRD in this cluster\n' });
  expect(await status('typos')).toEqual({
    code: 2,
    stdout: '',
    stderr: 'flux-crds: there is no CRD typos in this cluster\n',
  });
});

test('each CRD has a line with its owner and state, and a named one is shown in full', async () => {
  const world = await auditedWorld(cluster.kube, { flux: true, gate: true, sidecar: true });
  const { namespace, kube } = world;
  const gadget = world.crd('Gadget');
  const old = chart('old', '1.0.0', { crds: [world.crd('Relic')] });
  await world.publish(old);
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', WIDE), gadget] }));
  await world.release('old', old);
  await Promise.all([world.ready('app'), world.ready('old')]);
  await world.store('Relic', 'painted', { size: 1 });
  await kube.delete(world.releasePath('old'));
  await kustomizationsOf(world).apply('shop', [world.crd('Cart'), world.resource('Widget', 'red', { color: 'red' })]);
  await world.release('app', chart('app', '2.0.0', { crds: [world.crd('Widget', { color: integer }), gadget] }));
  await world.notReady('app', /409 flux-crds/);
  await until('old to be gone', async () => !(await world.getRelease('old')));

  const app = { kind: 'HelmRelease', name: `${namespace}/app` };
  const crds = await crdsOf(world);
  expect(Object.keys(crds)).toEqual(['widgets', 'relics', 'carts', 'gadgets']);
  expect(crds.widgets).toEqual({
    name: world.crdName('Widget'),
    owner: app,
    shippedBy: [app],
    chart: 'app@1.0.0',
    versions: { served: ['v1'], storage: 'v1', stored: ['v1'] },
    objects: 1,
    state: 'held',
    message: expect.stringMatching(/v1.spec.color changes type.*Ways out: .*crds.force: "2.0.0"/),
  });
  expect(crds.relics).toMatchObject({ owner: null, shippedBy: [], chart: 'old@1.0.0', objects: 1, state: 'orphaned' });
  expect(crds.carts).toMatchObject({ owner: { kind: 'Kustomization', name: `${namespace}/shop` }, state: 'ok' });
  expect(crds.gadgets).toMatchObject({ owner: app, objects: 0, state: 'ok', message: '' });

  // The audit's role cannot read Helm's record, and the source has the chart that was refused.
  await world.grant('reader', AUDIT_ROLES[0].rules);
  const asReader = `--kubeconfig=${world.kubeconfig({ token: await world.token('reader') })}`;
  const seenByReader = JSON.parse((await status('-o', 'json', world.crdName('Widget'), asReader)).stdout).crds;
  expect(seenByReader).toMatchObject([{ chart: 'app@1.0.0', state: 'held' }]);

  const { stdout } = await status();
  const lines = stdout.split('\n');
  const whole = [world.crdName('Widget'), `HelmRelease/${namespace}/app`, 'app@1.0.0', 'v1', '1', 'held'];
  expect(lines[1].split(/ +/)).toEqual(whole);
  expect(stdout).toContain('helmreleases');
  expect((await status('-n', namespace)).stdout).not.toContain('helmreleases');

  const details = (await status('widgets')).stdout.replace(/\s+/g, ' ');
  expect(details).toContain(
    `Shipped by: HelmRelease ${namespace}/app, in crds/ of app@1.0.0. Removing it keeps the CRD`,
  );
  expect(details).toContain(`Used by: Kustomization ${namespace}/shop, in v1 (1 object)`);
  expect(details).toContain('Ways out: revert the chart');

  const { code, found, others } = await audit(kube.kubeconfig);
  expect([code, found, others]).toEqual([1, { app: ['held'] }, ['orphaned relics']]);
});

test('whatever fails for lack of a field, a version or a kind is named, until the cluster has that', async () => {
  const world = await auditedWorld(cluster.kube, { flux: true });
  const { namespace, kube, group } = world;
  const kustomizations = kustomizationsOf(world);
  const red = world.resource('Widget', 'red', { color: 'red' });
  await kube.apply(world.crd('Widget', WIDE));
  await kustomizations.apply('field', [red]);
  await kube.apply(world.crd('Widget'));
  await kustomizations.fail('field', { ...red, spec: { color: 'blue' } });
  await kustomizations.fail('version', world.resource('Widget', 'next', {}, 'v2'));
  await kustomizations.fail('kind', world.resource('Gadget', 'first', {}));
  await world.release('app', chart('app', '1.0.0', { templates: [world.resource('Gadget', 'own', {})] }), {
    policy: null,
  });
  await world.notReady('app', /no matches for kind/);

  const failures = async () => (await status('-n', namespace)).stdout.match(/.* fails, .*/g);
  expect(await failures()).toEqual([
    `HelmRelease ${namespace}/app fails, because the cluster has no CRD for Gadget in ${group}/v1.`,
    `Kustomization ${namespace}/field fails, because the CRD of Widget has no spec.color in ${group}/v1.`,
    `Kustomization ${namespace}/kind fails, because the cluster has no CRD for Gadget in ${group}/v1.`,
    `Kustomization ${namespace}/version fails, because the CRD of Widget does not serve ${group}/v2.`,
  ]);
  expect(await statesOf(world)).toEqual({ widgets: 'failing' });
  const { code, all } = await audit(kube.kubeconfig);
  expect([code, all.map(({ kind }) => kind)]).toEqual([1, Array(4).fill('failing')]);

  await Promise.all([kube.apply(world.crd('Widget', WIDE)), kube.apply(world.crd('Gadget'))]);
  expect(await failures()).toEqual([expect.stringContaining('/version fails')]);
});

test("an error that names only a kind is matched with the Kustomization's inventory and the cluster's CRDs", async () => {
  const world = await auditedWorld(cluster.kube);
  const { namespace, kube, group } = world;
  const versions = [version('v1', WIDE), version('v1beta1', { size: integer }, { storage: false, served: false })];
  await kube.apply(world.crd('Widget', {}, { versions }));
  await kube.established(world.crdName('Widget'));
  const notFound = (kind) => `${kind}/a/b not found: the server could not find the requested resource`;
  const failures = {
    field: ['v1', 'Widget/a/b dry-run failed: .spec.color: field not declared in schema'],
    'field-is-back': ['v1', 'Widget/a/b dry-run failed: .spec.size: field not declared in schema'],
    kind: ['v1', notFound('Gadget')],
    version: ['v1beta1', notFound('Widget')],
    'version-is-back': ['v1', notFound('Widget')],
  };
  for (const [name, [v, message]] of Object.entries(failures)) {
    const spec = { interval: '1h', prune: true, sourceRef: { kind: 'GitRepository', name } };
    const kustomization = {
      apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
      kind: 'Kustomization',
      metadata: world.meta(name),
    };
    await kube.apply({ ...kustomization, spec });
    const conditions = [condition('False', 'ReconciliationFailed', message)];
    const inventory = { entries: [{ id: `a_b_${group}_Widget`, v }] };
    await kube.patch(`${pathOf(kustomization)}/status`, { status: { conditions, inventory } });
  }
  expect((await status('-n', namespace)).stdout.match(/[\w-]+ fails, .*/g)).toEqual([
    `field fails, because the CRD of Widget has no spec.color in ${group}/v1beta1, which an object's managedFields still name.`,
    'kind fails, because the cluster has no CRD for Gadget.',
    `version fails, because the CRD of Widget does not serve ${group}/v1beta1.`,
  ]);
});

test(
  "Flux's own errors that name no API group are found, and the printed migration ends them",
  FULL,
  async ({ skip }) => {
    skip(!process.env.FLUX_BIN_DIR, NO_REAL_FLUX);
    const world = await auditedWorld(cluster.kube, { flux: true });
    const { namespace, kube, group } = world;
    const kustomizations = kustomizationsOf(world);
    const defaulted = { size: integer, color: { ...text, default: 'red' } };
    const served = (kind, ...versions) => kube.apply(world.crd(kind, {}, { versions }));
    const old = version('v1beta1', { size: integer }, { storage: false });
    await Promise.all(['Widget', 'Gadget'].map((kind) => served(kind, old, version('v1', { size: integer }))));
    const [widget, gadget] = ['Widget', 'Gadget'].map((kind) => world.resource(kind, 'first', { size: 1 }, 'v1beta1'));
    await kustomizations.apply('defaulted', [widget]);
    await kustomizations.apply('unserved', [gadget]);
    await deployWithFluxAlone(
      world,
      'app',
      chart('app', '1.0.0', { templates: [{ ...widget, metadata: world.meta('own') }] }),
    );

    await served('Widget', old, version('v1', defaulted));
    await served('Gadget', { ...old, served: false }, version('v1', WIDE));
    await until('the default', async () => (await world.stored('Widget', 'first')).spec.color);
    await until('the retirement', async () => !(await world.stored('Gadget', 'first', 'v1beta1')));
    const moved = world.resource('Widget', 'first', { size: 2 });
    await kustomizations.fail('defaulted', moved);
    await kustomizations.fail('unserved', { ...gadget, spec: { size: 2 } });
    await world.release('app', chart('app', '2.0.0', { templates: [{ ...moved, metadata: world.meta('own') }] }), {
      policy: null,
    });
    await world.notReady('app', /UpgradeFailed/);

    const inManagedFields = `the CRD of Widget has no spec.color in ${group}/v1beta1, which an object's managedFields still name.`;
    expect((await status('-n', namespace)).stdout.match(/.* fails, .*/g)).toEqual([
      `HelmRelease ${namespace}/app fails, because ${inManagedFields}`,
      `Kustomization ${namespace}/defaulted fails, because ${inManagedFields}`,
      `Kustomization ${namespace}/unserved fails, because the CRD of Gadget does not serve ${group}/v1beta1.`,
    ]);
    const { stdout } = await cli(['audit', `--kubeconfig=${kube.kubeconfig}`]);
    const [migrate, reset] = commandsIn(stdout)
      .find((command) => command.includes('--reset'))
      .split(' && ');
    expect(reset).toBe(`flux reconcile helmrelease app -n ${namespace} --reset`);
    await runAsPrinted(world, `${migrate} --storage-wait-ms=0`);
    await kustomizations.apply('defaulted', [moved]);
  },
);

test('only a terminal without NO_COLOR gets colour', FULL, async () => {
  const onTerminal = (NO_COLOR) => {
    const terminal = '--import=data:text/javascript,process.stdout.isTTY=true';
    return run(process.execPath, [terminal, CLI, 'status', `--kubeconfig=${cluster.kube.kubeconfig}`], {
      env: { NO_COLOR },
    });
  };
  const piped = await cli(['status', `--kubeconfig=${cluster.kube.kubeconfig}`], { env: { NO_COLOR: '' } });
  expect((await onTerminal('')).stdout).toContain('\x1b[32mok\x1b[39m');
  expect((await onTerminal('1')).stdout).toBe(piped.stdout);
  expect(piped.stdout).not.toContain('\x1b');
});

test('a chart is downloaded only for a CRD that is not in the record of its release', FULL, async () => {
  const world = await auditedWorld(cluster.kube, { flux: true, proxied: true });
  const umbrella = (name, kind) =>
    chart(name, '1.0.0', {
      dependencies: [{ name: 'sub', version: '1.0.0' }],
      subcharts: [chart('sub', '1.0.0', { crds: [world.crd(kind)] })],
    });
  const label = (kind, name) => {
    const labels = { 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': world.namespace };
    return world.kube.patch(world.crdPath(kind), { metadata: { labels } });
  };
  await deployWithFluxAlone(world, 'plain', chart('plain', '1.0.0', { crds: [world.crd('Widget')] }));
  await deployWithFluxAlone(
    world,
    'plain',
    chart('plain', '1.1.0', { crds: [world.crd('Widget', WIDE), world.crd('New')] }),
  );
  await deployWithFluxAlone(world, 'templated', chart('templated', '1.0.0', { templates: [world.crd('Alpha')] }));
  await deployWithFluxAlone(world, 'umbrella', umbrella('umbrella', 'Nested'));
  await Promise.all([label('Widget', 'plain'), label('Nested', 'umbrella'), world.store('Alpha', 'mine', {})]);
  const sourcesAsked = async (...args) => {
    world.proxy.requests.length = 0;
    const states = await statesOf(world, `--kubeconfig=${world.kubeconfig()}`, ...args);
    expect(world.proxy.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
    const sources = world.proxy.requests.flatMap(({ path }) => /helmcharts\/.*-(\w+)$/.exec(path)?.[1] ?? []);
    return [states, sources];
  };
  const states = { alphas: 'unprotected', widgets: 'outdated', news: 'missing', nesteds: 'ok' };
  expect(await sourcesAsked()).toEqual([states, ['umbrella']]);

  // The labels name a release that is gone, so the CRD seems orphaned until the subchart has been read.
  await label('Nested', 'gone');
  expect(await sourcesAsked()).toEqual([states, ['umbrella']]);
  expect(await sourcesAsked('widgets')).toEqual([{ widgets: 'outdated' }, ['umbrella']]);
});

test(
  'a CRD is narrowing while an object uses a dropped field, and migrating while its storage moves',
  FULL,
  async () => {
    const world = await auditedWorld(cluster.kube, { flux: true, gate: true, sidecar: true });
    const own = (spec) => world.resource('Widget', 'own', spec);
    await world.release(
      'app',
      chart('app', '1.0.0', { crds: [world.crd('Widget', WIDE)], templates: [own({ color: 'red' })] }),
    );
    await world.ready('app');
    await world.release(
      'app',
      chart('app', '2.0.0', { crds: [world.crd('Widget')], templates: [own({ color: 'red' })] }),
    );
    await world.ready('app', '2.0.0');
    await world.event('app', 'CRDChangeRefused');
    expect((await crdsOf(world)).widgets).toMatchObject({
      state: 'narrowing',
      message: expect.stringContaining('plan --release'),
    });
    await world.kube.patch(`/apis/${world.group}/v1/namespaces/${world.namespace}/widgets/own`, {
      spec: { color: null },
    });
    await until('the narrowing', async () => (await statesOf(world)).widgets === 'ok');

    await world.kube.apply(
      world.crd('Gadget', {}, { versions: [version('v1', WIDE), version('v2', WIDE, { storage: false })] }),
    );
    await world.store('Gadget', 'first', { size: 1 });
    const migrate = ['migrate', world.crdName('Gadget'), '--to=v2', `--kubeconfig=${world.kube.kubeconfig}`];
    world.own(startCli(migrate));
    await until('the migration', async () => (await statesOf(world)).gadgets === 'migrating');
  },
);

test('objects are counted beyond the first page, and a count that is not allowed is null', FULL, async () => {
  const world = await auditedWorld(cluster.kube);
  await world.kube.apply(world.crd('Widget'));
  for (let i = 0; i < 45; i++) await world.store('Widget', `w${String(i).padStart(2, '0')}`, { size: i });
  await world.kube.apply(world.crd('Widget', { size: { ...integer, maximum: 43 } }));
  expect((await crdsOf(world)).widgets).toMatchObject({ owner: null, objects: 45, state: 'ok' });
  expect((await crdsOf(world, world.crdName('Widget'))).widgets).toMatchObject({ objects: 45, state: 'invalid' });

  await world.grant('reader', AUDIT_ROLES[0].rules);
  const asReader = `--kubeconfig=${world.kubeconfig({ token: await world.token('reader') })}`;
  expect((await crdsOf(world, asReader)).widgets).toMatchObject({ objects: null, state: 'not-compared' });
});
