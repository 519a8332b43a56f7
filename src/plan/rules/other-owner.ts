import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

export const otherOwner: Rule = ({ owner }, { policy, forced }) =>
  owner.kind === 'other' && !(forced && policy === 'CreateReplace') ? skip('owner') : undefined;
