import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

/** Skip is the way out of any hold, so it comes before the checks. */
export const reportOnly: Rule = (_crd, { policy }) => (policy === 'Skip' ? skip('policy') : undefined);
