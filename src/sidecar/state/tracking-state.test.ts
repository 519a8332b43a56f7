import { expect, test } from 'vitest';
import { writePermissionFor } from '../../plan/release/write-permission.ts';
import { recheckDelayMs, wakeAfter } from '../pacing.ts';
import { nextState, INITIAL_STATE } from './tracking-state.ts';

const PASS = { kind: 'pass', state: 'current', reports: [] };
const HOLD = { kind: 'hold', state: 'refused', reports: [{ id: 'loss', holds: true }] };
const RETRY = { kind: 'retry', state: 'failed', reports: [{ id: 'down' }] };
const WAIT = { kind: 'wait', reports: [] };

const away = { type: 'turned-away', source: 'source', cause: 'loss' };
const cleared = { type: 'cleared', inputs: 'one', now: 0 };
const passed = { type: 'passed' };
const annotated = { type: 'changed', what: 'annotations' };
const reconciled = (outcome, now = 0) => ({ type: 'reconciled', outcome, now });
const after = (events) => events.reduce(nextState, INITIAL_STATE);

test.for([
  ['a hold', [away], { phase: 'turned-away', cause: 'loss' }],
  ['its end', [away, cleared], { phase: 'woken' }],
  ['the return to the gate', [away, cleared, passed], { phase: 'free' }],
  ['a wake-up that fails', [away, cleared, { type: 'wake-failed' }], { phase: 'turned-away' }],
  ['one that fails after the gate has opened', [away, cleared, passed, { type: 'wake-failed' }], { phase: 'free' }],
  ['futile wake-ups', [away, cleared, away, cleared], { wakes: { count: 2 } }],
  ['a hold from before a restart', [{ type: 'found-turned-away' }], { phase: 'turned-away' }],
  ['a stale note of a hold that has cleared', [away, cleared, { type: 'found-turned-away' }], { phase: 'woken' }],
])('the phase after %s', ([, events, expected]) => expect(after(events)).toMatchObject(expected));

test.for([
  ['a hold', [HOLD], { state: 'refused', held: true }],
  ['a source that is not ready meanwhile', [HOLD, WAIT], { state: 'refused', held: true }],
  ['a suspension', [HOLD, { ...WAIT, dormant: true }], { held: false }],
  ['two faults', [PASS, RETRY, RETRY], { state: 'current', quiet: true }],
  ['a third', [PASS, RETRY, RETRY, RETRY], { state: 'failed', quiet: false, since: 1 }],
  ['a new cause', [RETRY, HOLD, HOLD], { since: 1, repeats: 2 }],
])('the last reconcile after %s', ([, outcomes, expected]) =>
  expect(after(outcomes.map(reconciled)).remembered.lastReconcile).toMatchObject(expected),
);

test.for([
  ['a sound release', [], PASS, { why: undefined }],
  ['an edited annotation', [annotated], PASS, { why: 'nudged' }],
  [
    'one that was dealt with',
    [annotated, { type: 'handled', changed: { annotations: true } }],
    PASS,
    { why: undefined },
  ],
  ['work for the gate', [], { ...PASS, needsGate: true }, { why: 'nudged' }],
  ['the same again', [{ type: 'nudged', inputs: 'one' }], { ...PASS, needsGate: true }, { why: undefined }],
  ['a hold that stands', [away], HOLD, { why: undefined }],
  ['one with a new cause', [{ ...away, cause: 'other' }], HOLD, { why: 'nudged' }],
  ['one that has ended', [away], PASS, { why: 'cleared' }],
  ['one that keeps coming back', [away, cleared, away, cleared, away], PASS, { why: undefined, pauseMs: 2000 }],
])('the wake-up for %s', ([, events, outcome, expected]) =>
  expect(wakeAfter(after(events), outcome, { inputs: 'one', canComeToGate: true, now: 0 })).toEqual(expected),
);

test('no wake-up renews a --force that helm-controller is still handling, but the release is reconciled again', () => {
  const circumstances = { inputs: 'one', canComeToGate: true, hasUnhandledRequest: true, now: 0 };
  expect(wakeAfter(after([away, annotated]), PASS, circumstances)).toEqual({ why: undefined, pauseMs: 2000 });
});

test.for([
  ['a sound release', PASS, 0, 10, undefined],
  ['a new hold by an object', { ...HOLD, dependsOnObjects: true }, 0, 10, 2000],
  ['one of a minute', { ...HOLD, dependsOnObjects: true }, 60_000, 10, 6000],
  ['one of five minutes', { ...HOLD, dependsOnObjects: true }, 300_000, 10, 25_000],
  ['one of a day', { ...HOLD, dependsOnObjects: true }, 86_400_000, 10, 25_000],
  ['one that took a minute to find', { ...HOLD, dependsOnObjects: true }, 0, 60_000, 25_000],
  ['a new rejection', { ...HOLD, volatile: true }, 0, 10, 2000],
  ['an older one', { ...HOLD, volatile: true }, 16_000, 10, 8000],
  ['a lasting one', { ...HOLD, volatile: true }, 3_600_000, 10, 25_000],
  ['a render that keeps timing out', { ...HOLD, volatile: true }, 3_600_000, 30_000, 300_000],
  ['a new fault', RETRY, 0, 10, 500],
  ['a lasting one', RETRY, 3_600_000, 10, 15_000],
  ['a lasting warning', { ...PASS, volatile: true }, 3_600_000, 10, 120_000],
])('the next reconcile of %s', ([, outcome, ageMs, tookMs, delay]) =>
  expect(recheckDelayMs(outcome, ageMs, tookMs)).toBe(delay),
);

test.for([
  [{ trigger: 'gate', attemptStatus: 'behind' }, 'mayWrite'],
  [{ trigger: 'gate', attemptStatus: 'reached', statusDeployed: true }, 'mayWrite deployed templatesLeftToHelm'],
  [{ trigger: 'gate', attemptStatus: 'unsure', statusDeployed: true }, 'mayWrite'],
  [{ trigger: 'gate', attemptStatus: 'reached', statusDeployed: true, forceRequested: true }, 'mayWrite'],
  [{ trigger: 'gate', attemptStatus: 'reached', statusDeployed: true, correctsDrift: true }, 'mayWrite deployed'],
  [{ trigger: 'gate', attemptStatus: 'behind', inSync: true }, 'mayWrite templatesLeftToHelm'],
  [{ trigger: 'watch', attemptStatus: 'behind' }, 'tooEarly templatesLeftToHelm'],
  [{ trigger: 'watch', attemptStatus: 'unsure' }, 'templatesLeftToHelm'],
  [{ trigger: 'watch', attemptStatus: 'unsure', settled: true }, 'mayWrite templatesLeftToHelm'],
  [{ trigger: 'turned-away', attemptStatus: 'reached' }, ''],
  [{ trigger: 'watch', attemptStatus: 'behind', gated: false }, 'mayWrite'],
])('%j allows %s', ([position, expected]) => {
  const granted = Object.entries(writePermissionFor({ gated: true, ...position })).filter(([, value]) => value);
  expect(granted.map(([name]) => name).join(' ')).toBe(expected);
});
