import { within } from '../budget.ts';
import { isObject, type Json, type JsonObject } from '../json.ts';
import { decode } from './decode.ts';
import { distinct, type Violation } from './findings.ts';
import { formatPath, hasStatusSubresource } from './schema.ts';
import type { Schema } from './types.ts';
import { Validator, type Failure } from './validate/validator.ts';

/** The most that one object can cost. It is also the reserve that a run of objects starts with. */
const MAX_STEPS = 4_000_000;
/** What each object adds to the reserve, so that the whole run costs in proportion to its input. */
const STEPS_PER_OBJECT = 5000;
const STEPS_PER_VALUE = 200;

function sizeOf(value: Json): number {
  if (typeof value === 'string') return 1 + value.length / 20;
  if (!Array.isArray(value) && !isObject(value)) return 1;
  return Object.values(value).reduce<number>((sum, child) => sum + sizeOf(child), 1);
}

/** Gives an object's failures under `schema`, where that differs from `other`. Undefined if they cost too much. */
function failuresUnder(schema: Schema, other: Schema | undefined): (object: JsonObject) => Failure[] | undefined {
  const budget = { left: MAX_STEPS };
  let validator: Validator | undefined;
  return (object) => {
    const earned = STEPS_PER_OBJECT + STEPS_PER_VALUE * (within({ left: 1 }, () => sizeOf(object)) ?? 0);
    budget.left = Math.min(budget.left + earned, MAX_STEPS);
    return within(budget, () => {
      const failures: Failure[] = [];
      (validator ??= new Validator(schema, other)).collect(decode(object, schema), '', failures);
      return failures;
    });
  };
}

const spotOf = ({ place, check }: Failure): string => `${check.forApply ? 'apply' : 'create'}${place}`;

/** A value that was invalid before is no news. But CEL rules on one object are about different fields of it. */
function withoutOld(failures: Failure[], earlier: Failure[]): Failure[] {
  const known = earlier.filter(({ isUnchecked }) => !isUnchecked);
  const [was, is] = [Map.groupBy(known, spotOf), Map.groupBy(failures, spotOf)];
  const idOf = ({ check }: Failure): string => check.expression ?? check.rule;
  return [...is].flatMap(([spot, current]) => {
    const old = new Set(was.get(spot)?.map(idOf));
    if (old.size === 0) return current;
    // An old failure that is gone may only have been reworded.
    const allRemain = old.isSubsetOf(new Set(current.map(idOf)));
    return current.filter((failure) => allRemain && failure.check.expression && !old.has(idOf(failure)));
  });
}

/**
 * Made once for a change of `rootSchema`, and run for each object, which is judged as on a create. Without `before`,
 * every violation counts.
 */
export function newViolations(
  version: string,
  before: Schema | undefined,
  after: Schema,
): (object: JsonObject) => Violation[] {
  const [underAfter, underBefore] = [failuresUnder(after, before), before ? failuresUnder(before, after) : () => []];
  // A create drops such a status, and an update leaves it alone.
  const counts = ({ path, check }: Failure): boolean =>
    check.forApply === true || path[0] !== 'status' || !hasStatusSubresource(after);

  return (object) => {
    const failures = underAfter(object)?.filter(counts);
    if (failures?.length === 0) return [];
    const earlier = failures && underBefore(object);
    if (!earlier) return [{ path: version, rule: 'the schema, which is too costly to try', kind: 'unchecked' }];
    const violations = distinct(
      withoutOld(failures, earlier).map(({ path, check, isUnchecked }) => ({
        path: formatPath(version, path),
        rule: check.rule,
        kind: isUnchecked ? 'unchecked' : check.forApply ? 'unappliable' : 'invalid',
      })),
    );
    // Of two findings for one rule, the worse says it all.
    const worse = new Set(violations.flatMap(({ path, rule, kind }) => (kind === 'unappliable' ? path + rule : [])));
    return violations.filter(({ path, rule, kind }) => kind !== 'invalid' || !worse.has(path + rule));
  };
}
