// `diff` tries each new or edited object against the CRD that the repo deploys, whoever ships that CRD.
import { existsSync, mkdirSync, mkdtempSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { archiveOf, chart, crd, NOTE, text, version, yaml } from '../../testing/charts.ts';
import {
  diffsInScratch,
  inCrds,
  inFile,
  painted,
  PAINTED,
  release,
  templated,
  widgets,
} from '../../testing/checkout-parts.ts';
import { cli } from '../../testing/process.ts';
import { helmRelease, helmRepository, kustomization, widget, writeRepo } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';
import { COLOURED, PLAIN } from '../../testing/shared-world.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

const { home, diff } = diffsInScratch();

const inGit = (...objects) => ({ 'apps/painted.yaml': objects });
const misspelt = widget('painted', { colur: 'red' });
const blue = widget('painted', { colour: 'blue' });
const user = (template, spec?) => release('user', { templates: [template] }, spec);
const MISSPELT = { object: 'shop/painted', message: 'v1.spec.colur would be pruned' };

testVariants([
  ['in crds/', inCrds()],
  ['in a template', templated()],
  ['in a file', inFile()],
  ['in the values', release('raw', { templates: ['{{ toYaml .Values.object }}'] }, { values: { object: widgets() } })],
])('a misspelt field is refused, and a sound edit passes, with the CRD %s', async ([, shipper]) => {
  expect(await diff([shipper, PAINTED], [shipper, inGit(misspelt)])).toMatchObject({
    code: 3,
    complete: true,
    kustomizations: [{ kustomization: 'flux-system/apps', result: 'refused', objects: [MISSPELT] }],
  });
  const sound = await diff([shipper, PAINTED], [shipper, inGit(blue)]);
  expect(sound).toMatchObject({ code: 0, objectsChecked: 1, notChecked: [], kustomizations: [] });
});

describe.concurrent('an edited object', () => {
  const SHORT = { colour: { ...text, maxLength: 4 } };
  const inBeta = { ...painted, apiVersion: 'shop.example.com/v1beta1' };
  const requiring = inFile();
  requiring['apps/crd.yaml'].spec.versions[0].schema.openAPIV3Schema.properties.spec.required = ['colour'];
  const merged = {
    ...widget('painted', {}),
    metadata: { ...painted.metadata, annotations: { 'kustomize.toolkit.fluxcd.io/ssa': 'merge' } },
  };
  const variables = {
    'clusters/prod/apps.yaml': kustomization('apps', 'apps', {
      postBuild: { substituteFrom: [{ kind: 'Secret', name: 'settings' }] },
    }),
  };
  const skipped = release(
    'other',
    { crds: [widgets(PLAIN)] },
    { install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } },
  );
  const notChecked = (cause) => ({ code: 0, notChecked: [{ kind: 'Widget.shop.example.com', objects: 1, cause }] });
  const refused = (message) => ({ code: 3, objects: [{ message: expect.stringContaining(message) }] });
  const PASSES = { code: 0, objectsChecked: 1, notChecked: [] };

  test.for([
    ['in a version that is not served', [inCrds()], painted, inBeta, refused('v1beta1 is not served')],
    ['that breaks a rule', [inFile(SHORT)], painted, widget('painted', { colour: 'yellow' }), refused('maxLength')],
    ['that keeps an old fault', [inFile()], misspelt, widget('painted', { colur: 'red', colour: 'blue' }), PASSES],
    [
      'that is renamed with an old fault',
      [inFile()],
      misspelt,
      widget('renamed', { colur: 'red' }),
      { objectsChecked: 1, objects: expect.not.arrayContaining([expect.objectContaining({ object: 'shop/renamed' })]) },
    ],
    [
      'that adds a fault to an old one',
      [inFile()],
      misspelt,
      widget('painted', { colur: 'a', b: 'c' }),
      refused('spec.b '),
    ],
    ['with a key without a value', [inFile()], painted, widget('painted', { colour: null }), PASSES],
    ["that fits one of two shippers' copies", [inFile(PLAIN), inCrds()], widget('painted', {}), blue, PASSES],
    ['that lacks a required field', [requiring], painted, widget('painted', {}), refused('required')],
    ['that lacks it, and is merged into a live one', [requiring], painted, merged, notChecked('unknown-value')],
    ['of a kind that nothing ships', [user(NOTE)], painted, misspelt, notChecked('no-crd')],
    ['whose CRD is only in a crds/ that Helm skips', [skipped], widget('painted', {}), blue, notChecked('no-crd')],
    [
      'with an unknown variable',
      [inFile(SHORT), variables],
      painted,
      widget('painted', { colour: '${COLOUR}' }),
      notChecked('unknown-value'),
    ],
  ])('%s', FULL, async ([, parts, before, after, expected]) => {
    expect(await diff([...parts, inGit(before)], [...parts, inGit(after)])).toMatchObject(expected);
  });

  test('is named once if its CRD changes too', FULL, async () => {
    const after = [inFile({ ...COLOURED, shape: text }), inGit(misspelt)];
    expect(await diff([inFile(), PAINTED], after)).toMatchObject({ code: 3, objectsChecked: 1, objects: [MISSPELT] });
  });
});

