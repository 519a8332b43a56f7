import { expect, test } from 'vitest';
import { integer, text, version } from '../../../testing/charts.ts';
import { answered, helms, intent, liveOf, origin, specOf, stamped } from '../../../testing/facts.ts';
import { oldVersionsOf } from '../../crd/old-versions.ts';
import { digestOfVersions } from '../../crd/storage-move.ts';
import { judge } from '../judge.ts';

const SIZE = { size: integer };
const MORE = { size: integer, color: { ...text, default: 'red' } };
const WEBHOOK = { conversion: { strategy: 'Webhook' } };
const READY = { kind: 'narrowing', newVersion: false, migrates: true, templatesLeftToHelm: true };

/** A CRD that stores in v1 and also serves `other`, with one object whose managedFields name the versions in `named`. */
function crdWith({
  other = 'v1beta1',
  old = SIZE,
  current = SIZE,
  stored = ['v1'],
  named = ['v1'],
  hadPass = false,
  ...more
}) {
  const spec = specOf({}, { versions: [version(other, old, { storage: false }), version('v1', current)], ...more });
  const annotations = hadPass ? { 'flux-crds/managed-fields': digestOfVersions(spec) } : {};
  return {
    metadata: stamped('new'),
    differs: { same: true },
    oldVersions: oldVersionsOf(liveOf(spec, { annotations }, stored)),
    managedFields: { count: 1, clients: [], named: named.map((name) => ({ version: name, count: 1 })) },
  };
}
const OLD = crdWith({ stored: ['v1beta1', 'v1'], named: ['v1beta1'] });
const DIFFERS = { current: MORE, named: ['v1beta1'] };
const UNLISTED = { managedFields: { failure: 'forbidden' } };

function inShort(facts, why) {
  const { need, routineMigration } = judge(intent({ ...READY, ...why }), answered(facts, { ...READY, ...why }));
  if (need) return `need ${need}`;
  const { storage, clearFromManagedFields = [] } = routineMigration ?? {};
  return [storage && `store as ${storage.to}`, ...clearFromManagedFields.map((name) => `rename ${name}`)]
    .filter(Boolean)
    .join(', ');
}

test.for([
  ['current objects', crdWith({}), {}, ''],
  ['objects in an old version', OLD, {}, 'store as v1'],
  ['those of a templated CRD', { ...OLD, templated: true, metadata: helms() }, {}, 'store as v1'],
  ['those under Create', OLD, { policy: 'Create' }, 'store as v1'],
  ['those that cannot be listed', { ...OLD, ...UNLISTED }, {}, 'store as v1'],
  ['those under Skip', OLD, { policy: 'Skip' }, ''],
  ['those without crds.migrate', OLD, { migrates: false }, ''],
  ['those of a release that is not Ready', OLD, { kind: 'repair' }, ''],
  ['those of a CRD that is about to be written', { ...OLD, differs: {} }, {}, ''],
  ['those whose migration is running', { ...OLD, migration: { running: { routine: true } } }, {}, ''],
  [
    "those of another's CRD",
    { ...OLD, metadata: { labels: origin('other') }, otherOwner: { exists: true }, sharers: [] },
    {},
    '',
  ],
  ['an unread CRD', { ...OLD, oldVersions: undefined }, {}, 'need old-versions'],
  ['unread objects', { ...OLD, managedFields: undefined }, {}, 'need managed-fields'],
  ['entries of a version with the same schema', crdWith({ named: ['v1beta1'] }), {}, ''],
  ['entries of a version that differs', crdWith(DIFFERS), {}, 'rename v1beta1'],
  [
    'those, with objects stored in it',
    crdWith({ ...DIFFERS, stored: ['v1beta1', 'v1'] }),
    {},
    'store as v1, rename v1beta1',
  ],
  ['those that cannot be listed', { ...crdWith(DIFFERS), ...UNLISTED }, {}, 'rename v1beta1'],
  ['those that a client has put back', { ...crdWith({ ...DIFFERS, hadPass: true }), managedFields: undefined }, {}, ''],
  ['those behind a webhook that keeps their paths', crdWith({ ...DIFFERS, ...WEBHOOK }), {}, 'rename v1beta1'],
  ['those behind a webhook that moves them', crdWith({ ...DIFFERS, ...WEBHOOK, old: { length: integer } }), {}, ''],
  ['entries of a newer version', crdWith({ ...DIFFERS, other: 'v2', named: ['v2'] }), {}, ''],
  ['entries of a version that is gone', crdWith({ named: ['v1alpha1'] }), {}, 'rename v1alpha1'],
])('%s', ([, facts, why, expected]) => expect(inShort(facts, why)).toBe(expected));
