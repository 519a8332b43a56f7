import type { Loss } from '../../crd/losses.ts';
import { refusalHolds, type CrdUnderReview, type Rule } from '../crd-under-review.ts';
import type { WriteShape } from '../facts.ts';
import { ownObjectsFor, shapeOf } from '../form/shape.ts';
import type { Refusal } from '../verdict.ts';

/**
 * Whether the CRD goes on having the fields in use that the chart drops. Helm overwrites a templated CRD with the chart's
 * copy, so there only the guard can keep them.
 */
const keepsDroppedFields = ({ templated, guarded }: CrdUnderReview, { kind }: WriteShape): boolean =>
  kind !== 'chart' && (!templated || guarded === true);

interface Protection {
  readonly crdKeepsTheField: boolean;
  /** Helm is about to deploy a new chart version, whose operator may not know the field. */
  readonly newOperatorIsComing: boolean;
}

function isReasonToRefuse(loss: Loss, { crdKeepsTheField, newOperatorIsComing }: Protection): boolean {
  if (loss.exemption) return false;
  // No form of the CRD can keep a value whose type changes.
  if (!crdKeepsTheField || loss.cause === 'retyped') return true;
  // An operator drops the fields that it does not know at its first update of an object, whatever the CRD keeps. A value
  // that Flux applies is safe in Git, however, and a hold would stop the very Kustomization that brings its correction.
  return newOperatorIsComing && !loss.appliedByFlux;
}

/** Refuses a change that would lose data in stored objects, unless keeping the field in the CRD protects that data. */
export const dataLoss: Rule = (crd, intent) => {
  const { live, objects } = crd;
  if (!live) return undefined;
  const { mayLoseData, leavesNoneServed, retypes } = live.diffToChart;
  if (!mayLoseData && !leavesNoneServed) return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;

  const holds = refusalHolds(crd, intent);
  const crdKeepsTheField = keepsDroppedFields(crd, shape);
  const newOperatorIsComing = crd.templated ? intent.newVersion : holds;
  const isSafeWhateverIsStored = crdKeepsTheField && !newOperatorIsComing && !retypes && !leavesNoneServed;
  if (isSafeWhateverIsStored) return undefined;

  // The objects are read even under `crds.force`, so that the event can name the loss.
  const own = ownObjectsFor(crd, shape);
  if (objects?.own !== own) return { need: 'objects', own };
  if (intent.lossAccepted) return undefined;
  if ('failure' in objects) return { action: 'unchecked', holds, failure: objects.failure };

  const refusals: Refusal[] = [
    ...(leavesNoneServed && objects.exist ? [{ kind: 'none-served' } as const] : []),
    ...objects.losses
      .filter((loss) => isReasonToRefuse(loss, { crdKeepsTheField, newOperatorIsComing }))
      .map((loss) => ({ kind: 'loss', loss }) as const),
  ];
  return refusals.length > 0 ? { action: 'refuse', holds, refusals } : undefined;
};
