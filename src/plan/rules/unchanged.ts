import { isMarked, type Rule } from '../crd-under-review.ts';
import { UNCHANGED } from '../verdict.ts';

export const unchanged: Rule = (crd, intent) =>
  crd.live?.final.same && !crd.live.narrowedByOthers && isMarked(crd, intent) ? UNCHANGED : undefined;
