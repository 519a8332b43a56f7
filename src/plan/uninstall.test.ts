import { expect, test } from 'vitest';
import { NAME } from '../../testing/facts.ts';
import { readConfig } from '../flux/annotations.ts';
import { deletedByUninstall, deletedByUpgrade } from './uninstall.ts';

test.for([
  ['a CRD with no annotations', undefined, '', true],
  ['a kept CRD', { 'helm.sh/resource-policy': 'keep' }, '', false],
  ['a CRD whose policy Helm trims and folds', { 'helm.sh/resource-policy': ' Keep ' }, '', false],
  ['a hook', { 'helm.sh/hook': 'pre-install' }, '', false],
  ['an excluded CRD', undefined, 'widgets.*', false],
  ['a CRD beside an excluded one', undefined, 'gadgets.*', true],
])('%s counts as deleted by an uninstall, or not', ([, annotations, excluded, expected]) => {
  const { exclusion } = readConfig({ metadata: { annotations: { 'crds.exclude': excluded } }, spec: {} });
  const crd = { name: NAME, annotations };
  expect(deletedByUninstall([crd], exclusion)).toEqual(expected ? [crd] : []);
});

test.for([
  [undefined, {}, true],
  [{ 'helm.sh/resource-policy': 'keep' }, {}, false],
  [{ 'helm.sh/resource-policy': 'Keep' }, {}, true],
  [{ 'helm.sh/hook': 'pre-install' }, {}, false],
  [undefined, { 'crds.policy': 'CreateReplace' }, false],
  [undefined, { 'crds.policy': 'Create' }, false],
  [undefined, { 'crds.policy': 'Skip' }, true],
  [undefined, { 'crds.exclude': 'widgets.*' }, true],
  [undefined, { 'crds.policy': 'CreateReplace', 'crds.exclude': 'widgets.*' }, true],
])('an upgrade deletes a dropped CRD with %o, of a release with %o: %s', ([annotations, ofRelease, expected]) => {
  const config = readConfig({ metadata: { annotations: ofRelease }, spec: {} });
  expect(deletedByUpgrade([{ name: NAME, annotations }], config)).toHaveLength(expected ? 1 : 0);
});
