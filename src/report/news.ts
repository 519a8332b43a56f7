import * as z from 'zod/mini';
import { writesOf, type Plan, type PlannedCrd } from '../plan/plan.ts';
import { isWrite } from '../plan/verdict.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import {
  chartOf,
  CORRECT_THEM,
  describeSkip,
  effectsOf,
  listOf,
  MOST_CRDS,
  MOST_NAMES,
  removalsOf,
} from './wording.ts';

// What a write changes cannot be told afterwards, so the words for it are stored before it.

const Note = z.object({
  crd: z.string(),
  digest: z.string(),
  /** The last two are what someone else did, and the write undoes. */
  verb: z.enum(['created', 'adopted', 'upgraded', 'deleted', 'edited']),
  retiring: z.optional(z.string()),
  /** Fields or values that the chart drops stay for now. */
  wide: z.optional(z.boolean()),
  removals: z.optional(z.string()),
  risks: z.optional(z.string()),
});
export type Note = z.infer<typeof Note>;

export const News = z.object({
  /** When the writes began, in milliseconds. Zero once no process is at them. */
  at: z.number(),
  chart: z.string(),
  skipped: z.array(z.string()),
  notes: z.array(Note),
});
export type News = z.infer<typeof News>;

function verbOf({ verdict, owner }: PlannedCrd): Note['verb'] {
  if (isWrite(verdict) && verdict.drift) return verdict.action === 'create' ? 'deleted' : 'edited';
  if (verdict.action === 'create') return 'created';
  return verdict.action === 'relabel' && owner.kind !== 'self' ? 'adopted' : 'upgraded';
}

function skippedList({ leftOut, crds, intent }: Plan): string[] {
  const applied = new Set(crds.map(({ name }) => name));
  const all = [
    ...leftOut.filter(({ status, name }) => ['disabled', 'excluded', 'hook'].includes(status) && !applied.has(name)),
    ...crds
      .filter(({ verdict }) => verdict.action === 'skip' && verdict.why !== 'checked')
      .map((crd) => ({ name: crd.name, reason: describeSkip(crd, intent.policy) })),
  ];
  return [...Map.groupBy(all, ({ reason }) => reason)].map(
    ([reason, group]) => `${listOf([...new Set(group.map(({ name }) => name))], MOST_CRDS)} (${reason})`,
  );
}

/** The notes of interrupted work whose writes the plan shows to have landed. */
export function landed(earlier: News | undefined, { crds }: Plan): Note[] {
  return (earlier?.notes ?? []).filter(({ crd, digest, verb }) => {
    const now = crds.find(({ name }) => name === crd);
    const stamped =
      now?.liveDigest === digest &&
      verb !== 'edited' &&
      (now.digest !== digest || !isWrite(now.verdict) || now.onlyUnserves);
    return stamped || (now?.digest === digest && now.verdict.action === 'unchanged');
  });
}

/** What a plan is about to write. A write that was interrupted keeps its note, which saw the CRD as it first was. */
export function newsOf(plan: Plan, earlier: News | undefined, at: number): News {
  const written = new Set(writesOf(plan).flatMap(({ kind, name }) => (kind === 'write' ? [name] : [])));
  const notes = plan.crds
    .filter(({ name, rescue, onlyUnserves }) => written.has(name) && !rescue && !onlyUnserves)
    .map((crd): Note => {
      const { name, digest, retiring, liveDigest } = crd;
      const begun = earlier?.notes.find((note) => note.crd === name && note.digest === digest && digest !== liveDigest);
      const risks = listOf(effectsOf(crd), 6, '; ') || undefined;
      return (
        begun ?? {
          crd: name,
          digest,
          verb: verbOf(crd),
          retiring: (crd.kept.length === 0 && retiring.join(', ')) || undefined,
          wide: (crd.pending && retiring.length === 0) || undefined,
          removals: listOf(removalsOf(crd), 3) || undefined,
          risks,
        }
      );
    });
  return { at, chart: chartOf(plan.intent), skipped: skippedList(plan), notes };
}

export function newsReports({ chart, skipped, notes }: News): Report[] {
  const sorted = notes.toSorted((a, b) => a.crd.localeCompare(b.crd));
  const restored = sorted.filter(({ verb }) => verb === 'deleted' || verb === 'edited');
  const changed = sorted.filter((note) => !restored.includes(note));
  const names = (group: Note[]): string[] => group.map(({ crd }) => crd);
  const parts = [
    ...[...Map.groupBy(changed, ({ verb }) => verb)].map(
      ([verb, group]) => `${verb} ${listOf(names(group), MOST_NAMES)}`,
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
        `Applied from ${chart}, but worth a look. ${listOf(risky, MOST_CRDS, '. ')}. ${CORRECT_THEM}.`,
      ),
    ),
    ...unlessEmpty(restores, () =>
      report('CRDDriftCorrected', `Restored from ${chart}: ${listOf(restores, MOST_NAMES)}.`),
    ),
  ];
}
