// @module-tag full
// The tap passes a scenario in which it compares nothing, so this test shows that it does compare, and can object.
import { expect, test } from 'vitest';
import { differences } from '../../testing/agreement/differences.ts';
import { chart } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';

test('the tap puts a pass and a hold to plan and diff, and objects to either answer for the other', async () => {
  const world = await setUp({ flux: true, tapped: true });
  const app = (version, fields) => chart('app', version, { crds: [world.crd('Widget', fields)] });
  await world.release('app', app('1.0.0', COLOURED));
  await world.ready('app');
  await world.store('Widget', 'painted', { colour: 'red' });
  await world.release('app', app('2.0.0', PLAIN));
  await world.notReady('app', /v1.spec.colour/);

  const [pass, hold] = [world.tap.comparisons[0], world.tap.comparisons.at(-1)];
  const resultsOf = ({ status, answers: [{ planned, diffed }] }) => [status, planned.result, diffed.result];
  expect([pass, hold].map(resultsOf)).toEqual([
    [307, 'changes', 'changes'],
    [409, 'refused', 'refused'],
  ]);

  const commandsIn = (found) => found.flatMap((entry) => Object.keys(entry));
  const [held] = hold.answers;
  const cause = `flux-crds: ${held.scene.key}: ${held.planned.held}`;
  const { planned, diffed } = pass.answers[0];
  expect(commandsIn(differences(cause, [{ ...held, planned, diffed }]))).toEqual(['plan', 'diff']);
  expect(commandsIn(differences(undefined, [held]))).toEqual(['plan', 'diff']);
});
