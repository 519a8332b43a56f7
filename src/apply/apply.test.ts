import { expect, test } from 'vitest';
import { writeBatches } from './apply.ts';

const write = (name, size, expectation = {}) => ({
  kind: 'write',
  name,
  write: { spec: 'x'.repeat(size) },
  expectation,
});
const PROBED = { probe: {} };

test.for([
  ['none can be probed', [write('small', 1), write('large', 9)], ['large small']],
  ['all can be probed', [write('small', 1, PROBED), write('large', 9, PROBED)], ['large', 'small']],
  ['only a large one can', [write('small', 1), write('large', 9, PROBED), write('mid', 5)], ['mid small', 'large']],
  ['other steps are among them', [{ kind: 'mark', name: 'marked' }, write('only', 1)], ['only']],
])('the order of writes if %s', ([, steps, expected]) => {
  expect(writeBatches(steps).map((batch) => batch.map(({ name }) => name).join(' '))).toEqual(expected);
});
