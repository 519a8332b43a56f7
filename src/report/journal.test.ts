import { expect, test } from 'vitest';
import { NAME, planFor, stamped } from '../../e2e/harness/facts.ts';
import { decode, encode, record } from './journal.ts';
import { landed, newsOf } from './news.ts';
import { report } from './report.ts';

const [ONE, TWO] = ['one', 'two'].map((message) => report('CRDOutdated', message));
const look = (reports, more = {}) => ({ reports, complete: true, ...more });

test.for([
  ['a standing report', [look([ONE]), look([ONE])], ['one']],
  ['a second one', [look([ONE]), look([ONE, TWO])], ['one', 'two']],
  ['one that comes back', [look([ONE]), look([]), look([ONE])], ['one', 'one']],
  ['one that an unfinished look misses', [look([ONE]), look([], { complete: false }), look([ONE])], ['one']],
])('what is owed for %s', ([, looks, messages]) => {
  const stored = looks.reduce((text, entry) => encode(record(decode(text), entry, { id: 'a' })), null);
  expect(decode(stored).owed.map(({ message }) => message)).toEqual(messages);
});

test.for([
  ['{"said":["0a1b2c3d"],"held":true,"bypassed":true}', '{"said":["0a1b2c3d"],"held":true,"bypassed":true}'],
  ['{"owed":[{"id":"../x","reason":"CRDOutdated","message":""}]}', null],
  ['not JSON', null],
  ['null', null],
])('the annotation %s is read as %s', ([text, expected]) => expect(encode(decode(text))).toBe(expected));

const IN_PLACE = { metadata: stamped('new'), differs: { same: true } };

test.for([
  ['the CRD is in place', {}, IN_PLACE, [NAME]],
  ['it is as it was', {}, {}, []],
  ['it has our stamp, and the chart has moved on', {}, { metadata: stamped('new'), copy: { digest: 'newer' } }, [NAME]],
  ['a repair is still to do', { metadata: stamped('new') }, { metadata: stamped('new') }, []],
])('which interrupted writes have landed if %s', ([, before, now, names]) =>
  expect(landed(newsOf(planFor([before]), undefined, 1), planFor([now])).map(({ crd }) => crd)).toEqual(names),
);
