import { expect, test } from 'vitest';
import { parseJson, sortedJson } from './json.ts';

// The sidecar stores digests of this text on CRDs, so the text must never change.
test.for([
  ['nested maps', { b: [{ d: 1, c: null }], a: 'x' }, '{"a":"x","b":[{"c":null,"d":1}]}'],
  ['keys that are numbers', { b: 1, 10: 1, 9: 1, '-1': 1, B: 1 }, '{"9":1,"10":1,"-1":1,"B":1,"b":1}'],
  ['absent values', [{ a: undefined }, undefined], '[{},null]'],
  ['a 64-bit integer', parseJson('{"a":9223372036854775807}'), '{"a":9223372036854775807}'],
  [
    'keys that JavaScript knows',
    parseJson('{"toJSON":{"b":1,"a":1},"__proto__":1}'),
    '{"__proto__":1,"toJSON":{"a":1,"b":1}}',
  ],
  ['a URL', [new URL('https://example.com/a')], '["https://example.com/a"]'],
])('sorted JSON of %s', ([, value, text]) => {
  expect(sortedJson(value)).toBe(text);
});
