// helm-controller reads a HelmRelease before it asks the gate. An edit in between can end a hold while helm-controller
// still has the spec that was held, and would uninstall by it.
import { expect, test } from 'vitest';
import { chart, INVALID_SERVICE, NOTE } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { KEPT, patchOfCrds } from '../../testing/shared-world.ts';
import { askGate, startGateRelay } from '../../testing/sidecar.ts';
import { FULL } from '../../testing/variants.ts';

/** Starts Flux behind a relay. `editDuringRequest` edits the release while a request of helm-controller waits there. */
async function setUpWithRelay() {
  const world = await setUp({ flux: 'later', guard: false });
  const edits = [];
  const relay = await startGateRelay(async (path) => {
    await edits.shift()?.();
    return askGate(world.gatePort, path);
  });
  await world.startFlux({ gatePort: world.own(relay).port });

  async function editDuringRequest(spec) {
    const edited = new Promise((resolve) => {
      edits.push(() => world.kube.patch(world.releasePath('app'), { spec }).then(resolve));
    });
    await world.annotate('app', { 'reconcile.fluxcd.io/requestedAt': `${Date.now()}` });
    await edited;
  }
  return { world, editDuringRequest };
}

test('a held rename that is reverted during a request uninstalls nothing', async () => {
  const { world, editDuringRequest } = await setUpWithRelay();
  const app = chart('app', '1.0.0', { templates: [NOTE, world.crd('Widget')] });
  await world.release('app', app);
  await world.ready('app');
  const stored = await world.store('Widget', 'first', { size: 1 });
  await world.release('app', app, { releaseName: 'renamed' });
  await world.notReady('app', /409.*uninstall the release first/);

  await editDuringRequest({ releaseName: null });
  await world.ready('app');
  expect(await world.stored('Widget', 'first')).toEqual(stored);
});

test('a held install whose CRD is kept during a request loses nothing in its remediation', FULL, async () => {
  const { world, editDuringRequest } = await setUpWithRelay();
  await world.kube.apply(world.crd('Widget'));
  const stored = await world.store('Widget', 'first', { size: 1 });
  const failing = chart('app', '1.0.0', { templates: [world.crd('Widget'), INVALID_SERVICE] });
  await world.release('app', failing, { install: { remediation: { remediateLastFailure: true } } });
  await world.notReady('app', /409.*spec.install.remediation uninstalls/);

  await editDuringRequest(
    patchOfCrds([{ op: 'add', path: '/metadata/annotations', value: KEPT.metadata.annotations }]),
  );
  await until('the uninstall', async () =>
    (await world.getRelease('app')).status.conditions.some(({ reason }) => reason === 'UninstallSucceeded'),
  );
  expect(await world.stored('Widget', 'first')).toEqual(stored);
});
