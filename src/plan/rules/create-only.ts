import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

export const createOnly: Rule = ({ live }, { policy }) => (live && policy === 'Create' ? skip('policy') : undefined);
