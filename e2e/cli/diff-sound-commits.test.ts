// `diff` neither fails nor nags on a commit that Flux would deploy, and it gives the cause where Flux would fail.
import { describe, expect, test } from 'vitest';
import { yaml } from '../../testing/charts.ts';
import { diffsInScratch, inCrds, PAINTED, release, widgets } from '../../testing/checkout-parts.ts';
import { core, helmRelease, kustomization } from '../../testing/repos.ts';
import { PLAIN } from '../../testing/shared-world.ts';
import { FULL } from '../../testing/variants.ts';

const { run } = diffsInScratch();
const ONE_LINE = { code: 0, stdout: 'No CRD changes, and no object is affected.\n' };
const apps = (spec) => ({ 'clusters/prod/apps.yaml': kustomization('apps', 'apps', { prune: true, ...spec }) });

const controller = (name, tag) => ({
  'clusters/prod/flux-system/components.yaml': {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace: 'flux-system' },
    spec: { template: { spec: { containers: [{ name: 'manager', image: `fluxcd/${name}:${tag}` }] } } },
  },
});

function withPolicy(files, spec = {}) {
  const object = files['apps/operator.yaml'];
  const metadata = { ...object.metadata, annotations: { 'crds.policy': 'CreateReplace' } };
  return { ...files, 'apps/operator.yaml': { ...object, metadata, spec: { ...object.spec, ...spec } } };
}

test.concurrent.for([
  ['v1.6.4', 3],
  ['v1.6.5', 0],
])(
  'under native Create and helm-controller %s, a chart that drops a field in use exits with %i',
  async ([tag, code]) => {
    const [before, after] = [inCrds(), inCrds(PLAIN)].map((chart) => [
      controller('helm-controller', tag),
      chart,
      PAINTED,
    ]);
    expect((await run(before, after)).code).toBe(code);
  },
);

test.concurrent('a field that the sidecar keeps is not said to be pruned', async () => {
  const skip = { install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } };
  const [before, after] = [inCrds(), inCrds(PLAIN)].map((chart) => [withPolicy(chart, skip), PAINTED]);
  const { code, stdout } = await run(before, after);
  expect([code, stdout]).toEqual([3, expect.not.stringMatching(/pruned|held/)]);
  expect(stdout).toMatch(
    /shop\/painted: v1.spec.colour is not in the schema[^]*the sidecar keeps v1.spec.colour until/,
  );
});

describe.concurrent('a variable that is not set', () => {
  const substituting = apps({ postBuild: { substitute: { A: 'b' } } });
  const dashboard = core('ConfigMap', 'dashboard', { data: { json: 'uid ${datasource}' } });
  test.for([
    ['v1.8.3', 0],
    ['v1.9.1', 2],
  ])('in a new file, under kustomize-controller %s, exits with %i', async ([tag, code]) => {
    const before = [substituting, controller('kustomize-controller', tag)];
    expect((await run(before, [...before, { 'apps/dashboard.yaml': dashboard }])).code).toBe(code);
  });

  test('is no new fault in a file that is renamed', async () => {
    const [before, after] = ['apps/a.yaml', 'apps/moved/b.yaml'].map((file) => [substituting, { [file]: dashboard }]);
    expect(await run(before, after)).toMatchObject(ONE_LINE);
  });
});

test.concurrent('the URLs of an untouched Kustomization are not mentioned', async () => {
  const resources = Array.from({ length: 12 }, (_, i) => `http://127.0.0.1:1/${i}.yaml`);
  const remote = {
    'clusters/prod/remote.yaml': kustomization('remote', 'remote'),
    'remote/kustomization.yaml': { resources },
  };
  expect(await run([remote], [remote, { 'apps/more.yaml': core('ConfigMap', 'more', {}) }])).toMatchObject(ONE_LINE);
});

test('a HelmRelease that does not parse is no new fault in a file that is renamed', FULL, async () => {
  const broken = helmRelease('app', 'app', '1.0.0', { values: 'text' });
  expect(await run([{ 'apps/a.yaml': broken }], [{ 'apps/b.yaml': broken }])).toMatchObject(ONE_LINE);
});

test.for([
  ['other', 0],
  ['flux-system', 1],
])('beside a Kustomization with kubeConfig, deleting the Namespace %s exits with %i', FULL, async ([name, code]) => {
  const spec = { prune: true, kubeConfig: { secretRef: { name: 'edge' } } };
  const edge = { 'clusters/prod/edge.yaml': kustomization('edge', 'edge', spec) };
  const namespace = { 'clusters/prod/namespace.yaml': { apiVersion: 'v1', kind: 'Namespace', metadata: { name } } };
  expect((await run([edge, namespace], [edge])).code).toBe(code);
});

test.concurrent('a commit that removes crds.policy gets a note', async () => {
  const { code, stdout } = await run([withPolicy(inCrds())], [inCrds()]);
  expect([code, stdout]).toEqual([0, expect.stringContaining('HelmRelease shop/operator: crds.policy is removed')]);
});

test.concurrent.for([
  [{ patch: yaml(core('Secret', 'absent', { stringData: { a: 'hunter2' } })) }, /no matches for Id Secret.*absent/],
  [{ patch: '- {op: add, path: /a/b, value: hunter2}' }, /must specify a target/],
  [{ patch: '- {op: add, path: /a/b, value: hunter2}', target: { kind: 'ConfigMap' } }, /missing path: \/a\/b/],
  [{ patch: 'a: hunter2', target: { kind: 'ConfigMap' } }, /unable to parse SM or JSON patch/],
])('a patch that fails gives its cause, and no value: %#', async ([patch, cause]) => {
  const { code, stdout } = await run([], [apps({ patches: [patch] })]);
  expect([code, stdout]).toEqual([2, expect.stringMatching(cause)]);
  expect(stdout).not.toContain('hunter2');
});

describe.concurrent('a template that fails', () => {
  const failing = (spec) => release('app', { templates: [widgets(), '{{ fail (print "bad " .Values.word) }}'] }, spec);

  test('gives its cause', async () => {
    const { stdout } = await run([], [failing({ values: { word: 'size' } })]);
    expect(stdout).toMatch(/failed in app\/templates\/1.yaml:1:3, with Helm \S+: bad size$/m);
  });

  const secret = (namespace) => core('Secret', 'words', { stringData: { word: 'hunter2' } }, namespace);
  const reference = { kind: 'Secret', name: 'words' };
  const substituted = failing({ values: { word: '${word}' } });
  const substituting = (source) => apps({ postBuild: { substituteFrom: [source] } });

  test.for([
    ['valuesFrom', [failing({ valuesFrom: [{ ...reference, valuesKey: 'word', targetPath: 'word' }] })], []],
    ['substituteFrom', [substituted, substituting(reference)], []],
    ['--substitute', [substituted, substituting({ ...reference, name: 'absent' })], ['--substitute=word=hunter2']],
  ])('gives only its place if a value comes from %s', async ([, parts, args]) => {
    const secrets = { 'clusters/prod/secrets.yaml': [secret('shop'), secret('flux-system')] };
    const { stdout } = await run([], [secrets, ...parts], ...args);
    expect(stdout).toContain('failed in app/templates/1.yaml');
    expect(stdout).not.toContain('hunter2');
  });
});
