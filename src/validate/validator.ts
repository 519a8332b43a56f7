// Judges an object as the API server judges a create. The object is pruned and given its defaults, and then checked for
// types, bounds, patterns, formats, `allOf` and its kin, repeated items of sets and maps, embedded resources and CEL rules.
import { spend } from './budget.ts';
import { asArray, isObject, own, sameJson, type Json } from '../json.ts';
import {
  KEEP_EVERYTHING,
  childOf,
  isResource,
  ITEMS,
  itemsOf,
  otherKeysOf,
  propertyOf,
  VALUES,
  type Path,
} from '../crd/schema.ts';
import type { Schema } from '../crd/types.ts';
import { EMBEDDED_CHECKS } from './embedded.ts';
import { checkId, keywordChecks, type Check } from './keywords.ts';
import { numberRangeChecks } from './number-ranges.ts';
import { celChecks } from './rules.ts';

export interface Failure {
  readonly check: Check;
  readonly path: Path;
  /** Tells apart the values at one path. The text holds map keys, which are an object's data, so it is never shown. */
  readonly location: string;
  /** The check could not be evaluated, so the value may well be valid. */
  readonly isUnchecked: boolean;
}

/** Tells whether two schemas are equal, apart from their descriptions. */
function sameSchema(a: Json | undefined, b: Json | undefined): boolean {
  spend(1);
  if (!isObject(a) || !isObject(b)) return sameJson(a, b);
  const agree = (key: string): boolean => {
    const inA = own(a, key);
    const inB = own(b, key);
    if (key === 'description' && !isObject(inA) && !isObject(inB)) return true;
    return key === 'default' ? sameJson(inA, inB) : sameSchema(inA, inB);
  };
  return Object.keys(a).every(agree) && Object.keys(b).every((key) => Object.hasOwn(a, key) || agree(key));
}

function schemaBelow(schema: Schema, step: Path[number]): Schema | undefined {
  if (step === ITEMS) return itemsOf(schema);
  return step === VALUES ? otherKeysOf(schema) : childOf(schema, step);
}

/** Validates values against one node of a schema. The validator of a child node is made when a value first needs it. */
export class Validator {
  readonly #schema: Schema;
  readonly #other: Schema | undefined;
  readonly #path: Path;
  readonly #isSkipped: boolean;
  readonly #checks: readonly Check[];
  readonly #children = new Map<Path[number], Validator | undefined>();
  #otherChecks: ReadonlySet<string> | undefined;

  /** `other` is the same node on the other side of a change. If the two are equal, nothing is checked. */
  constructor(schema: Schema, other: Schema | undefined, path: Path = []) {
    spend(10 + path.length);
    this.#schema = schema;
    this.#other = other;
    this.#path = path;
    this.#isSkipped = schema === KEEP_EVERYTHING || sameSchema(schema, other);
    this.#checks = this.#isSkipped ? [] : this.#checksOf(schema);
  }

  /** Adds the value's failures to `failures`. The value must have been through `decode`. */
  collect(value: Json, location: string, failures: Failure[]): void {
    spend(1 + this.#checks.length);
    if (this.#isSkipped) return;
    for (const check of this.#checks) {
      const verdict = check.passes(value);
      // A check that cannot be evaluated is only worth reporting if the change brings it.
      if (verdict || (verdict === undefined && this.#isOnBothSides(check))) continue;
      spend(10 + this.#path.length + location.length / 10);
      const { field } = check;
      failures.push({
        check,
        path: field === undefined ? this.#path : [...this.#path, field],
        location: field === undefined ? location : `${location}\0${field}`,
        isUnchecked: verdict === undefined,
      });
    }
    if (Array.isArray(value)) {
      for (const [i, item] of value.entries()) this.#child(ITEMS)?.collect(item, `${location}\0${i}`, failures);
    } else if (isObject(value)) {
      for (const [key, child] of Object.entries(value)) {
        spend(4);
        this.#childForKey(key)?.collect(child, `${location}\0${key}`, failures);
      }
    }
  }

  #childForKey(key: string): Validator | undefined {
    const isNamed = propertyOf(this.#schema, key) ?? (this.#other && propertyOf(this.#other, key));
    return this.#child(isNamed ? key : VALUES);
  }

  #child(step: Path[number]): Validator | undefined {
    if (this.#children.has(step)) return this.#children.get(step);
    const schema = schemaBelow(this.#schema, step);
    const child = schema && new Validator(schema, this.#other && schemaBelow(this.#other, step), [...this.#path, step]);
    this.#children.set(step, child);
    return child;
  }

  #checksOf(schema: Schema): Check[] {
    const isEmbedded = isResource(schema) && this.#path.length > 0;
    return [
      ...keywordChecks(schema),
      ...numberRangeChecks(schema),
      ...(isEmbedded ? EMBEDDED_CHECKS : []),
      ...combinatorChecks(schema),
      ...celChecks(schema),
    ];
  }

  #isOnBothSides(check: Check): boolean {
    this.#otherChecks ??= new Set(this.#other && this.#checksOf(this.#other).map(checkId));
    return this.#otherChecks.has(checkId(check));
  }
}

/** Tells for each keyword that combines schemas whether it holds, given how many of its schemas the value passes. */
const COMBINATORS: Readonly<Record<string, (passed: number, all: number) => boolean>> = {
  allOf: (passed, all) => passed === all,
  anyOf: (passed) => passed > 0,
  oneOf: (passed) => passed === 1,
  not: (passed) => passed === 0,
};

/** Returns undefined if no check of the branch fails, but some could not be evaluated. */
function passesBranch(branch: Validator, value: Json): boolean | undefined {
  const failures: Failure[] = [];
  branch.collect(value, '', failures);
  if (failures.length === 0) return true;
  return failures.every(({ isUnchecked }) => isUnchecked) ? undefined : false;
}

function combinatorChecks(schema: Schema): Check[] {
  return Object.entries(COMBINATORS).flatMap(([rule, holds]) => {
    const branches = asArray(rule === 'not' ? [schema.not ?? null] : schema[rule])
      .filter(isObject)
      .map((branch) => new Validator(branch, undefined));
    const passes = (value: Json): boolean | undefined => {
      if (value === null) return true;
      const verdicts = branches.map((branch) => passesBranch(branch, value));
      return verdicts.includes(undefined) ? undefined : holds(verdicts.filter(Boolean).length, verdicts.length);
    };
    return branches.length > 0 ? [{ rule, passes }] : [];
  });
}
