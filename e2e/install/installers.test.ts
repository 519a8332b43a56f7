import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { manifests } from '../../scripts/manifests.ts';
import { chart, integer, text, writeFolder, yaml } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { setUp } from '../../testing/fixture.ts';
import {
  admitted,
  apply,
  bootstrap,
  documented,
  gateVariables,
  HELM_CONTROLLER,
  helmTemplate,
  isHelmController,
  jsonPatch,
  kustomize,
  realOperator,
  SHARDED,
  shardedBootstrap,
  shipped,
  smallChart,
  SOURCES,
} from '../../testing/installs.ts';
import { pathOf } from '../../testing/kube.ts';
import { must, scratch, until } from '../../testing/process.ts';
import { NO_SOURCES } from '../../testing/skips.ts';
import { rule } from '../../testing/world.ts';

const root = scratch();
let cluster;
let folders = 0;
const folder = () => join(root, `${folders++}`);
beforeAll(async () => void (cluster = await startCluster()));
afterAll(async () => {
  await cluster?.stop();
  rmSync(root, { recursive: true });
});

const POD = '/spec/template/spec';
const IMAGE = 'registry.example.com/platform/flux-crds:0.1.0';
const CONTAINER = load(shipped('config/sidecar/deployment.yaml')).spec.template.spec.initContainers[0];
const INSTANCE = load(shipped('config/flux-operator/flux-instance.yaml'));
const OVERRIDE = load(shipped('config/terraform/kustomization-override.yaml'));
const OURS = INSTANCE.spec.kustomize.patches;
const BOTH = ['helm-controller', 'helm-controller-shard1'];
const MEMORY = { name: 'temp', emptyDir: { medium: 'Memory' } };
/** Flux Operator's manual replaces the manager's volume by its index. */
const IN_MEMORY = jsonPatch(HELM_CONTROLLER, { op: 'replace', path: `${POD}/volumes/0`, value: MEMORY });

/** Checks that these Deployments and no others have the sidecar, and returns them. */
function withSidecar(objects, names, differences = {}) {
  const found = objects.filter(({ kind, spec }) => kind === 'Deployment' && yaml(spec).includes('flux-crds'));
  expect(found.map(({ metadata }) => metadata.name).sort()).toEqual(names);
  const { matchLabels } = load(shipped('config/monitoring/pod-monitor.yaml')).spec.selector;
  for (const { metadata, spec } of found.map(({ spec }) => spec.template)) {
    expect(spec.initContainers).toEqual([{ ...CONTAINER, image: IMAGE, ...differences }]);
    expect(spec.containers.map(({ name }) => name)).toEqual(['manager']);
    expect(spec.volumes.map(({ name }) => name)).toEqual(['temp', 'flux-crds-tmp']);
    expect(gateVariables(spec).map(({ value }) => value)).toEqual(['127.0.0.1:9441', '127.0.0.1:9441']);
    expect(metadata.labels).toMatchObject(matchLabels);
  }
  return found;
}

test('the derived files are what scripts/manifests.ts writes', async () => {
  for (const [path, text] of Object.entries(await manifests())) expect(shipped(path), path).toBe(text);
});

const documentedBootstrap = {
  ...load(documented('flux bootstrap').replace('../../../vendor/flux-crds/', '')),
  resources: SHARDED,
};

test.for([
  ['flux bootstrap', { ...documentedBootstrap, patches: [IN_MEMORY] }],
  [
    'Terraform',
    { ...OVERRIDE, resources: [...OVERRIDE.resources, 'shard1'], patches: [IN_MEMORY, ...OVERRIDE.patches] },
  ],
  ['Flux Operator', { resources: SHARDED, patches: [...OURS, IN_MEMORY] }],
])("%s: each shard gets a sidecar, and a patch by index finds the manager's volume", async ([, kustomization]) => {
  for (const deployment of withSidecar(await bootstrap(folder(), kustomization), BOTH))
    expect((await admitted(cluster.kube, deployment)).volumes[0]).toEqual(MEMORY);
});

test("Terraform: the override builds over the empty files of the provider's first commit", async () => {
  expect(OVERRIDE.resources).toEqual(['gotk-components.yaml', 'gotk-sync.yaml']);
  const empty = { 'gotk-components.yaml': '', 'gotk-sync.yaml': '' };
  expect(await kustomize(writeFolder(folder(), empty), OVERRIDE)).toEqual([]);
});

