import { expect, test } from 'vitest';
import { inventoryOf } from '../inventory/deployers.ts';
import { describeFinding, FINDING_KINDS, messageOfFinding } from '../report/audit.ts';
import { releaseAsDeployer } from '../observe/audit/owners.ts';
import { findingsOf } from './rules.ts';
import { CRD_STATES, statusesOf } from './states.ts';

const NAME = 'widgets.example.com';
const COLOR = { lacks: [{ kind: 'added', path: 'v1.spec.color', depth: 2 }] };
const ABSENT = { live: null };
const TEMPLATED = { via: 'template', deletes: true };
const GUARDED = { annotations: { 'crds.policy': 'CreateReplace' } };
const labelsOf = (name, group = 'helm') => ({
  [`${group}.toolkit.fluxcd.io/name`]: name,
  [`${group}.toolkit.fluxcd.io/namespace`]: 'apps',
});
const objectsFrom = (...creators) => ({
  objects: { count: 1, groups: [{ creators, objects: ['shop/first'], helmVersions: ['v1beta1'] }] },
});
const denial = (what) => ({ forbidden: true, message: `User "o'neil" cannot ${what}` });

/** A cluster with one live CRD, and releases that each ship it. Everything is sound unless told otherwise. */
function clusterOf(given, { labels, annotations, live = {}, appliers = [], failedApplies = [], ...ofCrd } = {}) {
  const metadata = { uid: '1', labels, annotations };
  const crd = {
    name: NAME,
    group: 'example.com',
    names: { kind: 'Widget' },
    metadata,
    served: ['v1'],
    storage: 'v1',
    stored: ['v1'],
    ...live,
  };
  const releases = given.map(({ name = 'a', annotations, spec = {}, status, chart = {}, copy = {}, ...more }) => ({
    release: `apps/${name}`,
    helmRelease: { metadata: { namespace: 'apps', name, annotations }, spec, status },
    gaps: [],
    chart: chart && {
      ...{ name: 'app', version: '1.1.0', cluster: 'local', deployed: true, isComplete: true },
      crds: copy ? [{ name: NAME, via: 'crds', deletes: false, lacks: [], live: crd, ...copy }] : [],
      ...chart,
    },
    ...more,
  }));
  const exists = given.every(({ copy }) => copy?.live !== null);
  const deployers = [...releases.map(releaseAsDeployer), ...appliers];
  const sound = { objects: { count: 0, groups: [] }, violations: [], gaps: [] };
  const crds = inventoryOf(exists ? [crd] : [], deployers, () => true).map((entry) => ({
    ...entry,
    ...sound,
    ...ofCrd,
  }));
  return { releases, otherReleases: [], crds, failedApplies, gaps: [] };
}

const summaryOf = ({ release, kind }) => `${release?.release.replace('apps/', '') ?? '-'} ${kind}`;
const applier = (deletes) => ({
  ...{ kind: 'Kustomization', namespace: 'apps', name: 'crds', isComplete: true },
  shipments: new Map([['1', { via: 'manifest', deletes }]]),
});
const PRUNED = { appliers: [applier(true)], labels: labelsOf('crds', 'kustomize') };
const failed = (kind, more = {}) => ({
  failedApplies: [
    {
      deployer: { kind, namespace: 'apps', name: 'a' },
      crd: NAME,
      apiVersion: 'example.com/v2',
      kind: 'Widget',
      field: '',
      ...more,
    },
  ],
});
const OLD = { live: { stored: ['v0', 'v1'] } };
const UNREAD = { chart: null, gaps: [{ cause: 'no-chart' }] };
const REMOTE = { chart: { cluster: 'https://remote' }, spec: { kubeConfig: {} } };
const NO_RECORD = { recordGap: { cause: 'record', ...denial('get resource "secrets" in API group ""') } };

