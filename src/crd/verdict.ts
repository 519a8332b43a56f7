import type { Comparison } from './compare.ts';
import type { Loss } from './losses.ts';
import { carries, helmMarks, stampOf } from './marks.ts';
import type { Owner } from './ownership.ts';
import type { Marks, ReleaseId } from './types.ts';

export type Policy = 'CreateReplace' | 'Create' | 'Skip';

/** What is the same for all CRDs of a release. */
export interface Situation {
  readonly policy: Policy;
  readonly release: ReleaseId;
  readonly chart: { readonly name: string; readonly version: string };
  readonly forced: boolean;
  /** This chart version, against the one that Helm last deployed. */
  readonly progress: 'new' | 'deployed' | 'back';
  /** Helm has acted on these inputs or is about to, so its templated CRDs are not ours to write. */
  readonly templatesAreHelms: boolean;
  /** A plan for no particular release: a CRD without a stamp is upgraded rather than adopted. */
  readonly asOwner: boolean;
  readonly isBefore: (version: string, other: string) => boolean;
}

export interface Subject {
  readonly templated: boolean;
  /** A post-renderer may change the CRD, so our copy need not be Helm's. */
  readonly postRendered: boolean;
  readonly digest: string;
  /** The labels and annotations that the write would carry. */
  readonly marks: Marks;
  /** This very copy was seen in the cluster before, so a difference is drift. */
  readonly wasCurrent: boolean;
  /** Restoring it has failed to stick too often. */
  readonly contested: boolean;
  readonly live?: {
    readonly marks: Marks;
    readonly owner: Owner;
    /** Against the chart's copy. */
    readonly final: Comparison;
    /** Against what is written now, which may still serve a retired version. */
    readonly next: Comparison;
  };
}

/** What the stored objects say about a change. */
export type Evidence =
  { readonly losses: readonly Loss[]; readonly hasObjects: boolean } | { readonly failure: string };

export type Refusal =
  | { readonly kind: 'loss'; readonly loss: Loss }
  | { readonly kind: 'stored-version'; readonly version: string }
  | { readonly kind: 'none-served' }
  | { readonly kind: 'rejected'; readonly message: string };

export type Verdict =
  | { readonly action: 'create' | 'upgrade' | 'relabel'; readonly drift: boolean; readonly losses: readonly Loss[] }
  | { readonly action: 'unchanged' }
  | { readonly action: 'skip'; readonly why: 'policy' | 'owner' | 'older' | 'helm' | 'post-renderer' | 'contested' }
  | { readonly action: 'refuse'; readonly holds: boolean; readonly refusals: readonly Refusal[] }
  | { readonly action: 'unchecked'; readonly holds: boolean; readonly failure: string };

type Live = NonNullable<Subject['live']>;
type Move = 'adoption' | 'drift' | 'back' | 'forward';

function moveOf({ digest, wasCurrent }: Subject, live: Live, { chart, progress, asOwner, isBefore }: Situation): Move {
  const stamp = live.owner.kind === 'self' ? stampOf(live.marks) : undefined;
  if (stamp?.digest === digest || (wasCurrent && !stamp)) return 'drift';
  if (stamp?.chart !== chart.name) return asOwner && progress !== 'back' ? 'forward' : 'adoption';
  return progress === 'back' || isBefore(chart.version, stamp.version) ? 'back' : 'forward';
}

/** Whether a refusal of this CRD holds the release. It does not if Helm can go on with the live CRD. */
export function refusalHolds(subject: Subject, situation: Situation): boolean {
  if (subject.templated || !subject.live) return true;
  const move = moveOf(subject, subject.live, situation);
  return situation.progress === 'new' && move !== 'drift' && move !== 'back';
}

function decideMissing({ templated, postRendered, wasCurrent, contested }: Subject, situation: Situation): Verdict {
  if (situation.policy === 'Skip') return { action: 'skip', why: 'policy' };
  if (templated && situation.templatesAreHelms) return { action: 'skip', why: 'helm' };
  if (postRendered) return { action: 'skip', why: 'post-renderer' };
  if (contested) return { action: 'skip', why: 'contested' };
  return { action: 'create', drift: wasCurrent, losses: [] };
}

