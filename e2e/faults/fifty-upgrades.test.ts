// @module-tag full
import { expect, test } from 'vitest';
import { bulk, chart, object, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';

// With client-side apply a field that the served schema lacks is dropped for good, and the upgrade succeeds.
const clientSide = { install: { serverSideApply: false } };
// The margin is for other API servers. Without it the test shows that the probe alone is enough.
const options = { flux: true, args: ['--served-margin-ms=0'] };
const ballast = object(bulk(700_000));

test('50 upgrades of a 700 KB CRD store their new field 50 times', { timeout: 480_000 }, async () => {
  const world = await setUp(options);
  const charts = Array.from({ length: 51 }, (_, n) => {
    const added = Array.from({ length: n + 1 }, (_, i) => `added${i}`);
    return chart('big', `1.${n}.0`, {
      // In a subchart, whose files Helm does not copy into each revision's Secret.
      subcharts: [
        chart('crds', '1.0.0', {
          crds: [
            JSON.stringify(world.crd('Widget', { ballast, ...Object.fromEntries(added.map((name) => [name, text])) })),
          ],
        }),
      ],
      templates: [world.resource('Widget', 'first', Object.fromEntries(added.map((name) => [name, 'set'])))],
    });
  });
  await world.publish(...charts);
  for (const next of charts) {
    await world.release('app', next, clientSide);
    await world.ready('app', next.version);
  }
  expect(Object.keys((await world.stored('Widget', 'first')).spec)).toHaveLength(51);
});
