// Random schemas for the tests whose oracle is the API server.
import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import { object } from './charts.ts';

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
  return { fields: () => properties(3), change, value, pick };
}

/** Whether a value of `before` is gone from `after`. One that only holds its old default does not count. */
export function lost(before, after, schema) {
  if (!isContainer(before)) return !isDeepStrictEqual(before, after) && before !== schema?.default;
  if (!isContainer(after)) return true;
  const below = (key) => schema?.items ?? schema?.properties?.[key] ?? schema?.additionalProperties;
  return Object.keys(before).some((key) => lost(before[key], after[key], below(key)));
}

/** One generator for each case of a seeded run. */
export async function generators(seed, numRuns) {
  const draws = fc.array(fc.noBias(fc.nat(55_439)), { minLength: 1000, maxLength: 1000 });
  return (await fc.sample(draws, { seed, numRuns })).map(generator);
}
