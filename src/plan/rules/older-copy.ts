import { FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import type { Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/** `spec.versions` is an atomic list, so any edit of a schema takes the whole list from our field manager. */
const hasOurSchemas = ({ managedFields = [] }: CrdMetadata): boolean =>
  managedFields.some((owner) => owner.manager === FIELD_MANAGER && owns(owner, 'spec', 'versions'));

/**
 * Only a forward upgrade by its owner takes something out of a CRD. After an adoption or a step back, the live CRD may
 * be our own wide form of this very copy. The copy is not older then, and there is nothing to report.
 */
export const olderCopy: Rule = ({ live, move }, { lossAccepted }) => {
  if (!live?.final.older || live.narrowedByOthers || move === 'forward' || move === 'pending' || lossAccepted)
    return undefined;
  return move === 'drift' && hasOurSchemas(live.metadata) ? UNCHANGED : skip('older');
};
