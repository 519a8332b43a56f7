// `diff` fetches the Git repositories, OCI artifacts and files that a change needs, and no others.
import { readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { chart, tarball, yaml } from '../../testing/charts.ts';
import { startGitServer, submodule, symlink } from '../../testing/git-server.ts';
import { scratch } from '../../testing/process.ts';
import { pullChart, pushChart } from '../../testing/registry.ts';
import {
  clusterWith,
  COLOURED_CRD,
  differIn,
  fromSource,
  PLAIN_CRD,
  WIDGETS,
  withKustomizationFile,
} from '../../testing/remote-repos.ts';
import { chartAt, CHECKOUT, core, flux, helmRelease, kustomization, widget } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const NOWHERE = 'http://127.0.0.1:1/acme/operator';
const home = scratch();
const diff = differIn(home);
const git = await startGitServer();
const files = await startFileServer();
afterAll(() => {
  git.stop();
  files.stop();
  rmSync(home, { recursive: true });
});

const NOTE = core('ConfigMap', 'note', {});
const operatorAt = (version, definition) => ({
  'crds/widgets.yaml': definition,
  'crds/kustomization.yaml': { resources: ['widgets.yaml'] },
  'next/widgets.yaml': PLAIN_CRD,
  ...chartAt('chart', chart('operator', version, { crds: [definition] })),
});

/** Publishes a repository whose version 1 has `colour` in its CRD, and whose version 2 does not. */
function publish(name) {
  const first = git.commit(name, ['refs/tags/v1.0.0', 'refs/heads/stable'], operatorAt('1.0.0', COLOURED_CRD));
  const refs = ['refs/tags/v2.0.0', 'refs/heads/master', 'refs/heads/main', 'refs/pull/7/head'];
  const second = git.commit(name, refs, operatorAt('2.0.0', PLAIN_CRD), first);
  return { url: `${git.url}/${name}`, first, second };
}

const { url, first, second } = publish('acme/operator');
const V1 = { url, ref: { tag: 'v1.0.0' } };
const V2 = { url, ref: { tag: 'v2.0.0' } };
const at = (spec, more?) => clusterWith(fromSource(spec, more));
const resources = (...entries) => withKustomizationFile({ resources: entries });

const LOSES_COLOUR = {
  code: 3,
  complete: true,
  kustomizations: [
    {
      crds: [{ name: WIDGETS, action: 'refused', removed: ['v1.spec.colour'] }],
      objects: [{ object: 'shop/painted' }],
    },
  ],
};
const DELETES = { code: 3, complete: true, kustomizations: [{ deleted: [WIDGETS] }] };
const UNCHANGED = { code: 0, complete: true, kustomizations: [] };
const NOT_COMPARED = { code: 1, complete: false, kustomizations: [{ compared: false, deleted: [] }] };
const DROP_COLOUR = {
  target: { kind: 'CustomResourceDefinition' },
  patch: yaml([{ op: 'remove', path: '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour' }]),
};

describe.concurrent('a GitRepository', () => {
  testVariants([
    ['tag', { tag: 'v1.0.0' }, { tag: 'v2.0.0' }],
    ['branch', { branch: 'stable' }, { branch: 'main' }],
    ['semver', { semver: '1.x' }, { semver: '>=1.0.0' }],
    ['name', { name: 'refs/tags/v1.0.0' }, { name: 'refs/pull/7/head' }],
    ['commit', { commit: first }, { branch: 'main', commit: second }],
    ['lack of a ref', { branch: 'stable' }, undefined],
  ])('is compared by its %s', async ([, before, after]) => {
    expect(await diff(at({ url, ref: before }), at({ url, ref: after }))).toMatchObject(LOSES_COLOUR);
  });

  const parent = (name) => clusterWith([kustomization(name, 'parent')], { 'parent/all.yaml': fromSource(V1) });
  const local = clusterWith([kustomization('crds', 'crds')], { 'crds/widgets.yaml': COLOURED_CRD });

  testVariants([
    ['another path', at(V1), at(V1, { path: 'next' }), LOSES_COLOUR],
    ['a new patch', at(V1), at(V1, { patches: [DROP_COLOUR] }), LOSES_COLOUR],
    ['its removal', at(V1), clusterWith([]), DELETES],
    ['a new name', at(V1), at(V1, { name: 'renamed' }), DELETES],
    ['a renamed parent', parent('one'), parent('two'), DELETES],
    ['its CRD moved to the checkout', at(V1), local, UNCHANGED],
    ['an `ignore` that drops its CRD', at(V1), at({ ...V1, ignore: '/crds' }), { code: 2 }],
    ['a `sparseCheckout` without its path', at(V1), at({ ...V1, sparseCheckout: ['next'] }), { code: 2 }],
  ])('is fetched for a Kustomization with %s', async ([, before, after, expected]) => {
    expect(await diff(before, after)).toMatchObject(expected);
  });

  test('is fetched if a variable of its Kustomization changes', FULL, async () => {
    git.commit('variable', ['refs/heads/master'], {
      'crds/widgets.yaml': yaml(COLOURED_CRD).replace('colour', '${FIELD}'),
    });
    const withField = (FIELD) =>
      clusterWith([
        ...fromSource(
          { url: `${git.url}/variable` },
          { postBuild: { substituteFrom: [{ kind: 'ConfigMap', name: 'settings' }] } },
        ),
        core('ConfigMap', 'settings', { data: { FIELD } }, 'flux-system'),
      ]);
    expect(await diff(withField('colour'), withField('shape'))).toMatchObject(LOSES_COLOUR);
  });

  test('is not fetched while nothing that it is built from changes, or with --offline', async () => {
    const idle = publish('idle');
    const repo = (tag, interval) => ({
      ...withKustomizationFile({ resources: [`${idle.url}.git//crds?ref=v1.0.0`, 'note.yaml'] }),
      'crds/note.yaml': { ...NOTE, data: { interval } },
      'clusters/prod/more.yaml': fromSource({ url: idle.url, ref: { tag }, interval }, { name: 'idle', interval }),
    });
    const before = repo('v1.0.0', '1m');
    expect(await diff(before, repo('v1.0.0', '5m'))).toMatchObject(UNCHANGED);
    expect(await diff(before, repo('v2.0.0', '1m'), { args: ['--offline'] })).toMatchObject(NOT_COMPARED);
    expect(git.requestsTo('idle')).toEqual([]);
  });

  testVariants([
    ['a misspelt tag', { url, ref: { tag: 'v2.0' } }, 2, 'it has no refs/tags/v2.0'],
    ['a range without a tag', { url, ref: { semver: '3.x' } }, 2, 'it has no tag in the range 3.x'],
    ['an unknown commit', { url, ref: { commit: 'a'.repeat(40) } }, 2, 'not our ref'],
    ['a misspelt URL', { url: `${url}s` }, 2, 'not found'],
    ['a server that is down', { url: NOWHERE }, 1, 'GitRepository flux-system/theirs: cannot fetch'],
  ])('with %s is never green', async ([, spec, code, message]) => {
    const said = expect.stringContaining(message);
    expect(await diff(at(V1), at(spec))).toMatchObject({ ...NOT_COMPARED, code, said });
  });

  test('that answers with an error is one on both sides, unless the change repairs it', FULL, async () => {
    const misspelt = { url, ref: { tag: 'v2.0' } };
    expect((await diff(at(misspelt), at(misspelt, { path: 'next' }))).code).toBe(2);
    expect(await diff(at(misspelt), at(V1))).toMatchObject(NOT_COMPARED);
  });

  test('has the chart of a HelmRelease', async () => {
    const sourceRef = { kind: 'GitRepository', name: 'theirs', namespace: 'flux-system' };
    const repo = (spec) =>
      clusterWith([flux('GitRepository', 'theirs', spec), helmRelease('app', 'chart', undefined, {}, { sourceRef })]);
    expect(await diff(repo(V1), repo(V2))).toMatchObject({
      code: 3,
      releases: [{ from: { version: '1.0.0' }, to: { version: '2.0.0' }, objects: [{ object: 'shop/painted' }] }],
    });
  });

  test('applies a Kustomization with another remote source', FULL, async () => {
    git.commit('fleet', ['refs/tags/one'], { 'all.yaml': fromSource(V1) });
    git.commit('fleet', ['refs/tags/two'], { 'all.yaml': fromSource(V2) });
    const repo = (tag) =>
      clusterWith([
        flux('GitRepository', 'fleet', { url: `${git.url}/fleet`, ref: { tag } }),
        kustomization('fleet', './', { sourceRef: { kind: 'GitRepository', name: 'fleet' } }),
      ]);
    expect(await diff(repo('one'), repo('two'))).toMatchObject(LOSES_COLOUR);
  });

  test.for([
    ['reads a source that changes in the checkout', (version) => fromSource(version)[0], fromSource(V1)[1]],
    [
      'defines the source of a Kustomization that changes',
      (version) => fromSource(V1, { path: version === V1 ? 'crds' : 'next' })[1],
      fromSource(V1)[0],
    ],
  ])('is fetched, although it is unchanged, if it %s', FULL, async ([, inCheckout, inRemote]) => {
    git.commit(inRemote.kind, ['refs/heads/master'], { 'all.yaml': inRemote });
    const repo = (version) =>
      clusterWith([
        flux('GitRepository', 'tenant', { url: `${git.url}/${inRemote.kind}` }),
        kustomization('tenant', './', { sourceRef: { kind: 'GitRepository', name: 'tenant' } }),
        inCheckout(version),
      ]);
    expect(await diff(repo(V1), repo(V2))).toMatchObject(LOSES_COLOUR);
  });

  test('is included in the checkout', FULL, async () => {
    const repo = (spec) =>
      clusterWith([
        flux('GitRepository', 'flux-system', {
          url: NOWHERE,
          include: [{ repository: { name: 'theirs' }, fromPath: 'crds', toPath: 'vendor/crds' }],
        }),
        flux('GitRepository', 'theirs', spec),
        kustomization('flux-system', 'clusters/prod'),
        kustomization('crds', 'vendor'),
      ]);
    expect(await diff(repo(V1), repo(V2))).toMatchObject(LOSES_COLOUR);
    const unreachable = repo({ url: `${NOWHERE}-crds` });
    expect(await diff(unreachable, unreachable)).toMatchObject(UNCHANGED);
    // With the checkout's own URL, the included source is the checkout, which has no such folder.
    const said = expect.stringContaining('include: crds does not exist');
    expect(await diff(repo(V1), repo({ url: NOWHERE }))).toMatchObject({ code: 2, said });
  });

  test('is copied by an ArtifactGenerator', FULL, async () => {
    const repo = (spec) =>
      clusterWith([
        flux('GitRepository', 'theirs', spec),
        flux('ArtifactGenerator', 'parts', {
          sources: [{ alias: 'theirs', kind: 'GitRepository', name: 'theirs' }],
          pathPattern: '@theirs/{part}',
          artifacts: [{ name: 'their-{part}', copy: [{ from: '@theirs/{part}/**', to: '@artifact/' }] }],
        }),
        kustomization('crds', './', { sourceRef: { kind: 'ExternalArtifact', name: 'their-crds' } }),
      ]);
    expect(await diff(repo(V1), repo(V2))).toMatchObject(LOSES_COLOUR);
  });

  test('is not compared where a submodule has changed', FULL, async () => {
    for (const [tag, commit] of Object.entries({ first, second }))
      git.commit('super', [`refs/tags/${tag}`], { 'crds/note.yaml': NOTE, 'crds/theirs': submodule(commit) });
    const repo = (tag, recurseSubmodules) => at({ url: `${git.url}/super`, ref: { tag }, recurseSubmodules });
    expect(await diff(repo('first', true), repo('second', true))).toMatchObject(NOT_COMPARED);
    expect(await diff(repo('first', false), repo('second', false))).toMatchObject(UNCHANGED);
  });

  test('is cached by its commit, by two runs at once, and fetched anew if the cache is damaged', FULL, async () => {
    const cached = publish('cached');
    const env = { XDG_CACHE_HOME: join(home, 'cache') };
    const run = () =>
      diff(...[cached.first, cached.second].map((commit) => at({ url: cached.url, ref: { commit } })), { env });
    expect(await Promise.all([run(), run()])).toMatchObject([LOSES_COLOUR, LOSES_COLOUR]);
    const requests = git.requestsTo('cached').length;
    expect(await run()).toMatchObject(LOSES_COLOUR);
    expect(git.requestsTo('cached')).toHaveLength(requests);

    const folder = join(env.XDG_CACHE_HOME, 'flux-crds/sources');
    expect(readdirSync(folder)).toHaveLength(4);
    for (const name of readdirSync(folder).filter((file) => file.endsWith('.data')))
      truncateSync(join(folder, name), 9);
    expect(await run()).toMatchObject(LOSES_COLOUR);
  });

  test('is fetched although the cache cannot be written', FULL, async () => {
    writeFileSync(join(home, 'a-file'), '');
    expect(await diff(at(V1), at(V2), { env: { XDG_CACHE_HOME: join(home, 'a-file') } })).toMatchObject(LOSES_COLOUR);
  });
});

describe.concurrent('an OCIRepository', async () => {
  const push = async (version, definition) => {
    const archive = await tarball([['./crds/widgets.yaml', yaml(definition)]]);
    return pushChart(files, 'operator', { name: 'operator', version, archive });
  };
  const one = await push('1.0.0', COLOURED_CRD);
  const two = await push('2.0.0', PLAIN_CRD);
  const oci = (more) => at({ ...one, insecure: true, ...more }, { kind: 'OCIRepository' });

  testVariants([
    ['tag', { ref: two.ref }, LOSES_COLOUR],
    ['digest', { ref: { digest: pullChart(files, two).digest } }, LOSES_COLOUR],
    ['semver', { ref: { semver: '*' } }, LOSES_COLOUR],
    ['semverFilter', { ref: { semver: '*', semverFilter: '^1' } }, UNCHANGED],
    ['misspelt tag', { ref: { tag: '2.0' } }, { code: 2 }],
    ['layerSelector', { layerSelector: { mediaType: 'text/plain' } }, { code: 2 }],
    ['ignore', { ignore: 'crds/' }, { code: 2 }],
    ['unreachable URL', { url: NOWHERE.replace('http', 'oci') }, NOT_COMPARED],
  ])('is compared by its %s', async ([, change, expected]) => {
    expect(await diff(oci({}), oci(change))).toMatchObject(expected);
  });
});

describe.concurrent('a URL in a kustomization.yaml', () => {
  const download = (name, content) => files.put(`/releases/${name}`, yaml(content));
  const coloured = download('v1/crds.yaml', COLOURED_CRD);
  const nested = (ref) => {
    const resource = `${url}//crds?ref=${ref}`;
    git.commit('outer', [`refs/tags/${ref}`], {
      'kustomization.yaml': { resources: ['base'] },
      'base/kustomization.yaml': { resources: [resource] },
    });
    return `${git.url}/outer.git?ref=${ref}`;
  };

  testVariants([
    ['a file', coloured, download('v2/crds.yaml', PLAIN_CRD)],
    ['a file without an extension', download('v1/crds', COLOURED_CRD), download('v2/crds', PLAIN_CRD)],
    ['a base', `${url}//crds?ref=v1.0.0`, `${url}.git/crds?timeout=90`],
    ['a base that could be a file', `${url}/crds?ref=stable`, `${url}/crds?version=${second}`],
    ['a base with a base', nested('v1.0.0'), nested('v2.0.0')],
  ])('names %s', async ([, before, after]) => {
    expect(await diff(resources(before), resources(after))).toMatchObject(LOSES_COLOUR);
  });

  const withPatch = (patch) => withKustomizationFile({ resources: [coloured], patches: [patch] });
  const component = { apiVersion: 'kustomize.config.k8s.io/v1alpha1', kind: 'Component', patches: [DROP_COLOUR] };
  git.commit('component', ['refs/heads/main'], { 'kustomization.yaml': component });
  const remotePatch = { target: DROP_COLOUR.target, path: download('patch.yaml', DROP_COLOUR.patch) };

  testVariants([
    ['cannot be reached, which deletes nothing', resources(`${NOWHERE}.yaml`), NOT_COMPARED],
    ['is misspelt', resources(`${coloured}.yaml`), { ...NOT_COMPARED, code: 2 }],
    ['is removed', withKustomizationFile({ resources: ['note.yaml'] }, { 'crds/note.yaml': NOTE }), DELETES],
    ['is patched', withPatch(DROP_COLOUR), LOSES_COLOUR],
    ['is patched from a URL', withPatch(remotePatch), LOSES_COLOUR],
    [
      'gets a remote component',
      withKustomizationFile({ resources: [coloured], components: [`${git.url}/component.git`] }),
      LOSES_COLOUR,
    ],
  ])('%s', async ([, after, expected]) => {
    expect(await diff(resources(coloured), after)).toMatchObject(expected);
  });

  test('is fetched, although it is unchanged, if its HelmRelease has values in the checkout', FULL, async () => {
    const template = yaml(COLOURED_CRD).replace('colour', '{{ .Values.field }}');
    const sourceRef = { ...CHECKOUT, namespace: 'flux-system' };
    const valuesFrom = [{ kind: 'ConfigMap', name: 'values' }];
    const release = download('release.yaml', helmRelease('app', 'chart', undefined, { valuesFrom }, { sourceRef }));
    const repo = (field) =>
      withKustomizationFile(
        { resources: [release, 'values.yaml'] },
        {
          'crds/values.yaml': core('ConfigMap', 'values', { data: { 'values.yaml': yaml({ field }) } }),
          ...chartAt('chart', chart('app', '1.0.0', { templates: [template] })),
        },
      );
    expect(await diff(repo('colour'), repo('shape'))).toMatchObject({ code: 3, releases: [{ release: 'shop/app' }] });
  });

  test('that cannot be reached hides no deletion beside it', FULL, async () => {
    const repo = (...local) =>
      withKustomizationFile({ resources: [`${NOWHERE}.yaml`, ...local] }, { 'crds/widgets.yaml': COLOURED_CRD });
    expect(await diff(repo('widgets.yaml'), repo())).toMatchObject({ ...DELETES, complete: false });
  });

  test('is fetched, although it is unchanged, if Kustomizations cannot be found without it', FULL, async () => {
    const repo = (definition) =>
      clusterWith([kustomization('crds', 'crds')], {
        'clusters/prod/kustomization.yaml': { resources: ['all.yaml'], patches: [remotePatch] },
        'crds/widgets.yaml': definition,
      });
    expect(await diff(repo(COLOURED_CRD), repo(PLAIN_CRD))).toMatchObject(LOSES_COLOUR);
  });
});

test('--source NAME=FOLDER makes a folder of the checkout the root of that source', async () => {
  const sourceRef = { kind: 'OCIRepository', name: 'fleet' };
  const repo = (definition) => ({
    'k8s/prod/all.yaml': [
      ...clusterWith([])['clusters/prod/all.yaml'],
      flux('OCIRepository', 'fleet', { url: NOWHERE.replace('http', 'oci') }),
      kustomization('root', 'prod', { sourceRef }),
      kustomization('crds', 'crds', { sourceRef }),
    ],
    'k8s/crds/widgets.yaml': definition,
  });
  const run = (folder) =>
    diff(repo(COLOURED_CRD), repo(PLAIN_CRD), { args: ['--path=k8s/prod', `--source=fleet=${folder}`] });
  expect(await run('./k8s/')).toMatchObject({ ...LOSES_COLOUR, notFollowed: [] });
  expect(await run('k9s')).toMatchObject({
    code: 2,
    said: expect.stringContaining('--source fleet: k9s is not a folder'),
  });
});

describe('an unchanged GitRepository', () => {
  const sourceRef = { kind: 'GitRepository', name: 'theirs', namespace: 'flux-system' };
  const users = (name) => {
    git.commit(name, ['refs/heads/master'], {
      'crds/applied.yaml': widget('applied', { colour: 'red' }),
      ...chartAt('chart', chart('user', '1.0.0', { templates: [widget('rendered', { colour: 'red' })] })),
    });
    return `${git.url}/${name}`;
  };
  const repoWith = (address, ...objects) => ({
    'clusters/prod/all.yaml': [
      ...objects,
      ...fromSource({ url: address }),
      helmRelease('user', 'chart', '*', {}, { sourceRef }),
    ],
  });
  const BOTH = [{ object: 'shop/applied' }, { object: 'shop/rendered' }];

  test('is read only if a CRD is tightened or deleted', async () => {
    const address = users('users');
    const [coloured, plain] = [COLOURED_CRD, PLAIN_CRD].map((definition) => repoWith(address, definition));
    expect(await diff(plain, coloured)).toMatchObject({ code: 1, complete: true });
    expect(git.requestsTo('users')).toEqual([]);
    expect(await diff(coloured, plain)).toMatchObject({ code: 3, complete: true, kustomizations: [{ objects: BOTH }] });
    expect(await diff(coloured, repoWith(address))).toMatchObject({ code: 3, kustomizations: [{ objects: BOTH }] });
  });

  test.for([NOWHERE, `${git.url}/absent`])(
    'that cannot be read leaves the result incomplete (%#)',
    FULL,
    async (address) => {
      const { code, stdout } = await diff(repoWith(address, COLOURED_CRD), repoWith(address, PLAIN_CRD));
      expect({ code, ...JSON.parse(stdout) }).toMatchObject({
        code: 1,
        complete: false,
        notRead: ['Kustomization flux-system/crds'],
        notRendered: [{ release: 'shop/user' }],
      });
    },
  );

  test('is read for the CRD of an edited object', FULL, async () => {
    const withWidget = (source, spec) => ({
      'clusters/prod/all.yaml': [...fromSource(source), widget('edited', spec)],
    });
    const edit = (source) => diff(withWidget(source, {}), withWidget(source, { colur: 'red' }));
    expect(await edit(V1)).toMatchObject({ code: 3, kustomizations: [{ objects: [{ object: 'shop/edited' }] }] });
    expect(await edit({ url: NOWHERE })).toMatchObject({ code: 1, complete: false });
  });
});

test('a remote base that needs a symlink is not compared', FULL, async () => {
  for (const [tag, definition] of Object.entries({ v1: COLOURED_CRD, v2: PLAIN_CRD }))
    git.commit('linked', [`refs/tags/${tag}`], {
      ...operatorAt('1.0.0', definition),
      'crds/widgets.yaml': symlink('real.yaml'),
      'crds/real.yaml': definition,
    });
  const result = await diff(...['v1', 'v2'].map((tag) => resources(`${git.url}/linked.git//crds?ref=${tag}`)));
  expect(result).toMatchObject({ ...NOT_COMPARED, said: expect.stringContaining('is a symlink') });
});
