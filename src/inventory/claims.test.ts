import { expect, test } from 'vitest';
import { claimsOn, describeClaim } from './claims.ts';

const labels = (group, name) => ({ [`${group}/name`]: name, [`${group}/namespace`]: 'ns' });
const KUSTOMIZATION = labels('kustomize.toolkit.fluxcd.io', 'crds');
const ORIGIN = labels('helm.toolkit.fluxcd.io', 'app');
const HELM = { 'meta.helm.sh/release-name': 'ns-app', 'meta.helm.sh/release-namespace': 'apps' };

test.for([
  ['no marks', {}, {}, []],
  ['half of a pair of labels', { labels: { 'kustomize.toolkit.fluxcd.io/name': 'crds' } }, {}, []],
  ['a templated CRD', { labels: ORIGIN, annotations: HELM }, {}, ['HelmRelease ns/app', 'Helm release apps/ns-app']],
  [
    'two sets of labels',
    { labels: { ...ORIGIN, ...KUSTOMIZATION } },
    {},
    ['Kustomization ns/crds', 'HelmRelease ns/app'],
  ],
  [
    'marks that the chart ships',
    { labels: KUSTOMIZATION, annotations: HELM },
    { labels: KUSTOMIZATION, annotations: HELM },
    [],
  ],
  ["an add-on's field manager", { managedFields: [{ manager: 'eks' }] }, {}, ['an EKS add-on']],
])('the claims on a CRD with %s', ([, live, shipped, expected]) => {
  expect(claimsOn(live, shipped).map(describeClaim)).toEqual(expected);
});
