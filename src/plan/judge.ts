// Reaches the verdict on one CRD by running it through a list of rules. The first rule that answers decides, and a CRD
// that passes them all is written.
import type { CrdFacts, Need } from './facts.ts';
import type { Intent } from './intent.ts';
import { ownerOf } from './ownership.ts';
import { dataLoss, leftToFlux } from './rules/data-loss.ts';
import { dryRun } from './rules/dry-run.ts';
import {
  contested,
  createOnly,
  migrating,
  olderCopy,
  reportOnly,
  terminating,
  unchanged,
} from './rules/leave-alone.ts';
import { migrateFirst } from './rules/migrate-first.ts';
import { migrateLast } from './rules/migrate-last.ts';
import { storedVersion } from './rules/stored-version.ts';
import {
  excluded,
  appliedByHelm,
  leftToHelm,
  lookedUp,
  placeholderBundle,
  postRenderer,
  uninstalling,
} from './rules/templated.ts';
import { prepareForReview, type Rule, type CrdUnderReview } from './crd-under-review.ts';
import { routineMigrationOf } from './migration/routine-migration.ts';
import { isSkip, isWrite, type Migration, type Verdict } from './verdict.ts';
import { clientsOf, versionsGoing } from './migration/version-users.ts';
import { otherOwner } from './rules/other-owner.ts';
import { proveMove } from './rules/prove-move.ts';

const FOR_CRDS_FOLDER: readonly Rule[] = [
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
  proveMove,
  dryRun,
];

/**
 * Helm applies a templated CRD whatever the verdict, so the checks for data loss come before the rules that skip the
 * write.
 */
const FOR_TEMPLATES: readonly Rule[] = [
  uninstalling,
  terminating,
  reportOnly,
  lookedUp,
  migrating,
  appliedByHelm,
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

/** The same goes for a CRD from crds/ that helm-controller is about to overwrite. */
const FOR_OVERWRITTEN: readonly Rule[] = [
  terminating,
  createOnly,
  migrating,
  storedVersion,
  dataLoss,
  migrateFirst,
  leftToFlux,
  contested,
  dryRun,
];

const FOR_EXCLUDED: readonly Rule[] = [terminating, reportOnly, lookedUp, excluded];

function rulesFor({ excluded, templated, overwrittenByFlux }: CrdUnderReview): readonly Rule[] {
  if (excluded) return FOR_EXCLUDED;
  if (overwrittenByFlux) return FOR_OVERWRITTEN;
  return templated ? FOR_TEMPLATES : FOR_CRDS_FOLDER;
}

export interface JudgedCrd extends CrdUnderReview {
  readonly verdict: Verdict;
  readonly routineMigration?: Migration;
}

function writeVerdict({ live, templated, transition, objects, content, dryRun: answer }: CrdUnderReview): Verdict {
  const sameSpec = content?.same || (answer && 'changesSpec' in answer && !answer.changesSpec);
  return {
    action: !live ? 'create' : sameSpec ? 'relabel' : 'upgrade',
    drift: !templated && (transition === 'drift' || (transition === 'pending' && content?.shape.kind === 'wide')),
    losses: objects && 'losses' in objects ? objects.losses : [],
  };
}

/** Whether the chart's copy is about to come into force, through the sidecar's write or Helm's. */
function appliesNewCopy(crd: CrdUnderReview, verdict: Verdict, intent: Intent): boolean {
  if (crd.excluded || crd.content?.shape.kind === 'shared') return false;
  if (verdict.action === 'migrate') return verdict.first && !crd.migration;
  if (crd.overwrittenByFlux) return isWrite(verdict) || isSkip(verdict, 'checked');
  if (!crd.templated) return isWrite(verdict) && crd.transition !== 'pending' && crd.transition !== 'drift';
  const helmApplies = verdict.action === 'unchanged' || isSkip(verdict, 'checked', 'owner', 'policy', 'bundle');
  const isStillToApply = !intent.templatesLeftToHelm && intent.policy !== 'Skip';
  return (isWrite(verdict) || helmApplies) && isStillToApply;
}

/** Asks for the facts that only feed a warning, and never change the verdict. */
function needForWarnings(crd: CrdUnderReview, verdict: Verdict, intent: Intent): Need | undefined {
  if (!appliesNewCopy(crd, verdict, intent)) return undefined;
  if (crd.live?.diffToChart.stricter && !crd.validity) return { need: 'validity' };
  return versionsGoing(crd, intent).length > 0 && !clientsOf(crd) ? { need: 'managed-fields' } : undefined;
}

function firstAnswer(crd: CrdUnderReview, intent: Intent): Verdict | Need {
  for (const rule of rulesFor(crd)) {
    const answer = rule(crd, intent);
    if (answer) return answer;
  }
  return writeVerdict(crd);
}

export function judge(intent: Intent, facts: CrdFacts): JudgedCrd | Need {
  const owner = ownerOf(facts, intent);
  if ('need' in owner) return owner;
  const crd = prepareForReview(facts, owner, intent);
  const verdict = firstAnswer(crd, intent);
  if ('need' in verdict) return verdict;
  // A refusal offers `crds.exclude` only if no hook would apply the CRD anyway.
  const mayOfferExclusion = verdict.action === 'refuse' && !crd.templated;
  if (mayOfferExclusion && crd.live?.diffToChart.narrows && !crd.rendered) return { need: 'rendered' };
  const routineMigration = routineMigrationOf(crd, verdict, intent);
  if (routineMigration && 'need' in routineMigration) return routineMigration;
  return needForWarnings(crd, verdict, intent) ?? { ...crd, verdict, routineMigration };
}
