import type { CrdFacts, Need } from './facts.ts';
import type { Intent } from './intent.ts';
import { ownerOf } from './ownership.ts';
import { dataLoss } from './rules/data-loss.ts';
import { dryRun } from './rules/dry-run.ts';
import {
  contested,
  createOnly,
  migrating,
  olderCopy,
  otherOwner,
  reportOnly,
  terminating,
  unchanged,
} from './rules/leave-alone.ts';
import { migrateFirst } from './rules/migrate-first.ts';
import { migrateLast } from './rules/migrate-last.ts';
import { storedVersion } from './rules/stored-version.ts';
import {
  excluded,
  helmHasIt,
  leftToHelm,
  lookedUp,
  placeholderBundle,
  postRenderer,
  uninstalling,
} from './rules/templated.ts';
import { isNarrowing } from './shape.ts';
import { isPutBack, underReview, type Rule, type CrdUnderReview } from './crd-under-review.ts';
import { isSkip, isWrite, type Verdict } from './verdict.ts';

// The first rule that answers decides. A CRD that passes them all is written.

const FOR_CRDS: readonly Rule[] = [
  terminating,
  otherOwner,
  reportOnly,
  createOnly,
  unchanged,
  olderCopy,
  migrating,
  contested,
  storedVersion,
  dataLoss,
  migrateFirst,
  migrateLast,
  dryRun,
];

/** Helm applies a templated CRD whatever we decide, so the data is checked even where we do not write. */
const FOR_TEMPLATES: readonly Rule[] = [
  uninstalling,
  terminating,
  reportOnly,
  lookedUp,
  migrating,
  helmHasIt,
  storedVersion,
  dataLoss,
  migrateFirst,
  leftToHelm,
  otherOwner,
  createOnly,
  postRenderer,
  placeholderBundle,
  unchanged,
  dryRun,
];

/** Paths that someone else took out of a templated CRD are put back, and those that are empty let go again. */
const FOR_RESCUE: readonly Rule[] = [terminating, contested, dryRun];

const FOR_EXCLUDED: readonly Rule[] = [terminating, reportOnly, lookedUp, excluded];

function rulesFor(crd: CrdUnderReview, intent: Intent): readonly Rule[] {
  if (crd.excluded) return FOR_EXCLUDED;
  if (!crd.templated) return FOR_CRDS;
  return isPutBack(crd) && (crd.live?.narrowedByOthers || isNarrowing(crd, intent)) ? FOR_RESCUE : FOR_TEMPLATES;
}

export interface Judged extends CrdUnderReview {
  readonly verdict: Verdict;
}

function written({ live, templated, move, objects, content, dryRun: answer }: CrdUnderReview): Verdict {
  const sameSpec = content?.same || (answer && 'changesSpec' in answer && !answer.changesSpec);
  return {
    action: !live ? 'create' : sameSpec ? 'relabel' : 'upgrade',
    drift: templated
      ? live?.narrowedByOthers === true
      : move === 'drift' || (move === 'pending' && content?.shape.kind === 'wide'),
    losses: objects && 'losses' in objects ? objects.losses : [],
  };
}

/** Whether the chart's rules are about to apply to the stored objects, through our write or through Helm's. */
function bringsRules(crd: CrdUnderReview, verdict: Verdict, intent: Intent): boolean {
  if (crd.excluded) return false;
  if (verdict.action === 'migrate') return verdict.first && !crd.migration;
  if (!crd.templated) return isWrite(verdict) && crd.move !== 'pending' && crd.move !== 'drift';
  const helmApplies = verdict.action === 'unchanged' || isSkip(verdict, 'checked', 'owner', 'policy', 'bundle');
  return (
    (isWrite(verdict) || helmApplies) && !isPutBack(crd) && !intent.templatesLeftToHelm && intent.policy !== 'Skip'
  );
}

function verdictOn(crd: CrdUnderReview, intent: Intent): Verdict | Need {
  for (const rule of rulesFor(crd, intent)) {
    const answer = rule(crd, intent);
    if (answer) return answer;
  }
  return written(crd);
}

export function judge(intent: Intent, facts: CrdFacts): Judged | Need {
  const owner = ownerOf(facts, intent);
  if ('need' in owner) return owner;
  const crd = underReview(facts, owner, intent);
  const verdict = verdictOn(crd, intent);
  if ('need' in verdict) return verdict;
  // A refusal offers `crds.exclude` only if no hook would apply the CRD anyway.
  const mayOfferExclusion = verdict.action === 'refuse' && !crd.templated;
  if (mayOfferExclusion && crd.live?.diffToChart.narrows && !crd.rendered) return { need: 'rendered' };
  // Validation only feeds a warning, and never changes the verdict.
  if (crd.live?.diffToChart.stricter && !crd.validity && bringsRules(crd, verdict, intent)) return { need: 'validity' };
  return { ...crd, verdict };
}
