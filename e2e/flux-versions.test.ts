// What depends on helm-controller's version and on how it applies.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, NOTE, text } from './harness/charts.ts';
import { setUp } from './harness/fixture.ts';

const widgets = (world, number, fields?) =>
  chart('widgets', number, { crds: [world.crd('Widget', fields)], templates: [NOTE] });

test("Flux's own Create is no reason to hold when it applies client-side", async () => {
  const world = await setUp({ flux: true });
  const native = {
    policy: 'Create',
    install: { crds: undefined, serverSideApply: false },
    upgrade: { crds: 'Create', serverSideApply: 'disabled' },
  };
  await world.release('app', widgets(world, '1.0.0'), native);
  await world.ready('app');
  const next = widgets(world, '1.1.0', { size: integer, color: text });
  await world.release('app', next, native);
  await world.ready('app', '1.1.0');
  await world.event('app', 'CRDOutdated');
  expect(fieldsOf(await world.live('Widget'))).toEqual(['size']);

  await world.release('app', next, { ...native, upgrade: { crds: 'Create', serverSideApply: 'enabled' } });
  await world.notReady('app', /would overwrite what flux-crds withholds/);
});
