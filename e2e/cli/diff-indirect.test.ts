// Changes that reach a CRD by a detour, such as the API server's rejection, a namespace, or a second copy of the CRD.
import { describe, expect, test } from 'vitest';
import { NOTE, version, yaml } from '../../testing/charts.ts';
import {
  diffsInScratch,
  inCrds,
  inFile,
  NAME,
  painted,
  PAINTED,
  release,
  templated,
  widgets,
} from '../../testing/checkout-parts.ts';
import { core, flux, helmRelease, kustomization } from '../../testing/repos.ts';
import { COLOURED, KEPT, PLAIN } from '../../testing/shared-world.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const { diff } = diffsInScratch();
const DELETED = [{ object: 'shop/painted', deleted: true }];

describe.concurrent('a CRD that the API server rejects', () => {
  const CLUSTER = { scope: 'Cluster' };
  const FORCED = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/force': 'Enabled' } } };
  const FORCING = { 'clusters/prod/apps.yaml': kustomization('apps', 'apps', { prune: true, force: true }) };
  const ONLY_V2 = { versions: [version('v2', COLOURED)] };

  testVariants([
    ['another scope, in a file', inFile, CLUSTER, 'spec.scope'],
    ['another scope, in crds/', inCrds, CLUSTER, 'spec.scope'],
    ['another kind', inFile, { names: { kind: 'Gadget', plural: 'widgets' } }, 'spec.names.kind'],
    ['two storage versions', inFile, { versions: [version('v1', COLOURED), version('v2', COLOURED)] }, 'exactly one'],
  ])('is refused for %s', async ([, ship, change, reason]) => {
    expect(await diff([ship()], [ship(COLOURED, change)])).toMatchObject({
      code: 3,
      crds: [{ action: 'refused', reason: expect.stringContaining(reason) }],
    });
  });

  testVariants([
    ["the Kustomization's force", [inFile()], [inFile(COLOURED, CLUSTER), FORCING]],
    ['an annotation in NEW', [inFile()], [inFile(COLOURED, { ...CLUSTER, ...FORCED })]],
    ['an annotation in OLD', [inFile(COLOURED, FORCED)], [inFile(COLOURED, CLUSTER)]],
    ['force, with a stored version gone', [inFile(), FORCING], [inFile(COLOURED, ONLY_V2), FORCING]],
  ])('is deleted with its objects under %s', async ([, before, after]) => {
    expect(await diff([...before, PAINTED], [...after, PAINTED])).toMatchObject({
      code: 3,
      kustomizations: [{ deleted: [NAME] }],
      objects: DELETED,
      notes: [expect.stringContaining('Switch force off first')],
    });
  });

  testVariants([
    ['is left to Helm in a template', [templated()], [templated(COLOURED, CLUSTER)], 1, /Helm will fail.*spec.scope/],
    [
      'is an error in another apiVersion',
      [inFile()],
      [{ 'apps/crd.yaml': { ...widgets(), apiVersion: 'apiextensions.k8s.io/v1beta1' } }],
      2,
      /apps\/crd.yaml.*removed in 1.22/,
    ],
  ])('%s', async ([, before, after, code, note]) => {
    expect(await diff(before, after)).toMatchObject({ code, notes: [expect.stringMatching(note)] });
  });
});

describe.concurrent("the release's namespace", () => {
  const SHOP = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
  const IN_ROOT = { 'clusters/prod/shop.yaml': SHOP };

  testVariants([
    ['is removed', {}],
    ['moves to another Kustomization', { 'apps/shop.yaml': SHOP }],
  ])('takes the templated CRD with it when it %s', async ([, after]) => {
    const { code, objects, notes } = await diff([templated(), PAINTED, IN_ROOT], [templated(), PAINTED, after]);
    expect({ code, objects }).toMatchObject({ code: 3, objects: DELETED });
    expect(notes).toContain('The cause is that Flux prunes Namespace shop');
  });

  testVariants([
    ['is kept', templated(COLOURED, KEPT)],
    ['is in crds/', inCrds()],
  ])('leaves a CRD that %s', async ([, shipped]) => {
    const elsewhere = { 'apps/painted.yaml': { ...painted, metadata: { name: 'painted', namespace: 'other' } } };
    expect(await diff([shipped, elsewhere, IN_ROOT], [shipped, elsewhere])).toMatchObject({ code: 0, objects: [] });
  });
});

describe.concurrent('a CRD that two Kustomizations apply', () => {
  const inRoot = (fields?) => ({ 'clusters/prod/crd.yaml': widgets(fields) });

  testVariants([
    ['loses a field in the first', [inRoot(), inFile()], [inRoot(PLAIN), inFile()], 3],
    ['leaves the first', [inRoot(), inFile()], [inFile()], 3],
    ['loses a field in the second', [inRoot(), inFile()], [inRoot(), inFile(PLAIN)], 3],
    ['leaves the second', [inRoot(), inFile()], [inRoot()], 3],
    ['comes to the first without a field', [inFile()], [inRoot(PLAIN), inFile()], 3],
    ['comes to the second as it is', [inRoot()], [inRoot(), inFile()], 0],
    ['differs between them, and does not change', [inRoot(PLAIN), inFile()], [inRoot(PLAIN), inFile()], 0],
  ])('%s', async ([, before, after, expected]) => {
    const { code, objects } = await diff([...before, PAINTED], [...after, PAINTED]);
    expect([code, objects.length]).toEqual([expected, expected === 3 ? 1 : 0]);
  });
});

