// The rules storedVersion, migrating, migrateFirst and migrateLast, and what narrowing leaves of a retired version.
import { describe, expect, test } from 'vitest';
import { answered, BACK, helms, intent, inUse, stamped } from '../../../testing/facts.ts';
import { judge } from '../judge.ts';
import { narrowingBlockers } from '../form/shape.ts';

function inShort(facts, why) {
  const judged = judge(intent(why), answered(facts, why));
  if (judged.need) return ['need', judged.need, judged.depth].filter(Boolean).join(' ');
  const { action, holds, refusals = [], first, migration } = judged.verdict;
  const staying = judged.content?.shape.versions?.map(({ served }) => (served ? 'served' : 'listed')) ?? [];
  const causes = [...refusals, ...(migration ? [] : narrowingBlockers(judged, intent(why)))].map(({ kind }) => kind);
  const work = [
    migration?.storage && `to ${migration.storage.to}`,
    migration?.clearFromManagedFields.length && 'clearFromManagedFields',
  ];
  return [action, ...staying, ...causes, ...work, first && 'first', holds && 'holds'].filter(Boolean).join(' ');
}

/** The chart removes v0. */
function drops({
  stored = true,
  served = true,
  webhook = 'none',
  ahead = true,
  storage = 'v2',
  isServed = true,
  ...differs
} = {}) {
  const retirement = {
    removed: ['v0'],
    unserved: served ? ['v0'] : [],
    ahead,
    storage,
    route: { to: 'v1', webhook },
    successor: { version: 'v1', isServed },
  };
  return {
    differs: { narrows: true, storedVersionsRemoved: stored ? ['v0'] : [], retirement, ...differs },
    rendered: { hookMayWriteCrds: false, versions: [] },
    managedFields: { clients: [] },
    wide: { isWidened: true, retiring: ['v0'] },
  };
}
const usage = (more = {}) => ({ usage: { depth: 'all', count: 2, named: [], clients: [], users: [], ...more } });
const [OBJECTS, EMPTY] = [usage(), usage({ count: 0 })];
const NAMED = usage({ named: [{ version: 'v0', count: 1, objects: ['a'] }] });
const USED = usage({ users: [{ kind: 'HelmRelease', version: 'v0', name: 'shop/other' }] });
const IN_GIT = usage({ users: [{ kind: 'Kustomization', version: 'v0', name: 'shop/apps' }] });
const MOVED = usage({ users: [{ kind: 'Kustomization', version: 'v0', name: 'shop/apps', hasMovedInGit: true }] });
const UNREAD = { usage: { depth: 'all', failure: 'no' } };
const [ALIVE, DEAD] = [{ conversion: {} }, { conversion: { failure: 'x' } }];
const TEMPLATED = { templated: true, metadata: helms() };
const PENDING = { metadata: stamped('new+v0') };
const MIGRATES = { migrates: true };
const AFTER = { kind: 'narrowing', newVersion: false };
const NEVER_STORED = drops({ stored: false });
const NO_SUCCESSOR = drops({ stored: false, isServed: false });
const CLOSED = drops({ stored: false, served: false });

