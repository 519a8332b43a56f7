import type { Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/** Our render found no CRD, and Helm's will find this one. So ours says nothing about what Helm will apply. */
export const lookedUp: Rule = (crd) => {
  if (!crd.lookedUp || !crd.live) return undefined;
  return crd.live.final.same ? UNCHANGED : skip('lookup');
};
