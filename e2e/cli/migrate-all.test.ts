import { expect, test } from 'vitest';
import { integer, text } from '../../testing/charts.ts';
import { versionsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS } from '../../testing/kube.ts';
import { cli, startCli, until } from '../../testing/process.ts';
import { FULL } from '../../testing/variants.ts';
import { served, stored } from '../../testing/versions.ts';

/** The cluster is shared with other tests, so this world's proxy takes their CRDs out of each list. */
async function worldThatSeesOnlyItsCrds() {
  const world = await setUp({ sidecar: false, proxied: true });
  world.proxy.onAnswer = ({ path }, { status, body }) => {
    if (path !== CRDS) return undefined;
    const list = JSON.parse(body);
    const items = list.items.filter(({ metadata }) => metadata.name.endsWith(`.${world.group}`));
    return { status, headers: { 'Content-Type': 'application/json' }, body: JSON.stringify({ ...list, items }) };
  };
  return world;
}

/** Stores an object as v1alpha1, and then makes v1 the storage version. */
async function storeInOldVersion(world, kind, spec, oldFields = { size: integer }) {
  await world.kube.apply(world.crd(kind, {}, { versions: [stored('v1alpha1', oldFields), served('v1')] }));
  await world.store(kind, 'old', spec, 'v1alpha1');
  await world.kube.apply(world.crd(kind, {}, { versions: [served('v1alpha1', oldFields), stored('v1')] }));
}

const migrate = (world, ...args) =>
  cli(['migrate', `--kubeconfig=${world.kubeconfig()}`, '--storage-wait-ms=0', ...args]);
const storedVersionsOf = (world, kinds) =>
  Promise.all(kinds.map(async (kind) => (await world.live(kind)).status.storedVersions.join()));

test('--all migrates every CRD that needs it, and the CRDs wait together', async () => {
  const world = await worldThatSeesOnlyItsCrds();
  await world.kube.apply(world.crd('Cog'));
  await world.kube.apply(world.crd('Bolt', {}, { versions: [{ ...stored('v1'), served: false }] }));
  for (const kind of ['Gadget', 'Widget']) await storeInOldVersion(world, kind, { size: 1 });

  expect(await migrate(world, '--all', '--dry-run')).toEqual({
    code: 0,
    stdout: `${world.crdName('Gadget')}: would rewrite 1 object from v1alpha1 to v1.
${world.crdName('Widget')}: would rewrite 1 object from v1alpha1 to v1.
Checked 3 CRDs, of which 1 had nothing to migrate.
`,
    stderr: '',
  });
  expect(world.proxy.requests.filter(({ writes }) => writes)).toEqual([]);

  // A wait begins with a request for the API server's clock. The second wait begins although the first cannot end.
  const waiting = startCli(['migrate', '--all', `--kubeconfig=${world.kubeconfig()}`, '--storage-wait-ms=3600000']);
  await until('both waits', () => world.proxy.requests.filter(({ path }) => path === '/version').length === 2);
  expect(await waiting.stop('SIGINT')).toMatchObject({ code: 2, stdout: '' });
  expect(await storedVersionsOf(world, ['Gadget', 'Widget'])).toEqual(['v1alpha1,v1', 'v1alpha1,v1']);

  expect(await migrate(world, '--all')).toMatchObject({ code: 0, stderr: '' });
  expect(await storedVersionsOf(world, ['Gadget', 'Widget'])).toEqual(['v1', 'v1']);
  expect(await versionsInEtcd(world)).toEqual(['v1']);
});

test('--all goes on past a CRD that would lose a value, and then exits with 3', FULL, async () => {
  const world = await worldThatSeesOnlyItsCrds();
  await storeInOldVersion(world, 'Gadget', { color: 'red' }, { size: integer, color: text });
  await storeInOldVersion(world, 'Widget', { size: 1 });
  for (const args of [['--dry-run'], []])
    expect(await migrate(world, '--all', ...args)).toMatchObject({
      code: 3,
      stdout: expect.stringContaining(world.crdName('Widget')),
      stderr: expect.stringMatching(/gadgets.*spec.color would be dropped/),
    });
  expect(await storedVersionsOf(world, ['Gadget', 'Widget'])).toEqual(['v1alpha1,v1', 'v1']);
});

test('--all goes with neither names nor --to, and one of the two must be given', FULL, async () => {
  const world = await worldThatSeesOnlyItsCrds();
  for (const [args, message] of [
    [['--all', 'widgets.example.com'], 'not both'],
    [['--all', '--to=v1'], 'cannot be used with'],
    [[], 'name a CRD, or pass --all'],
  ])
    expect(await migrate(world, ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(world.proxy.requests).toEqual([]);
});
