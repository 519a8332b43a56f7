import { expect, test } from 'vitest';
import { DriftHistory } from './drift.ts';

test('five restores are free, the pauses then double, and a quiet spell or a new copy forgets them', () => {
  let now = 1e9;
  const history = new DriftHistory(() => now);
  const contested = (digest = 'one') => history.lookup(false)('crd', digest, true).contested;
  history.noteCurrent('crd', 'one');
  const pauses = Array.from({ length: 7 }, () => {
    const start = now;
    history.noteRestore('crd', 'one');
    while (contested()) now += 1000;
    return (now - start) / 1000;
  });
  expect(pauses).toEqual([0, 0, 0, 0, 15, 30, 60]);

  history.noteRestore('crd', 'one');
  expect([contested(), contested('two'), history.lookup(true)('crd', 'one', false).contested]).toEqual([
    true,
    false,
    false,
  ]);
  now += 3_600_000;
  expect(history.isFoughtOver('crd', 'one')).toBe(false);
});
