// One table for each rule, through the real lists, so that their order is tested too.
import { describe, expect, test } from 'vitest';
import { answered, BACK, helms, intent, inUse, origin, REPAIR, RETYPED, stamped } from '../../testing/facts.ts';
import { judge } from './judge.ts';

function inShort(facts, why) {
  const { need, verdict } = judge(intent(why), answered(facts, why));
  if (need) return `need ${need}`;
  const { action, drift, holds, refusals = [] } = verdict;
  return [action, verdict.why, ...refusals.map(({ kind }) => kind), drift && 'drift', holds && 'holds']
    .filter(Boolean)
    .join(' ');
}

const MISSING = { metadata: null };
const SAME = { differs: { same: true, needed: false } };
const OLDER = { differs: { older: true } };
const TEMPLATED = { templated: true, metadata: helms() };
const OTHERS = { metadata: { labels: origin('other') } };
const OWNER = { exists: true, excludes: false, ships: true };
const SHARED = { ...OTHERS, otherOwner: OWNER, sharers: [] };
const NOTED = { metadata: { ...OTHERS.metadata, annotations: { 'flux-crds/shared-with': 'shop/app' } } };
const OUR_SCHEMAS = { managedFields: [{ manager: 'flux-crds', fieldsV1: { 'f:spec': { 'f:versions': {} } } }] };
const UNINSTALLING = { templatesLeftToHelm: true, helmIsUninstalling: true };
const GUARDED = { ...TEMPLATED, guarded: true };
const IN_GIT = { appliedByFlux: true };
const REJECTED = { dryRun: { rejection: 'denied' } };
const [CREATE, SKIP, FORCED, HELMS] = [
  { policy: 'Create' },
  { policy: 'Skip' },
  { lossAccepted: true },
  { templatesLeftToHelm: true },
];

