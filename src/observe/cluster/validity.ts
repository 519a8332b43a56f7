import { Turns } from '../../chart/turns.ts';
import type { Validation } from '../../crd/compare.ts';
import { ViolationTally, type Violation } from '../../crd/violation-counts.ts';
import type { StoredObject } from '../../crd/losses.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { ApiError } from '../../errors.ts';
import type { JsonObject } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/objects.ts';
import type { Validity } from '../../plan/facts.ts';
import { describeListing } from './stored-objects.ts';
import type { OwnCopies } from '../fact-source.ts';
import { describeUnchecked } from '../warning-checks.ts';

type Check = (object: JsonObject) => Violation[];

/** What the release's own upgrade corrects is no news. */
async function lasting(
  object: StoredObject,
  violations: Violation[],
  check: Check,
  copiesOf: OwnCopies,
): Promise<Violation[]> {
  const copies = violations.length > 0 ? await copiesOf(object) : undefined;
  if (!copies) return violations;
  const before = copies.before.flatMap(check);
  const after = copies.after.flatMap(check);
  return violations.filter(
    ({ path }) => !before.some((old) => old.path === path) || after.some((next) => next.path === path),
  );
}

/** Tries the objects of the live CRD against the chart's schemas. The result only feeds a warning, so this never throws. */
export async function readValidity(
  client: KubeClient,
  live: CrdSpec,
  validations: readonly Validation[],
  copiesOf: OwnCopies,
  signal?: AbortSignal,
): Promise<Validity> {
  const tallies: ViolationTally[] = [];
  const turns = new Turns();
  try {
    for (const { version, via, before, after } of validations) {
      const path = resourcePath(`${live.group}/${via}`, live.names.plural);
      const tally = new ViolationTally();
      tallies.push(tally);
      let check: Check | undefined;
      for await (const { items } of client.pages<StoredObject & JsonObject>(path, { signal })) {
        for (const object of items ?? []) {
          signal?.throwIfAborted();
          // The validator's libraries are large, and most CRDs have no objects.
          check ??= (await import('../../validate/violations.ts')).newViolations(version, before, after);
          const violations = await turns.take(check.bind(undefined, object));
          tally.add(object, await lasting(object, violations, check, copiesOf));
        }
      }
    }
  } catch (error) {
    return { failure: error instanceof ApiError ? describeListing(error, live, client) : describeUnchecked(error) };
  }
  // Two versions with one successor find the same.
  const findings = tallies
    .flatMap((tally) => tally.findings)
    .map((found) => [`${found.path} ${found.rule}`, found] as const);
  return { findings: [...new Map(findings).values()] };
}
