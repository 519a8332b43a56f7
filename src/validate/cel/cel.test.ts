// e2e/oracles/validation-oracle.test.ts tries the functions that the tests' API server has.
import { expect, test } from 'vitest';
import { Cel } from './cel.ts';

const cel = new Cel(['self']);
const doubled = (seed, step) =>
  `${Array.from({ length: 40 }, (_, i) => `cel.bind(x${i}, ${i ? step(`x${i - 1}`) : seed}, `).join('')}x39 == x38${')'.repeat(40)}`;

test.for([
  '[3, 1, 2].sort() == [1, 2, 3] && [1, 2].reverse() == [2, 1] && [1, 2, 3].slice(1, 2) == [2]',
  '[1, 1].distinct() == [1] && [[1], [2]].flatten() == [1, 2] && lists.range(2) == [0, 1]',
  "[{'k': 'b'}, {'k': 'a'}].sortBy(item, item.k)[0].k == 'a'",
  'cel.bind(x, 2, x * x) == 4',
  'optional.unwrap([optional.of(1), optional.none()]) == [1]',
])('%s', (expression) => {
  expect(cel.compile(expression)({})).toBe(true);
});

test.for([
  ["int('') == 0", false],
  ["uint('+1') == 1u", false],
  ["double('0b1') == 1.0", false],
  ["string(1000000.0) == '1e+06' && string(0.00001) == '1e-05' && string(999999.5) == '999999.5'", true],
])('a conversion is as in Go: %s is %s', ([expression, answer]) => {
  expect(cel.compile(expression)({})).toBe(answer);
});

test.for([
  ['nested loops', 'self.all(a, self.all(b, self.all(c, true)))'],
  ['loops whose errors are swallowed', 'self.exists(a, self.exists(b, self.exists(c, 1 / 0 == 1)))'],
  ['a range', 'size(lists.range(4000000000)) > 0'],
  ['a string that doubles', doubled("'ab'", (x) => `${x} + ${x}`)],
  ['a string that squares', doubled("'aa'", (x) => `${x}.replace('a', ${x})`)],
  ['a list that doubles', doubled('[1]', (x) => `${x} + ${x}`)],
  ['deep brackets', `${'('.repeat(5000)}true${')'.repeat(5000)}`],
  ['a long text', `'${'a'.repeat(30_000)}' != ''`],
  ['a format that needs an exponent', "'%s'.format([1000000.0]) == '1000000'"],
  ['bad syntax', 'self +'],
  ['an unknown function', 'self.unknown()'],
])('%s: there is no answer', ([, expression]) => {
  expect(cel.compile(expression)({ self: Array(1000).fill(1n) })).toBeUndefined();
});

test('a pattern that would make JavaScript backtrack for ever is answered', () => {
  expect(cel.compile("self.matches('^(a+)+$')")({ self: `${'a'.repeat(5000)}!` })).toBe(false);
});

test('one costly value leaves the expression in use, and several end it', () => {
  const condition = cel.compile('self.all(a, self.all(b, a == b))');
  const small = { self: [1n] };
  const large = { self: Array(2000).fill(1n) };
  expect([large, small, large, large, small].map(condition)).toEqual([
    undefined,
    true,
    undefined,
    undefined,
    undefined,
  ]);
});