test('a templated CRD that becomes a hook leaves the release, and Helm deletes it', FULL, async () => {
  const hook = { metadata: { annotations: { 'helm.sh/hook': 'pre-install' } } };
  expect(await diff([templated(), PAINTED], [templated(COLOURED, hook), PAINTED])).toMatchObject({
    code: 3,
    objects: DELETED,
  });
});

describe.concurrent('the root Kustomization', () => {
  const bootstrapped = ({ path = './clusters/prod', ...source } = {}) => ({
    'clusters/prod/sync.yaml': [
      flux('GitRepository', 'flux-system', { url: 'ssh://git@127.0.0.1:1/fleet', ref: { branch: 'main' }, ...source }),
      kustomization('flux-system', path, { prune: true }),
    ],
    'elsewhere/note.yaml': NOTE,
  });

  testVariants([
    ['another path', { path: './elsewhere' }, 1],
    ['another branch', { ref: { branch: 'next' } }, 1],
    ['another repository', { url: 'ssh://git@127.0.0.1:1/other' }, 1],
    ['another spelling of its path and URL', { path: 'clusters/prod/', url: 'https://127.0.0.1:1/fleet.git' }, 0],
  ])('is given %s', async ([, change, code]) => {
    const found = await diff([bootstrapped(), inFile()], [bootstrapped(change), inFile()]);
    expect(found).toMatchObject({ code, complete: code === 0 });
  });
});

describe.concurrent('a chart that renders Flux objects', () => {
  const inner = (number) => helmRelease('inner', 'operator', number);
  const umbrella = (...templates) => release('umbrella', { templates });
  const fromValues = (object) =>
    release('umbrella', { templates: ['{{ toYaml .Values.extra }}'] }, { values: { extra: object } });
  const source = (tag) => flux('GitRepository', 'crds', { url: 'http://127.0.0.1:1/crds', ref: { tag } });
  const reader = {
    'apps/crds.yaml': kustomization('crds', '.', { sourceRef: { kind: 'GitRepository', name: 'crds' } }),
  };
  const FAILING = `{{ fail "no cluster" }}\n${yaml(inner('2.0.0'))}`;

  /** The chart `operator` is in the repo, and only the umbrella has its HelmRelease. */
  const nested = (fields) => {
    const { 'apps/operator.yaml': object, ...files } = templated(fields);
    return [files, umbrella(object), PAINTED];
  };

  testVariants([
    ['a chart that loses a field', nested(COLOURED), nested(PLAIN), 3],
    ['a release that is uninstalled', nested(COLOURED), [PAINTED], 3],
    ['a release that stays as it is', nested(COLOURED), nested(COLOURED), 0],
  ])('is followed to %s', async ([, before, after, code]) => {
    expect(await diff(before, after)).toMatchObject({ code, complete: true });
  });

  testVariants([
    [
      'bumps a HelmRelease whose source is unknown',
      [umbrella(inner('1.0.0'))],
      [umbrella(inner('2.0.0'))],
      'charts is not',
    ],
    [
      'moves the tag of an unreachable source',
      [fromValues(source('v1')), reader],
      [fromValues(source('v2')), reader],
      'crds',
    ],
    ['cannot be rendered', [umbrella(inner('1.0.0'))], [umbrella(FAILING)], 'cannot be rendered'],
  ])('is not compared if it %s', async ([, before, after, named]) => {
    const { code, complete, notes } = await diff(before, after);
    expect([code, complete, notes.join()]).toEqual([1, false, expect.stringContaining(named)]);
  });

  test('takes over a HelmRelease from Git, whose claim NEW still has', FULL, async () => {
    const app = release('app', { templates: [core('PersistentVolumeClaim', 'data', { spec: {} })] });
    const { 'apps/app.yaml': object, ...files } = app;
    expect(await diff([app], [files, umbrella(object)])).toMatchObject({
      code: 3,
      objects: [{ object: 'shop/data', deleted: true, protection: expect.any(String) }],
    });
  });

  const labelled = { ...inner('1.0.0'), metadata: { ...inner('1.0.0').metadata, labels: { chart: 'next' } } };
  const annotated = {
    ...NOTE,
    metadata: { name: 'note', annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } },
  };

  testVariants([
    ['changes only their labels', [umbrella(inner('1.0.0'))], [umbrella(labelled)]],
    ["has only one of Flux's annotations", [umbrella(NOTE)], [umbrella(annotated)]],
  ])('changes no CRD if it %s', async ([, before, after]) => {
    expect(await diff(before, after)).toMatchObject({ code: 0, complete: true, notes: [] });
  });
});
