// @module-tag full
// The objects that we read from a repo, against those that `flux build kustomization --dry-run` prints for it.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { afterAll, expect, test } from 'vitest';
import { KustomizeBuilder } from '../../src/repo/kustomize/build.ts';
import { readCheckout } from '../../src/repo/checkout.ts';
import { Remotes } from '../../src/repo/remote/remotes.ts';
import { listCheckout } from '../../src/repo/sources/tree.ts';
import { yaml } from '../../testing/charts.ts';
import { startGitServer } from '../../testing/git-server.ts';
import { must, scratch } from '../../testing/process.ts';
import { COLOURED_CRD, PAINTED, PLAIN_CRD } from '../../testing/remote-repos.ts';
import { core, GIT_ENV, helmRelease, kustomization, widget, writeRepo } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';

const home = scratch();
const git = await startGitServer();
const files = await startFileServer();
afterAll(() => {
  git.stop();
  files.stop();
  rmSync(home, { recursive: true });
});

const note = (name, data = {}) => core('ConfigMap', name, { data });
const release = helmRelease('app', 'app', '1.0.0', { valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] });
const component = (fields) => ({ apiVersion: 'kustomize.config.k8s.io/v1alpha1', kind: 'Component', ...fields });
const colour = (value) => yaml(widget('painted', { colour: value }));

const operator = `${git.url}/acme/operator`;
git.commit('acme/operator', ['refs/tags/v1'], {
  'config/crd/kustomization.yaml': { resources: ['widgets.yaml'], commonAnnotations: { from: 'v1' } },
  'config/crd/widgets.yaml': COLOURED_CRD,
  'config/blue/kustomization.yaml': component({ patches: [{ patch: colour('blue') }] }),
});
git.commit('acme/operator', ['refs/heads/main'], {
  'kustomization.yaml': { resources: ['config/default'] },
  'config/default/kustomization.yaml': { resources: ['../crd', files.put('/note.yaml', yaml(note('nested')))] },
  'config/crd/kustomization.yaml': { resources: ['widgets.yaml'] },
  'config/crd/widgets.yaml': PLAIN_CRD,
});

