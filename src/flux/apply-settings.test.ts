import { expect, test } from 'vitest';
import { deletesWithItself, isProtectedFromPruning, settingThatSkips } from './apply-settings.ts';

const setting = (name, value, field = 'annotations') => ({
  [field]: { [`kustomize.toolkit.fluxcd.io/${name}`]: value },
});

test.for([
  [{}, {}, undefined],
  [setting('reconcile', 'Disabled', 'labels'), undefined, 'reconcile: disabled'],
  [{}, setting('ssa', 'ignore'), 'ssa: Ignore'],
  [setting('ssa', 'IfNotPresent'), {}, 'ssa: IfNotPresent'],
  [setting('ssa', 'IfNotPresent'), undefined, undefined],
  [{}, setting('ssa', 'IfNotPresent'), undefined],
])('the manifest %j over the live CRD %j is skipped for %s', ([manifest, live, expected]) => {
  expect(settingThatSkips('Kustomization', manifest, live)?.split('/')[1]).toBe(expected);
});

test.for([
  ['Kustomization', {}, false],
  ['Kustomization', setting('prune', 'Disabled', 'labels'), true],
  ['Kustomization', setting('ssa', 'ignore'), true],
  ['Kustomization', setting('ssa', 'IfNotPresent'), false],
  ['ResourceSet', setting('prune', 'disabled'), false],
  ['ResourceSet', { annotations: { 'fluxcd.controlplane.io/prune': 'disabled' } }, true],
])('a %s spares an object with %j: %s', ([applier, live, expected]) => {
  expect(isProtectedFromPruning(applier, live)).toBe(expected);
});

test.for([
  [{ prune: true }, true],
  [{ prune: false }, false],
  [{ prune: true, deletionPolicy: 'Orphan' }, false],
  [{ prune: false, deletionPolicy: 'WaitForTermination' }, true],
])('the deletion of a Kustomization with %j deletes its objects: %s', ([spec, expected]) => {
  expect(deletesWithItself(spec)).toBe(expected);
});
