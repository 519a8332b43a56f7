// What the rules in rules/ get to see of one CRD, and the questions that several of them ask about it.
import { FIELD_MANAGER, HELM_FIELD_MANAGER, MARKS_FIELD_MANAGER } from '../crd/field-owners.ts';
import { hasKeptFields } from '../crd/guard-marks.ts';
import { hasMarks, helmMarks, ownMarks, stampOf } from '../crd/marks.ts';
import { SHARERS_ANNOTATION, sharersOf } from '../crd/sharing.ts';
import type { Marks } from '../crd/types.ts';
import type { CrdWrite } from '../crd/write.ts';
import type { CrdFacts, Need } from './facts.ts';
import { fluxIsAboutToOverwrite, helmWillAct, releaseKeyOf, type Intent } from './intent.ts';
import type { Owner } from './ownership.ts';
import type { Refusal, Verdict } from './verdict.ts';

/** How the chart's copy relates to the copy that the sidecar last wrote. */
type Transition =
  /** The CRD is missing, or this release has not written it from this chart. */
  | 'adoption'
  /** This very copy was in place before, so any difference is someone else's edit. */
  | 'drift'
  /** This copy was written in its widened form, and is yet to be narrowed. */
  | 'pending'
  /** The release goes back to an earlier chart version. */
  | 'back'
  /** The release's chart has a new copy. */
  | 'forward';

/** The facts about a CRD, with what follows from them for this release. */
export interface CrdUnderReview extends CrdFacts {
  readonly owner: Owner;
  readonly transition: Transition;
  /** helm-controller is about to replace the live CRD by its differing copy in crds/, whatever the sidecar writes. */
  readonly overwrittenByFlux: boolean;
  /** The value for `flux-crds/digest`: the copy's digest, with a suffix until the CRD is narrowed. */
  readonly digest: string;
  /** The labels and annotations that the write would carry. */
  readonly marks: Marks;
}

/** A rule returns a verdict, a fact that it needs first, or undefined to leave the CRD to the next rule. */
export type Rule = (crd: CrdUnderReview, intent: Intent) => Verdict | Need | undefined;

function transitionOf({ copy, wasCurrent, live }: CrdFacts, owner: Owner, intent: Intent): Transition {
  const { chart, kind, asOwner } = intent;
  const stamp = live && owner.kind === 'self' ? stampOf(live.metadata) : undefined;
  // A sharer has put no stamp on the CRD, so it has none to lose.
  const hasOnlyShared = owner.kind === 'nobody' && live && sharersOf(live.metadata).includes(releaseKeyOf(intent));
  const hasLostItsStamp = wasCurrent && !hasOnlyShared && !(live && stampOf(live.metadata));
  if (stamp?.digest === copy.digest || hasLostItsStamp) return 'drift';
  if (stamp?.digest.startsWith(`${copy.digest}+`)) return 'pending';
  // Helm's client-side replace removes the stamp. A CRD in which the guard has then kept fields is still the release's.
  const isKeptForRelease = !stamp && owner.kind === 'self' && hasKeptFields(live?.metadata);
  if (stamp?.chart !== chart.name)
    return (asOwner || isKeptForRelease) && kind !== 'going-back' ? 'forward' : 'adoption';
  return kind === 'going-back' || live?.fromLaterChart ? 'back' : 'forward';
}

function digestOf({ copy, content, live }: CrdFacts, transition: Transition): string {
  if (!content?.isWidened || content.shape.kind === 'shared' || !live) return copy.digest;
  if (transition === 'pending') return stampOf(live.metadata)?.digest ?? copy.digest;
  const suffix = content.retiring.length > 0 ? content.retiring : ['wide'];
  return transition === 'forward' ? [copy.digest, ...suffix].join('+') : copy.digest;
}

/** With `crds.migrate`, a CRD that Flux or an adoption has left behind its chart counts as a forward upgrade. */
function catchesUp({ live, templated }: CrdFacts, transition: Transition, { migrates, kind }: Intent): boolean {
  const isBehind =
    (transition === 'adoption' || transition === 'drift') && live?.diffToChart.retirement?.ahead === true;
  return isBehind && migrates && !templated && kind !== 'going-back';
}

