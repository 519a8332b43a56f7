import { expect, test } from 'vitest';
import { auditText, auditView } from './view.ts';

const finding = (release, kind, crd, more = {}) => ({
  release,
  kind,
  crd,
  problem: 'Bad',
  brief: 'lacks a',
  remedy: 'Do it',
  ...more,
});
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const MIGRATE = { commands: (crds) => [`migrate ${crds.join(' ')}`, 'done'] };
const textOf = (findings) => auditText([...new Set(findings.flatMap(({ release }) => release ?? []))], findings);

test('JSON lists every release and the other findings, and each message has its remedy', () => {
  const findings = [finding('apps/old', 'old-version', 'a.b', MIGRATE), finding(undefined, 'not-compared', null)];
  expect(auditView(['apps/sound', 'apps/old'], findings)).toEqual({
    releases: [
      { release: 'apps/sound', findings: [] },
      {
        release: 'apps/old',
        findings: [{ kind: 'old-version', crd: 'a.b', message: 'Bad. Do it: migrate a.b && done' }],
      },
    ],
    findings: [{ kind: 'not-compared', crd: null, message: 'Bad. Do it' }],
  });
});

test('a sound release takes no room, and what releases have in common is said once', () => {
  expect(auditText(['apps/sound'], [])).toEqual(['No findings in 1 HelmRelease.']);
  expect(textOf(times(200, (i) => finding(`apps/r${i}`, 'not-compared', null)))).toEqual([
    'not-compared: a check could not run',
    '  apps/r0, apps/r1, apps/r2, apps/r3, and 196 more: lacks a',
    '  -> Do it',
    '',
    'Findings in 200 of 200 HelmReleases.',
  ]);
});

test('the summary counts notes and the CRDs of no release apart', () => {
  const note = finding(undefined, 'orphaned', 'a.b', { isNote: true });
  expect(textOf([note]).at(-1)).toBe('No findings in 0 HelmReleases, and 1 note.');
  expect(textOf([note, finding(undefined, 'invalid', 'c.d')]).at(-1)).toBe(
    'Findings in 0 of 0 HelmReleases, and in 1 other CRD.',
  );
  expect(textOf([finding(undefined, 'failing', null)]).at(-1)).toBe(
    'Findings in 0 of 0 HelmReleases, and in the rest of the cluster.',
  );
});

test('every CRD is listed, and one command covers them all', () => {
  const old = (release, count) => times(count, (i) => finding(release, 'old-version', `c${i}.${release}`, MIGRATE));
  const findings = [...old('large', 100), ...old('small', 2)];
  const lines = textOf(findings);
  expect(lines.slice(-7)).toEqual([
    '  small',
    '    c0.small   lacks a',
    '    c1.small   lacks a',
    '  -> Do it:',
    `     migrate ${findings.map(({ crd }) => crd).join(' ')} && done`,
    '',
    'Findings in 2 of 2 HelmReleases.',
  ]);
  expect(lines.filter((line) => line.endsWith('lacks a'))).toHaveLength(102);
});

test('long text is wrapped at 80 columns, and a setting stays on one line', () => {
  const remedy = `${'word '.repeat(12)}crds.policy: CreateReplace`;
  const lines = textOf([finding('apps/a', 'invalid', 'a.b', { brief: 'word '.repeat(40), remedy })]);
  expect(lines.filter(({ length }) => length > 80)).toEqual([]);
  expect(lines).toContain('     crds.policy: CreateReplace');
});
