// Validation against the API server itself. Objects are stored, the schema changes, and dry runs say which of them can
// no longer be created, and which can no longer be applied to.
// @module-tag full
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { diffSchemas, mayInvalidate } from '../../src/crd/diff.ts';
import { newViolations } from '../../src/validate/violations.ts';
import { rootSchema } from '../../src/crd/schema.ts';
import {
  CEL_SAMPLES,
  CONVERSION_SAMPLES,
  FORMAT_SAMPLES,
  NUMBER_FORMAT_SAMPLES,
  SAMPLE_FIELDS,
  SAMPLE_SPEC,
} from '../../testing/validation-samples.ts';
import { object } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';

const SEED = Number(process.env.SEED ?? 20_260_101);
const RUNS = Number(process.env.RUNS ?? 50);
const OBJECTS = 4;
const BATCH = 50;

const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
const EMBEDDED = 'x-kubernetes-embedded-resource';
const INT_OR_STRING = 'x-kubernetes-int-or-string';
const LIST_TYPE = 'x-kubernetes-list-type';
const rule = (text, more = {}) => ({ 'x-kubernetes-validations': [{ rule: text, ...more }] });

const STRINGS = [
  '',
  'a',
  'job',
  'Job',
  'é😀',
  'a-b.c',
  '10',
  '5m',
  '1Gi',
  '10.0.0.1',
  '2024-02-29',
  'http://a/b',
  'a\n',
];
const STRING_LIMITS = [
  ...[1, 2, 3].flatMap((n) => [{ minLength: n }, { maxLength: n }]),
  ...['^[a-z]*$', '(?i)^JOB', '\\d', '^\\pL', '^[[:alpha:]]+\\z', '^.{0,2}$'].map((pattern) => ({ pattern })),
  ...['date', 'duration', 'ipv4', 'uri', 'hostname', 'byte', 'unknown'].map((format) => ({ format })),
  { enum: ['', 'a', 'job', '10'] },
  { not: { enum: ['a', 'job'] } },
  { anyOf: [{ maxLength: 1 }, { pattern: '^\\d' }] },
  { oneOf: [{ minLength: 2 }, { pattern: 'a' }] },
  { allOf: [{ minLength: 1 }, { maxLength: 5 }] },
  ...['size(self) != 2', "self.matches('^[a-z]+$')", '!isQuantity(self)', "duration(self) > duration('1s')"].map(
    (text) => rule(text),
  ),
  rule('self != oldSelf'),
  rule("oldSelf.hasValue() || self != 'a'", { optionalOldSelf: true }),
];
const NUMBER_LIMITS = [
  ...[0, 2, 7].flatMap((n) => [{ minimum: n }, { maximum: n }]),
  { minimum: 0, exclusiveMinimum: true },
  { maximum: 7, exclusiveMaximum: true },
  { multipleOf: 2 },
  { format: 'int32' },
  rule('self < 5'),
];
const LEAVES = {
  string: { values: STRINGS, limits: STRING_LIMITS },
  integer: { values: [-1, 0, 2, 7, 2 ** 31], limits: [...NUMBER_LIMITS, { enum: [0, 2] }, rule('14 / self > 1')] },
  number: { values: [-0.5, 0, 2, 2.5, 7], limits: [...NUMBER_LIMITS, { maximum: 2.25 }, rule('self * 2.0 != 4.0')] },
  boolean: { values: [true, false], limits: [{ enum: [true] }, rule('!self')] },
  [INT_OR_STRING]: {
    values: [0, 7, '7', '50%'],
    limits: [{ pattern: '%$' }, { minimum: 1 }, rule("type(self) == int ? self > 0 : self.endsWith('%')")],
  },
  [PRESERVE]: {
    values: ['x', 1, 1.5, ['x', 'x'], [{ a: 'x' }], { a: 'x' }, { a: 1, b: null }, { apiVersion: 'v1', kind: 'Pod' }],
    limits: [{ type: 'object', [EMBEDDED]: true }, { type: 'object' }],
  },
};
const leafOf = (node) => LEAVES[node.type] ?? LEAVES[node[INT_OR_STRING] ? INT_OR_STRING : PRESERVE];

