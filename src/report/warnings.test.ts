// A warning is short, and is said once. Each case is a series of plans for one release.
import { expect, test } from 'vitest';
import { intent } from '../../testing/facts.ts';
import { digestOf } from '../json.ts';
import { isUnreported } from './report.ts';
import {
  foughtOverReport,
  lastingReports,
  nativeSkipReport,
  otherKindsReport,
  refusedStepsReport,
} from './warnings.ts';
import { uninstallReports } from './uninstall.ts';

const NAMES = Array.from({ length: 21 }, (_, i) => `widget${i}s.monitoring.example.com`);
const [NAME] = NAMES;
const OBJECTS = ['shop/first', 'shop/second', 'shop/third'];
const loss = (path) => ({ kind: 'loss', loss: { path, cause: 'removed', count: 40, objects: OBJECTS, writers: [] } });
const COLOUR = loss('v1.spec.colour');
const SHAPE = loss('v1.spec.shape');
const STORED = { kind: 'stored-version', version: 'v1alpha1' };
const CONVERSION = { kind: 'conversion', message: 'the conversion webhook does not answer' };
const CLIENT = { version: 'v1beta1', manager: 'kubectl', count: 40, objects: OBJECTS };
const inGit = (...kustomizations) => ({ kind: 'version-in-git', version: 'v1beta1', to: 'v1', kustomizations });

const crd = (more, name = NAME) => ({
  name,
  live: { metadata: {}, diffToChart: {} },
  transition: 'forward',
  verdict: { action: 'unchanged' },
  owner: { kind: 'self' },
  changes: [],
  kept: [],
  keptForGit: [],
  accepted: [],
  ...more,
  leftBehind: { users: [], clients: [], lacking: [], ...more?.leftBehind },
});
const planOf = (more) => ({
  kind: 'steps',
  intent: intent(),
  crds: [],
  leftOut: [],
  renderFailures: [],
  excluded: [],
  ...more,
});
const reportsOf = (plan) => [...uninstallReports(plan), ...lastingReports(plan), ...otherKindsReport(plan, [])];
const FIELDS = ['spec.install.crds', 'spec.upgrade.crds'];
const needingSkip = (names, holds) => planOf({ needingNativeSkip: names.map((name) => ({ name, holds })) });
const OTHER_KINDS = { leftOut: [...'abcd'].map((name) => ({ name, kind: 'Role', status: 'other-kind' })) };
const excluded = (more) =>
  planOf({ excluded: NAMES.map((name) => ({ name, objects: { losses: [COLOUR.loss] }, ...more })) });
const all = (more) => reportsOf(planOf({ crds: NAMES.map((name) => crd(more, name)) }));
const skipped = (why) => ({ verdict: { action: 'skip', why } });
const changed = (kind) => ({ changes: NAMES.map((_, i) => ({ kind, path: `v1.spec.field${i}`, depth: 2 })) });
const OTHER = { owner: { kind: 'other', description: 'HelmRelease shop/other' } };
const unprotected = (names) =>
  planOf({ uninstall: { unprotected: names, inUse: { crd: NAME, object: 'shop/first' } } });
const kept = (...refusals) => planOf({ crds: [crd({ kept: refusals })] });
const held = (...refusals) => planOf({ crds: [crd({ verdict: { action: 'refuse', holds: true, refusals } })] });
const older = (names) =>
  planOf({ crds: names.map((name) => crd({ ...skipped('older'), ...changed('removed') }, name)) });

