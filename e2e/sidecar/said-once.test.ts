// A release hears of each state once, in few words, however many chart versions follow.
import { expect, test } from 'vitest';
import { chart, fieldsOf, text } from '../../testing/charts.ts';
import { COLOURED, PLAIN, shareWorld } from '../../testing/shared-world.ts';

// With the guard an uninstall loses nothing, so the gate has fewer holds and warnings to test.
const newApp = shareWorld({ guard: false });

async function messagesOf({ world, name, events }) {
  await world.reconcile(name);
  await world.settle();
  return (await events()).map(({ message }) => message);
}

test('a CRD that is adopted in its wide form is upgraded, and its copy is never called older', async () => {
  const app = newApp();
  const next = { ...PLAIN, shape: text };
  await app.world.kube.apply(app.crd(COLOURED));
  await app.deploy(app.inCrds('2.0.0', next));
  expect(await messagesOf(app)).toEqual([expect.stringMatching(/2.0.0: upgraded widget/)]);

  await app.deploy(app.chart('3.0.0', { crds: [app.crd(next), app.world.crd('Gadget')] }));
  expect((await messagesOf(app)).slice(1)).toEqual([expect.stringMatching(/3.0.0: created gadgets[\w.]+$/)]);
  expect(fieldsOf(await app.world.live(app.kind))).toEqual(['colour', 'shape', 'size']);
});

test('a copy that is older is called so once', async () => {
  const app = newApp();
  const { world } = app;
  for (const kind of [app.kind, 'Gizmo']) await world.kube.apply(world.crd(kind, COLOURED));
  await app.deploy(app.chart('1.0.0', { crds: [app.crd(PLAIN), world.crd('Gizmo', PLAIN)] }));
  await app.deploy(app.chart('2.0.0', { crds: [app.crd(PLAIN), world.crd('Gizmo', { ...COLOURED, shape: text })] }));
  expect((await messagesOf(app)).filter((message) => message.includes('older'))).toHaveLength(1);
});

test('21 unprotected CRDs get one short warning, also when a later chart adds another', async () => {
  const app = newApp();
  const many = (number, count) => {
    const others = Array.from({ length: count - 1 }, (_, i) => app.world.crd(`Sprocket${i}`));
    return chart(app.name, number, { templates: [app.crd(COLOURED), ...others] });
  };
  await app.deploy(many('1.0.0', 21));
  await app.paint();
  const messages = await messagesOf(app);
  expect(messages).toEqual([expect.stringMatching(/^An uninstall.*painted.*and 18 more/)]);
  expect(messages[0].length).toBeLessThan(400);
  await app.deploy(many('2.0.0', 22));
  expect(await messagesOf(app)).toEqual(messages);
});

test('a field that is kept wide is named once, while another is freed', async () => {
  const app = newApp();
  await app.deploy(app.inCrds('1.0.0', { ...COLOURED, shape: text }));
  await app.world.store(app.kind, 'painted', { colour: 'red', shape: 'round' });
  await app.deploy(app.inCrds('2.0.0', PLAIN), { policy: 'Skip' });
  await app.world.annotate(app.name, { 'crds.policy': 'CreateReplace' });
  await app.world.event(app.name, 'CRDChangeRefused', /colour/);
  await app.editPainted({ spec: { shape: null } });
  await app.world.event(app.name, 'CRDsApplied', /shape is removed/);
  await app.deploy(app.inCrds('2.0.1', PLAIN));
  expect((await messagesOf(app)).filter((message) => message.includes('colour would be dropped'))).toHaveLength(1);
});