const tables = {
  'a stored version': [
    ['clients unread', { ...NEVER_STORED, managedFields: undefined }, {}, 'need managed-fields'],
    ['clients, in an adoption', { ...NEVER_STORED, managedFields: undefined, metadata: {} }, {}, 'upgrade'],
    ['objects unread', drops(), {}, 'need usage any'],
    ['objects', { ...drops(), ...OBJECTS }, {}, 'refuse stored-version holds'],
    ['forced', { ...drops(), ...OBJECTS }, { lossAccepted: true }, 'refuse stored-version holds'],
    ['unreadable objects', { ...drops(), ...UNREAD }, {}, 'refuse stored-version holds'],
    ['none', { ...drops(), ...EMPTY }, {}, 'migrate to v1 clearFromManagedFields first'],
    ['none, and a webhook to come', { ...drops({ newStorage: 'v2' }), ...EMPTY }, {}, 'upgrade'],
    ['going back', { ...drops(), ...EMPTY }, { ...BACK, ...MIGRATES }, 'refuse stored-version'],
    [
      'a later version than the chart has',
      { ...drops({ ahead: false }), metadata: {} },
      MIGRATES,
      'refuse stored-version holds',
    ],
    ['a migration, which waits for Helm', { ...drops(), ...OBJECTS }, MIGRATES, 'upgrade'],
    [
      'one that would prune',
      { ...drops(), ...inUse(), differs: drops({ mayLoseData: true }).differs },
      MIGRATES,
      'refuse loss holds',
    ],
    [
      'one that is running',
      { migration: { running: { clearFromManagedFields: [] }, first: true } },
      MIGRATES,
      'migrate first',
    ],
    [
      'a hook that writes the CRD',
      { ...drops(), ...OBJECTS, rendered: { hookMayWriteCrds: true } },
      MIGRATES,
      'migrate to v1 clearFromManagedFields first',
    ],
  ],
  'behind a webhook': [
    ['untried', { ...drops({ webhook: 'running' }), ...OBJECTS }, MIGRATES, 'need conversion'],
    [
      'that answers',
      { ...drops({ webhook: 'running' }), ...OBJECTS, ...ALIVE },
      MIGRATES,
      'migrate to v1 clearFromManagedFields first',
    ],
    ['that the upgrade may revive', { ...drops({ webhook: 'running' }), ...UNREAD, ...DEAD }, MIGRATES, 'upgrade'],
    ['that it drops', { ...drops({ webhook: 'leaving' }), ...OBJECTS, ...DEAD }, MIGRATES, 'refuse conversion holds'],
    ['that it brings', { ...drops({ webhook: 'missing' }), ...OBJECTS }, MIGRATES, 'upgrade'],
  ],
  templated: [
    ['objects', { ...TEMPLATED, ...drops(), ...OBJECTS }, MIGRATES, 'migrate to v1 clearFromManagedFields first'],
    [
      'none',
      { ...TEMPLATED, ...drops(), ...EMPTY },
      { servesTemplates: false },
      'migrate to v1 clearFromManagedFields first',
    ],
    ['none, under Create', { ...TEMPLATED, ...drops(), ...EMPTY }, { policy: 'Create' }, 'refuse stored-version holds'],
    [
      "another release's",
      { ...TEMPLATED, ...drops(), metadata: { annotations: helms('other').annotations }, ownersGone: { Helm: false } },
      MIGRATES,
      'refuse stored-version holds',
    ],
    [
      'a webhook to come',
      { ...TEMPLATED, ...drops({ webhook: 'missing' }), ...OBJECTS },
      MIGRATES,
      'refuse no-route holds',
    ],
    ['other releases', { ...TEMPLATED, ...drops(), ...USED }, MIGRATES, 'refuse version-in-use holds'],
    ['Kustomizations', { ...TEMPLATED, ...NEVER_STORED, ...IN_GIT }, {}, 'refuse version-in-git holds'],
    ['Kustomizations that wait to apply their move', { ...TEMPLATED, ...NEVER_STORED, ...MOVED }, {}, 'upgrade'],
    ['Kustomizations, forced', { ...TEMPLATED, ...NEVER_STORED, ...IN_GIT }, { lossAccepted: true }, 'upgrade'],
    ['Kustomizations that cannot move', { ...TEMPLATED, ...NO_SUCCESSOR, ...IN_GIT }, {}, 'upgrade'],
    ['releases that cannot move', { ...TEMPLATED, ...NO_SUCCESSOR, ...USED }, {}, 'upgrade'],
    [
      'users whom only a migration has let move',
      { ...TEMPLATED, ...NEVER_STORED, ...IN_GIT, successorAdded: true },
      {},
      'upgrade',
    ],
    [
      'the objects of users that cannot move',
      { ...TEMPLATED, ...drops({ isServed: false }), ...IN_GIT },
      MIGRATES,
      'migrate to v1 clearFromManagedFields first',
    ],
    ['managedFields', { ...TEMPLATED, ...NEVER_STORED, ...NAMED }, {}, 'refuse field-owners holds'],
    ['those, forced', { ...TEMPLATED, ...NEVER_STORED, ...NAMED }, { lossAccepted: true }, 'upgrade'],
    [
      'those, to migrate',
      { ...TEMPLATED, ...NEVER_STORED, ...NAMED },
      MIGRATES,
      'migrate clearFromManagedFields first',
    ],
    ['once', { ...TEMPLATED, ...NEVER_STORED, ...NAMED, migration: { ended: true } }, MIGRATES, 'upgrade'],
    ['unreadable objects', { ...TEMPLATED, ...NEVER_STORED, ...UNREAD }, {}, 'unchecked holds'],
  ],
  'after success': [
    [
      'stored objects',
      { ...PENDING, ...drops(), ...OBJECTS },
      { ...AFTER, ...MIGRATES },
      'migrate to v2 clearFromManagedFields',
    ],
    [
      'those of an adopted CRD',
      { metadata: {}, ...drops(), ...OBJECTS },
      { ...AFTER, ...MIGRATES },
      'migrate to v2 clearFromManagedFields',
    ],
    ['those of other releases', { ...PENDING, ...drops(), ...USED }, { ...AFTER, ...MIGRATES }, 'migrate to v2'],
    ['without the annotation', { ...PENDING, ...drops(), ...OBJECTS }, AFTER, 'upgrade served stored-version'],
    ['none', { ...PENDING, ...drops(), ...EMPTY }, AFTER, 'migrate to v2 clearFromManagedFields'],
    [
      'a dead webhook',
      { ...PENDING, ...drops({ webhook: 'running' }), ...OBJECTS, ...DEAD },
      { ...AFTER, ...MIGRATES },
      'upgrade served conversion',
    ],
    ['a version that nobody needs', { ...PENDING, ...NEVER_STORED, ...OBJECTS }, AFTER, 'upgrade'],
    ['one that other releases do', { ...PENDING, ...NEVER_STORED, ...USED }, AFTER, 'upgrade served version-in-use'],
    [
      'one that they have yet to leave',
      { ...PENDING, ...NEVER_STORED, ...MOVED },
      AFTER,
      'upgrade served version-in-git',
    ],
    ['one that Kustomizations do', { ...PENDING, ...NEVER_STORED, ...IN_GIT }, AFTER, 'upgrade served version-in-git'],
    ['forced', { ...PENDING, ...NEVER_STORED, ...USED }, { ...AFTER, lossAccepted: true }, 'upgrade'],
    ['unreadable objects', { ...PENDING, ...NEVER_STORED, ...UNREAD }, AFTER, 'upgrade served unchecked'],
    ['managedFields', { ...PENDING, ...CLOSED, ...NAMED }, AFTER, 'upgrade listed field-owners'],
    [
      'those, to migrate',
      { ...PENDING, ...CLOSED, ...NAMED },
      { ...AFTER, ...MIGRATES },
      'migrate clearFromManagedFields',
    ],
  ],
};

describe.for(Object.keys(tables))('%s', (group) => {
  test.for(tables[group])('%s', ([, facts, why, verdict]) => expect(inShort(facts, why)).toBe(verdict));
});
