import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { chart, crd, hasRealCharts, NO_REAL_CHARTS, NOTE, realChart, writeFolder, yaml } from '../../testing/charts.ts';
import { fluxManifests, startCluster } from '../../testing/cluster.ts';
import { admitted, apply, gateVariables, isHelmController } from '../../testing/installs.ts';
import { cli, must, ROOT, scratch } from '../../testing/process.ts';
import { describeVariants, FULL } from '../../testing/variants.ts';

const folder = scratch();
const DEPLOYMENT = '/apis/apps/v1/namespaces/flux-system/deployments/helm-controller';
let cluster, stock;

beforeAll(async () => {
  for (const name of ['kustomize', 'config']) cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  const manifests = await fluxManifests();
  for (const where of ['.', 'kustomize/example/clusters/production/flux-system'])
    writeFileSync(join(folder, where, 'gotk-components.yaml'), manifests);
  stock = loadAll(manifests).filter(Boolean);
  cluster = await startCluster();
});
afterAll(async () => {
  await cluster?.stop();
  rmSync(folder, { recursive: true });
});

async function build(kustomization) {
  if (typeof kustomization !== 'string') writeFileSync(join(folder, 'kustomization.yaml'), yaml(kustomization));
  return loadAll(
    await must('kustomize', ['build', join(folder, typeof kustomization === 'string' ? kustomization : '.')]),
  );
}
const overFlux = (component) => build({ resources: ['gotk-components.yaml'], components: [`kustomize/${component}`] });

async function podOf(objects) {
  await apply(cluster.kube, objects);
  return admitted(cluster.kube, await cluster.kube.get(DEPLOYMENT));
}

test.for(['sidecar', 'sidecar-no-gate'])(
  "kustomize/%s changes only helm-controller's Deployment",
  async (component) => {
    const others = (objects) => objects.filter((object) => !isHelmController(object));
    const built = await overFlux(component);
    expect(others(built)).toEqual(others(await build({ resources: ['gotk-components.yaml'] })));
    const [manager, before] = [built, stock].map(
      (objects) => objects.find(isHelmController).spec.template.spec.containers[0],
    );
    expect({ ...manager, env: manager.env.slice(0, before.env.length) }).toEqual(before);
  },
);

test('the example adds a native sidecar with the gate', async () => {
  const pod = await podOf(await build('kustomize/example/clusters/production'));
  expect(pod.initContainers).toMatchObject([
    {
      image: 'registry.example.com/platform/flux-crds:0.1.0',
      restartPolicy: 'Always',
      securityContext: { readOnlyRootFilesystem: true },
    },
  ]);
  expect(gateVariables(pod)).toEqual(
    ['CONTROLLER', 'WATCHER'].map((word) => ({ name: `SOURCE_${word}_LOCALHOST`, value: '127.0.0.1:9441' })),
  );
});

test('kustomize/sidecar-no-gate appends an ordinary container', async () => {
  const pod = await podOf(await overFlux('sidecar-no-gate'));
  expect(pod.containers).toMatchObject([{ name: 'manager' }, { name: 'flux-crds', args: ['run', '--gate-addr='] }]);
  expect([pod.initContainers, gateVariables(pod)]).toEqual([undefined, []]);
});

test('the example needs nothing but the annotation on a release', async () => {
  const apps = await build('kustomize/example/apps');
  await apply(cluster.kube, apps);
  const releases = apps.filter(({ kind }) => kind === 'HelmRelease');
  expect(releases.map(({ metadata }) => metadata.annotations)).toEqual([{ 'crds.policy': 'CreateReplace' }, undefined]);
  expect(JSON.stringify(releases)).not.toMatch(/Skip|postRenderers/);
});

test('releases and keep-crds change annotated releases only, and keep their other settings', async () => {
  const components = ['kustomize/releases', 'kustomize/keep-crds'];
  const apps = await build({ resources: ['kustomize/example/apps'], components });
  await apply(cluster.kube, apps);
  const [annotated, plain] = apps
    .filter(({ kind }) => kind === 'HelmRelease')
    .map(({ spec }) => [spec.install, spec.upgrade, spec.postRenderers?.[0].kustomize.patches[0].patch]);
  expect(annotated).toEqual([
    { crds: 'Skip' },
    { crds: 'Skip', remediation: { retries: 2 } },
    expect.stringContaining('helm.sh/resource-policy: keep'),
  ]);
  expect(plain).toEqual([undefined, undefined, undefined]);
});

