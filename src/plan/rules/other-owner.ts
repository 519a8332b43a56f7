import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

export const otherOwner: Rule = ({ owner }, { policy, lossAccepted }) =>
  owner.kind === 'other' && !(lossAccepted && policy === 'CreateReplace') ? skip('owner') : undefined;
