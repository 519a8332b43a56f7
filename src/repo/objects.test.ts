import { expect, test } from 'vitest';
import { misspeltKindOf, repoObject } from './objects.ts';

test.for([
  ['helm.toolkit.fluxcd.io/v2', 'HelmRelease', undefined],
  ['helm.toolkit.fluxcd.io/v2', 'HelmRelase', 'HelmRelease'],
  ['kustomize.toolkit.fluxcd.io/v1', 'Kustomisation', 'Kustomization'],
  ['fluxcd.controlplane.io/v1', 'ResourceSet.', 'ResourceSet'],
  ['fluxcd.controlplane.io/v1', 'ＲｅｓｏｕｒｃｅＳｅｔ', 'ResourceSet'],
  ['fluxcd.controlplane.io/v1', 'FluxReport', undefined],
  ['shop.example.com/v1', 'Helmrelease', undefined],
])('in %s, the kind %s is a misspelling of %s', ([apiVersion, kind, meant]) => {
  expect(misspeltKindOf(repoObject({ apiVersion, kind }, 'all.yaml', []))).toBe(meant);
});
