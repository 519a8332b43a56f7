import { expect, test } from 'vitest';
import { BACK, helms, inUse, KEPT, origin, planFor, REPAIR, RETYPED, stamped } from '../../testing/facts.ts';
import { intentOf } from './intent.ts';
import { isLiftedByNativeSkip } from './native-skip.ts';
import { decide, isComplete } from './release/decision.ts';
import { isSafeToExclude } from './plan.ts';

function inShort({ kind, needs, steps }) {
  if (kind === 'needs') return needs.map(({ crd, need }) => `need ${need} of ${crd}`);
  if (kind === 'hold') return ['hold'];
  return steps.map((step) => `${step.patch?.labels ? 'adopt' : step.kind} ${step.name}${step.essential ? '!' : ''}`);
}

const a = (facts = {}) => ({ name: 'a', ...facts });
const b = (facts = {}) => ({ name: 'b', ...facts });
const IN_PLACE = { differs: { same: true, needed: false }, metadata: stamped('new') };
const NATIVE = { fluxAppliesCrds: true };
const owning = (metadata, excluded = false) => ({ owned: [{ metadata: { name: 'z', ...metadata }, excluded }] });
const unserved = (lacksBundle) => ({ ...IN_PLACE, live: { unserved: { lacksBundle, expectation: {} } } });

const dropping = (stored, more = {}) => ({
  stored,
  rendered: { versions: [] },
  ...more,
  differs: { mayLoseData: true, narrows: true, ...more.differs },
});
const [UNUSED, USED, IN_GIT] = [{ losses: [] }, inUse().stored, inUse(undefined, { appliedByFlux: true }).stored];
const OLDER = { differs: { older: true } };
const BY_HAND = { ...OLDER, metadata: {} };
const OWNER = { exists: true, ships: true };
const SHARED = { metadata: { labels: origin('other') }, otherOwner: OWNER, sharers: [] };
const GUARDED = { guarded: true };
const KEPT_BY_GUARD = { labels: origin(), annotations: { 'flux-crds/kept-fields': 'spec.colour' } };
const EXCLUDED = { templated: true, excluded: true, appliedBy: 'helm' };
const REMOVES_STORED = { differs: { older: true, storedVersionsRemoved: ['v2'] } };

/** What becomes of the release and of its CRD `a`, and how native Skip comes up. */
function underFluxCrdHandling(crd, why) {
  const leftOut = crd && !crd.excluded ? [] : [{ name: 'a', status: 'excluded' }];
  const plan = planFor(crd ? [a(crd)] : [], { ...NATIVE, ...why }, { writtenByFlux: ['a'], leftOut });
  const words = [
    plan.kind === 'hold' ? 'hold' : 'pass',
    plan.steps.some(({ kind }) => kind === 'write') && 'write',
    plan.needingNativeSkip.length > 0 && 'ask',
    plan.crds.some((planned) => isLiftedByNativeSkip(planned, plan.intent)) && 'offer',
  ];
  return words.filter(Boolean).join(' ');
}

