// What Flux and Helm delete, other than with a CRD. Each dangerous commit stands beside its sound neighbours.
import { describe, expect, test } from 'vitest';
import { NOTE, yaml } from '../../testing/charts.ts';
import { diffsInScratch, inFile, NAME, painted, PAINTED, release, widgets } from '../../testing/checkout-parts.ts';
import { core, flux, kustomization, widget } from '../../testing/repos.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const { diff } = diffsInScratch();

const annotated = (object, annotations) => ({ ...object, metadata: { ...object.metadata, annotations } });
const UNPRUNED = { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' };
const KEEP = { 'helm.sh/resource-policy': 'keep' };
const SHOP = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
const claim = (spec = {}) => core('PersistentVolumeClaim', 'data', { spec });

/** A Kustomization in the cluster's folder, and the folder that it applies. */
const folder = (name, objects, spec = {}, path = name) => ({
  [`clusters/prod/${name}.yaml`]: kustomization(name, path, { prune: true, ...spec }),
  [`${path}/all.yaml`]: [core('ConfigMap', `of-${path}`, {}, 'default'), ...objects],
});
const inRoot = (...objects) => ({ 'clusters/prod/objects.yaml': objects });
const ORPHAN = { deletionPolicy: 'Orphan' };
const renamed = (objects, spec?) => [[folder('db', objects, spec)], [folder('data', objects, spec, 'db')]];

/** Each row has OLD, NEW and the exit code. A row that deletes has the protection, or `removed`, and part of the cause. */
async function expectDeletion([, before, after, code, protection, cause = '']) {
  const found = await diff(before, after);
  const outcomes = found.objects
    .filter(({ deleted }) => deleted)
    .map((object) => [object.protection ?? (object.removed && 'removed'), object.message]);
  expect({ code: found.code, complete: found.complete, outcomes }).toEqual({
    code,
    complete: true,
    outcomes: protection ? [[protection, expect.stringContaining(cause)]] : [],
  });
}

const ORPHAN_DB = 'deletionPolicy: Orphan on Kustomization flux-system/db';
const PRUNE_DISABLED = 'kustomize.toolkit.fluxcd.io/prune: disabled on';
const KEEP_IT = 'helm.sh/resource-policy: keep on it';

describe.concurrent('an object of a Kustomization', () => {
  const db = (objects = [painted], spec?) => folder('db', objects, spec);
  const other = (objects = [], spec?) => folder('other', objects, spec);
  const AFTER_OTHER = { dependsOn: [{ name: 'other' }] };
  const once = annotated(painted, { ...UNPRUNED, 'kustomize.toolkit.fluxcd.io/ssa': 'IfNotPresent' });
  const clusterWide = (namespace) => [
    db([widgets(undefined, { scope: 'Cluster' }), { ...painted, metadata: { name: 'painted', namespace } }]),
  ];
  const namesake = { ...painted, metadata: { name: 'painted', namespace: 'other' } };
  const forced = (storageClassName, force = true) => [db([claim({ storageClassName })], { force })];

  testVariants([
    ['that is renamed', ...renamed([painted]), 3, ORPHAN_DB, 'Flux prunes Kustomization flux-system/db'],
    ['that is renamed, and orphans', ...renamed([painted], ORPHAN), 0],
    ['that is renamed, and orphans only in NEW', [db()], [folder('data', [painted], ORPHAN, 'db')], 3, ORPHAN_DB],
    ['that is renamed, if it is a claim', ...renamed([claim()]), 3, ORPHAN_DB],
    ['that is renamed, if it is for Flux', ...renamed([flux('HelmRepository', 'charts', {})]), 0],
    [
      'that is renamed, as the protection goes',
      [db([annotated(painted, UNPRUNED)])],
      [folder('data', [painted], {}, 'db')],
      3,
      ORPHAN_DB,
    ],
    ['that is removed', [db()], [], 1, 'removed'],
    ['is removed', [db()], [db([])], 1, 'removed', 'Kustomization flux-system/db no longer applies it'],
    ['is removed, and protected', [db([annotated(painted, UNPRUNED)])], [db([])], 0],
    ['has a protection that may not be live', ...renamed([once]), 3, ORPHAN_DB],
    ['moves', [db(), other()], [db([]), other([painted])], 3, `${PRUNE_DISABLED} it`],
    [
      'moves to another namespace',
      [db()],
      [db([painted], { targetNamespace: 'other' })],
      1,
      'removed',
      'NEW creates it in namespace other, and its data does not move with it',
    ],
    [
      'is a claim that moves to another namespace',
      [db([claim()])],
      [db([claim()], { targetNamespace: 'other' })],
      3,
      `${PRUNE_DISABLED} it`,
      'NEW creates it in namespace other, and its data does not move with it',
    ],
    ['is removed beside its namesake', [db([painted, namesake])], [db([namesake])], 1, 'removed'],
    ['moves to a dependency', [db([painted], AFTER_OTHER), other()], [db([], AFTER_OTHER), other([painted])], 0],
    ['moves under suspend', [db([painted], { suspend: true })], [db([], { suspend: true }), other([painted])], 0],
    ['moves into a chart', [db()], [db([]), release('app', { templates: [painted] })], 3, `${PRUNE_DISABLED} it`],
    ['loses its Namespace', [db(), inRoot(SHOP)], [db()], 3, `${PRUNE_DISABLED} Namespace shop`, 'Namespace shop'],
    ['keeps its protected Namespace', [db(), inRoot(annotated(SHOP, UNPRUNED))], [db()], 0],
    ['is cluster-scoped, and gets another namespace', clusterWide('shop'), clusterWide('other'), 0],
    [
      'is a claim that is forced into another class',
      forced('slow'),
      forced('fast'),
      3,
      'Kustomization flux-system/db and the claim without force',
    ],
    ['is a claim that is given another class', forced('slow', false), forced('fast', false), 0],
  ])('%s', expectDeletion);
});

describe.concurrent('a claim whose namesake comes to another namespace', () => {
  const app = (name, namespace) =>
    release(name, { templates: [{ ...claim(), metadata: { name: 'data' } }] }, {}, namespace);

  testVariants([
    ['is only removed if another app has that', [app('a', 'a')], [app('b', 'b')], 1, 'removed'],
    ['has moved if its app has', [app('a', 'a')], [app('a', 'b')], 3, KEEP_IT, 'NEW creates it in namespace b'],
  ])('%s', expectDeletion);
});

test('a malformed CRD does not hide the deletion of another', FULL, async () => {
  const malformed = { ...widgets(), metadata: { name: 'tools.shop.example.com' }, spec: { group: 'shop.example.com' } };
  expect(await diff([inFile(), { 'apps/tools.yaml': malformed }, PAINTED], [PAINTED])).toMatchObject({
    code: 3,
    kustomizations: [{ deleted: ['tools.shop.example.com', NAME] }],
    objects: [{ object: 'shop/painted', deleted: true }],
  });
});

describe.concurrent('a claim from volumeClaimTemplates', () => {
  const statefulSet = (whenDeleted?, storage = '1Gi') => ({
    ...core('StatefulSet', 'db', {}),
    apiVersion: 'apps/v1',
    spec: {
      persistentVolumeClaimRetentionPolicy: { ...(whenDeleted && { whenDeleted }) },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: { resources: { requests: { storage } } } }],
    },
  });
  const db = (object = statefulSet(), spec?) => folder('db', [object], spec);
  const inChart = (object, name = 'app', namespace?) => release(name, { templates: [object] }, {}, namespace);
  const resized = (whenDeleted) => ['1Gi', '2Gi'].map((size) => [db(statefulSet(whenDeleted, size), { force: true })]);
  const RETAIN = 'persistentVolumeClaimRetentionPolicy.whenDeleted: Retain on StatefulSet shop/db';
  const NAMESPACE = `${PRUNE_DISABLED} Namespace shop`;
  const deleting = statefulSet('Delete');

  testVariants([
    ['of a chart goes under whenDeleted', [inChart(deleting)], [inChart(deleting, 'next')], 3, RETAIN],
    [
      'of a chart goes with its Namespace',
      ...[[inRoot(SHOP)], []].map((parts) => [...parts, inChart(statefulSet(), 'app', 'default')]),
      3,
      NAMESPACE,
    ],
    ['goes with its Namespace', [db(), inRoot(SHOP)], [db()], 3, NAMESPACE],
    ['outlives its StatefulSet', ...renamed([statefulSet()]), 0],
    ['goes under whenDeleted', ...renamed([deleting]), 3, RETAIN],
    ['is removed with its StatefulSet', [db(deleting)], [db(NOTE)], 1, 'removed', 'prunes StatefulSet shop/db'],
    ['goes if force recreates its StatefulSet', ...resized('Delete'), 3, RETAIN, 'volumeClaimTemplates is immutable'],
    ['is retained if force recreates its StatefulSet', ...resized('Retain'), 0],
  ])('%s', expectDeletion);
});

