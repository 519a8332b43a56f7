import { join } from 'node:path';
import { expect, test } from 'vitest';
import { integer, text, writeFolder, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { cli, until } from '../../testing/process.ts';
import { FULL } from '../../testing/variants.ts';
import { served, stored, unserved } from '../../testing/versions.ts';
import { crdRule } from '../../testing/world.ts';

const COLORED = { size: integer, color: text };

/** Runs `plan -o json` with these CRDs on standard input. */
async function plan(world, crds, ...args) {
  const input = crds.map(yaml).join('---\n');
  const all = ['plan', '-', `--kubeconfig=${world.kubeconfig()}`, '-ojson', ...args];
  const { code, stdout, stderr } = await cli(all, { input });
  return { code, stderr, ...(stdout && JSON.parse(stdout)) };
}

test('plan checks files and folders of CRDs against the stored objects, and writes nothing', async () => {
  const world = await setUp({ sidecar: false, proxied: true });
  for (const kind of ['Same', 'Shrunk', 'Strict']) await world.kube.apply(world.crd(kind, COLORED));
  await world.store('Shrunk', 'first', { color: 'red' });
  await world.store('Strict', 'first', { size: 9 });
  const folder = writeFolder(join(world.folder, 'repo'), {
    'crds/all.yaml': [world.crd('Same', COLORED), world.crd('Fresh')].map(yaml).join('---\n'),
    'crds/more/strict.yml': yaml(world.crd('Strict', { ...COLORED, size: { ...integer, maximum: 5 } })),
    'shrunk.yaml': yaml(world.crd('Shrunk')),
  });
  const planPaths = (...paths) => cli(['plan', ...paths, `--kubeconfig=${world.kubeconfig()}`], { cwd: folder });

  const { code, stdout } = await planPaths('crds', 'shrunk.yaml');
  expect(code).toBe(3);
  expect(stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
  expect(
    stdout
      .replaceAll(world.group, 'g')
      .replaceAll(world.namespace, 'ns')
      .replace(/\n {4}| +/g, ' '),
  ).toBe(`\
NAME ACTION REASON
freshs.g create
sames.g unchanged
shrunks.g refused v1.spec.color would be dropped and 1 object holds data there (ns/first), set by field manager "test"
stricts.g upgrade

shrunks.g
 - v1.spec.color
 ! v1.spec.color is in use by 1: ns/first

stricts.g
 ~ v1.spec.size has tighter validation (maximum)
 ! v1.spec.size (maximum 5) makes 1 object (ns/first) invalid

Plan: 1 create, 1 refused, 1 unchanged, 1 upgrade.
`);
  expect((await planPaths('.', '--exclude=shrunks.*')).code).toBe(1);
  expect((await planPaths('crds/all.yaml', '--exclude=freshs.*')).code).toBe(0);
  expect(world.proxy.requests.filter(({ writes }) => writes)).toEqual([]);
});

test('plan refuses to stop serving a version that a Kustomization applies, until Git has moved', FULL, async () => {
  const world = await setUp({ sidecar: false });
  const kustomizations = kustomizationsOf(world);
  const withVersions = (...versions) => world.crd('Widget', {}, { versions });
  const widget = (version) => world.resource('Widget', 'first', { size: 1 }, version);
  await kustomizations.apply('crds', [withVersions(served('v1beta1'), stored('v1'))]);
  await kustomizations.apply('apps', [widget('v1beta1')]);
  const next = withVersions(unserved('v1beta1'), stored('v1'));
  expect(await plan(world, [next])).toMatchObject({
    code: 3,
    crds: [
      {
        reason: expect.stringContaining(`Kustomization ${world.namespace}/apps`),
        atRisk: [{ path: 'v1beta1', objects: [`${world.namespace}/first`] }],
      },
    ],
  });
  expect((await plan(world, [withVersions(stored('v1'))])).crds[0].reason).toContain('managedFields');
  expect((await plan(world, [withVersions(stored('v1beta1'))])).crds[0].reason).toContain('status.storedVersions');

  await kustomizations.apply('apps', [widget('v1')]);
  expect(await plan(world, [next])).toMatchObject({ code: 1 });
  await kustomizations.apply('crds', [next]);
  expect(await plan(world, [next])).toMatchObject({ code: 0 });
});

test('plan refuses what the API server rejects, and says what it may not check', FULL, async () => {
  const world = await setUp({ sidecar: false });
  await world.kube.apply(world.crd('Widget', COLORED));
  await world.kube.established(world.crdName('Widget'));
  const { spec, ...rest } = world.crd('Widget', COLORED);
  const sameKind = {
    ...world.crd('Cog'),
    spec: { ...spec, names: { ...spec.names, plural: 'cogs', singular: 'cog' } },
  };
  for (const [crd, reason] of [
    [{ ...rest, spec: { ...spec, scope: 'Cluster' } }, 'field is immutable'],
    [{ ...rest, spec: { ...spec, scoop: 'Cluster' } }, 'field not declared in schema'],
    [sameKind, 'KindConflict'],
  ])
    expect(await plan(world, [crd])).toMatchObject({ code: 3, crds: [{ reason: expect.stringContaining(reason) }] });

  await world.grant('ci', [crdRule('get', 'list')]);
  const asCi = `--kubeconfig=${world.kubeconfig({ token: await world.token('ci') })}`;
  const shrunk = [world.crd('Widget')];
  await until('the role', async () => (await plan(world, shrunk, asCi)).stderr.includes('--skip-dry-run'));
  expect(await plan(world, shrunk, asCi, '--skip-dry-run')).toMatchObject({
    code: 3,
    crds: [{ reason: expect.stringContaining('the verb list on widgets') }],
    unknown: ['whether the API server accepts the CRDs'],
  });
  expect(await plan(world, shrunk, '--set=a=b')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--set is for a chart'),
  });
});
