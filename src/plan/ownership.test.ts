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
  const owner = ownerOf({ live: { metadata }, copy: {}, otherOwner }, { release });
  expect(owner.description ?? owner.kind).toBe(expected);
});
