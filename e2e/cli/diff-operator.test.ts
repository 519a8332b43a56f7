// Repos that the Flux Operator deploys. src/repo/operator has the variants of expanding a ResourceSet.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { chart, crd, version, yaml } from '../../testing/charts.ts';
import { cli, scratch } from '../../testing/process.ts';
import { core, flux, helmRelease, helmRepository, kustomization, widget, writeRepo } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';
import { testVariants } from '../../testing/variants.ts';

const home = scratch();
const files = await startFileServer();
afterAll(() => (files.stop(), rmSync(home, { recursive: true })));

const widgets = (fields, more?) => crd('Widget', 'shop.example.com', fields, more);
const painted = widget('painted', { colour: 'red' });
await files.publish(chart('app', '1.0.0', { templates: [widgets(COLOURED)] }));
await files.publish(chart('app', '2.0.0', { templates: [widgets(PLAIN)] }));

async function diff(...repos) {
  const folders = repos.map((repo) => writeRepo(mkdtempSync(join(home, 'case-')), repo));
  const { code, stdout, stderr } = await cli(['diff', ...folders, '-ojson']);
  return { code, output: stdout + stderr, ...JSON.parse(stdout || '{}') };
}

describe('a ResourceSet', () => {
  const repo = (...objects) => ({ 'clusters/prod/all.yaml': [helmRepository(files.url), painted, ...objects] });
  const release = helmRelease('app', 'app', '<< inputs.version | quote >>');
  const apps = (spec, name = 'apps') => flux('ResourceSet', name, { resources: [release], ...spec });
  const at = (version, name?) => apps({ inputs: [{ version }] }, name);
  const provided = (spec) => repo(apps({ inputsFrom: [{ name: 'p' }] }), flux('ResourceSetInputProvider', 'p', spec));
  const staticAt = (version) => provided({ type: 'Static', defaultValues: { version } });
  const tags = (semver) => provided({ type: 'OCIArtifactTag', filter: { semver } });
  const applying = (...resources) => repo(flux('ResourceSet', 'crds', { resources }));
  const unpruned = (group) => widgets(COLOURED, { metadata: { annotations: { [`${group}/prune`]: 'disabled' } } });
  const forcing = (names) => {
    const versions = names.map((name) => version(name, COLOURED, { storage: name === 'v1' }));
    const set = flux('ResourceSet', 'crds', { resources: [widgets({}, { versions })] });
    return repo({ ...set, metadata: { ...set.metadata, annotations: { 'fluxcd.controlplane.io/force': 'enabled' } } });
  };
  const folder = (fields) => ({ ...applying(kustomization('crds', 'crds')), 'crds/all.yaml': widgets(fields) });

  testVariants([
    ['bumps its release', repo(at('1.0.0')), repo(at('2.0.0')), 3, 'shop/painted'],
    ['stays as it is', repo(at('1.0.0')), repo(at('1.0.0')), 0, '"unchanged": 1'],
    ["gets its provider's bump", staticAt('1.0.0'), staticAt('2.0.0'), 3, 'shop/painted'],
    ['is renamed', repo(at('1.0.0')), repo(at('1.0.0', 'other')), 3, 'shop/painted'],
    ['changes a CRD', applying(widgets(COLOURED)), applying(widgets(PLAIN)), 3, 'shop/painted'],
    ['drops a CRD', applying(widgets(COLOURED)), applying(), 3, 'fluxcd.controlplane.io/prune: disabled'],
    ['drops a protected CRD', applying(unpruned('fluxcd.controlplane.io')), applying(), 1, 'stays'],
    [
      "drops a CRD with a Kustomization's protection",
      applying(unpruned('kustomize.toolkit.fluxcd.io')),
      applying(),
      3,
      'shop/painted',
    ],
    [
      'drops an old version of a CRD under its own force',
      forcing(['v0', 'v1']),
      forcing(['v1']),
      3,
      'Switch force off',
    ],
    ['applies a Kustomization whose CRD changes', folder(COLOURED), folder(PLAIN), 3, 'shop/painted'],
    ['loses an input', repo(at('1.0.0')), repo(apps({ inputs: [{ verson: '1.0.0' }] })), 2, 'the input version'],
    ['has inputs from the cluster', tags('1.x'), tags('1.x'), 0, 'has the type OCIArtifactTag'],
    ['changes its inputs from the cluster', tags('1.x'), tags('2.x'), 1, '"complete": false'],
  ])('%s', async ([, before, after, code, text]) => {
    expect(await diff(before, after)).toMatchObject({ code, output: expect.stringContaining(text) });
  });
});

describe('a FluxInstance tells the source and the folder of the cluster', () => {
  const sync = {
    kind: 'OCIRepository',
    name: 'fleet',
    url: 'oci://127.0.0.1:1/fleet',
    ref: 'latest',
    path: 'k8s/prod',
  };
  const instance = (spec = {}) => flux('FluxInstance', 'flux', { sync, ...spec });
  const crds = kustomization('crds', 'k8s/crds', { sourceRef: { kind: 'OCIRepository', name: 'fleet' } });
  const repo = (more, fields, path = 'k8s/prod') => ({
    [`${path}/all.yaml`]: [crds, painted],
    'k8s/crds/all.yaml': widgets(fields),
    'docs/template.yaml': 'instance: {{ sync }',
    ...more,
  });
  const patch = yaml([{ op: 'add', path: '/spec/postBuild', value: { substitute: { FOLDER: 'k8s/crds' } } }]);
  const patches = [{ patch: yaml(core('Service', 'absent', {})) }, { patch, target: { kind: 'Kustomization' } }];

  testVariants([
    ['in that folder', { 'k8s/prod/flux.yaml': instance() }],
    ['in another folder', { 'bootstrap/flux.yaml': instance() }],
    [
      'as values of its chart',
      {
        'k8s/crds/flux.yaml': helmRelease('flux', 'flux-instance', '1.0.0', {
          targetNamespace: 'flux-system',
          values: { instance: { sync } },
        }),
      },
    ],
    ['as a values file', { 'bootstrap/values.yaml': `\ufeff${yaml({ instance: { sync } }).replaceAll('\n', '\r\n')}` }],
    [
      'with a patch of the root Kustomization',
      {
        'k8s/prod/flux.yaml': instance({ kustomize: { patches } }),
        'k8s/prod/all.yaml': [{ ...crds, spec: { ...crds.spec, path: '${FOLDER}' } }, painted],
      },
    ],
  ])('%s', async ([, more]) => {
    const result = await diff(repo(more, COLOURED), repo(more, PLAIN));
    expect(result).toMatchObject({ code: 3, kustomizations: [{ objects: [{ object: 'shop/painted' }] }] });
  });

  test('that has moved', async () => {
    const moved = { 'flux.yaml': instance({ sync: { ...sync, path: 'k8s/main' } }) };
    const result = await diff(repo({ 'flux.yaml': instance() }, COLOURED), repo(moved, PLAIN, 'k8s/main'));
    expect(result.kustomizations[0].crds[0]).toMatchObject({ action: 'refused' });
  });

  test("and a new version of Flux's own CRDs is not compared", async () => {
    const at = (version) => repo({ 'k8s/prod/flux.yaml': instance({ distribution: { version } }) }, COLOURED);
    expect(await diff(at('2.6.x'), at('2.7.x'))).toMatchObject({ code: 1, complete: false });
  });
});
