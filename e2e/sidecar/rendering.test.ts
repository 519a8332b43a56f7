import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chart, NOTE, text, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { FULL } from '../../testing/variants.ts';

const annotations = { 'crds.templates': 'true' };

test('Helm gets the release and the cluster, once for each input, and the values only on its input', async () => {
  const world = await setUp({ gate: true, sidecar: false });
  const [spy, calls, tmp] = ['helm', 'calls', 'tmp'].map((name) => join(world.folder, name));
  writeFileSync(spy, `#!/bin/sh\necho "$*" "$(env | tr '\\n' ' ')" >>${calls}\nexec helm "$@"\n`);
  chmodSync(spy, 0o755);
  mkdirSync(tmp);
  await world.startSidecar({ args: [`--helm-binary=${spy}`], env: { TMPDIR: tmp } });
  const facts = [
    '.Release.Name',
    '.Release.Namespace',
    '.Release.IsInstall',
    '.Capabilities.KubeVersion.Version',
    '.Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2/HelmRelease"',
    'len (lookup "v1" "Namespace" "" "")',
    'len .Values.password',
  ];
  const description = `Seen ${facts.map((fact) => `{{ ${fact} }}`).join(' ')}`;
  const app = chart('app', '1.0.0', { templates: [world.crd('Widget', { a: { ...text, description } })] });
  await world.release('app', app, { annotations, targetNamespace: 'default', values: { password: 'hunter2' } });
  expect((await world.ask('app')).status).toBe(307);

  const { gitVersion } = await world.kube.get('/version');
  expect(JSON.stringify((await world.live('Widget')).spec)).toContain(
    `Seen default-app default true ${gitVersion} true 0 7`,
  );
  for (let i = 0; i < 3; i++) await world.ask('app');
  // Other tests add APIs to the cluster meanwhile, and each new list is a new input.
  const seen = readFileSync(calls, 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(' -- ')[0]);
  expect(seen).toEqual([...new Set(seen)]);
  expect(readFileSync(calls, 'utf8')).not.toMatch(/hunter2|KUBECONFIG=(?!\/dev\/null)/);
  await world.sidecar.stop('SIGTERM');
  expect(readdirSync(tmp)).toEqual([]);
});

test(
  "a template that fails is named without Helm's quote of a Secret, and only our own limits hold",
  FULL,
  async () => {
    const world = await setUp({ gate: true });
    await world.secret('values', { 'values.yaml': 'password: hunter2' });
    const cases = {
      quoting: ['{{ fail .Values.password }}', 'CRDNotCompared', /failed in quoting\/templates\/0.yaml:1/],
      encoding: ['a: {{ .Values.password | b64enc }}: [', 'CRDNotCompared', /failed in encoding\/templates\/0.yaml/],
      flooding: ['# {{ repeat 40000000 "x" }}', 'CRDApplyFailed', /printed more than 32 MiB|used more than 256 MiB/],
      swelling: ['{{ until 2000000000 | len }}', 'CRDApplyFailed', /used more than 256 MiB/],
    };
    for (const [name, [template, reason, cause]] of Object.entries(cases)) {
      const valuesFrom = [{ kind: 'Secret', name: 'values' }];
      await world.release(name, chart(name, '1.0.0', { templates: [template] }), { annotations, valuesFrom });
      expect((await world.ask(name)).status === 307, name).toBe(reason === 'CRDNotCompared');
      await world.event(name, reason, cause);
      await world.kube.delete(world.releasePath(name));
    }
    expect(world.sidecar.output.stdout).not.toMatch(/hunter2|aHVudGVyMg/);
  },
);

test('hooks and excluded CRDs are left to Helm, and post-renderers are run', async () => {
  const world = await setUp({ gate: true });
  const hook = world.crd('Hook', undefined, { metadata: { annotations: { 'helm.sh/hook': 'pre-install' } } });
  const templates = [hook, ...['Excluded', 'Patched', 'Plain'].map((kind) => world.crd(kind))];
  const patch = yaml([{ op: 'add', path: '/spec/names/shortNames', value: ['p'] }]);
  const patches = [
    { target: { kind: 'CustomResourceDefinition', name: world.crdName('Patched') }, patch },
    { target: { kind: 'Deployment' }, patch },
  ];
  await world.release('app', chart('app', '1.0.0', { templates }), {
    annotations: { ...annotations, 'crds.exclude': 'excludeds.*' },
    postRenderers: [{ kustomize: { patches } }],
  });
  expect((await world.ask('app')).status).toBe(307);
  const lives = await Promise.all(['Hook', 'Excluded', 'Patched', 'Plain'].map(world.live));
  expect(lives.map((live) => live && (live.spec.names.shortNames ?? []))).toEqual([undefined, undefined, ['p'], []]);
});

test('without kustomize, a CRD that a post-renderer may patch is left to Helm', async () => {
  const world = await setUp({ gate: true, args: ['--kustomize-binary=/nonexistent'] });
  const patch = yaml([{ op: 'add', path: '/spec/names/shortNames', value: ['p'] }]);
  const postRenderers = [{ kustomize: { patches: [{ target: { kind: 'CustomResourceDefinition' }, patch }] } }];
  await world.release('app', chart('app', '1.0.0', { templates: [world.crd('Widget')] }), {
    annotations,
    postRenderers,
  });
  expect((await world.ask('app')).status).toBe(307);
  await world.event('app', 'CRDNotCompared', /cannot run kustomize/);
  expect(await world.live('Widget')).toBeUndefined();
});

test('a missing helm is named, and holds only under crds.templates', async () => {
  const world = await setUp({ gate: true, env: { PATH: '/nonexistent' }, tapped: false });
  await world.release('plain', chart('plain', '1.0.0', { crds: [world.crd('Gadget')], templates: [NOTE] }));
  const cog = chart('cog', '1.0.0', { templates: [world.crd('Cog')] });
  await world.release('checked', cog);
  await world.release('ignored', cog, { annotations: { 'crds.templates': 'false' } });
  await world.release('app', chart('app', '1.0.0', { templates: [world.crd('Widget')] }), { annotations });
  for (const name of ['plain', 'checked', 'ignored']) expect((await world.ask(name)).status).toBe(307);
  await world.settle();
  expect(await world.events(undefined, 'CRDNotCompared')).toMatchObject([{ involvedObject: { name: 'checked' } }]);
  expect(await world.ask('app')).toMatchObject({
    status: 409,
    phrase: expect.stringContaining('needs the helm program'),
  });
});

test('keep goes on what a release owns, unless it is excluded or the policy is Skip', async () => {
  const world = await setUp({ gate: true });
  const owners = { Kept: 'app', Excluded: 'app', Skipped: 'skip' };
  for (const [kind, name] of Object.entries(owners)) {
    const labels = { 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': world.namespace };
    await world.kube.apply(world.crd(kind, undefined, { metadata: { labels } }));
  }
  await world.release('app', chart('app', '1.0.0'), { annotations: { 'crds.exclude': 'excludeds.*' } });
  await world.release('skip', chart('skip', '1.0.0'), { policy: 'Skip' });
  for (const name of ['app', 'skip']) expect((await world.ask(name)).status).toBe(307);
  await world.settle();
  const lives = await Promise.all(Object.keys(owners).map(world.live));
  expect(lives.map(({ metadata }) => metadata.annotations?.['helm.sh/resource-policy'])).toEqual([
    'keep',
    undefined,
    undefined,
  ]);
});
