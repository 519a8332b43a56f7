import { FIELD_MANAGER, HELM_FIELD_MANAGER } from '../crd/field-owners.ts';
import { hasMarks, helmMarks, ownMarks, stampOf } from '../crd/marks.ts';
import type { Marks } from '../crd/types.ts';
import type { CrdWrite } from '../crd/write.ts';
import type { CrdFacts, Need } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';
import type { Owner } from './ownership.ts';
import type { Verdict } from './verdict.ts';

/** A CRD as the rules see it. */
export interface CrdUnderReview extends CrdFacts {
  readonly owner: Owner;
  /** What a write would be, seen from the copy that was written last. `pending`: that is this one, still wide. */
  readonly move: 'adoption' | 'drift' | 'pending' | 'back' | 'forward';
  /** The copy's digest, with a suffix while there is something to narrow. */
  readonly digest: string;
  /** The labels and annotations that the write would carry. */
  readonly marks: Marks;
}

/** Gives a verdict, asks for a fact, or leaves the CRD to the next rule. */
export type Rule = (crd: CrdUnderReview, intent: Intent) => Verdict | Need | undefined;

function moveOf(
  { copy, wasCurrent, live }: CrdFacts,
  owner: Owner,
  { chart, kind, asOwner }: Intent,
): CrdUnderReview['move'] {
  const stamp = live && owner.kind === 'self' ? stampOf(live.metadata) : undefined;
  if (stamp?.digest === copy.digest || (wasCurrent && !stamp)) return 'drift';
  if (stamp?.digest.startsWith(`${copy.digest}+`)) return 'pending';
  if (stamp?.chart !== chart.name) return asOwner && kind !== 'going-back' ? 'forward' : 'adoption';
  return kind === 'going-back' || live?.fromLaterChart ? 'back' : 'forward';
}

function digestOf({ copy, content, live }: CrdFacts, move: CrdUnderReview['move']): string {
  if (!content?.isWidened || !live) return copy.digest;
  if (move === 'pending') return stampOf(live.metadata)?.digest ?? copy.digest;
  const suffix = content.retiring.length > 0 ? content.retiring : ['wide'];
  return move === 'forward' || live.narrowedByOthers ? [copy.digest, ...suffix].join('+') : copy.digest;
}

/** A request to migrate also moves a CRD on that Flux or an adoption has left behind its chart. */
function catchesUp({ live, templated }: CrdFacts, move: CrdUnderReview['move'], { migrates, kind }: Intent): boolean {
  const isBehind = (move === 'adoption' || move === 'drift') && live?.diffToChart.retirement?.ahead === true;
  return isBehind && migrates && !templated && kind !== 'going-back';
}

export function underReview(facts: CrdFacts, owner: Owner, intent: Intent): CrdUnderReview {
  const { release, chart } = intent;
  // Only its owner puts paths back.
  const crd =
    facts.live && owner.kind !== 'self' && facts.templated
      ? { ...facts, live: { ...facts.live, narrowedByOthers: false, fieldsPutBack: false } }
      : facts;
  const plain = moveOf(crd, owner, intent);
  const move = catchesUp(crd, plain, intent) ? 'forward' : plain;
  const digest = digestOf(crd, move);
  const { labels, annotations } = crd.live?.narrowedByOthers || crd.live?.fieldsPutBack ? crd.live.metadata : crd.copy;
  const marks = crd.templated
    ? helmMarks({ labels, annotations }, release)
    : ownMarks(crd.copy, release, { chart: chart.name, version: chart.version, digest });
  return { ...crd, owner, move, digest, marks };
}

/** A templated CRD's other labels are left to Helm. Many hold the chart's version. */
export const isMarked = ({ live, templated, marks }: CrdUnderReview, { release }: Intent): boolean =>
  live !== undefined && hasMarks(live.metadata, templated ? helmMarks({}, release) : marks);

export const managerOf = ({ templated }: CrdUnderReview): string => (templated ? HELM_FIELD_MANAGER : FIELD_MANAGER);

export function writeOf(crd: CrdUnderReview, content: NonNullable<CrdFacts['content']>): CrdWrite {
  const [{ name, marks, live }, manager] = [crd, managerOf(crd)];
  return { name, manager, marks, live: live?.metadata, spec: content.spec, dropsWebhook: content.dropsWebhook };
}

/** Whether the release is held if this CRD cannot be the chart's. It is not if Helm can go on with the live one. */
export function refusalHolds({ templated, live, move }: CrdUnderReview, intent: Intent): boolean {
  if (!live) return helmWillAct(intent);
  const isNew = move === 'pending' ? live.awaitsSuccess === true : move !== 'drift' && move !== 'back';
  return templated || (intent.newVersion && isNew);
}

/** Whether the work on a templated CRD is to save what someone else's narrowing has hidden. */
export const isPutBack = ({ templated, live }: CrdUnderReview): boolean =>
  templated && Boolean(live?.narrowedByOthers || live?.fieldsPutBack);

/** A write that the cluster rejects loses nothing, so it matters only if the release needs what it brings. */
export const rejectionHolds = (crd: CrdUnderReview, intent: Intent): boolean =>
  refusalHolds(crd, intent) && !isPutBack(crd) && (crd.live?.diffToChart.needed ?? true);
