import { expect, test } from 'vitest';
import { retryMigration, retryPauseMs } from './retry.ts';

test.for([
  ['done', 'done', ''],
  ['waiting done', 'done', 'writes'],
  ['stuck waiting stuck done', 'done', 'retry-1 writes retry-2'],
  ['waiting waiting waiting done', 'done', 'writes writes writes'],
  ['stuck stuck stuck done', 'stuck', 'retry-1 retry-2'],
  ['stuck refused done', 'refused', 'retry-1'],
  ['overtaken done', 'overtaken', ''],
])('attempts that give "%s" end as %s', async ([attempts, ending, expectedWaits]) => {
  const states = attempts.split(' ').map((kind) => ({ kind }));
  const waits = [];
  const { kind } = await retryMigration(async () => states.shift(), {
    maxFailures: 3,
    awaitWrites: async () => waits.push('writes'),
    awaitRetry: async (pauseMs, state, failures) => waits.push(`retry-${failures}`),
  });
  expect([kind, waits.join(' ')]).toEqual([ending, expectedWaits]);
});

test.for([
  [1, 10, 500],
  [3, 10, 2000],
  [2000, 10, 15_000],
  [1, 60_000, 60_000],
])('after %s failures and an attempt of %s ms, the pause is %s ms', ([failures, tookMs, expected]) => {
  expect(retryPauseMs(failures, tookMs)).toBe(expected);
});
