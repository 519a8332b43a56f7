import type { Rule } from '../crd-under-review.ts';

/** A write to the CRD would start the migration over. */
export const migrating: Rule = ({ migration }) =>
  migration && 'running' in migration
    ? { action: 'migrate', migration: migration.running, first: migration.first }
    : undefined;
