import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { testVariants } from '../../testing/variants.ts';

const OLD = { size: integer };
const NEW = { size: integer, color: text };
const shipping = (world, name, fields, number = '1.0.0') =>
  chart(name, number, { crds: [world.crd('Widget', fields)] });
const ownerOf = async (world) => (await world.live('Widget')).metadata.labels?.['helm.toolkit.fluxcd.io/name'];
const ownedBy = (world, name) => until(`${name} to own the CRD`, async () => (await ownerOf(world)) === name);

testVariants([
  ['a GKE add-on', { annotations: { 'components.gke.io/component-name': 'gateway-api-crds' } }],
  ['an Argo CD application', {}, 'argocd-controller'],
  [
    'ResourceSet tools/infra',
    {
      labels: {
        'resourceset.fluxcd.controlplane.io/name': 'infra',
        'resourceset.fluxcd.controlplane.io/namespace': 'tools',
      },
    },
    'flux-operator',
  ],
])(
  'a CRD that %s manages is left alone, and reported only if it lacks something',
  async ([owner, metadata, manager]) => {
    const world = await setUp({ gate: true });
    await world.kube.apply(world.crd('Widget', { ...OLD, shape: text }, { metadata }), manager);
    await world.kube.established(world.crdName('Widget'));
    const before = await world.live('Widget');
    await world.release('content', shipping(world, 'content', OLD));
    await world.release('wanting', shipping(world, 'wanting', NEW));
    for (const name of ['content', 'wanting']) expect((await world.ask(name)).status).toBe(307);
    expect(await world.event('wanting', 'CRDOwnedElsewhere')).toContain(
      `lacks v1.spec.color, and it is managed by ${owner}`,
    );
    expect([await world.events('content'), await world.live('Widget')]).toEqual([[], before]);

    await world.annotate('wanting', { 'crds.force': '1.0.0' });
    expect((await world.ask('wanting')).status).toBe(307);
    expect([fieldsOf(await world.live('Widget')), await ownerOf(world)]).toEqual([['color', 'size'], 'wanting']);
    expect((await world.live('Widget')).metadata.managedFields.map((entry) => entry.manager)).not.toContain(manager);
  },
);

testVariants([
  ['is deleted', (world) => world.kube.delete(world.releasePath('first'))],
  ['excludes it', (world) => world.annotate('first', { 'crds.exclude': 'widgets.*' })],
])('another release takes over when the owner %s', async ([, giveUp]) => {
  const world = await setUp();
  await world.release('first', shipping(world, 'first', { shape: text }));
  await world.state('first', 'current');
  await world.release('second', shipping(world, 'second', NEW));
  await world.event('second', 'CRDsApplied', /extended widgets/);
  expect(await ownerOf(world)).toBe('first');
  await giveUp(world);
  await ownedBy(world, 'second');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'shape', 'size']);
  await world.state('second', 'current');
});

test('neither adoption, takeover nor drift repair installs an older copy, and a forward upgrade does', async () => {
  const world = await setUp();
  const fields = async () => (await world.settle(), fieldsOf(await world.live('Widget')));
  await world.kube.apply(world.crd('Widget', NEW));
  await world.release('first', shipping(world, 'first', OLD));
  await ownedBy(world, 'first');
  await world.event('first', 'CRDsApplied', /older than the live CRD, which is kept/);
  await world.release('second', shipping(world, 'second', OLD));
  await world.kube.delete(world.releasePath('first'));
  await ownedBy(world, 'second');
  expect(await fields()).toEqual(['color', 'size']);

  await world.source('second', shipping(world, 'second', NEW, '1.1.0'));
  await world.event('second', 'CRDsApplied', /1.1.0/);
  await world.kube.apply(world.crd('Widget', { ...NEW, newest: text }), 'by-hand');
  expect(await fields()).toEqual(['color', 'newest', 'size']);

  await world.source('second', shipping(world, 'second', OLD, '2.0.0'));
  await world.event('second', 'CRDsApplied', /2.0.0/);
  await world.succeed('second', 'second', '2.0.0');
  await world.event('second', 'CRDsApplied', /v1.spec.color is removed/);
  expect(await fields()).toEqual(['size']);
});

test('two releases with different copies that start at once settle on one owner', async () => {
  const world = await setUp({ flux: true, proxied: true });
  const charts = [shipping(world, 'left', { left: text }), shipping(world, 'right', { right: text })];
  await world.publish(...charts);
  await Promise.all(charts.map((each) => world.release(each.name, each)));
  for (const { name } of charts) await world.ready(name);
  for (const { name } of charts) await world.reconcile(name);
  await world.settle();
  const sharer = (await ownerOf(world)) === 'left' ? 'right' : 'left';
  expect(fieldsOf(await world.live('Widget'))).toEqual(['left', 'right']);
  expect(world.proxy.crdWrites()).toHaveLength(2);
  expect(await world.events(sharer)).toMatchObject([{ message: expect.stringContaining('extended widgets') }]);
});