const VALUES = `
    resources:
    other: 1
    deep:
      er:
        blank:
        tilde: ~
        word: null
    empty: {map: {}, list: [], text: ''}
    list:
      -
      - name: a
        blank:
      - name: a
      - [null]
    text: ['on', 'null', '1.10', 2001-12-14]
    large: 9223372036854775807`;
const release = (name, spec, metadata = 'annotations: {crds.policy: Create}', group = 'helm.toolkit.fluxcd.io') =>
  `---\napiVersion: ${group}/v2\nkind: HelmRelease\nmetadata: {name: ${name}, ${metadata}}\nspec:\n  ${spec}\n  values:${VALUES}\n`;
const SKIP = { crds: 'Skip' };
const COMPONENT = { components: ['../kustomize/releases'] };

/** Each release, with the `install` and `upgrade` that it must get. */
const RELEASES = [
  [release('absent', 'interval: 1h'), SKIP, SKIP],
  [release('blank', 'install:\n  upgrade:'), SKIP, SKIP],
  [release('empty', 'install: null\n  upgrade: {}'), SKIP, SKIP],
  [
    release('anchored', 'install: &both {timeout: 1m}\n  upgrade: *both'),
    { ...SKIP, timeout: '1m' },
    { ...SKIP, timeout: '1m' },
  ],
  [
    release('set', 'install: {crds: Create, replace: true}\n  upgrade:\n    crds:\n    remediation:'),
    { ...SKIP, replace: true },
    { ...SKIP, remediation: null },
  ],
  [
    release('unannotated', 'install:\n  upgrade: {crds: Create}', 'annotations: {crds.exclude: a.b}'),
    null,
    { crds: 'Create' },
  ],
  [release('labelled', 'interval: 1h', 'labels: {crds.policy: Create}'), undefined, undefined],
  [release('foreign', 'interval: 1h', undefined, 'example.com'), undefined, undefined],
];

const BUILDERS = {
  kustomize: (path) => must('kustomize', ['build', path]),
  flux: (path) =>
    must('flux', [
      ...['build', 'kustomization', 'apps', '--dry-run', `--path=${path}`],
      `--kustomization-file=${folder}/kustomize/example/clusters/production/apps.yaml`,
    ]),
};