// `ask` is a warning that asks for native Skip, and `offer` is a refusal that has it among its ways out.
test.for([
  ['an upgrade', {}, {}, 'pass write'],
  ['one that drops an unused field', dropping(UNUSED), {}, 'pass write'],
  ['one that drops a field in use', dropping(USED, GUARDED), {}, 'hold'],
  ['one that drops a field in Git', dropping(IN_GIT), {}, 'hold offer'],
  ['the same, which the guard keeps', dropping(IN_GIT, GUARDED), {}, 'pass'],
  ["one that drops a field of the chart's own object", dropping(inUse('own-objects').stored), {}, 'pass write'],
  ['the same, which the guard keeps', dropping(inUse('own-objects').stored, GUARDED), {}, 'pass'],
  [
    'one that drops a field in use, after a replace has taken our stamp off a CRD with a kept field',
    dropping(USED, { ...OLDER, ...GUARDED, metadata: KEPT_BY_GUARD }),
    {},
    'hold',
  ],
  ['the same, without the gate', dropping(IN_GIT), { fluxAppliesCrds: false }, 'pass write ask'],
  ['a refusal that no gate enforces', dropping(USED), { fluxAppliesCrds: false }, 'hold ask'],
  ['a new CRD', { metadata: null }, {}, 'pass write'],
  ['a new CRD under Create', { metadata: null }, { policy: 'Create' }, 'pass write'],
  ['a new CRD under Skip', { metadata: null }, { policy: 'Skip', fluxAppliesCrds: false }, 'pass ask'],
  ['an upgrade under Create', {}, { policy: 'Create' }, 'hold ask'],
  ['the same, while Helm has nothing to do', {}, { ...REPAIR, policy: 'Create' }, 'pass ask'],
  ['an upgrade under Skip', {}, { policy: 'Skip', fluxAppliesCrds: false }, 'pass ask'],
  ['the same CRD under Skip', IN_PLACE, { policy: 'Skip', fluxAppliesCrds: false }, 'pass'],
  ['an excluded CRD that differs', EXCLUDED, {}, 'hold ask'],
  ['one that is the same', { ...EXCLUDED, ...IN_PLACE }, {}, 'pass'],
  ['one that is missing', { ...EXCLUDED, metadata: null }, {}, 'pass ask'],
  ['one that cannot be read', undefined, {}, 'hold ask'],
  ['one of a release that Helm has deployed', undefined, REPAIR, 'pass'],
  ['a revert of an unused field', dropping(UNUSED, OLDER), BACK, 'pass'],
  ['a revert of a field in use', dropping(USED, OLDER), BACK, 'hold offer'],
  ['the same, which the guard keeps', dropping(USED, { ...OLDER, ...GUARDED }), BACK, 'pass'],
  ['the same, if the copy also adds a field', dropping(USED, GUARDED), BACK, 'pass'],
  ['a revert that cannot be checked', dropping({ failure: 'no' }, OLDER), BACK, 'hold offer'],
  ['a revert of a stored version', dropping(UNUSED, { ...REMOVES_STORED, ...GUARDED }), BACK, 'hold offer'],
  ['a CRD upgraded by hand', dropping(UNUSED, BY_HAND), {}, 'pass ask'],
  ['one whose new field is in use', dropping(USED, BY_HAND), {}, 'hold offer'],
  ['the same, which the guard keeps', dropping(USED, { ...BY_HAND, ...GUARDED }), {}, 'pass ask'],
  ['one whose type goes back', { ...SHARED, ...RETYPED, ...GUARDED }, {}, 'hold offer'],
  ['a shared CRD to which the copy adds', SHARED, {}, 'pass'],
  ['one from which it takes an unused field', dropping(UNUSED, SHARED), {}, 'pass ask'],
  ['a field in use', dropping(USED, SHARED), {}, 'hold offer'],
  ['the same, which the guard keeps', dropping(USED, { ...SHARED, ...GUARDED }), {}, 'pass ask'],
])("under helm-controller's own CRD handling, %s", ([, crd, why, expected]) =>
  expect(underFluxCrdHandling(crd, why)).toBe(expected),
);

test('a plan that finds a migration running does not end the earlier warnings', () => {
  const migration = { running: { crd: 'a', from: ['v1alpha1'] }, first: false };
  const narrowing = { kind: 'narrowing', newVersion: false };
  expect(isComplete(decide(planFor([a()], narrowing)))).toBe(true);
  expect(isComplete(decide(planFor([a({ migration })], narrowing)))).toBe(false);
});

test('an excluded CRD holds the release if any of its copies differs, and that hold is checked again', () => {
  const facts = { writtenByFlux: ['a'], leftOut: [{ name: 'a', status: 'excluded' }] };
  const plan = planFor([a({ ...EXCLUDED, ...IN_PLACE }), a(EXCLUDED)], NATIVE, facts);
  expect(decide(plan)).toMatchObject({ kind: 'hold', volatile: true });
});

