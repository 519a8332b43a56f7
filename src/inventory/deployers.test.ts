import { expect, test } from 'vitest';
import { applierAsDeployer } from './appliers.ts';
import { describeClaim } from './claims.ts';
import { inventoryOf } from './deployers.ts';

const labelsOf = (group, name) => ({ [`${group}/name`]: name, [`${group}/namespace`]: 'ns' });
const ORIGIN = labelsOf('helm.toolkit.fluxcd.io', 'app');
const KUSTOMIZATION = labelsOf('kustomize.toolkit.fluxcd.io', 'crds');
const HELM = { 'meta.helm.sh/release-name': 'app', 'meta.helm.sh/release-namespace': 'ns' };
const crdWith = (metadata) => ({
  name: 'widgets.example.com',
  names: { kind: 'Widget' },
  metadata: { uid: '1', ...metadata },
});

const release = (name, { ships = true, isComplete = true } = {}) => ({
  ...{ kind: 'HelmRelease', namespace: 'ns', name, isComplete },
  shipments: new Map(ships ? [['1', { via: 'crds', deletes: false }]] : []),
});
const DROPPED = release('app', { ships: false });

test.for([
  ['no marks and no shipper', {}, [], 'nobody'],
  ['no marks and one shipper', {}, [release('a')], 'HelmRelease ns/a'],
  ['no marks and two shippers', {}, [release('a'), release('b')], 'nobody'],
  ['the labels of one of two shippers', { labels: ORIGIN }, [release('a'), release('app')], 'HelmRelease ns/app'],
  ['the labels of a release that is gone', { labels: ORIGIN, annotations: HELM }, [], 'formerly HelmRelease ns/app'],
  ['the labels of a release that has dropped it', { labels: ORIGIN }, [DROPPED], 'formerly HelmRelease ns/app'],
  [
    'the labels of a release that is not ready',
    { labels: ORIGIN },
    [{ ...DROPPED, isComplete: false }],
    'HelmRelease ns/app',
  ],
  ['old labels and a new shipper', { labels: ORIGIN }, [release('a')], 'HelmRelease ns/a'],
  [
    'the labels of a deleted Kustomization too',
    { labels: { ...ORIGIN, ...KUSTOMIZATION } },
    [release('app')],
    'HelmRelease ns/app',
  ],
  ["the annotations of Helm's CLI", { annotations: HELM }, [], 'Helm release ns/app'],
  [
    'old labels and an add-on',
    { labels: { ...KUSTOMIZATION, 'olm.managed': 'true' } },
    [],
    'the Operator Lifecycle Manager (olm.managed)',
  ],
  [
    'labels that a controller has copied',
    { labels: KUSTOMIZATION, ownerReferences: [{ kind: 'ConstraintTemplate', name: 'widget' }] },
    [],
    'ConstraintTemplate widget',
  ],
])('the owner of a CRD with %s', ([, metadata, all, expected]) => {
  const [{ owner, formerOwner }] = inventoryOf([crdWith(metadata)], all, ({ kind }) => kind !== 'Helm');
  const former = formerOwner && `formerly ${describeClaim(formerOwner)}`;
  expect(owner ? describeClaim(owner) : (former ?? 'nobody')).toBe(expected);
});

test('an owner that could not be looked up stays the owner', () => {
  const [entry] = inventoryOf([crdWith({ labels: KUSTOMIZATION })], [], () => false);
  expect([describeClaim(entry.owner), entry.formerOwner]).toEqual(['Kustomization ns/crds', undefined]);
});

const ready = (status) => ({ conditions: [{ type: 'Ready', status }] });
test.for([
  ['is Ready without it', { ...ready('True'), inventory: { entries: [] } }, 'HelmRelease ns/app'],
  ['is still reconciling', { ...ready('Unknown'), inventory: { entries: [] } }, 'Kustomization ns/crds'],
  ['shows no inventory', ready('True'), 'Kustomization ns/crds'],
])('the owner of a CRD that a release ships, and whose Kustomization %s', ([, status, expected]) => {
  const applier = { metadata: { namespace: 'ns', name: 'crds' }, spec: {}, status };
  const all = [applierAsDeployer('Kustomization', applier, new Map()), release('app')];
  const [{ owner }] = inventoryOf([crdWith({ labels: KUSTOMIZATION })], all, () => true);
  expect(describeClaim(owner)).toBe(expected);
});

const setting = (name, value) => ({ annotations: { [`kustomize.toolkit.fluxcd.io/${name}`]: value } });
const RESOURCE_SET = { labels: labelsOf('resourceset.fluxcd.controlplane.io', 'crds') };
test.for([
  ['Kustomization', { prune: true }, {}, true],
  ['Kustomization', { prune: false }, {}, false],
  ['Kustomization', { prune: false, deletionPolicy: 'Delete' }, {}, true],
  ['Kustomization', { prune: true, deletionPolicy: 'Orphan' }, {}, true],
  ['Kustomization', { prune: true }, setting('prune', 'Disabled'), false],
  ['Kustomization', { prune: true }, setting('ssa', 'Ignore'), false],
  ['Kustomization', { prune: true }, { labels: labelsOf('kustomize.toolkit.fluxcd.io', 'other') }, false],
  ['Kustomization', { prune: true, kubeConfig: {} }, {}, undefined],
  ['ResourceSet', {}, RESOURCE_SET, true],
  ['ResourceSet', {}, { ...RESOURCE_SET, annotations: { 'fluxcd.controlplane.io/prune': 'disabled' } }, false],
])('whether a %s with %j deletes a CRD with %j', ([kind, spec, marks, deletes]) => {
  const crd = crdWith({ labels: KUSTOMIZATION, ...marks });
  const entries = [{ id: `_${crd.name}_apiextensions.k8s.io_CustomResourceDefinition`, v: 'v1' }];
  const applier = { metadata: { namespace: 'ns', name: 'crds' }, spec, status: { inventory: { entries } } };
  expect(applierAsDeployer(kind, applier, new Map([[crd.name, crd]])).shipments.get('1')?.deletes).toBe(deletes);
});
