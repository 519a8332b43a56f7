import type { Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/** Only `crds.templates: "true"` serves a templated CRD ahead of Helm, and a second copy is never written. */
export const leftToHelm: Rule = ({ live, appliedBy, wasTerminating }, { servesTemplates }) => {
  if (!appliedBy && (servesTemplates || (!live && wasTerminating))) return undefined;
  return live?.final.same ? UNCHANGED : skip('checked');
};
