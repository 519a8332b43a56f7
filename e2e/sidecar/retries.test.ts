// A release that has failed only for lack of a kind or a field is retried when the CRD has it.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { deny, hasAnnotation } from '../../testing/admission.ts';
import { chart, integer, INVALID_SERVICE, NOTE, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';
import { condition } from '../../testing/stand-in.ts';
import { FULL } from '../../testing/variants.ts';
import { rule } from '../../testing/world.ts';

const RESET_AT = 'reconcile.fluxcd.io/resetAt';
const WITH_COLOUR = { size: integer, colour: text };

const appWith = (world, version, spec, more = []) =>
  chart('app', version, { templates: [world.resource('Widget', 'own', spec), ...more] });
const annotationsOf = async (world, name) => (await world.getRelease(name)).metadata.annotations ?? {};

async function applyCrd(world, fields?) {
  await world.kube.apply(world.crd('Widget', fields));
  await world.kube.established(world.crdName('Widget'));
}

test('an app that sets a new field before the owner of the CRD is bumped goes on by itself', async () => {
  const world = await setUp({ flux: true });
  await world.release('operator', chart('operator', '1.0.0', { crds: [world.crd('Widget')], templates: [NOTE] }));
  await world.ready('operator');
  await world.release('app', appWith(world, '1.0.0', { size: 1, colour: 'red' }));
  await world.notReady('app', /field not declared in schema/);
  await world.settle();
  expect(await annotationsOf(world, 'app')).not.toHaveProperty([RESET_AT]);

  const crds = [world.crd('Widget', WITH_COLOUR)];
  await world.release('operator', chart('operator', '2.0.0', { crds, templates: [NOTE] }));
  await world.ready('app');
  expect((await world.stored('Widget', 'own')).spec.colour).toBe('red');
  expect(await world.event('app', 'CRDReleaseRetried')).toContain('for lack of spec.colour of Widget');
  expect((await world.events('app')).map(({ type, reason }) => `${type} ${reason}`)).toEqual([
    'Normal CRDReleaseRetried',
  ]);
  await until('the note to go', async () => !(await annotationsOf(world, 'app'))['flux-crds/state']);
});

/** Has a policy refuse an annotation, and then brings the field that the release `app` has failed for. */
async function retryDespite(annotation) {
  const world = await setUp({ flux: true, newSidecar: true });
  await applyCrd(world);
  await world.release('app', appWith(world, '1.0.0', { colour: 'red' }));
  await world.notReady('app', /field not declared in schema/);
  const { apiVersion, kind } = await world.getRelease('app');
  const probe = { apiVersion, kind, metadata: world.meta('probe', { annotations: { [annotation]: '{}' } }) };
  const lift = await deny(world, 'helmreleases', hasAnnotation(annotation), probe);
  await applyCrd(world, WITH_COLOUR);
  return { world, lift };
}

test('a release is reset although a policy refuses flux-crds/state', async () => {
  const { world } = await retryDespite('flux-crds/state');
  await world.event('app', 'CRDReleaseRetried');
  expect(await annotationsOf(world, 'app')).toHaveProperty([RESET_AT]);
  await world.ready('app');
});

test('while a policy refuses the reset, no event says that the release was retried', FULL, async () => {
  const { world, lift } = await retryDespite(RESET_AT);
  await until('the refusal', () => world.sidecar.logs().some(({ msg }) => msg === 'cannot wake helm-controller'));
  expect(await world.events('app')).toEqual([]);
  await lift();
  await world.ready('app');
  await world.event('app', 'CRDReleaseRetried');
});

test('an upgrade that was rolled back is retried, also if the field came while no sidecar ran', FULL, async () => {
  const world = await setUp({ flux: true, newSidecar: true });
  await applyCrd(world);
  const spec = { upgrade: { remediation: { retries: 1 } } };
  await world.release('app', appWith(world, '1.0.0', { size: 1 }), spec);
  await world.ready('app');
  await world.release('app', appWith(world, '2.0.0', { size: 1, colour: 'red' }), spec);
  await world.untilRelease('the last rollback', async () =>
    (await world.getRelease('app')).status.conditions.some(({ type }) => type === 'Stalled'),
  );
  await world.sidecar.stop();
  await applyCrd(world, WITH_COLOUR);
  await world.startSidecar();
  await world.ready('app', '2.0.0');
  expect((await world.stored('Widget', 'own')).spec.colour).toBe('red');
});

test("a tenant's release that lacks the kind is retried, although the tenant may not read CRDs", FULL, async () => {
  const world = await setUp({ flux: true });
  await world.grant('tenant', [rule('', ['secrets'], ['*']), rule(world.group, ['*'], ['*'])]);
  await world.release('app', appWith(world, '1.0.0', { size: 1 }), { serviceAccountName: 'tenant' });
  await world.notReady('app', /no matches for kind "Widget"/);
  await applyCrd(world);
  await world.ready('app');
  expect((await world.stored('Widget', 'own')).spec.size).toBe(1);
});

test('a release without a policy, and one that has another fault too, are left alone', FULL, async () => {
  const world = await setUp({ flux: true });
  await applyCrd(world);
  const widget = (name) => world.resource('Widget', name, { colour: 'red' });
  await world.release('plain', chart('plain', '1.0.0', { templates: [widget('a')] }), { policy: null });
  await world.release('broken', chart('broken', '1.0.0', { templates: [widget('b'), INVALID_SERVICE] }));
  await world.release('app', chart('app', '1.0.0', { templates: [widget('c')] }));
  for (const name of ['plain', 'broken', 'app']) await world.notReady(name, /field not declared/);
  await applyCrd(world, WITH_COLOUR);
  await world.ready('app');
  await world.settle();
  for (const name of ['plain', 'broken']) expect(await annotationsOf(world, name)).not.toHaveProperty([RESET_AT]);
});

test('a release that goes on failing is retried once for each change of the CRD, across a restart', FULL, async () => {
  const world = await setUp({ newSidecar: true });
  const { metadata } = await world.release('app', chart('app', '1.0.0', { templates: [NOTE] }));
  const error = `no matches for kind "Widget" in version "${world.group}/v1"`;
  const status = {
    lastAttemptedGeneration: metadata.generation,
    conditions: [condition('False', 'InstallFailed', error)],
  };
  await world.kube.patch(`${world.releasePath('app')}/status`, { status });
  const retries = async () => (await world.events('app', 'CRDReleaseRetried')).length;

  await applyCrd(world);
  expect(await world.event('app', 'CRDReleaseRetried')).toContain(`for lack of Widget in ${world.group}/v1`);
  const first = await annotationsOf(world, 'app');
  expect(first[RESET_AT]).toBe(first['reconcile.fluxcd.io/requestedAt']);
  await world.sidecar.stop();
  await world.startSidecar();
  // The sidecar checks a waiting release three times in these seconds.
  await sleep(2000);
  await world.settle();
  expect((await annotationsOf(world, 'app'))[RESET_AT]).toBe(first[RESET_AT]);

  await applyCrd(world, WITH_COLOUR);
  await until('the second retry', async () => (await retries()) === 2);
  expect((await annotationsOf(world, 'app'))[RESET_AT]).not.toBe(first[RESET_AT]);
});
