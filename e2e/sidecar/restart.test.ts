// What a restart loses. The sidecar can put back a field of the chart at any time, but it knows the other fields of a
// CRD only from its memory.
import { expect, test } from 'vitest';
import { chart, fieldsOf, integer, text, version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';

const SHIPPED = { size: integer, color: text };

test.for([
  { state: 'running', expected: { size: 1, color: 'red', shape: 'round' } },
  { state: 'down', expected: { size: 1, color: 'red' } },
])(
  "someone removes a chart's field and one added by hand, while the sidecar is $state",
  async ({ state, expected }) => {
    const world = await setUp({ flux: true });
    const setFields = (fields) =>
      world.kube.patch(world.crdPath('Widget'), { spec: { versions: [version('v1', fields)] } });
    await world.release('app', chart('app', '1.0.0', { crds: [world.crd('Widget', SHIPPED)] }));
    await world.ready('app');
    await setFields({ ...SHIPPED, shape: text });
    await world.store('Widget', 'first', { size: 1, color: 'red', shape: 'round' });
    await world.settle();

    if (state === 'down') await world.sidecar.stop();
    await setFields({ size: integer });
    if (state === 'down') await world.startSidecar();

    await until('the repair', async () => fieldsOf(await world.live('Widget')).includes('color'));
    await world.settle();
    const labels = { written: 'again' };
    const written = await world.kube.patch(pathOf(world.resource('Widget', 'first')), { metadata: { labels } });
    expect(written.spec).toEqual(expected);
  },
);
