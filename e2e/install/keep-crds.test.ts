import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { VALUES } from '../../testing/blank-values.ts';
import { NOTE, writeFolder, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { must, ROOT, scratch, until } from '../../testing/process.ts';
import { describeVariants } from '../../testing/variants.ts';

const folder = scratch();
beforeAll(() => cpSync(join(ROOT, 'kustomize'), join(folder, 'kustomize'), { recursive: true }));
afterAll(() => rmSync(folder, { recursive: true }));

const BUILDERS = {
  kustomize: (path) => must('kustomize', ['build', path]),
  flux: (path) =>
    must('flux', [
      ...['build', 'kustomization', 'apps', '--dry-run', `--path=${path}`],
      `--kustomization-file=${folder}/kustomize/example/clusters/production/apps.yaml`,
    ]),
};
const kustomization = (fields) =>
  yaml({ apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', ...fields });
const objectsOf = (output) => loadAll(output).filter(Boolean);
const using = (...names) => ({ components: names.map((name) => `../kustomize/${name}`) });
const KEEP = using('keep-crds');
const PRUNE = 'kustomize.toolkit.fluxcd.io/prune';

function build(builder, resources, inner, outer = {}) {
  writeFolder(folder, {
    'inner/resources.yaml': resources,
    'inner/kustomization.yaml': kustomization({ resources: ['resources.yaml'], ...inner }),
    'outer/kustomization.yaml': kustomization({ resources: ['../inner'], ...outer }),
  });
  return BUILDERS[builder](join(folder, 'outer'));
}

const release = (name, spec, metadata = 'annotations: {crds.policy: Create}', group = 'helm.toolkit.fluxcd.io') =>
  `---\napiVersion: ${group}/v2\nkind: HelmRelease\nmetadata: {name: ${name}, ${metadata}}\nspec:\n  ${spec}\n  values:${VALUES}\n`;

const OWN = `postRenderers:
    - kustomize:
        images: [{name: app, newTag: '1.10'}]
        patches:
          - target: {kind: Deployment}
            patch: |
              - {op: add, path: /spec/replicas, value: 2}
    - kustomize:
        patches:
    - {}`;
const CHANGED = {
  absent: 'interval: 1h',
  blank: 'postRenderers:',
  word: 'postRenderers: null',
  tilde: 'postRenderers: ~',
  empty: 'postRenderers: []',
  own: OWN,
  anchored: 'valuesFrom: &none []\n  postRenderers: *none',
};
const UNCHANGED = [
  release('unannotated', 'postRenderers:', 'annotations: {crds.exclude: a.b}'),
  release('labelled', OWN, 'labels: {crds.policy: Create}'),
  release('foreign', 'postRenderers:', undefined, 'example.com'),
];
const RELEASES = [...Object.entries(CHANGED).map(([name, spec]) => release(name, spec)), ...UNCHANGED];
const POST_RENDERER = {
  kustomize: {
    patches: [
      {
        target: { group: 'apiextensions.k8s.io', kind: 'CustomResourceDefinition' },
        patch: expect.stringContaining('helm.sh/resource-policy: keep'),
      },
    ],
  },
};

const definition = (name, annotations) => `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ${name}.example.com
  ${annotations}
spec:
  group: example.com
  versions:
    - name: v1
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            size: {type: integer, default: 9223372036854775807}
            mode: {type: string, nullable: true, enum: ['on', null]}
            options:
              default:
                blank:
                word: null
    - name: v2
`;

describeVariants(Object.keys(BUILDERS))('kustomize/keep-crds, built by %s', (builder) => {
  const renamed = { namespace: 'apps', namePrefix: 'my-' };

  test.for([
    ['alone', KEEP, {}],
    ['with a namespace and a prefix', { ...KEEP, ...renamed }, {}],
    ['over a base with a namespace and a prefix', renamed, KEEP],
    ['before kustomize/releases', using('keep-crds', 'releases'), {}],
    ['after kustomize/releases', using('releases', 'keep-crds'), {}],
    ['at two levels', { ...KEEP, ...renamed }, { ...KEEP, namespace: 'all' }],
  ])('%s, each use appends the post-renderer and changes nothing else', async ([, ...levels]) => {
    const isKeep = (path) => KEEP.components.includes(path);
    const without = levels.map((level) => ({ ...level, components: level.components?.filter((c) => !isKeep(c)) }));
    const added = levels.filter(({ components }) => components?.some(isKeep)).map(() => POST_RENDERER);
    const expected = objectsOf(await build(builder, RELEASES.join(''), ...without));
    for (const { metadata, spec } of expected)
      if (metadata.name.replace('my-', '') in CHANGED) spec.postRenderers = [...(spec.postRenderers ?? []), ...added];

    const output = await build(builder, RELEASES.join(''), ...levels);
    expect(objectsOf(output)).toEqual(expected);
    expect(objectsOf(output).map(({ spec }) => spec.values)).toEqual(RELEASES.map(() => load(VALUES)));
    expect(output.match(/large: 9223372036854775807$/gm)).toHaveLength(RELEASES.length);
  });

  test('two bases can each use it', async () => {
    writeFolder(folder, {
      'sibling/resources.yaml': release('second', 'interval: 1h'),
      'sibling/kustomization.yaml': kustomization({ resources: ['resources.yaml'], ...KEEP }),
    });
    const both = { resources: ['../inner', '../sibling'] };
    const objects = objectsOf(await build(builder, release('first', 'interval: 1h'), KEEP, both));
    expect(objects.map(({ spec }) => spec.postRenderers)).toEqual([[POST_RENDERER], [POST_RENDERER]]);
  });

  test('it disables the pruning of each CRD, and changes nothing else', async () => {
    const crds = Object.entries({
      absents: '',
      blanks: 'annotations:',
      empties: 'annotations: {}',
      others: "annotations: {a.example.com/b: 'true', empty: ''}",
      prunables: `annotations: {${PRUNE}: enabled}`,
    }).map(([name, annotations]) => definition(name, annotations));
    const namesake = definition('foreigners', '').replace('apiextensions.k8s.io', 'example.com');
    const resources = `${crds.join('')}${namesake}---\n${yaml(NOTE)}`;
    const expected = objectsOf(await build(builder, resources, {}));
    for (const { apiVersion, metadata } of expected)
      if (apiVersion === 'apiextensions.k8s.io/v1')
        metadata.annotations = { ...metadata.annotations, [PRUNE]: 'disabled' };

    const output = await build(builder, resources, KEEP, KEEP);
    expect(objectsOf(output)).toEqual(expected);
    expect(output.match(/prune: disabled$/gm)).toHaveLength(crds.length);
    expect(output.match(/default: 9223372036854775807$/gm)).toHaveLength(crds.length + 1);
  });

  test.for([
    ['no annotated release', UNCHANGED.join('')],
    ['no HelmRelease', yaml(NOTE)],
  ])('with %s, it changes nothing', async ([, resources]) => {
    expect(await build(builder, resources, KEEP)).toBe(await build(builder, resources, {}));
  });
});

test('a Kustomization that prunes leaves the CRDs that were built with it, and their objects', async () => {
  const world = await setUp({ sidecar: false });
  const kustomizations = kustomizationsOf(world);
  const note = { ...NOTE, metadata: world.meta('note') };
  const resources = [world.crd('Widget'), world.crd('Gadget'), note].map(yaml).join('---\n');
  const built = objectsOf(await build('kustomize', resources, KEEP));
  await kustomizations.apply('crds', [...built, world.crd('Cog')]);
  for (const kind of ['Widget', 'Gadget']) await world.store(kind, 'mine', {});

  await kustomizations.apply(
    'crds',
    built.filter(({ metadata }) => metadata.name === world.crdName('Gadget')),
  );
  await until('the CRD without the annotation to be pruned', async () => !(await world.live('Cog')));
  expect(await world.kube.get(pathOf(note))).toBeUndefined();
  await kustomizations.delete('crds');
  for (const kind of ['Widget', 'Gadget']) {
    expect((await world.live(kind)).metadata.deletionTimestamp).toBeUndefined();
    expect(await world.stored(kind, 'mine')).toBeDefined();
  }
});

describe('the post-renderer', () => {
  let patches;
  beforeAll(async () => {
    const [{ spec }] = objectsOf(await build('kustomize', release('app', 'interval: 1h'), KEEP));
    ({ patches } = spec.postRenderers[0].kustomize);
  });

  test.for([
    ['no annotations', ''],
    ['blank annotations', 'annotations:'],
    ['empty annotations', 'annotations: {}'],
    ['other annotations', "annotations: {a.example.com/b: 'true', empty: ''}"],
    ['another policy', 'annotations: {helm.sh/resource-policy: delete}'],
  ])('marks every CRD with %s, and changes nothing else', async ([, annotations]) => {
    const manifest = `${definition('cogs', annotations)}${definition('widgets', annotations)}---\n${yaml(NOTE)}`;
    const expected = objectsOf(manifest);
    for (const { metadata } of expected.slice(0, 2))
      metadata.annotations = { ...metadata.annotations, 'helm.sh/resource-policy': 'keep' };
    const output = await build('kustomize', manifest, { patches });
    expect(objectsOf(output)).toEqual(expected);
    expect(output.match(/default: 9223372036854775807$/gm)).toHaveLength(2);
  });

  test.for([
    ['no CRD', yaml(NOTE)],
    ['no object', '# Nothing is enabled.\n'],
  ])('leaves a chart with %s as it is', async ([, manifest]) => {
    expect(objectsOf(await build('kustomize', manifest, { patches }))).toEqual(objectsOf(manifest));
  });
});
