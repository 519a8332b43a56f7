// Generates the random histories of e2e/oracles/model.test.ts. A history is plain JSON, so a failed one can be printed,
// shortened by hand and run again.
import * as fc from 'fast-check';
import { integer, object, text } from './charts.ts';

const arrayOf = (items) => ({ type: 'array', items });

/** A chart has either the `full` or the `reduced` schema of each field, and only the full one stores all of `value`. */
export const FIELDS = {
  text: { full: text, reduced: undefined, value: 'x' },
  count: { full: integer, reduced: undefined, value: 3 },
  nested: { full: object({ a: text, b: text }), reduced: object({ a: text }), value: { a: 'x', b: 'y' } },
  list: { full: arrayOf(object({ a: text, b: text })), reduced: arrayOf(object({ b: text })), value: [{ a: 'x' }] },
  map: { full: { type: 'object', additionalProperties: text }, reduced: object({ a: text }), value: { key: 'x' } },
  open: {
    full: object({}, { 'x-kubernetes-preserve-unknown-fields': true }),
    reduced: object({ a: text }),
    value: { any: { thing: 1 } },
  },
};
const FIELD_NAMES = Object.keys(FIELDS);

/** The API versions that a chart can have, from the oldest to the newest. */
export const API_VERSIONS = ['v1alpha1', 'v1beta1', 'v1', 'v2'];

/** The gate answers "not yet" after 10 s, so a check with a read this slow has to go on in the background. */
const LONGER_THAN_THE_GATE_WAITS_MS = 10_500;
const STEPS = 10;

const without = (items, unwanted) => items.filter((item) => !unwanted.includes(item));

/**
 * Draws one history. Purely random charts would nearly all be held, so each chart is an edit of an earlier one, and
 * the edits take account of the fields that the history has written so far.
 */
