import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { archiveOf, chart, crd, hasRealCharts, integer, NO_REAL_CHARTS, realChart } from '../../testing/charts.ts';
import { text, version, writeFolder, yaml } from '../../testing/charts.ts';
import { cli, scratch } from '../../testing/process.ts';
import { pullChart, pushChart } from '../../testing/registry.ts';
import { chartAt, CHECKOUT, core, flux, helmRelease, helmRepository, kustomization } from '../../testing/repos.ts';
import { widget, writeBump, writeRepo } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';
import { FULL } from '../../testing/variants.ts';

const GROUP = 'shop.example.com';
const widgets = (fields, more?) => crd('Widget', GROUP, fields, more);
const FIELDS = {
  '1.0.0': { size: integer, color: text, label: text },
  '2.0.0': { size: { ...integer, maximum: 10 }, shape: text, label: { ...text, maxLength: 5 } },
};
const VERSIONS = Object.keys(FIELDS);
const app = (at) => chart('app', at, { crds: [widgets(FIELDS[at])] });
const optional = (at) =>
  chart('optional', at, {
    values: { install: false },
    templates: [`{{ if .Values.install }}\n${yaml(widgets(FIELDS[at]))}{{ end }}`],
  });

const home = scratch();
const env = { HOME: home, XDG_CONFIG_HOME: home, XDG_CACHE_HOME: home, XDG_DATA_HOME: home };
const folder = () => mkdtempSync(join(home, 'case-'));
let files, registry;

beforeAll(async () => {
  files = await startFileServer();
  registry = files.url.replace('http', 'oci');
  for (const made of VERSIONS.flatMap((at) => [app(at), optional(at)])) {
    await files.publish(made);
    await pushChart(files, `charts/${made.name}`, made);
  }
  for (const at of VERSIONS) {
    await pushChart(files, 'charts/prefixed', { ...app(at), version: `v${at}` });
    await pushChart(files, 'charts/app', { ...app(at), version: `build-${at[0]}` });
  }
});
afterAll(() => (files.stop(), rmSync(home, { recursive: true })));

async function diff(pair, ...args) {
  const { code, stdout, stderr } = await cli(['diff', ...pair, '-o', 'json', ...args], { env });
  const view = JSON.parse(stdout || '{}');
  const byName = Object.fromEntries(view.releases?.map((release) => [release.release, release]) ?? []);
  return {
    code,
    stderr,
    stdout,
    ...view,
    byName,
    problems: view.notFollowed?.map((problem) => `${problem.subject}: ${problem.message}`),
  };
}

/** A cluster whose Kustomization `apps` applies the folder apps/. */
const cluster = (more = {}) => ({
  'clusters/prod/apps.yaml': [kustomization('apps', './apps', more), helmRepository(files.url)],
});
const bump = (repoAt, ...args) => diff(writeBump(folder(), repoAt), ...args);
const BUMPED = { name: `widgets.${GROUP}`, action: 'upgrade', added: ['v1.spec.shape'], removed: ['v1.spec.color'] };
const bumped = (byName) => Object.keys(byName).filter((key) => byName[key].crds[0]?.removed[0] === 'v1.spec.color');

