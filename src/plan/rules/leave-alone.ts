// The rules that leave a CRD as it is, whichever way the chart ships it.
import { FIELD_MANAGER, MARKS_FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { isMarked, isOlderCopy, type Rule } from '../crd-under-review.ts';
import { skip, UNCHANGED } from '../verdict.ts';

/**
 * The release does not wait for a CRD that is being deleted, because its own operator may have to clear the finalizers.
 */
export const terminating: Rule = ({ live }) =>
  live?.metadata.deletionTimestamp ? skip(live.stuck ? 'stuck' : 'terminating') : undefined;

/** The policy `Skip` is the way out of any hold, so this rule comes before the checks. */
export const reportOnly: Rule = (_crd, { policy }) => (policy === 'Skip' ? skip('policy') : undefined);

export const createOnly: Rule = ({ live }, { policy }) => (live && policy === 'Create' ? skip('policy') : undefined);

export const unchanged: Rule = (crd, intent) =>
  crd.live?.diffToChart.same && isMarked(crd, intent) ? UNCHANGED : undefined;

/** `spec.versions` is an atomic list, so any edit of a schema takes the whole list from the sidecar's field manager. */
const hasOurSchemas = ({ managedFields = [] }: CrdMetadata): boolean =>
  managedFields.some(
    (owner) => [FIELD_MANAGER, MARKS_FIELD_MANAGER].includes(owner.manager ?? '') && owns(owner, 'spec', 'versions'),
  );

/**
 * Skips a copy that is older than the live CRD, because only a forward upgrade by the owner may remove anything. After
 * an adoption or a downgrade, the live CRD may be the sidecar's own widened form of this very copy, and then there is
 * nothing to report.
 */
export const olderCopy: Rule = (crd, { lossAccepted }) => {
  const { live, transition } = crd;
  if (!live || !isOlderCopy(crd) || lossAccepted) return undefined;
  return transition === 'drift' && hasOurSchemas(live.metadata) ? UNCHANGED : skip('older');
};

/**
 * A CRD is not written while its objects are migrated, because a write would start the migration over. A routine
 * migration gives way to the write.
 */
export const migrating: Rule = ({ migration }) =>
  migration && 'running' in migration && !migration.running.routine
    ? { action: 'migrate', migration: migration.running, first: migration.first }
    : undefined;

export const contested: Rule = (crd) => (crd.contested ? skip('contested') : undefined);
