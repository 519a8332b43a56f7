import { expect, test } from 'vitest';
import { integer, object, text, version } from '../../testing/charts.ts';
import { liveOf, specOf } from '../../testing/facts.ts';
import { unnotedMove } from './format-2.ts';
import { restorePatch, storageUnchangedSince, versionsBefore } from './storage-move.ts';
import { withStorage } from './widen.ts';

const OLD = version('v1', { size: integer, box: object({ color: text }) });
const newer = (fields, more = {}) => version('v2', fields, { storage: false, ...more });

test.for([
  ['has the same fields', [OLD, newer({ size: integer, box: object({ color: text }) })], undefined],
  ['lacks a field beside a required one', [OLD, newer({ box: object({ id: text }, { required: ['id'] }) })], undefined],
  ['was not served', [OLD, newer({}, { served: false })], newer({ size: integer })],
  ['was not there', [OLD], newer({ size: integer })],
])('a move to a version that %s can be taken back', ([, versions, added]) => {
  const before = specOf({}, { versions });
  const after = { ...before, versions: withStorage(liveOf(before), 'v2', added, true) };
  const move = { from: 'v1', to: 'v2', restore: JSON.parse(JSON.stringify(restorePatch(before, after, 'v2'))) };
  expect(after.versions).not.toEqual(versions);
  expect(versionsBefore(after, move)).toEqual(versions);
});

const owner = (manager, operation, fields, time?) => ({
  manager,
  operation,
  time,
  fieldsV1: { 'f:spec': Object.fromEntries(fields.map((field) => [`f:${field}`, {}])) },
});

test.for([
  ['a patch of ours', owner('flux-crds', 'Update', ['versions']), ['v1', 'v2'], 'v1'],
  ['an apply of the chart', owner('flux-crds', 'Apply', ['versions', 'group']), ['v1', 'v2'], undefined],
  ["someone else's patch", owner('kubectl', 'Update', ['versions']), ['v1', 'v2'], undefined],
  ['a finished migration', owner('flux-crds', 'Update', ['versions']), ['v2'], undefined],
])('format 2 has left a move behind after %s', ([, entry, storedVersions, from]) => {
  const spec = specOf({}, { versions: [{ ...OLD, storage: false }, version('v2', {})] });
  expect(unnotedMove(liveOf(spec, { managedFields: [entry] }, storedVersions), 'flux-crds')?.from).toBe(from);
});

test.for([
  [
    'the latest owner of the versions',
    [
      ['versions', 10],
      ['versions', 20],
      ['conversion', 30],
    ],
    21_000,
  ],
  ['no owner', [['conversion', 30]], undefined],
  [
    'an owner without a time',
    [
      ['versions', 10],
      ['versions', undefined],
    ],
    undefined,
  ],
])('the time of a move, from %s', ([, entries, expected]) => {
  const managedFields = entries.map(([field, seconds]) =>
    owner('a', 'Apply', [field], seconds && new Date(seconds * 1000).toISOString()),
  );
  expect(storageUnchangedSince({ managedFields })).toBe(expected);
});
