import { isMarked, type Rule } from '../subject.ts';
import { UNCHANGED } from '../verdict.ts';

export const unchanged: Rule = (crd, intent) => (crd.live?.next.same && isMarked(crd, intent) ? UNCHANGED : undefined);