describe.concurrent('an object that a changed release renders', () => {
  const fromValues = (spec) => user('{{ toYaml .Values.object }}', { values: { object: widget('painted', spec) } });

  test('is tried too', async () => {
    const pair = [{ colour: 'red' }, { colur: 'red' }].map((spec) => [inCrds(), fromValues(spec)]);
    expect(await diff(...pair)).toMatchObject({ code: 3, releases: [{ release: 'shop/user', objects: [MISSPELT] }] });
  });

  test('takes the API version that the CRD of an unchanged release serves', FULL, async () => {
    const adaptive = yaml(painted).replace(
      '/v1',
      '/{{ .Capabilities.APIVersions.Has "shop.example.com/v1" | ternary "v1" "v1beta1" }}',
    );
    expect(await diff([inCrds()], [inCrds(), user(adaptive)])).toMatchObject({ code: 0, objectsChecked: 1 });
  });

  const operator = (required) => {
    const definition = widgets({ size: { type: 'integer' } });
    definition.spec.versions[0].schema.openAPIV3Schema.properties.spec.required = required;
    const sized = yaml(widget('sized', { size: 'SIZE' })).replace(/"?SIZE"?/, '{{ .Values.size }}');
    const valuesFrom = [{ kind: 'Secret', name: 'absent' }];
    return release('operator', { crds: [definition], templates: [sized] }, { valuesFrom });
  };

  testVariants([
    ['new', []],
    ['changed', [operator([])]],
  ])('may get a required field from unknown values, if its CRD is %s', async ([, before]) => {
    expect(await diff(before, [operator(['size'])])).toMatchObject({
      code: 1,
      objects: [],
      notes: [expect.stringContaining('some values of its release are not known')],
    });
  });

  test('is not said to lack a CRD that its chart may template', FULL, async () => {
    const needsCluster = '{{ if .Release.IsUpgrade }}{{ fail "no password" }}{{ end }}';
    const [before, after] = [[NOTE], [widgets(), painted, needsCluster]].map((templates) => [
      release('operator', { templates }),
    ]);
    expect(await diff(before, after)).toMatchObject({ code: 1, complete: false, objects: [] });
  });

  test('is named if its kind is new and nothing ships it', FULL, async () => {
    expect(await diff([user(NOTE)], [user(painted)])).toMatchObject({
      code: 1,
      objects: [{ object: 'shop/painted', release: 'shop/user', withoutCrd: true }],
    });
    expect(await diff([user(painted)], [user(blue)])).toMatchObject({ code: 0, objects: [] });
  });
});

test('the objects of a CRD that a chart drops from crds/ are named, unless another release ships it', async () => {
  const dropped = release('operator', { templates: [NOTE] });
  expect(await diff([inCrds(), PAINTED], [dropped, PAINTED])).toMatchObject({
    code: 1,
    objects: [{ object: 'shop/painted', withoutCrd: true }],
  });
  const other = release('other', { crds: [widgets()] });
  expect(await diff([inCrds(), other, PAINTED], [dropped, other, PAINTED])).toMatchObject({ code: 0, objects: [] });
});

test('a CRD is not taken for lost because NEW cannot render its template', FULL, async () => {
  const failing = release('operator', { templates: [widgets(), '{{ fail "no cluster" }}'] });
  expect(await diff([templated(), PAINTED], [failing, PAINTED])).toMatchObject({
    code: 1,
    complete: false,
    objects: [],
  });
});

describe.concurrent('an object that arrives with the HelmRelease of its CRD', () => {
  const TOO_EARLY = { code: 3, objects: [{ object: 'shop/painted', message: expect.stringContaining('dependsOn') }] };
  const gadgets = crd('Gadget', 'shop.example.com', PLAIN);
  const onlyGadgets = release('operator', { crds: [gadgets] });
  const withGadgets = release('operator', { crds: [gadgets, widgets()] });
  const GADGET = { 'apps/gadget.yaml': { ...widget('plain', {}), kind: 'Gadget' } };
  const apart = {
    'clusters/prod/configs.yaml': kustomization('configs', 'configs', { dependsOn: [{ name: 'apps' }] }),
    'configs/painted.yaml': painted,
  };

  testVariants([
    ['in one Kustomization is refused', [], [inCrds(), PAINTED], TOO_EARLY],
    [
      'and needs its new field is refused',
      [inCrds(PLAIN), inGit(widget('painted', {}))],
      [inCrds(), PAINTED],
      TOO_EARLY,
    ],
    ['in another Kustomization passes', [], [inCrds(), apart], { code: 1, objects: [] }],
    ['passes if a file has the CRD too', [], [inCrds(), inFile(), PAINTED], { code: 1, objects: [] }],
    [
      'passes if OLD has an object of its other CRD',
      [GADGET],
      [withGadgets, GADGET, PAINTED],
      { code: 1, objects: [] },
    ],
    ['is refused if OLD ships that other CRD', [onlyGadgets, GADGET], [withGadgets, GADGET, PAINTED], TOO_EARLY],
    ['passes if OLD has an object of the kind', [PAINTED], [inCrds(), inGit(blue)], { code: 1, objects: [] }],
  ])('%s', async ([, before, after, expected]) => {
    expect(await diff(before, after)).toMatchObject(expected);
  });
});