describe('two charts', () => {
  const folders = (...charts) => charts.map((made) => writeFolder(folder(), made.files));

  test('may be an archive, a folder or an oci:// reference', async () => {
    const archive = join(folder(), 'app.tgz');
    writeFileSync(archive, await archiveOf(app('1.0.0')));
    for (const next of [...folders(app('2.0.0')), `${registry}/charts/app:2.0.0`]) {
      const { code, result, releases } = await diff([archive, next]);
      expect([code, result]).toEqual([1, 'changes']);
      expect(releases).toMatchObject([{ release: null, crds: [BUMPED], objects: [], to: { version: '2.0.0' } }]);
      expect(releases[0].crds[0].risks).toContain('v1.spec.size has tighter validation (maximum)');
    }
  });

  test('take values, which may switch templated CRDs on', async () => {
    const pair = folders(...VERSIONS.map(optional));
    const values = join(folder(), 'values.yaml');
    writeFileSync(values, '\uFEFFinstall: true\r\n');
    expect(await diff(pair)).toMatchObject({ code: 0, releases: [{ crds: [] }] });
    expect(await diff(pair, '-f', values)).toMatchObject({
      code: 1,
      releases: [{ crds: [{ ...BUMPED, templated: true }] }],
    });
  });

  test('do not differ by descriptions, but by a field of that name', async () => {
    const of = (fields) => chart('app', '1.0.0', { crds: [widgets(fields)] });
    const [plain, described, more] = folders(
      of({ a: text }),
      of({ a: { ...text, description: 'A' } }),
      of({ a: text, description: text }),
    );
    expect(await diff([plain, described])).toMatchObject({ code: 0, releases: [{ crds: [{ action: 'unchanged' }] }] });
    expect((await diff([plain, more])).releases[0].crds[0].added).toEqual(['v1.spec.description']);
  });

  test('name a CRD that goes, and do not take a failed render for one', async () => {
    const templated = (...templates) => chart('app', '1.0.0', { templates });
    const [has, lacks, fails] = folders(
      templated(widgets({})),
      templated(),
      templated(widgets({}), '{{ fail "no size" }}'),
    );
    expect(await diff([has, lacks])).toMatchObject({
      code: 1,
      releases: [{ deleted: [BUMPED.name], notes: [expect.stringMatching(/Helm deletes it/)] }],
    });
    expect(await diff([has, has], '--helm-binary', '/absent')).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/needs the helm program/),
    });
    expect((await diff([fails, has])).releases).toMatchObject([
      { compared: false, crds: [], notes: [expect.stringMatching(/In OLD, helm template failed.*: no size$/)] },
    ]);
  });

  test('bad arguments are named', async () => {
    const [one] = folders(optional('1.0.0'));
    const checkout = writeRepo(folder(), cluster());
    for (const [args, message] of [
      [[one, `${one}/absent`], /absent does not exist/],
      [[one, checkout], /give two charts or two checkouts/],
      [[one, one, '--source', 'x'], /--source is for two checkouts/],

      [[checkout, checkout, '--set', 'a=b'], /--set is for two charts/],
      [[checkout, checkout, '--path', 'clusters/test'], /clusters\/test does not exist/],
      [[checkout, checkout, '--path', '../..'], /lies outside the checkout/],
      [[checkout, checkout, '--kustomize-binary', '/absent'], /needs the kustomize program/],
    ])
      expect(await diff(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  });
});

