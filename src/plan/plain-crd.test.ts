import { expect, test } from 'vitest';
import { SAME } from '../crd/compare.ts';
import { plainActionOf, plainRefusalsOf } from './plain-crd.ts';

const differing = (more = {}) => ({ comparison: { ...SAME, same: false, ...more } });
const loss = (exemption?) => ({ objects: { exist: false, losses: [{ path: 'v1.spec.color', exemption }] } });
const usage = (more) => ({ usage: { count: 1, named: [], users: [], ...more } });
const NAMED = usage({ named: [{ version: 'v1beta1' }] });
const retiring = (removed) => differing({ retirement: { removed, unserved: ['v1beta1'] } });

test.for([
  ['is new', { exists: false }, 'create', []],
  ['is the same', {}, 'unchanged', []],
  ['differs', differing(), 'upgrade', []],
  ['differs in what an apply leaves', { ...differing(), dryRun: { changesSpec: false } }, 'unchanged', []],
  ['is rejected', { exists: false, dryRun: { rejection: 'no' } }, 'refused', ['rejected']],
  ['no longer fits a manifest', { ...differing(), affectedManifests: 1 }, 'refused', []],
  ['drops a value', { ...differing(), ...loss() }, 'refused', ['loss']],
  ['drops a value of status', { ...differing(), ...loss('status') }, 'upgrade', []],
  ['has objects that cannot be listed', { ...differing(), objects: { failure: 'no' } }, 'refused', ['unchecked']],
  ['has users that cannot be listed', { ...differing(), usage: { failure: 'no' } }, 'refused', ['unchecked']],
  [
    'serves its objects no more',
    { ...differing({ leavesNoneServed: true }), objects: { exist: true, losses: [] } },
    'refused',
    ['none-served'],
  ],
  [
    'drops a stored version',
    { ...differing({ storedVersionsRemoved: ['v1beta1'] }), dryRun: { rejection: 'no' } },
    'refused',
    ['stored-version'],
  ],
  ['drops a version that managedFields name', { ...retiring(['v1beta1']), ...NAMED }, 'refused', ['field-owners']],
  ['still lists that version', { ...retiring([]), ...NAMED }, 'upgrade', []],
  [
    'stops serving a HelmRelease',
    { ...retiring([]), ...usage({ users: [{ kind: 'HelmRelease', version: 'v1beta1' }] }) },
    'refused',
    ['version-in-use'],
  ],
  [
    'stops serving a Kustomization',
    { ...retiring([]), ...usage({ users: [{ kind: 'Kustomization', version: 'v1beta1' }] }) },
    'refused',
    ['version-in-git'],
  ],
])('a plain CRD that %s', ([, given, action, refusals]) => {
  const crd = { exists: true, comparison: SAME, ...given };
  expect([plainActionOf(crd), plainRefusalsOf(crd).map(({ kind }) => kind)]).toEqual([action, refusals]);
});
