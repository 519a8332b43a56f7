// Generates the random refactorings of e2e/oracles/deletions.test.ts. A layout says as plain JSON where each
// Kustomization, HelmRelease and object of a repo lies, and a refactoring is a layout before and after one commit.
import * as fc from 'fast-check';
import { chart, yaml } from './charts.ts';
import { chartAt, core, flux } from './repos.ts';

export const ROOT_FOLDER = 'clusters/prod';

const KUSTOMIZE = 'kustomize.toolkit.fluxcd.io';
const SETTINGS = [
  {},
  {},
  {},
  { prune: false },
  { deletionPolicy: 'Orphan' },
  { dependsOn: 'root' },
  { dependsOn: 'a' },
];
const PROTECTIONS = [{}, {}, {}, { [`${KUSTOMIZE}/prune`]: 'disabled' }, { 'helm.sh/resource-policy': 'keep' }];
const SKIPS = [{ [`${KUSTOMIZE}/reconcile`]: 'disabled' }, { [`${KUSTOMIZE}/ssa`]: 'IfNotPresent' }];

/** The `home` of an item is the folder that holds its file, or `chart`. */
function drawLayout(pick) {
  const folders = ['a', 'b', 'c'];
  const kustomization = (name, home) => ({
    name,
    path: name,
    home,
    settings: name === 'a' ? pick(SETTINGS.slice(0, -1)) : pick(SETTINGS),
  });
  const object = (name, kind, home) => ({ name, kind, home, annotations: pick(PROTECTIONS) });
  return {
    folders,
    kustomizations: [
      kustomization('a', ROOT_FOLDER),
      kustomization('b', ROOT_FOLDER),
      kustomization('c', pick([ROOT_FOLDER, 'a'])),
    ],
    release: { name: 'app', home: pick(folders), releaseName: 'app', switch: 'enabled' },
    objects: [
      ...folders.map((folder) => object(`in-${folder}`, 'Widget', folder)),
      object('rendered', 'Widget', 'chart'),
      object('data', 'PersistentVolumeClaim', pick(folders)),
      { ...object('tenant', 'Widget', pick(folders)), isInOwnNamespace: true },
      object('own', 'Namespace', ROOT_FOLDER),
    ],
  };
}

const anyFolder = ({ kustomizations }, pick) => pick([ROOT_FOLDER, ...kustomizations.map(({ path }) => path)]);
const allItems = ({ kustomizations, release, objects }) => [...kustomizations, release, ...objects];

/** Each edit changes a layout in place. */
const EDITS = {
  'rename a Kustomization': (layout, pick) => (pick(layout.kustomizations).name += 'x'),
  'remove a Kustomization': (layout, pick) => (pick(layout.kustomizations).home = 'nowhere'),
  'move a Kustomization': ({ kustomizations: [, , last] }) => (last.home = last.home === 'a' ? ROOT_FOLDER : 'a'),
  'change the settings of a Kustomization': (layout, pick) =>
    (pick(layout.kustomizations).settings = pick(SETTINGS.slice(2, -2))),
  'move a folder': (layout, pick) => {
    const kustomization = pick(layout.kustomizations);
    const [from, to] = [kustomization.path, `${kustomization.path}x`];
    for (const item of allItems(layout)) if (item.home === from) item.home = to;
    kustomization.path = to;
    layout.folders = [...layout.folders.filter((folder) => folder !== from || pick([true, false])), to];
  },
  'move an object': (layout, pick) => (pick(layout.objects).home = anyFolder(layout, pick)),
  'move a Widget into the chart': (layout, pick) => (pick(layout.objects.slice(0, 3)).home = 'chart'),
  'remove an object': (layout, pick) => (pick(layout.objects).home = 'nowhere'),
  'protect an object': (layout, pick) => (pick(layout.objects).annotations = pick(PROTECTIONS.slice(3))),
  'take all protections off': ({ objects, kustomizations }) => {
    for (const object of objects) object.annotations = {};
    for (const kustomization of kustomizations) kustomization.settings = {};
  },
  'rename the HelmRelease': ({ release }) => (release.name += 'x'),
  'rename the release': ({ release }) => (release.releaseName += 'x'),
  'move the HelmRelease': (layout, pick) => (layout.release.home = anyFolder(layout, pick)),
  'rename the value that switches the objects on': ({ release }) => (release.switch += 'x'),
};

