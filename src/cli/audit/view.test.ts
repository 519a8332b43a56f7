import { expect, test } from 'vitest';
import { FINDING_KINDS } from '../../report/audit.ts';
import { auditText, auditView } from './view.ts';

const finding = (kind, crd, more = {}) => ({ kind, crd, problem: 'Bad', brief: 'lacks a', remedy: 'Do it', ...more });
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const SOUND = { release: 'apps/sound', findings: [] };

test('JSON lists every release, and each message has its remedy', () => {
  const findings = [
    finding('old-version', 'a.b', { remedy: 'migrate', takesCrd: true }),
    finding('not-compared', null),
  ];
  expect(auditView([SOUND, { release: 'apps/old', findings }]).releases).toEqual([
    SOUND,
    {
      release: 'apps/old',
      findings: [
        { kind: 'old-version', crd: 'a.b', message: 'Bad. migrate a.b' },
        { kind: 'not-compared', crd: null, message: 'Bad. Do it' },
      ],
    },
  ]);
});

test('a sound release takes no room, and what releases have in common is said once', () => {
  const unread = times(200, (i) => ({ release: `apps/r${i}`, findings: [finding('not-compared', null)] }));
  expect(auditText([SOUND])).toEqual(['No findings in 1 HelmRelease.']);
  expect(auditText([SOUND, ...unread])).toEqual([
    'not-compared: a check could not run',
    '  apps/r0, apps/r1, apps/r2, apps/r3, and 196 more: lacks a',
    '  -> Do it',
    '',
    'Findings in 200 of 201 HelmReleases.',
  ]);
});

test('a release with many CRDs does not crowd out the next, and the rest is counted', () => {
  const missing = (release, count) => ({
    release,
    findings: times(count, (i) => finding('missing', `c${i}.${release}`)),
  });
  expect(auditText([missing('large', 40)]).join('\n')).not.toMatch(/more like these|-o json/);
  const lines = auditText([missing('large', 100), missing('small', 2)]);
  expect(lines.slice(-7)).toEqual([
    '  small',
    '    c0.small   lacks a',
    '    c1.small   lacks a',
    '  -> Do it',
    '  and 61 more like these',
    '',
    'Findings in 2 of 2 HelmReleases. -o json lists them all.',
  ]);
  expect(lines).toHaveLength(48);
});

test.for([
  [1, 100],
  [5, 10],
  [200, 12],
])('%i releases with %i findings of each kind fit one screen', ([releases, crds]) => {
  const kinds = Object.keys(FINDING_KINDS);
  const lines = auditText(
    times(releases, (r) => ({
      release: `apps/r${r}`,
      findings: kinds.flatMap((kind) => times(crds, (c) => finding(kind, `c${c}.r${r}`, { remedy: `Do ${r}` }))),
    })),
  );
  expect(lines.length).toBeLessThanOrEqual(48);
  expect(lines.flatMap((line) => /^([a-z-]+): /.exec(line)?.[1] ?? [])).toEqual(kinds);
  expect(lines.at(-1)).toContain('-o json lists them all');
});
