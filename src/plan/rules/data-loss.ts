import { ownObjectsFor, shapeOf } from '../shape.ts';
import { refusalHolds, type Rule } from '../crd-under-review.ts';
import type { Refusal } from '../verdict.ts';

/** A wide CRD loses nothing, but the new operator would drop others' data on its first update. So that holds too. */
export const dataLoss: Rule = (crd, intent) => {
  const { live, objects } = crd;
  if (!live?.diffToChart.mayLoseData && !live?.diffToChart.leavesNoneServed) return undefined;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  const holds = refusalHolds(crd, intent);
  // What is in use stays in the CRD, unless it changes its type.
  const stays = !holds && shape.kind !== 'chart';
  if (stays && !live.diffToChart.retypes && !live.diffToChart.leavesNoneServed) return undefined;

  // Also when forced, so that the loss can be named.
  const own = ownObjectsFor(crd, shape);
  if (objects?.own !== own) return { need: 'objects', own };
  if (intent.lossAccepted) return undefined;
  if ('failure' in objects) return { action: 'unchecked', holds, failure: objects.failure };

  const refusals: Refusal[] = live.diffToChart.leavesNoneServed && objects.exist ? [{ kind: 'none-served' }] : [];
  for (const loss of objects.losses)
    if (!loss.exemption && (!stays || loss.cause === 'retyped')) refusals.push({ kind: 'loss', loss });
  return refusals.length > 0 ? { action: 'refuse', holds, refusals } : undefined;
};
