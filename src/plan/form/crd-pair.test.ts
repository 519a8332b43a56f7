import { expect, test } from 'vitest';
import { integer, text, version } from '../../../testing/charts.ts';
import { intent, liveOf, REPAIR, specOf, stamped } from '../../../testing/facts.ts';
import { servedVersions } from '../../crd/versions.ts';
import { contentOf, pairOf } from './crd-pair.ts';

const NONE = { strategy: 'None' };
const hook = (url) => ({ strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig: { url } } });
const setBy = (manager, conversion) => ({
  managedFields: [{ manager, fieldsV1: { 'f:spec': { 'f:conversion': conversion } } }],
});
const STRATEGY = setBy('operator', { 'f:strategy': {} });
const URL = setBy('operator', { 'f:webhook': { 'f:clientConfig': { 'f:url': {} } } });

/** The spec after a write, in which what is left out of an apply and owned by others stays. */
function written(spec, live, why) {
  const shape = why.kind === 'narrowing' ? { kind: 'narrow', used: [], versions: [] } : { kind: 'wide' };
  const content = contentOf(pairOf({ spec, digest: 'new', templated: false }, live, intent(why)), shape);
  return { conversion: content.dropsWebhook ? NONE : live.spec.conversion, ...JSON.parse(content.spec) };
}

test.for([
  ["an operator's webhook, on repair", NONE, hook('own'), { ...stamped('new'), ...STRATEGY }, REPAIR, 'own'],
  ['on an upgrade', NONE, hook('own'), { ...stamped(), ...STRATEGY }, {}, 'own'],
  ['where the chart says nothing', undefined, hook('own'), { ...stamped(), ...STRATEGY }, {}, 'own'],
  ['where the operator applied the whole CRD', NONE, hook('own'), stamped('new'), REPAIR, 'own'],
  ["an operator's address, on repair", hook('chart'), hook('own'), { ...stamped('new'), ...URL }, REPAIR, 'own'],
  ['on narrowing', hook('chart'), hook('own'), { ...stamped('new+v0'), ...URL }, { kind: 'narrowing' }, 'own'],
  ['on adoption', hook('chart'), hook('own'), URL, REPAIR, 'own'],
  ['on an upgrade of the CRD', hook('chart'), hook('own'), { ...stamped(), ...URL }, {}, 'chart'],
  ['a webhook that a person switched off', hook('chart'), NONE, { ...stamped('new'), ...STRATEGY }, REPAIR, undefined],
  ['one that a replaced CRD lost', hook('chart'), NONE, stamped('new'), REPAIR, 'chart'],
  ['one that the chart drops', NONE, hook('chart'), stamped(), {}, undefined],
  ['one that was kept for a retired version', NONE, hook('chart'), stamped('new+v0'), { kind: 'narrowing' }, undefined],
])('conversion: %s', ([, shipped, current, metadata, why, url]) => {
  const result = written(
    specOf({}, { conversion: shipped }),
    liveOf(specOf({}, { conversion: current }), metadata),
    why,
  );
  expect(result.conversion?.webhook?.clientConfig.url).toBe(url);
});

const [SHAPE, OTHER] = [{ size: integer }, { length: text }];
const served = (name, fields = SHAPE) => version(name, fields, { storage: false });
const stored = (name) => version(name, SHAPE);

test.for([
  ['on an upgrade', SHAPE, NONE, [stored('v1')], {}, ['v1', 'v0']],
  ['not after success', SHAPE, NONE, [stored('v1')], { kind: 'narrowing' }, ['v1']],
  ['without a webhook that it never needed', SHAPE, hook('x'), [served('v1'), stored('v2')], {}, ['v1', 'v2', 'v0']],
  ['with one that it needs', OTHER, hook('x'), [stored('v1')], {}, ['v1', 'v0', 'webhook']],
  ['not if that cannot know a new version', OTHER, hook('x'), [served('v1'), stored('v2')], {}, ['v1', 'v2']],
])('a retired version stays served %s', ([, fields, conversion, versions, why, expected]) => {
  const live = liveOf(specOf({}, { versions: [served('v0', fields), stored('v1')], conversion }), stamped());
  const result = written(specOf({}, { versions }), live, why);
  expect([...servedVersions(result), ...(result.conversion?.webhook ? ['webhook'] : [])]).toEqual(expected);
});
