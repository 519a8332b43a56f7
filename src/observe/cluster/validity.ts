// Finds the stored objects that break a schema: a chart's new one for a plan, or the live one for an audit.
import { Turns } from '../../chart/turns.ts';
import type { Validation } from '../../crd/compare.ts';
import type { StoredObject } from '../../crd/losses.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { ViolationTally, type Violation } from '../../crd/violation-counts.ts';
import { ApiError } from '../../errors.ts';
import type { JsonObject } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { customResourcePath } from '../../kube/objects.ts';
import type { Validity } from '../../plan/facts.ts';
import type { OwnCopies } from '../fact-source.ts';
import { describeUnchecked } from '../warning-checks.ts';
import { describeListFailure } from './stored-objects.ts';

type Schemas = Pick<Validation, 'version' | 'after'> & Partial<Pick<Validation, 'before'>>;

/** Checks the objects of one API version, and adds up the rules that they break in `after` and not in `before`. */
export class ObjectValidator {
  readonly tally = new ViolationTally();
  readonly #turns = new Turns();
  readonly #client: KubeClient;
  readonly #schemas: Schemas;
  #validate: ((object: JsonObject) => Violation[]) | undefined;

  constructor(client: KubeClient, schemas: Schemas) {
    this.#client = client;
    this.#schemas = schemas;
  }

  /** With `copiesOf`, a violation does not count if the release's own upgrade corrects it. */
  async add(object: StoredObject & JsonObject, copiesOf?: OwnCopies, signal?: AbortSignal): Promise<void> {
    if (!this.#validate) {
      const { gitVersion } = await this.#client.request<{ gitVersion: string }>('/version', { signal });
      // The validator is loaded late, because its libraries are large and most CRDs have no objects.
      const { newViolations } = await import('../../validate/violations.ts');
      const { version, before, after } = this.#schemas;
      this.#validate = newViolations(version, before, after, gitVersion);
    }
    const violations = await this.#turns.take(this.#validate.bind(undefined, object));
    const copies = violations.length > 0 ? await copiesOf?.(object) : undefined;
    const deployed = copies?.before.flatMap(this.#validate) ?? [];
    const upgraded = copies?.after.flatMap(this.#validate) ?? [];
    const outlastsUpgrade = ({ path }: Violation): boolean =>
      !deployed.some((old) => old.path === path) || upgraded.some((next) => next.path === path);
    this.tally.add(object, violations.filter(outlastsUpgrade));
  }
}

/** The result only feeds a warning, so an error is returned as a `failure` and never thrown. */
export async function readValidity(
  client: KubeClient,
  live: CrdSpec,
  validations: readonly Validation[],
  copiesOf: OwnCopies,
  signal?: AbortSignal,
): Promise<Validity> {
  const tallies: ViolationTally[] = [];
  try {
    for (const validation of validations) {
      const path = customResourcePath(live, validation.via);
      const validator = new ObjectValidator(client, validation);
      tallies.push(validator.tally);
      for await (const { items } of client.pages<StoredObject & JsonObject>(path, { signal })) {
        for (const object of items ?? []) {
          signal?.throwIfAborted();
          await validator.add(object, copiesOf, signal);
        }
      }
    }
  } catch (error) {
    return { failure: error instanceof ApiError ? describeListFailure(error, live, client) : describeUnchecked(error) };
  }
  // Two versions that are checked against the same new schema report the same violations, so duplicates are dropped.
  const byPathAndRule = new Map(
    tallies.flatMap((tally) => tally.findings).map((count) => [`${count.path} ${count.rule}`, count] as const),
  );
  return { findings: [...byPathAndRule.values()] };
}
