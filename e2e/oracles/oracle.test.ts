// The rule against the API server itself: `plan` gives its verdicts, the change is made all the same, and the objects
// show what it has cost.
// @module-tag full
import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { chart, object } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';

const SEED = Number(process.env.SEED ?? 20_260_101);
const RUNS = Number(process.env.RUNS ?? 120);

const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
const EMBEDDED = 'x-kubernetes-embedded-resource';
const INT_OR_STRING = 'x-kubernetes-int-or-string';
const isMap = (value) => value?.constructor === Object;
const isContainer = (value) => isMap(value) || Array.isArray(value);

/** Draws schemas, changes to them, and values that fit them. */
function generator(draws) {
  const pick = (...items) => items[draws.pop() % items.length];
  const some = (...items) => items.filter(() => pick(true, true, false));
  const mapOf = (keys, make) => Object.fromEntries(keys.map((key) => [key, make(key)]));
  const leaves = [
    { type: 'string' },
    { type: 'string', default: 'usual' },
    { type: 'string', nullable: true },
    { type: 'integer' },
    { type: 'number' },
    { type: 'boolean' },
    { [INT_OR_STRING]: true },
    { [PRESERVE]: true },
  ];
  const properties = (depth) => mapOf(some('a', 'b', 'c'), () => schema(depth - 1));
  const schema = (depth) =>
    depth <= 0 || pick(true, false, false)
      ? pick(...leaves)
      : pick(
          () => object(properties(depth)),
          () => object(properties(depth), { [PRESERVE]: true }),
          () => object({ a: schema(depth - 1) }, { [EMBEDDED]: true, ...pick({}, { [PRESERVE]: true }) }),
          () => ({ type: 'array', items: schema(depth - 1) }),
          () => ({ type: 'object', additionalProperties: schema(depth - 1) }),
        )();

  function change(node) {
    const rarely = () => pick(...Array(11).fill(false), true);
    if (rarely()) return schema(1);
    if (node.items) return { ...node, items: change(node.items) };
    if (node.additionalProperties) return { ...node, additionalProperties: change(node.additionalProperties) };
    if (!node.properties) return node;
    const kept = Object.keys(node.properties).filter(() => !rarely());
    const next = { ...(rarely() && { x: schema(0) }), ...mapOf(kept, (key) => change(node.properties[key])) };
    const changed = { ...node, properties: next, ...(rarely() && { [PRESERVE]: !node[PRESERVE] || undefined }) };
    // The API server wants an embedded resource to keep something.
    return node[EMBEDDED] && Object.keys(next).length === 0 ? { ...changed, properties: { c: leaves[0] } } : changed;
  }

  const anything = () => pick('x', 1, 1.5, false, { a: 'x' }, { x: { b: 1 } }, ['x'], [{ a: 1 }], {}, []);
  function value(node) {
    if (node.items) return some(0, 1).map(() => value(node.items));
    if (node.additionalProperties) return mapOf(some('a', 'x'), () => value(node.additionalProperties));
    if (node.properties) {
      return {
        ...mapOf(some(...Object.keys(node.properties)), (key) => value(node.properties[key])),
        ...(node[PRESERVE] && pick({}, { x: anything() })),
        ...(node[EMBEDDED] && { apiVersion: 'v1', kind: 'Pod' }),
      };
    }
    if (node[PRESERVE]) return anything();
    if (node.nullable) return pick('x', null);
    const values = { string: ['', 'usual'], integer: [0, 7], number: [2, 0.5], boolean: [false] };
    return pick(...(values[node.type] ?? [3, '50%']));
  }
  return { fields: () => properties(3), change, value };
}

/** Whether a value of `before` is gone from `after`. One that only holds its old default does not count. */
function lost(before, after, schema) {
  if (!isContainer(before)) return !isDeepStrictEqual(before, after) && before !== schema?.default;
  if (!isContainer(after)) return true;
  const below = (key) => schema?.items ?? schema?.properties?.[key] ?? schema?.additionalProperties;
  return Object.keys(before).some((key) => lost(before[key], after[key], below(key)));
}

test('plan refuses exactly the random changes that cost a value or leave one of the wrong type', async () => {
  const world = await setUp({ sidecar: false });
  const { kube } = world;
  const draws = fc.array(fc.noBias(fc.nat(55_439)), { minLength: 1000, maxLength: 1000 });
  const cases = (await fc.sample(draws, { seed: SEED, numRuns: RUNS })).map((numbers, i) => {
    const { fields, change, value } = generator(numbers);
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
