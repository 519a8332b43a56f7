// @module-tag full
// Each kind of finding is brought about, its remedy is followed as it is printed, and the audit must then be clean.
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  audit,
  AUDIT_ROLES,
  auditedWorld,
  commandsIn,
  deployWithFluxAlone,
  runAsPrinted,
} from '../../testing/audits.ts';
import { chart, integer, NOTE, text, version, writeFolder, yaml } from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { pathOf } from '../../testing/kube.ts';
import { kustomizationsOf } from '../../testing/kustomizations.ts';
import { cli, must, ROOT, until } from '../../testing/process.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';
import { conversionWebhook } from '../../testing/webhook.ts';
import { rule } from '../../testing/world.ts';

let cluster;
beforeAll(async () => (cluster = await startCluster()));
afterAll(() => cluster.stop());

const WIDE = { size: integer, color: text };
const FLUX_ALONE = { flux: true };
/** Where the guard works, nothing is `unprotected`. */
const WITH_SIDECAR = { flux: true, gate: true, sidecar: true, guard: false };
const worldWith = (options) => auditedWorld(cluster.kube, options);
const versions = (...names) => ({ versions: names.map((name, i) => version(name, WIDE, { storage: i === 0 })) });

const findings = async (kubeconfig = cluster.kube.kubeconfig) => (await audit(kubeconfig)).all;
const kindsOf = (all) => all.map(({ kind }) => kind);

/** Checks that the audit has findings of just these kinds, and returns its report. */
async function reportOf(kinds, kubeconfig = cluster.kube.kubeconfig) {
  expect(kindsOf(await findings(kubeconfig))).toEqual(kinds);
  const { code, stdout } = await cli(['audit', `--kubeconfig=${kubeconfig}`]);
  const commands = commandsIn(stdout);
  const prose = stdout.split('\n').filter((line) => !commands.includes(line.trim()));
  // Only a single word, such as a URL, may be wider than the terminal.
  expect([code, prose.filter((line) => line.length > 80 && line.trim().includes(' '))]).toEqual([1, []]);
  return { commands, text: stdout.replace(/\s+/g, ' ') };
}

const expectClean = (kubeconfig?) =>
  until('a clean audit', async () => {
    const all = await findings(kubeconfig);
    if (all.length > 0) throw new Error(JSON.stringify(all));
    return true;
  });

/** Builds objects with the components that a report names. */
async function buildAsAdvised(world, report, objects) {
  const folder = join(world.folder, 'repo');
  const components = [...new Set(report.text.match(/kustomize\/[a-z-]+/g))].map((path) =>
    relative(folder, join(ROOT, path)),
  );
  const kustomization = yaml({ resources: ['objects.yaml'], components });
  writeFolder(folder, { 'kustomization.yaml': kustomization, 'objects.yaml': objects.map(yaml).join('---\n') });
  return loadAll(await must('kustomize', ['build', folder]));
}

/** Gives a HelmRelease the annotation and the components that a report names, as a change in Git would. */
async function guardAsAdvised(world, report, name) {
  const { apiVersion, kind, spec } = await world.getRelease(name);
  const annotations = load(/crds\.policy: \w+/.exec(report.text)[0]);
  const [built] = await buildAsAdvised(world, report, [
    { apiVersion, kind, metadata: world.meta(name, { annotations }), spec },
  ]);
  await world.kube.apply(built);
  await world.ready(name);
}

async function uninstall(world, name) {
  await world.kube.delete(world.releasePath(name));
  await until(`${name} to be gone`, async () => !(await world.getRelease(name)));
}

