// @module-tag full
// What `diff` foresees of a rejected CRD, against the API server and kustomize-controller.
import { expect, test } from 'vitest';
import { foreseeRejection } from '../../src/crd/rejection.ts';
import { version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { until } from '../../testing/process.ts';
import { COLOURED } from '../../testing/shared-world.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';

test.for([
  ['another scope', { scope: 'Cluster' }],
  ['another kind', { names: { kind: 'Gadget', plural: 'widgets' } }],
  ['no storage version', { versions: [version('v1', COLOURED, { storage: false })] }],
  ['two storage versions', { versions: [version('v1', COLOURED), version('v2', COLOURED)] }],
])('the API server rejects %s, in the words that are foreseen', async ([, change]) => {
  const world = await setUp({ sidecar: false });
  const live = world.crd('Widget', COLOURED);
  const desired = world.crd('Widget', COLOURED, change);
  await world.kube.apply(live);
  await world.store('Widget', 'painted', { colour: 'red' });
  expect(foreseeRejection(live.spec, live.spec)).toBeUndefined();
  const patch = { spec: desired.spec };
  const { text } = await world.kube.raw('PATCH', world.crdPath('Widget'), patch, 'application/merge-patch+json');
  expect(JSON.parse(text).message).toContain(foreseeRejection(live.spec, desired.spec) ?? 'not foreseen');
});

test('under force, kustomize-controller answers a rejection by deleting the CRD, even a protected one', async ({
  skip,
}) => {
  skip(!process.env.FLUX_BIN_DIR, `${NO_REAL_FLUX}, and the stand-in knows no force`);
  const world = await setUp({ sidecar: false });
  const kustomizations = kustomizationsOf(world);
  const metadata = { annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } };
  const versions = (name) => [version(name, COLOURED)];
  await kustomizations.apply('crds', [world.crd('Widget', {}, { metadata, versions: versions('v1') })]);
  await world.store('Widget', 'painted', { colour: 'red' });
  const { uid } = (await world.live('Widget')).metadata;

  await kustomizations.apply('crds', [world.crd('Widget', {}, { metadata, versions: versions('v2') })], {
    force: true,
  });
  expect((await world.live('Widget')).metadata.uid).not.toBe(uid);
  const widgets = `/apis/${world.group}/v2/widgets`;
  expect(await until('the new CRD to be served', () => world.kube.list(widgets))).toEqual([]);
});