test.for([
  ['refused', all({ verdict: { action: 'refuse', holds: true, refusals: [COLOUR, SHAPE] } })],
  ['kept wide', all({ kept: [COLOUR, SHAPE] })],
  ['unchecked', all({ verdict: { action: 'unchecked', holds: true, failure: 'its objects cannot be listed' } })],
  ['outdated', all({ ...skipped('policy'), ...changed('added') })],
  ['owned elsewhere', all({ ...skipped('owner'), ...changed('added'), ...OTHER })],
  ['downgraded', all({ ...skipped('checked'), ...changed('removed'), ...OTHER, templated: true })],
  ['older', reportsOf(older(NAMES))],
  ['not post-rendered', all(skipped('post-renderer'))],
  ['looked up', all(skipped('lookup'))],
  ['being deleted', all(skipped('stuck'))],
  ['excluded', reportsOf(excluded())],
  ['unprotected', reportsOf(unprotected(NAMES))],
  ['left behind by a client', all({ leftBehind: { users: [], clients: [CLIENT], to: 'v1' } })],
  ['left behind by Git', all({ leftBehind: { users: [inGit('shop/a')], clients: [], to: 'v1' } })],
  ['contested', foughtOverReport(NAMES)],
  ['overwritten', nativeSkipReport(needingSkip(NAMES, true), FIELDS)],
  ['written anyway', nativeSkipReport(needingSkip(NAMES, false), FIELDS)],
  ['not written', refusedStepsReport(NAMES.map((name) => ({ name, message: 'the policy forbids this' })))],
])('21 CRDs that are %s get one warning, with at most three names and a count', ([, reports]) => {
  expect(reports).toHaveLength(1);
  const [{ message }] = reports;
  expect(message.length, message).toBeLessThan(400);
  expect(NAMES.filter((name) => message.includes(name)).length).toBeLessThanOrEqual(3);
  expect(message).toMatch(/\b(18|19|20) more/);
});

/** The messages that are said when these plans follow each other. */
function saidOf(plans, stored = []) {
  let said = stored;
  return plans.flatMap((plan) => {
    const reports = reportsOf(plan);
    const messages = reports.filter((entry) => isUnreported(entry, said)).map(({ message }) => message);
    said = reports.flatMap(({ causes }) => causes);
    return messages;
  });
}

test.for([
  ['CRDs come and go', [NAMES.slice(0, 20), NAMES, NAMES.slice(0, 2)].map(unprotected), /uninstall/, 1],
  [
    'other causes come and go',
    [kept(COLOUR), kept(COLOUR, STORED), kept(CONVERSION, COLOUR), kept(COLOUR)],
    /colour/,
    1,
  ],
  ['another field is freed', [kept(COLOUR, SHAPE), kept(COLOUR)], /colour/, 1],
  ['another field is used', [kept(COLOUR), kept(COLOUR, SHAPE)], /shape/, 1],
  ['the field is freed and used again', [kept(COLOUR), kept(), kept(COLOUR)], /colour/, 2],
  ['Kustomizations move', [inGit('a', 'b'), inGit('b')].map((use) => kept(use)), /v1beta1/, 1],
  ['Kustomizations that hold the release move', [inGit('a', 'b'), inGit('b')].map((use) => held(use)), /v1beta1/, 1],
  ['a Kustomization is added', [inGit('a'), inGit('a', 'b')].map((use) => kept(use)), /v1beta1/, 2],
  [
    'a Kustomization that holds the release is added',
    [inGit('a'), inGit('a', 'b')].map((use) => held(use)),
    /v1beta1/,
    2,
  ],
  ['fewer copies are older', [older(NAMES.slice(0, 3)), older(NAMES.slice(0, 2))], /older/, 1],
])('how often a warning is said while %s', ([, plans, pattern, times]) =>
  expect(saidOf(plans).filter((message) => pattern.test(message))).toHaveLength(times),
);

test.for([
  [[], 'it applies crds/ too, without these checks'],
  [[NAME, 'other'], `it would overwrite what flux-crds withholds (${NAME}, other)`],
])('native Skip is not asked for again after an earlier version has, with %j overwritten', ([overwritten, effect]) => {
  const former = `Set spec.upgrade.crds to Skip, as the component kustomize/releases does. helm-controller's own CRD handling is on, and ${effect}.`;
  const stored = digestOf(['CRDConfigInvalid', former, overwritten.length > 0]).slice(0, 8);
  const [found] = nativeSkipReport(needingSkip([NAME, 'other'], overwritten.length > 0), ['spec.upgrade.crds']);
  expect([isUnreported(found, []), isUnreported(found, [stored])]).toEqual([true, false]);
});

test('a hold names a cause for each way out that it offers', () => {
  const ofRelease = { kind: 'version-in-use', version: 'v1beta1', releases: ['shop/other'] };
  const refused = (refusals, name) => crd({ verdict: { action: 'refuse', holds: true, refusals } }, name);
  const crds = NAMES.map((name, i) => refused([inGit('shop/configs'), ...(i === 7 ? [ofRelease] : [])], name));
  const [{ message }] = reportsOf(planOf({ crds }));
  expect(message).toMatch(/shop\/configs.*widget7s.*HelmRelease shop\/other.*19 more CRDs.*upgrade those releases/);
});

