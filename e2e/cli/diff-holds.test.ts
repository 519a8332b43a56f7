// `diff` refuses what the gate would hold, and foretells no deletion that Helm would not make.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { chart, crd, version, yaml } from '../../testing/charts.ts';
import { cli, scratch } from '../../testing/process.ts';
import {
  chartAt,
  CHECKOUT,
  helmRelease,
  helmRepository,
  kustomization,
  widget,
  writeRepo,
} from '../../testing/repos.ts';
import { COLOURED, KEPT, patchOfCrds, PLAIN } from '../../testing/shared-world.ts';

const NAME = 'widgets.shop.example.com';
const KEEP = KEPT.metadata.annotations;
const widgets = (fields = COLOURED, more?) => crd('Widget', 'shop.example.com', fields, more);
const templated = (more?) => chart('app', '1.0.0', { templates: [widgets(COLOURED, more)] });
const painted = widget('painted', { colour: 'red' });

const LEFT_BEHIND = {
  code: 1,
  deleted: [],
  kustomizations: [{ objects: [{ object: 'shop/painted', withoutCrd: true }] }],
};

const home = scratch();
afterAll(() => rmSync(home, { recursive: true }));

const withPolicy = (release) => ({
  ...release,
  metadata: { ...release.metadata, annotations: { 'crds.policy': 'CreateReplace' } },
});

/** A checkout with one release of this chart, or with none. */
const repo = (made?, spec = {}, objects = [painted]) => ({
  ...(made && chartAt('chart', made)),
  'clusters/prod/all.yaml': [
    ...(made ? [withPolicy(helmRelease('app', 'chart', undefined, spec, { sourceRef: CHECKOUT }))] : []),
    helmRepository('http://127.0.0.1:1'),
    ...objects,
  ],
});

async function diff(before, after, output = 'json') {
  const folder = mkdtempSync(join(home, 'case-'));
  const checkouts = [writeRepo(join(folder, 'old'), before), writeRepo(join(folder, 'new'), after)];
  const { code, stdout } = await cli(['diff', ...checkouts, '-o', output]);
  const { releases = [], kustomizations } = output === 'json' ? JSON.parse(stdout) : {};
  return { code, stdout, kustomizations, ...releases[0] };
}

test('a field that only another served version loses is refused, unless the CRD can keep it', async () => {
  const versions = (fields) => [version('v1', COLOURED), version('v2', fields, { storage: false })];
  const bump = (where) => {
    const app = (number, fields) => chart('app', number, { [where]: [widgets({}, { versions: versions(fields) })] });
    const nativeSkip = { install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } };
    return diff(repo(app('1.0.0', COLOURED), nativeSkip), repo(app('2.0.0', PLAIN), nativeSkip));
  };
  expect(await bump('templates')).toMatchObject({
    code: 3,
    held: expect.stringContaining('v2.spec.colour would be dropped'),
  });
  expect(await bump('crds')).toMatchObject({ code: 1, held: null });
});

describe.concurrent('a change that makes helm-controller reinstall', () => {
  const RENAMED = { releaseName: 'renamed' };

  test.for([RENAMED, { targetNamespace: 'other' }, { storageNamespace: 'other' }])(
    'is refused with the objects that would go: %o',
    async (spec) => {
      const { code, held, deleted, objects } = await diff(repo(templated()), repo(templated(), spec));
      expect([code, deleted]).toEqual([3, [NAME]]);
      expect(held).toContain('shop/painted');
      expect(objects).toMatchObject([{ object: 'shop/painted', file: 'clusters/prod/all.yaml', deleted: true }]);
    },
  );

  test('is refused although it brings the protection, since Helm uninstalls what OLD has deployed', async () => {
    expect((await diff(repo(templated()), repo(templated(KEPT), RENAMED))).code).toBe(3);
  });

  test.for([
    ['the deployed copy is kept', templated(KEPT)],
    ['the CRD is in crds/', chart('app', '1.0.0', { crds: [widgets()] })],
  ])('passes if %s', async ([, made]) => {
    const { code, held, deleted } = await diff(repo(made), repo(made, RENAMED));
    expect([code, held, deleted]).toEqual([0, null, []]);
  });

  test('with no object in the checkout says that the cluster may have some', async () => {
    const pair = [repo(templated(), {}, []), repo(templated(), RENAMED, [])];
    expect(await diff(...pair)).toMatchObject({ code: 1, held: null, deleted: [NAME] });
    for (const output of ['table', 'markdown'])
      expect((await diff(...pair, output)).stdout).toMatch(/Not known without a cluster:.*objects that are not in/);
  });
});

test('a second, templated copy without a field in use is refused', async () => {
  const contents = { crds: [widgets()] };
  const { code, objects } = await diff(
    repo(chart('app', '1.0.0', contents)),
    repo(chart('app', '2.0.0', { ...contents, templates: [widgets(PLAIN)] })),
  );
  expect(code).toBe(3);
  expect(objects).toMatchObject([{ object: 'shop/painted', message: 'v1.spec.colour would be pruned' }]);
});

