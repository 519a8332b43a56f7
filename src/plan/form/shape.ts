// Chooses the form in which a CRD is written. Before Helm runs, the CRD is widened: it gets the chart's additions, and
// keeps what the chart drops. Once Helm has succeeded, the CRD is narrowed to the chart's copy and what is still in
// use.
import { helmReleaseOf } from '../../crd/marks.ts';
import { sameJson } from '../../json.ts';
import { isAppliedAnyway, movesForward, type CrdUnderReview } from '../crd-under-review.ts';
import type { Need, OwnObjects, WriteShape } from '../facts.ts';
import { helmWillAct, type Intent } from '../intent.ts';
import { needsUsage, versionsKept } from '../migration/retiring.ts';
import { harmTo, type Refusal } from '../verdict.ts';

const CHART: WriteShape = { kind: 'chart' };

/** Whether the CRD is to be narrowed now. No narrowing follows an adoption or a downgrade. */
export function isNarrowing(crd: CrdUnderReview, { kind }: Intent): boolean {
  if (!crd.live || crd.templated || crd.live.sharerIsUnsettled) return false;
  return kind === 'narrowing' && movesForward(crd);
}

/** Whether Helm has been let through with this copy, and the CRD can keep whatever is still needed. */
export const isPastWidening = (crd: CrdUnderReview, intent: Intent): boolean =>
  (crd.transition === 'pending' && !isAppliedAnyway(crd)) || isNarrowing(crd, intent);

const fieldsKept = ({ objects }: CrdUnderReview, { lossAccepted }: Intent): Refusal[] =>
  lossAccepted ? [] : harmTo(objects);

/** The reasons why the CRD cannot be narrowed all the way to the chart's copy. */
export function narrowingBlockers(crd: CrdUnderReview, intent: Intent): Refusal[] {
  const { conversion } = crd;
  if (!isNarrowing(crd, intent)) return [];
  const storage: Refusal[] = conversion?.failure ? [{ kind: 'conversion', message: conversion.failure }] : [];
  return [...storage, ...fieldsKept(crd, intent), ...versionsKept(crd, intent).kept];
}

function narrowShape(crd: CrdUnderReview, intent: Intent): WriteShape | Need {
  const { live, objects, conversion } = crd;
  const { mayLoseData, newStorage, retirement } = live?.diffToChart ?? {};
  if (mayLoseData && !objects) return { need: 'objects', own: 'count' };
  if (newStorage && !conversion) return { need: 'conversion', to: newStorage };
  const usage = retirement ? needsUsage(crd, 'all') : undefined;
  if (usage) return usage;
  return {
    kind: 'narrow',
    used: fieldsKept(crd, intent).map((kept) => (kept.kind === 'loss' ? kept.loss.path : 'any field')),
    unserveFirst: !intent.lossAccepted,
    versions: versionsKept(crd, intent).versions,
    // Behind a webhook the storage version moves only in a migration, which proves that the webhook loses no value.
    holdStorage: newStorage !== undefined,
  };
}

/** The wide form, in which a move of the storage version that needs a webhook is left for the rule `proveMove`. */
function wideShape({ live, rendered }: CrdUnderReview, intent: Intent): WriteShape | Need {
  const newStorage = live?.diffToChart.newStorage;
  if (newStorage === undefined || !helmWillAct(intent)) return { kind: 'wide', holdStorage: newStorage !== undefined };
  if (!rendered) return { need: 'rendered' };
  // The webhook may not be up when Helm creates an object, so that object's version must be the storage version.
  return { kind: 'wide', holdStorage: !rendered.versions.includes(newStorage) };
}

function upgradeShape(crd: CrdUnderReview, intent: Intent): WriteShape | Need {
  const { narrows, newStorage } = crd.live?.diffToChart ?? {};
  if (!narrows && !newStorage) return wideShape(crd, intent);
  // A hook that applies the chart's copy afterwards would undo the widening, or conflict with it.
  if (!crd.rendered) return { need: 'rendered' };
  return crd.rendered.hookMayWriteCrds ? CHART : wideShape(crd, intent);
}

export function shapeOf(crd: CrdUnderReview, intent: Intent): WriteShape | Need {
  const { live, templated, transition, wideRejected } = crd;
  if (!live || crd.overwrittenByFlux) return CHART;
  if (templated) {
    // A rollback could not remove a version that has been the storage version.
    const holdStorage = intent.kind !== 'install' && helmReleaseOf(live.metadata) !== undefined;
    return wideRejected || live.bundleBlocksHelm ? CHART : { kind: 'wide', holdStorage };
  }
  if (isNarrowing(crd, intent)) return narrowShape(crd, intent);
  if (transition === 'pending') return wideShape(crd, intent);
  if (wideRejected) return CHART;
  if (transition === 'forward') return upgradeShape(crd, intent);
  // No narrowing follows an adoption or a downgrade, so under `crds.force` the chart's copy is written at once.
  if (intent.lossAccepted) return CHART;
  // An earlier chart's webhook may not know the live storage version, so a downgrade moves it at once.
  return transition === 'back' ? { kind: 'wide', holdStorage: false } : wideShape(crd, intent);
}

/** Asks for the content of a write in this shape, unless that has been built already. */
export const needsContent = ({ content }: CrdUnderReview, shape: WriteShape): Need | undefined =>
  content && sameJson(content.shape, shape) ? undefined : { need: 'content', shape };

/**
 * A field that only the release's own objects use does not hold the release. If the write really removes the field, the
 * chart's new copies of those objects must drop it too.
 */
export function ownObjectsFor(crd: CrdUnderReview, shape: WriteShape): OwnObjects {
  if (shape.kind === 'narrow') return 'count';
  return shape.kind === 'wide' && !crd.templated ? 'exempt' : 'exempt-if-dropped';
}
