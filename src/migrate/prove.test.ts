import { expect, test } from 'vitest';
import { version } from '../../testing/charts.ts';
import { liveOf, specOf } from '../../testing/facts.ts';
import { roundTripVersions } from './prove.ts';

const versions = [
  version('v1', {}, { served: false, storage: false }),
  version('v2', {}, { storage: false }),
  version('v3', {}, { storage: false }),
  version('v4', {}),
];

test.for([
  ['a migration through a webhook', 'Webhook', {}, ['v2']],
  ['one whose loss is accepted', 'Webhook', { lossAccepted: true }, ['v2']],
  ['a move of only the storage version', 'Webhook', { writesObjects: false, onlyMovesStorage: true }, ['v2']],
  ['a migration of a CRD that has no objects', 'Webhook', { writesObjects: false }, []],
  ['one of only managedFields', 'Webhook', { storage: undefined }, []],
  ['one that leaves the served version stored', 'Webhook', { from: ['v1'] }, []],
  ['one without a webhook', 'None', {}, []],
])('the round trips of %s', ([, strategy, more, expected]) => {
  // v1 is not served, and no object was ever stored in v3.
  const live = liveOf({ ...specOf({}, { versions }), conversion: { strategy } }, {}, ['v1', 'v2', 'v4']);
  const migration = { from: ['v1', 'v2', 'v3'], storage: { to: 'v4' }, writesObjects: true, ...more };
  expect(roundTripVersions(live, migration)).toEqual(expected);
});