test.for([
  ['the same CRD', [{}], {}, []],
  ['a copy that is not known', [{ copy: { ...ABSENT, lacks: undefined } }], {}, []],
  ['a field that is lacking', [{ copy: COLOR }], {}, ['a outdated']],
  ['a deletion that is stuck', [{}], { live: { isStuckInDeletion: true } }, ['a terminating']],
  [
    'an orphan whose deletion is stuck',
    [],
    { labels: labelsOf('gone'), live: { isStuckInDeletion: true } },
    ['- terminating'],
  ],
  ['a release that fails', [{}], failed('HelmRelease'), ['a failing']],
  ['a Kustomization that fails', [{}], failed('Kustomization'), ['- failing']],
  ['a release that fails for its record', [{ unserved: [{ kind: 'Widget' }] }], failed('HelmRelease'), ['a locked']],
  ['no live CRD', [{ copy: ABSENT }], {}, ['a missing']],
  ['a template and an object', [{ copy: TEMPLATED }], objectsFrom(), ['a unprotected']],
  ["a template and the release's own object", [{ copy: TEMPLATED }], objectsFrom('Helm release apps/a'), []],
  ['an excluded template', [{ copy: TEMPLATED, annotations: { 'crds.exclude': NAME } }], objectsFrom(), []],
  ['an old stored version', [{}], OLD, ['a old-version']],
  ['an old stored version and no shipper', [], OLD, ['- old-version']],
  ['a release that was not read', [UNREAD], {}, ['a not-compared']],
  ['a Kustomization that prunes', [], { ...PRUNED, ...objectsFrom() }, ['- unprotected']],
  ['a Kustomization and a release', [{}], { ...PRUNED, ...objectsFrom() }, ['- unprotected']],
  ["a Kustomization's own object", [], { ...PRUNED, ...objectsFrom('Kustomization apps/crds') }, []],
  ['a Kustomization that keeps the CRD', [], { ...PRUNED, appliers: [applier(false)], ...objectsFrom() }, []],
  ["one of Flux's own CRDs", [], { ...PRUNED, ...objectsFrom(), live: { group: 'helm.toolkit.fluxcd.io' } }, []],
  ['a release that has dropped the CRD', [{ copy: null }], { labels: labelsOf('a') }, ['- orphaned']],
  ['no record and an object in an old version', [NO_RECORD], objectsFrom('HelmRelease apps/a'), ['a not-compared']],
  ["no record and another release's object", [NO_RECORD], objectsFrom('HelmRelease apps/b'), []],
  ['two releases', [{}, { name: 'b' }], {}, ['a shared', 'b shared']],
  ['a release and a hook', [{}, { name: 'b', copy: { via: 'hook' } }], {}, []],
  ['two clusters', [{}, { name: 'b', ...REMOTE, copy: { live: { metadata: { uid: '2' } } } }], {}, []],
  ['two names for one cluster', [{}, { name: 'b', ...REMOTE }], {}, ['a shared', 'b shared']],
  [
    'two clusters without the CRD',
    [{ copy: ABSENT }, { name: 'b', ...REMOTE, copy: ABSENT }],
    {},
    ['a missing', 'b missing'],
  ],
  ['an owner that no longer ships the CRD', [{}, { name: 'b', copy: null }], { labels: labelsOf('b') }, []],
  [
    'an owner that was not read',
    [{}, { name: 'b', ...UNREAD }],
    { labels: labelsOf('b') },
    ['a shared', 'b not-compared'],
  ],
])('the findings with %s', ([, releases, crd, expected]) => {
  expect(findingsOf(clusterOf(releases, crd)).map(summaryOf)).toEqual(expected);
});

