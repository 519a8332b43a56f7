// Chooses the form in which a CRD is written. Before Helm runs, the CRD is widened: it gets the chart's additions, and
// keeps what the chart drops. Once Helm has succeeded, the CRD is narrowed to the chart's copy and what is still in
// use.
import { helmReleaseOf } from '../../crd/marks.ts';
import { sameJson } from '../../json.ts';
import type { Need, OwnObjects, WriteShape } from '../facts.ts';
import { helmWillAct, type Intent } from '../intent.ts';
import { needsUsage, versionsKept } from '../migration/retiring.ts';
import { isRevertedByFlux, type CrdUnderReview } from '../crd-under-review.ts';
import type { Refusal } from '../verdict.ts';

/** Whether the CRD is to be narrowed now. No narrowing follows an adoption or a downgrade. */
export function isNarrowing({ templated, live, transition }: CrdUnderReview, intent: Intent): boolean {
  if (!live || templated || live.sharerIsUnsettled) return false;
  return intent.kind === 'narrowing' && (transition === 'forward' || transition === 'pending');
}

function fieldsKept({ objects }: CrdUnderReview, { lossAccepted }: Intent): Refusal[] {
  if (!objects || lossAccepted) return [];
  if ('failure' in objects) return [{ kind: 'unchecked', message: objects.failure }];
  return objects.losses.flatMap((loss) => (loss.exemption ? [] : [{ kind: 'loss', loss } as const]));
}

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
  const used = fieldsKept(crd, intent).map((kept) => (kept.kind === 'loss' ? kept.loss.path : 'any field'));
  // Behind a webhook the storage version moves only in a migration, which proves that the webhook loses no value.
  const holdStorage = newStorage !== undefined;
  return {
    kind: 'narrow',
    used,
    unserveFirst: !intent.lossAccepted,
    versions: versionsKept(crd, intent).versions,
    holdStorage,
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
  const { live, transition, rendered } = crd;
  const { narrows, newStorage } = live?.diffToChart ?? {};
  if (transition === 'pending' || (!narrows && !newStorage)) return wideShape(crd, intent);
  // helm-controller or a hook that applies the chart's copy afterwards would undo the widening, or conflict with it.
  if (intent.fluxAppliesCrds) return { kind: 'chart' };
  if (!rendered) return { need: 'rendered' };
  return rendered.hookMayWriteCrds ? { kind: 'chart' } : wideShape(crd, intent);
}

export function shapeOf(crd: CrdUnderReview, intent: Intent): WriteShape | Need {
  const { live, templated, transition } = crd;
  if (!live) return { kind: 'chart' };
  if (isNarrowing(crd, intent)) return narrowShape(crd, intent);
  const isWideAlready = transition === 'pending' && !templated;
  if ((crd.wideRejected && !isWideAlready) || (templated && live.bundleBlocksHelm)) return { kind: 'chart' };
  // A rollback could not remove a version that has been the storage version.
  if (templated)
    return { kind: 'wide', holdStorage: intent.kind !== 'install' && helmReleaseOf(live.metadata) !== undefined };
  if (transition === 'forward' || transition === 'pending') return upgradeShape(crd, intent);
  // No narrowing follows an adoption or a downgrade, so under `crds.force` the chart's copy is written at once.
  if (intent.lossAccepted || isRevertedByFlux(crd, intent)) return { kind: 'chart' };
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