describeVariants(Object.keys(BUILDERS))('kustomize/releases, built by %s', (builder) => {
  function built(resources, inner, outer = {}) {
    const kustomization = (fields) =>
      yaml({ apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', ...fields });
    writeFolder(folder, {
      'inner/resources.yaml': resources,
      'inner/kustomization.yaml': kustomization({ resources: ['resources.yaml'], ...inner }),
      'outer/kustomization.yaml': kustomization({ resources: ['../inner'], ...outer }),
    });
    return BUILDERS[builder](join(folder, 'outer'));
  }

  test.for([
    ['alone', {}, {}, false],
    ['with a namespace and a prefix', { namespace: 'apps', namePrefix: 'my-' }, {}, false],
    ['at two levels', { namePrefix: 'my-' }, { namespace: 'apps', namePrefix: 'all-' }, true],
  ])('%s, it sets Skip and changes nothing else', async ([, inner, outer, twice]) => {
    const resources = RELEASES.map(([text]) => text).join('');
    const expected = loadAll(await built(resources, inner, outer)).filter(Boolean);
    for (const { metadata, spec } of expected) {
      const [, install, upgrade] = RELEASES.find(([text]) =>
        text.includes(`{name: ${metadata.name.split('-').at(-1)},`),
      );
      Object.assign(spec, { install, upgrade });
    }
    const output = await built(resources, { ...inner, ...COMPONENT }, { ...outer, ...(twice && COMPONENT) });
    expect(loadAll(output).filter(Boolean)).toEqual(expected);
    expect(expected.map(({ spec }) => spec.values)).toMatchObject(
      RELEASES.map(() => ({ resources: null, other: 1, deep: { er: { blank: null } } })),
    );
    expect(output.match(/large: 9223372036854775807$/gm)).toHaveLength(RELEASES.length);
  });

  const patch = (path, value, annotationSelector?) => ({
    patches: [{ target: { kind: 'HelmRelease', annotationSelector }, patch: yaml([{ op: 'add', path, value }]) }],
  });
  const POLICY = { 'crds.policy': 'Create' };
  const [PLAIN, ANNOTATED] = [release('app', 'interval: 1h', 'labels: {}'), release('app', 'interval: 1h')];
  const annotate = patch('/metadata/annotations', POLICY);
  const REPLACE = { crds: 'CreateReplace' };

  test.for([
    ['an annotation from patches comes too late', PLAIN, { ...COMPONENT, ...annotate }, {}, undefined],
    ['so does one from commonAnnotations', PLAIN, { ...COMPONENT, commonAnnotations: POLICY }, {}, undefined],
    ["one from a base's patches is in time", PLAIN, annotate, COMPONENT, SKIP],
    ["a parent's patch wins", ANNOTATED, COMPONENT, patch('/spec/upgrade', REPLACE), REPLACE],
    [
      'unless it passes annotated releases over',
      ANNOTATED,
      COMPONENT,
      patch('/spec/upgrade', REPLACE, '!crds.policy'),
      SKIP,
    ],
  ])('as documented, %s', async ([, resources, inner, outer, upgrade]) => {
    const [{ metadata, spec }] = loadAll(await built(resources, inner, outer)).filter(Boolean);
    expect([metadata.annotations['crds.policy'], spec.upgrade]).toEqual(['Create', upgrade]);
  });

  test.for([
    ['no annotated release', release('plain', 'install:', 'labels: {a: b}')],
    ['no HelmRelease', yaml(NOTE)],
  ])('with %s, it changes nothing', async ([, resources]) => {
    expect(await built(resources, COMPONENT)).toBe(await built(resources, {}));
  });
});

test("kustomize/monitoring scrapes the sidecar's port, and the roles and the sample are accepted", async () => {
  const { spec, metadata } = (await overFlux('sidecar')).find(isHelmController).spec.template;
  const [port] = spec.initContainers[0].ports;
  const built = Object.fromEntries(
    (await build({ components: ['kustomize/monitoring'] })).map((item) => [item.kind, item]),
  );
  expect(built.PodMonitor.spec.podMetricsEndpoints[0].port).toBe(port.name);
  expect(built.NetworkPolicy.spec.ingress[0].ports[0].port).toBe(port.containerPort);
  expect(metadata.labels).toMatchObject(built.PodMonitor.spec.selector.matchLabels);
  const rest = await build({ resources: ['config/rbac', 'config/samples/helmrelease.yaml'] });
  expect(await apply(cluster.kube, [stock[0], built.NetworkPolicy, ...rest])).toContain(
    'helmrelease.helm.toolkit.fluxcd.io/traefik',
  );
});

test("the Prometheus Operator's CRDs accept kustomize/monitoring", async ({ skip }) => {
  skip(!hasRealCharts, NO_REAL_CHARTS);
  const { stdout } = await cli(['list', realChart('kube-prometheus-stack', '88.5.3').path, '-o', 'yaml']);
  const crds = loadAll(stdout).filter(({ spec }) => ['PodMonitor', 'PrometheusRule'].includes(spec.names.kind));
  await apply(cluster.kube, [stock[0], ...crds]);
  for (const { metadata } of crds) await cluster.kube.established(metadata.name);
  const applied = await apply(cluster.kube, await build({ components: ['kustomize/monitoring'] }));
  expect(applied.match(/^\w+/gm).sort()).toEqual(['configmap', 'networkpolicy', 'podmonitor', 'prometheusrule']);
});

test.for([
  [[], 'linux/amd64'],
  [['PLATFORM=linux/arm64'], 'linux/arm64'],
])("make image %j builds for %s, whatever the workstation's platform", async ([args, platform]) => {
  cpSync(join(ROOT, 'Makefile'), join(folder, 'Makefile'));
  const options = { cwd: folder, env: { MAKEFLAGS: '', PLATFORM: undefined } };
  expect(await must('make', ['--dry-run', 'image', ...args], options)).toContain(` --platform ${platform} `);
});

test('npm pack gives a package whose flux-crds runs by itself', FULL, async () => {
  // Without scripts, because `prepare` would rebuild dist/ under the other tests.
  const archive = await must('npm', ['pack', '--silent', '--ignore-scripts', `--pack-destination=${folder}`], {
    cwd: ROOT,
  });
  await must('tar', ['-xzf', archive.trim()], { cwd: folder });
  const { bin } = JSON.parse(readFileSync(join(folder, 'package/package.json'), 'utf8'));
  const path = writeFolder(
    join(folder, 'chart'),
    chart('app', '1.0.0', { crds: [crd('Widget', 'example.com')] }).files,
  );
  expect(await must(join(folder, 'package', bin['flux-crds']), ['list', path, '-o', 'name'])).toBe(
    'widgets.example.com\n',
  );
});
