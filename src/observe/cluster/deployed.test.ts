import { expect, test } from 'vitest';
import { withoutSpec } from './deployed.ts';

test.for([
  ['at the end', 'kind: A\nspec:\n  a: 1', 'kind: A\n'],
  ['before another key', 'kind: A\nspec:\n  a: 1\nstatus: {}\n', 'kind: A\nstatus: {}\n'],
  ['with empty lines and comments', 'spec:\n  a: |\n    x\n\n    y\n# b\n  b: 1\n\nkind: A\n', 'kind: A\n'],
  ['with a line separator in its text', 'spec:\n  a: "x\u2028y"\nkind: A\n', 'kind: A\n'],
  ['in flow style, which stays', 'spec: {a: 1}\n', 'spec: {a: 1}\n'],
  ['below another key, which stays', 'items:\n  - spec:\n      a: 1\n', 'items:\n  - spec:\n      a: 1\n'],
])('cutting out a spec %s', ([, document, rest]) => {
  expect(withoutSpec(document)).toBe(rest);
});
