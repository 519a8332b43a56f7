// The watch is triggered by each CRD that Helm writes, and must not compete with Helm for the CPU.
import { expect, test } from 'vitest';
import { chart, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { condition } from '../../testing/stand-in.ts';

test('a templated CRD that Helm upgrades is not read again, and one that Helm creates is kept at once', async () => {
  const world = await setUp({ gate: true, proxied: true, tapped: false });
  const applyAsHelm = (crd) => {
    const labels = { 'helm.toolkit.fluxcd.io/name': 'app', 'helm.toolkit.fluxcd.io/namespace': world.namespace };
    return world.kube.apply({ ...crd, metadata: { ...crd.metadata, labels } }, 'helm-controller');
  };
  const isKept = async (kind) => (await world.live(kind)).metadata.annotations?.['helm.sh/resource-policy'] === 'keep';
  await applyAsHelm(world.crd('Widget'));
  await world.release('app', chart('app', '1.0.0', { templates: [world.crd('Widget')] }));
  await world.succeed('app', 'app', '1.0.0');
  await until('keep on Widget', () => isKept('Widget'));

  const templates = [world.crd('Widget', { size: integer, colour: text }), world.crd('Gadget')];
  await world.release('app', chart('app', '2.0.0', { templates }));
  const conditions = [condition('True', 'Progressing', '', 'Reconciling')];
  await world.kube.patch(`${world.releasePath('app')}/status`, { status: { conditions } });
  expect((await world.ask('app')).status).toBe(307);
  await world.settle();
  const reads = () => world.proxy.requests.filter(({ path }) => path === world.crdPath('Widget')).length;
  const atPass = reads();

  await applyAsHelm(templates[0]);
  await world.settle();
  expect(reads()).toBe(atPass);

  await applyAsHelm(templates[1]);
  await until('keep on Gadget', () => isKept('Gadget'));
});
