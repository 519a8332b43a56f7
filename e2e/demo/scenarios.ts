// The headline scenarios. scenarios.test.ts runs them as tests, here and on kind, and demo.ts shows them.
import assert from 'node:assert/strict';
import { loadAll } from 'js-yaml';
import { chart, integer, NOTE, realChart, text } from '../../testing/charts.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { cli, must, until } from '../../testing/process.ts';
import { app, MIGRATE, stored, versionsOf } from '../../testing/versions.ts';
import { crdRule, rule } from '../../testing/world.ts';

async function subcharts(world, say) {
  const shop = chart('shop', '1.0.0', {
    dependencies: ['orders', 'search'].map((name) => ({ name, version: '1.0.0', condition: `${name}.enabled` })),
    values: { orders: { enabled: true }, search: { enabled: false } },
    subcharts: [
      chart('orders', '1.0.0', { crds: [world.crd('Order')] }),
      chart('search', '1.0.0', { crds: [world.crd('Filter')] }),
    ],
  });
  const setSearch = async (enabled) => {
    await world.configMap('shop-values', { 'values.yaml': `search:\n  enabled: ${enabled}\n` });
    await world.reconcile('shop');
    await world.ready('shop');
  };
  await world.configMap('shop-values', { 'values.yaml': '' });
  await world.release('shop', shop, { valuesFrom: [{ kind: 'ConfigMap', name: 'shop-values' }] });
  await world.ready('shop');
  await world.event('shop', 'CRDsApplied', /created orders.*skipped filters\S+ \(search.enabled is false\)/);
  assert.ok(await world.live('Order'));
  assert.equal(await world.live('Filter'), undefined);

  await say('A ConfigMap switches search on.');
  await setSearch(true);
  await world.event('shop', 'CRDsApplied', /created filters/);
  const { metadata } = await world.store('Filter', 'by-price', { size: 1 });

  await say('It switches search off again. The CRD and its object stay.');
  await setSearch(false);
  assert.equal((await world.stored('Filter', 'by-price')).metadata.uid, metadata.uid);
}

/** Two versions of a chart, of which the second adds a field and CRDs, and an object made under the first. */
const widgets = (world) => ({
  charts: [
    chart('widgets', '1.0.0', { crds: [world.crd('Widget')] }),
    chart('widgets', '1.1.0', { crds: [world.crd('Widget', { size: integer, color: text }), world.crd('Gadget')] }),
  ],
  group: world.group,
  object: world.resource('Widget', 'first', { size: 3 }),
  field: { color: 'red' },
  added: 1,
});

const toolhive = (world) => ({
  charts: ['0.0.33', '0.0.52'].map((version) => realChart('toolhive-operator-crds', version)),
  group: 'toolhive.stacklok.dev',
  object: {
    apiVersion: 'toolhive.stacklok.dev/v1alpha1',
    kind: 'MCPServer',
    metadata: world.meta('fetch'),
    spec: {
      image: 'fetch:1',
      podTemplateSpec: { spec: { containers: [{ name: 'mcp', env: [{ name: 'MODE', value: 'safe' }] }] } },
    },
  },
  field: { mcpPort: 9090 },
  added: 5,
});

async function audit(world, say) {
  const fluxAlone = async (source) => {
    await world.release(source.name, source, { policy: null, install: { crds: 'Create' } });
    await world.ready(source.name, source.version);
  };
  const run = () => cli(['audit', `--kubeconfig=${world.kube.kubeconfig}`]);
  const kindsIn = ({ stdout }) => stdout.match(/^[a-z-]+(?=:)/gm);
  const { charts } = widgets(world);

  await say('Flux alone installs three charts, and upgrades "widgets" without its CRDs, as before Flux 2.8.');
  await fluxAlone(chart('web', '1.0.0', { templates: [NOTE] }));
  await fluxAlone(chart('database', '1.0.0', { templates: [world.crd('Backup')] }));
  await world.store('Backup', 'nightly', { size: 1 });
  for (const source of charts) await fluxAlone(source);
  const before = await run();
  await say('flux-crds audit', before.stdout);
  // The guard protects the templated CRD of "database", so that is no finding.
  assert.deepEqual([before.code, kindsIn(before)], [1, ['outdated', 'missing']]);

  await say('We follow the advice for "widgets".');
  await world.release('widgets', charts[1], { policy: 'CreateReplace' });
  await world.event('widgets', 'CRDsApplied');
  const after = await run();
  await say('flux-crds audit', after.stdout);
  assert.deepEqual([after.code, kindsIn(after)], [0, null]);
  assert.deepEqual(await world.events('widgets', 'CRDConfigInvalid'), []);
}

