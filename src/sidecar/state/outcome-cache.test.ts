import { afterEach, expect, test, vi } from 'vitest';
import { LATE_PASS_MS, OutcomeCache } from './outcome-cache.ts';

const PASS = { kind: 'pass', reports: [] };
const inputsOf = ({ key = 'one', status = {} } = {}) => ({
  key,
  release: { metadata: { namespace: 'shop', name: 'app' }, spec: {}, status },
});

afterEach(() => vi.useRealTimers());

test.for([
  ['serves the gate', {}, true],
  ['serves the check before the wake-up', { trigger: 'turned-away' }, true],
  ['does not serve the watch', { trigger: 'watch' }, false],
  ['is not kept if it came in time', { deadline: new AbortController().signal }, false],
  ['serves until it is too old', { ageMs: LATE_PASS_MS }, true],
  ['does not serve after that', { ageMs: LATE_PASS_MS + 1 }, false],
  ['does not serve other inputs', { key: 'two' }, false],
  ['does not serve once Helm has acted', { status: { history: [{ version: 1, status: 'failed' }] } }, false],
  ['does not serve once a hold was found', { later: { kind: 'hold' } }, false],
  ['does not serve if a validator fails', { rechecks: [async () => false] }, false],
])('a late pass %s', async ([, variant, isUsed]) => {
  const { trigger = 'gate', deadline = AbortSignal.abort(), ageMs = 0, later, rechecks = [] } = variant;
  vi.useFakeTimers();
  const cache = new OutcomeCache();
  cache.noteGatePass(inputsOf(), { outcome: PASS, deadline, rechecks });
  cache.invalidate();
  if (later) cache.begin(inputsOf())(later, undefined);
  vi.advanceTimersByTime(ageMs);
  expect(await cache.recall(inputsOf(variant), trigger)).toBe(isUsed ? PASS : undefined);
});

const conditions = [{ type: 'Reconciling', status: 'True' }];
const [DEPLOYED, FAILED] = ['deployed', 'failed'].map((status) => ({ history: [{ version: 1, status }] }));

test.for([
  ['while Helm acts', [{ conditions }], true],
  ['until helm-controller has finished', [{ conditions, ...DEPLOYED }], true],
  ['not after a failure', [{ conditions, ...FAILED }], false],
  ['not once the release is at rest', [DEPLOYED], false],
  ['not in a later reconcile', [DEPLOYED, { conditions, ...DEPLOYED }], false],
])("the gate's pass serves the watch %s", async ([, statuses, isUsed]) => {
  const cache = new OutcomeCache();
  const deadline = new AbortController().signal;
  cache.noteGatePass(inputsOf(), { outcome: PASS, deadline, rechecks: [], rechecksWhileHelmActs: [] });
  let recalled;
  for (const status of statuses) recalled = await cache.recallWhileHelmActs(inputsOf({ status }));
  expect(recalled).toBe(isUsed ? PASS : undefined);
});
