import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readConfig } from '../../src/flux/annotations.ts';
import { VALUES } from '../../testing/blank-values.ts';
import { NOTE, writeFolder, yaml } from '../../testing/charts.ts';
import { must, ROOT, scratch } from '../../testing/process.ts';
import { describeVariants } from '../../testing/variants.ts';

const folder = scratch();
beforeAll(() => cpSync(join(ROOT, 'kustomize'), join(folder, 'kustomize'), { recursive: true }));
afterAll(() => rmSync(folder, { recursive: true }));

const OUTER = join(folder, 'outer');
const BUILDERS = {
  kustomize: ['build', OUTER],
  flux: [
    ...['build', 'kustomization', 'apps', '--dry-run', `--path=${OUTER}`],
    `--kustomization-file=${folder}/kustomize/example/clusters/production/apps.yaml`,
  ],
};
const using = (...names) => ({ components: names.map((name) => `../kustomize/${name}`) });
const ALL = using('all-releases');

const release = (name, metadata, spec = '', group = 'helm.toolkit.fluxcd.io') =>
  `---\napiVersion: ${group}/v2\nkind: HelmRelease\nmetadata:\n  name: ${name}\n  ${metadata}\nspec:\n  ${spec}\n  values:${VALUES}\n`;

/** Each release's metadata and spec, and the policy that it ends up with. */
const CASES = {
  bare: ['', '', 'CreateReplace'],
  blank: ['annotations:', 'install:\n  upgrade: null', 'CreateReplace'],
  empty: ['annotations: {}', 'install: {}', 'CreateReplace'],
  native: ['', 'install: {crds: Create, createNamespace: true}\n  upgrade: {crds: CreateReplace}', 'CreateReplace'],
  excluding: ["annotations: {crds.exclude: '*.example.com', a: 'true'}", '', 'CreateReplace'],
  labelled: ['labels: {crds.policy: Skip}', '', 'CreateReplace'],
  anchored: ['annotations: &ours {team: a}', 'commonMetadata: {annotations: *ours}', 'CreateReplace'],
  create: ['annotations: {crds.policy: Create}', '', 'Create'],
  skip: ['annotations: {crds.policy: Skip}', 'upgrade: {force: true}', 'Skip'],
  mistyped: ['annotations: {crds.policy: Never}', '', 'Never'],
};
const RELEASES = Object.entries(CASES).map(([name, [metadata, spec]]) => release(name, metadata, spec));
const OTHERS = `${release('foreign', '', '', 'example.com')}---\n${yaml(NOTE)}`;

describeVariants(Object.keys(BUILDERS))('kustomize/all-releases, built by %s', (builder) => {
  async function build(resources, inner, outer = {}) {
    const kustomization = (fields) =>
      yaml({ apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', ...fields });
    writeFolder(folder, {
      'inner/resources.yaml': resources,
      'inner/kustomization.yaml': kustomization({ resources: ['resources.yaml'], ...inner }),
      'outer/kustomization.yaml': kustomization({ resources: ['../inner'], ...outer }),
    });
    const text = await must(builder, BUILDERS[builder]);
    return { text, objects: loadAll(text).filter(Boolean) };
  }
  const renamed = { namespace: 'apps', namePrefix: 'my-' };

  test.for([
    ['alone', ALL, {}],
    ['with a namespace and a prefix', { ...ALL, ...renamed }, {}],
    ['over a base that has kustomize/releases', { ...using('releases'), ...renamed }, ALL],
    ['at two levels', { ...ALL, ...renamed }, { ...ALL, namespace: 'all' }],
  ])('%s, it sets the policy and Skip, and changes nothing else', async ([, ...levels]) => {
    const resources = RELEASES.join('') + OTHERS;
    const { objects: expected } = await build(resources, ...levels.map((level) => ({ ...level, components: [] })));
    for (const { metadata, spec } of expected) {
      const [, , policy] = CASES[metadata.name.replace('my-', '')] ?? [];
      if (!policy) continue;
      metadata.annotations = { ...metadata.annotations, 'crds.policy': policy };
      for (const action of ['install', 'upgrade']) spec[action] = { ...spec[action], crds: 'Skip' };
    }

    const { text, objects } = await build(resources, ...levels);
    expect(objects).toEqual(expected);
    expect(objects.flatMap(({ spec }) => spec?.values ?? [])).toEqual(Array(RELEASES.length + 1).fill(load(VALUES)));
    expect(text.match(/large: 9223372036854775807$/gm)).toHaveLength(RELEASES.length + 1);
  });

  test('a policy whose key is in another letter case stays in force', async () => {
    const keys = ['crds.Policy', 'CRDs.policy', 'Crds.Policy', 'CRDS.POLICY'];
    const { objects } = await build(
      keys.map((key, i) => release(`r${i}`, `annotations: {${key}: Skip}`)).join(''),
      ALL,
    );
    expect(objects.map((object) => readConfig(object).policy)).toEqual(keys.map(() => 'Skip'));
  });

  test('a policy from a patch wins', async () => {
    const patches = [{ patch: release('app', 'annotations: {crds.policy: Create}') }];
    const { objects } = await build(release('app', ''), { ...ALL, patches });
    expect(objects).toMatchObject([
      { metadata: { annotations: { 'crds.policy': 'Create' } }, spec: { upgrade: { crds: 'Skip' } } },
    ]);
  });

  test('kustomize/keep-crds after it reaches every release', async () => {
    const { objects } = await build(RELEASES.join(''), using('all-releases', 'keep-crds'));
    expect(objects.map(({ spec }) => spec.postRenderers.length)).toEqual(RELEASES.map(() => 1));
  });

  test('without a HelmRelease, it changes nothing', async () => {
    expect(await build(OTHERS, ALL)).toEqual(await build(OTHERS, {}));
  });
});
