import type { Rule } from '../subject.ts';
import { skip } from '../verdict.ts';

export const contested: Rule = (crd) => (crd.contested ? skip('contested') : undefined);
