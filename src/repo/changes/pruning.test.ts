import { expect, test } from 'vitest';
import { flux, helmRelease, kustomization } from '../../../testing/repos.ts';
import { labelOf } from '../../flux/references.ts';
import { ObjectIndex, repoObject } from '../objects.ts';
import { allCopiesIn } from '../checkout.ts';
import { Pruning } from './pruning.ts';

/** The files stay where they are, so in its middle state each Kustomization of NEW applies what it applies in NEW. */
function pruningBetween(before, after, unread) {
  const appliedBy = (owner) => allCopiesIn(after).filter(({ appliedThrough }) => appliedThrough.at(-1) === owner);
  const owners = after.ofKind('Kustomization').map(labelOf);
  const pruning = new Pruning({
    before: allCopiesIn(before),
    after: allCopiesIn(after),
    unread,
    middleStates: new Map(owners.filter((owner) => !unread.has(owner)).map((owner) => [owner, [appliedBy(owner)]])),
    reinstalled: new Set(),
    dropsRoot: false,
  });
  return (object) => pruning.deletionOf(object)?.pruned;
}

const label = (name) => `Kustomization flux-system/${name}`;
const release = (metadata = {}) => {
  const object = helmRelease('app', 'app', '1.0.0');
  return { ...object, metadata: { ...object.metadata, ...metadata } };
};

/** A cluster with a chain of Kustomizations below the root, as pairs of a name and a spec. The last applies `object`. */
function cluster(chain, object?) {
  const index = new ObjectIndex();
  const appliedThrough = ['the folder clusters/prod'];
  for (const [name, spec = { prune: true }] of chain) {
    index.add(repoObject(kustomization(name, name, spec), '', [...appliedThrough]));
    appliedThrough.push(label(name));
  }
  if (object) index.add(repoObject(object, '', appliedThrough));
  return index;
}

const APPS = [['apps']];
const withApps = (spec) => cluster([['apps', spec]], release());
const DISABLED = { 'kustomize.toolkit.fluxcd.io/prune': 'Disabled' };
const SKIPPED = { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' };
const ONCE = { ...DISABLED, 'kustomize.toolkit.fluxcd.io/ssa': 'IfNotPresent' };

test.for([
  ['stays where it is', cluster(APPS, release()), cluster(APPS, release()), false],
  ['is removed', cluster(APPS, release()), cluster(APPS), true],
  ['is removed from the root', cluster([], release()), cluster([]), true],
  ['is removed while pruning is switched off', cluster(APPS, release()), cluster([['apps', { prune: false }]]), true],
  [
    'is removed after pruning was switched off',
    withApps({ prune: false }),
    cluster([['apps', { prune: false }]]),
    false,
  ],
  ['is removed, and skipped by Flux', cluster(APPS, release({ annotations: SKIPPED })), cluster(APPS), true],
  ['is removed, and annotated under IfNotPresent', cluster(APPS, release({ annotations: ONCE })), cluster(APPS), true],
  ['is removed while pruning is switched on', withApps({ prune: false }), cluster(APPS), true],
  ['is removed, and annotated', cluster(APPS, release({ annotations: DISABLED })), cluster(APPS), false],
  ['is removed, and labelled', cluster(APPS, release({ labels: DISABLED })), cluster(APPS), false],
  ['moves to another namespace', cluster(APPS, release()), cluster(APPS, release({ namespace: 'other' })), true],
  ['moves to a child Kustomization', cluster(APPS, release()), cluster([...APPS, ['child']], release()), true],
  ['has its Kustomization renamed', cluster(APPS, release()), cluster([['renamed']], release()), true],
  [
    'has its Kustomization renamed, and is protected only then',
    cluster(APPS, release()),
    cluster([['renamed']], release({ annotations: DISABLED })),
    true,
  ],
  [
    'has the parent of its Kustomization renamed',
    cluster([['a'], ...APPS], release()),
    cluster([['b'], ...APPS], release()),
    true,
  ],
  ['loses a Kustomization that does not prune', withApps({ prune: false }), cluster([]), false],
  ['loses a Kustomization that orphans', withApps({ prune: true, deletionPolicy: 'Orphan' }), cluster([]), false],
  ['loses a Kustomization that deletes', withApps({ prune: false, deletionPolicy: 'Delete' }), cluster([]), true],
  ['loses a suspended Kustomization', withApps({ prune: true, suspend: true }), cluster([]), false],
  [
    'loses a Kustomization whose parent does not prune',
    cluster([['a', { prune: false }], ...APPS], release()),
    cluster([['a', { prune: false }]]),
    false,
  ],
])('a release that %s', ([, before, after, expected]) => {
  expect(
    before
      .ofKind('HelmRelease')
      .map(pruningBetween(before, after, new Set()))
      .map(Boolean),
  ).toEqual([expected]);
});

const ROOT = 'the folder clusters/prod';
const namespace = (name, annotations = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, annotations },
});