const gap = (cause, more = {}) => [{ gaps: [{ cause, message: 'it broke', ...more }] }];
const MOVED = { deployed: 'app 1.0.0', inSource: 'app 2.0.0' };
const ORPHAN = { labels: labelsOf('gone'), ...objectsFrom() };
const user = {
  ...applier(false),
  name: 'shop',
  shipments: new Map(),
  objects: [{ apiVersion: 'example.com/v1', kind: 'Widget' }],
};
const heldFor = (...crds) => ({
  annotations: { 'flux-crds/state': JSON.stringify({ held: true, holdCauses: [{ kind: 'loss', crds }] }) },
});
const ANSWER = 'Could not load chart: failed to download (status: 409 flux-crds: apps/b: it is (very) bad.)';
test.for([
  [[{ copy: COLOR }], {}, /behind chart app 1.1.0, and lacks v1.spec.color.*crds.policy: CreateReplace/],
  [[{ copy: COLOR, ...GUARDED }], {}, /flux-crds plan --release apps\/a$/],
  [
    [{ copy: COLOR, chart: { fluxOverwritesCrds: true } }],
    {},
    /crds.policy: CreateReplace.*Flux overwrites.*lose any field.*a -n apps --force$/,
  ],
  [[{ copy: COLOR, chart: { fluxOverwritesCrds: true }, ...GUARDED }], {}, /flux-crds plan --release apps\/a$/],
  [[{ copy: { ...COLOR, via: 'template' } }], {}, /it: flux reconcile helmrelease a -n apps --force$/],
  [[{ copy: { ...COLOR, via: 'template' }, spec: { suspend: true } }], {}, /flux resume helmrelease a -n apps && flux/],
  [[{ copy: COLOR }], PRUNED, /through Kustomization apps\/crds/],
  [[{ copy: ABSENT, chart: { deployed: false } }], {}, /Chart app 1.1.0 has this CRD.*not installed/],
  [[{}, { name: 'b' }], {}, /^(?!.*values).*also shipped by HelmRelease apps\/b.*crds.exclude$/],
  [[{}, { name: 'b', copy: TEMPLATED }], {}, /^(?!.*values).*Leave it to apps\/b.*crds.exclude$/],
  [[{ copy: TEMPLATED }, { name: 'b', copy: TEMPLATED }], {}, /keep-crds, or Helm deletes the CRD.*values$/],
  [[], failed('Kustomization'), /^Kustomization apps\/a fails, .* does not serve example.com\/v2/],
  [[], failed('Kustomization', { crd: null }), /has no CRD for Widget in example.com\/v2. Deploy the CRD/],
  [[{ copy: null }], { ...ORPHAN, labels: labelsOf('a') }, /apps\/a still exists.*has dropped that kind$/],
  [[{ copy: TEMPLATED }], objectsFrom(), /such as shop\/first.*crds.policy.*the component kustomize\/keep-crds$/],
  [[{ copy: TEMPLATED, ...GUARDED }], objectsFrom(), /\. Add the component kustomize\/keep-crds$/],
  [[{ copy: TEMPLATED, keepValue: 'crds.keep: true' }], objectsFrom(), /\. Set the chart's value crds.keep: true$/],
  [[GUARDED], OLD, /lists v0 beside.*crds.migrate: "true".*flux-crds migrate widgets.example.com$/],
  [[REMOTE], OLD, /in the cluster at https:\/\/remote: flux-crds migrate widgets/],
  [[heldFor(NAME)], {}, /holds this release: it is about widgets.example.com.*flux-crds plan --release apps\/a$/],
  [
    [{ status: { conditions: [{ type: 'Ready', message: ANSWER }] } }],
    {},
    /release: apps\/b: it is \(very\) bad\. See the/,
  ],
  [
    [{ unserved: [{ apiVersion: 'policy/v1beta1', kind: 'PodSecurityPolicy' }] }],
    {},
    /policy\/v1beta1.*helm-mapkubeapis$/,
  ],
  [[], { unreadable: { cause: 'it broke' }, live: { webhook: {} } }, /listed: it broke. Correct the CRD/],
  [
    [],
    { unreadable: { cause: 'it broke', byWebhook: true }, live: { webhook: { service: 'a/b' } } },
    /Service a\/b.*loses the fields/,
  ],
  [[], { ...ORPHAN, appliers: [user] }, /apps\/gone installed this CRD and is gone.*out of Kustomization apps\/shop$/],
  [[UNREAD], ORPHAN, /^(?!.*kubectl).*unless HelmRelease apps\/a does, which was not read.*Keep the CRD/],
  [gap('timeout', { seconds: 5 }), {}, /within 5 s.*--timeout/],
  [gap('no-artifact', { source: 'HelmChart/apps/a' }), {}, /HelmChart\/apps\/a has no artifact.*flux get sources/],
  [gap('moved', { ...MOVED, hasRecord: true }), {}, /subcharts' CRDs.*\. Run it again/],
  [gap('moved', { ...MOVED, hasRecord: false }), {}, /app 2.0.0, so its CRDs.*Helm's Secrets/],
  [gap('download'), {}, /it broke.*--source-addr/],
  [gap('values'), {}, /it broke.*valuesFrom/],
  [gap('render'), {}, /templated CRDs are not compared: it broke.*Helm's Secrets/],
  [gap('objects'), {}, /cannot be listed: it broke/],
  [gap('error', { forbidden: true }), {}, /it broke.*permissions/],
  [
    gap('values', denial('get resource "secrets" in API group "" in the namespace "apps"')),
    {},
    /may not read its valuesFrom.* --verb=get --resource=secrets && kubectl create rolebinding \S+ -n apps .* --user='o'\\''neil'$/,
  ],
])('the message of finding %#', ([releases, crd, pattern]) => {
  const [first] = findingsOf(clusterOf(releases, crd));
  expect(messageOfFinding(describeFinding(first, { isWholeCluster: true }))).toMatch(pattern);
});

test('each command names the context that the audit was given', () => {
  const [orphaned] = findingsOf(clusterOf([], ORPHAN));
  expect(describeFinding(orphaned, { context: 'my prod' }).commands([NAME])).toEqual([
    `kubectl get crd ${NAME} -o yaml --context='my prod' > ${NAME}.crd.yaml`,
    `kubectl get ${NAME} -A -o yaml --context='my prod' > ${NAME}.yaml`,
    `kubectl delete crd ${NAME} --context='my prod'`,
  ]);
});

const stamped = (digest) => ({ annotations: { 'flux-crds/chart': 'app@1.1.0', 'flux-crds/digest': digest } });
const MIGRATING = {
  annotations: {
    ...GUARDED.annotations,
    'flux-crds/state': `{"migrating":[{"crd":"${NAME}","from":["v0"],"objects":1}]}`,
  },
};
test.for([
  ['ok', [GUARDED], stamped('abc')],
  ['narrowing', [GUARDED], stamped('abc+wide')],
  ['ok', [{}], stamped('abc+wide')],
  ['migrating', [MIGRATING], OLD],
  ['ok', [MIGRATING], {}],
  ['held', [{ ...heldFor(), copy: COLOR }], {}],
  ['outdated', [{ copy: COLOR }], OLD],
  ['missing', [{ copy: ABSENT }], {}],
  ['unreadable', [GUARDED], { ...stamped('abc+v0'), unreadable: { cause: 'it broke' } }],
  ['not-compared', [UNREAD], { labels: labelsOf('a') }],
])('the state is %s in case %#', ([state, releases, crd]) => {
  expect(statusesOf(clusterOf(releases, crd))).toMatchObject([{ name: NAME, state }]);
});

test.for([
  ['one CRD', [NAME], [NAME]],
  ['only a CRD that the release lacks', ['cogs.example.com'], ['gadgets.example.com', NAME]],
  ['no CRD', [], ['gadgets.example.com', NAME]],
])('the CRDs that are held by a hold for %s', ([, crds, expected]) => {
  const cluster = clusterOf([heldFor(...crds)]);
  cluster.releases[0].chart.crds.push({ name: 'gadgets.example.com', via: 'crds', lacks: [] });
  const held = statusesOf(cluster).filter(({ state }) => state === 'held');
  expect(held.map(({ name }) => name)).toEqual(expected);
});

test('status and audit rank the findings alike', () => {
  expect(CRD_STATES.filter((state) => state in FINDING_KINDS)).toEqual(Object.keys(FINDING_KINDS));
});

const READY = { conditions: [{ type: 'Ready', status: 'True' }] };
const WIDE = { annotations: { 'flux-crds/chart': 'app@1.1.0', 'flux-crds/digest': 'abc+wide' } };

test.for([
  ['its version is deployed', 'v1.1.0', {}, READY, {}, true],
  ['the release has moved on', '1.0.0', {}, READY, {}, true],
  ['a later version is held', '1.1.0', { sourceVersion: '2.0.0' }, undefined, {}, true],
  ['the upgrade is under way', '2.0.0', { sourceVersion: '2.0.0' }, undefined, {}, false],
  ['the next version is not known', '2.0.0', {}, undefined, {}, false],
  ['the install is under way', '1.1.0', { sourceVersion: '1.1.0', deployed: false }, undefined, {}, false],
  ['the CRD has yet to be narrowed', '1.1.0', {}, READY, WIDE, false],
])('whether crds.force is unused when %s', ([, force, chart, status, crd, isUnused]) => {
  const cluster = clusterOf([{ annotations: { 'crds.force': force }, chart }], crd);
  cluster.releases[0].helmRelease.status = status;
  expect(findingsOf(cluster).map(summaryOf)).toEqual(isUnused ? ['a unused-force'] : []);
});
