import { expect, test } from 'vitest';
import { version } from '../../e2e/harness/charts.ts';
import { liveOf, specOf } from '../../e2e/harness/facts.ts';
import { requestedMigration } from './requested-migration.ts';

const versions = ['v1', 'v2', 'v3'].map((name) => version(name, {}, { storage: name === 'v2' }));

function inShort(stored, named, request) {
  const usage = { count: 5, named: named.map((name) => ({ version: name, count: 1 })) };
  const migration = requestedMigration(liveOf(specOf({}, { versions }), {}, stored), usage, request);
  return migration && `${migration.objects} from ${migration.from.join(' ')} to ${migration.storage?.to ?? 'nowhere'}`;
}

test.for([
  ['an old stored version', ['v1', 'v2'], [], {}, '5 from v1 to v2'],
  ['the same under a hold', ['v1', 'v2'], [], { isHeld: true }, '5 from v1 to v2'],
  ['none', ['v2'], ['v2', 'v3'], {}, undefined],
  ['none, under a hold', ['v2'], [], { isHeld: true }, '5 from v2 to v3'],
  ['--to', ['v2'], ['v3'], { to: 'v1' }, '5 from v2 to v1'],
  ['managedFields with an earlier or a removed version', ['v2'], ['v1', 'v9'], {}, '1 from v1 v9 to nowhere'],
])('%s', ([, stored, named, request, expected]) => expect(inShort(stored, named, request)).toBe(expected));

test('--to must be served', () => expect(() => inShort(['v2'], [], { to: 'v4' })).toThrow(/serves v1, v2, v3/));
