// `diff` follows a CRD between charts and Kustomizations, and finds its objects in the charts of other releases.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { chart, crd, NOTE, text, version, yaml } from '../../testing/charts.ts';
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
import { chartAt, CHECKOUT, core, helmRelease, helmRepository, kustomization, widget } from '../../testing/repos.ts';
import { startFileServer } from '../../testing/servers.ts';
import { COLOURED, KEPT, PLAIN } from '../../testing/shared-world.ts';
import { FULL } from '../../testing/variants.ts';

const NOT_PRUNED = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } } };

const { home, run, diff } = diffsInScratch();

const user = (template = painted, spec?) => release('user', { templates: [template] }, spec);
const ifHas = (api, object, otherwise = NOTE) =>
  `{{ if .Capabilities.APIVersions.Has "${api}" }}\n${yaml(object)}{{ else }}\n${yaml(otherwise)}{{ end }}`;

describe.concurrent('a CRD that moves', () => {
  test('from crds/ to a file is compared with its earlier copy', async () => {
    expect(await diff([inCrds(), PAINTED], [inFile(PLAIN), PAINTED])).toMatchObject({
      code: 3,
      crds: [{ action: 'refused', removed: ['v1.spec.colour'] }],
      notes: [],
    });
  });

  test.for([
    ['from crds/ to a file, as it is', inCrds(), inFile(), 0],
    ['from a kept template to a file', templated(COLOURED, KEPT), inFile(), 0],
    ['from a template to a file', templated(), inFile(), 3],
    ['from a protected file to crds/', inFile(COLOURED, NOT_PRUNED), inCrds(), 0],
    ['from a protected file to a template', inFile(COLOURED, NOT_PRUNED), templated(), 0],
    [
      'from a protected file to crds/, and gains a field',
      inFile(COLOURED, NOT_PRUNED),
      inCrds({ ...COLOURED, a: text }),
      1,
    ],
    ['from a protected file to crds/, and loses a field', inFile(COLOURED, NOT_PRUNED), inCrds(PLAIN), 3],
    ['from a protected file to a template, and loses a field', inFile(COLOURED, NOT_PRUNED), templated(PLAIN), 3],
    ['from a file to crds/', inFile(), inCrds(), 3],
    ["from a file with Helm's protection to a template", inFile(COLOURED, KEPT), templated(COLOURED, KEPT), 3],
  ])('%s', FULL, async ([, before, after, expected]) => {
    const { code, notes, crds } = await diff([before, PAINTED], [after, PAINTED]);
    expect(code).toBe(expected);
    expect(notes.join()).not.toContain('stays in the cluster');
    expect(crds.map(({ action }) => action)).not.toContain('create');
  });
});

