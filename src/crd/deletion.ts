import type { CrdMetadata } from './types.ts';

/** The API server deletes a CRD's objects first, which seldom takes longer than this unless a finalizer holds one. */
const USUAL_DELETION_MS = 10_000;

export const isStuckInDeletion = ({ deletionTimestamp }: CrdMetadata): boolean =>
  deletionTimestamp !== undefined && Date.now() - Date.parse(deletionTimestamp) > USUAL_DELETION_MS;