/** Draws schemas, changes to them, and values of the right types. */
function generator(draws) {
  let at = 0;
  const pick = (...items) => items[draws[at++ % draws.length] % items.length];
  const oneIn = (n) => pick(...Array(n).keys()) === 0;
  const some = (...items) => items.filter(() => !oneIn(4));
  const mapOf = (keys, make) => Object.fromEntries(keys.map((key) => [key, make(key)]));

  function leaf() {
    const type = pick('string', 'string', ...Object.keys(LEAVES));
    return { ...(type.startsWith('x-') ? { [type]: true } : { type }), ...(oneIn(6) && { nullable: true }) };
  }
  const fields = (depth) => object(mapOf(['a', ...some('b', 'c-d')], () => schema(depth - 1)));
  const schema = (depth) =>
    depth <= 0 || oneIn(3)
      ? leaf()
      : pick(
          () => fields(depth),
          () => ({ type: 'array', maxItems: 9, items: pick(leaf, () => fields(1))() }),
          () => ({ type: 'object', maxProperties: 9, additionalProperties: schema(depth - 1) }),
        )();

  function limit(node) {
    if (node.items) {
      const keyed = node.items.properties && { ...node.items, required: ['a'] };
      return pick(
        { minItems: 2 },
        { maxItems: 1 },
        rule('self.all(x, self.exists_one(y, x == y))'),
        { [LIST_TYPE]: 'set', ...(keyed && { items: { ...node.items, 'x-kubernetes-map-type': 'atomic' } }) },
        keyed ? { [LIST_TYPE]: 'map', 'x-kubernetes-list-map-keys': ['a'], items: keyed } : { [LIST_TYPE]: 'set' },
      );
    }
    if (node.additionalProperties) return pick({ minProperties: 2 }, { maxProperties: 1 }, rule("'x' in self"));
    if (!node.properties) return oneIn(8) ? { default: pick(...leafOf(node).values) } : pick(...leafOf(node).limits);
    const last = Object.keys(node.properties).at(-1);
    const defaulted = { ...node.properties, z: { type: 'integer', default: 1 } };
    return pick(
      { required: [last] },
      { required: ['z'], properties: defaulted },
      { maxProperties: 2, properties: defaulted },
      { oneOf: [{ required: ['a'] }, { required: [last] }] },
      { not: { required: ['a', last] } },
      { [EMBEDDED]: true },
      rule(`has(self.${last.replace('-', '__dash__')})`),
      rule('self.a == self.a'),
    );
  }

  /** About one node in `n` gets a limit. */
  function change(node, n, retypes) {
    if (retypes && oneIn(25)) return schema(1);
    const next = {
      ...node,
      ...(node.items && { items: change(node.items, n, retypes) }),
      ...(node.additionalProperties && { additionalProperties: change(node.additionalProperties, n, retypes) }),
      ...(node.properties && {
        properties: mapOf(Object.keys(node.properties), (key) => change(node.properties[key], n, retypes)),
      }),
      ...(retypes && node.nullable && oneIn(3) && { nullable: false }),
    };
    return oneIn(n) ? { ...next, ...limit(next) } : next;
  }

  function value(node) {
    if (node.nullable && oneIn(3)) return null;
    if (node.items) return some(0, 1, 2).map(() => value(node.items));
    if (node.additionalProperties) return mapOf(some('x', 'y'), () => value(node.additionalProperties));
    if (node.properties) return mapOf(some(...Object.keys(node.properties)), (key) => value(node.properties[key]));
    return pick(...leafOf(node).values);
  }

  const shape = fields(3);
  const before = change(shape, 15, false);
  return { before, after: change(before, 3, true), specs: Array.from({ length: OBJECTS }, () => value(shape)) };
}

async function oracleWorld() {
  const world = await setUp({ sidecar: false });
  const { kube } = world;
  const collection = (kind) => pathOf(world.resource(kind, '', {}));
  const create = (kind, spec) => kube.raw('POST', `${collection(kind)}?dryRun=All`, world.resource(kind, 'copy', spec));
  const applyTo = (resource, query = '', manager = 'test') =>
    kube.raw(
      'PATCH',
      `${pathOf(resource)}?fieldManager=${manager}&force=true${query}`,
      resource,
      'application/apply-patch+yaml',
    );

  /** Gives the root schema once it is served, and undefined if the server refuses the CRD. */
  async function serve(kind, spec, marker) {
    const crd = world.crd(kind, {}, { metadata: { labels: { oracle: world.namespace } } });
    const [version] = crd.spec.versions;
    version.schema.openAPIV3Schema = object({ spec, [marker]: { type: 'string' } });
    const { status, text } = await applyTo(crd);
    if (status === 422) return { refusal: JSON.parse(text).message };
    expect(status, text).toBeLessThan(300);
    const probe = { ...world.resource(kind, 'probe', undefined), [marker]: 'x' };
    await until(kind, async () => (await applyTo(probe, '&dryRun=All')).status === 201);
    return { root: rootSchema(crd.spec, version) };
  }
  const clear = () => kube.call('DELETE', `${CRDS}?labelSelector=oracle=${world.namespace}`);
  const { gitVersion } = await kube.call('GET', '/version');
  return { world, create, applyTo, serve, clear, gitVersion };
}