/** A cluster from the objects that each Kustomization applies, by its label. The root applies the Kustomizations. */
function clusterOf(applied) {
  const index = new ObjectIndex();
  for (const [owner, objects] of Object.entries(applied))
    for (const object of objects) index.add(repoObject(object, '', owner === ROOT ? [ROOT] : [ROOT, owner]));
  return index;
}

const TENANT = 'Kustomization team/tenant';
const tenant = flux('Kustomization', 'tenant', { prune: true }, 'team');
const base = kustomization('base', 'base', { prune: true });

test.for([
  ['stays', { [ROOT]: [namespace('shop'), release()] }, { [ROOT]: [namespace('shop'), release()] }, undefined],
  ['is pruned', { [ROOT]: [namespace('shop'), release()] }, { [ROOT]: [release()] }, 'shop'],
  ['is protected', { [ROOT]: [namespace('shop', DISABLED), release()] }, { [ROOT]: [release()] }, undefined],
  [
    'is pruned, although the release is protected',
    { [ROOT]: [namespace('shop'), release({ annotations: DISABLED })] },
    { [ROOT]: [release({ annotations: DISABLED })] },
    'shop',
  ],
  [
    'cannot be deleted',
    { [ROOT]: [namespace('default'), release({ namespace: 'default' })] },
    { [ROOT]: [release({ namespace: 'default' })] },
    undefined,
  ],
  [
    'moves to another Kustomization',
    { [ROOT]: [namespace('shop'), release()] },
    { [ROOT]: [base, release()], [label('base')]: [namespace('shop')] },
    'shop',
  ],
  [
    'comes to a second Kustomization too',
    { [ROOT]: [base, namespace('shop'), release()] },
    { [ROOT]: [base, namespace('shop'), release()], [label('base')]: [namespace('shop')] },
    undefined,
  ],
  [
    'leaves one of two Kustomizations',
    { [ROOT]: [base, namespace('shop'), release()], [label('base')]: [namespace('shop')] },
    { [ROOT]: [base, release()], [label('base')]: [namespace('shop')] },
    'shop',
  ],
  [
    'comes from a Kustomization whose own namespace is pruned',
    { [ROOT]: [namespace('team'), tenant, release()], [TENANT]: [namespace('shop')] },
    { [ROOT]: [tenant, release()], [TENANT]: [namespace('shop')] },
    'team',
  ],
  [
    'holds the Kustomization that applies it',
    { [ROOT]: [tenant], [TENANT]: [namespace('team'), release()] },
    { [ROOT]: [tenant], [TENANT]: [release()] },
    'team',
  ],
  [
    'comes from a Kustomization that could not be read',
    { [ROOT]: [base, release()], [label('base')]: [namespace('shop')] },
    { [ROOT]: [base, release()] },
    undefined,
    [label('base')],
  ],
])('a release whose namespace %s', ([, before, after, expected, unread = []]) => {
  const pruning = pruningBetween(clusterOf(before), clusterOf(after), new Set(unread));
  const [app] = clusterOf(before).ofKind('HelmRelease');
  expect(pruning(app)?.name).toBe(expected);
});
