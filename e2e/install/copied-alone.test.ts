// Users copy kustomize/ or config/ into their repo, so neither folder may refer to the other.
import { cpSync, globSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadAll } from 'js-yaml';
import { afterAll, expect, test } from 'vitest';
import { writeFolder, yaml } from '../../testing/charts.ts';
import { fluxManifests } from '../../testing/cluster.ts';
import { isHelmController, kustomize, shipped } from '../../testing/installs.ts';
import { ROOT, scratch } from '../../testing/process.ts';

const root = scratch();
afterAll(() => rmSync(root, { recursive: true }));

/** Builds helm-controller and a HelmRelease with more, in a repo that has only one of the two folders. */
async function buildWithOnly(name, { resources = [], components }) {
  const repo = join(root, name);
  cpSync(join(ROOT, name), join(repo, name), { recursive: true });
  const controller = loadAll(await fluxManifests()).find((object) => object && isHelmController(object));
  writeFolder(repo, { 'flux.yaml': yaml(controller), 'release.yaml': shipped('config/samples/helmrelease.yaml') });
  return kustomize(repo, { resources: ['flux.yaml', 'release.yaml', ...resources], components });
}

test.for(['sidecar', 'sidecar-no-gate', 'monitoring'])(
  'kustomize/%s and its original in config/ each work alone, and give the same objects',
  async (name) => {
    const original = { [name === 'monitoring' ? 'resources' : 'components']: [`config/${name}`] };
    const built = await buildWithOnly('kustomize', { components: [`kustomize/${name}`] });
    expect(yaml(built)).toContain('flux-crds/sidecar');
    expect(built).toEqual(await buildWithOnly('config', original));
  },
);

test('no kustomization refers to a path outside its own folder', () => {
  const outside = globSync('{kustomize,config}/**/kustomization.yaml', { cwd: ROOT }).flatMap((file) =>
    (shipped(file).match(/(?<= )\.\.\/\S+/g) ?? [])
      .map((path) => join(dirname(file), path))
      .filter((path) => path.split('/')[0] !== file.split('/')[0]),
  );
  expect(outside).toEqual([]);
});
