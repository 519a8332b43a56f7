import { expect, test } from 'vitest';
import { answered, BACK, helms, intent, inUse, REPAIR, stamped } from '../../../testing/facts.ts';
import { judge } from '../judge.ts';

const NARROWING = { kind: 'narrowing', newVersion: false };
const rendered = (more = {}) => ({ rendered: { hookMayWriteCrds: false, versions: [], ...more } });
const DROPS = { differs: { narrows: true }, wide: { isWidened: true } };
const MOVES = { differs: { newStorage: 'v2' }, wide: { isWidened: true } };
const PENDING = { metadata: stamped('new+wide') };

test.for([
  ['a bump that removes nothing', {}, {}, 'wide new'],
  ['one that does, with the templates unread', DROPS, {}, 'need rendered'],
  ['and read', { ...DROPS, ...rendered() }, {}, 'wide new+wide'],
  ['a retired version', { ...DROPS, ...rendered(), wide: { isWidened: true, retiring: ['v0'] } }, {}, 'wide new+v0'],
  ['a hook that may write CRDs', { ...DROPS, wide: {}, ...rendered({ hookMayWriteCrds: true }) }, {}, 'chart new'],
  ['a native policy', { ...DROPS, wide: {} }, { fluxAppliesCrds: true }, 'chart new'],
  ['a wide form that is rejected', { ...DROPS, wide: {}, wideRejected: true }, {}, 'chart new'],
  ['an adoption, which is never narrowed', { ...DROPS, metadata: {} }, NARROWING, 'wide new'],
  ['nor is a step back', DROPS, BACK, 'wide new'],
  ['a new storage version', { ...MOVES, ...rendered() }, {}, 'wide holdStorage new+wide'],
  ["one that the chart's object needs", { ...MOVES, wide: {}, ...rendered({ versions: ['v2'] }) }, {}, 'wide new'],
  ['before Helm is at rest', { ...DROPS, ...PENDING }, REPAIR, 'wide new+wide'],
  ['after success', PENDING, NARROWING, 'narrow unserveFirst new'],
  [
    'with a field in use',
    { ...PENDING, ...inUse(), wide: { isWidened: true } },
    NARROWING,
    'narrow v1.spec.color unserveFirst new+wide',
  ],
  ['with one under status', { ...PENDING, ...inUse('status') }, NARROWING, 'narrow unserveFirst new'],
  ['forced', { ...PENDING, ...inUse() }, { ...NARROWING, lossAccepted: true }, 'narrow new'],
  ['with the webhook untried', { ...PENDING, ...MOVES }, NARROWING, 'need conversion'],
  [
    'and dead',
    { ...PENDING, ...MOVES, conversion: { failure: 'x' } },
    NARROWING,
    'narrow unserveFirst holdStorage new+wide',
  ],
  ['a templated upgrade', { templated: true, metadata: helms() }, {}, 'wide holdStorage new'],
])('the shape and the digest for %s', ([, facts, why, expected]) => {
  const { need, content, digest } = judge(intent(why), answered(facts, why));
  const { kind, used = [], unserveFirst, holdStorage } = content?.shape ?? {};
  const words = need
    ? ['need', need]
    : [kind, ...used, unserveFirst && 'unserveFirst', holdStorage && 'holdStorage', digest];
  expect(words.filter(Boolean).join(' ')).toBe(expected);
});
