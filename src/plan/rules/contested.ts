import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

export const contested: Rule = (crd) => (crd.contested ? skip('contested') : undefined);
