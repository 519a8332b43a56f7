// The CRDs that Kustomizations apply, and the changes that `diff` cannot look into.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { crd, text, version, yaml } from '../../testing/charts.ts';
import { cli, scratch } from '../../testing/process.ts';
import { core, flux, helmRelease, kustomization, widget, writeRepo } from '../../testing/repos.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';
import { FULL } from '../../testing/variants.ts';

const NAME = 'widgets.shop.example.com';
const NOWHERE = 'http://127.0.0.1:1';
const widgets = (fields = COLOURED, more?) => crd('Widget', 'shop.example.com', fields, more);
const painted = widget('painted', { colour: 'red' });
const paintedInV2 = widget('painted', { colour: 'red' }, 'shop.example.com/v2');
const annotated = (object, name, value) => ({
  ...object,
  metadata: {
    ...object.metadata,
    annotations: { ...object.metadata.annotations, [`kustomize.toolkit.fluxcd.io/${name}`]: value },
  },
});
const UNPRUNED = annotated(widgets(), 'prune', 'disabled');

const home = scratch();
afterAll(() => rmSync(home, { recursive: true }));
const write = (files) => writeRepo(mkdtempSync(join(home, 'case-')), files);

/** A cluster with the Kustomization `crds`, which applies `definitions`, and with `objects` in its own folder. */
const repo = (definitions, objects = [painted], spec = {}, name = 'crds') => ({
  'clusters/prod/all.yaml': [kustomization(name, 'crds', { prune: true, ...spec }), ...objects],
  'crds/all.yaml': [core('ConfigMap', 'other', {}), ...definitions],
});

async function diff(before, after, ...args) {
  const { code, stdout, stderr } = await cli(['diff', write(before), write(after), '-ojson', ...args]);
  return { code, stderr, ...JSON.parse(stdout || '{}') };
}

