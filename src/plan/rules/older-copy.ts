import type { Rule } from '../subject.ts';
import { skip } from '../verdict.ts';

/** Only a forward upgrade by its owner takes something out of a CRD. */
export const olderCopy: Rule = ({ live, move }, { forced }) => {
  const older = (move === 'drift' ? live?.next : live?.final)?.older;
  return older && move !== 'forward' && !forced ? skip('older') : undefined;
};
