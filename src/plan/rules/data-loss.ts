import { ownObjectsFor, shapeOf } from '../shape.ts';
import { refusalHolds, type Rule } from '../crd-under-review.ts';
import type { Refusal } from '../verdict.ts';

/**
 * Refuses a change that would lose data in stored objects. Widening the CRD does not lift the refusal, because the new
 * operator would drop the fields that it does not know at its first update of an object.
 */
export const dataLoss: Rule = (crd, intent) => {
  const { live, objects } = crd;
  if (!live?.diffToChart.mayLoseData && !live?.diffToChart.leavesNoneServed) return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  const holds = refusalHolds(crd, intent);
  // A field that is in use stays in the CRD, so it loses data only if its type changes.
  const keepsUsedFields = !holds && shape.kind !== 'chart';
  if (keepsUsedFields && !live.diffToChart.retypes && !live.diffToChart.leavesNoneServed) return undefined;

  // The objects are read even under `crds.force`, so that the event can name the loss.
  const own = ownObjectsFor(crd, shape);
  if (objects?.own !== own) return { need: 'objects', own };
  if (intent.lossAccepted) return undefined;
  if ('failure' in objects) return { action: 'unchecked', holds, failure: objects.failure };

  const refusals: Refusal[] = live.diffToChart.leavesNoneServed && objects.exist ? [{ kind: 'none-served' }] : [];
  for (const loss of objects.losses)
    if (!loss.exemption && (!keepsUsedFields || loss.cause === 'retyped')) refusals.push({ kind: 'loss', loss });
  return refusals.length > 0 ? { action: 'refuse', holds, refusals } : undefined;
};
