import { expect, test } from 'vitest';
import { version } from '../../../testing/charts.ts';
import { liveOf, NAME, specOf } from '../../../testing/facts.ts';
import { requestedMigration } from './requested-migration.ts';

const versions = ['v1', 'v2', 'v3', 'v4alpha1'].map((name) => version(name, {}, { storage: name === 'v2' }));

const heldFor = (name, crds = [NAME], kind = 'stored-version') => ({ holdCauses: [{ kind, version: name, crds }] });

function inShort(stored, named, request) {
  const usage = { count: 5, named: named.map((name) => ({ version: name, count: 1 })) };
  const migration = requestedMigration(liveOf(specOf({}, { versions }), {}, stored), usage, {
    holdCauses: [],
    ...request,
  });
  return migration && `${migration.objects} from ${migration.from.join(' ')} to ${migration.storage?.to ?? 'nowhere'}`;
}

test.for([
  ['an old stored version', ['v1', 'v2'], [], {}, '5 from v1 to v2'],
  ['the same under a hold', ['v1', 'v2'], [], heldFor('v1'), '5 from v1 to v2'],
  ['none', ['v2'], ['v2', 'v3'], {}, undefined],
  ['a hold for the storage version', ['v2'], [], heldFor('v2'), '5 from v2 to v3'],
  ['one for other CRDs too', ['v2'], [], heldFor('v2', ['a.example.com', NAME]), '5 from v2 to v3'],
  ["one for another CRD's", ['v2'], [], heldFor('v2', [`big${NAME}`]), undefined],
  ['one for the users of the storage version', ['v2'], [], heldFor('v2', [NAME], 'version-in-use'), undefined],
  ['--to', ['v2'], ['v3'], { to: 'v1' }, '5 from v2 to v1'],
  ['managedFields with an earlier or a removed version', ['v2'], ['v1', 'v9'], {}, '1 from v1 v9 to nowhere'],
])('%s', ([, stored, named, request, expected]) => expect(inShort(stored, named, request)).toBe(expected));

test('--to must be served', () => expect(() => inShort(['v2'], [], { to: 'v4' })).toThrow(/serves v1, v2, v3/));