/** Why the CRD is not ours to write, whatever its content. */
function handsOff({ postRendered }: Subject, { owner }: Live, { policy, forced }: Situation): Verdict | undefined {
  if (owner.kind === 'other' && !(forced && policy === 'CreateReplace')) return { action: 'skip', why: 'owner' };
  if (policy !== 'CreateReplace') return { action: 'skip', why: 'policy' };
  return postRendered ? { action: 'skip', why: 'post-renderer' } : undefined;
}

/** Undefined if the stored objects must be read first. Otherwise a refusal, or the losses that are accepted. */
function check(
  { final }: Live,
  { forced }: Situation,
  holds: boolean,
  evidence: Evidence | undefined,
): Verdict | Loss[] | undefined {
  // The API server rejects this too, so force cannot lift it.
  const refusals: Refusal[] = final.storedVersionsRemoved.map((version) => ({ kind: 'stored-version', version }));
  if (refusals.length > 0) return { action: 'refuse', holds, refusals };
  if (final.inspections.length === 0 && !final.leavesNoneServed) return [];
  if (!evidence) return undefined;
  if ('failure' in evidence) return forced ? [] : { action: 'unchecked', holds, failure: evidence.failure };

  if (final.leavesNoneServed && evidence.hasObjects) refusals.push({ kind: 'none-served' });
  for (const loss of evidence.losses) if (!loss.exemption) refusals.push({ kind: 'loss', loss });
  return refusals.length > 0 && !forced ? { action: 'refuse', holds, refusals } : [...evidence.losses];
}

/** Helm applies a templated CRD whatever we decide, so the data is checked even if we do not write. */
function decideTemplated(subject: Subject, live: Live, situation: Situation, evidence?: Evidence): Verdict | undefined {
  if (situation.policy === 'Skip') return { action: 'skip', why: 'policy' };
  if (situation.templatesAreHelms) return live.next.same ? { action: 'unchanged' } : { action: 'skip', why: 'helm' };
  const losses = check(live, situation, true, evidence);
  if (!Array.isArray(losses)) return losses;
  const skip = handsOff(subject, live, situation);
  if (skip) return skip;
  if (!live.next.same) return { action: 'upgrade', drift: false, losses };
  // Other labels are left to Helm. Many hold the chart's version.
  return carries(live.marks, helmMarks({}, situation.release))
    ? { action: 'unchanged' }
    : { action: 'relabel', drift: false, losses };
}

function decideShipped(subject: Subject, live: Live, situation: Situation, evidence?: Evidence): Verdict | undefined {
  const skip = handsOff(subject, live, situation);
  if (skip) return skip;
  if (live.next.same && carries(live.marks, subject.marks)) return { action: 'unchanged' };

  const move = moveOf(subject, live, situation);
  const { older } = move === 'drift' ? live.next : live.final;
  if (older && move !== 'forward' && !situation.forced) return { action: 'skip', why: 'older' };
  if (subject.contested) return { action: 'skip', why: 'contested' };
  const losses = check(live, situation, refusalHolds(subject, situation), evidence);
  return Array.isArray(losses)
    ? { action: live.next.same ? 'relabel' : 'upgrade', drift: move === 'drift', losses }
    : losses;
}

/** What to do with one CRD. Without evidence, undefined means that the stored objects must be read. */
export function decide(subject: Subject, situation: Situation, evidence: Evidence): Verdict;
export function decide(subject: Subject, situation: Situation): Verdict | undefined;
export function decide(subject: Subject, situation: Situation, evidence?: Evidence): Verdict | undefined {
  if (!subject.live) return decideMissing(subject, situation);
  return (subject.templated ? decideTemplated : decideShipped)(subject, subject.live, situation, evidence);
}