/** An earlier commit may have given an object annotations that Flux has skipped, and that are therefore not live. */
function drawRefactoring(gen) {
  const pick = (items) => gen(fc.constantFrom, ...items);
  const first = drawLayout(pick);
  const before = structuredClone(first);
  if (pick([true, false, false]))
    pick(before.objects.slice(0, 3)).annotations = { ...pick(SKIPS), [`${KUSTOMIZE}/prune`]: 'disabled' };
  const after = structuredClone(before);
  const edits = Array.from({ length: pick([1, 2, 2, 3]) }, () => pick(Object.keys(EDITS)));
  for (const edit of edits) EDITS[edit](after, pick);
  return { edits, first, before, after };
}

/** Returns `count` refactorings, which depend only on the seed. `first` is the layout that is deployed before OLD. */
export const randomRefactorings = async (seed, count) =>
  (await fc.sample(fc.gen(), { seed, numRuns: count, unbiased: true })).map(drawRefactoring);

/** Every name begins with `id`, so that many repos can be deployed side by side in the namespace of one world. */
export function manifestOf({ name, kind, annotations, isInOwnNamespace }, id, { namespace, group }) {
  const ownNamespace = `${namespace}-${id}`;
  if (kind === 'Namespace') return { apiVersion: 'v1', kind, metadata: { name: ownNamespace, annotations } };
  const metadata = { name: `${id}-${name}`, namespace: isInOwnNamespace ? ownNamespace : namespace, annotations };
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  return kind === 'Widget'
    ? { apiVersion: `${group}/v1`, kind, metadata, spec: { size: 1 } }
    : { apiVersion: 'v1', kind, metadata, spec: claim };
}

export function kustomizationOf({ name, path, settings: { dependsOn, ...settings } }, id, { namespace }) {
  const sourceRef = { kind: 'GitRepository', name: id };
  // Nothing finishes the deletion of a Namespace here, so a Kustomization that applies it again has to give up.
  const spec = { interval: '1h', timeout: '5s', retryInterval: '10s', path, sourceRef, prune: true, ...settings };
  return flux(
    'Kustomization',
    `${id}-${name}`,
    { ...spec, dependsOn: dependsOn && [{ name: `${id}-${dependsOn}` }] },
    namespace,
  );
}

export const ROOT = { name: 'root', path: ROOT_FOLDER, home: ROOT_FOLDER, settings: {} };

/** Returns the files of a layout, as `writeRepo` and the Git server take them. */
export function filesOf({ folders, kustomizations, release, objects }, id, world) {
  const sourceRef = { kind: 'GitRepository', name: id };
  // No controller binds a claim or lets it go, so Helm must not wait for that.
  const noWait = { disableWait: true };
  const spec = {
    interval: '1h',
    releaseName: `${id}-${release.releaseName}`,
    chart: { spec: { chart: 'chart', sourceRef, reconcileStrategy: 'Revision' } },
    values: { [release.switch]: true },
    install: noWait,
    upgrade: noWait,
    uninstall: noWait,
  };
  const placed = [
    ...[ROOT, ...kustomizations].map((item) => [item.home, kustomizationOf(item, id, world)]),
    [release.home, flux('HelmRelease', `${id}-${release.name}`, spec, world.namespace)],
    ...objects.map((item) => [item.home, manifestOf(item, id, world)]),
    ...folders.map((folder) => [folder, core('ConfigMap', `${id}-${folder}`, {}, world.namespace)]),
  ];
  const manifestsIn = (folder) =>
    placed.flatMap(([home, manifest]) => (home === folder ? [JSON.parse(JSON.stringify(manifest))] : []));
  const templates = manifestsIn('chart').map(
    (manifest) => `{{ if .Values.${release.switch} }}\n${yaml(manifest)}{{ end }}`,
  );
  return {
    ...Object.fromEntries([ROOT_FOLDER, ...folders].map((folder) => [`${folder}/all.yaml`, manifestsIn(folder)])),
    ...chartAt('chart', chart('app', '1.0.0', { templates })),
  };
}
