// Runs random histories against the real API server and Helm. Whenever a history pauses, the Widgets must be listable in
// every served version, and a write through any of those versions must keep every acknowledged value.
//
// A history that fails is printed. To run it again, whole or shortened, put its JSON into the variable HISTORY.
// @module-tag full
import { expect, onTestFailed, test } from 'vitest';
import { setUp } from '../../testing/fixture.ts';
import { randomHistories } from '../../testing/histories.ts';
import { runHistory } from '../../testing/history-runner.ts';

const SEED = Number(process.env.SEED ?? 20_260_101);
const HISTORIES = Number(process.env.HISTORIES ?? 10);

const histories = process.env.HISTORY ? [JSON.parse(process.env.HISTORY)] : await randomHistories(SEED, HISTORIES);
const cases = histories.flatMap((history, number) => ['crds', 'templates'].map((folder) => [number, folder, history]));

test.for(cases)('history %i, in %s/, loses no value and stays listable', async ([number, folder, history]) => {
  const lines = [`SEED=${SEED}, history ${number}, in ${folder}/`, `HISTORY='${JSON.stringify(history)}'`];
  onTestFailed(() => console.error(lines.join('\n')));
  const world = await setUp({ flux: true, proxied: true, args: ['--served-margin-ms=0'] });
  expect(await runHistory(world, folder, history, (line) => lines.push(line))).toEqual([]);
});
