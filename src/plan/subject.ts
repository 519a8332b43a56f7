import { FIELD_MANAGER, HELM_FIELD_MANAGER } from '../crd/field-owners.ts';
import { carries, helmMarks, ownMarks, stampOf } from '../crd/marks.ts';
import type { Marks } from '../crd/types.ts';
import type { Write } from '../crd/write.ts';
import type { CrdFacts, Need } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';
import type { Owner } from './ownership.ts';
import type { Verdict } from './verdict.ts';

/** A CRD as the rules see it. */
export interface Subject extends CrdFacts {
  readonly owner: Owner;
  /** What a write would be, seen from the copy that was written last. */
  readonly move: 'adoption' | 'drift' | 'back' | 'forward';
  /** The labels and annotations that the write would carry. */
  readonly marks: Marks;
}

/** Gives a verdict, asks for a fact, or leaves the CRD to the next rule. */
export type Rule = (crd: Subject, intent: Intent) => Verdict | Need | undefined;

function moveOf({ copy, wasCurrent, live }: CrdFacts, owner: Owner, { chart, kind, asOwner }: Intent): Subject['move'] {
  const stamp = live && owner.kind === 'self' ? stampOf(live.metadata) : undefined;
  if (stamp?.digest === copy.digest || (wasCurrent && !stamp)) return 'drift';
  if (stamp?.chart !== chart.name) return asOwner && kind !== 'going-back' ? 'forward' : 'adoption';
  return kind === 'going-back' || live?.fromLaterChart ? 'back' : 'forward';
}

export function subjectOf(crd: CrdFacts, owner: Owner, intent: Intent): Subject {
  const { release, chart } = intent;
  const stamp = { chart: chart.name, version: chart.version, digest: crd.copy.digest };
  const marks = crd.templated ? helmMarks(crd.copy, release) : ownMarks(crd.copy, release, stamp);
  return { ...crd, owner, move: moveOf(crd, owner, intent), marks };
}

/** A templated CRD's other labels are left to Helm. Many hold the chart's version. */
export const isMarked = ({ live, templated, marks }: Subject, { release }: Intent): boolean =>
  live !== undefined && carries(live.metadata, templated ? helmMarks({}, release) : marks);

export function writeOf({ name, templated, marks, live }: Subject, content: NonNullable<CrdFacts['content']>): Write {
  const manager = templated ? HELM_FIELD_MANAGER : FIELD_MANAGER;
  return { name, manager, marks, live: live?.metadata, spec: content.spec, dropsWebhook: content.dropsWebhook };
}

/** Whether the release is held if this CRD cannot be the chart's. It is not if Helm can go on with the live one. */
export function refusalHolds({ templated, live, move }: Subject, intent: Intent): boolean {
  if (!live) return helmWillAct(intent);
  return templated || (intent.newVersion && move !== 'drift' && move !== 'back');
}

/** A write that the cluster rejects loses nothing, so it matters only if the release needs what it brings. */
export const rejectionHolds = (crd: Subject, intent: Intent): boolean =>
  refusalHolds(crd, intent) && (crd.live?.final.needed ?? true);
