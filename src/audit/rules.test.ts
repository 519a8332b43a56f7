import { expect, test } from 'vitest';
import { describeFindings } from '../report/audit.ts';
import { findingsOf } from './rules.ts';

const NAME = 'widgets.example.com';
const change = (kind, path, depth = 2) => ({ kind, path, depth });
const COLOR = { changes: [change('added', 'v1.spec.color')] };
const ABSENT = { planned: { exists: false }, live: null };
const OTHERS = { owner: { kind: 'other', description: 'HelmRelease apps/b' } };

/** A release that ships one CRD, which is sound unless told otherwise. */
function audited({ name = 'a', gaps = [], chart = {}, planned = {}, live = {}, ...crd } = {}) {
  const crds = [
    {
      name: NAME,
      templated: false,
      planned: planned && { exists: true, changes: [], owner: { kind: 'self' }, ...planned },
      live: live ? { uid: '1', storage: 'v1', storedVersions: ['v1'], ...live } : undefined,
      ...crd,
    },
  ];
  const defaults = { name: 'app', version: '1.1.0', cluster: 'local', deployed: true, guarded: false };
  return { release: `apps/${name}`, gaps, chart: chart && { ...defaults, crds, ...chart } };
}

const kindsOf = (...releases) => findingsOf(releases.map(audited)).map(({ findings }) => findings.map((f) => f.kind));

test.for([
  ['the same CRD', {}, []],
  ['a live CRD that has more', { planned: { changes: [change('removed', 'v1.spec.old')] } }, []],
  [
    'other rules and defaults',
    { planned: { changes: ['tightened', 'relaxed', 'default', 'declared'].map((kind) => change(kind, 'v1.spec.a')) } },
    [],
  ],
  ['a copy that is not known', { planned: null, live: null }, []],
  ['an owner that is no HelmRelease', { planned: OTHERS }, []],
  ['a field that is lacking', { planned: COLOR }, ['outdated']],
  ['a version that is lacking', { planned: { changes: [change('added', 'v2', 0)] } }, ['outdated']],
  ['no live CRD', ABSENT, ['missing']],
  ['an object that an uninstall would delete', { templated: true, endangered: 'shop/first' }, ['unprotected']],
  ['an old stored version', { live: { storedVersions: ['v1beta1', 'v1'] } }, ['old-version']],
  ['nothing read', { chart: null, gaps: [{ cause: 'no-chart' }] }, ['not-compared']],
  [
    'several faults, the gravest first',
    { planned: COLOR, endangered: 'a/b', live: { storedVersions: ['v0', 'v1'] }, gaps: [{ cause: 'no-chart' }] },
    ['unprotected', 'outdated', 'old-version', 'not-compared'],
  ],
])('one release with %s', ([, release, kinds]) => {
  expect(kindsOf(release)).toEqual([kinds]);
});

const remote = { chart: { cluster: 'https://remote' } };
const labelled = { planned: OTHERS, live: { origin: 'apps/b' } };
test.for([
  ['one CRD', {}, {}, [['shared'], ['shared']]],
  ['one CRD that is absent', ABSENT, ABSENT, Array(2).fill(['missing', 'shared'])],
  ['two clusters', {}, { ...remote, live: { uid: '2' } }, [[], []]],
  ['two clusters that both lack it', ABSENT, { ...ABSENT, ...remote }, [['missing'], ['missing']]],
  ['two names for one cluster', {}, remote, [['shared'], ['shared']]],
  ['an owner that no longer ships it', labelled, { chart: { crds: [] } }, [[], []]],
  [
    'an owner that is not read',
    labelled,
    { chart: null, gaps: [{ cause: 'no-chart' }] },
    [['shared'], ['not-compared']],
  ],
])('two releases and %s', ([, a, b, kinds]) => {
  expect(kindsOf(a, { ...b, name: 'b' })).toEqual(kinds);
});

const gap = (cause, more = {}) => ({ gaps: [{ cause, message: 'it broke', ...more }] });
const MOVED = { deployed: 'app 1.0.0', inSource: 'app 2.0.0' };
test.for([
  [{ planned: COLOR }, 'behind chart app 1.1.0, and lacks v1.spec.color', 'crds.policy: CreateReplace'],
  [{ planned: COLOR, chart: { guarded: true } }, 'lacks', 'flux-crds plan --release apps/a'],
  [{ planned: COLOR, templated: true }, 'lacks', 'flux reconcile helmrelease a -n apps --force'],
  [{ planned: { ...COLOR, ...OTHERS } }, 'lacks', 'through HelmRelease apps/b'],
  [ABSENT, 'Chart app 1.1.0 has this CRD', 'crds.policy: CreateReplace'],
  [{ ...ABSENT, chart: { deployed: false } }, 'has this CRD', 'not installed'],
  [labelled, 'also shipped by HelmRelease apps/b', 'crds.exclude'],
  [{ ...labelled, templated: true }, 'also shipped', /values$/],
  [{ endangered: 'shop/first' }, 'such as shop/first', 'kustomize/keep-crds'],
  [{ live: { storedVersions: ['v0', 'v1'] } }, 'lists v0 beside', /crds.migrate: "true".*flux-crds migrate$/],
  [gap('timeout', { seconds: 5 }), 'within 5 s', '--timeout'],
  [gap('no-artifact', { source: 'HelmChart/apps/a' }), 'HelmChart/apps/a has no artifact', 'flux get sources'],
  [gap('moved', { ...MOVED, hasRecord: true }), "subcharts' CRDs", /^Run it again/],
  [gap('moved', { ...MOVED, hasRecord: false }), 'app 2.0.0, so its CRDs', "Helm's Secrets"],
  [gap('download'), 'it broke', '--source-addr'],
  [gap('values'), 'it broke', 'valuesFrom'],
  [gap('values', { forbidden: true }), 'may not read its valuesFrom', 'permissions'],
  [gap('render'), 'templated CRDs are not compared: it broke', "Helm's Secrets"],
  [gap('objects'), 'cannot be listed: it broke', 'conversion webhook'],
  [gap('objects', { forbidden: true }), 'may not list its objects', 'permissions'],
  [gap('error', { forbidden: true }), 'it broke', 'permissions'],
])('the problem and the remedy of %j', ([release, problem, remedy]) => {
  const [{ findings }] = findingsOf([audited(release)]).map(describeFindings);
  expect(findings).toHaveLength(1);
  expect(findings[0].problem).toContain(problem);
  expect(findings[0].remedy).toMatch(remedy);
});