describe('two checkouts', () => {
  test('name the objects that would be pruned or rejected, and fetch nothing if nothing changed', async () => {
    const pair = writeBump(folder(), (at) => ({
      ...cluster(),
      'apps/releases.yaml': [helmRelease('app', 'app', at), helmRelease('other', 'optional', '1.0.0')],
      'apps/deep/er/widgets.yml': [widget('red', { color: 'hunter2' }), widget('fine', { size: 3, typo: 1 })],
      'apps/base/kustomization.yaml': { resources: ['../../shared/big.yaml'] },
      'apps/base/unlisted.yaml': widget('unlisted', { color: 'red' }),
      'shared/big.yaml': `\uFEFF---\n---\n${yaml(widget('big', { size: 11 }))}`.replaceAll('\n', '\r\n'),
      // This pull request corrects one.
      'apps/moved.yaml': widget('moved', at === '1.0.0' ? { color: 'red' } : { shape: 'round' }),
    }));
    files.downloads.length = 0;
    // The cache goes by digest, and has the archives that other tests pulled from the registry.
    rmSync(join(home, 'flux-crds'), { recursive: true, force: true });
    const { code, result, releases, unchanged, problems, stdout } = await diff(pair, '--path', './clusters/prod/');
    expect([code, result, unchanged, problems]).toEqual([3, 'refused', 1, []]);
    expect(releases).toMatchObject([{ release: 'shop/app', crds: [{ ...BUMPED, action: 'upgrade' }] }]);
    expect(releases[0].crds[0].risks).toContain('v1.spec.size has tighter validation (maximum)');
    expect(releases[0].crds[0].atRisk).toMatchObject([{ path: 'v1.spec.color', objects: ['shop/red'] }]);
    expect(releases[0].objects).toEqual([
      {
        object: 'shop/big',
        kind: 'Widget',
        file: 'shared/big.yaml',
        message: 'v1.spec.size would be rejected (maximum 10)',
        misfit: { crd: BUMPED.name, undeclared: [], violations: ['v1.spec.size would be rejected (maximum 10)'] },
      },
      {
        object: 'shop/red',
        kind: 'Widget',
        file: 'apps/deep/er/widgets.yml',
        message: 'v1.spec.color would be pruned',
        misfit: { crd: BUMPED.name, undeclared: ['v1.spec.color'], violations: [] },
      },
    ]);
    expect(stdout).not.toContain('hunter2');
    const archives = files.downloads.map(({ path }) => path).filter((path) => path.endsWith('.tgz'));
    expect(archives.sort()).toEqual(['/app-1.0.0.tgz', '/app-2.0.0.tgz', '/optional-1.0.0.tgz']);

    const table = await cli(['diff', ...pair], { env });
    expect(table.stdout).toBe(`\
Refused: 2 objects would not fit the CRD, and 1 object could not be applied.

Correct these objects
  shared/big.yaml: Widget shop/big: v1.spec.size would be rejected (maximum 10)
  apps/deep/er/widgets.yml: Widget shop/red: v1.spec.color is not in the schema

Flux could not apply these objects
  apps/moved.yaml: Widget shop/moved: it needs the CRD that HelmRelease shop/app upgrades, so the dry run fails and Flux never applies that release. Move the object to a Kustomization whose dependsOn names Kustomization flux-system/apps

CRD changes
  HelmRelease shop/app: app 1.0.0 to 2.0.0
    upgrade
      widgets.shop.example.com
        - v1.spec.color
        ~ v1.spec.size has tighter validation (maximum)
        ~ v1.spec.label has tighter validation (maxLength)
        + v1.spec.shape
`);
    const markdown = await cli(['diff', ...pair, '-o', 'markdown'], { env });
    expect([markdown.code, markdown.stdout.split('\n')[0]]).toEqual([
      3,
      '### Refused: 2 objects would not fit the CRD, and 1 object could not be applied.',
    ]);
    files.downloads.length = 0;
    expect(await diff([pair[1], pair[1]])).toMatchObject({ code: 0, releases: [], unchanged: 2 });
    expect(files.downloads).toEqual([]);
  });

  test("follow patches, components, targetNamespace and variables, also the bootstrap Kustomization's", async () => {
    const patch = (value) => yaml([{ op: 'replace', path: '/spec/chart/spec/version', value }]);
    const bare = (object) => ({ ...object, metadata: { name: object.metadata.name } });
    const { byName, problems } = await bump((at) => ({
      'clusters/prod/flux-system/sync.yaml': kustomization('flux-system', './clusters/prod', {
        postBuild: { substitute: { FOLDER: 'apps' } },
      }),
      'clusters/prod/apps.yaml': [
        helmRepository(files.url),
        kustomization('apps', '/${FOLDER}', {
          targetNamespace: 'moved',
          components: ['../extra', '../absent'],
          ignoreMissingComponents: true,
          patches: [{ target: { name: 'patched' }, patch: patch(at) }],
          postBuild: { substitute: { CHART: 'app' }, substituteFrom: [{ kind: 'ConfigMap', name: 'settings' }] },
        }),
        kustomization('later', 'later'),
      ],
      'later/nested.yaml': kustomization('settings', 'settings'),
      'settings/kustomization.yaml': {
        configMapGenerator: [
          {
            name: 'settings',
            namespace: 'flux-system',
            envs: ['settings.env'],
            options: { disableNameSuffixHash: true },
          },
        ],
      },
      'settings/settings.env': `VERSION=${at}\nCHART=overridden\n`,
      'apps/Kustomization': { Resources: ['--all.yaml'], transformers: ['../transformers'] },
      'apps/--all.yaml': [
        ...['patched', 'by-component', 'transformed'].map((name) => bare(helmRelease(name, 'app', '1.0.0'))),
        helmRelease('substituted', '${CHART}', '${VERSION}'),
        helmRelease('default', 'app', `\${UNSET:=${at}}`),
      ],
      'extra/kustomization.yaml': {
        kind: 'Component',
        patches: [{ path: 'patch.yaml', target: { name: 'by-component' } }],
      },
      'extra/patch.yaml': patch(at),
      'transformers/kustomization.yaml': { resources: ['patch.yaml'] },
      'transformers/patch.yaml': {
        apiVersion: 'builtin',
        kind: 'PatchTransformer',
        metadata: { name: 'p' },
        path: '../extra/patch.yaml',
        target: { name: 'transformed' },
      },
    }));
    expect(problems).toEqual([]);
    expect(bumped(byName)).toEqual(
      ['by-component', 'default', 'patched', 'substituted', 'transformed'].map((name) => `moved/${name}`),
    );
  });

  test("merge a built-in kind's lists as kustomize does, where a later patch relies on it", async () => {
    const pod = (...names) => core('Pod', 'pod', { spec: { containers: names.map((name) => ({ name })) } });
    const second = yaml([{ op: 'add', path: '/spec/containers/1/image', value: 'image' }]);
    const { byName, problems } = await bump((at) => ({
      ...cluster({ patches: [{ patch: yaml(pod('b')) }, { target: { kind: 'Pod' }, patch: second }] }),
      'apps/all.yaml': [pod('a'), helmRelease('app', 'app', at)],
    }));
    expect([problems, bumped(byName)]).toEqual([[], ['shop/app']]);
  });

  test('resolve each kind of source', async () => {
    const byRef = (name, kind = 'OCIRepository') => flux('HelmRelease', name, { chartRef: { kind, name } }, 'shop');
    const oci = (name, ref, image = 'app') => [
      byRef(name),
      flux('OCIRepository', name, { url: `${registry}/charts/${image}`, ref, insecure: true }, 'shop'),
    ];
    const inRepo = { sourceRef: { ...CHECKOUT, namespace: 'flux-system' } };
    const umbrella = (repository, at) =>
      chart('umbrella', '1.0.0', { dependencies: [{ name: 'app', version: at, repository }] });
    const { byName, code } = await bump((at) => {
      const { digest } = pullChart(files, { url: `${registry}/charts/app`, ref: { tag: at } });
      return {
        ...cluster(),
        'apps/all.yaml': [
          helmRelease('range', 'app', `>=0.1 <=${at}`),
          flux('HelmRepository', 'oci', { type: 'oci', url: `${registry}/charts` }, 'shop'),
          helmRelease('oci-range', 'app', `${at[0]}.x`, {}, { sourceRef: { kind: 'HelmRepository', name: 'oci' } }),
          ...oci('tag', { tag: at }),
          ...oci('semver', { semver: `^${at}`, tag: '0.0.1' }),
          ...oci('filter', { semver: '*', semverFilter: `^${at[0]}` }),
          ...oci('prefixed', { semver: `${at[0]}.x` }, 'prefixed'),
          ...oci('pinned', { tag: `${at}@${digest}` }),
          ...oci('named', { tag: `build-${at[0]}` }),
          ...oci('digest', { digest, tag: '0.0.1' }),
          byRef('helm-chart', 'HelmChart'),
          flux(
            'HelmChart',
            'helm-chart',
            { chart: 'app', version: at, sourceRef: { kind: 'HelmRepository', name: 'oci' } },
            'shop',
          ),
          helmRelease('folder', './charts/app', undefined, {}, inRepo),
          helmRelease('local-dependency', 'charts/near', undefined, {}, inRepo),
          helmRelease('remote-dependency', 'charts/far', undefined, {}, inRepo),
          helmRelease('values-files', 'charts/optional', undefined, {}, { ...inRepo, valuesFiles: ['charts/on.yaml'] }),
          byRef('generated', 'ExternalArtifact'),
          flux(
            'ArtifactGenerator',
            'charts',
            {
              sources: [{ alias: 'repo', ...inRepo.sourceRef }],
              artifacts: [
                {
                  name: 'generated',
                  copy: [
                    { from: '@repo/charts/optional/**', to: '@artifact/optional/' },
                    { from: '@repo/charts/on.yaml', to: '@artifact/optional/values.yaml', strategy: 'Merge' },
                  ],
                },
              ],
            },
            'shop',
          ),
        ],
        ...chartAt('charts/app', app(at)),
        ...chartAt('charts/optional', optional(at)),
        ...chartAt('charts/near', umbrella('file://../app', '*')),
        ...chartAt('charts/far', umbrella(files.url, at)),
        'charts/on.yaml': { install: true },
      };
    });
    expect(Object.values(byName).flatMap(({ notes }) => notes)).toEqual([]);
    expect([code, bumped(byName).length]).toEqual([1, 15]);
  });

  test('take valuesFrom, annotations and post-renderers from the repo', async () => {
    const on = (at) => yaml({ install: at === '2.0.0' });
    const from = (name, reference) => helmRelease(name, 'optional', '1.0.0', { valuesFrom: [reference] });
    const patch = yaml([{ op: 'add', path: '/spec/versions/0/schema/openAPIV3Schema/properties/more', value: text }]);
    const { byName } = await bump((at) => ({
      ...cluster(),
      'apps/kustomization.yaml': {
        namespace: 'shop',
        resources: ['all.yaml'],
        configMapGenerator: [{ name: 'generated', files: ['values.yaml=on.yaml'] }],
        configurations: ['names.yaml'],
      },
      'apps/names.yaml': {
        nameReference: [{ kind: 'ConfigMap', fieldSpecs: [{ kind: 'HelmRelease', path: 'spec/valuesFrom/name' }] }],
      },
      'apps/on.yaml': on(at),
      'apps/all.yaml': [
        from('generated', { kind: 'ConfigMap', name: 'generated' }),
        from('secret', { kind: 'Secret', name: 'plain', valuesKey: 'on', targetPath: 'install' }),
        core('Secret', 'plain', { data: { on: btoa(String(at === '2.0.0')) } }),
      ],
    }));
    for (const name of ['shop/generated', 'shop/secret'])
      expect(byName[name].crds).toMatchObject([{ action: 'create' }]);

    const excluding = (release) => ({
      ...release,
      metadata: { ...release.metadata, annotations: { 'crds.policy': 'CreateReplace', 'CRDs.exclude': 'widgets.*' } },
    });
    const postRenderers = [{ kustomize: { patches: [{ target: { kind: 'CustomResourceDefinition' }, patch }] } }];
    const other = await bump((at) => ({
      ...cluster(),
      'apps/all.yaml': [
        excluding(helmRelease('excluding', 'app', at, { install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } })),
        helmRelease('patched', 'optional', '1.0.0', {
          values: { install: true },
          ...(at === '2.0.0' && { postRenderers }),
        }),
      ],
    }));
    expect(other.byName['shop/excluding']).toMatchObject({ result: 'unchanged', crds: [{ action: 'skipped' }] });
    expect(other.byName['shop/patched'].crds).toMatchObject([{ action: 'upgrade', added: ['v1.more'] }]);
  });

  test('name what cannot be known, and go on', async () => {
    const secret = (name, key, namespace?) =>
      core(
        'Secret',
        name,
        { stringData: { [key]: 'ENC[AES256_GCM,data:aGk=,type:str]' }, sops: { version: '3' } },
        namespace,
      );
    const git = { kind: 'GitRepository', name: 'theirs' };
    const pair = writeBump(folder(), (at) => ({
      ...cluster({ postBuild: { substituteFrom: [{ kind: 'Secret', name: 'settings' }] } }),
      'clusters/prod/more.yaml': [
        secret('settings', 'HIDDEN', 'flux-system'),
        flux('GitRepository', 'theirs', { url: `${files.url.replace('//', '//me:hunter2@')}/theirs` }),
        kustomization('theirs', './deploy', { sourceRef: git }),
      ],
      'apps/kustomization.yaml': {
        resources: ['all.yaml', `${files.url}/remote.yaml`],
        patches: [{ path: 'patch.yaml' }],
      },
      'apps/patch.yaml': [core('Service', 'in-the-remote-base', {}), helmRelease('app', 'app', at)],
      'apps/all.yaml': [
        helmRelease('app', 'app', '1.0.0'),
        secret('values', 'values.yaml'),
        helmRelease('encrypted', 'optional', at, { valuesFrom: [{ kind: 'Secret', name: 'values' }] }),
        helmRelease('switch', 'optional', at, { values: { install: '${HIDDEN}' }, releaseName: '${HIDDEN}' }),
        helmRelease('version', 'app', `${at}-\${HIDDEN}`),
        helmRelease('remote', `app-${at}`, undefined, {}, { sourceRef: { ...git, namespace: 'flux-system' } }),
        widget('open', { label: '${HIDDEN}' }),
      ],
    }));
    files.downloads.length = 0;
    const { code, byName, problems, stdout } = await diff(pair, '--offline');
    expect([code, bumped(byName)]).toEqual([1, ['shop/app']]);
    const notes = Object.fromEntries(Object.entries(byName).map(([key, release]) => [key, release.notes.join()]));
    expect(notes).toEqual({
      'shop/app': 'Widget shop/open: v1.spec.label (maxLength 5) is not checked, as a value there is not known',
      'shop/encrypted': 'Secret shop/values is encrypted, so those values are left out. They may switch CRDs on or off',
      'shop/switch': '${HIDDEN} is not known, so those values are left out. They may switch CRDs on or off',
      'shop/version': 'its chart depends on ${HIDDEN}, which is not known',
      'shop/remote': `GitRepository flux-system/theirs is a remote source (${files.url}/theirs)`,
    });
    expect(byName['shop/switch'].crds).toEqual([]);
    expect(problems).toEqual([
      `Kustomization flux-system/apps: apps/kustomization.yaml: ${files.url}/remote.yaml is remote, and is not fetched`,
      'Kustomization flux-system/apps: Secret flux-system/settings is encrypted, so its variables are not known',
      `Kustomization flux-system/theirs: GitRepository flux-system/theirs is a remote source (${files.url}/theirs)`,
    ]);
    expect(stdout).not.toContain('hunter2');
    expect(files.downloads.filter(({ path }) => /remote|theirs/.test(path))).toEqual([]);

    const told = await diff(pair, '--offline', '--substitute', 'HIDDEN=true', '--source', 'flux-system/theirs');
    expect(told.problems.join()).not.toContain('is a remote source');
    expect(told.byName['shop/version'].notes).toEqual([expect.stringMatching(/cannot pull app.*2\.0\.0-true/)]);
  });

  test('a chart that cannot be pulled, or a build that NEW breaks, is an error that stops no other release', async () => {
    const { code, byName, notFollowed } = await bump((at) => ({
      ...cluster(),
      'clusters/prod/more.yaml': [kustomization('breaks', 'breaks'), kustomization('broken', 'absent')],
      'apps/all.yaml': [helmRelease('app', 'app', at), helmRelease('absent', 'app', at.replace('2', '9'))],
      'breaks/release.yaml': helmRelease('hidden', 'app', '1.0.0'),
      'breaks/secret.yaml': at === '1.0.0' ? '' : { apiVersion: 'v1', kind: 'Secret', stringData: { a: 'hunter2' } },
    }));
    expect([code, bumped(byName)]).toEqual([2, ['shop/app']]);
    expect(byName['shop/absent']).toMatchObject({
      result: 'error',
      notes: [expect.stringMatching(/cannot pull app.*9\.0\.0/)],
    });
    expect(byName['shop/hidden'].notes).toEqual(['Kustomization flux-system/breaks could not be read in NEW']);
    expect(notFollowed).toMatchObject([
      { error: true, message: expect.stringMatching(/breaks\/secret.yaml.*missing metadata.name/) },
      { error: false, message: 'absent does not exist' },
    ]);
    expect(JSON.stringify(notFollowed)).not.toMatch(/hunter2|flux-crds-/);
  });

  test('follow a CRD into another release, and a release that comes, goes or goes back', async () => {
    const repo = (...objects) =>
      writeRepo(folder(), { ...cluster(), 'apps/all.yaml': [...objects, widget('red', { color: 'red' })] });
    const none = repo();
    const first = repo(helmRelease('a', 'app', '1.0.0'));
    const renamed = repo(helmRelease('b', 'app', '2.0.0'));
    const second = repo(helmRelease('a', 'app', '2.0.0'));
    expect((await diff([first, renamed])).releases).toMatchObject([
      { release: 'shop/a', to: null, notes: [] },
      { release: 'shop/b', from: null, crds: [{ removed: ['v1.spec.color'] }], objects: [{ object: 'shop/red' }] },
    ]);
    expect((await diff([none, second])).releases).toMatchObject([
      { crds: [{ action: 'create' }], objects: [{ object: 'shop/red' }] },
    ]);
    expect((await diff([first, none])).releases[0].notes).toEqual([
      `widgets.${GROUP} is no longer installed, and stays in the cluster`,
    ]);
    expect(await diff([folder(), first])).toMatchObject({ code: 3, releases: [{ crds: [{ action: 'create' }] }] });
    expect((await diff([second, first])).releases).toMatchObject([
      { crds: [{ added: ['v1.spec.color'] }], objects: [] },
    ]);
  });

  test('reject an object whose version is no longer served', async () => {
    const versions = (served) => [version('v1beta1', {}, { storage: false, served }), version('v1', {})];
    const { code, releases } = await bump((at) => ({
      ...cluster(),
      ...chartAt(
        'chart',
        chart('app', at, { crds: [widgets({}, { scope: 'Cluster', versions: versions(at === '1.0.0') })] }),
      ),
      'apps/all.yaml': [
        helmRelease('app', 'chart', undefined, {}, { sourceRef: { ...CHECKOUT, namespace: 'flux-system' } }),
        widget('old', {}, `${GROUP}/v1beta1`),
        widget('new', {}),
      ],
    }));
    expect([code, releases[0].objects]).toMatchObject([
      3,
      [{ object: 'old', message: expect.stringMatching(/v1beta1 is not served/) }],
    ]);
  });

  test("name the AlertmanagerConfig that kube-prometheus-stack's bump rejects", FULL, async ({ skip }) => {
    skip(!hasRealCharts, NO_REAL_CHARTS);
    const real = { '1.0.0': '75.7.0', '2.0.0': '88.5.3' };
    for (const at of Object.values(real)) await files.publish(realChart('kube-prometheus-stack', at));
    const config = {
      ...widget('twice', { route: { groupBy: ['job', 'job'] } }, 'monitoring.coreos.com/v1alpha1'),
      kind: 'AlertmanagerConfig',
    };
    const { code, releases } = await bump((at) => ({
      ...cluster(),
      'apps/all.yaml': [helmRelease('monitoring', 'kube-prometheus-stack', real[at]), config],
    }));
    expect([code, releases[0].crds.filter(({ action }) => action === 'upgrade').length]).toEqual([3, 10]);
    expect(releases[0].objects).toMatchObject([
      { object: 'shop/twice', message: expect.stringContaining('route.groupBy') },
    ]);
  });
});