test.for([
  [true, 0],
  [false, 3],
])('a value that NEW drops still renders its field if preserveValues is %s', async ([preserveValues, expected]) => {
  const template = `{{ if .Values.coloured }}\n${yaml(widgets())}{{ else }}\n${yaml(widgets(PLAIN))}{{ end }}`;
  const made = chart('app', '1.0.0', { templates: [template] });
  const upgrade = { preserveValues };
  const { code } = await diff(
    repo(made, { upgrade, values: { coloured: true } }),
    repo(made, { upgrade, values: { a: 1 } }),
  );
  expect(code).toBe(expected);
});

describe.concurrent('the templated CRD of a removed release', () => {
  test.for([
    ['commonMetadata', templated(), { commonMetadata: { annotations: KEEP } }],
    ['a post-renderer', templated(), patchOfCrds([{ op: 'add', path: '/metadata/annotations', value: KEEP }])],
    ['the chart', templated(KEPT), {}],
  ])('stays if %s keeps it', async ([, made, spec]) => {
    const { deleted, notes } = await diff(repo(made, spec), repo());
    expect(deleted).toEqual([]);
    expect(notes).toEqual([`${NAME} is no longer installed, and stays in the cluster`]);
  });

  test('is deleted if nothing does, which is refused unless the objects go too', async () => {
    const { code, deleted, objects, notes } = await diff(repo(templated()), repo());
    expect([code, deleted]).toEqual([3, [NAME]]);
    expect(objects).toMatchObject([{ object: 'shop/painted', file: 'clusters/prod/all.yaml', deleted: true }]);
    expect(notes).toEqual([expect.stringContaining('deploy helm.sh/resource-policy: keep on it first')]);
    expect(await diff(repo(templated()), repo(undefined, {}, []))).toMatchObject({
      code: 1,
      deleted: [NAME],
      unknown: ['objects that are not in the checkout'],
    });
  });

  test('stays if the release is suspended', async () => {
    expect(await diff(repo(templated(), { suspend: true }), repo())).toMatchObject(LEFT_BEHIND);
  });
});

describe.concurrent('a templated CRD is deleted, although NEW has it too,', () => {
  const release = helmRelease('app', 'chart', undefined, {}, { sourceRef: CHECKOUT });
  const withMetadata = (metadata) => ({ ...release, metadata: { ...release.metadata, ...metadata } });
  const applied = (name, object = release, spec = { prune: true }, made = templated()) => ({
    ...chartAt('chart', made),
    'clusters/prod/all.yaml': [kustomization(name, 'apps', spec), painted],
    'apps/release.yaml': object,
  });

  test.for([
    ['the HelmRelease moves to another namespace', applied('apps', withMetadata({ namespace: 'tools' }))],
    ['the HelmRelease is renamed', applied('apps', withMetadata({ name: 'b' }))],
    ['its Kustomization is renamed', applied('renamed')],
    ['the chart moves it to crds/', applied('apps', release, undefined, chart('app', '2.0.0', { crds: [widgets()] }))],
  ])('if %s', async ([, after]) => {
    expect(await diff(applied('apps'), after)).toMatchObject({ code: 3, objects: [{ object: 'shop/painted' }] });
  });

  test('unless the renamed Kustomization does not prune', async () => {
    expect((await diff(applied('apps', release, { prune: false }), applied('renamed'))).code).toBe(0);
  });

  test('unless the sidecar guards the upgrade that drops it', async () => {
    const guarded = withMetadata({ annotations: { 'crds.policy': 'CreateReplace' } });
    const without = chart('app', '2.0.0', { templates: [] });
    expect((await diff(applied('apps'), applied('apps', release, undefined, without))).code).toBe(3);
    expect(await diff(applied('apps'), applied('apps', guarded, undefined, without))).toMatchObject(LEFT_BEHIND);
  });
});

test('a changed release with no CRD change gets one line', async () => {
  for (const output of ['table', 'markdown']) {
    const { stdout } = await diff(repo(templated()), repo(templated(), { values: { replicas: 2 } }), output);
    expect(stdout).toMatch(/^(### )?No CRD changes, and no object is affected\.\n$/);
  }
});

test.concurrent.for([
  ['would delete the CRD', {}, true],
  ['would keep it', KEPT, false],
])(
  'if the remediation of an install %s, diff says whether its answer rests on OLD being installed',
  async ([, more, isUnknown]) => {
    const spec = { install: { remediation: { retries: 1 } } };
    const { code, unknown } = await diff(repo(templated(more)), repo(templated(more), spec));
    expect([code, unknown.includes('whether the release is installed')]).toEqual([0, isUnknown]);
  },
);