test.for([
  [true, FIELDS, 0],
  [true, [], 1],
  [undefined, FIELDS, 1],
])(
  'if Flux applies other kinds (%s) and %j lack Skip, they get %i warnings',
  ([fluxAppliesOtherKinds, fields, count]) =>
    expect(otherKindsReport(planOf({ ...OTHER_KINDS, fluxAppliesOtherKinds }), fields)).toHaveLength(count),
);

const holding = (verdict, more = {}) =>
  planOf({ kind: 'hold', crds: [crd({ verdict: { holds: true, ...verdict }, ...more })] });
const refusing = (refusal, more = {}) => holding({ action: 'refuse', refusals: [refusal] }, more);
const retiring = (ahead, added?) => ({
  live: { metadata: {}, diffToChart: { retirement: { ahead, route: { to: 'v1', added } } } },
});
const REVERT = { transition: 'back' };
const OVERWRITTEN = { ...REVERT, overwrittenByFlux: true };
const UNCHECKED = { action: 'unchecked', failure: 'its objects cannot be listed' };

test.for([
  ['a stored version', refusing(STORED, retiring(true)), /crds.migrate.*run flux-crds migrate with/, /--to/],
  ['one that a revert drops', refusing(STORED, { ...REVERT, ...retiring(false) }), /migrate --to v1/, /crds.migrate:/],
  [
    'one with no way back',
    refusing(STORED, { ...REVERT, ...retiring(false, '{}') }),
    /another chart version/,
    /migrate/,
  ],
  [
    "one of another's templated CRD",
    refusing(STORED, { ...OTHER, templated: true }),
    /flux-crds migrate/,
    /crds.migrate:/,
  ],
  ['a loss that Flux would cause', refusing(COLOUR, OVERWRITTEN), /Ways out: set spec.install.crds/, /revert/],
  ['a loss in any case', refusing(COLOUR, { overwrittenByFlux: true }), /move that data/, /Skip/],
  ['a failed check', holding(UNCHECKED), /perhaps lose data, set crds.force: "2.0.0"/, /Skip/],
  ['one that only Flux makes necessary', holding(UNCHECKED, OVERWRITTEN), /to Skip/, /crds.force/],
  [
    'a refusal beside a hold',
    holding({ action: 'refuse', holds: false, refusals: [COLOUR] }),
    /No CRD was changed/,
    /goes on/,
  ],
  [
    'a validation that failed',
    planOf({ crds: [crd({ validity: { failure: 'it timed out' } })] }),
    /stricter/,
    /correct them/,
  ],
])('the warning on %s fits the case', ([, plan, said, notSaid]) => {
  const messages = reportsOf(plan).map(({ message }) => message);
  expect(messages).toEqual([expect.stringMatching(said)]);
  expect(messages[0]).not.toMatch(notSaid);
});

test('a field that the guard keeps is left to its warning', () => {
  expect(reportsOf(excluded({ guarded: true }))).toEqual([]);
  const keeping = (annotations) => {
    const planned = crd({ kept: [COLOUR], guarded: true });
    return planOf({ crds: [{ ...planned, live: { ...planned.live, metadata: { annotations } } }] });
  };
  expect(reportsOf(keeping({ 'flux-crds/kept-fields': 'spec.colour' }))).toEqual([]);
  // The sidecar itself has kept this field, so the guard has sent no warning.
  expect(reportsOf(keeping({}))).toMatchObject([{ reason: 'CRDChangeRefused' }]);
});

// The states are those from which released versions of the sidecar made their ids.
test.for([
  ['CRDUnprotected', NAMES, unprotected(NAMES)],
  ['CRDChangeRefused', [[NAME, ['v1.spec.colour']]], kept(COLOUR)],
  ['CRDChangeRefused', [[NAME, ['conversion', 'v1.spec.colour', STORED]]], kept(CONVERSION, COLOUR, STORED)],
  ['CRDsApplied', [`${NAME} (it has v1.spec.field0, v1.spec.field1, v1.spec.field2, and 18 more)`], older([NAME])],
  [
    'CRDChangeRisky',
    "The chart's crds/ holds objects that are not CRDs, and they are not applied: Role/a, Role/b, Role/c, Role/d.",
    planOf(OTHER_KINDS),
  ],
])('a %s that an earlier version has said is not repeated', ([reason, state, plan]) => {
  expect(saidOf([plan])).not.toEqual([]);
  expect(saidOf([plan, plan], [digestOf([reason, state, false]).slice(0, 8)])).toEqual([]);
});
