import { expect, test } from 'vitest';
import { crdsHeldBy } from './holds.ts';

const CRDS = ['widgets', 'subwidgets', 'gadgets'];

test.for([
  ['one CRD', [['subwidgets']], ['subwidgets']],
  ['two causes', [['gadgets'], ['gadgets', 'widgets']], ['widgets', 'gadgets']],
  ['only a CRD that the cluster lacks', [['cogs']], CRDS],
  ['no CRD', [], CRDS],
])('the CRDs of a hold for %s', ([, crdsOfCauses, expected]) => {
  expect(crdsHeldBy({ causes: crdsOfCauses.map((crds) => ({ kind: 'loss', crds })) }, CRDS)).toEqual(expected);
});