test('held: a way out that the finding names ends the hold', async () => {
  const world = await worldWith(WITH_SIDECAR);
  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', WIDE)] }));
  await world.ready('app');
  await world.store('Widget', 'painted', { color: 'red' });
  await world.release('app', chart('app', '2.0.0', { crds: [world.crd('Widget', { color: integer })] }));
  await world.notReady('app', /409 flux-crds/);

  const report = await reportOf(['held']);
  expect(report.text).toContain(`${world.namespace}/painted`);
  await expect(runAsPrinted(world, report.commands[0])).rejects.toThrow('exited with 3');
  await world.annotate('app', load(/crds\.force: "[^"]+"/.exec(report.text)[0]));
  await world.ready('app', '2.0.0');
  // crds.force accepts that the stored value no longer fits, and has then done its work.
  await world.state('app', 'current');
  expect(kindsOf(await findings())).toEqual(['unused-force', 'invalid']);
});

test('orphaned: the commands save the objects and delete the CRDs, and a CRD without objects is a note', async () => {
  const world = await worldWith(WITH_SIDECAR);
  const { kube, folder } = world;
  const kustomizations = kustomizationsOf(world);
  await kustomizations.apply('crds', [world.crd('Gadget'), world.crd('Empty')], { prune: false });
  await kustomizations.apply('crds', [world.crd('Gadget')], { prune: false });
  const note = await audit(kube.kubeconfig);
  expect([note.code, note.others]).toEqual([0, ['orphaned emptys']]);

  await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', WIDE), world.crd('Guarded')] }));
  await world.ready('app');
  await Promise.all(['Widget', 'Gadget'].map((kind) => world.store(kind, 'painted', { size: 7 })));
  await kube.patch(pathOf(await world.store('Guarded', 'stuck', {})), {
    metadata: { finalizers: ['example.com/gone'] },
  });
  await uninstall(world, 'app');
  await kustomizations.delete('crds');
  expect((await audit(kube.kubeconfig, '-n', world.namespace)).others).toHaveLength(4);
  expect((await audit(kube.kubeconfig, '-n', 'default')).others).toEqual([]);

  const report = await reportOf(Array(4).fill('orphaned'));
  expect(report.text).toContain(
    `from HelmRelease ${world.namespace}/app; 1 object, such as ${world.namespace}/painted`,
  );
  for (const command of report.commands) await runAsPrinted(world, command);
  await expectClean();

  // A second run must not empty the files that have the objects.
  for (const command of report.commands) await expect(runAsPrinted(world, command)).rejects.toThrow('not found');
  const files = readdirSync(folder).filter((name) => /(?<!\.crd)\.yaml$/.test(name));
  const saved = files.flatMap((name) => load(readFileSync(join(folder, name), 'utf8')).items ?? []);
  expect(saved.map(({ kind, spec }) => [kind, spec.size]).sort()).toEqual([
    ['Gadget', 7],
    ['Guarded', undefined],
    ['Widget', 7],
  ]);
});

test('orphaned: a CRD that a chart has dropped is one, and a CRD that Helm still has is none', async () => {
  const world = await worldWith(FLUX_ALONE);
  const kept = (kind) => world.crd(kind, WIDE, { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
  await deployWithFluxAlone(world, 'app', chart('app', '1.0.0', { templates: [kept('Widget'), kept('Gadget')] }));
  await deployWithFluxAlone(world, 'app', chart('app', '2.0.0', { templates: [kept('Widget')] }));
  expect((await audit(world.kube.kubeconfig)).others).toEqual(['orphaned gadgets']);

  await world.kube.patch(world.releasePath('app'), { spec: { suspend: true } });
  await uninstall(world, 'app');
  expect(await findings()).toEqual([]);
});

test('terminating: the commands save the objects, and let the deletion end', async () => {
  const world = await worldWith({});
  const { kube, folder } = world;
  await kube.apply(world.crd('Widget'));
  const stuck = await world.store('Widget', 'stuck', { size: 7 });
  await kube.patch(pathOf(stuck), { metadata: { finalizers: ['example.com/gone'] } });
  await kube.delete(world.crdPath('Widget'));
  await until('the finding', async () => (await findings()).length > 0, { intervalMs: 2000 });

  const report = await reportOf(['terminating']);
  expect(report.text).toContain(`waits for finalizers, as on ${world.namespace}/stuck`);
  for (const command of report.commands) await runAsPrinted(world, command);
  await expectClean();
  const { items } = load(readFileSync(join(folder, `${world.crdName('Widget')}.yaml`), 'utf8'));
  expect([items.map(({ spec }) => spec), await world.live('Widget')]).toEqual([[{ size: 7 }], undefined]);
});

test('unreadable: the webhook comes back, or the command switches conversion off', async () => {
  const world = await worldWith({});
  const hook = await conversionWebhook(world, (spec) => spec);
  await hook.start();
  await world.kube.apply(world.crd('Widget', {}, { ...versions('v1beta1', 'v1'), conversion: hook.conversion }));
  await world.store('Widget', 'painted', { color: 'red' }, 'v1beta1');
  expect(await findings()).toEqual([]);

  hook.stop();
  await reportOf(['unreadable']);
  await hook.start();
  await expectClean();

  hook.stop();
  await runAsPrinted(world, (await reportOf(['unreadable'])).commands[0]);
  await expectClean();
  expect((await world.stored('Widget', 'painted', 'v1')).spec).toEqual({ color: 'red' });
});

test.for([
  ['is no longer served', (all) => [all[0], { ...all[1], served: false }]],
  ['has been removed', (all) => [all[0]]],
])('locked: the command serves a version again that %s, and the release can be upgraded', async ([, change]) => {
  const world = await worldWith(FLUX_ALONE);
  const app = (chartVersion, apiVersion) =>
    chart('app', chartVersion, { templates: [world.resource('Widget', 'own', { size: 1 }, apiVersion)] });
  await world.kube.apply(world.crd('Widget', {}, versions('v1', 'v1beta1')));
  await world.kube.established(world.crdName('Widget'));
  await deployWithFluxAlone(world, 'app', app('1.0.0', 'v1beta1'));
  await world.kube.patch(world.crdPath('Widget'), { spec: { versions: change(versions('v1', 'v1beta1').versions) } });
  await until('the finding', async () => (await findings()).length > 0);

  // Without Helm's record, only a HelmRelease that has an inventory gives certainty.
  await world.grant('reader', [...AUDIT_ROLES[0].rules, rule(world.group, ['*'], ['list'])]);
  const hasInventory = (await world.getRelease('app')).status.inventory !== undefined;
  const asReader = await findings(world.kubeconfig({ token: await world.token('reader') }));
  expect(kindsOf(asReader)).toEqual([hasInventory ? 'locked' : 'not-compared']);

  await runAsPrinted(world, (await reportOf(['locked'])).commands[0]);
  await expectClean();
  await deployWithFluxAlone(world, 'app', app('2.0.0', 'v1'));
});

test('invalid: the object that the finding names is corrected', async () => {
  const world = await worldWith(FLUX_ALONE);
  const app = (chartVersion, color) =>
    chart('app', chartVersion, { templates: [keptCrd(world.crd('Widget', { color }))] });
  const keptCrd = (crd) => ({
    ...crd,
    metadata: { ...crd.metadata, annotations: { 'helm.sh/resource-policy': 'keep' } },
  });
  await deployWithFluxAlone(world, 'app', app('1.0.0', text));
  await world.store('Widget', 'painted', { color: 'mauve' });
  await world.store('Widget', 'sound', { color: 'red' });
  await deployWithFluxAlone(world, 'app', app('2.0.0', { ...text, enum: ['red', 'blue'] }));

  const report = await reportOf(['invalid']);
  expect(report.text).toMatch(new RegExp(`v1.spec.color \\(enum.*1 object \\(${world.namespace}/painted\\)`));
  expect(report.text).not.toContain('mauve');
  await world.store('Widget', 'painted', { color: 'blue' });
  await expectClean();
});

test('not-rendered: the command has Helm render the chart again', async () => {
  const world = await worldWith(FLUX_ALONE);
  const onlyIfServed = (kind, condition = 'true') =>
    `{{- if and ${condition} (.Capabilities.APIVersions.Has "${world.group}/v1/${kind}") }}\n${yaml(world.resource(kind, 'own', {}))}{{- end }}`;
  const templates = [NOTE, onlyIfServed('Widget'), onlyIfServed('Gadget', '.Values.gadget')];
  await deployWithFluxAlone(world, 'app', chart('app', '1.0.0', { templates }));
  expect(await findings()).toEqual([]);
  await Promise.all(['Widget', 'Gadget'].map((kind) => world.kube.apply(world.crd(kind))));
  await until('the finding', async () => (await findings()).length > 0);

  const { commands } = await reportOf(['not-rendered']);
  expect(commands).toEqual([`flux reconcile helmrelease app -n ${world.namespace} --force`]);
  await runAsPrinted(world, commands[0]);
  await expectClean();
  expect(await world.stored('Widget', 'own')).toBeDefined();
});

test('unprotected: the components protect a chart that has no value for it, and no warning is left', async () => {
  const world = await worldWith(WITH_SIDECAR);
  // Like keda, the chart templates its CRDs. Its only value about them would delete them.
  const template = `{{- if .Values.crds.install }}\n${yaml(world.crd('Widget'))}{{- end }}`;
  const keda = chart('keda', '1.0.0', { templates: [template], values: { crds: { install: true, keepAlive: false } } });
  await deployWithFluxAlone(world, 'keda', keda, { upgrade: { crds: 'Create' } });
  await world.store('Widget', 'mine', { size: 1 });

  const report = await reportOf(['unprotected']);
  expect(report.text).not.toContain('value');
  await guardAsAdvised(world, report, 'keda');
  await expectClean();
  await world.settle();
  expect(await world.events('keda', 'CRDConfigInvalid')).toEqual([]);
  expect((await world.getRelease('keda')).metadata.annotations['flux-crds/state']).toBeUndefined();
  await uninstall(world, 'keda');
  expect(await world.stored('Widget', 'mine')).toBeDefined();
});

test.for([
  [
    'crds.keep: true',
    { crds: { keep: false } },
    '{{- if .Values.crds.keep }}\n    helm.sh/resource-policy: keep\n{{- end }}',
  ],
  [
    'crds.additionalAnnotations: {helm.sh/resource-policy: keep}',
    { crds: { additionalAnnotations: {} } },
    '{{- with .Values.crds.additionalAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}',
  ],
])("unprotected: the chart's value %s protects its CRDs", async ([expected, values, annotations]) => {
  const world = await worldWith(FLUX_ALONE);
  const crd = world.crd('Widget', WIDE, { metadata: { annotations: { a: 'PLACE' } } });
  const app = chart('app', '1.0.0', { templates: [yaml(crd).replace('PLACE', `b\n${annotations}`)], values });
  await deployWithFluxAlone(world, 'app', app);
  await world.store('Widget', 'mine', { size: 1 });

  const [, path, value] = /Set the chart's value (\S+): (\{.*\}|\S+)/.exec((await reportOf(['unprotected'])).text);
  expect(`${path}: ${value}`).toBe(expected);
  const advised = path.split('.').reduceRight((inner, key) => ({ [key]: inner }), load(value));
  await deployWithFluxAlone(world, 'app', app, { values: advised });
  await expectClean();
  await uninstall(world, 'app');
  expect(await world.stored('Widget', 'mine')).toBeDefined();
});

test('unprotected: the component protects the CRD of a Kustomization that prunes', async () => {
  const world = await worldWith({});
  const kustomizations = kustomizationsOf(world);
  const objects = [world.crd('Widget'), world.resource('Widget', 'own', {})];
  await kustomizations.apply('crds', objects);
  expect(await findings()).toEqual([]);
  await world.store('Widget', 'mine', { size: 1 });

  const report = await reportOf(['unprotected']);
  expect((await audit(world.kube.kubeconfig)).others).toEqual(['unprotected widgets']);
  await kustomizations.apply('crds', await buildAsAdvised(world, report, objects));
  await expectClean();
  await kustomizations.delete('crds');
  expect(await world.stored('Widget', 'mine')).toBeDefined();
});

test('outdated and missing: the annotation and the component let the sidecar catch up', async () => {
  const world = await worldWith(WITH_SIDECAR);
  await deployWithFluxAlone(world, 'app', chart('app', '1.0.0', { crds: [world.crd('Widget')] }));
  await deployWithFluxAlone(
    world,
    'app',
    chart('app', '2.0.0', { crds: [world.crd('Widget', WIDE), world.crd('Gadget')] }),
  );
  await guardAsAdvised(world, await reportOf(['missing', 'outdated']), 'app');
  await expectClean();
  expect(await world.events('app', 'CRDConfigInvalid')).toEqual([]);
});

test('outdated: the command has Flux overwrite the CRD, as is its default with server-side apply', async ({ skip }) => {
  skip(!process.env.FLUX_BIN_DIR, NO_REAL_FLUX);
  const world = await worldWith(FLUX_ALONE);
  const defaults = { install: { crds: undefined }, upgrade: { crds: undefined } };
  await deployWithFluxAlone(world, 'app', chart('app', '1.0.0', { crds: [world.crd('Widget', WIDE)] }), defaults);
  await world.kube.patch(world.crdPath('Widget'), { spec: { versions: world.crd('Widget').spec.versions } });
  const report = await reportOf(['outdated']);
  expect(report.text).toContain('Flux overwrites');
  await runAsPrinted(world, report.commands[0]);
  await expectClean();
});

test('missing: the command has Helm apply a templated CRD', async () => {
  const world = await worldWith(FLUX_ALONE);
  await deployWithFluxAlone(
    world,
    'app',
    chart('app', '1.0.0', { templates: [world.crd('Widget'), world.crd('Gadget', WIDE)] }),
  );
  await world.kube.kubectl(['delete', 'crd', world.crdName('Widget')]);
  await world.kube.patch(world.crdPath('Gadget'), { spec: { versions: world.crd('Gadget').spec.versions } });
  await runAsPrinted(world, (await reportOf(['outdated', 'missing'])).commands[0]);
  await expectClean();
});

test('shared: crds.exclude leaves the CRD to one release', async () => {
  const world = await worldWith(WITH_SIDECAR);
  for (const name of ['first', 'second']) {
    await world.release(name, chart(name, '1.0.0', { crds: [world.crd('Widget')] }));
    await world.ready(name);
  }
  expect((await reportOf(['shared', 'shared'])).text).toContain('crds.exclude');
  await world.annotate('second', { 'crds.exclude': world.crdName('Widget') });
  await expectClean();
});

test('shared: a templated CRD and its objects outlast its removal from one release', async () => {
  const world = await worldWith(WITH_SIDECAR);
  const template = `{{- if .Values.crds }}\n${yaml(world.crd('Widget'))}{{- end }}`;
  for (const name of ['first', 'second']) {
    const templates = [template, { ...NOTE, metadata: { name } }];
    await deployWithFluxAlone(world, name, chart(name, '1.0.0', { templates, values: { crds: true } }));
  }
  const report = await reportOf(['shared', 'shared']);
  await world.store('Widget', 'mine', { size: 1 });
  for (const name of ['first', 'second']) await guardAsAdvised(world, report, name);
  await world.kube.patch(world.releasePath('second'), { spec: { values: { crds: false } } });
  await world.ready('second');
  await expectClean();
  expect(await world.stored('Widget', 'mine')).toBeDefined();
});

test('old-version: one command covers many CRDs', { timeout: 240_000 }, async () => {
  const world = await worldWith({});
  const kinds = Array.from({ length: 50 }, (_, i) => `Kind${i}x`);
  const crds = (...names) => kinds.map((kind) => world.crd(kind, {}, versions(...names)));
  const kustomizations = kustomizationsOf(world);
  await kustomizations.apply('crds', crds('v1beta1'), { prune: false });
  await world.store('Kind9x', 'painted', { color: 'red' }, 'v1beta1');
  await kustomizations.apply('crds', crds('v1', 'v1beta1'), { prune: false });

  const report = await reportOf(Array(50).fill('old-version'));
  for (const kind of kinds) expect(report.text).toContain(world.crdName(kind));
  expect(report.commands).toEqual(['flux-crds migrate --all']);
  const [inNamespace] = commandsIn(
    (await cli(['audit', `--kubeconfig=${world.kube.kubeconfig}`, '-n', world.namespace])).stdout,
  );
  expect(inNamespace.split(' ').slice(2).sort()).toEqual(kinds.map(world.crdName).sort());
  await runAsPrinted(world, report.commands[0]);
  await expectClean();
});

test.for([2, 13])('not-compared: the commands grant what the shipped role lacks for %i CRDs', async (count) => {
  const world = await worldWith({});
  for (let i = 0; i < count; i++) await world.kube.apply(world.crd(`Kind${i}x`));
  await world.store(`Kind${count - 1}x`, 'painted', {});
  await world.secret('values', { 'values.yaml': 'a: 1' });
  await world.release('app', chart('app', '1.0.0'), { valuesFrom: [{ kind: 'Secret', name: 'values' }] });
  await world.grant('reader', AUDIT_ROLES[0].rules);
  const kubeconfig = world.kubeconfig({ token: await world.token('reader') });

  const { commands } = await reportOf(Array(count + 1).fill('not-compared'), kubeconfig);
  expect(commands).toHaveLength(2);
  for (const command of commands) await runAsPrinted(world, command);
  await expectClean(kubeconfig);
});

test('unused-force: once the annotation is removed, a return to that version loses nothing', async () => {
  const world = await worldWith(WITH_SIDECAR);
  const widgets = (number, fields) =>
    chart('widgets', number, { crds: [world.crd('Widget', fields)], templates: [NOTE] });
  const [narrow, forced] = [widgets('2.0.0', { size: integer }), { annotations: { 'crds.force': '2.0.0' } }];
  await world.release('app', widgets('1.0.0', WIDE));
  await world.ready('app', '1.0.0');
  await world.store('Widget', 'painted', { color: 'red' });
  await world.release('app', narrow, forced);
  await world.ready('app', '2.0.0');
  await until('the finding', async () => (await findings()).length > 0);
  expect((await reportOf(['unused-force'])).text).toContain('crds.force names 2.0.0, which is deployed');

  const next = widgets('3.0.0', WIDE);
  await world.release('app', next, forced);
  await world.ready('app', '3.0.0');
  expect((await reportOf(['unused-force'])).text).toMatch(
    /not the release's chart version -> Remove the annotation crds.force/,
  );
  await world.release('app', next);
  await expectClean();

  await world.store('Widget', 'repainted', { color: 'blue' });
  await world.release('app', narrow);
  await world.ready('app', '2.0.0');
  await world.settle();
  expect((await world.stored('Widget', 'repainted')).spec).toEqual({ color: 'blue' });
});
