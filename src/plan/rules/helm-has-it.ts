import type { Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/** Drift is Helm's to correct. But Helm takes a CRD that is being deleted for applied, and never creates it again. */
export const helmHasIt: Rule = ({ live, wasTerminating }, { templatesAreHelms }) => {
  if (!templatesAreHelms || (!live && wasTerminating)) return undefined;
  return live?.final.same ? UNCHANGED : skip('helm');
};
