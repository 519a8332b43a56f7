// Folders that are built in one run of kustomize must give what they give one by one.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { yaml } from '../../../testing/charts.ts';
import { scratch } from '../../../testing/process.ts';
import { helmRelease, widget, writeRepo } from '../../../testing/repos.ts';
import { Remotes } from '../remote/remotes.ts';
import { listCheckout } from '../sources/tree.ts';
import { KustomizeBuilder } from './build.ts';
import { Stager } from './staging.ts';

const home = scratch();
afterAll(() => rmSync(home, { recursive: true }));

const release = (name) => helmRelease(name, 'app', '1.0.0', { valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] });
const values = (text) => [{ name: 'values', namespace: 'shop', literals: [`values.yaml=${text}`] }];
const FILES = {
  'plain/widget.yaml': widget('plain', { colour: 'red' }),
  'twin/widget.yaml': widget('plain', { colour: 'blue' }),
  'broken/widget.yaml': 'kind: [',
  'base/kustomization.yaml': { resources: ['widget.yaml'] },
  'base/widget.yaml': widget('base', { colour: 'red' }),
  'overlay/kustomization.yaml': {
    resources: ['../base'],
    namePrefix: 'blue-',
    patches: [{ target: { kind: 'Widget' }, patch: yaml(widget('any', { colour: 'blue' })) }],
  },
  'generated/kustomization.yaml': { resources: ['release.yaml'], configMapGenerator: values('a') },
  'generated/release.yaml': release('generated'),
  'configured/kustomization.yaml': { resources: ['release.yaml'], configurations: ['names.yaml'] },
  'configured/release.yaml': release('configured'),
  'configured/names.yaml': {
    nameReference: [{ kind: 'ConfigMap', fieldSpecs: [{ kind: 'HelmRelease', path: 'spec/valuesFrom/name' }] }],
  },
};
const tree = listCheckout(writeRepo(join(home, 'repo'), FILES));

/** Asks for all folders at once. Returns what each gives, and how often kustomize has run. */
async function build(paths) {
  const folder = mkdtempSync(join(home, 'scratch-'));
  const binary = join(folder, 'kustomize');
  writeFileSync(binary, `#!/bin/sh\necho >> "${folder}/runs"\nexec kustomize "$@"\n`, { mode: 0o755 });
  const builder = new KustomizeBuilder(binary, folder);
  const stager = new Stager(new Remotes(folder));
  const results = await Promise.all(
    paths.map((path) =>
      builder.build(stager.stage(tree, { path })).then(
        (objects) => objects.map(({ body, file }) => ({ body, file })),
        ({ message }) => message,
      ),
    ),
  );
  return { results, runs: readFileSync(join(folder, 'runs')).length };
}

test.for([
  ['with patches, prefixes and generators', ['plain', 'overlay', 'generated'], 1],
  ['that share a base', ['base', 'overlay'], 2],
  ['of which one has configurations', ['generated', 'configured'], 2],
  ['that have the same object', ['plain', 'twin'], 3],
  ['of which one is broken', ['plain', 'broken'], 4],
])('folders %s', async ([, paths, runs]) => {
  const oneByOne = [];
  for (const path of paths) oneByOne.push(...(await build([path])).results);
  expect(await build(paths)).toEqual({ results: oneByOne, runs });
});
