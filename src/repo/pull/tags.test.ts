import { expect, test } from 'vitest';
import { CHART_LAYER, chartTagInRange, tagBySemver } from './tags.ts';

const TAGS = ['latest', '4281937', '3.1', 'v1.10.0', '1.8.0', '1.9.0_build', '2.0.0-rc.1', '2.1.0'];

test.for([
  ['1.x', '', '', 'v1.10.0'],
  ['>=2.0.0', '', '', '2.1.0'],
  ['<1.10', '', '', '1.8.0'],
  ['<1.10', '', CHART_LAYER, '1.9.0_build'],
  ['>=0-0', '-rc', '', '2.0.0-rc.1'],
  ['3.x', '', '', undefined],
])('an OCIRepository with semver %s, the filter "%s" and the layer "%s" takes %s', ([semver, filter, layer, tag]) => {
  expect(tagBySemver(TAGS, semver, filter, layer)).toBe(tag);
});

test('a semverFilter that is no regular expression is named', () => {
  expect(() => tagBySemver(TAGS, '*', '(', '')).toThrow('semverFilter "(" is no valid');
});

test.for([
  ['1.x', '1.9.0_build'],
  ['*', '2.1.0'],
  ['3.1', undefined],
])('a chart of a HelmRepository with the version %s takes the tag %s', ([range, tag]) => {
  expect(chartTagInRange(TAGS, range)).toBe(tag);
});
