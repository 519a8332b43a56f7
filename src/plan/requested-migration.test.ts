import { expect, test } from 'vitest';
import { version } from '../../testing/charts.ts';
import { liveOf, NAME, specOf } from '../../testing/facts.ts';
import { requestedMigration } from './requested-migration.ts';

const versions = ['v1', 'v2', 'v3', 'v4alpha1'].map((name) => version(name, {}, { storage: name === 'v2' }));

const drops = (name, crd = NAME) =>
  `409 shop/app: ${crd}: version ${name} is removed while it is in status.storedVersions`;

function inShort(stored, named, request) {
  const usage = { count: 5, named: named.map((name) => ({ version: name, count: 1 })) };
  const migration = requestedMigration(liveOf(specOf({}, { versions }), {}, stored), usage, { hold: '', ...request });
  return migration && `${migration.objects} from ${migration.from.join(' ')} to ${migration.storage?.to ?? 'nowhere'}`;
}

test.for([
  ['an old stored version', ['v1', 'v2'], [], {}, '5 from v1 to v2'],
  ['the same under a hold', ['v1', 'v2'], [], { hold: drops('v1') }, '5 from v1 to v2'],
  ['none', ['v2'], ['v2', 'v3'], {}, undefined],
  ['a hold for the storage version', ['v2'], [], { hold: drops('v2') }, '5 from v2 to v3'],
  [
    'one that leaves this CRD unnamed',
    ['v2'],
    [],
    { hold: `${drops('v2', 'a.example.com')}. and 4 more` },
    '5 from v2 to v3',
  ],
  ["one for another CRD's", ['v2'], [], { hold: drops('v2', `big${NAME}`) }, undefined],
  ['one for a field', ['v2'], [], { hold: `${NAME}: v2.spec.color would be dropped` }, undefined],
  ['--to', ['v2'], ['v3'], { to: 'v1' }, '5 from v2 to v1'],
  ['managedFields with an earlier or a removed version', ['v2'], ['v1', 'v9'], {}, '1 from v1 v9 to nowhere'],
])('%s', ([, stored, named, request, expected]) => expect(inShort(stored, named, request)).toBe(expected));

test('--to must be served', () => expect(() => inShort(['v2'], [], { to: 'v4' })).toThrow(/serves v1, v2, v3/));
