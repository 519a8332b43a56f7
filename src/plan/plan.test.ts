import { expect, test } from 'vitest';
import { helms, inUse, KEPT, origin, planFor, REPAIR, RETYPED, stamped } from '../../testing/facts.ts';
import { intentOf } from './intent.ts';

function inShort({ kind, needs, overwrittenByFlux, steps }) {
  if (kind === 'needs') return needs.map(({ crd, need }) => `need ${need} of ${crd}`);
  if (kind === 'hold') return ['hold', ...overwrittenByFlux];
  return steps.map((step) => `${step.patch?.labels ? 'adopt' : step.kind} ${step.name}${step.essential ? '!' : ''}`);
}

const a = (facts = {}) => ({ name: 'a', ...facts });
const b = (facts = {}) => ({ name: 'b', ...facts });
const IN_PLACE = { differs: { same: true, needed: false }, metadata: stamped('new') };
const NATIVE = { fluxAppliesCrds: true };
const owning = (metadata, excluded = false) => ({ owned: [{ metadata: { name: 'z', ...metadata }, excluded }] });
const unserved = (lacksBundle) => ({ ...IN_PLACE, live: { unserved: { lacksBundle, expectation: {} } } });

const BY_FLUX = { writtenByFlux: ['a'] };
const dropping = (loss = {}) =>
  a({ ...inUse(undefined, loss), differs: { mayLoseData: true, narrows: true }, rendered: { versions: [] } });
const EXCLUDED = { ...BY_FLUX, leftOut: [{ name: 'a', status: 'excluded' }] };

test.for([
  ['an upgrade', [a()], NATIVE, BY_FLUX, false],
  ['a new CRD', [a({ metadata: null })], NATIVE, BY_FLUX, false],
  ['a new CRD under Create', [a({ metadata: null })], { policy: 'Create' }, BY_FLUX, false],
  ['a new CRD under Skip', [a({ metadata: null })], { policy: 'Skip' }, BY_FLUX, true],
  ['an upgrade under Create', [a()], { ...NATIVE, policy: 'Create' }, BY_FLUX, true],
  ['an upgrade under Create that Flux leaves alone', [a()], { policy: 'Create' }, {}, false],
  ['an upgrade under Skip', [a()], { policy: 'Skip' }, BY_FLUX, true],
  ['the same CRD under Skip', [a(IN_PLACE)], { policy: 'Skip' }, BY_FLUX, false],
  ['an excluded CRD', [], {}, EXCLUDED, true],
  ['a field that the wide form would keep for Git', [dropping({ appliedByFlux: true })], NATIVE, BY_FLUX, true],
  ['a field that holds the release in any case', [dropping()], NATIVE, BY_FLUX, false],
])('whether native Skip is asked for with %s', ([, crds, intent, facts, isAskedFor]) => {
  expect(planFor(crds, intent, facts).needingNativeSkip).toEqual(isAskedFor ? ['a'] : []);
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
  ['a native policy that undoes nothing', [a()], NATIVE, {}, ['write a!']],
  ['one that overwrites what is withheld', [a()], { ...NATIVE, policy: 'Create' }, {}, ['hold', 'a']],
  ['or a wide CRD', [a({ wide: { isWidened: true } })], NATIVE, {}, ['hold', 'a']],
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
  ['a native policy and what is excluded', [], NATIVE, { leftOut: [{ name: 'x', status: 'excluded' }] }, ['hold', 'x']],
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
])('whether crds.exclude is a way out for %s', ([, crd, why, facts, excludable]) =>
  expect(planFor([a({ ...RETYPED, ...crd })], why, facts).crds).toMatchObject([{ excludable }]),
);
