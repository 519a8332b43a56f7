import { spend } from '../../budget.ts';
import { isObject, own, sameJson, type Json } from '../../json.ts';
import {
  ANYTHING,
  childOf,
  isResource,
  ITEMS,
  itemsOf,
  otherKeysOf,
  propertyOf,
  VALUES,
  type Path,
} from '../schema.ts';
import type { Schema } from '../types.ts';
import { list } from '../validation.ts';
import { EMBEDDED_CHECKS } from './embedded.ts';
import { checksOf, type Check } from './keywords.ts';
import { rulesOf } from './rules.ts';

export interface Failure {
  readonly check: Check;
  readonly path: Path;
  /** Tells apart the values at one path. It holds the keys of maps, so it is never shown. */
  readonly place: string;
  /** The check could not tell. */
  readonly isUnchecked: boolean;
}

/** Equality of schemas, descriptions aside. */
function alike(a: Json | undefined, b: Json | undefined): boolean {
  spend(1);
  if (!isObject(a) || !isObject(b)) return sameJson(a, b);
  const agree = (key: string): boolean => {
    const [x, y] = [own(a, key), own(b, key)];
    if (key === 'description' && !isObject(x) && !isObject(y)) return true;
    return key === 'default' ? sameJson(x, y) : alike(x, y);
  };
  return Object.keys(a).every(agree) && Object.keys(b).every((key) => Object.hasOwn(a, key) || agree(key));
}

const idOf = ({ rule, expression }: Check): string => expression ?? rule;

/** A node of a schema, made ready to try values. What is below it is made ready when a value first gets there. */
export class Validator {
  readonly #schema: Schema;
  readonly #other: Schema | undefined;
  readonly #path: Path;
  readonly #isSkipped: boolean;
  readonly #checks: readonly Check[];
  readonly #children = new Map<Path[number], Validator | undefined>();
  #otherChecks: ReadonlySet<string> | undefined;

  /** `other` is the node on the other side of a change. Where the two are alike, nothing is tried. */
  constructor(schema: Schema, other: Schema | undefined, path: Path = []) {
    spend(10 + path.length);
    [this.#schema, this.#other, this.#path] = [schema, other, path];
    this.#isSkipped = schema === ANYTHING || alike(schema, other);
    this.#checks = this.#isSkipped ? [] : this.#checksOf(schema);
  }

  /** `value` is as `decode` gives it. */
  collect(value: Json, place: string, failures: Failure[]): void {
    spend(1 + this.#checks.length);
    if (this.#isSkipped) return;
    for (const check of this.#checks) {
      const verdict = check.passes(value);
      if (verdict || (verdict === undefined && this.#isOnBothSides(check))) continue;
      spend(10 + this.#path.length + place.length / 10);
      const { field } = check;
      failures.push({
        check,
        path: field === undefined ? this.#path : [...this.#path, field],
        place: field === undefined ? place : `${place}\0${field}`,
        isUnchecked: verdict === undefined,
      });
    }
    if (Array.isArray(value)) {
      for (const [i, item] of value.entries()) this.#child(ITEMS)?.collect(item, `${place}\0${i}`, failures);
    } else if (isObject(value)) {
      for (const [key, child] of Object.entries(value)) {
        spend(4);
        this.#stepTo(key)?.collect(child, `${place}\0${key}`, failures);
      }
    }
  }

  #stepTo(key: string): Validator | undefined {
    const isNamed = propertyOf(this.#schema, key) ?? (this.#other && propertyOf(this.#other, key));
    return this.#child(isNamed ? key : VALUES);
  }

  #child(step: Path[number]): Validator | undefined {
    if (this.#children.has(step)) return this.#children.get(step);
    const below = (schema: Schema): Schema | undefined =>
      step === ITEMS ? itemsOf(schema) : step === VALUES ? otherKeysOf(schema) : childOf(schema, step);
    const schema = below(this.#schema);
    const child = schema && new Validator(schema, this.#other && below(this.#other), [...this.#path, step]);
    this.#children.set(step, child);
    return child;
  }

  #checksOf(schema: Schema): Check[] {
    const isEmbedded = isResource(schema) && this.#path.length > 0;
    return [...checksOf(schema), ...(isEmbedded ? EMBEDDED_CHECKS : []), ...logicOf(schema), ...rulesOf(schema)];
  }

  #isOnBothSides(check: Check): boolean {
    this.#otherChecks ??= new Set(this.#other && this.#checksOf(this.#other).map(idOf));
    return this.#otherChecks.has(idOf(check));
  }
}

/** For each keyword, whether it holds when so many of its schemas do. */
const LOGIC: Readonly<Record<string, (passed: number, all: number) => boolean>> = {
  allOf: (passed, all) => passed === all,
  anyOf: (passed) => passed > 0,
  oneOf: (passed) => passed === 1,
  not: (passed) => passed === 0,
};

function verdictOf(branch: Validator, value: Json): boolean | undefined {
  const failures: Failure[] = [];
  branch.collect(value, '', failures);
  return failures.every(({ isUnchecked }) => isUnchecked) && (failures.length === 0 || undefined);
}

function logicOf(schema: Schema): Check[] {
  return Object.entries(LOGIC).flatMap(([rule, holds]) => {
    const branches = list(rule === 'not' ? [schema.not ?? null] : schema[rule])
      .filter(isObject)
      .map((branch) => new Validator(branch, undefined));
    const passes = (value: Json): boolean | undefined => {
      if (value === null) return true;
      const verdicts = branches.map((branch) => verdictOf(branch, value));
      return verdicts.includes(undefined) ? undefined : holds(verdicts.filter(Boolean).length, verdicts.length);
    };
    return branches.length > 0 ? [{ rule, passes }] : [];
  });
}
