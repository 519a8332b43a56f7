// What Helm does to CRDs by itself: with an excluded one, in a hook, and in a remediation.
import { describe, expect, test } from 'vitest';
import { fieldsOf, INVALID_SERVICE, text } from '../../testing/charts.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { COLOURED, KEPT, patchOfCrds, PLAIN, shareWorld } from '../../testing/shared-world.ts';
import { FULL, testVariants } from '../../testing/variants.ts';

// With the guard an uninstall loses nothing, so the gate has fewer holds and warnings to test.
const newApp = shareWorld({ guard: false });
const RED = { colour: 'red' };
const hook = (events) => ({ metadata: { annotations: { 'helm.sh/hook': events } } });

/** No Job finishes without a kubelet, so the hook is only the role that a Job would run with. */
const hookRole = (name, resource) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRole',
  metadata: { name, labels: { chart: '{{ .Chart.Name }}' }, ...hook('pre-upgrade').metadata },
  rules: [{ apiGroups: ['*'], resources: [resource], verbs: ['patch'] }],
});
const roleOf = ({ world, name }, resource) => hookRole(`${world.namespace}-${name}`, resource);

describe.concurrent('crds.exclude', () => {
  testVariants([
    ['a template', (app, number, fields) => app.templated(number, fields)],
    ['a hook', (app, number, fields) => app.templated(number, fields, hook('pre-install,pre-upgrade'))],
    ['a hook in capitals', (app, number, fields) => app.templated(number, fields, hook('Pre-Install, Pre-Upgrade'))],
    ['a hook Job', (app, number, fields) => app.inCrds(number, fields, roleOf(app, 'customresourcedefinitions'))],
  ])('is not offered where %s applies the CRD, and names the loss if it is set', async ([, make]) => {
    const app = newApp();
    const { world, name } = app;
    await app.deploy(make(app, '1.0.0', COLOURED));
    await app.paint();
    await app.release(make(app, '2.0.0', PLAIN));
    expect(await world.event(name, 'CRDChangeRefused')).not.toContain('crds.exclude');

    await world.annotate(name, { 'crds.exclude': world.crdName(app.kind) });
    await world.ready(name, '2.0.0');
    await world.event(name, 'CRDChangeRisky', /colour would be dropped and 1 object .*\/painted\).*crds.exclude.*lose/);
    await world.reconcile(name);
    expect(await app.events('CRDChangeRisky')).toHaveLength(1);
  });

  test('is not offered under a native policy', async () => {
    const app = newApp();
    await app.deploy(app.inCrds('1.0.0', COLOURED));
    await app.paint();
    await app.release(app.inCrds('2.0.0', PLAIN), { upgrade: { crds: 'CreateReplace' } });
    expect(await app.world.event(app.name, 'CRDChangeRefused')).not.toContain('crds.exclude');
  });
});

test('a templated CRD that becomes a hook is kept, even if the policy comes with that upgrade', FULL, async () => {
  const app = newApp();
  await app.deploy(app.templated('1.0.0', COLOURED, {}), { policy: null });
  await app.paint();
  await app.deploy(app.chart('2.0.0', { templates: [app.crd(COLOURED, hook('pre-upgrade')), app.note()] }));
  expect(await app.specAfterWrite()).toEqual(RED);
});