const tables = {
  'no rule objects': [
    ['a missing CRD', MISSING, {}, 'create'],
    ['a deleted one', { ...MISSING, wasCurrent: true }, REPAIR, 'create drift'],
    ['a new copy', {}, {}, 'upgrade'],
    ['an edited one', { metadata: stamped('new') }, REPAIR, 'upgrade drift'],
    ['one that was replaced without our marks', { metadata: {}, wasCurrent: true }, REPAIR, 'upgrade drift'],
    ['an equal one without our marks', { ...SAME, metadata: {} }, {}, 'relabel'],
    ['a templated one', TEMPLATED, {}, 'upgrade'],
  ],
  terminating: [
    ['for a while', { metadata: { deletionTimestamp: 'then' }, live: { stuck: true } }, {}, 'skip stuck'],
    ['in crds/', { metadata: { deletionTimestamp: 'now' } }, {}, 'skip terminating'],
    ['templated', { ...TEMPLATED, ...inUse(), metadata: { deletionTimestamp: 'now' } }, {}, 'skip terminating'],
  ],
  otherOwner: [
    ['an add-on', { metadata: { labels: { 'olm.managed': 'true' } } }, {}, 'skip owner'],
    [
      'a mark that the chart ships',
      { metadata: { labels: { 'olm.managed': 'x' } }, copy: { digest: 'new', labels: { 'olm.managed': 'x' } } },
      {},
      'upgrade',
    ],
    [
      'another Helm release',
      { metadata: { annotations: helms('other').annotations }, ownersGone: { Helm: false } },
      {},
      'skip owner',
    ],
    ['a HelmRelease, unread', OTHERS, {}, 'need other-owner'],
    ['its chart, unread', { ...OTHERS, otherOwner: { exists: true } }, {}, 'need other-owner-chart'],
    [
      'its chart, which an equal copy does without',
      { ...NOTED, ...SAME, otherOwner: { exists: true } },
      {},
      'skip owner',
    ],
    ['one that ships it, with its sharers unread', { ...OTHERS, otherOwner: OWNER }, {}, 'need sharers'],
    ['one that no longer does', { ...OTHERS, otherOwner: { ...OWNER, ships: false } }, {}, 'upgrade'],
    ['one that is gone', { ...OTHERS, otherOwner: { exists: false } }, {}, 'upgrade'],
    ['one that excludes it', { ...OTHERS, otherOwner: { ...OWNER, excludes: true } }, {}, 'upgrade'],
    ['and yet templates it', { metadata: helms('other'), otherOwner: { ...OWNER, excludes: true } }, {}, 'skip owner'],
    ['a copy that adds a field', SHARED, {}, 'upgrade'],
    ['one that adds nothing, and is not noted yet', { ...SHARED, wide: { same: true } }, {}, 'relabel'],
    ['one that adds nothing, and is noted', { ...SHARED, ...NOTED, wide: { same: true } }, {}, 'skip owner'],
    ['one whose addition was taken out', { ...SHARED, ...NOTED, wasCurrent: true }, {}, 'upgrade drift'],
    ['one whose addition is taken out again and again', { ...SHARED, contested: true }, {}, 'skip contested'],
    ['one under Create', SHARED, CREATE, 'skip owner'],
    ['one that is templated', { ...SHARED, templated: true }, {}, 'skip owner'],
    ['one of a templated CRD', { ...SHARED, metadata: helms('other') }, {}, 'skip owner'],
    ['one that is rejected', { ...SHARED, ...REJECTED }, {}, 'skip owner'],
    ['forced by both', { ...SHARED, ...NOTED, ...SAME, otherOwner: { ...OWNER, forces: true } }, FORCED, 'skip owner'],
    ['forced', { ...OTHERS, otherOwner: OWNER }, FORCED, 'upgrade'],
    ['forced under Create', { ...OTHERS, otherOwner: OWNER }, { ...FORCED, ...CREATE }, 'skip owner'],
    ["another's, in a plan for a chart", OTHERS, { asOwner: true }, 'need other-owner'],
  ],
  reportOnly: [
    ['a missing CRD', MISSING, SKIP, 'skip policy'],
    ['a templated loss', { ...TEMPLATED, ...inUse() }, SKIP, 'skip policy'],
  ],
  createOnly: [
    ['a missing CRD', MISSING, CREATE, 'create'],
    ['a stale one', inUse(), CREATE, 'skip policy'],
    ['a templated loss, which Helm would cause', { ...TEMPLATED, ...inUse() }, CREATE, 'refuse loss holds'],
  ],
  unchanged: [
    ['the same copy', { ...SAME, metadata: stamped('new'), wide: null }, {}, 'unchanged'],
    [
      'templated, with a label for Helm to add',
      { ...TEMPLATED, ...SAME, copy: { labels: { v: '2' } } },
      {},
      'unchanged',
    ],
  ],
  olderCopy: [
    ['a forward upgrade', OLDER, {}, 'upgrade'],
    ['an adoption', { ...OLDER, metadata: {} }, {}, 'skip older'],
    ['another chart', { ...OLDER, metadata: stamped('old', 'other@1.0.0') }, {}, 'skip older'],
    ['a step back', OLDER, BACK, 'skip older'],
    ['a revert after a failure', { ...OLDER, live: { fromLaterChart: true } }, REPAIR, 'skip older'],
    ['a repair', { ...OLDER, metadata: stamped('new') }, REPAIR, 'skip older'],
    [
      'our own wide form of this copy',
      { ...OLDER, metadata: { ...stamped('new'), ...OUR_SCHEMAS } },
      REPAIR,
      'unchanged',
    ],
    ['our write of a later copy', { ...OLDER, metadata: { ...stamped(), ...OUR_SCHEMAS } }, BACK, 'skip older'],
    ['a forced step back', OLDER, { ...BACK, ...FORCED }, 'upgrade'],
  ],
  contested: [
    ['an edit', { contested: true }, REPAIR, 'skip contested'],
    ['a deletion', { ...MISSING, contested: true }, REPAIR, 'skip contested'],
  ],
  dataLoss: [
    ['objects unread', { differs: { mayLoseData: true } }, {}, 'need objects'],
    ['none in the way', { differs: { mayLoseData: true }, stored: { losses: [] } }, {}, 'upgrade'],
    ['a value', inUse(), {}, 'refuse loss holds'],
    ['an exempt one', inUse('status'), {}, 'upgrade'],
    ['a forced one', inUse(), FORCED, 'upgrade'],
    ['one that Flux applies', inUse(undefined, IN_GIT), {}, 'upgrade'],
    ['one that Flux applies, templated', { ...TEMPLATED, ...inUse(undefined, IN_GIT) }, {}, 'refuse loss holds'],
    ['one that Flux applies, retyped', inUse(undefined, { ...IN_GIT, cause: 'retyped' }), {}, 'refuse loss holds'],
    [
      'one that Flux applies, where the wide form is rejected',
      { ...inUse(undefined, IN_GIT), wideRejected: true },
      {},
      'refuse loss holds',
    ],
    ['a step back, which keeps the field', inUse(), BACK, 'upgrade'],
    ['a templated step back', { ...TEMPLATED, ...inUse() }, BACK, 'refuse loss holds'],
    ['a repair beside an upgrade', { ...RETYPED, metadata: stamped('new') }, {}, 'refuse loss'],
    [
      'a second try of a failed upgrade',
      { ...inUse(), metadata: stamped('new+wide'), live: { awaitsSuccess: true } },
      {},
      'refuse loss holds',
    ],
    [
      'a later chart with the same CRD',
      { ...inUse(), metadata: stamped('new+wide'), wide: { same: true, isWidened: true } },
      {},
      'unchanged',
    ],
    ['a check that fails', { ...inUse(), stored: { failure: 'no' } }, {}, 'unchecked holds'],
    [
      'nothing served',
      { differs: { leavesNoneServed: true }, stored: { losses: [], exist: true } },
      {},
      'refuse none-served holds',
    ],
  ],
  lookedUp: [
    ['a fuller live CRD', { ...TEMPLATED, ...inUse(), lookedUp: true }, {}, 'skip lookup'],
    ['an equal one', { ...TEMPLATED, ...SAME, metadata: {}, lookedUp: true }, {}, 'unchanged'],
    ['none, as our render assumed', { ...TEMPLATED, ...MISSING, lookedUp: true }, {}, 'create'],
  ],
  uninstalling: [
    ['a CRD that Helm has deleted', { ...TEMPLATED, ...MISSING, wasTerminating: true }, UNINSTALLING, 'skip helm'],
    ['one that it is deleting', { ...TEMPLATED, metadata: { deletionTimestamp: 'now' } }, UNINSTALLING, 'skip helm'],
    ['one from crds/, which Helm never deletes', MISSING, UNINSTALLING, 'create'],
  ],
  excluded: [
    ['objects unread', { ...TEMPLATED, excluded: true, differs: { mayLoseData: true } }, {}, 'need objects'],
    ['a loss', { ...TEMPLATED, excluded: true, ...inUse() }, {}, 'skip checked'],
    ['a stricter rule', { ...TEMPLATED, excluded: true, differs: { stricter: true } }, {}, 'skip checked'],
  ],
  appliedByHelm: [
    ['drift', { ...TEMPLATED, ...inUse() }, HELMS, 'skip helm'],
    ['a deletion', { ...TEMPLATED, ...MISSING }, HELMS, 'skip helm'],
    ['a deletion that began before Helm ran', { ...TEMPLATED, ...MISSING, wasTerminating: true }, HELMS, 'create'],
  ],
  leftToHelm: [
    [
      'one that Helm took for applied',
      { ...TEMPLATED, ...MISSING, wasTerminating: true },
      { ...HELMS, servesTemplates: false },
      'create',
    ],
    ['a new CRD', { ...TEMPLATED, ...MISSING }, { servesTemplates: false }, 'skip checked'],
    ['a loss', { ...TEMPLATED, ...inUse() }, { servesTemplates: false }, 'refuse loss holds'],
    ['a hook', { ...TEMPLATED, appliedBy: 'hook' }, {}, 'skip checked'],
  ],
  'the guard': [
    ['keeps a value that Flux applies', { ...GUARDED, ...inUse(undefined, IN_GIT) }, {}, 'upgrade'],
    ['keeps a value in a step back', { ...GUARDED, ...inUse() }, BACK, 'upgrade'],
    ['cannot keep a value from a new operator', { ...GUARDED, ...inUse() }, {}, 'refuse loss holds'],
    ['cannot keep a type', { ...GUARDED, ...RETYPED }, BACK, 'refuse loss holds'],
  ],
  postRenderer: [
    ['no loss', { ...TEMPLATED, postRendered: true }, {}, 'skip post-renderer'],
    ['a loss', { ...TEMPLATED, ...inUse(), postRendered: true }, {}, 'refuse loss holds'],
  ],
  placeholderBundle: [
    ['a new templated CRD', { ...TEMPLATED, ...MISSING, placeholderBundle: true }, {}, 'skip bundle'],
    [
      'one that awaits its bundle',
      { ...TEMPLATED, placeholderBundle: true, live: { unserved: {} } },
      {},
      'skip bundle',
    ],
    ['an established one', { ...TEMPLATED, placeholderBundle: true }, {}, 'upgrade'],
    ['one from crds/', { ...MISSING, placeholderBundle: true }, {}, 'create'],
  ],
  dryRun: [
    ['nothing to send', { wide: null }, {}, 'need content'],
    ['not yet asked', { dryRun: undefined }, {}, 'need dry-run'],
    [
      'a difference that the server drops',
      { metadata: stamped('new'), dryRun: { changesSpec: false } },
      {},
      'unchanged',
    ],
    ['a rejected new field', REJECTED, {}, 'refuse rejected holds'],
    ['a rejected new CRD', { ...REJECTED, ...MISSING }, {}, 'refuse rejected holds'],
    ['a rejected annotation', { ...REJECTED, ...SAME }, {}, 'refuse rejected'],
    ['a rejected repair', { ...REJECTED, metadata: stamped('new') }, {}, 'refuse rejected'],
    ['a rejected repair of a deletion', { ...REJECTED, ...MISSING }, REPAIR, 'refuse rejected'],
  ],
};

describe.for(Object.keys(tables))('%s', (rule) => {
  test.for(tables[rule])('%s', ([, facts, why, verdict]) => expect(inShort(facts, why)).toBe(verdict));
});
