// Random histories against the real API server and Helm. The model is what each writer has stored and not removed.
// @module-tag full
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { chart, integer, INVALID_SERVICE, NOTE, object, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';

const SEED = Number(process.env.SEED ?? 20_260_101);
const HISTORIES = Number(process.env.HISTORIES ?? 2);
const STEPS = 8;

/** Each field has a wider and a narrower schema, and a value that needs the wider one. */
const FIELDS = {
  text: [text, undefined, 'x'],
  count: [integer, undefined, 3],
  nested: [object({ a: text, b: text }), object({ a: text }), { a: 'x', b: 'y' }],
  list: [
    { type: 'array', items: object({ a: text, b: text }) },
    { type: 'array', items: object({ b: text }) },
    [{ a: 'x' }],
  ],
  map: [{ type: 'object', additionalProperties: text }, object({ a: text }), { key: 'x' }],
  open: [object({}, { 'x-kubernetes-preserve-unknown-fields': true }), object({ a: text }), { any: { thing: 1 } }],
};
const field = fc.constantFrom(...Object.keys(FIELDS));
const schema = fc.record(Object.fromEntries(Object.keys(FIELDS).map((name) => [name, fc.constantFrom(0, 0, 0, 1)])));
const step = fc.oneof(
  {
    weight: 3,
    arbitrary: fc.record({
      kind: fc.constantFrom('upgrade', 'upgrade', 'failed upgrade', 'rollback'),
      schema,
      ownField: field,
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({
      kind: fc.constantFrom('write', 'write', 'remove'),
      name: fc.constantFrom('own', 'users'),
      field,
    }),
  },
  { weight: 1, arbitrary: fc.record({ kind: fc.constantFrom('revert', 'revert', 'rename') }) },
);
const histories = await fc.sample(fc.tuple(schema, fc.array(step, { minLength: STEPS, maxLength: STEPS })), {
  seed: SEED,
  numRuns: HISTORIES,
});

const cases = histories.flatMap((history, i) => ['crds', 'templates'].map((folder) => [i, folder, ...history]));

test.for(cases)('history %i, in %s/, loses no value', async ([number, folder, firstSchema, steps]) => {
  const world = await setUp({ flux: true, args: ['--served-margin-ms=0'] });
  const { kube } = world;
  const annotations = folder === 'templates' ? { 'crds.templates': 'true' } : {};
  const pathTo = (name) => pathOf(world.resource('Widget', name));
  /** What users have stored. The chart's own field is Helm's to remove, which a failed upgrade may do too. */
  const model = { own: {}, users: {} };
  let [major, releaseName, good] = [0, undefined, undefined];

  function chartOf(widths, ownField, ...more) {
    const fields = Object.entries(widths).flatMap(([name, width]) =>
      FIELDS[name][width] ? [[name, FIELDS[name][width]]] : [],
    );
    const crd = world.crd('Widget', { ...Object.fromEntries(fields), [`own${ownField}`]: text });
    const templates = [NOTE, world.resource('Widget', 'own', { [`own${ownField}`]: 'x' }), ...more];
    return chart(
      'app',
      `${++major}.0.0`,
      folder === 'crds' ? { crds: [crd], templates } : { templates: [...templates, crd] },
    );
  }

  /** Returns whether the release became Ready, and not held or failed. */
  async function deploy(app, rollsBack = false) {
    const upgrade = rollsBack ? { remediation: { remediateLastFailure: true } } : {};
    const { metadata } = await world.release('app', app, {
      annotations,
      releaseName,
      upgrade,
      interval: `${60 + Math.random()}m`,
    });
    const { status } = await until('an end', async () => {
      const ready = (await world.getRelease('app')).status.conditions.find(({ type }) => type === 'Ready');
      const ended =
        /Succeeded|(Install|Upgrade|Rollback)Failed/.test(ready.reason) &&
        (await world.getRelease('app')).status.observedGeneration === metadata.generation;
      const held =
        ready.message.includes('409 flux-crds') &&
        (ready.message.includes(app.version) || ready.message.includes('uninstall'));
      return (ended || held) && ready;
    });
    if (status === 'True') good = app;
    return status === 'True';
  }

  async function take({ kind, schema: widths, ownField, name, field: key }) {
    if (kind === 'upgrade') return deploy(chartOf(widths, ownField));
    if (kind === 'revert') return deploy(good);
    if (kind === 'rename') {
      const earlier = releaseName;
      releaseName = `app${major}`;
      // A reinstall deletes the chart's own object by design, so the user's values move off it first.
      model.own = {};
      if (await deploy(good)) return;
      releaseName = earlier;
      return deploy(good);
    }
    if (widths) return deploy(chartOf(widths, ownField, INVALID_SERVICE), kind === 'rollback');
    const spec = { [key]: kind === 'write' ? FIELDS[key][2] : null };
    const { status, text: body } = await kube.raw('PATCH', pathTo(name), { spec }, 'application/merge-patch+json');
    // The answer is what the API server has accepted.
    if (status === 200) model[name][key] = JSON.parse(body).spec[key];
  }

  expect(await deploy(chartOf(firstSchema, 'first'))).toBe(true);
  await world.store('Widget', 'users', {});
  for (const [i, next] of steps.entries()) {
    await take(next);
    await world.settle();
    for (const [name, values] of Object.entries(model)) {
      const { spec } = await kube.patch(pathTo(name), { metadata: { labels: { step: `${i}` } } });
      const kept = Object.fromEntries(Object.keys(values).map((key) => [key, spec[key]]));
      expect(kept, `SEED=${SEED}, history ${number}: ${JSON.stringify(steps.slice(0, i + 1))}`).toEqual(values);
    }
  }
});
