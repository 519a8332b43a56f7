import { helmReleaseOf } from '../crd/marks.ts';
import { sameJson } from '../json.ts';
import type { Need, OwnObjects, Shape } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';
import { needsUsage, storedAndRemoved, versionsKept } from './retiring.ts';
import type { CrdUnderReview } from './crd-under-review.ts';
import type { Refusal } from './verdict.ts';

// Widen first, narrow last: which form of a CRD a write sends.

/** Whether what only the earlier release needed may go now. It never does after an adoption or a step back. */
export function isNarrowing({ templated, live, move }: CrdUnderReview, intent: Intent): boolean {
  if (!live || live.narrowedByOthers) return false;
  if (templated) return live.fieldsPutBack === true && !intent.helmIsBusy;
  return intent.kind === 'narrowing' && (move === 'forward' || move === 'pending');
}

function pathsKept({ objects }: CrdUnderReview, { lossAccepted }: Intent): Refusal[] {
  if (!objects || lossAccepted) return [];
  if ('failure' in objects) return [{ kind: 'unchecked', message: objects.failure }];
  return objects.losses.flatMap((loss) => (loss.exemption ? [] : [{ kind: 'loss', loss } as const]));
}

/** What stands in the way of narrowing all the way. */
export function keptBy(crd: CrdUnderReview, intent: Intent): Refusal[] {
  const { conversion } = crd;
  if (!isNarrowing(crd, intent)) return [];
  const storage: Refusal[] = conversion?.failure ? [{ kind: 'conversion', message: conversion.failure }] : [];
  return [...storage, ...pathsKept(crd, intent), ...versionsKept(crd, intent).kept];
}

function narrowShape(crd: CrdUnderReview, intent: Intent): Shape | Need {
  const { live, objects, conversion, templated } = crd;
  const { mayLoseData, newStorage, retirement } = live?.diffToChart ?? {};
  if (mayLoseData && !objects) return { need: 'objects', own: 'count' };
  if (newStorage && !conversion) return { need: 'conversion', to: newStorage };
  const usage = retirement && !templated ? needsUsage(crd, 'all') : undefined;
  if (usage) return usage;
  const used = pathsKept(crd, intent).map((kept) => (kept.kind === 'loss' ? kept.loss.path : 'any field'));
  // Only a migration takes objects out of a version that goes, since only it shows that the webhook loses no value.
  const awaitsMigration = newStorage !== undefined && storedAndRemoved(crd).length > 0;
  const holdStorage = conversion?.failure !== undefined || awaitsMigration;
  return {
    kind: 'narrow',
    used,
    unserveFirst: !intent.lossAccepted,
    versions: versionsKept(crd, intent).versions,
    holdStorage,
  };
}

function upgradeShape({ live, move, rendered, wideRejected }: CrdUnderReview, intent: Intent): Shape | Need {
  const { narrows, newStorage } = live?.diffToChart ?? {};
  if (move === 'pending' && !helmWillAct(intent)) return { kind: 'wide', holdStorage: newStorage !== undefined };
  if (!narrows && !newStorage) return { kind: 'wide', holdStorage: false };
  // Whoever applies the chart's copy after us would undo the wide form, or conflict with it.
  if (move === 'forward' && (wideRejected || intent.fluxAppliesCrds)) return { kind: 'chart' };
  if (!rendered) return { need: 'rendered' };
  if (move === 'forward' && rendered.hookMayWriteCrds) return { kind: 'chart' };
  // The webhook may not be up when Helm writes the chart's object, which then must need no conversion.
  return { kind: 'wide', holdStorage: newStorage !== undefined && !rendered.versions.includes(newStorage) };
}

export function shapeOf(crd: CrdUnderReview, intent: Intent): Shape | Need {
  const { live, templated, move } = crd;
  if (!live) return { kind: 'chart' };
  if (isNarrowing(crd, intent)) return narrowShape(crd, intent);
  if (templated && live.narrowedByOthers) return { kind: 'put-back' };
  if (templated && crd.wideRejected) return { kind: 'chart' };
  // A rollback could not remove a version that has been the storage version.
  if (templated)
    return { kind: 'wide', holdStorage: intent.kind !== 'install' && helmReleaseOf(live.metadata) !== undefined };
  if (move === 'forward' || move === 'pending') return upgradeShape(crd, intent);
  // Nothing narrows after an adoption or a step back, so what is forced goes now.
  return intent.lossAccepted ? { kind: 'chart' } : { kind: 'wide', holdStorage: false };
}

/** Asks for the content of a write in this shape, unless it is there. */
export const needsContent = ({ content }: CrdUnderReview, shape: Shape): Need | undefined =>
  content && sameJson(content.shape, shape) ? undefined : { need: 'content', shape };

/** That only the release's own objects use a field lifts a hold. Where the field really goes, they must drop it too. */
export function ownObjectsFor(crd: CrdUnderReview, shape: Shape): OwnObjects {
  if (shape.kind === 'narrow') return 'count';
  return shape.kind === 'wide' && !crd.templated ? 'exempt' : 'exempt-if-dropped';
}