describe.concurrent("NEW's files under OLD's Kustomization", () => {
  const BOOTSTRAPPED = { 'clusters/prod/sync.yaml': kustomization('flux-system', 'clusters/prod', { prune: true }) };
  const movedOut = (spec) => [
    [BOOTSTRAPPED, folder('db', [painted], spec)],
    [BOOTSTRAPPED, folder('db', [], { ...spec, prune: false }), PAINTED],
  ];
  const before = [folder('db', [painted])];
  const inNewFolder = folder('db', [painted], {}, 'data');
  const withoutNamespace = { ...painted, metadata: { name: 'painted' } };
  const inShop = (object, spec) => [{ ...folder('db', [], spec), 'db/all.yaml': object }];

  testVariants([
    ['prune an object that moves with prune: false', ...movedOut({}), 3, `${PRUNE_DISABLED} it`, "under OLD's spec"],
    ['prune nothing if prune: false came first', ...movedOut({ prune: false }), 0],
    ['are not built if it waits for its parent', ...movedOut({ dependsOn: [{ name: 'flux-system' }] }), 0],
    ['prune what leaves the old path', before, [folder('db', []), inNewFolder], 3, `${PRUNE_DISABLED} it`],
    ['are not built if the old path is gone', before, [inNewFolder], 0],
    ['prune nothing if the old path is a copy', before, [...before, inNewFolder], 0],
    ['fail without their namespace', inShop(painted), inShop(withoutNamespace, { targetNamespace: 'shop' }), 0],
    [
      'are pruned by a Kustomization that has left Git',
      [{ ...before[0], 'clusters/prod/db.yaml': annotated(before[0]['clusters/prod/db.yaml'], UNPRUNED) }],
      [{ 'db/all.yaml': NOTE }, PAINTED],
      3,
      `${PRUNE_DISABLED} it`,
    ],
  ])('%s', expectDeletion);
});

