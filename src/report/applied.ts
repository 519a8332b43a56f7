// The events that say what a plan's writes have changed.
import { usageOf } from '../plan/migration/version-users.ts';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { isWrite } from '../plan/verdict.ts';
import { reportOn, type Report } from './report.ts';
import {
  chartOf,
  describeChanges,
  describeLoss,
  describeSkip,
  describeValidity,
  listOf,
  lossesOf,
  MOST_CRDS,
  MOST_NAMES,
  namesOf,
  remedyForInvalid,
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
function notesOn({ name, retiring, kept, pending, changesNow }: PlannedCrd): string[] {
  const removals = describeChanges(changesNow.filter(({ kind }) => kind === 'removed' || kind === 'pruned'));
  const notes: string[] = [];
  if (retiring.length > 0 && kept.length === 0)
    notes.push(`${name} serves ${retiring.join(', ')} until the upgrade has succeeded`);
  if (pending && retiring.length === 0)
    notes.push(`${name} keeps what the chart drops until the upgrade has succeeded`);
  if (removals.length > 0) notes.push(`in ${name}, ${listOf(removals, 3)}`);
  return notes;
}

/** What the write has done to stored objects. A loss that `crds.force` accepts has a warning of its own. */
function effectsOf(crd: PlannedCrd): string[] {
  const { pending, changesNow, live, validity } = crd;
  const removed = live?.diffToChart.retirement?.removed ?? [];
  const unserved = changesNow.filter(({ kind, version }) => kind === 'unserved' && !removed.includes(version));
  return [
    ...(pending ? [] : lossesOf(crd)).filter(({ exemption }) => exemption).map(describeLoss),
    ...describeValidity(validity),
    ...(usageOf(crd)?.count ? describeChanges(unserved) : []),
  ];
}

/** Sums up what has changed, now that these CRDs of the plan are written. */
export function appliedReports(plan: Plan, written: readonly PlannedCrd[]): Report[] {
  const chart = chartOf(plan.intent);
  // A write that only prepares the next, or only notes a sharer, is not worth an event.
  const sorted = written
    .filter(({ content, isShared, verdict }) => !content?.onlyUnserves && (!isShared || verdict.action === 'upgrade'))
    .toSorted((a, b) => a.name.localeCompare(b.name));
  const restored = sorted.filter((crd) => ['deleted', 'edited'].includes(verbOf(crd)));
  const changed = sorted.filter((crd) => !restored.includes(crd));
  const parts = [
    ...[...Map.groupBy(changed, verbOf)].map(([verb, group]) => `${verb} ${namesOf(group, MOST_NAMES)}`),
    ...[...Map.groupBy(changed, formerOwnerOf)].flatMap(([formerOwner, group]) =>
      formerOwner ? [`took ${namesOf(group, MOST_CRDS)} over from ${formerOwner}`] : [],
    ),
    ...changed.flatMap(notesOn),
    ...skippedList(plan).map((group) => `skipped ${group}`),
  ];
  const risky = changed.filter((crd) => effectsOf(crd).length > 0);
  const effects = risky.map((crd) => `${crd.name}: ${listOf(effectsOf(crd), 3, '; ')}`);
  const writeRisks = (most: number): string =>
    `Applied from ${chart}, but worth a look. ${sentencesOn(effects, most)}.${remedyForInvalid(risky)}`;
  const restores = restored.map((crd) => `${crd.name} (${verbOf(crd)})`);
  return [
    ...reportOn(changed, 'CRDsApplied', () => `CRDs of ${chart}: ${parts.join('; ')}.`),
    ...reportOn(risky, 'CRDChangeRisky', writeRisks),
    ...reportOn(restores, 'CRDDriftCorrected', () => `Restored from ${chart}: ${listOf(restores, MOST_NAMES)}.`),
  ];
}