test('exactly the objects that the API server newly rejects are named', { timeout: 1800 * RUNS + 60_000 }, async () => {
  const { world, create, applyTo, serve, clear, gitVersion } = await oracleWorld();
  const tally = { valid: 0, invalid: 0, unappliable: 0 };

  async function tryCase(kind, { before, after, specs }) {
    const old = await serve(kind, before, 'old');
    if (!old.root) return;
    const stored = [];
    for (const [i, spec] of specs.entries()) {
      const { status, text } = await applyTo(world.resource(kind, `object-${i}`, spec));
      if (status === 201) stored.push(JSON.parse(text));
    }
    const next = await serve(kind, after, 'new');
    if (!next.root) return;
    const violationsOf = newViolations('v1', old.root, next.root, gitVersion);
    for (const resource of stored) {
      const bare = world.resource(kind, resource.metadata.name, undefined);
      const [created, applied] = await Promise.all([
        create(kind, resource.spec),
        applyTo(bare, '&dryRun=All', 'other'),
      ]);
      const violations = violationsOf(resource);
      const context = JSON.stringify({ before, after, spec: resource.spec, violations, created, applied });
      const verdict = applied.status === 500 ? 'unappliable' : created.status === 201 ? 'valid' : 'invalid';
      const kinds = violations.map((violation) => violation.kind);
      expect
        .soft(['unappliable', 'invalid', 'unchecked'].find((it) => kinds.includes(it)) ?? 'valid', context)
        .toBe(verdict);
      if (verdict !== 'valid') expect.soft(mayInvalidate(diffSchemas('v1', old.root, next.root)), context).toBe(true);
      tally[verdict]++;
    }
  }

  const draws = fc.array(fc.noBias(fc.nat(720_719)), { minLength: 500, maxLength: 500 });
  const cases = (await fc.sample(draws, { seed: SEED, numRuns: RUNS })).map(generator);
  for (let start = 0; start < RUNS; start += BATCH) {
    await Promise.all(cases.slice(start, start + BATCH).map((it, i) => tryCase(`Case${start + i}x`, it)));
    await clear();
  }
  if (process.env.RUNS) console.log(tally);
  expect(Math.min(tally.valid, tally.invalid)).toBeGreaterThan(RUNS / 3);
  expect(tally.unappliable).toBeGreaterThan(RUNS / 20);
});

test('formats and the functions of CEL give the answers of the API server', async () => {
  const { world, create, serve, clear, gitVersion } = await oracleWorld();
  const formats = Object.entries(FORMAT_SAMPLES);
  const ruleCase = (kind, rules) => ({
    kind,
    rules,
    schema: object(Object.fromEntries(rules.map((text, i) => [`r${i}`, object(SAMPLE_FIELDS, rule(text))]))),
    specs: rules.map((_, i) => ({ [`r${i}`]: SAMPLE_SPEC })),
  });
  const cases = [
    {
      kind: 'Format',
      schema: object({
        ...Object.fromEntries(formats.map(([format]) => [format, { type: 'string', format }])),
        ...Object.fromEntries(NUMBER_FORMAT_SAMPLES.map(([schema], i) => [`n${i}`, schema])),
      }),
      specs: [
        ...formats.flatMap(([format, samples]) => samples.map((sample) => ({ [format]: sample }))),
        ...NUMBER_FORMAT_SAMPLES.map(([, value], i) => ({ [`n${i}`]: value })),
      ],
    },
    ruleCase('Rule', CEL_SAMPLES),
    ruleCase('Conversion', CONVERSION_SAMPLES),
  ];
  await Promise.all(
    cases.map(async ({ kind, rules, schema, specs }) => {
      const { root, refusal } = await serve(kind, schema, 'marker');
      expect(refusal).toBeUndefined();
      const violationsOf = newViolations('v1', undefined, root, gitVersion);
      const answers = await Promise.all(
        specs.map(async (spec) => {
          const { status, text } = await create(kind, spec);
          const [field] = Object.keys(spec);
          const sample = rules?.[field.slice(1)] ?? JSON.stringify(spec);
          const ours = violationsOf(world.resource(kind, 'copy', spec)).map((violation) => violation.kind);
          return { sample, ours: ours.join(), theirs: status === 201 ? '' : 'invalid', why: JSON.parse(text).message };
        }),
      );
      expect.soft(answers.filter(({ ours, theirs }) => ours !== theirs)).toEqual([]);
      expect(new Set(answers.map(({ theirs }) => theirs)).size).toBe(2);
    }),
  );
  await clear();
});