describe.concurrent('an object of a chart', () => {
  const app = (object = painted, spec?, name = 'app') => ({
    ...release(name, { templates: [NOTE, object] }, spec),
    ...(object.kind === 'Widget' && inFile()),
  });
  const inDefault = (object) => release('app', { templates: [object] }, {}, 'default');
  const kept = annotated(painted, KEEP);
  const issuer = { apiVersion: 'cert-manager.io/v1', kind: 'ClusterIssuer', metadata: { name: 'acme' } };
  const switchedBy = (key, object = painted) =>
    release('app', { templates: [`{{ if .Values.${key} }}\n${yaml(object)}{{ end }}`] }, { values: { [key]: true } });
  const elsewhere = release('app', { templates: [painted] }, { targetNamespace: 'shop' }, 'flux-system');
  const rendering = (name, spec?) => [
    app(kustomization(name, 'db', { prune: true, ...spec })),
    { 'db/all.yaml': painted },
  ];

  testVariants([
    ['whose HelmRelease is renamed', [app()], [app(painted, {}, 'next')], 3, KEEP_IT, 'prunes HelmRelease shop/app'],
    ['whose HelmRelease is renamed, if it is kept', [app(kept)], [app(kept, {}, 'next')], 0],
    ['whose suspended HelmRelease is renamed', [app(painted, { suspend: true })], [app(painted, {}, 'next')], 0],
    ['whose release gets another name', [app()], [app(painted, { releaseName: 'next' })], 3, KEEP_IT, 'uninstalled'],
    ['whose HelmRelease is renamed, if it is a claim', [app(claim())], [app(claim(), {}, 'next')], 3, KEEP_IT],
    [
      'is a Namespace that is no longer rendered',
      [inDefault(SHOP), PAINTED],
      [inDefault(NOTE), PAINTED],
      3,
      'helm.sh/resource-policy: keep on Namespace shop',
    ],
    ['whose HelmRelease is removed', [app()], [inFile()], 1, 'removed'],
    [
      'is no longer rendered',
      [app()],
      [app(NOTE), inFile()],
      1,
      'removed',
      'HelmRelease shop/app no longer renders it',
    ],
    ['is a hook', [app(annotated(painted, { 'helm.sh/hook': 'post-install' }))], [inFile()], 0],
    ['is edited', [app()], [app(widget('painted', { colour: 'blue' }))], 0],
    ['moves to a Kustomization', [app()], [app(NOTE), inFile(), PAINTED], 3, KEEP_IT],
    [
      'is cluster-scoped, and moves to a Kustomization',
      [app(issuer)],
      [app(NOTE), { 'apps/issuer.yaml': issuer }],
      3,
      KEEP_IT,
    ],
    ['loses its Namespace', [elsewhere, inRoot(SHOP)], [elsewhere], 3, `${PRUNE_DISABLED} Namespace shop`],
    ['is switched on by a renamed value', [switchedBy('a')], [switchedBy('b')], 3, KEEP_IT, 'one after the other'],
    ['is kept, and switched on by a renamed value', [switchedBy('a', kept)], [switchedBy('b', kept)], 0],
    ['is a Kustomization that is renamed', rendering('db'), rendering('data'), 3, ORPHAN_DB, 'no longer renders'],
    ['is a Kustomization that is renamed, and orphans', rendering('db', ORPHAN), rendering('data', ORPHAN), 0],
    [
      'is a Kustomization that loses a file',
      rendering('db'),
      [...rendering('db'), { 'db/all.yaml': NOTE }],
      1,
      'removed',
    ],
  ])('%s', expectDeletion);

  testVariants([
    ['is a CRD that a renamed value switches on', [switchedBy('a', widgets())], [switchedBy('b', widgets())]],
    [
      'is a Kustomization with a CRD',
      ...['db', 'data'].map((name) => [...rendering(name), { 'db/all.yaml': widgets() }]),
    ],
  ])('%s, and takes the objects of its kind along', async ([, before, after]) => {
    const { code, releases, kustomizations, objects } = await diff([...before, PAINTED], [...after, PAINTED]);
    expect([code, [...releases, ...kustomizations].flatMap(({ deleted }) => deleted)]).toEqual([3, [NAME]]);
    expect(objects).toMatchObject([{ object: 'shop/painted', deleted: true }]);
  });
});

