// The events that say what a plan's writes have changed.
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
  sentencesOn,
} from './wording.ts';

/** `deleted` and `edited` say what someone else did to the CRD, which the write undoes. */
type Verb = 'created' | 'adopted' | 'upgraded' | 'extended' | 'deleted' | 'edited';

function verbOf({ verdict, owner, isShared }: PlannedCrd): Verb {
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

const formerOwnerOf = ({ owner, isShared }: PlannedCrd): string | undefined =>
  owner.kind === 'other' && !isShared ? owner.description : undefined;

/** Says what stays in a CRD for now, and what the write has removed from it. */
function notesOn(crd: PlannedCrd): string[] {
  const { name, retiring, kept, pending } = crd;
  const removals = listOf(removalsOf(crd), 3);
  return [
    ...(retiring.length > 0 && kept.length === 0
      ? [`${name} serves ${retiring.join(', ')} until the upgrade has succeeded`]
      : []),
    ...(pending && retiring.length === 0 ? [`${name} keeps what the chart drops until the upgrade has succeeded`] : []),
    ...(removals ? [`in ${name}, ${removals}`] : []),
  ];
}

/** Sums up what has changed, now that these CRDs of the plan are written. */
export function appliedReports(plan: Plan, written: readonly PlannedCrd[]): Report[] {
  const chart = chartOf(plan.intent);
  // A write that only prepares the next, or only notes a sharer, is not worth an event.
  const sorted = written
    .filter(({ onlyUnserves, isShared, verdict }) => !onlyUnserves && (!isShared || verdict.action === 'upgrade'))
    .toSorted((a, b) => a.name.localeCompare(b.name));
  const restored = sorted.filter((crd) => ['deleted', 'edited'].includes(verbOf(crd)));
  const changed = sorted.filter((crd) => !restored.includes(crd));
  const names = (group: PlannedCrd[], most: number): string =>
    listOf(
      group.map(({ name }) => name),
      most,
    );
  const parts = [
    ...[...Map.groupBy(changed, verbOf)].map(([verb, group]) => `${verb} ${names(group, MOST_NAMES)}`),
    ...[...Map.groupBy(changed, formerOwnerOf)].flatMap(([formerOwner, group]) =>
      formerOwner ? [`took ${names(group, MOST_CRDS)} over from ${formerOwner}`] : [],
    ),
    ...changed.flatMap(notesOn),
    ...skippedList(plan).map((group) => `skipped ${group}`),
  ];
  const risky = changed.flatMap((crd) =>
    effectsOf(crd).length > 0 ? [`${crd.name}: ${listOf(effectsOf(crd), 3, '; ')}`] : [],
  );
  const restores = restored.map((crd) => `${crd.name} (${verbOf(crd)})`);
  return [
    ...unlessEmpty(changed, () => report('CRDsApplied', `CRDs of ${chart}: ${parts.join('; ')}.`)),
    ...unlessEmpty(risky, () =>
      report(
        'CRDChangeRisky',
        brief((most) => `Applied from ${chart}, but worth a look. ${sentencesOn(risky, most)}. ${CORRECT_THEM}.`),
      ),
    ),
    ...unlessEmpty(restores, () =>
      report('CRDDriftCorrected', `Restored from ${chart}: ${listOf(restores, MOST_NAMES)}.`),
    ),
  ];
}
