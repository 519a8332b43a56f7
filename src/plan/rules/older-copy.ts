import type { Rule } from '../subject.ts';
import { skip } from '../verdict.ts';

/** Only a forward upgrade by its owner takes something out of a CRD. */
export const olderCopy: Rule = ({ live, move }, { forced }) =>
  live?.final.older && !live.hidden && move !== 'forward' && move !== 'pending' && !forced ? skip('older') : undefined;
