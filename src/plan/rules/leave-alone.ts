// The rules that leave a CRD as it is, whichever way the chart ships it.
import { FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { isMarked, type Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/** It may be this release's operator that clears the finalizers, so waiting for the CRD to go could last for ever. */
export const terminating: Rule = ({ live }) =>
  live?.metadata.deletionTimestamp ? skip(live.stuck ? 'stuck' : 'terminating') : undefined;

export const otherOwner: Rule = ({ owner }, { policy, lossAccepted }) =>
  owner.kind === 'other' && !(lossAccepted && policy === 'CreateReplace') ? skip('owner') : undefined;

/** Skip is the way out of any hold, so it comes before the checks. */
export const reportOnly: Rule = (_crd, { policy }) => (policy === 'Skip' ? skip('policy') : undefined);

export const createOnly: Rule = ({ live }, { policy }) => (live && policy === 'Create' ? skip('policy') : undefined);

export const unchanged: Rule = (crd, intent) =>
  crd.live?.diffToChart.same && !crd.live.narrowedByOthers && isMarked(crd, intent) ? UNCHANGED : undefined;

/** `spec.versions` is an atomic list, so any edit of a schema takes the whole list from our field manager. */
const hasOurSchemas = ({ managedFields = [] }: CrdMetadata): boolean =>
  managedFields.some((owner) => owner.manager === FIELD_MANAGER && owns(owner, 'spec', 'versions'));

/**
 * Only a forward upgrade by its owner takes something out of a CRD. After an adoption or a step back, the live CRD may
 * be our own wide form of this very copy. The copy is not older then, and there is nothing to report.
 */
export const olderCopy: Rule = ({ live, move }, { lossAccepted }) => {
  if (!live?.diffToChart.older || live.narrowedByOthers || move === 'forward' || move === 'pending' || lossAccepted)
    return undefined;
  return move === 'drift' && hasOurSchemas(live.metadata) ? UNCHANGED : skip('older');
};

/** A write to the CRD would start the migration over. */
export const migrating: Rule = ({ migration }) =>
  migration && 'running' in migration
    ? { action: 'migrate', migration: migration.running, first: migration.first }
    : undefined;

export const contested: Rule = (crd) => (crd.contested ? skip('contested') : undefined);
