// The events that say what a plan's writes have changed.
import * as z from 'zod/mini';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { isWrite } from '../plan/verdict.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import {
  brief,
  chartOf,
  CORRECT_THEM,
  describeSkip,
  effectsOf,
  listOf,
  MOST_CRDS,
  MOST_NAMES,
  removalsOf,
} from './wording.ts';

/**
 * What one write changes. Earlier versions of the sidecar stored this in `flux-crds/state`, so the keys must not
 * change.
 */
const CrdWriteNote = z.object({
  crd: z.string(),
  digest: z.string(),
  /** `deleted` and `edited` say what someone else did to the CRD, which the write undoes. */
  verb: z.enum(['created', 'adopted', 'upgraded', 'extended', 'deleted', 'edited']),
  /** The versions that stay served until the upgrade has succeeded. */
  retiring: z.optional(z.string()),
  /** Fields or values that the chart drops stay for now. */
  wide: z.optional(z.boolean()),
  /** The owner from which the CRD was taken over. */
  formerOwner: z.optional(z.string()),
  removals: z.optional(z.string()),
  risks: z.optional(z.string()),
});
type CrdWriteNote = z.infer<typeof CrdWriteNote>;

export const AppliedChanges = z.object({
  chart: z.string(),
  skipped: z.array(z.string()),
  notes: z.array(CrdWriteNote),
});
export type AppliedChanges = z.infer<typeof AppliedChanges>;

function verbOf({ verdict, owner, isShared }: PlannedCrd): CrdWriteNote['verb'] {
  if (isShared) return 'extended';
  const isTakeover = owner.kind === 'other' && owner.isHelmRelease;
  if (isWrite(verdict) && verdict.drift && !isTakeover) return verdict.action === 'create' ? 'deleted' : 'edited';
  if (verdict.action === 'create') return 'created';
  return verdict.action === 'relabel' && owner.kind !== 'self' ? 'adopted' : 'upgraded';
}

function skippedList({ leftOut, crds, intent }: Plan): string[] {
  const applied = new Set(crds.map(({ name }) => name));
  const all = [
    ...leftOut.filter(({ status, name }) => ['disabled', 'excluded', 'hook'].includes(status) && !applied.has(name)),
    ...crds
      .filter(({ verdict }) => verdict.action === 'skip' && verdict.why !== 'checked' && verdict.why !== 'older')
      .map((crd) => ({ name: crd.name, reason: describeSkip(crd, intent.policy) })),
  ];
  return [...Map.groupBy(all, ({ reason }) => reason)].map(
    ([reason, group]) => `${listOf([...new Set(group.map(({ name }) => name))], MOST_CRDS)} (${reason})`,
  );
}

/** Sums up what has changed, now that these CRDs of the plan are written. */
export function appliedChangesOf(plan: Plan, written: readonly PlannedCrd[]): AppliedChanges {
  const notes = written
    .filter(({ putsFieldsBack, onlyUnserves }) => !putsFieldsBack && !onlyUnserves)
    .filter(({ isShared, verdict }) => !isShared || verdict.action === 'upgrade')
    .map((crd): CrdWriteNote => ({
      crd: crd.name,
      digest: crd.digest,
      verb: verbOf(crd),
      retiring: (crd.kept.length === 0 && crd.retiring.join(', ')) || undefined,
      wide: (crd.pending && crd.retiring.length === 0) || undefined,
      formerOwner: crd.owner.kind === 'other' && !crd.isShared ? crd.owner.description : undefined,
      removals: listOf(removalsOf(crd), 3) || undefined,
      risks: listOf(effectsOf(crd), 3, '; ') || undefined,
    }));
  return { chart: chartOf(plan.intent), skipped: skippedList(plan), notes };
}

export function appliedReports({ chart, skipped, notes }: AppliedChanges): Report[] {
  const sorted = notes.toSorted((a, b) => a.crd.localeCompare(b.crd));
  const restored = sorted.filter(({ verb }) => verb === 'deleted' || verb === 'edited');
  const changed = sorted.filter((note) => !restored.includes(note));
  const names = (group: CrdWriteNote[]): string[] => group.map(({ crd }) => crd);
  const parts = [
    ...[...Map.groupBy(changed, ({ verb }) => verb)].map(
      ([verb, group]) => `${verb} ${listOf(names(group), MOST_NAMES)}`,
    ),
    ...[...Map.groupBy(changed, ({ formerOwner }) => formerOwner)].flatMap(([formerOwner, group]) =>
      formerOwner ? [`took ${listOf(names(group), MOST_CRDS)} over from ${formerOwner}`] : [],
    ),
    ...changed.flatMap(({ crd, retiring }) =>
      retiring ? [`${crd} serves ${retiring} until the upgrade has succeeded`] : [],
    ),
    ...changed.flatMap(({ crd, wide }) =>
      wide ? [`${crd} keeps what the chart drops until the upgrade has succeeded`] : [],
    ),
    ...changed.flatMap(({ crd, removals }) => (removals ? [`in ${crd}, ${removals}`] : [])),
    ...skipped.map((group) => `skipped ${group}`),
  ];
  const risky = changed.flatMap(({ crd, risks }) => (risks ? [`${crd}: ${risks}`] : []));
  const restores = restored.map(({ crd, verb }) => `${crd} (${verb})`);
  return [
    ...unlessEmpty(changed, () => report('CRDsApplied', `CRDs of ${chart}: ${parts.join('; ')}.`)),
    ...unlessEmpty(risky, () =>
      report(
        'CRDChangeRisky',
        brief((most) => `Applied from ${chart}, but worth a look. ${listOf(risky, most, '. ')}. ${CORRECT_THEM}.`),
      ),
    ),
    ...unlessEmpty(restores, () =>
      report('CRDDriftCorrected', `Restored from ${chart}: ${listOf(restores, MOST_NAMES)}.`),
    ),
  ];
}
