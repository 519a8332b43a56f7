// What `diff` makes of outside charts and sources: when it looks into an unchanged one, and when a failure is an error.
import { afterAll, describe, expect, test } from 'vitest';
import { chart, crd, NOTE, yaml } from '../../testing/charts.ts';
import { diffsInScratch, inCrds, inFile, painted, release, widgets } from '../../testing/checkout-parts.ts';
import { startGitServer } from '../../testing/git-server.ts';
import { CHECKOUT, core, flux, helmRelease, helmRepository, kustomization, widget } from '../../testing/repos.ts';
import { serve, startFileServer } from '../../testing/servers.ts';
import { PLAIN } from '../../testing/shared-world.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const { diff } = diffsInScratch();
const files = await startFileServer();
const git = await startGitServer();
const locked = await serve((_request, response) => response.writeHead(401).end());
afterAll(() => [files, git, locked].forEach((server) => server.stop()));

const sourceRef = { ...CHECKOUT, namespace: 'flux-system' };
const CHARTS = {
  fleet: { templates: [kustomization('db', 'db', { prune: true })] },
  tenant: { templates: [flux('Kustomization', 'db', { path: 'db', prune: true, sourceRef }, 'team')] },
  user: { templates: [painted] },
  operator: { crds: [widgets()] },
  gadgets: { crds: [crd('Gadget', 'shop.example.com')] },
  plain: { templates: [NOTE] },
};
for (const [name, contents] of Object.entries(CHARTS)) await files.publish(chart(name, '1.0.0', contents));

const outside = (name, { at = '1.0.0', url = files.url, spec = {} } = {}) => ({
  'clusters/prod/charts.yaml': helmRepository(url),
  [`apps/outside-${name}.yaml`]: helmRelease(name, name, at, spec),
});
git.commit('theirs', ['refs/heads/master'], {
  'all.yaml': [widgets(), core('ConfigMap', 'settings', { data: { 'values.yaml': 'field: colour' } })],
});
const inGit = (url = `${git.url}/theirs`) => ({
  'clusters/prod/theirs.yaml': [
    flux('GitRepository', 'theirs', { url }),
    kustomization('theirs', '.', { sourceRef: { kind: 'GitRepository', name: 'theirs' } }),
  ],
});
const UNREACHABLE = inGit('http://127.0.0.1:1/theirs');
const DB = { 'db/all.yaml': painted };
const DELETED = { code: 3, complete: true, objects: [{ object: 'shop/painted', deleted: true }] };

describe.concurrent('the Kustomization that an unchanged chart renders is followed', () => {
  const TEAM = { 'clusters/prod/team.yaml': { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'team' } } };
  const RENAMED = { 'clusters/prod/apps.yaml': kustomization('renamed', 'apps', { prune: true }) };

  testVariants([
    ['if its Namespace is deleted', 'tenant', TEAM, {}, DELETED],
    ['if the parent of its release is renamed', 'fleet', {}, RENAMED, DELETED],
    ['if a CRD is deleted', 'fleet', inFile(), {}, DELETED],
    ['if a CRD loses a field', 'fleet', inFile(), inFile(PLAIN), { code: 3, objects: [{ file: 'db/all.yaml' }] }],
  ])('%s', async ([, name, before, after, expected]) => {
    expect(await diff([outside(name), DB, before], [outside(name), DB, after])).toMatchObject(expected);
  });

  test('or else the result is not complete', FULL, async () => {
    const unreachable = outside('tenant', { url: 'http://127.0.0.1:1' });
    expect(await diff([unreachable, TEAM], [unreachable])).toMatchObject({
      code: 1,
      complete: false,
      notRendered: [{ release: 'shop/tenant' }],
    });
  });

  test('as is an unchanged Git source, which is no error if it is unreachable', FULL, async () => {
    expect(await diff([UNREACHABLE, TEAM], [UNREACHABLE])).toMatchObject({
      code: 1,
      complete: false,
      notRead: ['Kustomization flux-system/theirs'],
    });
  });
});

test.concurrent("an unchanged chart's objects are named when their CRD leaves crds/", async () => {
  const dropped = release('operator', { templates: [NOTE] });
  expect(await diff([inCrds(), outside('user')], [dropped, outside('user')])).toMatchObject({
    code: 1,
    complete: true,
    objects: [{ object: 'shop/painted', release: 'shop/user', withoutCrd: true }],
  });
});