test('kustomize/sidecar-no-gate reaches each shard, and is monitored', async () => {
  const built = await bootstrap(folder(), { resources: SHARDED, components: ['kustomize/sidecar-no-gate'] });
  const metadata = { labels: load(shipped('config/monitoring/pod-monitor.yaml')).spec.selector.matchLabels };
  const spec = { containers: [{ name: 'manager' }, { name: 'flux-crds', ports: CONTAINER.ports }] };
  expect(built.filter(isHelmController).map(({ spec }) => spec.template)).toMatchObject(
    BOTH.map(() => ({ metadata, spec })),
  );
});

test('the documented patch gives each sidecar a variable', async () => {
  const built = await bootstrap(folder(), { ...documentedBootstrap, ...load(documented('Proxies and a new cluster')) });
  withSidecar(built, BOTH, { env: [{ name: 'KUBERNETES_SERVICE_HOST', value: '10.0.0.1' }, ...CONTAINER.env] });
});

const OPEN = { ...CONTAINER.securityContext, runAsNonRoot: undefined, seccompProfile: undefined };

describe('on OpenShift the user and the seccomp profile are left open', () => {
  test.for([
    ['sidecar', 'initContainers'],
    ['sidecar-no-gate', 'containers'],
  ])('kustomize/%s with the documented patch', async ([component, list]) => {
    const ordinary = (text) => text.replace(/( *)initContainers:/, '$1containers:\n$1  - name: manager');
    const patches = load(list === 'containers' ? ordinary(documented('OpenShift')) : documented('OpenShift'));
    const built = await bootstrap(folder(), { resources: SHARDED, components: [`kustomize/${component}`], ...patches });
    const pods = built.filter(isHelmController).map(({ spec }) => spec.template.spec);
    const sidecars = pods.map((pod) => pod[list].find(({ name }) => name === 'flux-crds'));
    expect(sidecars.map(({ securityContext }) => securityContext)).toEqual([OPEN, OPEN]);
    expect(pods.map(({ containers }) => containers[0].name)).toEqual(['manager', 'manager']);
  });

  test.for([
    ['Flux Operator', OURS],
    ['Terraform', OVERRIDE.patches],
  ])('%s follows the manager', async ([, patches]) => {
    const remove = (key) => ({ op: 'remove', path: `${POD}/containers/0/securityContext/${key}` });
    const profile = jsonPatch(HELM_CONTROLLER, remove('runAsNonRoot'), remove('seccompProfile'));
    const built = await bootstrap(folder(), { resources: SHARDED, patches: [profile, ...patches] });
    withSidecar(built, BOTH, { securityContext: OPEN });
  });
});

describe("Flux Operator's own manifests", () => {
  test.for(
    ['v2.3.0', 'v2.6.4', 'v2.9.4'].flatMap((version) => [
      [version, ['profileClusterSizeLarge']],
      [version, ['profileClusterTypeOpenShift', 'profileClusterSizeSmall', 'profileClusterMultitenant']],
    ]),
  )('%s with shards and %j', async ([version, profiles], { skip }) => {
    skip(!SOURCES, NO_SOURCES);
    const built = await realOperator(folder(), { version, profiles, patches: [IN_MEMORY, ...OURS] });
    if (profiles.includes('profileClusterTypeOpenShift')) withSidecar(built, BOTH, { securityContext: OPEN });
    else for (const deployment of withSidecar(built, BOTH)) await admitted(cluster.kube, deployment);
  });

  test('its CRD accepts the FluxInstance', async ({ skip }) => {
    skip(!SOURCES, NO_SOURCES);
    const path = join(SOURCES, 'flux-operator/config/crd/bases/fluxcd.controlplane.io_fluxinstances.yaml');
    const { metadata } = await cluster.kube.apply(load(readFileSync(path, 'utf8')));
    await cluster.kube.established(metadata.name);
    await cluster.kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'flux-system' } });
    expect((await cluster.kube.apply(INSTANCE)).spec.kustomize.patches).toEqual(OURS);
  });
});

