// Finds the stored objects that a chart's new schemas would reject.
import { Turns } from '../../chart/turns.ts';
import type { Validation } from '../../crd/compare.ts';
import type { StoredObject } from '../../crd/losses.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { ViolationTally, type Violation } from '../../crd/violation-counts.ts';
import { ApiError } from '../../errors.ts';
import type { JsonObject } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/objects.ts';
import type { Validity } from '../../plan/facts.ts';
import type { OwnCopies } from '../fact-source.ts';
import { describeUnchecked } from '../warning-checks.ts';
import { describeListFailure } from './stored-objects.ts';

type Validator = (object: JsonObject) => Violation[];

/** Drops the violations that the release's own upgrade corrects. */
async function remainingAfterUpgrade(
  object: StoredObject,
  violations: Violation[],
  validate: Validator,
  copiesOf: OwnCopies,
): Promise<Violation[]> {
  const copies = violations.length > 0 ? await copiesOf(object) : undefined;
  if (!copies) return violations;
  const before = copies.before.flatMap(validate);
  const after = copies.after.flatMap(validate);
  return violations.filter(
    ({ path }) => !before.some((old) => old.path === path) || after.some((next) => next.path === path),
  );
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
  const turns = new Turns();
  let kubeVersion: string | undefined;
  try {
    for (const { version, via, before, after } of validations) {
      const path = resourcePath(`${live.group}/${via}`, live.names.plural);
      const tally = new ViolationTally();
      tallies.push(tally);
      let validate: Validator | undefined;
      for await (const { items } of client.pages<StoredObject & JsonObject>(path, { signal })) {
        for (const object of items ?? []) {
          signal?.throwIfAborted();
          kubeVersion ??= (await client.request<{ gitVersion: string }>('/version', { signal })).gitVersion;
          // The validator is loaded late, because its libraries are large and most CRDs have no objects.
          validate ??= (await import('../../validate/violations.ts')).newViolations(
            version,
            before,
            after,
            kubeVersion,
          );
          const violations = await turns.take(validate.bind(undefined, object));
          tally.add(object, await remainingAfterUpgrade(object, violations, validate, copiesOf));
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
