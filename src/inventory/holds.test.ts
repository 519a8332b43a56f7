import { expect, test } from 'vitest';
import { crdsHeldBy } from './holds.ts';

const CRDS = ['widgets.example.com', 'subwidgets.example.com', 'gadgets.example.com'];

test.for([
  ['subwidgets.example.com: v1.spec.a changes type; and 2 more', ['subwidgets.example.com']],
  ['That would delete the CRD gadgets.example.com.', ['gadgets.example.com']],
  ['widgets.example.com: v1.spec.a changes type. and 2 more. This comes with', CRDS],
  ['crds.policy is "nonsense"', CRDS],
  [undefined, CRDS],
])('the CRDs of the hold %j', ([message, expected]) => {
  expect(crdsHeldBy({ message }, CRDS)).toEqual(expected);
});
