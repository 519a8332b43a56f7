// Decides on a CRD that a Kustomization applies from a plain manifest. The gate does not see such a CRD, so nothing
// is widened, migrated or held: kustomize-controller applies the manifest as it is.
import type { Comparison } from '../crd/compare.ts';
import { retiredBy } from '../crd/retirement.ts';
import type { CrdFacts, ObjectLosses, Validity } from './facts.ts';
import { refusalsForUsers } from './migration/version-users.ts';
import type { CrdAction } from './result.ts';
import { harmTo, type Refusal } from './verdict.ts';

export interface PlainCrdFacts {
  readonly name: string;
  readonly exists: boolean;
  /** From the live CRD to the manifest. */
  readonly comparison: Comparison;
  /** Each of these three is read only if the comparison calls for it. */
  readonly objects?: ObjectLosses;
  readonly validity?: Validity;
  readonly usage?: CrdFacts['usage'];
  /** Undefined if the dry run was skipped. */
  readonly dryRun?: CrdFacts['dryRun'];
  /** How many objects of a checkout the change would prune or reject. */
  readonly affectedManifests?: number;
}

/** managedFields can name a version that is no longer served, as long as the CRD still lists it. */
function usageRefusals({ usage, comparison: { retirement } }: PlainCrdFacts): Refusal[] {
  if (!usage) return [];
  if ('failure' in usage) return [{ kind: 'unchecked', message: usage.failure }];
  const named = usage.named.filter(({ version }) => retirement?.removed.includes(version));
  const users = refusalsForUsers(usage.users, retiredBy(retirement));
  return [...users, ...named.map((use) => ({ kind: 'field-owners', ...use }) as const)];
}

/**
 * Lists why the manifest would be rejected or do harm. A removed stored version explains the API server's rejection.
 */
export function plainRefusalsOf(crd: PlainCrdFacts): Refusal[] {
  const { comparison, dryRun } = crd;
  const stored = comparison.storedVersionsRemoved.map((version) => ({ kind: 'stored-version', version }) as const);
  const rejected: Refusal[] =
    dryRun && 'rejection' in dryRun && stored.length === 0 ? [{ kind: 'rejected', message: dryRun.rejection }] : [];
  return [...stored, ...rejected, ...harmTo(crd.objects, comparison.leavesNoneServed), ...usageRefusals(crd)];
}

export function plainActionOf(crd: PlainCrdFacts): CrdAction {
  const { exists, comparison, dryRun } = crd;
  if (plainRefusalsOf(crd).length > 0) return 'refused';
  if (!exists) return 'create';
  if (crd.affectedManifests) return 'refused';
  const changesSpec = dryRun && 'changesSpec' in dryRun ? dryRun.changesSpec : !comparison.same;
  return changesSpec ? 'upgrade' : 'unchanged';
}
