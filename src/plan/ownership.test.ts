import { expect, test } from 'vitest';
import { ownerOf } from './ownership.ts';

const release = { namespace: 'ns', name: 'app', helmNamespace: 'ns', helmName: 'app' };
const named = (group, name) => ({ labels: { [`${group}/name`]: name, [`${group}/namespace`]: 'ns' } });
const flux = (name) => named('helm.toolkit.fluxcd.io', name);
const by = (manager, ...path) => ({
  managedFields: [{ manager, fieldsV1: path.reduceRight((inner, key) => ({ [`f:${key}`]: inner }), {}) }],
});
const LAST_APPLIED = ['metadata', 'annotations', 'kubectl.kubernetes.io/last-applied-configuration'];
const [SYNCED, ARGO] = [by('argocd-controller', 'spec', 'versions'), 'an Argo CD application'];

test.for([
  ['synced by Argo CD', SYNCED, ARGO],
  ['replaced by Argo CD', by('argocd-application-controller', 'spec', 'group'), ARGO],
  ['found in sync by Argo CD', by('argocd-controller', ...LAST_APPLIED), ARGO],
  ['only labelled by Argo CD', by('argocd-controller', 'metadata', 'labels'), 'nobody'],
  ['applied by hand', by('kubectl-client-side-apply', ...LAST_APPLIED), 'nobody'],
  ['moved from Argo CD to this release', { ...SYNCED, ...flux('app') }, 'self'],
  ['moved from Argo CD to another', { ...SYNCED, ...flux('other') }, 'HelmRelease ns/other'],
  ['moved to Argo CD from a release that is gone', { ...SYNCED, ...flux('gone') }, ARGO],
  ["of Flux Operator's instance", named('fluxcd.controlplane.io', 'flux'), 'FluxInstance ns/flux'],
  ['of a ResourceSet', named('resourceset.fluxcd.controlplane.io', 'infra'), 'ResourceSet ns/infra'],
])('a CRD %s', ([, metadata, expected]) => {
  const otherOwner = { exists: metadata.labels?.['helm.toolkit.fluxcd.io/name'] !== 'gone', ships: true };
  const ownersGone = { FluxInstance: false, ResourceSet: false };
  const owner = ownerOf({ live: { metadata }, copy: {}, otherOwner, ownersGone }, { release });
  expect(owner.description ?? owner.kind).toBe(expected);
});

const KUSTOMIZED = named('kustomize.toolkit.fluxcd.io', 'crds');
const helm = (name) => ({ annotations: { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': 'ns' } });
const both = (one, other) => ({ labels: { ...one.labels, ...other.labels } });

test.for([
  ['a Kustomization that was not looked up', KUSTOMIZED, {}, 'owner-gone'],
  ['a Kustomization', KUSTOMIZED, { Kustomization: false }, 'Kustomization ns/crds'],
  ['a deleted Kustomization', KUSTOMIZED, { Kustomization: true }, 'nobody'],
  ['a deleted Kustomization and this release', both(KUSTOMIZED, flux('app')), { Kustomization: true }, 'self'],
  [
    'a deleted Kustomization and another release',
    both(KUSTOMIZED, flux('b')),
    { Kustomization: true },
    'HelmRelease ns/b',
  ],
  ['a deleted Kustomization and Argo CD', { ...KUSTOMIZED, ...SYNCED }, { Kustomization: true }, ARGO],
  ['a deleted Kustomization and Helm', { ...KUSTOMIZED, ...helm('b') }, { Kustomization: true }, 'owner-gone'],
  ['a Helm release', helm('b'), { Helm: false }, 'Helm release ns/b'],
  ['an uninstalled Helm release', helm('b'), { Helm: true }, 'nobody'],
  ["this release's Helm release", helm('app'), {}, 'self'],
  ['this release and another Helm release', { ...flux('app'), ...helm('b') }, { Helm: false }, 'Helm release ns/b'],
  ['this release and an uninstalled Helm release', { ...flux('app'), ...helm('b') }, { Helm: true }, 'self'],
])('a CRD with the marks of %s', ([, metadata, ownersGone, expected]) => {
  const facts = { live: { metadata }, copy: {}, otherOwner: { exists: true, ships: true }, ownersGone };
  const owner = ownerOf(facts, { release });
  expect(owner.need ?? owner.description ?? owner.kind).toBe(expected);
});