describe.concurrent('a CRD that is a plain file', () => {
  const twoVersions = (served) =>
    widgets({}, { versions: [version('v1', COLOURED, { served, storage: false }), version('v2', COLOURED)] });

  test.for([
    ['stays as it is', repo([widgets()]), repo([widgets()]), 0],
    [
      'gains a description',
      repo([widgets()]),
      repo([widgets({ ...COLOURED, size: { ...text, description: 'a' } })]),
      0,
    ],
    ['is added', repo([], []), repo([widgets()]), 1],
    ['gains a field', repo([widgets()]), repo([widgets({ ...COLOURED, shape: text })]), 1],
    ['loses a field that no object has', repo([widgets()]), repo([widgets(PLAIN)], []), 1],
    [
      'loses a field of an object that Flux ignores',
      repo([widgets()]),
      repo([widgets(PLAIN)], [annotated(painted, 'ssa', 'Ignore')]),
      1,
    ],
    ['stops serving the version of an object', repo([twoVersions(true)]), repo([twoVersions(false)]), 3],
    [
      'drops its storage version',
      repo([widgets()], []),
      repo([widgets({}, { versions: [version('v2', PLAIN)] })], []),
      3,
    ],
    ['is deleted with its objects', repo([widgets()]), repo([], []), 1],
    ['is deleted, and protected', repo([UNPRUNED]), repo([]), 1],
    [
      'is deleted from a Kustomization that does not prune',
      repo([widgets()], [painted], { prune: false }),
      repo([], [painted], { prune: false }),
      1,
    ],
    ['is deleted as pruning is switched off', repo([widgets()]), repo([], [painted], { prune: false }), 3],
    ['is deleted, and protected under IfNotPresent', repo([annotated(UNPRUNED, 'ssa', 'IfNotPresent')]), repo([]), 3],
    ['is deleted, and skipped by Flux', repo([annotated(widgets(), 'reconcile', 'disabled')]), repo([]), 3],
    [
      'drops an old version under force',
      repo([twoVersions(false)], [paintedInV2], { force: true }),
      repo([widgets({}, { versions: [version('v2', COLOURED)] })], [paintedInV2], { force: true }),
      3,
    ],
    ['has its Kustomization renamed', repo([widgets()]), repo([widgets()], [painted], {}, 'renamed'), 3],
    ['is malformed', repo([widgets()]), repo([widgets({}, { versions: 'v1' })]), 2],
  ])('%s', async ([, before, after, expected]) => {
    expect((await diff(before, after)).code).toBe(expected);
  });

  test('loses a field in use', async () => {
    const pair = [repo([widgets()]), repo([widgets(PLAIN)])];
    const { code, kustomizations } = await diff(...pair);
    expect(code).toBe(3);
    expect(kustomizations).toMatchObject([
      {
        kustomization: 'flux-system/crds',
        crds: [{ name: NAME, action: 'refused', removed: ['v1.spec.colour'] }],
        objects: [
          { object: 'shop/painted', file: 'clusters/prod/all.yaml', message: 'v1.spec.colour would be pruned' },
        ],
      },
    ]);
    for (const output of ['table', 'markdown']) {
      const { stdout } = await cli(['diff', ...pair.map(write), '-o', output]);
      expect(stdout).toMatch(/Kustomization flux-system\/crds[^]*- v1.spec.colour/);
      expect(stdout).toContain('Refused: 1 object would not fit the CRD.');
    }
  });

  test('gains a field, and the comment opens with the objects that were checked', async () => {
    const objects = [painted, widget('plain', {})];
    const pair = [repo([widgets()], objects), repo([widgets({ ...COLOURED, shape: text })], objects)];
    expect((await diff(...pair)).objectsChecked).toBe(2);
    const { stdout } = await cli(['diff', ...pair.map(write), '-omarkdown']);
    expect(stdout).toMatch(/^### Changes: 1 CRD would be upgraded, and no object is affected \(2 checked\)\.\n/);
  });

  test('is deleted while it has objects', async () => {
    const { code, kustomizations } = await diff(repo([widgets()]), repo([]));
    expect(code).toBe(3);
    expect(kustomizations).toMatchObject([
      {
        deleted: [NAME],
        objects: [{ object: 'shop/painted', deleted: true }],
        notes: [expect.stringContaining('deploy kustomize.toolkit.fluxcd.io/prune: disabled on it first')],
      },
    ]);
  });

  test('may be given as a file or in a folder', async () => {
    const saved = `\uFEFF---\n${yaml(widgets(PLAIN))}`.replaceAll('\n', '\r\n');
    const folders = [write({ 'crd.yml': widgets() }), write({ 'crd.yml': saved })];
    for (const pair of [folders, folders.map((folder) => join(folder, 'crd.yml'))]) {
      const { code, stdout } = await cli(['diff', ...pair]);
      expect([code, stdout]).toEqual([1, expect.stringContaining('- v1.spec.colour')]);
    }
  });
});

describe.concurrent('what cannot be read is excused only while it does not change', () => {
  const remoteSource = (tag) =>
    repo([], [flux('GitRepository', 'theirs', { url: NOWHERE, ref: { tag } })], {
      sourceRef: { kind: 'GitRepository', name: 'theirs' },
    });
  const remoteBase = (tag) => ({
    ...repo([]),
    'crds/kustomization.yaml': { resources: ['all.yaml', `${NOWHERE}/${tag}.yaml`] },
  });

  test.for([
    ['a remote source', remoteSource],
    ['a remote base', remoteBase],
  ])('%s', async ([, repoAt]) => {
    expect(await diff(repoAt('v1'), repoAt('v1'))).toMatchObject({ code: 0, complete: true, kustomizations: [] });
    expect(await diff(repoAt('v1'), repoAt('v2'))).toMatchObject({
      code: 1,
      complete: false,
      kustomizations: [{ kustomization: 'flux-system/crds', compared: false }],
    });
  });

  test('a build that fails on both sides, which --strict makes an error', async () => {
    const failing = (fields) => ({
      ...repo([widgets(fields)]),
      'crds/kustomization.yaml': { resources: ['all.yaml'], patches: [{ patch: yaml(core('Pod', 'absent', {})) }] },
    });
    expect(await diff(failing(PLAIN), failing(PLAIN), '--strict')).toMatchObject({ code: 0, complete: true });
    expect(await diff(failing(COLOURED), failing(PLAIN))).toMatchObject({ code: 1, complete: false });
    expect(await diff(failing(COLOURED), failing(PLAIN), '--strict')).toMatchObject({ code: 2, result: 'error' });
  });

  test('a folder that lacks a file on both sides', FULL, async () => {
    const lacking = (fields) => ({
      ...repo([widgets(fields)]),
      'crds/kustomization.yaml': { resources: ['all.yaml', 'absent.yaml'] },
    });
    expect(await diff(lacking(PLAIN), lacking(PLAIN))).toMatchObject({ code: 0, complete: true });
    expect(await diff(lacking(COLOURED), lacking(PLAIN))).toMatchObject({ code: 1, complete: false });
  });
});

describe.concurrent('what cannot be read is never excused if', () => {
  /** Stands in for a kustomize that is ended, as after its time limit, on each folder that has this text. */
  function endedOn(word) {
    const path = join(mkdtempSync(join(home, 'bin-')), 'kustomize');
    writeFileSync(path, `#!/bin/sh\ngrep -rq ${word} "$2" && kill -KILL $$\nexec kustomize "$@"\n`, { mode: 0o755 });
    return `--kustomize-binary=${path}`;
  }

  test.for([
    ["the cluster's folder", 'painted', 'the folder clusters/prod'],
    ['a Kustomization', 'ConfigMap', 'flux-system/crds'],
  ])('kustomize is cut short on %s', async ([, word, kustomization]) => {
    expect(await diff(repo([widgets()]), repo([widgets()]), endedOn(word))).toMatchObject({
      code: 1,
      complete: false,
      kustomizations: [{ kustomization, compared: false }],
    });
  });

  test("kustomize is cut short on NEW's root, which is an error and deletes nothing", FULL, async () => {
    const root = kustomization('flux-system', 'clusters/prod');
    const pair = [[], [widget('huge', {})]].map((more) => repo([widgets()], [root, painted, ...more]));
    expect(await diff(...pair, endedOn('huge'))).toMatchObject({ code: 2, kustomizations: [{ deleted: [] }] });
  });

  test('it applies further Kustomizations', FULL, async () => {
    const nested = (fields) => ({
      ...repo([kustomization('inner', 'inner')]),
      'crds/kustomization.yaml': { resources: ['all.yaml'], patches: [{ patch: yaml(core('Pod', 'absent', {})) }] },
      'inner/crd.yaml': widgets(fields),
    });
    expect(await diff(nested(COLOURED), nested(PLAIN))).toMatchObject({ code: 1, complete: false });
  });
});

describe.concurrent('a slip is named:', () => {
  test("a folder with nothing of Flux's", async () => {
    const files = { 'apps/all.yaml': core('ConfigMap', 'other', {}) };
    expect(await diff(files, files, '--path=apps')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--path'),
    });
  });

  test('a kind in the wrong case', async () => {
    const { code, notFollowed } = await diff(
      repo([]),
      repo([{ ...helmRelease('app', 'app', '1.0.0'), kind: 'Helmrelease' }]),
    );
    expect([code, notFollowed[0].message]).toEqual([2, 'crds/all.yaml: kind Helmrelease must be spelled HelmRelease']);
  });
});

test("a .sourceignore switches Flux's default exclusions off", FULL, async () => {
  const before = { ...repo([widgets()]), 'crds/.sops.yaml': { creation_rules: [] } };
  const { code, notFollowed } = await diff(before, { ...before, '.sourceignore': '*.md' });
  expect([code, notFollowed[0].message]).toEqual([2, expect.stringContaining('crds/.sops.yaml')]);
});

test('--substitute leaves a Kustomization without postBuild alone', async () => {
  const files = repo([core('ConfigMap', 'script', { data: { run: 'echo ${files[@]}' } })]);
  expect(await diff(files, files, '--substitute=A=b')).toMatchObject({ code: 0, notFollowed: [] });
});