// A step that ends in ! holds the release if the cluster refuses it.
test.for([
  ['nothing to do', [a(IN_PLACE)], {}, {}, []],
  [
    'the needs of all CRDs',
    [a({ dryRun: undefined }), b({ differs: { mayLoseData: true } })],
    {},
    {},
    ['need dry-run of a', 'need objects of b'],
  ],
  ['a hold stops every write', [a(), b(inUse())], {}, {}, ['hold']],
  ['a refused repair stops none', [a(), b({ ...RETYPED, metadata: stamped('new') })], {}, {}, ['write a!']],
  ['a repair is not essential', [a({ metadata: stamped('new') })], REPAIR, {}, ['write a']],
  ['nor are our marks', [a({ ...IN_PLACE, metadata: {} })], {}, {}, ['write a']],
  ['unless Helm would delete the CRD', [a({ ...IN_PLACE, metadata: helms() })], {}, {}, ['write a!']],
  ['an older copy is adopted without a write', [a({ differs: { older: true }, metadata: {} })], {}, {}, ['adopt a']],
  ['Create protects what it does not upgrade', [a({ metadata: {} })], { policy: 'Create' }, {}, ['mark a']],
  ['Skip touches nothing', [a({ metadata: {} })], { policy: 'Skip' }, owning({}), []],
  ['an unshipped CRD that Helm may still render', [], {}, owning(helms()), ['mark z']],
  ['one that Helm is about to delete', [], {}, { ...owning(helms()), rendered: true }, ['mark z!']],
  [
    'one that has become a hook',
    [{ name: 'z', ...IN_PLACE, templated: true, appliedBy: 'hook', metadata: helms() }],
    {},
    { ...owning(helms()), rendered: true },
    ['mark z!'],
  ],
  ['one that is kept', [], {}, owning({ annotations: KEPT }), []],
  ['one that is excluded', [], {}, owning({}, true), []],
  [
    "another's CRD that a template looks up",
    [a({ templated: true, lookedUp: true, metadata: { labels: { ...origin(), 'olm.managed': '' } } })],
    {},
    {},
    [],
  ],
  ['a CRD that is not yet served', [a(unserved(false))], {}, {}, ['await a!']],
  ['one that waits for its injector', [a(unserved(true))], {}, {}, []],
  ['a reinstall that deletes objects', [], {}, { uninstall: { reinstall: 'name', inUse: {} } }, ['hold']],
  ['one that cannot be checked', [], {}, { uninstall: { reinstall: 'name', failure: {} } }, ['hold']],
  ['one that deletes none', [], {}, { uninstall: { reinstall: 'name' } }, []],
  ['one that is forced', [], { lossAccepted: true }, { uninstall: { reinstall: 'name', inUse: {} } }, []],
  ['a remediation that deletes objects', [], {}, { remediation: { inUse: {} } }, ['hold']],
  ['a remediation that cannot be checked', [], {}, { remediation: { failure: {} } }, ['hold']],
  ['a remediation that deletes none', [], {}, { remediation: {} }, []],
  ['a remediation that is forced', [], { lossAccepted: true }, { remediation: { inUse: {} } }, []],
  [
    'an excluded CRD that loses data',
    [a({ ...inUse(), templated: true, excluded: true, appliedBy: 'helm' })],
    {},
    {},
    [],
  ],
])('%s', ([, crds, why, facts, expected]) => expect(inShort(planFor(crds, why, facts))).toEqual(expected));

test.for([
  [{ version: 'new' }, 'install', true],
  [{ version: 'new', hasHistory: true }, 'upgrade', true],
  [{ version: 'deployed', hasHistory: true, atRest: true }, 'upgrade', false],
  [{ version: 'back', hasHistory: true }, 'going-back', false],
  [{ version: 'deployed', hasHistory: true, deployed: true }, 'repair', false],
  [{ version: 'deployed', hasHistory: true, deployed: true, atRest: true }, 'narrowing', false],
])('%j is the intent %s', ([progress, kind, newVersion]) =>
  expect(intentOf({ ...progress, latestRevision: 4 }, {})).toEqual({
    kind,
    newVersion,
    revision: progress.deployed ? 4 : 5,
  }),
);

test.for([
  ['a CRD from crds/', {}, {}, {}, true],
  ['a templated one', { templated: true, metadata: helms() }, {}, {}, false],
  ['one that a template has too', {}, {}, { leftOut: [{ name: 'a', status: 'hook', templated: true }] }, false],
  ['one that a hook Job may apply', { rendered: { hookMayWriteCrds: true, versions: [] } }, {}, {}, false],
  ['one that a native policy applies', {}, NATIVE, {}, false],
  ["one that leaves Helm's manifest", { metadata: helms() }, {}, {}, false],
])('whether crds.exclude is a way out for %s', ([, crd, why, facts, excludable]) => {
  const plan = planFor([a({ ...RETYPED, ...crd })], why, facts);
  expect(plan.crds.map((planned) => isSafeToExclude(planned, plan))).toEqual([excludable]);
});