describe.concurrent("an object that is rendered only if another chart's CRD exists", () => {
  const gated = (object, name = 'app') =>
    release(name, {
      templates: [`{{ if .Capabilities.APIVersions.Has "shop.example.com/v1" }}\n${yaml(object)}{{ end }}`],
    });
  const [app, renamed] = [gated(painted), gated(painted, 'next')];
  const misspelt = gated(widget('painted', { colur: 'red' }));
  const relabelled = gated({ ...painted, metadata: { ...painted.metadata, labels: { a: 'b' } } });

  testVariants([
    ['goes with a renamed release', outside('operator'), renamed, DELETED],
    ['is tried when it is edited', outside('operator'), misspelt, { code: 3, objects: [{ misfit: {} }] }],
    ['is not there if nothing ships that CRD', outside('plain'), renamed, { code: 0, complete: true }],
    ['may be there if a chart cannot be searched', outside('absent'), renamed, { code: 1, complete: false }],
    ['needs no search while it stays as it is', outside('absent'), relabelled, { code: 0, complete: true }],
    ['goes too if a Git source has that CRD', inGit(), renamed, DELETED],
    ['may be there if a Git source is unreachable', UNREACHABLE, renamed, { code: 1, complete: false }],
    ['needs no Git source while it stays as it is', UNREACHABLE, relabelled, { code: 0, complete: true }],
  ])('%s', async ([, other, after, expected]) => {
    expect(await diff([other, app], [other, after])).toMatchObject(expected);
  });

  testVariants([
    ['its template', '"shop.example.com/v1/Gadget"', {}],
    ['its values', '.Values.api', { api: 'shop.example.com/v1/Gadget' }],
  ])('loses a field, if %s name another kind of the same group', async ([, api, values]) => {
    const templates = [`{{ if .Capabilities.APIVersions.Has ${api} }}\n${yaml(painted)}{{ end }}`];
    const others = [release('app', { templates }, { values }), outside('gadgets')];
    expect(await diff([inFile(), ...others], [inFile(PLAIN), ...others])).toMatchObject({
      code: 3,
      objects: [{ object: 'shop/painted', release: 'shop/app' }],
    });
  });
});

describe.concurrent('a release is rendered again once an unchanged Git source has brought', () => {
  const adaptive = '/{{ .Capabilities.APIVersions.Has "shop.example.com/v1" | ternary "v1" "v1beta1" }}';
  const valuesFrom = [{ kind: 'ConfigMap', name: 'settings' }];

  testVariants([
    ['its CRD', yaml(painted).replace('/v1', adaptive), {}],
    ['its values', yaml(painted).replace('colour', '{{ .Values.field | default "colur" }}'), { valuesFrom }],
  ])('%s', async ([, template, spec]) => {
    const found = await diff([inGit()], [inGit(), release('app', { templates: [template] }, spec)]);
    expect(found).toMatchObject({ code: 0, complete: true, objectsChecked: 1 });
  });
});

test.for([
  ['2.0.0', 2],
  ['1.0.0', 1],
])('a chart whose dependency wants a login, and is at %s in NEW, exits with %i', FULL, async ([bumped, code]) => {
  const [before, after] = ['1.0.0', bumped].map((version, index) => {
    const dependencies = [{ name: 'sub', version, repository: locked.url }];
    const metadata = { apiVersion: 'v2', name: 'app', version: `1.0.${index}`, dependencies };
    return [release('app', { templates: [NOTE] }), { 'charts/app/Chart.yaml': metadata }];
  });
  expect(await diff(before, after)).toMatchObject({ code, notes: [expect.stringContaining('cannot pull sub')] });
});

describe.concurrent('a chart that cannot be pulled', () => {
  const url = 'http://127.0.0.1:1';
  const spec = { values: { replicas: 2 } };

  testVariants([
    ['as its source is unreachable', { url }, { url, at: '2.0.0' }, 1],
    ['in NEW, as its source answers that it has none', {}, { at: '2.0.0' }, 2],
    [
      'in either, as its source answers with one error',
      { url: `${files.url}/a` },
      { url: `${files.url}/a`, at: '2' },
      2,
    ],
    ['in OLD, which NEW repairs', { at: '0.1.0' }, {}, 1],
    ['in either, while only its values change', { at: '0.1.0' }, { at: '0.1.0', spec }, 1],
  ])('%s', async ([, before, after, code]) => {
    const found = await diff([outside('plain', before)], [outside('plain', after)]);
    expect(found).toMatchObject({ code, complete: false, notes: [expect.stringContaining('cannot pull plain')] });
  });
});
