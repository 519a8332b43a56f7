// Users copy kustomize/ or config/ into their repo, so neither folder may refer to the other.
import { cpSync, globSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, expect, test } from 'vitest';
import { writeFolder, yaml } from '../../testing/charts.ts';
import { fluxManifests } from '../../testing/cluster.ts';
import { isHelmController, kustomize, shipped } from '../../testing/installs.ts';
import { ROOT, scratch } from '../../testing/process.ts';

const root = scratch();
afterAll(() => rmSync(root, { recursive: true }));

/** Builds helm-controller and a HelmRelease with more, in a repo that has only the folder `name`. */
async function buildWithOnly(name, { resources = [], ...kustomization }) {
  const repo = join(root, name.replace('/', '-'));
  cpSync(join(ROOT, name), join(repo, name), { recursive: true });
  const controller = loadAll(await fluxManifests()).find((object) => object && isHelmController(object));
  writeFolder(repo, { 'flux.yaml': yaml(controller), 'release.yaml': shipped('config/samples/helmrelease.yaml') });
  return kustomize(repo, { resources: ['flux.yaml', 'release.yaml', ...resources], ...kustomization });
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

test("the README's overlay needs only the folder kustomize/sidecar", async () => {
  const [, overlay] = /^```yaml\n([^]*?)^```/m.exec(shipped('README.md'));
  const built = await buildWithOnly('kustomize/sidecar', load(overlay.replace('../../../vendor/flux-crds/', '')));
  expect(built.find(isHelmController).spec.template.spec.initContainers).toMatchObject([
    { name: 'flux-crds', image: 'registry.example.com/platform/flux-crds:0.1.0' },
  ]);
});

test('no kustomization refers to a path outside its own folder', () => {
  const outside = globSync('{kustomize,config}/**/kustomization.yaml', { cwd: ROOT }).flatMap((file) =>
    (shipped(file).match(/(?<= )\.\.\/\S+/g) ?? [])
      .map((path) => join(dirname(file), path))
      .filter((path) => path.split('/')[0] !== file.split('/')[0]),
  );
  expect(outside).toEqual([]);
});
