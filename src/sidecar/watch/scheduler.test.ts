import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Scheduler } from './scheduler.ts';

test('slow releases let others start, up to twice the limit, and the limit returns when they end', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const running = new Map();
  const work = (key) => new Promise((resolve) => running.set(key, resolve)).finally(() => running.delete(key));
  const scheduler = new Scheduler(4, work, pino({ enabled: false }));
  for (let i = 0; i < 20; i++) scheduler.now(`release-${i}`);

  await vi.advanceTimersByTimeAsync(4000);
  expect(running.size).toBe(4);
  await vi.advanceTimersByTimeAsync(600_000);
  expect([running.size, scheduler.depth]).toEqual([8, 12]);

  for (const finish of [...running.values()]) finish();
  await vi.advanceTimersByTimeAsync(4000);
  expect([running.size, scheduler.depth]).toEqual([4, 8]);
});
