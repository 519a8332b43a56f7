import type { StoredObject } from './losses.ts';
import { ObjectTally, type ObjectCount } from './object-tally.ts';

/** A rule of a schema that an object breaks. */
export interface Violation {
  /** The path as `formatPath` writes it, which never holds a map's key. */
  readonly path: string;
  /** The rule in words that come from the schema alone, as in `maxLength 5`. */
  readonly rule: string;
  /** `unappliable`: server-side apply cannot handle the object. `unchecked`: the rule could not be evaluated. */
  readonly kind: 'invalid' | 'unappliable' | 'unchecked';
}

export type ViolationCount = Violation & ObjectCount;

const keyOf = ({ path, rule, kind }: Violation): string => `${path} ${kind} ${rule}`;

export const distinctViolations = (violations: readonly Violation[]): Violation[] => [
  ...new Map(violations.map((violation) => [keyOf(violation), violation])).values(),
];

/** Adds up violations. Paths and rules come from the schema, so memory does not grow with the objects. */
export class ViolationTally {
  readonly #tally = new ObjectTally(keyOf);

  get findings(): ViolationCount[] {
    return this.#tally.groups.sort((a, b) => keyOf(a).localeCompare(keyOf(b)));
  }

  add({ metadata }: StoredObject, violations: readonly Violation[]): void {
    for (const violation of distinctViolations(violations)) this.#tally.add(violation, metadata);
  }
}
