import { expect, test } from 'vitest';
import { NAME } from '../../../testing/facts.ts';
import { readConfig } from '../../flux/annotations.ts';
import { deletedByUninstall } from './uninstall.ts';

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
