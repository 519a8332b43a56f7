// The rule against the API server itself: `plan` gives its verdicts, the change is made all the same, and the objects
// show what it has cost.
// @module-tag full
import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { chart, object } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { generators, lost } from '../../testing/random-schemas.ts';

const SEED = Number(process.env.SEED ?? 20_260_101);
const RUNS = Number(process.env.RUNS ?? 120);

test('plan refuses exactly the random changes that cost a value or leave one of the wrong type', async () => {
  const world = await setUp({ sidecar: false });
  const { kube } = world;
  const cases = (await generators(SEED, RUNS)).map(({ fields, change, value }, i) => {
    const before = object(fields());
    return { kind: `Case${i}x`, before, after: object(change(before).properties ?? {}), spec: value(before) };
  });
  const crdOf = (kind, schema) =>
    world.crd(kind, schema.properties, { metadata: { labels: { oracle: world.namespace } } });
  for (const { kind, before } of cases) await kube.apply(crdOf(kind, before));
  const stored = await Promise.all(
    cases.map(({ kind, spec }) => until(kind, () => kube.create(world.resource(kind, 'first', spec)))),
  );

  const folder = world.folderOf(chart('app', '1.0.0', { crds: cases.map(({ kind, after }) => crdOf(kind, after)) }));
  const { crds } = JSON.parse((await world.plan(folder, '-o', 'json')).stdout);
  // The marker shows when the new schema is served.
  for (const { kind, after } of cases)
    await kube.apply(crdOf(kind, object({ ...after.properties, marker: { type: 'string', default: 'new' } })));

  const tally = { harmed: 0, unharmed: 0 };
  for (const [i, { kind, before, after }] of cases.entries()) {
    const { spec } = await until(kind, async () =>
      [await kube.get(pathOf(stored[i]))].find((live) => live.spec.marker),
    );
    // A create is not ratcheted, so it names each value of the wrong type.
    const copy = await kube.raw(
      'POST',
      `${pathOf(stored[i]).replace(/\/first$/, '')}?dryRun=All`,
      world.resource(kind, 'copy', spec),
    );
    const harmed = lost(stored[i].spec, spec, before) || copy.text.includes('must be of type');
    const verdict = crds.find(({ name }) => name === world.crdName(kind));
    expect(
      verdict.action === 'refused',
      JSON.stringify({ before, after, was: stored[i].spec, is: spec, verdict, copy }),
    ).toBe(harmed);
    if (!isDeepStrictEqual(before, after)) tally[harmed ? 'harmed' : 'unharmed']++;
  }
  expect(Math.min(tally.harmed, tally.unharmed)).toBeGreaterThan(RUNS / 10);
  await kube.call('DELETE', `${CRDS}?labelSelector=oracle=${world.namespace}`);
});
