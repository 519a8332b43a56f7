import { isMarked, type CrdUnderReview, type Rule } from '../crd-under-review.ts';
import type { Intent } from '../intent.ts';
import { isNarrowing, needsContent, shapeOf } from '../form/shape.ts';
import { newMigration } from '../migration/retiring.ts';

/** Whether the CRD's form holds the storage version back, for `proveMove` to move it once the release is Ready. */
export const awaitsStorageMove = ({ templated, content }: CrdUnderReview, { kind }: Intent): boolean =>
  !templated && kind !== 'narrowing' && content?.shape.kind === 'wide' && content.shape.holdStorage;

/**
 * Moves the storage version where a conversion webhook stands between it and the chart's. No schema tells what a webhook
 * drops, so the move is a migration that rewrites nothing: it sends each object there and back in a dry run, and is taken
 * back if a value is lost. It waits until the release is Ready, because the webhook comes with the release.
 */
export const proveMove: Rule = (crd, intent) => {
  const { live, conversion, content } = crd;
  const to = live?.diffToChart.newStorage;
  if (!live || to === undefined || intent.kind !== 'narrowing') return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  const isStorageHeld = 'holdStorage' in shape && shape.holdStorage;
  // A migration that takes the objects out of a removed version has a proof of its own.
  if (!isStorageHeld || live.diffToChart.storedVersionsRemoved.length > 0) return undefined;

  const narrows = isNarrowing(crd, intent);
  if (!narrows) {
    // The CRD is written first, since it may lack the new version or the webhook.
    const need = needsContent(crd, shape);
    if (need || !content?.same || !isMarked(crd, intent)) return need;
  }
  if (!conversion) return { need: 'conversion', to };
  // Narrowing goes on without the move, and reports the failure among what it keeps.
  if (conversion.failure && narrows) return undefined;
  if (conversion.failure)
    return { action: 'refuse', holds: false, refusals: [{ kind: 'conversion', message: conversion.failure }] };
  const from = live.storedVersions.filter((name) => name !== to);
  const work = { to, from, objects: 0, clearFromManagedFields: [], onlyMovesStorage: true };
  return { action: 'migrate', first: false, migration: newMigration(crd, intent, work) };
};
