import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, INVALID_SERVICE, NOTE, text, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { describeVariants, testVariants } from '../../testing/variants.ts';

const TEMPLATES = { 'crds.templates': 'true' };
const COLORED = { size: integer, color: text };

describeVariants([
  ['server-side', true],
  ['client-side', false],
])('with %s apply', ([, serverSideApply]) => {
  // Helm may take nothing by force, so a missing mark or a second field owner fails the release.
  const helm = {
    install: { serverSideApply, disableTakeOwnership: true },
    upgrade: { disableTakeOwnership: true, remediation: { remediateLastFailure: true } },
  };
  async function deploy(world, next, more = {}) {
    await world.release('app', next, { ...helm, ...more });
    await world.ready('app', next.version);
  }

  test('an umbrella chart that uses a templated CRD installs at once, and upgrades with a new field', async () => {
    const world = await setUp({ flux: true });
    const umbrella = (number, fields, spec, more?) =>
      chart('umbrella', number, {
        subcharts: [chart('operator', '1.0.0', { templates: [world.crd('Widget', fields, more)] })],
        templates: [world.resource('Widget', 'first', spec)],
      });
    const names = { kind: 'Widget', plural: 'widgets', shortNames: ['wd'] };
    const first = umbrella('1.0.0', undefined, { size: 1 }, { names, metadata: { labels: { stale: 'yes' } } });
    await world.release('without', first, helm);
    await world.notReady('without', /no matches for kind "Widget"/);

    await deploy(world, first, { annotations: TEMPLATES });
    expect((await world.getRelease('app')).status.history).toMatchObject([{ version: 1 }]);
    await deploy(world, umbrella('1.1.0', COLORED, { size: 1, color: 'red' }), { annotations: TEMPLATES });
    expect((await world.stored('Widget', 'first')).spec).toEqual({ size: 1, color: 'red' });
    const { metadata, spec } = await world.live('Widget');
    expect([metadata.labels.stale, spec.names.shortNames]).toEqual([undefined, undefined]);
    expect(metadata.annotations['helm.sh/resource-policy']).toBe('keep');

    // Drift of a templated CRD is Helm's to correct.
    await world.kube.apply(world.crd('Widget', { ...COLORED, size: { ...integer, maximum: 5 } }));
    const edited = await world.live('Widget');
    await world.reconcile('app');
    await world.settle();
    expect((await world.live('Widget')).spec).toEqual(edited.spec);
    expect((await world.events('app')).map(({ reason }) => reason)).toEqual(['CRDsApplied', 'CRDsApplied']);
  });

  testVariants([true, false])('a chart with both ways installs with plain: %s, and switches', async (plain) => {
    const world = await setUp({ flux: true });
    const both = chart('both', '1.0.0', {
      dependencies: [{ name: 'crds', version: '1.0.0', condition: 'crds.plain' }],
      subcharts: [chart('crds', '1.0.0', { crds: [world.crd('Widget')] })],
      templates: [NOTE, `{{ if not .Values.crds.plain }}\n${yaml(world.crd('Widget'))}{{ end }}`],
    });
    const set = (value) => deploy(world, both, { annotations: TEMPLATES, values: { crds: { plain: value } } });
    await set(plain);
    const stored = await world.store('Widget', 'first', { size: 1 });
    for (const value of [!plain, plain, !plain]) {
      await set(value);
      expect(await world.stored('Widget', 'first')).toEqual(stored);
    }
    await world.settle();
    const warnings = (await world.events('app')).filter(({ type }) => type !== 'Normal');
    expect(warnings).toEqual([]);
  });

  test('objects survive a CRD that moves to crds/ and one that is no longer rendered, without the annotation', async () => {
    const world = await setUp({ flux: true });
    const kinds = ['Widget', 'Gadget'];
    await deploy(world, chart('app', '1.0.0', { templates: [NOTE, ...kinds.map((kind) => world.crd(kind))] }), {
      policy: null,
    });
    const stored = await Promise.all(kinds.map((kind) => world.store(kind, 'first', { size: 1 })));
    await deploy(world, chart('app', '2.0.0', { templates: [NOTE], crds: [world.crd('Widget')] }), {
      policy: 'Create',
    });
    for (const kind of kinds) expect((await world.live(kind)).metadata.deletionTimestamp).toBeUndefined();
    expect(await Promise.all(kinds.map((kind) => world.stored(kind, 'first')))).toEqual(stored);
  });

  test('objects survive a move to templates/ that fails and is rolled back', async () => {
    const world = await setUp({ flux: true });
    await deploy(world, chart('app', '1.0.0', { templates: [NOTE], crds: [world.crd('Widget')] }));
    const stored = await world.store('Widget', 'first', { size: 1 });
    const moved = chart('app', '2.0.0', { templates: [NOTE, world.crd('Widget'), INVALID_SERVICE] });
    await world.release('app', moved, { ...helm, annotations: TEMPLATES });
    await world.notReady('app', /RollbackSucceeded/);
    expect((await world.live('Widget')).metadata.deletionTimestamp).toBeUndefined();
    expect(await world.stored('Widget', 'first')).toEqual(stored);
  });

  test('a templated CRD that drops a field in use is held before Helm runs, also on a step back', async () => {
    const world = await setUp({ flux: true, guard: false });
    const app = (number, fields?) => chart('app', number, { templates: [world.crd('Widget', fields)] });
    await deploy(world, app('2.0.0', COLORED), { annotations: TEMPLATES });
    await world.store('Widget', 'first', { color: 'red' });
    for (const number of ['3.0.0', '1.0.0']) {
      await world.release('app', app(number), { ...helm, annotations: TEMPLATES });
      await world.notReady('app', new RegExp(`v1.spec.color would be dropped.*chart app ${number}`));
    }
    expect((await world.getRelease('app')).status.history).toMatchObject([{ chartVersion: '2.0.0' }]);
    expect(fieldsOf(await world.live('Widget'))).toEqual(['color', 'size']);
  });
});
