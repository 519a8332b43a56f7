import { Turns } from '../chart/turns.ts';
import type { Validation } from '../crd/compare.ts';
import { ViolationTally, type Violation } from '../crd/findings.ts';
import type { StoredObject } from '../crd/losses.ts';
import type { CrdSpec } from '../crd/types.ts';
import { ApiError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import type { Validity } from '../plan/facts.ts';
import { describeListing } from './stored-objects.ts';

type Check = (object: JsonObject) => Violation[];

/** An object as Helm has deployed it, and as it is about to. Undefined if the object is not the release's own. */
export type OwnCopies = (object: StoredObject) => Promise<{ before: JsonObject[]; after: JsonObject[] } | undefined>;

/** What the release's own upgrade corrects is no news. */
async function lasting(
  object: StoredObject,
  violations: Violation[],
  check: Check,
  copiesOf: OwnCopies,
): Promise<Violation[]> {
  const copies = violations.length > 0 ? await copiesOf(object) : undefined;
  if (!copies) return violations;
  const [before, after] = [copies.before.flatMap(check), copies.after.flatMap(check)];
  return violations.filter(
    ({ path }) => !before.some((old) => old.path === path) || after.some((next) => next.path === path),
  );
}

/** Tries the objects of the live CRD against the chart's schemas, page by page. */
export async function readValidity(
  client: KubeClient,
  live: CrdSpec,
  validations: readonly Validation[],
  copiesOf: OwnCopies,
): Promise<Validity> {
  const [tallies, turns]: [ViolationTally[], Turns] = [[], new Turns()];
  try {
    for (const { version, via, before, after } of validations) {
      const [path, tally] = [resourcePath(`${live.group}/${via}`, live.names.plural), new ViolationTally()];
      tallies.push(tally);
      let check: Check | undefined;
      for await (const { items } of client.pages<StoredObject & JsonObject>(path)) {
        for (const object of items ?? []) {
          // Its libraries are large, and most CRDs have no objects.
          check ??= (await import('../crd/violations.ts')).newViolations(version, before, after);
          const violations = await turns.take(check.bind(undefined, object));
          tally.add(object, await lasting(object, violations, check, copiesOf));
        }
      }
    }
  } catch (error) {
    if (error instanceof ApiError) return { failure: describeListing(error, live, client) };
    throw error;
  }
  // Two versions with one successor find the same.
  const findings = tallies
    .flatMap((tally) => tally.findings)
    .map((found) => [`${found.path} ${found.rule}`, found] as const);
  return { findings: [...new Map(findings).values()] };
}
