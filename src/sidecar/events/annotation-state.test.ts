import { expect, test } from 'vitest';
import { NAME, planFor, stamped } from '../../../testing/facts.ts';
import { decode, encode, withReports, unsentReports } from './annotation-state.ts';
import { appliedChangesOf } from '../../report/applied.ts';
import { report } from '../../report/report.ts';
import { interruptedWriteReports } from './unsent.ts';

const [ONE, TWO] = ['one', 'two'].map((message) => report('CRDOutdated', message));
const reconcile = (reports, more = {}) => ({ reports, complete: true, ...more });

test.for([
  ['a standing report', [reconcile([ONE]), reconcile([ONE])], ['one']],
  ['a second one', [reconcile([ONE]), reconcile([ONE, TWO])], ['one', 'two']],
  ['one that comes back', [reconcile([ONE]), reconcile([]), reconcile([ONE])], ['one', 'one']],
  [
    'one that an incomplete reconcile misses',
    [reconcile([ONE]), reconcile([], { complete: false }), reconcile([ONE])],
    ['one'],
  ],
  [
    'a bypassed gate',
    [reconcile([], { bypassed: true }), reconcile([], { bypassed: true })],
    [expect.stringMatching(/the gate/)],
  ],
])('the events for %s', ([, reconciles, messages]) => {
  const said = [];
  let stored = null;
  for (const entry of reconciles) {
    said.push(...unsentReports(decode(stored), entry).map(({ message }) => message));
    stored = encode(withReports(decode(stored), entry));
  }
  expect(said).toEqual(messages);
});

const UNSENT =
  '{"owed":[{"id":"1a","reason":"CRDOutdated","message":"one"}],"writing":{"at":1,"chart":"app","skipped":[],"notes":[]}}';

test.for([
  ['{"said":["0a1b2c3d"],"held":true,"bypassed":true}', '{"said":["0a1b2c3d"],"held":true,"bypassed":true}'],
  ['{"owed":[{"id":"../x","reason":"CRDOutdated","message":""}]}', null],
  [UNSENT, UNSENT],
  ['not JSON', null],
  ['null', null],
])('the annotation %s is read as %s', ([text, expected]) => expect(encode(decode(text))).toBe(expected));

const IN_PLACE = { metadata: stamped('new'), differs: { same: true } };

test.for([
  ['the CRD is in place', {}, IN_PLACE, [NAME]],
  ['it is as it was', {}, {}, []],
  ['it has our stamp, and the chart has moved on', {}, { metadata: stamped('new'), copy: { digest: 'newer' } }, [NAME]],
  ['a repair is still to do', { metadata: stamped('new') }, { metadata: stamped('new') }, []],
])("which of format 2's interrupted writes have landed if %s", ([, before, now, names]) => {
  const interrupted = planFor([before]);
  const reports = interruptedWriteReports(appliedChangesOf(interrupted, interrupted.crds), planFor([now]));
  expect(reports.map(({ message }) => message)).toEqual(names.map((name) => expect.stringContaining(name)));
});
