// Finds the validation rules that an object breaks under a new schema, and did not break under the old one.
import { withBudget } from './budget.ts';
import { isObject, type Json, type JsonObject } from '../json.ts';
import { decode } from './decode.ts';
import { distinctViolations, type Violation } from '../crd/violation-counts.ts';
import { formatPath, hasStatusSubresource } from '../crd/schema.ts';
import type { Schema } from '../crd/types.ts';
import { checkId } from './keywords.ts';
import { checksNumberRanges } from './number-ranges.ts';
import { Validator, type Failure } from './validator.ts';

/** The most steps that one object can cost. A run of objects also starts with a budget of this size. */
const MAX_STEPS = 4_000_000;
/** Each object adds steps to the budget, so that the cost of the whole run is in proportion to its input. */
const STEPS_PER_OBJECT = 5000;
const STEPS_PER_VALUE = 200;

function sizeOf(value: Json): number {
  if (typeof value === 'string') return 1 + value.length / 20;
  if (!Array.isArray(value) && !isObject(value)) return 1;
  return Object.values(value).reduce<number>((sum, child) => sum + sizeOf(child), 1);
}

/**
 * Returns a function that lists an object's failures under `schema`, where that schema differs from `other`. The
 * function returns undefined if the object is too costly to validate.
 */
function failuresUnder(schema: Schema, other: Schema | undefined): (object: JsonObject) => Failure[] | undefined {
  const budget = { left: MAX_STEPS };
  let validator: Validator | undefined;
  return (object) => {
    // `sizeOf` spends no steps. The budget only catches the stack overflow of an object that is nested too deeply.
    const size = withBudget({ left: 1 }, () => sizeOf(object)) ?? 0;
    const earned = STEPS_PER_OBJECT + STEPS_PER_VALUE * size;
    budget.left = Math.min(budget.left + earned, MAX_STEPS);
    return withBudget(budget, () => {
      const failures: Failure[] = [];
      validator ??= new Validator(schema, other);
      validator.collect(decode(object, schema), '', failures);
      return failures;
    });
  };
}

/** Failures with the same key are about the same value, and come from the same stage of a write. */
const valueKey = ({ location, check }: Failure): string => `${check.forApply ? 'apply' : 'create'}${location}`;

/**
 * Drops the failures of values that were invalid before the change. A new CEL rule still counts, because the rules on
 * one object are usually about different fields of it.
 */
function onlyNewFailures(failures: Failure[], earlier: Failure[]): Failure[] {
  const certain = earlier.filter(({ isUnchecked }) => !isUnchecked);
  const earlierByValue = Map.groupBy(certain, valueKey);
  const idOf = ({ check }: Failure): string => checkId(check);
  return [...Map.groupBy(failures, valueKey)].flatMap(([key, current]) => {
    const oldIds = new Set(earlierByValue.get(key)?.map(idOf));
    if (oldIds.size === 0) return current;
    // If an old failure is gone, a failure that looks new may be the same rule in other words.
    if (!oldIds.isSubsetOf(new Set(current.map(idOf)))) return [];
    return current.filter((failure) => failure.check.expression && !oldIds.has(idOf(failure)));
  });
}

const isOnEveryVersion = ({ check }: Failure): boolean => !check.isNumberRange;

/**
 * Returns the new failures on that version of Kubernetes. If the version is not known, a number that only 1.36 and later
 * reject is reported as unchecked, so that it is neither missed nor taken for proof.
 */
function newFailuresOn(kubeVersion: string | undefined, failures: Failure[], earlier: Failure[]): Failure[] {
  const checksRanges = checksNumberRanges(kubeVersion);
  if (checksRanges) return onlyNewFailures(failures, earlier);
  const certain = onlyNewFailures(failures.filter(isOnEveryVersion), earlier.filter(isOnEveryVersion));
  if (checksRanges === false) return certain;
  const reported = new Set(certain.map(valueKey));
  const possible = onlyNewFailures(failures, earlier)
    .filter((failure) => !isOnEveryVersion(failure) && !reported.has(valueKey(failure)))
    .map(({ check, ...failure }) => {
      const rule = `${check.rule}: rejected from Kubernetes 1.36 on`;
      return { ...failure, check: { ...check, rule }, isUnchecked: true };
    });
  return [...certain, ...possible];
}

function kindOf({ check, isUnchecked }: Failure): Violation['kind'] {
  if (isUnchecked) return 'unchecked';
  return check.forApply ? 'unappliable' : 'invalid';
}

/**
 * Returns a function that lists the violations that a change of schema brings for one object. The object is validated
 * as on a create. Both schemas come from `rootSchema`. Without `before`, every violation counts. `kubeVersion` is
 * the version of the API server, if that is known.
 */
export function newViolations(
  version: string,
  before: Schema | undefined,
  after: Schema,
  kubeVersion?: string,
): (object: JsonObject) => Violation[] {
  const underAfter = failuresUnder(after, before);
  const underBefore = before ? failuresUnder(before, after) : () => [];
  // With a status subresource, a create drops the status and an update leaves it alone. Only an apply can fail on it.
  const isRelevant = ({ path, check }: Failure): boolean =>
    check.forApply === true || path[0] !== 'status' || !hasStatusSubresource(after);

  return (object) => {
    const failures = underAfter(object)?.filter(isRelevant);
    if (failures?.length === 0) return [];
    const earlier = failures && underBefore(object);
    if (!earlier) return [{ path: version, rule: 'the schema, which is too costly to try', kind: 'unchecked' }];
    const violations = distinctViolations(
      newFailuresOn(kubeVersion, failures, earlier).map((failure) => ({
        path: formatPath(version, failure.path),
        rule: failure.check.rule,
        kind: kindOf(failure),
      })),
    );
    // If a rule makes an object both invalid and unappliable, only the second is reported, because it is the worse.
    const unappliableRules = new Set(
      violations.flatMap(({ path, rule, kind }) => (kind === 'unappliable' ? path + rule : [])),
    );
    return violations.filter(({ path, rule, kind }) => kind !== 'invalid' || !unappliableRules.has(path + rule));
  };
}
