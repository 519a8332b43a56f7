// The guard against the API server itself. Each random change to a CRD is made with the guard on: the API server must
// accept it wherever it accepts the writer's own spec, and no stored value may be pruned.
// @module-tag full
import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { object, version } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { ownedByKustomization } from '../../testing/guard.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { generators, lost } from '../../testing/random-schemas.ts';
import { conversionWebhook } from '../../testing/webhook.ts';

const SEED = Number(process.env.SEED ?? 20_270_101);
const RUNS = Number(process.env.RUNS ?? 100);

/** The new schema gives every object this field, which shows when that schema is served. */
const MARKER = { marker: { type: 'string', default: 'new' } };

/** Puts a CEL rule and a `required` on the first field that has a type, so that both depend on what the guard does to it. */
function withRules(served) {
  const { spec } = served.schema.openAPIV3Schema.properties;
  const [key] = Object.entries(spec.properties).find(([, field]) => field.type) ?? [];
  const rules = {
    'x-kubernetes-validations': [{ rule: `has(self.${key}) || !has(self.${key})` }],
    required: ['marker'],
  };
  return { ...served, schema: { openAPIV3Schema: object({ spec: { ...spec, ...rules } }) } };
}

test('the API server accepts what the guard makes of a random change, and prunes no stored value', async () => {
  const world = await setUp();
  const { kube } = world;
  const metadata = await ownedByKustomization(world);
  const hook = await conversionWebhook(world, (spec) => spec);
  await hook.start();
  const cases = (await generators(SEED, RUNS)).map(({ fields, change, value, pick }, i) => {
    const before = object(fields());
    const after = { ...change(change(before)).properties, ...MARKER };
    const decorate = pick(withRules, (served) => served);
    const next = pick(
      () => [version('v1', after)],
      () => [version('v1', after), version('v2', after, { storage: false })],
      () => [version('v1', after, { storage: false }), version('v2', after)],
    )().map(decorate);
    return {
      kind: `Case${i}x`,
      before,
      next,
      spec: value(before),
      conversion: pick(undefined, undefined, hook.conversion),
    };
  });
  const crdOf = ({ kind, conversion }, versions, annotations?) =>
    world.crd(kind, {}, { metadata: { ...metadata, annotations }, versions, conversion });
  for (const each of cases) await kube.apply(crdOf(each, [version('v1', each.before.properties)]));
  const stored = await Promise.all(
    cases.map(({ kind, spec }) => until(kind, () => kube.create(world.resource(kind, 'first', spec)))),
  );

  const tally = { kept: 0, untouched: 0 };
  for (const [i, each] of cases.entries()) {
    const unguarded = crdOf(each, each.next, { 'crds.guard': 'false' });
    const path = `${pathOf(unguarded)}?fieldManager=test&force=true`;
    const answer = await kube.raw('PATCH', `${path}&dryRun=All`, unguarded, 'application/apply-patch+yaml');
    if (answer.status !== 200) continue;
    const live = await kube.apply(crdOf(each, each.next));
    const context = JSON.stringify({ ...each, was: stored[i].spec, live: live.spec.versions });
    // A write through a version keeps what that version shows, once it has passed the storage version's schema.
    for (const { name } of each.next) {
      const objectPath = pathOf(world.resource(each.kind, 'first', {}, name));
      await until(context, async () => (await kube.get(objectPath))?.spec.marker);
      const written = await kube.raw('PATCH', `${objectPath}?dryRun=All`, {}, 'application/merge-patch+json');
      const { spec } = written.status === 200 ? JSON.parse(written.text) : await kube.get(objectPath);
      // What a webhook makes of a field in another version is the webhook's business.
      const isConverted = each.conversion && each.next.length > 1 && (name !== 'v1' || !each.next[0].storage);
      if (!isConverted)
        expect(lost(stored[i].spec, spec, each.before), `${JSON.stringify(spec)} ${context}`).toBe(false);
    }
    const isUntouched = isDeepStrictEqual(live.spec.versions, JSON.parse(answer.text).spec.versions);
    tally[isUntouched ? 'untouched' : 'kept']++;
    // A writer that applies its CRD in a loop changes nothing more.
    expect((await kube.apply(crdOf(each, each.next))).metadata.generation, context).toBe(live.metadata.generation);
  }
  expect(Math.min(tally.kept, tally.untouched)).toBeGreaterThan(RUNS / 10);
});
