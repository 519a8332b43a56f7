// @module-tag full
// The tap passes a scenario in which it compares nothing, so this test shows that it does compare, and can object.
import { expect, test } from 'vitest';
import { differences, holdDifferences, ownerDifferences } from '../../testing/agreement/differences.ts';
import { chart } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { COLOURED, KEPT, PLAIN } from '../../testing/shared-world.ts';

const commandsIn = (found) => found.flatMap((entry) => Object.keys(entry)).filter((key) => key !== 'release');
const app = (world, version, fields, name = 'app') => chart(name, version, { crds: [world.crd('Widget', fields)] });
/** A templated CRD cannot keep a field, so a value there holds the release even if Git applies it, as `diff` assumes. */
const templated = (world, version, fields) => chart('app', version, { templates: [world.crd('Widget', fields, KEPT)] });

test('the tap puts a pass and a hold to the commands, and objects to either answer for the other', async () => {
  const world = await setUp({ flux: true, tapped: true });
  await world.release('app', templated(world, '1.0.0', COLOURED));
  await world.ready('app');
  await world.store('Widget', 'painted', { colour: 'red' });
  await world.release('app', templated(world, '2.0.0', PLAIN));
  await world.notReady('app', /v1.spec.colour/);

  const [pass, hold] = [world.tap.comparisons[0], world.tap.comparisons.at(-1)];
  const resultsOf = ({ status, answers: [{ planned, diffed }] }) => [status, planned.result, diffed.result];
  expect([pass, hold].map(resultsOf)).toEqual([
    [307, 'changes', 'changes'],
    [409, 'refused', 'refused'],
  ]);

  const [held] = hold.answers;
  const cause = `flux-crds: ${held.scene.key}: ${held.planned.held}`;
  const { planned, diffed } = pass.answers[0];
  expect(commandsIn(differences(cause, [{ ...held, planned, diffed }]))).toEqual(['plan', 'diff']);
  expect(commandsIn(differences(undefined, [held]))).toEqual(['plan', 'diff']);
  const unannotated = { ...held, scene: { ...held.scene, policy: undefined } };
  expect(commandsIn(differences(undefined, [unannotated]))).toEqual(['plan', 'diff']);
  expect(commandsIn(differences(cause, [{ ...unannotated, planned, diffed }]))).toContain('unannotated');

  await world.store('Widget', 'painted', { size: 'large' });
  await world.ready('app', '2.0.0');
  await world.tap.finish();
  const [atHold, atEnd] = [world.tap.reports[0], world.tap.reports.at(-1)];
  expect(commandsIn(holdDifferences(held.scene.key, false, atHold))).toEqual(['status', 'audit']);
  expect(commandsIn(holdDifferences(held.scene.key, true, atEnd))).toEqual(['status', 'audit']);
});

test('the tap asks who owns a shared CRD, and objects to another owner than that of plan', async () => {
  const world = await setUp({ flux: true, tapped: true });
  await world.release('app', app(world, '1.0.0', PLAIN));
  await world.ready('app');
  await world.release('second', app(world, '1.0.0', COLOURED, 'second'), { policy: 'Create' });
  await world.ready('second');
  await world.tap.finish();

  const [{ scene, planned }] = world.tap.comparisons.at(-1).answers;
  const report = world.tap.reports.at(-1);
  const otherPlan = JSON.parse(JSON.stringify(planned).replaceAll('/app', '/third'));
  expect(ownerDifferences(scene, planned, report)).toEqual([]);
  expect(ownerDifferences(scene, otherPlan, report)).toMatchObject([
    { status: { name: `${world.namespace}/app` } },
    { audit: `HelmRelease ${world.namespace}/app` },
  ]);
});

test('the gate passes a loss in an unannotated release, and no command says that it is held', async () => {
  const world = await setUp({ flux: true, tapped: true });
  await world.release('app', templated(world, '1.0.0', COLOURED), { policy: null });
  await world.ready('app');
  await world.store('Widget', 'painted', { colour: 'red' });
  await world.release('app', templated(world, '2.0.0', PLAIN), { policy: null });
  await world.ready('app', '2.0.0');
  await world.tap.finish();

  const { status, answers } = world.tap.comparisons.at(-1);
  expect([status, answers]).toMatchObject([307, [{ planned: { held: null }, diffed: { releases: [{ held: null }] } }]]);
  expect(world.tap.reports).toHaveLength(1);
});
