import type { Rule } from '../crd-under-review.ts';
import { skip } from '../verdict.ts';

/** Helm or a hook may apply an excluded CRD all the same. Its objects are read only so that a warning can name the loss. */
export const excluded: Rule = ({ live, objects }) =>
  live?.final.mayLoseData && !objects ? { need: 'objects', own: 'exempt-if-dropped' } : skip('checked');