test('a pull request cannot read outside the checkout, fetch, run a program or hang the command', async () => {
  const root = folder();
  const outside = writeRepo(join(root, 'outside'), {
    'kustomization.yaml': { resources: ['leak.yaml'] },
    'leak.yaml': helmRelease('leaked', 'app', '1.0.0'),
    ...chartAt('chart', app('1.0.0')),
  });
  const leak = join(outside, 'leak.yaml');
  const url = `${files.url}/never`;
  const ran = join(root, 'ran');
  const plugin = (kind, fields) => yaml({ apiVersion: 'builtin', kind, metadata: { name: 'p' }, ...fields });
  const exec = { 'config.kubernetes.io/function': 'exec: {path: ./run.sh}' };
  const OUTSIDE = /lies outside the checkout/;
  const REMOTE = /is remote, and is not fetched/;
  const LINK = /is a symlink/;
  const cases = {
    up: [{ resources: ['../../outside/leak.yaml'] }, OUTSIDE],
    absolute: [{ resources: [leak] }, OUTSIDE],
    link: [{ resources: ['../link.yaml'] }, LINK],
    'linked-folder': [{ resources: ['../linked/leak.yaml'] }, LINK],
    pipe: [{ resources: ['../pipe.yaml'] }, /no regular file/],
    generator: [{ configMapGenerator: [{ name: 'a', FILES: [`key=${leak}`] }] }, OUTSIDE],
    'long-s': [{ secretGenerator: [{ name: 'a', envſ: [url] }] }, REMOTE],
    patch: [{ patches: [{ Path: url }] }, REMOTE],
    openapi: [{ openapi: { path: url } }, REMOTE],
    git: [{ components: [`${url}.git//base?ref=main`] }, REMOTE],
    builtin: [{ transformers: [plugin('ReplacementTransformer', { replacements: [{ path: url }] })] }, REMOTE],
    exec: [
      { generators: [plugin('Run', { apiVersion: 'example.com/v1', metadata: { name: 'p', annotations: exec } })] },
      /would run a program/,
    ],
    helm: [{ helmCharts: [{ name: 'app', repo: url }] }, /would run a program/],
    cycle: [{ resources: ['../cycle'] }, /includes itself/],
    doubling: [{ resources: ['../twice/0'] }, /reads more than 128 MiB/],
  };
  const inRepo = { sourceRef: { ...CHECKOUT, namespace: 'flux-system' } };
  const releases = {
    flag: [helmRelease('flag', '--help', '1.0.0'), /is not a chart's name/],
    version: [helmRelease('version', 'app', '--help'), /cannot pull app/],
    escape: [
      helmRelease('escape', '../outside/chart', undefined, {}, inRepo),
      /outside\/chart\/Chart.yaml does not exist/,
    ],
    linked: [helmRelease('linked', 'linked/chart', undefined, {}, inRepo), LINK],
    dependency: [helmRelease('dependency', 'needy', undefined, {}, inRepo), OUTSIDE],
    scheme: [
      helmRelease('scheme', 'app', '1.0.0', {}, { sourceRef: { kind: 'HelmRepository', name: 'file' } }),
      /not an address/,
    ],
  };
  const [before, after] = writeBump(root, (at) => ({
    ...cluster(),
    'apps/app.yaml': helmRelease('app', 'app', at),
    ...(at === '2.0.0' && {
      'clusters/prod/more.yaml': [
        ...Object.keys(cases).map((name) => kustomization(name, name)),
        kustomization('again', 'loop'),
      ],
      'loop/again.yaml': kustomization('again', 'loop'),
      'apps/more.yaml': [
        ...Object.values(releases).map(([release]) => release),
        flux('HelmRepository', 'file', { url: `file://${outside}` }, 'shop'),
      ],
      'exec/run.sh': `#!/bin/sh\ntouch ${ran}\n`,
      ...chartAt(
        'needy',
        chart('needy', at, { dependencies: [{ name: 'app', repository: 'file://../../outside/chart' }] }),
      ),
      ...Object.fromEntries(Object.entries(cases).map(([name, [content]]) => [`${name}/kustomization.yaml`, content])),
      ...Object.fromEntries(
        Array.from({ length: 41 }, (_, i) => [
          `twice/${i}/kustomization.yaml`,
          { resources: i < 40 ? [`../${i + 1}`, `../${i + 1}/`] : [] },
        ]),
      ),
    }),
  }));
  symlinkSync(leak, join(after, 'link.yaml'));
  symlinkSync(leak, join(after, 'apps/scanned.yaml'));
  symlinkSync(outside, join(after, 'linked'));
  symlinkSync('..', join(after, 'apps/round'));
  execFileSync('mkfifo', [join(after, 'pipe.yaml')]);
  execFileSync('chmod', ['+x', join(after, 'exec/run.sh')]);
  const listing = readdirSync(join(after, 'clusters/prod'));

  const { code, byName, notFollowed } = await diff([before, after], '--offline');
  expect([code, bumped(byName), existsSync(ran)]).toEqual([2, ['shop/app'], false]);
  const said = Object.fromEntries(notFollowed.map(({ subject, message }) => [subject.split('/')[1], message]));
  const expected = (table) =>
    Object.fromEntries(Object.entries(table).map(([name, [, message]]) => [name, expect.stringMatching(message)]));
  expect(said).toEqual(expected(cases));
  const { 'shop/app': sound, ...others } = byName;
  expect(Object.fromEntries(Object.entries(others).map(([key, { notes }]) => [key.split('/')[1], notes[0]]))).toEqual(
    expected(releases),
  );
  expect(sound.compared).toBe(true);
  expect(files.downloads.filter(({ path }) => path.includes('never'))).toEqual([]);
  expect(readdirSync(join(after, 'clusters/prod'))).toEqual(listing);
});