describe.concurrent('a remediation that uninstalls', () => {
  const RETRIES = { install: { remediation: { retries: 1 } } };
  const keep = patchOfCrds([{ op: 'add', path: '/metadata/annotations', value: KEPT.metadata.annotations }]);
  const failing = (app, number) => app.chart(number, { templates: [app.crd(COLOURED), INVALID_SERVICE] });

  test('holds a first install until the CRD is kept, and then deletes nothing', async () => {
    const app = newApp();
    const { world, name } = app;
    const install = { remediation: { remediateLastFailure: true } };
    await world.kube.apply(app.crd(COLOURED));
    await app.paint();
    await app.release(failing(app, '1.0.0'), { install });
    await world.notReady(name, /409.*spec.install.remediation uninstalls.*painted.*kustomize\/keep-crds/);
    await app.edit({ spec: keep });
    await until('the uninstall', async () =>
      (await world.getRelease(name)).status.conditions.some(({ reason }) => reason === 'UninstallSucceeded'),
    );
    expect(await app.specAfterWrite()).toEqual(RED);

    // The next attempt is an install again, although the release now has a history.
    await app.edit({ spec: { postRenderers: null } });
    await world.notReady(name, /409.*spec.install.remediation uninstalls/);
  });

  test('holds an upgrade, and not the release that is deployed', async () => {
    const app = newApp();
    const upgrade = { remediation: { strategy: 'uninstall', retries: 1 } };
    await app.deploy(app.templated('1.0.0', COLOURED, {}), { upgrade });
    await app.paint();
    await app.world.reconcile(app.name);
    await app.world.ready(app.name);
    await app.release(failing(app, '2.0.0'), { upgrade });
    await app.world.notReady(app.name, /409.*spec.upgrade.remediation uninstalls/);
    expect(await app.specAfterWrite()).toEqual(RED);
  });

  testVariants([
    ['there is no object', {}, RETRIES, false],
    ['the chart keeps the CRD', KEPT, RETRIES, true],
    ['commonMetadata keeps it', {}, { ...RETRIES, commonMetadata: KEPT.metadata }, true],
    ['the CRD is a hook', hook('pre-install'), RETRIES, true],
    ['a failure is only retried', {}, { install: { ...RETRIES.install, strategy: { name: 'RetryOnFailure' } } }, true],
  ])('holds nothing if %s', async ([, more, options, hasObject]) => {
    const app = newApp();
    await app.world.kube.apply(app.crd(COLOURED));
    if (hasObject) await app.paint();
    await app.deploy(app.templated('1.0.0', COLOURED, more), options);
    expect(await app.events('CRDChangeRefused')).toEqual([]);
  });
});

test('no CRD is created while a remediation uninstalls the release', async () => {
  const app = newApp();
  const { world, name, kind } = app;
  const lingers = { finalizers: ['example.com/slow'] };
  const notePath = pathOf(app.note({ namespace: world.namespace }));
  const templates = [app.crd(COLOURED, { metadata: lingers }), app.note(lingers), INVALID_SERVICE];
  await app.release(app.chart('1.0.0', { templates }), { install: { remediation: { retries: 1 } } });
  await until('the uninstall', async () => (await world.live(kind)).metadata.deletionTimestamp);
  await world.settle();

  // The ConfigMap keeps the uninstall running after the CRD has gone.
  await world.kube.patch(world.crdPath(kind), { metadata: { finalizers: null } });
  await world.settle();
  expect(await world.live(kind)).toBeUndefined();
  await world.kube.patch(notePath, { metadata: { finalizers: null } });
  await until('the retry', () => world.live(kind));
  expect(await world.events(name)).toEqual([]);
});

describe.concurrent('hooks', () => {
  test('an unrelated one does not keep the CRD of a chart named after CRDs from being wide', async () => {
    const app = newApp('-crds');
    await app.deploy(app.inCrds('1.0.0', COLOURED));
    await app.release(app.inCrds('2.0.0', { ...PLAIN, shape: text }, roleOf(app, 'secrets'), INVALID_SERVICE));
    await app.world.notReady(app.name, /UpgradeFailed/);
    expect(fieldsOf(await app.world.live(app.kind))).toEqual(['colour', 'shape', 'size']);
  });

  test('a CRD from which a post-renderer takes the hook annotation is checked as a template', async () => {
    const app = newApp();
    const options = patchOfCrds([{ op: 'remove', path: '/metadata/annotations' }]);
    await app.deploy(app.templated('1.0.0', COLOURED, hook('pre-install')), options);
    await app.paint();
    await app.release(app.templated('2.0.0', PLAIN, hook('pre-install')), options);
    await app.world.notReady(app.name, /409.*v1.spec.colour would be dropped/);
    expect(await app.specAfterWrite()).toEqual(RED);
  });
});
