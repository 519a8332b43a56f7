import { expect, test } from 'vitest';
import { integer, text, version } from '../../testing/charts.ts';
import { specOf } from '../../testing/facts.ts';
import { helmsVersion, movedOwners } from './object-owners.ts';
import { retirementOf } from './retirement.ts';
import { compareVersionAge } from './versions.ts';

/** `*` marks the storage version, `~` a version of another shape, and `hook` a webhook. */
function spec(words) {
  const names = words.split(' ').filter((word) => word !== 'hook');
  const versions = names.map((word) =>
    version(word.replace(/\W/g, ''), word.includes('~') ? { length: text } : { size: integer }, {
      storage: word.includes('*'),
    }),
  );
  return specOf({}, { versions, conversion: words.includes('hook') ? { strategy: 'Webhook' } : undefined });
}

test.for([
  ['v1* v2', 'v2*', 'v2 none'],
  ['v1 v2*', 'v2 v3*', 'v2 none'],
  ['v1* v2', 'v2 v3*', 'v2 none'],
  ['v1*', 'v3*', 'v3 added none'],
  ['v1*', 'v2 v3* hook', 'v3 added none'],
  ['v1*~', 'v2 v3* hook', 'v3 added missing'],
  ['v1*~ v2', 'v2* hook', 'v2 missing'],
  ['v1*~ v2 hook', 'v2* v3 hook', 'v2 running'],
  ['v1* v2 hook', 'v2*', 'v2 running'],
  ['v1*~ v2 hook', 'v2*', 'v2 leaving'],
  ['v1* hook', 'v2*', 'v2 added missing'],
])('the route from %s to %s is %s', ([live, chart, expected]) => {
  const { to, added, webhook } = retirementOf(spec(live), spec(chart)).route;
  expect([to, added && 'added', webhook].filter(Boolean).join(' ')).toBe(expected);
});

test('versions are ordered as they come out', () => {
  const ordered = ['old', 'v1alpha2', 'v1alpha10', 'v1beta1', 'v1', 'v2alpha1', 'v2', 'v10'];
  expect(ordered.toReversed().sort(compareVersionAge)).toEqual(ordered);
});

const owner = (manager, operation, name, field, more = {}) => ({
  manager,
  operation,
  apiVersion: `example.com/${name}`,
  fieldsV1: { 'f:spec': Object.fromEntries(field.split(' ').map((key) => [`f:${key}`, {}])) },
  ...more,
});

test('managers keep their fields in the new version, and entries that would collide become one', () => {
  const status = { subresource: 'status' };
  const before = [
    owner('git', 'Apply', 'v0', 'a'),
    owner('operator', 'Update', 'v0', 'b'),
    owner('operator', 'Update', 'v1', 'c'),
    owner('operator', 'Update', 'v0', 'd', status),
    owner('other', 'Update', 'v2', 'e'),
  ];
  expect(movedOwners(before, ['v0'], 'example.com/v1')).toEqual([
    owner('git', 'Apply', 'v1', 'a'),
    owner('operator', 'Update', 'v1', 'b c'),
    owner('operator', 'Update', 'v1', 'd', status),
    owner('other', 'Update', 'v2', 'e'),
  ]);
});

test("helm-controller's last write tells its version", () => {
  const at = (name, time) => owner('helm-controller', 'Update', name, 'a', { time });
  expect(helmsVersion([at('v1', '2026'), at('v0', '2025'), owner('other', 'Update', 'v2', 'a')])).toBe('v1');
});