describe.concurrent('a release is judged by what it has', () => {
  const at = (number, fields, spec, annotations) => {
    const files = release('operator', { crds: [widgets(fields)] }, spec);
    const object = files['apps/operator.yaml'];
    return [
      PAINTED,
      {
        ...files,
        'charts/operator/Chart.yaml': { apiVersion: 'v2', name: 'operator', version: number },
        'apps/operator.yaml': { ...object, metadata: { ...object.metadata, annotations } },
      },
    ];
  };
  const native = (crds) => ({ install: { crds }, upgrade: { crds } });
  const POLICY = { 'crds.policy': 'CreateReplace' };

  testVariants([
    ['a revert under native CreateReplace', '1.0.0', native('CreateReplace'), {}, 3],
    ['a revert under crds.policy', '1.0.0', native('Skip'), POLICY, 0],
    ['a bump under crds.policy', '3.0.0', native('Skip'), POLICY, 3],
    ['a bump under crds.exclude without crds.policy', '3.0.0', native('CreateReplace'), { 'crds.exclude': '*' }, 3],
    ['a bump under native Skip', '3.0.0', native('Skip'), {}, 0],
    ['a bump that only the install writes', '3.0.0', { upgrade: { crds: 'Skip' } }, {}, 0],
  ])('%s', async ([, number, spec, annotations, code]) => {
    const pair = [at('2.0.0', COLOURED, spec, annotations), at(number, PLAIN, spec, annotations)];
    expect(await diff(...pair)).toMatchObject({ code, releases: [{ held: null }] });
  });

  test('without crds.policy, nothing keeps a stored version that the chart drops', async () => {
    const [before, after] = ['v1', 'v2'].map((name) => [
      release('operator', { crds: [widgets({}, { versions: [version(name, PLAIN)] })] }, native('CreateReplace')),
    ]);
    expect(await diff(before, after)).toMatchObject({
      code: 3,
      releases: [{ held: null, crds: [{ action: 'refused', reason: expect.stringContaining('storedVersions') }] }],
    });
  });
});

test('a dependency that a chart in the repo has as an archive is compared', async () => {
  const withArchive = async (fields) => {
    const archive = await archiveOf(chart('sub', '1.0.0', { crds: [widgets(fields)] }));
    const dependencies = [{ name: 'sub', version: '1.0.0' }];
    return [
      PAINTED,
      {
        ...release('operator', { templates: [NOTE] }),
        'charts/operator/Chart.yaml': { apiVersion: 'v2', name: 'operator', version: '1.0.0', dependencies },
        'charts/operator/charts/sub.tgz': archive,
      },
    ];
  };
  expect(await diff(await withArchive(COLOURED), await withArchive(PLAIN))).toMatchObject({ code: 3, complete: true });
});

test('the cache leads to the shipper and stays within its size, and a chart that is gone is no error', async () => {
  const files = await startFileServer();
  onTestFinished(files.stop);
  const names = ['a', 'b', 'c', 'd', 'e'];
  for (const name of names)
    await files.publish(chart(name, '1.0.0', { crds: [name === 'e' ? widgets() : crd('Tool', `${name}.test`)] }));
  const cache = mkdtempSync(join(home, 'cache-'));
  const unused = join(cache, 'flux-crds', 'unused');
  mkdirSync(join(cache, 'flux-crds'));
  writeFileSync(unused, '');
  truncateSync(unused, 2 ** 30);
  utimesSync(unused, 1, 1);
  async function edit(object, releases = names) {
    const pair = [painted, object].map((applied) =>
      writeRepo(mkdtempSync(join(home, 'repo-')), {
        'all.yaml': [helmRepository(files.url), ...releases.map((name) => helmRelease(name, name, '1.0.0')), applied],
      }),
    );
    files.downloads.length = 0;
    const { code, stdout } = await cli(['diff', ...pair, '-ojson'], { env: { XDG_CACHE_HOME: cache } });
    return { code, ...JSON.parse(stdout), downloads: files.downloads.map(({ path }) => path) };
  }
  expect(await edit(misspelt)).toMatchObject({ code: 3 });
  expect(existsSync(unused)).toBe(false);

  await files.publish(chart('added', '1.0.0', { templates: [NOTE] }));
  expect(await edit(blue, ['added', ...names])).toMatchObject({
    code: 0,
    objectsChecked: 1,
    downloads: ['/index.yaml'],
  });
  expect(await edit(blue, ['gone'])).toMatchObject({
    code: 1,
    complete: false,
    notRendered: [{ release: 'shop/gone' }],
  });
});