describe.concurrent('an object that a chart renders', () => {
  const NAMED = { object: 'shop/painted', release: 'shop/user', file: 'user/templates/0.yaml' };

  test('is named with its release and its template', async () => {
    const pair = [
      [inCrds(), user()],
      [inCrds(PLAIN), user()],
    ];
    const { code, objects, objectsChecked, complete, releases } = await diff(...pair);
    expect([code, objectsChecked, complete]).toEqual([3, 1, true]);
    expect(objects).toMatchObject([{ ...NAMED, kind: 'Widget', message: 'v1.spec.colour would be pruned' }]);
    // The sidecar keeps the field for a value that Flux applies, and holds nothing.
    expect(releases[0].held).toBeNull();
    expect((await run(...pair)).stdout).toContain(
      'user/templates/0.yaml of HelmRelease shop/user: Widget shop/painted',
    );
  });

  const hook = (events) => ({ ...painted, metadata: { name: 'painted', annotations: { 'helm.sh/hook': events } } });
  const patched = (...patches) => ({ postRenderers: [{ kustomize: { patches } }] });
  const unpaint = { target: { kind: 'Widget' }, patch: yaml([{ op: 'remove', path: '/spec/colour' }]) };
  const paint = { patch: `${yaml(core('Service', 'other', {}))}---\n${yaml(painted)}` };
  const subchart = chart('sub', '1.0.0', { templates: [painted] });

  test.for([
    ["in the release's namespace", [user({ ...painted, metadata: { name: 'painted' } })], 3],
    ['in a subchart', [release('user', { subcharts: [subchart] })], 3],
    ['in a list', [user({ apiVersion: 'v1', kind: 'List', items: [painted] })], 3],
    ['from values', [user('{{ toYaml .Values.extra }}', { values: { extra: painted } })], 3],
    ['as JSON that refers to a Secret', [user(JSON.stringify({ ...painted, ref: { a: 1, kind: 'Secret' } }))], 3],
    ['in a hook of the install', [user(hook('post-install'))], 3],
    ['in a hook whose event has capitals', [user(hook('Post-Install'))], 3],
    ['in a test', [user(hook('test'))], 1],
    ['only if the CRD is there', [user(ifHas('shop.example.com/v1/Widget', painted))], 3],
    [
      "only if another release's templated CRD is there",
      [
        user(ifHas('tools.example.com/v1', painted)),
        release('tools', { templates: [crd('Tool', 'tools.example.com')] }),
      ],
      3,
    ],
    ['only if a CRD is there that nothing ships', [user(ifHas('tools.example.com/v1', painted))], 1],
    ['whose field a post-renderer removes', [user(painted, patched(unpaint))], 1],
    ['whose field a post-renderer adds', [user(widget('painted', {}), patched(paint))], 3],
    ['for another cluster', [user(painted, { kubeConfig: { secretRef: { name: 'other' } } })], 1],
  ])('%s', FULL, async ([, parts, expected]) => {
    const { code, complete, objects } = await diff([inFile(), ...parts], [inFile(PLAIN), ...parts]);
    expect([code, complete]).toEqual([expected, true]);
    expect(objects).toMatchObject(expected === 3 ? [{ object: 'shop/painted', release: 'shop/user' }] : []);
  });

  const own = (definition, object = painted, ...rest) =>
    release('operator', { templates: [definition, object] }, ...rest);
  const versions = (...served) => ({
    versions: ['v1beta1', 'v1'].map((name) =>
      version(name, COLOURED, { served: served.includes(name), storage: name === 'v1' }),
    ),
  });
  const inBeta = { ...painted, apiVersion: 'shop.example.com/v1beta1' };
  const adaptive = user(ifHas('shop.example.com/v1', painted, inBeta));
  const remote = { kubeConfig: { secretRef: { name: 'other' } } };
  const onRemote = (fields) => [release('operator', { crds: [widgets(fields)] }, remote), user(painted, remote)];

  test.for([
    ['is deleted with a file', [inFile(), user()], [user()], 3],
    ["is deleted with another release's CRD", [templated(), user()], [user()], 3],
    ['goes away with its release', [templated(), user()], [], 1, 1],
    ['goes away with its release and the CRD', [own(widgets())], [], 1, 1],
    ['moves with its release and the CRD', [own(widgets())], [own(widgets(), painted, {}, 'tools')], 3],
    ['is reinstalled with the CRD', [own(widgets())], [own(widgets(), painted, { releaseName: 'b' })], 3],
    ['stays while its release drops the CRD', [own(widgets())], [own(NOTE)], 3],
    ['keeps a field that its own release removes', [own(widgets())], [own(widgets(PLAIN))], 3],
    ['loses the field in the same chart', [own(widgets())], [own(widgets(PLAIN), widget('painted', {}))], 1],
    ['loses the field in the same change', [inFile(), user()], [inFile(PLAIN), user(widget('painted', {}))], 1],
    ['comes with a new release', [inFile()], [inFile(PLAIN), user()], 3],
    ['breaks a tighter rule', [inFile(), user()], [inFile({ colour: { ...text, maxLength: 2 } }), user()], 3],
    [
      'was deployed in a version that is no longer served',
      [inFile({}, versions('v1beta1')), adaptive],
      [inFile({}, versions('v1')), adaptive],
      3,
    ],
    ['shares another cluster with the CRD', onRemote(COLOURED), onRemote(PLAIN), 3],
  ])('that %s', FULL, async ([, before, after, expected, listed = expected === 3 ? 1 : 0]) => {
    const { code, complete, objects } = await diff(before, after);
    expect([code, complete, objects.length]).toEqual([expected, true, listed]);
  });
});

test('other charts are fetched only for a change that can hurt, and one that fails is named', async () => {
  const files = await startFileServer();
  try {
    await files.publish(chart('fails', '1.0.0', { templates: ['kind: Widget {{ fail "no cluster" }}'] }));
    await files.publish(chart('unrelated', '1.0.0', { templates: ['{{ fail "no" }}'] }));
    const others = {
      'apps/others.yaml': [
        helmRepository(files.url),
        helmRelease('absent', 'absent', '1.0.0'),
        helmRelease('fails', 'fails', '1.0.0'),
        helmRelease('unrelated', 'unrelated', '1.0.0'),
      ],
    };
    const harmless = inCrds({ ...COLOURED, size: { ...text, default: 'large' }, shape: text });
    expect(await diff([inCrds(), others], [harmless, others])).toMatchObject({ code: 1, complete: true });
    expect(files.downloads).toEqual([]);

    const pair = [inCrds(), inCrds(PLAIN)].map((operator) => [operator, others]);
    expect(await diff(...pair)).toMatchObject({
      code: 1,
      complete: false,
      notRendered: [
        { release: 'shop/absent' },
        { release: 'shop/fails', message: expect.stringContaining('fails/templates/0.yaml') },
      ],
    });
    const { code, stdout } = await run(...pair, '--strict', '-omarkdown');
    expect([code, stdout.split('\n')[0]]).toEqual([2, expect.stringContaining('some of the change was not compared')]);
    expect(stdout).toMatch(/HelmRelease shop\/fails: .*no cluster/);
  } finally {
    files.stop();
  }
});

