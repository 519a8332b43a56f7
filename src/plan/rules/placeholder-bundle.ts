import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

/** Once we had established the CRD, the API server would refuse Helm's copy for its caBundle. */
export const placeholderBundle: Rule = (crd) =>
  crd.placeholderBundle && (!crd.live || crd.live.unserved) ? skip('bundle') : undefined;
