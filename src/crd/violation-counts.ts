import type { StoredObject } from './losses.ts';

export interface Violation {
  /** As `formatPath` gives it, so it never holds a map's key. */
  readonly path: string;
  /** In words from the schema alone, as in `maxLength 5`. */
  readonly rule: string;
  /** `unappliable`: server-side apply cannot handle the object. `unchecked`: the rule could not be evaluated. */
  readonly kind: 'invalid' | 'unappliable' | 'unchecked';
}

export interface ViolationCount extends Violation {
  readonly count: number;
  /** The first few, as `namespace/name`. */
  readonly objects: readonly string[];
}

const EXAMPLES = 3;

const keyOf = ({ path, rule, kind }: Violation): string => `${path} ${kind} ${rule}`;

export const distinct = (violations: readonly Violation[]): Violation[] => [
  ...new Map(violations.map((violation) => [keyOf(violation), violation])).values(),
];

/** Adds up violations. Paths and rules come from the schema, so memory does not grow with the objects. */
export class ViolationTally {
  readonly #findings = new Map<string, Violation & { count: number; objects: string[] }>();

  get findings(): ViolationCount[] {
    return [...this.#findings.values()].sort((a, b) => keyOf(a).localeCompare(keyOf(b)));
  }

  add({ metadata: { namespace, name } }: StoredObject, violations: readonly Violation[]): void {
    for (const violation of distinct(violations)) {
      const finding = this.#findings.get(keyOf(violation)) ?? { ...violation, count: 0, objects: [] };
      this.#findings.set(keyOf(violation), finding);
      if (finding.count++ < EXAMPLES) finding.objects.push(namespace ? `${namespace}/${name}` : name);
    }
  }
}