test('the objects of a change that many releases make are counted and listed once', async () => {
  const names = Array.from({ length: 20 }, (_, i) => `app${i}`);
  const objects = { 'apps/widgets.yaml': names.map((name) => widget(name, { colour: 'red' })) };
  const pair = [COLOURED, PLAIN].map((fields) => [
    chartAt('chart', chart('app', '1.0.0', { crds: [widgets(fields)], templates: [NOTE] })),
    { 'apps/all.yaml': names.map((name) => helmRelease(name, 'chart', undefined, {}, { sourceRef: CHECKOUT })) },
    objects,
  ]);
  const { objectsChecked, releases } = await diff(...pair);
  expect(objectsChecked).toBe(20);
  expect(releases.map(({ result, affected, objects }) => [result, affected, objects.length])).toEqual(
    names.map((_, i) => ['refused', 20, i === 0 ? 20 : 3]),
  );
  const { stdout } = await run(...pair);
  expect(stdout).toMatch(/^Refused: 20 objects would not fit the CRD\./);
  expect(stdout).toContain('HelmRelease shop/app10, and 17 more: app 1.0.0');
  expect(stdout.match(/apps\/widgets.yaml/g)).toHaveLength(20);
});

describe.concurrent('a template that needs an API', () => {
  const needing = (api, ...more) =>
    [COLOURED, PLAIN].map((fields) => [
      release('operator', { templates: [ifHas(api, widgets(fields), '{{ fail "no" }}')] }),
      PAINTED,
      ...more,
    ]);

  test('finds the built-in kinds', async () => {
    expect(await diff(...needing('batch/v1/CronJob'))).toMatchObject({ code: 3, complete: true });
  });

  test.for([
    ['policy/v1beta1/PodSecurityPolicy', ['--kube-version=v1.24.3-gke.1'], 3],
    ['policy/v1beta1/PodSecurityPolicy', ['--kube-version=1.25'], 1],
    ['tools.example.com/v1/Tool', [], 1],
    ['tools.example.com/v1/Tool', ['--api-versions=a/v1,tools.example.com/v1/Tool', '-a', 'b/v1'], 3],
    ['v1', ['--api-versions="'], 2],
    ['v1', ['--kube-version=latest'], 2],
  ])('%s with %j', FULL, async ([api, args, expected]) => {
    expect((await diff(...needing(api), ...args)).code).toBe(expected);
  });

  test('finds the CRDs that Kustomizations apply', FULL, async () => {
    const tools = { 'apps/tools.yaml': crd('Tool', 'tools.example.com') };
    expect((await diff(...needing('tools.example.com/v1/Tool', tools))).code).toBe(3);
  });
});

describe.concurrent('an annotation', () => {
  const annotated = (files, annotations) => {
    const object = files['apps/operator.yaml'];
    return { ...files, 'apps/operator.yaml': { ...object, metadata: { ...object.metadata, annotations } } };
  };
  const excluding = (files) => annotated(files, { 'crds.policy': 'CreateReplace', 'crds.exclude': NAME });
  const renamed = release('operator', { templates: [widgets()] }, { releaseName: 'b' });
  const once = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/ssa': 'IfNotPresent' } } };

  test.for([
    [
      'crds.exclude does not keep a CRD that the chart drops',
      excluding(templated()),
      excluding(release('operator', {})),
      3,
    ],
    ['crds.exclude does not keep a CRD through a reinstall', excluding(templated()), excluding(renamed), 3],
    [
      'crds.templates: "false" does not keep the CRD of a removed release',
      annotated(templated(), { 'crds.templates': 'false' }),
      {},
      3,
    ],
    ['ssa: IfNotPresent leaves the live CRD as it is', inFile(COLOURED, once), inFile(PLAIN, once), 0],
  ])('%s', FULL, async ([, before, after, expected]) => {
    expect((await diff([before, PAINTED], [after, PAINTED])).code).toBe(expected);
  });
});

test('a build that is cut short on both sides is not compared', FULL, async () => {
  const kustomize = join(home, 'kustomize');
  const script = '#!/bin/sh\ngrep -rqs "kind: Widget" "$2/.." && kill -9 $$\nexec kustomize "$@"\n';
  writeFileSync(kustomize, script, { mode: 0o755 });
  const { code, stdout } = await run([inCrds(), PAINTED], [inCrds(PLAIN), PAINTED], `--kustomize-binary=${kustomize}`);
  expect([code, stdout.split('\n')[0]]).toEqual([1, expect.stringContaining('not compared')]);
});

