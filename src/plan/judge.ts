import type { CrdFacts, Need } from './facts.ts';
import type { Intent } from './intent.ts';
import { ownerOf } from './ownership.ts';
import { contested } from './rules/contested.ts';
import { createOnly } from './rules/create-only.ts';
import { dataLoss } from './rules/data-loss.ts';
import { dryRun } from './rules/dry-run.ts';
import { helmHasIt } from './rules/helm-has-it.ts';
import { leftToHelm } from './rules/left-to-helm.ts';
import { lookedUp } from './rules/looked-up.ts';
import { olderCopy } from './rules/older-copy.ts';
import { otherOwner } from './rules/other-owner.ts';
import { placeholderBundle } from './rules/placeholder-bundle.ts';
import { postRenderer } from './rules/post-renderer.ts';
import { reportOnly } from './rules/report-only.ts';
import { storedVersion } from './rules/stored-version.ts';
import { terminating } from './rules/terminating.ts';
import { unchanged } from './rules/unchanged.ts';
import { isNarrowing } from './shape.ts';
import { isRescue, subjectOf, type Rule, type Subject } from './subject.ts';
import type { Verdict } from './verdict.ts';

// The first rule that answers decides. A CRD that passes them all is written.

const FOR_CRDS: readonly Rule[] = [
  terminating,
  otherOwner,
  reportOnly,
  createOnly,
  unchanged,
  olderCopy,
  contested,
  storedVersion,
  dataLoss,
  dryRun,
];

/** Helm applies a templated CRD whatever we decide, so the data is checked even where we do not write. */
const FOR_TEMPLATES: readonly Rule[] = [
  terminating,
  reportOnly,
  lookedUp,
  helmHasIt,
  storedVersion,
  dataLoss,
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

function rulesFor(crd: Subject, intent: Intent): readonly Rule[] {
  if (!crd.templated) return FOR_CRDS;
  return isRescue(crd) && (crd.live?.hidden || isNarrowing(crd, intent)) ? FOR_RESCUE : FOR_TEMPLATES;
}

export interface Judged extends Subject {
  readonly verdict: Verdict;
}

function written({ live, templated, move, objects, content, dryRun: answer }: Subject): Verdict {
  const sameSpec = content?.same || (answer && 'changesSpec' in answer && !answer.changesSpec);
  return {
    action: !live ? 'create' : sameSpec ? 'relabel' : 'upgrade',
    drift: templated
      ? live?.hidden === true
      : move === 'drift' || (move === 'pending' && content?.shape.kind === 'wide'),
    losses: objects && 'losses' in objects ? objects.losses : [],
  };
}

export function judge(intent: Intent, facts: CrdFacts): Judged | Need {
  const owner = ownerOf(facts, intent);
  if ('need' in owner) return owner;
  const crd = subjectOf(facts, owner, intent);
  for (const rule of rulesFor(crd, intent)) {
    const answer = rule(crd, intent);
    if (answer) return 'need' in answer ? answer : { ...crd, verdict: answer };
  }
  return { ...crd, verdict: written(crd) };
}
