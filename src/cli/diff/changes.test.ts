import { expect, test } from 'vitest';
import { crd, integer, object, text } from '../../../testing/charts.ts';
import { compare } from '../../crd/compare.ts';
import { detailsOf } from '../../diff/questions/details.ts';
import { withPaths } from '../../plan/plan.ts';
import { pathsOf } from '../../report/plan-view.ts';
import { fieldLines } from './changes.ts';

function linesOf(before, after) {
  const [live, copy] = [before, after].map((fields) => crd('Widget', 'shop.example.com', fields));
  const diffToChart = compare(live, copy.spec);
  const changes = withPaths(diffToChart.changes);
  return fieldLines({ ...pathsOf(changes), ...detailsOf({ live, copy, diffToChart }) }, 2);
}

const inList = (schema) => ({ type: 'array', items: object({ b: schema }) });
const inMap = (schema) => ({ type: 'object', additionalProperties: schema });

test.for([
  [{ ...integer, default: 1 }, { ...integer, default: 0 }, 'v1.spec.a changes its default from 1 to 0'],
  [text, { ...text, default: '' }, 'v1.spec.a changes its default from none to ""'],
  [{ type: 'boolean', default: false }, { type: 'boolean' }, 'v1.spec.a changes its default from false to none'],
  [inList(text), inList({ ...text, default: 'x' }), 'v1.spec.a[].b changes its default from none to "x"'],
  [
    inMap({ ...text, default: 'x' }),
    inMap({ ...text, default: 'y' }),
    'v1.spec.a.* changes its default from "x" to "y"',
  ],
  [
    { ...text, default: `${'a'.repeat(100)}old` },
    { ...text, default: `${'a'.repeat(100)}new` },
    `v1.spec.a changes its default from ...${'a'.repeat(20)}old" to ...${'a'.repeat(20)}new"`,
  ],
])('a changed default shows both values, case %#', ([before, after, line]) => {
  expect(linesOf({ a: before }, { a: after })).toEqual([`~ ${line}`]);
});

test('of many changes, the first of each sort are named', () => {
  const fields = (prefix, schema) => Object.fromEntries([1, 2, 3, 4].map((i) => [prefix + i, schema]));
  const before = { gone: text, ...fields('old', text) };
  expect(linesOf(before, { ...fields('old', { ...text, maxLength: 9 }), shape: text })).toEqual([
    '- v1.spec.gone',
    '~ v1.spec.old1 has tighter validation (maxLength)',
    '~ v1.spec.old2 has tighter validation (maxLength)',
    '~ and 2 more (-o json has all)',
    '+ v1.spec.shape',
  ]);
});