describe.concurrent('the Flux Operator', () => {
  const sync = { kind: 'GitRepository', url: 'http://127.0.0.1:1/fleet', ref: 'main', path: 'clusters/prod' };
  const instance = (spec = { sync }) => flux('FluxInstance', 'flux', spec);
  const provider = flux('ResourceSetInputProvider', 'shop', { type: 'Static' });
  const selected = { ...provider, metadata: { ...provider.metadata, labels: { app: 'shop' } } };
  const selecting = flux('ResourceSet', 'shops', {
    inputsFrom: [{ selector: { matchLabels: { app: 'shop' } } }],
    resources: [SHOP],
  });

  testVariants([
    ['uninstalls Flux with the FluxInstance', [inRoot(instance())], [], 3, `${PRUNE_DISABLED} it`, 'uninstalls Flux'],
    [
      'prunes what a ResourceSet without its last provider has applied',
      [inRoot(selecting, selected), PAINTED],
      [inRoot(selecting), PAINTED],
      3,
      'fluxcd.controlplane.io/prune: disabled on Namespace shop',
    ],
    ['may have providers that Git lacks', [inRoot(selecting), PAINTED], [inRoot(selecting), PAINTED], 0],
  ])('%s', expectDeletion);

  test('says that the commit removes the FluxInstance', FULL, async () => {
    const { code, objects } = await diff([inRoot(instance())], []);
    expect([code, objects]).toMatchObject([3, [{ kind: 'FluxInstance', deleted: true, removed: true }]]);
  });

  testVariants([['deletes the root Kustomization with spec.sync', [inRoot(instance())], [inRoot(instance({}))]]])(
    '%s',
    async ([, before, after]) => {
      const { code, objects } = await diff([...before, PAINTED], [...after, PAINTED]);
      const protection = 'deletionPolicy: Orphan on Kustomization flux-system/flux-system';
      expect(code).toBe(3);
      expect(objects).toContainEqual(expect.objectContaining({ object: 'shop/painted', protection }));
    },
  );
});