/** The labels and annotations that a write of the CRD carries. A sharer only adds itself to the list of sharers. */
function marksOf({ content, sharers = [], templated, copy }: CrdFacts, digest: string, intent: Intent): Marks {
  const { release, chart } = intent;
  if (content?.shape.kind === 'shared')
    return { annotations: { [SHARERS_ANNOTATION]: [...sharers, releaseKeyOf(intent)].sort().join(',') } };
  return templated
    ? helmMarks(copy, release)
    : ownMarks(copy, release, { chart: chart.name, version: chart.version, digest });
}

export function prepareForReview(crd: CrdFacts, owner: Owner, intent: Intent): CrdUnderReview {
  const direct = transitionOf(crd, owner, intent);
  const transition = catchesUp(crd, direct, intent) ? 'forward' : direct;
  const digest = digestOf(crd, transition);
  const overwrittenByFlux = !crd.templated && crd.live?.diffToChart.same === false && fluxIsAboutToOverwrite(intent);
  return { ...crd, owner, transition, overwrittenByFlux, digest, marks: marksOf(crd, digest, intent) };
}

/** Whether the CRD moves on to a later copy. Only such a move may take anything out of the CRD. */
export const movesForward = ({ transition }: CrdUnderReview): boolean =>
  transition === 'forward' || transition === 'pending';

/** Whether Helm or helm-controller applies the chart's copy as it is, so that no wide form would last. */
export const isAppliedAnyway = ({ templated, overwrittenByFlux }: CrdUnderReview): boolean =>
  templated || overwrittenByFlux;

export const isOlderCopy = (crd: CrdUnderReview): boolean => crd.live?.diffToChart.older === true && !movesForward(crd);

/** Whether the live CRD is another's, or newer than the chart's copy. */
export const isNotOursToReplace = (crd: CrdUnderReview): boolean => crd.owner.kind === 'other' || isOlderCopy(crd);

/**
 * Whether the live CRD has the labels and annotations that it needs. For a templated CRD only Helm's ownership marks
 * count, because many of its other labels hold the chart's version.
 */
export const isMarked = ({ live, templated, marks }: CrdUnderReview, { release }: Intent): boolean =>
  live !== undefined && hasMarks(live.metadata, templated ? helmMarks({}, release) : marks);

export const managerOf = ({ templated }: CrdUnderReview): string => (templated ? HELM_FIELD_MANAGER : FIELD_MANAGER);

export function writeOf(crd: CrdUnderReview, content: NonNullable<CrdFacts['content']>): CrdWrite {
  const { name, marks, live } = crd;
  const { spec, dropsWebhook, shape } = content;
  const isShared = shape.kind === 'shared';
  const manager = isShared ? MARKS_FIELD_MANAGER : managerOf(crd);
  return { name, manager, marks, live: live?.metadata, spec, dropsWebhook, isShared };
}

/** Whether Helm is about to deploy a new chart version, with a copy of the CRD that no deployed version has had. */
export function bringsNewCopy({ live, transition }: CrdUnderReview, { newVersion }: Intent): boolean {
  if (transition === 'pending') return newVersion && live?.awaitsSuccess === true;
  return newVersion && transition !== 'drift' && transition !== 'back';
}

/** Whether refusing the chart's copy holds the release. The release is not held if Helm can go on with the live CRD. */
export const refusalHolds = (crd: CrdUnderReview, intent: Intent): boolean =>
  crd.live ? isAppliedAnyway(crd) || bringsNewCopy(crd, intent) : helmWillAct(intent);

export const refuse = (crd: CrdUnderReview, intent: Intent, refusals: readonly Refusal[]): Verdict => ({
  action: 'refuse',
  holds: refusalHolds(crd, intent),
  refusals,
});

/** A write that the API server rejects loses no data, so it holds the release only if the release needs the change. */
export const rejectionHolds = (crd: CrdUnderReview, intent: Intent): boolean =>
  refusalHolds(crd, intent) && (crd.live?.diffToChart.needed ?? true);
