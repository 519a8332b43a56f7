import { expect, test } from 'vitest';
import { planText } from './view.ts';

const row = (name, action, reason = '', more = {}) => ({
  name,
  action,
  reason,
  added: [],
  removed: [],
  stricter: [],
  atRisk: [],
  invalid: [],
  ...more,
});
const textOf = (crds, more = {}, options = {}) =>
  planText({ release: null, held: null, waiting: null, reports: [], unknown: [], crds, ...more }, options);
const LONG_REASON =
  'v1.spec.color would be dropped and 4 objects hold data there (shop/first, shop/second, shop/third, ...)';

test('a reason stays in its column if it fits, and otherwise goes below its row', () => {
  const crds = [
    row('alertmanagerconfigs.monitoring.coreos.com', 'refused', LONG_REASON),
    row('computeregionnetworkendpointgroups.compute.cnrm.cloud.google.com', 'create'),
    row('probes.monitoring.coreos.com', 'unchanged'),
    row('rules.monitoring.coreos.com', 'skipped', 'excluded by rules.*'),
  ];
  expect(textOf(crds).join('\n')).toBe(`\
NAME                                        ACTION      REASON
alertmanagerconfigs.monitoring.coreos.com   refused
    v1.spec.color would be dropped and 4 objects hold data there (shop/first,
    shop/second, shop/third, ...)
computeregionnetworkendpointgroups.compute.cnrm.cloud.google.com
                                            create
probes.monitoring.coreos.com                unchanged
rules.monitoring.coreos.com                 skipped     excluded by rules.*

Plan: 1 create, 1 refused, 1 skipped, 1 unchanged.`);
});

test('on a terminal no line is wider than 80 columns, and no word is lost', () => {
  for (let length = 1; length <= 80; length++) {
    const name = 'n'.repeat(length);
    const crds = [row(name, 'unchanged', LONG_REASON.slice(0, length), { stricter: [LONG_REASON] })];
    const lines = textOf(crds, { held: LONG_REASON }, { isTerminal: true, isProposal: true });
    expect(lines.filter((line) => line.length > 80)).toEqual([]);
    expect(lines.join(' ').replace(/ +/g, ' ')).toBe(
      `NAME ACTION REASON ${name} unchanged ${crds[0].reason.trim()} ${name} ~ ${LONG_REASON} The release would be held: ${LONG_REASON} Plan: 1 unchanged.`,
    );
  }
});

test('a revert gives its reason once, and no removal from the CRDs that are kept', () => {
  const crds = ['a', 'b', 'c'].map((name) => row(name, 'skipped', 'the copy is older', { removed: ['v1.spec.color'] }));
  expect(textOf(crds).join('\n')).toBe(`\
NAME   ACTION    REASON
a      skipped   (1)
b      skipped   (1)
c      skipped   (1)
(1) the copy is older

Plan: 3 skipped.`);
});

test('in a pipe each message below the table is one line', () => {
  expect(textOf([], { release: 'shop/app', held: LONG_REASON })).toEqual([
    `HelmRelease shop/app is held: ${LONG_REASON}`,
  ]);
});
