import { expect, test } from 'vitest';
import { crd, integer, object, text } from '../../../testing/charts.ts';
import { compare } from '../../crd/compare.ts';
import { detailsOf } from '../../diff/details.ts';
import { withPaths } from '../../plan/plan.ts';
import { pathsOf } from '../../report/plan-view.ts';
import { crdReports } from './changes.ts';

function reportOf(before, after, detail = 'brief') {
  const [live, copy] = [before, after].map((fields) => crd('Widget', 'shop.example.com', fields));
  const diffToChart = compare(live, copy.spec);
  const changes = withPaths(diffToChart.changes);
  return crdReports([{ ...pathsOf(changes), ...detailsOf({ live, copy, diffToChart }) }], detail)[0];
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
])('a changed default shows both values, case %#', ([before, after, line]) => {
  expect(reportOf({ a: before }, { a: after }).lines).toEqual([`~ ${line}`]);
});

test('a brief report counts many stricter rules and added fields, and lists what is removed', () => {
  const fields = (prefix, schema) => Object.fromEntries([1, 2, 3, 4].map((i) => [prefix + i, schema]));
  const before = { gone: text, ...fields('old', text) };
  const after = { ...fields('old', { ...text, maxLength: 9 }), ...fields('new', text) };
  expect(reportOf(before, after)).toMatchObject({
    counts: '1 removed, 4 stricter, 4 added',
    lines: ['- v1.spec.gone'],
  });
  expect(reportOf(before, after, 'full').lines).toHaveLength(9);
});