function drawHistory(generate) {
  const oneOf = (items) => (items.length > 0 ? generate(fc.constantFrom, ...items) : undefined);
  const percent = (chance) => generate(fc.nat, 99) < chance;
  /** Takes pairs of a weight and a choice. */
  const weighted = (...pairs) => oneOf(pairs.flatMap(([weight, choice]) => Array(weight).fill(choice)));

  const versions = API_VERSIONS.slice(0, oneOf([1, 2, 2]));
  const reduced = [...new Set([oneOf(FIELD_NAMES), oneOf(FIELD_NAMES)])];
  const firstChart = { number: 1, versions, storage: oneOf(versions), reduced, ownField: 'own1' };
  const charts = [firstChart];
  /** The latest chart that drops no field in use. The next chart is an edit of this one. */
  let base = firstChart;
  /** The writes whose values no step has removed. */
  let writes = [];
  const soundCharts = () => charts.filter(({ fails }) => !fails);
  const usedFields = () => writes.map(({ field }) => field);
  const fullFields = (chart) => without(FIELD_NAMES, chart.reduced);

  const reduce = (chart, field) => ({ reduced: field ? [...chart.reduced, field] : chart.reduced });
  const dropUnusedField = (chart) => reduce(chart, oneOf(without(fullFields(chart), usedFields())));
  const dropUsedField = (chart) => reduce(chart, oneOf(without(usedFields(), chart.reduced)));
  const addField = (chart) => ({ reduced: without(chart.reduced, [oneOf(chart.reduced)]) });
  const renameOwnField = (chart) => ({ ownField: `own${chart.number}` });
  const storeNewestVersion = (chart) => ({ storage: chart.versions.at(-1) });
  function addVersion(chart) {
    const [oldest, newest] = [chart.versions[0], chart.versions.at(-1)].map((name) => API_VERSIONS.indexOf(name));
    return { versions: API_VERSIONS.slice(oldest, newest + 2) };
  }
  function dropOldestVersion(chart) {
    const all = chart.versions.length > 1 ? chart.versions : addVersion(chart).versions;
    const kept = all.length > 1 ? all.slice(1) : all;
    return { versions: kept, storage: kept.includes(chart.storage) ? chart.storage : kept.at(-1) };
  }
  const anyEdit = () =>
    weighted(
      [3, dropUnusedField],
      [2, dropUsedField],
      [4, addField],
      [2, renameOwnField],
      [2, addVersion],
      [1, storeNewestVersion],
      [3, dropOldestVersion],
    );

  function bump(edits, options) {
    const unedited = { ...base, number: charts.length + 1, fails: options.failure !== undefined };
    const chart = edits.reduce((edited, edit) => ({ ...edited, ...edit(edited) }), unedited);
    charts.push(chart);
    if (!edits.includes(dropUsedField)) base = chart;
    return { kind: 'bump', release: 'app', chart, rollsBack: options.failure === 'rollback', ...options.timing };
  }

  function write(wantedField?) {
    const added = fullFields(base).filter((field) => firstChart.reduced.includes(field));
    const candidates = weighted([2, without(added, usedFields())], [2, fullFields(base)], [1, FIELD_NAMES]);
    const field = wantedField ?? oneOf(candidates) ?? oneOf(FIELD_NAMES);
    const step = { kind: 'write', name: oneOf(['users', 'users', 'app']), field, through: generate(fc.nat, 11) };
    writes.push(step);
    return [step];
  }

  function remove() {
    const { name, field } = oneOf(writes) ?? { name: 'users', field: 'text' };
    writes = writes.filter((other) => other.name !== name || other.field !== field);
    return [{ kind: 'remove', name, field, through: generate(fc.nat, 11) }];
  }

  function plainBump() {
    const failure = weighted([4, undefined], [1, 'stall'], [1, 'rollback']);
    const timing = { readDelayMs: weighted([4, undefined], [1, 400]), next: weighted([5, undefined], [1, 'at once']) };
    return [bump([anyEdit(), anyEdit()], { failure, timing }), ...(percent(50) ? write() : [])];
  }

  /** While an upgrade has not succeeded, the CRD has both the version that the chart drops and the field that it adds. */
  function bumpThatSwapsVersionForField() {
    const earlier = base;
    const step = bump([dropOldestVersion, addField], { failure: oneOf([undefined, 'stall', 'rollback']) });
    return [step, ...write(oneOf(without(earlier.reduced, base.reduced)))];
  }

  function bumpsWithNoPause() {
    const next = weighted([3, 'while Helm applies'], [1, 'at once']);
    const first = bump([weighted([2, dropUnusedField], [1, anyEdit()])], { timing: { next } });
    return [first, bump([weighted([2, dropUsedField], [1, anyEdit()])], {})];
  }

  const bumpWithSlowCheck = () => [bump([dropUnusedField], { timing: { readDelayMs: LONGER_THAN_THE_GATE_WAITS_MS } })];

  function bumpSecondRelease() {
    const sound = soundCharts();
    return [{ kind: 'bump', release: 'second', chart: oneOf([sound.at(-1), oneOf(sound)]) }];
  }

  /** A project that migrates with a tool of its own usually drops the old version in its next chart. */
  const moveStorage = () => [
    ...(base.storage === base.versions.at(-1) ? [bump([addVersion], {})] : []),
    { kind: 'move storage' },
    ...(percent(60) ? [bump([dropOldestVersion], {})] : []),
  ];

  const steps = [...write(), ...write()];
  while (steps.length < STEPS) {
    const drawSteps = weighted(
      [12, plainBump],
      [3, bumpThatSwapsVersionForField],
      [5, bumpsWithNoPause],
      [1, bumpWithSlowCheck],
      [6, bumpSecondRelease],
      [4, moveStorage],
      [5, write],
      [3, remove],
      [3, () => [{ kind: 'revert' }]],
      [1, () => [{ kind: 'rename' }]],
    );
    steps.push(...drawSteps());
  }
  const settings = { migrates: percent(50), hasBusyOperator: percent(50) };
  // Going back has the most to lose once the history has added its fields and versions, so that step comes last.
  steps.push({ kind: 'bump', release: 'app', chart: oneOf(soundCharts()) });
  return { ...settings, firstChart, steps };
}

/**
 * Returns `count` histories, which depend only on the seed. Each history installs `firstChart` as the release `app`,
 * with `crds.migrate` if `migrates` is set, and then takes its steps. With `hasBusyOperator`, a client writes the Widgets
 * all the while. history-runner.ts says what each step does.
 */
export const randomHistories = async (seed, count) =>
  (await fc.sample(fc.gen(), { seed, numRuns: count, unbiased: true })).map(drawHistory);