const crdsOf = async ({ kube }, group) => (await kube.list(CRDS)).filter(({ spec }) => spec.group === group);

/** Leaves a group that is not the scenario's own as it found it. */
async function removeCrds(world, name, group) {
  await world.kube.patch(world.releasePath(name), { spec: { suspend: true } });
  const names = (await crdsOf(world, group)).map(({ metadata }) => metadata.name);
  await world.kube.kubectl(['annotate', 'crd', ...names, 'crds.guard=false']);
  await world.kube.kubectl(['delete', 'crd', ...names]);
}

const upgrade = (subject, policy) => async (world, say) => {
  const { kube } = world;
  const { charts, group, object, field, added } = subject(world);
  const { name } = charts[0];
  const keeps = async () =>
    Object.keys(field)[0] in (await kube.patch(`${pathOf(object)}?dryRun=All`, { spec: field })).spec;
  await world.release(name, charts[0], { policy });
  await world.ready(name);
  const before = await kube.apply(object);
  const count = (await crdsOf(world, group)).length;

  await say(`With the ${object.kind} "${object.metadata.name}" stored, the chart goes to ${charts[1].version}.`);
  await world.release(name, charts[1], { policy });
  await world.ready(name, charts[1].version);
  assert.equal((await crdsOf(world, group)).length, count + added);
  if (policy === 'Create') {
    const message = await world.event(
      name,
      'CRDOutdated',
      new RegExp(`${object.apiVersion.split('/')[1]}.spec.${Object.keys(field)[0]}`),
    );
    assert.equal(await keeps(), false);
    await say('We follow that advice.');
    await world.annotate(name, Object.fromEntries([/annotation (\S+): (\w+)/.exec(message).slice(1)]));
    await until('the new field to be served', keeps);
  }
  assert.equal(await keeps(), true);
  await world.event(name, 'CRDsApplied', /upgraded/);

  const after = await kube.patch(pathOf(object), { metadata: { labels: { rewritten: 'yes' } } });
  assert.equal(after.metadata.uid, before.metadata.uid);
  assert.partialDeepStrictEqual(after.spec, before.spec);
  await say(`spec.${Object.keys(field)[0]} is served, and "${object.metadata.name}" has its UID and its data.`);
  await removeCrds(world, name, group);
};

async function dataLoss(world, say) {
  const version = (number, fields) => chart('widgets', number, { crds: [world.crd('Widget', fields)] });
  await world.release('widgets', version('1.0.0', { size: integer, color: text }));
  await world.ready('widgets');
  await world.store('Widget', 'first', { color: 'red' });

  await say('Version 2.0.0 drops spec.color, which the Widget "first" uses.');
  await world.release('widgets', version('2.0.0', { size: integer }));
  await world.notReady('widgets', /v1.spec.color would be dropped/);
  await world.event('widgets', 'CRDChangeRefused');
  assert.equal((await world.stored('Widget', 'first')).spec.color, 'red');

  await say('The release is held. We take the field out of the Widget, and do nothing else.');
  await world.store('Widget', 'first', { size: 1 });
  await world.ready('widgets', '2.0.0');
  await world.event('widgets', 'CRDsApplied', /v1.spec.color is removed/);
}

async function migration(world, say) {
  await world.release('app', app(world, '1.0.0', [stored('v1alpha1')]));
  await world.ready('app');
  await world.store('Widget', 'first', { size: 3 }, 'v1alpha1');

  await say('Version 2.0.0 has v1 in place of v1alpha1, in which the Widget "first" is stored.');
  await world.release('app', app(world, '2.0.0', [stored('v1')]));
  await world.event('app', 'CRDChangeRefused', /crds.migrate/);

  await say('We set that annotation.');
  await world.annotate('app', MIGRATE.annotations);
  await world.event('app', 'CRDMigrated');
  assert.equal(await versionsOf(world), 'v1*');
  assert.deepEqual((await world.stored('Widget', 'first')).spec, { size: 3 });
}

