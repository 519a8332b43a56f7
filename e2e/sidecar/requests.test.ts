import { expect, test } from 'vitest';
import { chart, integer, NOTE, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';

const KEYS = ['requestedAt', 'forceAt', 'resetAt'].map((key) => `reconcile.fluxcd.io/${key}`);
/** What `flux reconcile helmrelease --force --reset` writes. */
const REQUEST = Object.fromEntries(KEYS.map((key) => [key, 'asked']));

test('a --force that is held upgrades once, when the hold ends', async () => {
  const world = await setUp({ flux: true });
  const status = async () => (await world.getRelease('app')).status;
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget')], templates: [NOTE] }));
  await world.ready('app');
  await world.annotate('app', { 'crds.policy': 'Wrong', ...REQUEST });
  await world.notReady('app', /valid policies/);
  await until('the refusal', async () => (await status()).lastHandledReconcileAt);

  await world.annotate('app', { 'crds.policy': 'CreateReplace' });
  await until('the forced upgrade', async () => (await status()).history[0].version === 2);
  await world.ready('app');
  await world.annotate('app', { 'crds.exclude': 'others.*' });
  await world.settle();
  await world.reconcile('app');
  expect((await status()).history[0].version).toBe(2);
});

test('--force and --reset are renewed if helm-controller comes back before it is woken', async () => {
  const world = await setUp({ gate: true });
  await world.kube.apply(world.crd('Widget', { size: integer, color: text }));
  const stored = await world.store('Widget', 'first', { color: 'red' });
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', { size: integer, color: integer })] }));
  await until('the hold', async () => (await world.ask('app')).status === 409);
  await world.settle();
  await world.annotate('app', REQUEST);
  await world.kube.patch(`${world.releasePath('app')}/status`, { status: { lastHandledReconcileAt: 'asked' } });

  await world.kube.delete(pathOf(stored));
  await until('the gate', async () => (await world.ask('app')).status === 307);
  await world.settle();
  const { annotations } = (await world.getRelease('app')).metadata;
  expect(annotations[KEYS[0]]).not.toBe('asked');
  expect(KEYS.map((key) => annotations[key])).toEqual(KEYS.map(() => annotations[KEYS[0]]));
});
