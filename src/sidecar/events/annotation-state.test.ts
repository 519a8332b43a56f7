import { expect, test } from 'vitest';
import { annotationStateOf, encodeState as encode, STATE_ANNOTATION } from '../../flux/state-annotation.ts';
import { report } from '../../report/report.ts';
import { withReports, unsentReports } from './annotation-state.ts';

const decode = (text) => annotationStateOf({ metadata: { annotations: { [STATE_ANNOTATION]: text } } });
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

const CAUSES = [{ kind: 'stored-version', version: 'v1', crds: ['widgets.example.com'] }];
const HELD = { held: true, holdCauses: CAUSES };

test.for([
  ['a new hold', {}, { turnedAway: true, holdCauses: CAUSES }, HELD],
  ['a hold that an earlier sidecar noted', { held: true }, { turnedAway: true, holdCauses: CAUSES }, HELD],
  ['a transient error during a hold', HELD, { turnedAway: true }, HELD],
  ['a hold that is now for an error', HELD, { turnedAway: true, holdCauses: [] }, { held: true }],
  ['the end of a hold', HELD, { turnedAway: false }, null],
  ['a refusal that helm-controller has not met', {}, { turnedAway: false, holdCauses: CAUSES }, null],
])('the annotation after %s', ([, before, found, expected]) => {
  expect(JSON.parse(encode(withReports(decode(JSON.stringify(before)), reconcile([], found))))).toEqual(expected);
});

test.for([
  ['{"said":["0a1b2c3d"],"held":true,"bypassed":true}', '{"said":["0a1b2c3d"],"held":true,"bypassed":true}'],
  ['{"held":true,"owed":[{"id":"1a"}],"writing":{"at":1}}', '{"held":true}'],
  ['not JSON', null],
  ['null', null],
])('the annotation %s is read as %s', ([text, expected]) => expect(encode(decode(text))).toBe(expected));
