// Says as data why a release is held. The sidecar stores this on the HelmRelease, where `status` and `migrate` read it.
import type { HoldCause } from '../../flux/state-annotation.ts';
import type { RunningMigration } from '../migration/migration-progress.ts';
import { heldDeletionOf, type Plan, type PlannedCrd } from '../plan.ts';
import { isObjection } from '../verdict.ts';

function causesOfCrd({ name, verdict }: PlannedCrd): HoldCause[] {
  if (!isObjection(verdict) || !verdict.holds) return [];
  if (verdict.action === 'unchecked') return [{ kind: 'unchecked', crds: [name] }];
  return verdict.refusals.map((refusal) => ({
    kind: refusal.kind,
    version: 'version' in refusal ? refusal.version : undefined,
    crds: [name],
  }));
}

/** Returns each cause once, with all the CRDs that have it. */
export function holdCausesOf(plan: Plan, migrations: readonly RunningMigration[]): HoldCause[] {
  const stuck = migrations.filter(({ first, obstacles }) => first && obstacles.length > 0);
  const found: HoldCause[] = [
    ...plan.crds.flatMap(causesOfCrd),
    { kind: 'overwritten-by-flux', crds: plan.needingNativeSkip.filter(({ holds }) => holds).map(({ name }) => name) },
    { kind: 'uninstall', crds: [...(heldDeletionOf(plan)?.unprotected ?? [])] },
    { kind: 'migration', crds: stuck.map(({ migration }) => migration.crd) },
  ];
  const causes = new Map<string, HoldCause>();
  for (const { kind, version, crds } of found) {
    const key = `${kind} ${version ?? ''}`;
    causes.set(key, { kind, version, crds: [...new Set([...(causes.get(key)?.crds ?? []), ...crds])].sort() });
  }
  return [...causes.values()].filter(({ crds }) => crds.length > 0);
}
