// Reads the stored objects of a CRD, and checks them against the live schema.
import { rootSchema } from '../crd/schema.ts';
import { versionOf } from '../crd/versions.ts';
import { ViolationTally, type Violation } from '../crd/violation-counts.ts';
import type { ClusterCrd } from '../inventory/cluster-crds.ts';
import { readObjects, type ListedObject, type ListFailure } from '../inventory/objects.ts';
import type { JsonObject } from '../json.ts';
import { gapOf, type AuditedCrd, type AuditGap } from './audited.ts';

type Validator = (object: JsonObject) => Violation[];

/** The validator is loaded late, because its libraries are large and most CRDs have no objects. */
async function validatorFor(crd: ClusterCrd): Promise<Validator> {
  const { newViolations } = await import('../validate/violations.ts');
  const { spec } = crd.read();
  const version = versionOf(spec, crd.nearestServed ?? '');
  return version ? newViolations(version.name, undefined, rootSchema(spec, version)) : () => [];
}

function gapsOf(failure: ListFailure | undefined, crd: string, seconds: number): AuditGap[] {
  if (failure?.cause === 'timeout') return [{ cause: 'timeout', seconds, crd }];
  return failure?.cause === 'error' ? [{ ...gapOf('objects', failure.error), crd }] : [];
}

/** Never throws. An error is returned as one of the `gaps`. */
export async function auditObjects(
  crd: ClusterCrd,
  { firstPageOnly, timeoutMs }: { readonly firstPageOnly: boolean; readonly timeoutMs: number },
): Promise<Pick<AuditedCrd, 'objects' | 'unreadable' | 'violations' | 'gaps'>> {
  const tally = new ViolationTally();
  let validate: Validator | undefined;
  const onObject = async (object: ListedObject): Promise<void> => {
    validate ??= await validatorFor(crd);
    // The API server evaluated each rule when it stored the object, so a rule that we cannot evaluate is no evidence.
    const violations = validate(object).filter(({ kind }) => kind !== 'unchecked');
    tally.add(object, violations);
  };
  const { failure, ...objects } = await readObjects(crd, { firstPageOnly, timeoutMs, onObject });
  return {
    objects,
    unreadable: failure?.cause === 'unreadable' ? failure.message : undefined,
    violations: tally.findings,
    gaps: gapsOf(failure, crd.name, timeoutMs / 1000),
  };
}
