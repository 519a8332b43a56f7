import { expect, test } from 'vitest';
import { inUse, planFor } from '../../../testing/facts.ts';
import { InputError, TransientError } from '../../errors.ts';
import { decide, decideOnError, isComplete } from './decision.ts';
import { resultOf } from '../result.ts';

const grows = () => planFor([{}]);
const loses = () => planFor([inUse()]);
const unchanged = () => planFor([]);
const reinstalls = (deletion, why = {}) =>
  planFor([], why, { uninstall: { reinstall: true, unprotected: [], ...deletion } });
const IN_USE = { inUse: { crd: 'widgets.example.com', object: 'shop/painted' } };
const UNREAD = { failure: { message: 'forbidden', lasting: false } };
const migrating = (first, obstacles = []) => ({ migrations: [{ migration: {}, first, obstacles }] });
const STUCK = [{ kind: 'unwritable', message: 'denied' }];

test.for([
  ['a CRD that grows', grows, {}, { kind: 'pass', volatile: false, dependsOnObjects: false }],
  ['a loss', loses, {}, { kind: 'hold', volatile: false, dependsOnObjects: true }],
  ['a reinstall that deletes objects', () => reinstalls(IN_USE), {}, { kind: 'hold', stopsUninstall: true }],
  [
    'a remediation that deletes objects',
    () => planFor([], {}, { remediation: { action: 'install', unprotected: [], ...IN_USE } }),
    {},
    { kind: 'hold', stopsUninstall: true },
  ],
  ['a reinstall whose objects cannot be read', () => reinstalls(UNREAD), {}, { kind: 'hold', volatile: true }],
  ['a reinstall whose loss is accepted', () => reinstalls(IN_USE, { lossAccepted: true }), {}, { kind: 'pass' }],
  ['a reinstall under Skip', () => reinstalls(IN_USE, { policy: 'Skip' }), {}, { kind: 'pass' }],
  ['a write that is not needed and fails', grows, { refused: [{}] }, { kind: 'pass', volatile: true }],
  ['a migration before Helm', grows, migrating(true), { kind: 'wait' }],
  ['a stuck migration before Helm', grows, migrating(true, STUCK), { kind: 'hold', volatile: true }],
  ['a stuck migration after Helm', grows, migrating(false, STUCK), { kind: 'pass', volatile: true }],
  ['a loss beside a migration', loses, migrating(true), { kind: 'hold' }],
])('the decision on %s', ([, makePlan, execution, expected]) => {
  expect(decide(makePlan(), execution)).toMatchObject(expected);
});

test.for([
  [new TransientError('down'), 'CreateReplace', { kind: 'retry', volatile: true }],
  [new TransientError('down'), 'Skip', { kind: 'retry', volatile: true }],
  [new InputError('malformed'), 'CreateReplace', { kind: 'hold', volatile: false }],
  [new InputError('malformed'), 'Skip', { kind: 'pass', volatile: false }],
  [new TypeError('a bug'), 'Create', { kind: 'hold', volatile: true }],
])('the decision on %s under %s', ([error, policy, expected]) => {
  expect(decideOnError(error, policy)).toEqual(expected);
});

test.for([
  [{ kind: 'hold' }, true],
  [{ kind: 'pass' }, true],
  [{ kind: 'pass', partial: true }, false],
  [{ kind: 'pass', inconclusive: true }, false],
  [{ kind: 'pass', needsGate: true }, false],
  [{ kind: 'retry' }, false],
  [{ kind: 'wait' }, false],
])('%o covers the whole release: %s', ([decision, expected]) => {
  expect(isComplete(decision)).toBe(expected);
});

test.for([
  ['no CRDs', unchanged, 'unchanged'],
  ['a CRD that grows', grows, 'changes'],
  ['a loss', loses, 'refused'],
  ['a reinstall that deletes objects', () => reinstalls(IN_USE), 'refused'],
])("a command's result for %s", ([, makePlan, expected]) => {
  const plan = makePlan();
  expect(resultOf(decide(plan), plan)).toBe(expected);
});

test('a command that has no plan never says that nothing changes', () => {
  expect(['wait', 'pass', 'hold'].map((kind) => resultOf({ kind }, undefined))).toEqual(['error', 'error', 'refused']);
});
