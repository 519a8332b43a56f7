// What the sidecar knows of a CRD's owners, users and objects costs the gate nothing while a release is unchanged.
// @module-tag full
import { expect, test } from 'vitest';
import { integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { app, MIGRATE, served, stored, unserved } from '../../testing/versions.ts';

const BOTH = [served('v1beta1'), stored('v1', { size: integer, color: text })];

async function deploy(world, number, versions, spec?) {
  await world.release('app', app(world, number, versions), spec);
  expect((await world.ask('app')).status).toBe(307);
  await world.succeed('app', 'app', number);
  await world.settle();
}

/** The requests for one answer. The watch polls now and then, so the shortest of a few tries is taken. */
async function requestsOfGate(world) {
  const tries = [];
  for (let i = 0; i < 4; i++) {
    await world.settle();
    const before = world.proxy.requests.length;
    expect((await world.ask('app')).status).toBe(307);
    tries.push(world.proxy.requests.slice(before).filter(({ query }) => !query.has('watch')));
  }
  return tries.sort((a, b) => a.length - b.length)[0].map(({ path }) => path);
}

test.for([
  [
    'a Kustomization owns its CRD',
    async (world) => {
      await kustomizationsOf(world).apply('crds', [world.crd('Widget', {}, { versions: BOTH })]);
      await deploy(world, '1.0.0', BOTH);
    },
  ],
  [
    'a Kustomization keeps a version served',
    async (world) => {
      await deploy(world, '1.0.0', BOTH);
      await kustomizationsOf(world).apply('apps', [world.resource('Widget', 'ours', { size: 1 }, 'v1beta1')]);
      await deploy(world, '2.0.0', [unserved('v1beta1'), BOTH[1]]);
      await world.event('app', 'CRDChangeRefused', /Kustomization/);
    },
  ],
  ['it has crds.migrate', (world) => deploy(world, '1.0.0', BOTH, MIGRATE)],
])('the gate reads no owner, no user and no list of objects for an unchanged release if %s', async ([, arrange]) => {
  const world = await setUp({ gate: true, proxied: true, tapped: false });
  await arrange(world);
  const paths = await requestsOfGate(world);
  expect(paths.length).toBeGreaterThan(0);
  expect(paths.filter((path) => /kustomizations|secrets|configmaps|widgets$|^\/apis$/.test(path))).toEqual([]);
});
