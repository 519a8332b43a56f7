// The rules that keep stored values from being pruned.
import {
  bringsNewCopy,
  isNotOursToReplace,
  refusalHolds,
  refuse,
  type CrdUnderReview,
  type Rule,
} from '../crd-under-review.ts';
import type { WriteShape } from '../facts.ts';
import { ownObjectsFor, shapeOf } from '../form/shape.ts';
import type { Intent } from '../intent.ts';
import { harmTo, skip, type Refusal } from '../verdict.ts';

/**
 * Whether the CRD goes on having the fields in use that the chart drops. Where Helm or helm-controller overwrites the CRD
 * with the chart's copy, only the guard can keep them.
 */
function keepsDroppedFields(
  { templated, overwrittenByFlux, guarded = false }: CrdUnderReview,
  shape: WriteShape,
): boolean {
  if (overwrittenByFlux) return guarded;
  return shape.kind !== 'chart' && (!templated || guarded);
}

/** Whether Helm is about to deploy a new version of the CRD's operator, which may not know the dropped fields. */
function isNewOperatorComing(crd: CrdUnderReview, intent: Intent): boolean {
  if (crd.templated) return intent.newVersion;
  return bringsNewCopy(crd, intent) && !(crd.overwrittenByFlux && isNotOursToReplace(crd));
}

/** Whether a value is safe as long as the CRD keeps its field. */
function isSafeInKeptField(refusal: Refusal, newOperatorIsComing: boolean): boolean {
  // No form of the CRD can keep a value whose type changes.
  if (refusal.kind !== 'loss' || refusal.loss.cause === 'retyped') return false;
  // An operator drops the fields that it does not know at its first update of an object, whatever the CRD keeps. A value
  // that Flux applies is safe in Git, however, and a hold would stop the very Kustomization that brings its correction.
  return !newOperatorIsComing || refusal.loss.appliedByFlux;
}

/** Refuses a change that would lose data in stored objects, unless keeping the field in the CRD protects that data. */
export const dataLoss: Rule = (crd, intent) => {
  const { live, objects } = crd;
  if (!live) return undefined;
  const { mayLoseData, leavesNoneServed, retypes } = live.diffToChart;
  if (!mayLoseData && !leavesNoneServed) return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;

  const crdKeepsTheField = keepsDroppedFields(crd, shape);
  const newOperatorIsComing = isNewOperatorComing(crd, intent);
  const isSafeWhateverIsStored = crdKeepsTheField && !newOperatorIsComing && !retypes && !leavesNoneServed;
  if (isSafeWhateverIsStored) return undefined;

  // The objects are read even under `crds.force`, so that the event can name the loss.
  const own = ownObjectsFor(crd, shape);
  if (objects?.own !== own) return { need: 'objects', own };
  if (intent.lossAccepted) return undefined;
  if ('failure' in objects) return { action: 'unchecked', holds: refusalHolds(crd, intent), failure: objects.failure };
  const refusals = harmTo(objects, leavesNoneServed).filter(
    (refusal) => !crdKeepsTheField || !isSafeInKeptField(refusal, newOperatorIsComing),
  );
  return refusals.length > 0 ? refuse(crd, intent, refusals) : undefined;
};

/**
 * Leaves the write to helm-controller if the sidecar would not replace the CRD by itself, or if the guard may have to keep
 * a field. The guard lets the sidecar's own writes through unchecked.
 */
export const leftToFlux: Rule = (crd, { lossAccepted }) => {
  const { live, objects, guarded } = crd;
  // The release's own objects need their fields too, in case the upgrade fails before Helm has changed them.
  const losses = objects && 'losses' in objects ? objects.losses : [];
  const guardKeepsOwnValues = guarded && losses.some(({ exemption }) => exemption === 'own-objects');
  const isAnyValueAtRisk = !objects || harmTo(objects).length > 0 || guardKeepsOwnValues;
  const mayPruneValues = live?.diffToChart.mayLoseData && isAnyValueAtRisk;
  return isNotOursToReplace(crd) || (mayPruneValues && !lossAccepted) ? skip('checked') : undefined;
};