async function noPermission(world, say) {
  const forHelm = rule('', ['*'], ['*']);
  await world.grant('tenant', [forHelm]);
  await world.release('tenant', widgets(world).charts[0], { serviceAccountName: 'tenant' });
  await world.event(
    'tenant',
    'CRDNotCompared',
    /tenant may not list CRDs. Grant it get, list and watch on customresourcedefinitions.apiextensions.k8s.io/,
  );
  assert.equal(await world.live('Widget'), undefined);

  await say('We grant it that, and the right to write CRDs.');
  await world.grant('tenant', [forHelm, crdRule('get', 'list', 'watch', 'create', 'update', 'patch')]);
  await world.ready('tenant');
  await world.event('tenant', 'CRDsApplied');
}

async function prometheus(world, say) {
  const stack = realChart('kube-prometheus-stack', '88.5.3');
  await world.release(stack.name, stack);
  await world.ready(stack.name);
  // Helm and kubectl read the chart here, so that the product's own YAML reader is not the judge.
  const rendered = await must('helm', ['template', stack.path, '--include-crds', '--kube-version=1.34.0']);
  const shipped = loadAll(
    await world.kube.kubectl(['create', '--dry-run=client', '--validate=false', '-o', 'yaml', '-f', '-'], rendered),
  ).flatMap((item) => item.items ?? item);
  assert.equal(shipped.length, 10);
  for (const { metadata, spec } of shipped) {
    const live = await world.kube.crd(metadata.name);
    assert.deepEqual(
      live.spec.versions.map(({ schema }) => schema),
      spec.versions.map(({ schema }) => schema),
    );
  }
  await say("Each of the 10 served schemas equals the chart's.");
  await removeCrds(world, stack.name, 'monitoring.coreos.com');
}

async function guarded(world, say) {
  const operator = (number, fields) => chart('operator', number, { templates: [NOTE, world.crd('Widget', fields)] });
  const unannotated = { policy: null, uninstall: { timeout: '3s' } };
  const specAfterWrite = async () =>
    (
      await world.kube.patch(pathOf(world.resource('Widget', 'painted')), {
        metadata: { labels: { at: `${Date.now()}` } },
      })
    ).spec;
  await world.release('operator', operator('1.0.0', { size: integer, color: text }), unannotated);
  await world.ready('operator');
  await world.store('Widget', 'painted', { color: 'red' });

  await say(
    'This release has no annotation. Its next chart drops spec.color from a templated CRD, and a Widget uses that.',
  );
  await world.release('operator', operator('2.0.0', { size: integer }), unannotated);
  await world.ready('operator', '2.0.0');
  await world.event('operator', 'CRDKept', /spec.color/);
  assert.deepEqual(await specAfterWrite(), { color: 'red' });

  await say('The upgrade has gone through, and the Widget is still red. Now the HelmRelease is deleted.');
  await world.kube.delete(world.releasePath('operator'));
  await until('the release to go', async () => !(await world.getRelease('operator')));
  await world.event('operator', 'CRDKept', /was not deleted/);
  assert.deepEqual(await specAfterWrite(), { color: 'red' });
}

/** `real` needs the public charts, and `alone` a cluster without other HelmReleases. */
export const scenarios = [
  { title: 'audit finds what Flux alone leaves behind', run: audit, alone: true },
  { title: 'Only enabled subcharts get their CRDs', run: subcharts },
  { title: 'A change that would lose data holds the release', run: dataLoss },
  { title: 'The guard keeps what objects need, without any annotation', run: guarded },
  { title: 'An old API version is migrated', run: migration },
  { title: 'CreateReplace upgrades a CRD in place', run: upgrade(widgets, 'CreateReplace') },
  { title: 'Create adds CRDs, and reports a stale one', run: upgrade(widgets, 'Create') },
  { title: 'A missing permission is named', run: noPermission },
  { title: 'toolhive 0.0.33 to 0.0.52 under CreateReplace', run: upgrade(toolhive, 'CreateReplace'), real: true },
  { title: 'toolhive 0.0.33 to 0.0.52 under Create', run: upgrade(toolhive, 'Create'), real: true },
  { title: 'kube-prometheus-stack installs', run: prometheus, real: true },
];
