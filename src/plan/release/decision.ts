// The last decision on a release: whether helm-controller may go on, and what could change that answer.
import { DigestMismatch, hasStatus, InputError, isTransient } from '../../errors.ts';
import type { ReleaseConfig } from '../../flux/annotations.ts';
import { isNarrowing } from '../form/shape.ts';
import type { Intent } from '../intent.ts';
import type { RunningMigration } from '../migration/migration-progress.ts';
import { heldDeletionOf, type Plan, type PlannedCrd } from '../plan.ts';
import { migrating } from '../rules/leave-alone.ts';
import { awaitsStorageMove } from '../rules/prove-move.ts';
import { isObjection, isSkip } from '../verdict.ts';

export interface Decision {
  /**
   * `retry` follows a transient error. `wait` means that the release is not ready for the sidecar, and nothing was
   * compared.
   */
  readonly kind: 'pass' | 'hold' | 'retry' | 'wait';
  /** The decision may change without a sign from any watch, as when a permission is granted. */
  readonly volatile?: boolean;
  /** The decision may change with a stored object, or with an owner or a user of a CRD. No watch shows those either. */
  readonly dependsOnObjects?: boolean;
  /** There is work that may only start while helm-controller waits at the gate. */
  readonly needsGate?: boolean;
  /** Narrowing is still to come, so an earlier warning about narrowing stands. */
  readonly partial?: boolean;
  /** A check could not run, so an earlier warning may still apply. */
  readonly inconclusive?: boolean;
  /** The hold keeps helm-controller from uninstalling, at once or in a remediation. */
  readonly stopsUninstall?: boolean;
}

/** What happened when the sidecar applied a plan. The CLI commands apply nothing, and leave this empty. */
export interface Execution {
  /** The writes that the cluster refused, none of which the release needs. */
  readonly refused?: readonly { name: string; message: string }[];
  /** The CRDs that something else keeps changing. */
  readonly foughtOver?: readonly string[];
  /** A fact could not be read, and the plan has done without it. */
  readonly incomplete?: boolean;
  /** The plan depends on an owner or a user of a CRD that no watch shows. */
  readonly dependsOnUnwatched?: boolean;
  readonly migrations?: readonly RunningMigration[];
}

/** Whether a fact behind the plan could not be read, or may change without an event from any watch. */
function restsOnVolatileFacts(plan: Plan): boolean {
  const hasMetClusterError = ({ verdict, kept }: PlannedCrd): boolean => {
    const refusals = verdict.action === 'refuse' ? [...verdict.refusals, ...kept] : kept;
    return verdict.action === 'unchecked' || refusals.some((refusal) => 'message' in refusal);
  };
  // No watch follows an excluded CRD for the release.
  const isExcluded = (name: string): boolean => !plan.crds.some((crd) => crd.name === name);
  return (
    plan.needingNativeSkip.some(({ name, holds }) => holds && isExcluded(name)) ||
    heldDeletionOf(plan)?.failure !== undefined ||
    plan.servingFault !== undefined ||
    plan.renderFailures.some(({ lasting }) => !lasting) ||
    plan.crds.some((crd) => isSkip(crd.verdict, 'terminating') || hasMetClusterError(crd))
  );
}

/** Whether narrowing could not read the objects, and so cannot tell which fields are in use. */
const isNarrowedUnread = (crd: PlannedCrd, intent: Intent): boolean =>
  isNarrowing(crd, intent) && crd.live?.diffToChart.mayLoseData === true && !(crd.objects && 'losses' in crd.objects);

/** The rule `migrating` does not read who uses the versions, so an earlier warning about them may still apply. */
const isBeingMigrated = (crd: PlannedCrd, intent: Intent): boolean => migrating(crd, intent) !== undefined;

export function decide(plan: Plan, execution: Execution = {}): Decision {
  const { refused = [], foughtOver = [], incomplete = false, dependsOnUnwatched = false, migrations = [] } = execution;
  const stuck = migrations.filter(({ obstacles }) => obstacles.length > 0);
  const isHeld = plan.kind === 'hold' || stuck.some(({ first }) => first);
  if (!isHeld && migrations.some(({ first }) => first)) return { kind: 'wait' };

  const { crds, intent } = plan;
  const stopsUninstall = plan.uninstallCause !== undefined;
  // A routine migration tries again by itself, and says when its obstacles change.
  const hasFailures = refused.length + foughtOver.length > 0 || stuck.some(({ migration }) => !migration.routine);
  return {
    kind: isHeld ? 'hold' : 'pass',
    volatile: hasFailures || incomplete || restsOnVolatileFacts(plan),
    dependsOnObjects:
      dependsOnUnwatched || stopsUninstall || crds.some(({ verdict, kept }) => isObjection(verdict) || kept.length > 0),
    partial: crds.some((crd) => crd.pending || awaitsStorageMove(crd, intent)),
    inconclusive:
      plan.uninstall?.failure?.lasting === false ||
      crds.some((crd) => isNarrowedUnread(crd, intent) || isBeingMigrated(crd, intent)),
    stopsUninstall,
  };
}

/** The decision when an error has left no plan. `Skip` is the way out of any hold, so under it the release passes. */
export function decideOnError(error: unknown, policy: ReleaseConfig['policy']): Decision {
  const volatile = !(error instanceof InputError) || error instanceof DigestMismatch;
  if (isTransient(error) || hasStatus(error, 409)) return { kind: 'retry', volatile };
  return { kind: policy === 'Skip' ? 'pass' : 'hold', volatile };
}

/**
 * Whether the decision covers the whole release. If so, an earlier warning that did not come up again no longer
 * applies.
 */
export const isComplete = ({ kind, needsGate, partial, inconclusive }: Decision): boolean =>
  kind === 'hold' || (kind === 'pass' && !needsGate && !partial && !inconclusive);
