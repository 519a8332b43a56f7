// A migration outlives the plan that starts it. These functions decide what a later plan means for it.
import type { Intent } from '../intent.ts';
import type { Plan } from '../plan.ts';
import type { Migration, Refusal } from '../verdict.ts';

export interface RunningMigration {
  readonly migration: Migration;
  /** The migration comes before the upgrade, so Helm waits for it. */
  readonly first: boolean;
  /** What the migration cannot get past so far. */
  readonly obstacles: readonly Refusal[];
  /** Set if the obstacles make the new storage version unsafe. */
  readonly refused?: { readonly movedBefore: boolean };
}

/** Whether the plan still has work to do on the versions that an earlier migration was to free. */
export const isStillRemoving = ({ crds }: Plan, { crd, from }: Pick<Migration, 'crd' | 'from'>): boolean =>
  crds.some(
    ({ name, live, verdict }) =>
      name === crd &&
      (verdict.action === 'migrate' || live?.diffToChart.retirement?.removed.some((version) => from.includes(version))),
  );

/** Whether the live CRD still lists one of the versions that the migration was to free. */
export type MigratedCrd = 'deleted' | 'has-old-versions' | 'old-versions-gone';

/**
 * Decides what follows a migration for which the plan has no more work. A client could write through the old versions
 * until they were removed, so managedFields are cleared in one last pass before the migration is reported.
 */
export function afterMigration(
  crd: MigratedCrd,
  isLastPassDone: boolean,
  { migrates, kind }: Pick<Intent, 'migrates' | 'kind'>,
): 'last-pass' | 'report' | 'forget' | 'wait' {
  if (crd === 'old-versions-gone') return migrates && !isLastPassDone ? 'last-pass' : 'report';
  return crd === 'deleted' || kind === 'narrowing' ? 'forget' : 'wait';
}
