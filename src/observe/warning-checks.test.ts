import { expect, onTestFinished, test, vi } from 'vitest';
import { WarningChecks } from './warning-checks.ts';

const unchecked = (failure) => ({ failure });
const taking = (ms) => () => new Promise((resolve) => setTimeout(() => resolve({ done: true }), ms));

test('an unexpected error becomes a failure that does not quote it', async () => {
  const result = await new WarningChecks().run(() => Promise.reject(new SyntaxError('"hunter2"')), unchecked);
  expect(result).toEqual({ failure: 'its objects could not be checked' });
});

test('the checks of a plan share their time, and the work between them costs none', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const checks = new WarningChecks(5000);
  async function finished(...durations) {
    const results = Promise.all(durations.map((ms) => checks.run(taking(ms), unchecked)));
    await vi.advanceTimersByTimeAsync(60_000);
    return (await results).map(({ done }) => done === true);
  }
  expect(await finished(2000, 2000, 2000)).toEqual([true, true, true]);
  expect(await finished(2900, 3100)).toEqual([true, false]);
  expect(await finished(400, 600)).toEqual([true, false]);
});