describe.concurrent('a switch for the CRDs', () => {
  const optional = (spec, fields = COLOURED) =>
    release('operator', { templates: [`{{ if .Values.installCRDs }}\n${yaml(widgets(fields))}{{ end }}`] }, spec);

  test('that is turned off names the objects, their files and the protection', async () => {
    const pair = [true, false].map((installCRDs) => [optional({ values: { installCRDs } }), PAINTED]);
    const { code, stdout } = await run(...pair, '-omarkdown');
    expect(code).toBe(3);
    expect(stdout).toMatch(/^### Refused: 1 object would be deleted\./);
    expect(stdout).toMatch(/apps\/painted.yaml: Widget shop\/painted: .*\n.*widgets.*helm.sh\/resource-policy: keep/);
  });

  const valuesFrom = [{ kind: 'Secret', name: 'values' }];
  const secret = (data) => ({
    'apps/secret.yaml': core('Secret', 'values', { stringData: { 'values.yaml': `ENC[AES256_GCM,data:${data}]` } }),
  });

  test.for([
    ['they change', [optional({ valuesFrom }), secret('Yg==')], false],
    ['the chart changes', [optional({ valuesFrom }, PLAIN), secret('YQ==')], false],
    ['they change with another value', [optional({ valuesFrom, values: { a: 1 } }), secret('Yg==')], false],
    ['only another value changes', [optional({ valuesFrom, values: { a: 1 } }), secret('YQ==')], true],
  ])('may be in encrypted values, and %s', FULL, async ([, after, complete]) => {
    expect(await diff([optional({ valuesFrom }), secret('YQ==')], after)).toMatchObject({
      code: complete ? 0 : 1,
      complete,
    });
  });

  const encrypted = (data) => `ENC[AES256_GCM,data:${data}]`;
  const sealed = (data) => ({
    'apps/sealed.yaml': {
      ...core('SealedSecret', 'values', { spec: { encryptedData: { 'values.yaml': data } } }),
      apiVersion: 'bitnami.com/v1alpha1',
    },
  });
  const variables = (data) => ({
    'clusters/prod/apps.yaml': [
      kustomization('apps', 'apps', { postBuild: { substituteFrom: [{ kind: 'Secret', name: 'settings' }] } }),
      core('Secret', 'settings', { stringData: { CRDS: encrypted(data) } }, 'flux-system'),
    ],
  });

  test.for([
    ['spec.values', (data) => [optional({ values: { installCRDs: encrypted(data) } })]],
    ['a SealedSecret', (data) => [optional({ valuesFrom }), sealed(data)]],
    ['a variable', (data) => [optional({ values: { installCRDs: '${CRDS}' } }), variables(data)]],
  ])('is not compared if the ciphertext of %s changes', FULL, async ([, repoWith]) => {
    expect(await diff(repoWith('YQ=='), repoWith('Yg=='))).toMatchObject({ code: 1, complete: false });
  });
});

describe.concurrent('a source that nothing defines', () => {
  const sourceRef = { kind: 'GitRepository', name: 'fleet', namespace: 'flux-system' };
  const overlay = (fields) => ({
    'apps/crds.yaml': kustomization('crds', 'overlay', { sourceRef }),
    'overlay/kustomization.yaml': { resources: ['../base'] },
    'base/kustomization.yaml': { resources: ['crd.yaml'] },
    'base/crd.yaml': widgets(fields),
  });
  const chartIn = (fields) => ({
    ...inCrds(fields),
    'apps/operator.yaml': helmRelease('operator', 'charts/operator', undefined, {}, { sourceRef }),
  });

  test.for([
    ['a Kustomization', overlay],
    ['a chart', chartIn],
  ])('is not compared if the checkout changes what %s would read from it', FULL, async ([, repoWith]) => {
    expect(await diff([repoWith(COLOURED)], [repoWith(PLAIN)])).toMatchObject({
      code: 1,
      complete: false,
      notes: [expect.stringContaining('pass --source fleet')],
    });
    expect(await diff([repoWith(COLOURED)], [repoWith(COLOURED), PAINTED])).toMatchObject({ code: 0 });
  });
});

test.for([
  ['1.36.0', 3],
  ['1.34.0', 1],
])('--kube-version %s decides whether an int32 has a range', FULL, async ([kubeVersion, code]) => {
  const large = { 'apps/large.yaml': widget('large', { size: 2 ** 40 }) };
  const pair = [{}, { format: 'int32' }].map((format) => [inFile({ size: { type: 'integer', ...format } }), large]);
  expect(await diff(...pair, '--kube-version', kubeVersion)).toMatchObject({ code });
});