test('the documented command takes the sidecar out of each shard, and the next hands them back', async () => {
  const { kube } = cluster;
  const built = await shardedBootstrap(folder());
  await apply(
    kube,
    built.filter(({ kind }) => ['Namespace', 'Deployment'].includes(kind)),
  );
  const [out, back] = shipped('docs/troubleshooting.md').matchAll(/```sh\n(.*?)```/gs);
  async function after([, command]) {
    await must('sh', ['-c', command], { env: { KUBECONFIG: kube.kubeconfig, KUBECACHEDIR: root } });
    return kube.list('/apis/apps/v1/namespaces/flux-system/deployments');
  }
  const disabled = (deployments) =>
    deployments
      .filter(({ metadata }) => metadata.annotations?.['kustomize.toolkit.fluxcd.io/reconcile'] === 'disabled')
      .map(({ metadata }) => metadata.name);

  const ofGuard = [
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'flux-crds' },
    },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'flux-crds', namespace: 'flux-system' } },
  ];
  await apply(kube, ofGuard);

  const deployments = await after(out);
  expect(await Promise.all(ofGuard.map((object) => kube.get(pathOf(object))))).toEqual([undefined, undefined]);
  expect(disabled(deployments)).toEqual(BOTH);
  for (const { spec } of deployments.map(({ spec }) => spec.template))
    expect([spec.initContainers, gateVariables(spec)]).toEqual([undefined, []]);
  expect(disabled(await after(back))).toEqual([]);
});

describe('the community Helm chart', () => {
  const real = SOURCES && join(SOURCES, 'helm-charts/charts/flux2');

  test.for([[[]], [['distro.openshift=true']]])('with %j has the sidecar', async ([values], { skip }) => {
    skip(!SOURCES, NO_SOURCES);
    const [deployment] = withSidecar(await helmTemplate(real, 'gitops', ...values), ['helm-controller']);
    const { initContainers, containers } = await admitted(cluster.kube, deployment);
    if (values.length > 0) expect(initContainers[0].securityContext).toEqual(containers[0].securityContext);
  });

  test('without cluster-admin, the shipped roles are all that the sidecar and a tenant need', async () => {
    const { kube } = cluster;
    const world = await setUp({ gate: true, sidecar: false, env: { POD_NAME: 'flux' } }, kube);
    const { namespace } = world;
    const locked = [
      'multitenancy.enabled=true',
      'multitenancy.privileged=false',
      'notificationController.create=false',
    ];
    const objects = await helmTemplate(real ?? (await smallChart(folder())), namespace, ...locked);
    const [{ spec }] = withSidecar(objects, ['helm-controller']);
    const isOurs = ({ metadata }) => metadata.name === 'flux-crds-sidecar';
    const grants = objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind));
    await apply(
      kube,
      grants.filter((object) => !isOurs(object)),
      namespace,
    );
    const pod = { ...spec.template.spec, priorityClassName: undefined };
    await kube.create({ apiVersion: 'v1', kind: 'Pod', metadata: world.meta('flux'), spec: pod });
    const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', spec: { holderIdentity: 'flux_1' } };
    await kube.create({ ...lease, metadata: world.meta('helm-controller-leader-election') });
    const [tenant] = loadAll(shipped('config/rbac/tenant.yaml'));
    await world.grant('default', [...tenant.rules, rule(world.group, ['widgets'], ['list'])]);

    await world.startSidecar({ kubeconfig: world.kubeconfig({ token: await world.token('helm-controller') }) });
    const widgets = (version, fields) => chart('app', version, { crds: [world.crd('Widget', fields)] });
    await world.release('app', widgets('1.0.0', { size: integer }));
    expect((await world.ask('app')).phrase).toMatch(/flags cannot be read/);

    await apply(kube, grants.filter(isOurs), namespace);
    await until('the wake-up', () => world.requestedAt('app'));
    expect((await world.ask('app')).status).toBe(307);
    await world.event('app', 'CRDsApplied', /created/);
    await world.succeed('app', 'app', '1.0.0');
    await kube.delete(world.crdPath('Widget'));
    await world.event('app', 'CRDDriftCorrected');
    await world.store('Widget', 'first', { size: 1 });
    await world.source('app', widgets('2.0.0', { color: text }));
    await until('the hold', async () => /size would be dropped/.test((await world.ask('app')).phrase));
    expect(await world.sidecar.metrics()).not.toMatch(/^flux_crds_watch_up.* 0$/m);
  });
});
