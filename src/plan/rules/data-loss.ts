import { refusalHolds, type Rule } from '../subject.ts';
import type { Refusal } from '../verdict.ts';

export const dataLoss: Rule = (crd, intent) => {
  const { live, objects } = crd;
  if (!live?.final.suspect && !live?.final.leavesNoneServed) return undefined;
  // Also when forced, so that the loss can be named.
  if (!objects) return { need: 'objects' };
  if (intent.forced) return undefined;
  const holds = refusalHolds(crd, intent);
  if ('failure' in objects) return { action: 'unchecked', holds, failure: objects.failure };

  const refusals: Refusal[] = live.final.leavesNoneServed && objects.exist ? [{ kind: 'none-served' }] : [];
  for (const loss of objects.losses) if (!loss.exemption) refusals.push({ kind: 'loss', loss });
  return refusals.length > 0 ? { action: 'refuse', holds, refusals } : undefined;
};