/** Each sample has the files of a repo, and the spec of a Kustomization that builds its folder `apps`. */
const SAMPLES = {
  'a folder without a kustomization.yaml': [
    {
      'apps/crd.yml': `\uFEFF---\n${yaml(COLOURED_CRD)}---\n`.replaceAll('\n', '\r\n'),
      'apps/deep/er/widget.yaml': PAINTED,
      'apps/README.md': 'Not a manifest',
      'apps/note.json': JSON.stringify(note('json')),
      'apps/own/kustomization.yaml': { resources: ['listed.yaml'], namePrefix: 'own-' },
      'apps/own/listed.yaml': note('listed'),
      'apps/own/unlisted.yaml': note('unlisted'),
    },
  ],
  'an overlay with generators and replacements': [
    {
      'base/kustomization.yml': { resources: ['all.yaml'] },
      'base/all.yaml': [release, PAINTED],
      'apps/kustomization.yaml': {
        resources: ['../base'],
        namespace: 'prod',
        configurations: ['names.yaml'],
        configMapGenerator: [{ name: 'values', files: ['values.yaml=prod.yaml'], envs: ['more.env'] }],
        patches: [{ path: 'patch.yaml' }],
        replacements: [
          {
            source: { kind: 'HelmRelease', fieldPath: 'spec.chart.spec.version' },
            targets: [{ select: { kind: 'Widget' }, fieldPaths: ['spec.colour'] }],
          },
        ],
      },
      'apps/names.yaml': {
        nameReference: [{ kind: 'ConfigMap', fieldSpecs: [{ kind: 'HelmRelease', path: 'spec/valuesFrom/name' }] }],
      },
      'apps/prod.yaml': { replicas: 2 },
      'apps/more.env': 'A=b\n',
      'apps/patch.yaml': helmRelease('app', 'app', '2.0.0'),
    },
  ],
  "a Kustomization's own transformations": [
    {
      'apps/all.yaml': [COLOURED_CRD, PAINTED, release],
      'parts/note/kustomization.yaml': component({ resources: ['note.yaml'] }),
      'parts/note/note.yaml': note('from-component'),
    },
    {
      targetNamespace: 'prod',
      namePrefix: 'a-',
      nameSuffix: '-z',
      components: ['../parts/note', '../parts/absent'],
      ignoreMissingComponents: true,
      commonMetadata: { labels: { team: 'shop' }, annotations: { owner: 'shop' } },
      patches: [
        { patch: colour('green') },
        { target: { kind: 'HelmRelease' }, patch: yaml([{ op: 'add', path: '/spec/values', value: { a: 1 } }]) },
      ],
    },
  ],
  variables: [
    {
      'apps/all.yaml': [
        widget('painted', { colour: '${COLOUR}', size: '${SIZE:=3}', shape: '${COLOUR:0:1}-$${KEPT}-$KEPT' }),
        {
          ...note('script', { run: 'echo ${COLOUR}' }),
          metadata: { name: 'script', annotations: { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' } },
        },
      ],
    },
    { postBuild: { substitute: { COLOUR: 'red' } } },
  ],
  'a remote base and a remote component': [
    {
      'apps/kustomization.yaml': {
        resources: [`${operator}/config/crd?ref=v1`, 'widget.yaml'],
        components: [`${operator}.git//config/blue?ref=v1`],
      },
      'apps/widget.yaml': PAINTED,
    },
  ],
  'URLs of files, also inside a remote base': [
    {
      'apps/kustomization.yaml': {
        resources: [operator, files.put('/releases/v1/widget', yaml(PAINTED))],
        patches: [{ path: files.put('/patch.yaml', colour('yellow')) }],
        configMapGenerator: [{ name: 'dashboard', files: [files.put('/dashboards/shop.json', '{}')] }],
      },
    },
    { targetNamespace: 'prod' },
  ],
};

/** Sorts the objects, and takes off the labels with which kustomize-controller marks their owner. */
function comparable(objects) {
  const isOwnerLabel = (key) => /^kustomize\.toolkit\.fluxcd\.io\/name(space)?$/.test(key);
  const entries = objects.map((object) => {
    const { labels = {}, annotations = {}, ...metadata } = object.metadata;
    const others = Object.fromEntries(Object.entries(labels).filter(([key]) => !isOwnerLabel(key)));
    return [`${object.kind} ${metadata.name}`, { ...object, metadata: { ...metadata, labels: others, annotations } }];
  });
  return Object.fromEntries(entries);
}

async function readWithAllRemotes(root) {
  const folder = mkdtempSync(join(home, 'scratch-'));
  const remotes = new Remotes(folder);
  const builder = new KustomizeBuilder('kustomize', folder);
  for (;;) {
    const options = { path: 'cluster', sources: [], variables: new Map(), syncs: [], builder, remotes };
    const checkout = await readCheckout(listCheckout(root), options);
    if (!(await remotes.fetch(checkout.unreadParts.flatMap(({ needs }) => needs.remotes)))) return checkout;
  }
}

test.for(Object.entries(SAMPLES))('%s', async ([, [repo, spec]]) => {
  const apps = kustomization('apps', './apps', { interval: '1m', prune: true, ...spec });
  const root = writeRepo(mkdtempSync(join(home, 'repo-')), { ...repo, 'cluster/apps.yaml': apps });
  const { objectIndex, problems } = await readWithAllRemotes(root);
  const ours = objectIndex.all().filter(({ appliedThrough }) => appliedThrough.length > 1);

  const args = ['build', 'kustomization', 'apps', '--dry-run', '--path=apps', '--kustomization-file=cluster/apps.yaml'];
  const theirs = loadAll(await must('flux', args, { cwd: root, env: GIT_ENV })).filter(Boolean);
  expect(problems).toEqual([]);
  expect(theirs.length).toBeGreaterThan(1);
  expect(comparable(ours.map(({ body }) => body))).toEqual(comparable(theirs));
});
